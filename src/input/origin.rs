//! What a file or an archive's member is called, and what that name says about it.

use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;

use percent_encoding::percent_decode_str;
use serde::{Deserialize, Serialize};

use super::find_name;
use super::listing::{PIPE, as_argument};

/// How Spark and Hive spell a null in the name of a folder.
const NULL_PARTITION: &str = "__HIVE_DEFAULT_PARTITION__";

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Origin {
    /// In the dataset: relative to the inputs' common folder.
    pub name: String,
    /// In messages: as the user gave it.
    pub shown: String,
    /// The class that its folder gives all its records. The empty class stands for the label -1.
    pub class: Option<Arc<str>>,
    /// Whether it is CSV or TSV in a folder with `_SUCCESS`, which Spark leaves when a job is done.
    pub has_success_marker: bool,
    /// For `compile labels`, its split if that is not for training, and so may be without labels.
    pub evaluation_split: Option<Arc<str>>,
}

/// The first part of `path`, and what follows it if that part is a folder or an archive.
pub(crate) fn first_part(path: &str) -> (&str, Option<&str>) {
    let end = memchr::memchr2_iter(b'/', b':', path.as_bytes())
        .find(|&at| path[at..].starts_with('/') || path[at..].starts_with("::"));
    match end {
        Some(at) if path[at..].starts_with('/') => (&path[..at], Some(&path[at + 1..])),
        Some(at) => (&path[..at], Some(&path[at + 2..])),
        None => (path, None),
    }
}

impl Origin {
    /// The last part of its name.
    pub fn file_name(&self) -> &str {
        // Every rule for files asks for this, for each of perhaps a million files.
        let name = self.name.as_bytes();
        let ends_folder = |&at: &usize| name[at] == b'/' || name[..=at].ends_with(b"::");
        &self.name[(0..name.len()).rev().find(ends_folder).map_or(0, |at| at + 1)..]
    }

    /// How a user would give it as an input.
    pub fn argument(&self) -> Cow<'_, str> {
        as_argument(&self.shown)
    }

    pub(super) fn member(&self, member: &str) -> Self {
        Self {
            name: format!("{}::{member}", self.name),
            shown: format!("{}::{member}", self.shown),
            ..self.clone()
        }
    }

    pub fn is_pipe(&self) -> bool {
        self.name == PIPE
    }

    /// Whether Spark wrote it, going by its folder's marker or a name such as `part-00000-….csv`.
    pub fn is_sparks(&self) -> bool {
        let number = self.file_name().strip_prefix("part-").and_then(|rest| rest.get(..5));
        self.has_success_marker || number.is_some_and(|n| n.bytes().all(|b| b.is_ascii_digit()))
    }

    /// The key and the value of each folder such as `lang=en` in its name. `None` is a null.
    pub fn partitions(&self) -> impl Iterator<Item = (Cow<'_, str>, Option<Cow<'_, str>>)> {
        let decode = |text| percent_decode_str(text).decode_utf8_lossy();
        let above = self.name.contains('=').then(|| self.name.rsplit_once('/')).flatten();
        let above = above.map_or("", |(above, _)| above);
        let pairs =
            above.split('/').filter_map(|folder| folder.rsplit("::").next()?.split_once('='));
        pairs.map(move |(key, value)| {
            (decode(key), (value != NULL_PARTITION).then(|| decode(value)))
        })
    }

    /// The value that such a folder gives `field`, which is empty for a null.
    pub fn partition_value(&self, field: &str) -> Option<Cow<'_, str>> {
        let own =
            self.partitions().filter(|(key, _)| find_name([&**key].into_iter(), field).is_some());
        own.last().map(|(_, value)| value.unwrap_or_default())
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.shown)
    }
}
