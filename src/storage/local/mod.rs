//! x

mod lock;
mod writeback;

pub(crate) use lock::OutputLock;
pub(crate) use writeback::Writeback;
