//! Turns panics into errors for calls into the `parquet`, `arrow` and `tokenizers` crates, which
//! panic on some corrupt files and rare types.

use std::cell::Cell;
use std::fmt::Display;
use std::panic::{self, AssertUnwindSafe};

thread_local! {
    static IS_GUARDED: Cell<bool> = const { Cell::new(false) };
}

/// Runs `call`, and returns its value or the message of its error or panic. After a panic, the
/// caller must drop whatever `call` was working on.
pub(crate) fn catch_panic<T, E: Display>(call: impl FnOnce() -> Result<T, E>) -> Result<T, String> {
    let before = IS_GUARDED.replace(true);
    let result = panic::catch_unwind(AssertUnwindSafe(call));
    IS_GUARDED.set(before);
    let message = match result {
        Ok(Ok(value)) => return Ok(value),
        Ok(Err(error)) => error.to_string(),
        Err(panic) => match panic.downcast::<String>() {
            Ok(message) => *message,
            Err(panic) => panic.downcast_ref::<&str>().copied().unwrap_or_default().into(),
        },
    };
    // The message may quote a whole page of garbage.
    Err(message.chars().take(200).collect())
}

/// Installs a panic hook that keeps the panics caught by `catch_panic` off standard error. The hook
/// is global, so only a program should call this, not a library.
pub fn silence_caught_panics() {
    let report = panic::take_hook();
    panic::set_hook(Box::new(move |panic| {
        if !IS_GUARDED.get() {
            report(panic);
        }
    }));
}
