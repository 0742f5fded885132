//! Helpers for working memory that threads share: locks, object pools and parallel buffer growth.

use std::sync::{Mutex, MutexGuard, PoisonError};

use rayon::prelude::*;

/// The maximum size of a record in bytes. A record is held in memory whole, and this limit keeps
/// offsets in a block within 32 bits.
pub(crate) const MAX_RECORD: usize = 1 << 30;

/// Resizes like [`Vec::resize`] with zeros. Fresh memory costs a page fault per page, so a large
/// growth, as for a very long row, is done on all threads.
pub(crate) fn resize<T: Copy + Default + Send>(buffer: &mut Vec<T>, len: usize) {
    match len.saturating_sub(buffer.len()) {
        more if more > 1 << 21 => buffer.par_extend(rayon::iter::repeat_n(T::default(), more)),
        _ => buffer.resize(len, T::default()),
    }
}

/// Locks a mutex, ignoring poisoning: the panic that poisoned it fails the whole call anyway.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A pool of reusable objects that threads take and put back, to avoid allocating them again.
#[derive(Debug, Default)]
pub(crate) struct Pool<T>(Mutex<Vec<T>>);

impl<T: Default> Pool<T> {
    /// Takes the most recently returned item, or creates a new one.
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
