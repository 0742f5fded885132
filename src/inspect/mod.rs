//! Examines a finished dataset: summarises it, reads its first rows, converts a split to Arrow, and
//! verifies its integrity.

mod arrow;
mod head;
mod summary;
pub(crate) mod verify;

pub use arrow::to_arrow;
pub(crate) use head::{Cell, Row, head, head_of_view};
pub(crate) use summary::{
    ClassCounts, RecordTotals, SplitSummary, Summary, TreeSummary, class_names,
};
pub use verify::verify;
