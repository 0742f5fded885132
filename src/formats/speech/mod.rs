//! Decodes the features and the labels of speech: Kaldi's matrices, vectors and alignments, and HTK's
//! feature files and MLFs.

pub(crate) mod htk;
pub(crate) mod kaldi_values;
pub(crate) mod mlf;

use serde::{Deserialize, Serialize};

/// The part of a matrix that a line of an index asks for: its first and last row, and its first and
/// last column. `None` stands for all.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Window {
    pub rows: Option<[u32; 2]>,
    pub columns: Option<[u32; 2]>,
}
