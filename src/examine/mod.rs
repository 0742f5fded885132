//! Looks at a finished dataset: its summary, its first rows or all, and whether it is sound.

mod arrow;
mod head;
mod summary;
mod verify;

pub use arrow::to_arrow;
pub(crate) use head::{Cell, Row, head, head_of_view};
pub(crate) use summary::{Balance, Records, SplitSummary, Summary, Tree, class_names};
pub use verify::verify;
