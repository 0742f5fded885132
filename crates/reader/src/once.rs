//! Values that are made on first use, in a process that may fork at any moment.

use std::sync::OnceLock;

/// As [`OnceLock::get_or_init`], but `make` runs under no lock. A child that was forked meanwhile would
/// wait for that lock for ever. Two threads may both make the value, and one is kept.
pub(crate) fn get_or_make<T>(cell: &OnceLock<T>, make: impl FnOnce() -> T) -> &T {
    cell.get().unwrap_or_else(|| {
        let value = make();
        cell.get_or_init(|| value)
    })
}
