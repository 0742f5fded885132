//! The manifest's description of the tokenizer.json that produced a vocabulary's ids.

use std::path::Path;

use serde::{Deserialize, Serialize};

use super::{Checksum, folder};
use crate::Error;
use crate::Result;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Tokenizer {
    /// The path relative to the dataset's folder.
    pub path: String,
    pub checksum: Checksum,
    pub template: Template,
}

/// The ids that a tokenizer puts around one text, such as those of `[CLS]` and `[SEP]`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Template {
    pub before: Vec<i32>,
    pub after: Vec<i32>,
}

impl Template {
    /// Returns the number of ids that the template adds to a row.
    pub fn margin(&self) -> usize {
        self.before.len() + self.after.len()
    }

    pub fn ids(&self) -> impl Iterator<Item = i32> {
        self.before.iter().chain(&self.after).copied()
    }
}

impl Tokenizer {
    /// Reads the tokenizer.json of the dataset in `folder`, and verifies its checksum.
    pub fn read(&self, folder: &Path) -> Result<String> {
        let path = folder.join(&self.path);
        let read = || {
            let bytes = folder::read(&path).map_err(|error| Error::open_failed(&path, error))?;
            let json = String::from_utf8(bytes).ok();
            json.filter(|json| Checksum::of(json.as_bytes()) == self.checksum).ok_or_else(|| {
                Error::damaged(&path, "it does not match the checksum in the manifest")
            })
        };
        let is_self = |other: &Self| other.checksum == self.checksum;
        read().map_err(|e| e.unless_replaced(folder, |now| now.tokenizer().is_some_and(is_self)))
    }
}
