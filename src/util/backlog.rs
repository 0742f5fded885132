//! A bounded queue between threads that read blocks and threads that parse them.

use std::collections::VecDeque;
use std::sync::Mutex;

use super::lock;

type Task<'a> = Box<dyn FnOnce() + Send + 'a>;

/// The tasks that reading threads have made and no thread has started. They start in order, so
/// results that must be put in order wait only briefly, even if every thread is busy reading.
pub(crate) struct Backlog<'a> {
    waiting: Mutex<VecDeque<Task<'a>>>,
    limit: usize,
}

impl<'a> Backlog<'a> {
    /// Allows `per_thread` waiting tasks for each of `threads`, not counting the reading thread.
    pub fn new(threads: usize, per_thread: usize) -> Self {
        Self { waiting: Mutex::default(), limit: per_thread * (threads - 1) }
    }

    /// Queues `work` for an idle thread of `scope`. If the backlog is then too long, the calling
    /// thread runs the oldest task, which bounds memory.
    pub fn push<'s>(&'s self, scope: &rayon::Scope<'s>, work: impl FnOnce() + Send + 'a) {
        let mut waiting = lock(&self.waiting);
        waiting.push_back(Box::new(work));
        let excess = (waiting.len() > self.limit).then(|| waiting.pop_front()).flatten();
        drop(waiting);
        match excess {
            Some(oldest) => oldest(),
            None => scope.spawn(|_| {
                let oldest = lock(&self.waiting).pop_front();
                oldest.expect("there is one spawn for each waiting task")();
            }),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tasks_start_in_order_while_no_thread_is_idle() {
        let started = &Mutex::new(Vec::new());
        let backlog = Backlog::new(2, 3);
        let only_reader = rayon::ThreadPoolBuilder::new().num_threads(1).build().unwrap();
        only_reader.scope(|scope| {
            (0..10).for_each(|task| backlog.push(scope, move || lock(started).push(task)));
            assert_eq!(*lock(started), Vec::from_iter(0..7));
        });
        assert_eq!(*lock(started), Vec::from_iter(0..10));
    }
}
