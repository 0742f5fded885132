//! Working memory that threads borrow and hand back, so that it is allocated once.

use std::sync::{Mutex, MutexGuard, PoisonError};

/// Locks a mutex. If its last holder panicked, that panic ends the call in any case.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

#[derive(Debug, Default)]
pub(crate) struct Pool<T>(Mutex<Vec<T>>);

impl<T: Default> Pool<T> {
    /// The item that was handed back last, or a new one.
    pub fn take(&self) -> T {
        lock(&self.0).pop().unwrap_or_default()
    }

    pub fn put(&self, item: T) {
        lock(&self.0).push(item);
    }

    pub fn with<R>(&self, work: impl FnOnce(&mut T) -> R) -> R {
        let mut item = self.take();
        let result = work(&mut item);
        self.put(item);
        result
    }

    pub fn drain(&self) -> Vec<T> {
        std::mem::take(&mut lock(&self.0))
    }
}
