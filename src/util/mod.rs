//! Helpers that know nothing of datasets: threads, memory, panics and text for messages.

mod backlog;
mod machine;
mod memory;
mod panics;
mod per_process;
mod sequencer;
mod text;

pub(crate) use backlog::Backlog;
pub use machine::thread_pool;
pub(crate) use machine::{cores, join, prefer_huge_pages, release_freed_memory};
pub(crate) use memory::{MAX_RECORD, Pool, lock, resize};
pub(crate) use panics::catch_panic;
pub use panics::silence_caught_panics;
pub(crate) use per_process::PerProcess;
pub(crate) use sequencer::{Sequencer, for_each_in_order, interleave, map_unordered};
pub(crate) use text::{
    is_terminal_control, join_truncated, pluralize, quote_excerpt, repeat_flag, shell_quoted,
};
