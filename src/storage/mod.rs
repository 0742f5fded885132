//! x

mod local;
pub(crate) mod log;
pub(crate) mod paths;

pub(crate) use local::{OutputLock, Writeback};
