//! Lazy initialisation that is safe in a process that may fork at any moment.

use std::sync::OnceLock;

/// Works like [`OnceLock::get_or_init`], but runs `make` under no lock, because a child forked
/// meanwhile would wait for that lock for ever. Two threads may both make the value; only one
/// result is kept.
pub(crate) fn get_or_init_racy<T>(cell: &OnceLock<T>, make: impl FnOnce() -> T) -> &T {
    cell.get().unwrap_or_else(|| {
        let value = make();
        cell.get_or_init(|| value)
    })
}
