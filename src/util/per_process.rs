//! A global value of which a forked process gets a new one.

use std::sync::OnceLock;

/// Holds a value for each process in a line of forks.
///
/// A child has none of its parent's threads, and inherits its locks in whatever state they were. So
/// it must not use the parent's connections, queues or mutexes, nor drop them.
pub(crate) struct PerProcess<T> {
    own: OnceLock<(u32, T)>,
    child: OnceLock<Box<Self>>,
}

impl<T: Default> PerProcess<T> {
    pub const fn new() -> Self {
        Self { own: OnceLock::new(), child: OnceLock::new() }
    }

    /// Returns this process's value.
    pub fn get(&self) -> &T {
        self.get_and_visit_inherited(&|_| ())
    }

    /// Works like [`Self::get`]. The first call in a process shows `visit` its ancestors' values.
    pub fn get_and_visit_inherited(&self, visit: &dyn Fn(&T)) -> &T {
        let id = std::process::id();
        let (owner, value) = self.own.get_or_init(|| (id, T::default()));
        if *owner == id {
            return value;
        }
        let child = self.child.get_or_init(|| {
            visit(value);
            Box::new(Self::new())
        });
        child.get_and_visit_inherited(visit)
    }
}
