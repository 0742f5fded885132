//! The binary and text layouts of Kaldi's and CNTK's archives, parsed just enough to find where
//! each record ends.

pub(crate) mod cntk;
mod cursor;
pub(crate) mod kaldi;

pub(crate) use cursor::{SizeError, invalid};
