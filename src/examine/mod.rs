//! Looks at a finished dataset: its summary, its first rows, and whether it is sound.

mod head;
mod stock;
mod summary;
mod verify;

pub(crate) use head::{Cell, Row, head, head_of_view};
pub(crate) use summary::{Balance, Records, SplitSummary, Summary, Tree};
pub use verify::verify;
