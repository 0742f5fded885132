//! The options of a filter that say how rows are compared.

use clap::ValueEnum;
use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};

const SIMILARITY: f64 = 0.8;
/// Below this, nearly every pair of texts is a candidate, and most similar pairs would be missed.
const MIN_SIMILARITY: f64 = 0.3;
const OVERLAP: usize = 13;

/// Which rows count as duplicates of each other.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Dedup {
    /// Rows with equal ids
    Exact,
    /// Rows that share most of their runs of five ids
    Near,
}

/// Why a row was removed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Reason {
    Rows,
    Exclude,
    Duplicate(Dedup),
}

impl Reason {
    /// Returns the text in the column `reason`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Rows => "rows",
            Self::Exclude => "exclude",
            Self::Duplicate(Dedup::Exact) => "exact",
            Self::Duplicate(Dedup::Near) => "near",
        }
    }
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Settings {
    pub dedup: Option<Dedup>,
    /// The least Jaccard similarity of near duplicates. Once resolved, it is set only for those.
    pub similarity: Option<f64>,
    /// The length of a run that is shared with the excluded dataset. Once resolved, it is set only
    /// if there is such a dataset.
    pub overlap: Option<usize>,
}

impl Settings {
    /// Checks the settings, and fills in their defaults.
    pub fn resolve(self, excludes: bool) -> Result<Self> {
        let is_near = self.dedup == Some(Dedup::Near);
        let message = match (self.similarity, self.overlap) {
            (Some(_), _) if !is_near => "--similarity needs --dedup near".into(),
            (_, Some(_)) if !excludes => "--overlap needs a dataset to --exclude".into(),
            (_, Some(0)) => "--overlap must be at least 1".into(),
            (Some(share), _) if !(MIN_SIMILARITY..=1.0).contains(&share) => {
                format!("--similarity must be from {MIN_SIMILARITY} to 1, such as {SIMILARITY}")
            }
            _ => {
                return Ok(Self {
                    dedup: self.dedup,
                    similarity: self.similarity.or(is_near.then_some(SIMILARITY)),
                    overlap: self.overlap.or(excludes.then_some(OVERLAP)),
                });
            }
        };
        Err(Error::usage(message))
    }
}
