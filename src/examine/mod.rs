//! Looks at a finished dataset: its summary, its first rows, and whether it is sound.

mod head;
mod stock;
mod summary;
mod verify;

pub(crate) use head::{Row, head};
pub(crate) use summary::{SplitSummary, Summary};
pub use verify::verify;
