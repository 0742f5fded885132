//! Holds the names of a file or an archive member, and derives facts from them, such as Hive
//! partitions.

use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;

use percent_encoding::percent_decode_str;
use serde::{Deserialize, Serialize};

use super::field_names::find_name;
use super::listing::{PIPE, as_argument};

/// The value that Spark and Hive write for a null in the name of a partition folder.
const NULL_PARTITION: &str = "__HIVE_DEFAULT_PARTITION__";

/// Where some records come from: a file or an archive member.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Origin {
    /// The name stored in the dataset, relative to the inputs' common folder.
    pub name: String,
    /// The name used in messages, as the user gave it.
    pub display_name: String,
    /// The class that the file's folder gives all its records. The empty class stands for the label
    /// -1.
    pub class: Option<Arc<str>>,
    /// Whether the file is CSV or TSV in a folder with `_SUCCESS`, which Spark leaves when a job is
    /// done.
    pub has_success_marker: bool,
    /// For `compile labels`, the file's split if it is not a training split, and so may lack
    /// labels.
    pub evaluation_split: Option<Arc<str>>,
}

/// Splits `path` at its first `/` or `::` into the first component and the rest, if any.
pub(crate) fn first_component(path: &str) -> (&str, Option<&str>) {
    let end = memchr::memchr2_iter(b'/', b':', path.as_bytes())
        .find(|&at| path[at..].starts_with('/') || path[at..].starts_with("::"));
    match end {
        Some(at) if path[at..].starts_with('/') => (&path[..at], Some(&path[at + 1..])),
        Some(at) => (&path[..at], Some(&path[at + 2..])),
        None => (path, None),
    }
}

impl Origin {
    /// Returns the last component of the name.
    pub fn file_name(&self) -> &str {
        // This must be fast: every file rule calls it, for perhaps a million files.
        let name = self.name.as_bytes();
        let ends_folder = |&at: &usize| name[at] == b'/' || name[..=at].ends_with(b"::");
        &self.name[(0..name.len()).rev().find(ends_folder).map_or(0, |at| at + 1)..]
    }

    /// Returns the input argument that would select this file.
    pub fn argument(&self) -> Cow<'_, str> {
        as_argument(&self.display_name)
    }

    pub(crate) fn member(&self, member: &str) -> Self {
        Self {
            name: format!("{}::{member}", self.name),
            display_name: format!("{}::{member}", self.display_name),
            ..self.clone()
        }
    }

    pub fn is_pipe(&self) -> bool {
        self.name == PIPE
    }

    /// Returns whether Spark wrote the file, judging by its folder's marker or a name such as
    /// `part-00000-….csv`.
    pub fn is_spark_output(&self) -> bool {
        let number = self.file_name().strip_prefix("part-").and_then(|rest| rest.get(..5));
        self.has_success_marker || number.is_some_and(|n| n.bytes().all(|b| b.is_ascii_digit()))
    }

    /// Returns the key and value of each partition folder in the name, such as `lang=en`. A null
    /// value is `None`.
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

    /// Returns the value that a partition folder gives `field`. A null is the empty string.
    pub fn partition_value(&self, field: &str) -> Option<Cow<'_, str>> {
        let matching =
            self.partitions().filter(|(key, _)| find_name([&**key].into_iter(), field).is_some());
        matching.last().map(|(_, value)| value.unwrap_or_default())
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.display_name)
    }
}
