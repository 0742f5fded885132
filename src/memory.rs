//! Working memory that threads share: locks, pools, a bounded queue, and buffers that grow.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, PoisonError};

use rayon::prelude::*;

/// The longest record, which is in memory whole. It keeps positions in a block within 32 bits.
pub(crate) const MAX_RECORD: usize = 1 << 30;

/// [`Vec::resize`] with zeros. Fresh memory costs a fault for each page, so all threads share a
/// large growth, such as a very long row needs.
pub(crate) fn resize<T: Copy + Default + Send>(buffer: &mut Vec<T>, len: usize) {
    match len.saturating_sub(buffer.len()) {
        more if more > 1 << 21 => buffer.par_extend(rayon::iter::repeat_n(T::default(), more)),
        _ => buffer.resize(len, T::default()),
    }
}

/// Locks a mutex. If its last holder panicked, that panic ends the call in any case.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Items that threads borrow and hand back, so that each is allocated once.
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

/// The work that a reader has handed to other threads, and that none has taken up yet.
#[derive(Debug)]
pub(crate) struct Backlog {
    queued: AtomicUsize,
    limit: usize,
}

impl Backlog {
    /// With room for `each` items for every one of `threads` but the reader.
    pub fn new(threads: usize, each: usize) -> Self {
        Self { queued: AtomicUsize::new(0), limit: each * (threads - 1) }
    }

    /// When the others have enough to do, the caller works itself, which bounds memory.
    pub fn hand_over<'s>(&'s self, scope: &rayon::Scope<'s>, work: impl FnOnce() + Send + 's) {
        if self.queued.load(Relaxed) >= self.limit {
            return work();
        }
        self.queued.fetch_add(1, Relaxed);
        scope.spawn(move |_| {
            self.queued.fetch_sub(1, Relaxed);
            work();
        });
    }
}
