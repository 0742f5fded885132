//! The stamp: a hidden file in the output that lets the up-to-date check skip unchanged inputs and
//! shards. It is not part of the dataset: if it is missing or stale, the check only takes longer.
//!
//! The output may be published, so the stamp contains no absolute paths.

use std::collections::BTreeSet;
use std::hash::{Hash, Hasher};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use shardc_reader::format::folder::STAMP;
use shardc_reader::format::manifest::Manifest;

use crate::input::{FileTracker, Input, Listing};
use crate::options::Options;
use crate::revision::BUILDER;
use crate::sources::Kind;
use crate::storage::url::is_url;
use crate::storage::{self, work};
use crate::vocab;

/// Identifies one invocation of the compiler by its arguments and the files that they match.
pub(crate) struct Invocation {
    /// A hash of the arguments, except those that cannot change the result.
    pub args_hash: u64,
    /// A hash of the arguments and the files' version tags. `None` if a file has no version tag.
    args_and_files_hash: Option<u64>,
    /// The ancestors of all absolute paths in the arguments, children before parents. The stamp
    /// stores an index into this list in place of a folder.
    folders: Vec<String>,
}

impl Invocation {
    pub fn new(kind: Kind, given: &Options, output: &Path, listing: &Listing) -> Self {
        let mut hasher = twox_hash::XxHash3_64::new();
        let options = Options { threads: None, memory: None, force: false, ..given.clone() };
        // A bucket is built from any folder of any machine.
        let current = std::env::current_dir().ok().filter(|_| !is_url(output)).unwrap_or_default();
        (BUILDER, kind.name(), format!("{options:?}"), output, &current).hash(&mut hasher);
        let args_hash = hasher.finish();

        let others = vocab::import_paths(given);
        let paths = given.arguments().map(|(_, path)| path).chain(given.root.as_deref());
        let paths = paths.chain(given.join.iter().map(|(_, path)| &**path));
        let paths = paths.chain(others.iter().map(PathBuf::as_path)).chain([output, &current]);
        let folders = paths.filter(|path| path.is_absolute()).flat_map(Path::ancestors);
        let folders = folders.filter(|folder| folder.parent().is_some()).filter_map(Path::to_str);
        let folders = BTreeSet::from_iter(folders.map(|folder| folder.trim_end_matches('/')));
        let folders = folders.into_iter().rev().map(String::from).collect();
        Self {
            args_hash,
            args_and_files_hash: listing.hash(&mut hasher).map(|()| hasher.finish()),
            folders,
        }
    }

    /// Replaces the folders of absolute paths in `text` with their indices. Returns `None` if a
    /// path is outside `self.folders`.
    fn hide_paths(&self, text: &str) -> Option<String> {
        let mut hidden = text.to_owned();
        for (number, folder) in self.folders.iter().enumerate() {
            if hidden.contains(folder) {
                hidden = hidden.replace(&format!("{folder}/"), &format!("\0{number}:\0"));
                hidden = hidden.replace(folder, &format!("\0{number}\0"));
            }
        }
        (!text.contains('\0') && !hidden.starts_with('/') && !hidden.contains(" /"))
            .then_some(hidden)
    }

    fn restore_paths(&self, hidden: &str) -> Option<String> {
        let restore = |(position, part): (usize, &str)| {
            let folder = || self.folders.get(part.trim_end_matches(':').parse::<usize>().ok()?);
            Some(match (position % 2, part.ends_with(':')) {
                (0, _) => part.to_owned(),
                (_, true) => format!("{}/", folder()?),
                (_, false) => folder()?.clone(),
            })
        };
        hidden.split('\0').enumerate().map(restore).collect()
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Stamp {
    /// The fingerprint of the dataset that the stamp describes.
    fingerprint: String,
    /// In a bucket, the [claim](crate::pipeline::output::claim) of the builds that may write there.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub claim: Option<String>,
    /// The invocation that produced the dataset.
    invocation: Option<StampedInvocation>,
    /// A version tag for each row of the `inputs` table.
    inputs: Vec<Option<u64>>,
    /// The version tag of each Parquet file, from when its checksum was last known to match.
    pub(super) files: Vec<Option<u64>>,
}

/// An invocation as the stamp stores it, [without absolute paths](Invocation::hide_paths).
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct StampedInvocation {
    hash: u64,
    /// The paths other than inputs that the build looked at, with their version tags.
    others: Vec<(String, u64)>,
    /// The notes that the build produced before it read its inputs.
    notes: Vec<String>,
}

impl Stamp {
    /// Creates a stamp that records no inputs, such as an export's.
    pub fn empty(fingerprint: &str) -> Self {
        Self { fingerprint: fingerprint.into(), ..Self::default() }
    }

    /// Creates the stamp of an unfinished dataset in a bucket.
    pub fn claimed(claim: &str) -> Self {
        Self { claim: Some(claim.into()), ..Self::default() }
    }

    /// Creates a build's stamp, still without the version tags of the dataset's own files.
    pub fn new(
        fingerprint: &str,
        invocation: &Invocation,
        tracker: &FileTracker,
        inputs: &[Input],
        notes: &[String],
    ) -> Self {
        let stamped = || {
            let hide = |(path, version_tag): (PathBuf, u64)| {
                Some((invocation.hide_paths(path.to_str()?)?, version_tag))
            };
            Some(StampedInvocation {
                hash: invocation.args_and_files_hash?,
                others: tracker.tags()?.into_iter().map(hide).collect::<Option<_>>()?,
                notes: notes
                    .iter()
                    .map(|note| invocation.hide_paths(note))
                    .collect::<Option<_>>()?,
            })
        };
        let inputs = inputs.iter().map(|input| input.version.tag()).collect();
        Self { invocation: stamped(), inputs, ..Self::empty(fingerprint) }
    }

    /// Reads the stamp in `output`. Returns an empty one if it is unreadable or has another
    /// fingerprint.
    pub fn read(output: &Path, fingerprint: &str) -> Self {
        let json = work::read(&output.join(STAMP)).unwrap_or_default();
        let stamp = serde_json::from_slice::<Self>(&json).ok();
        stamp
            .filter(|stamp| stamp.fingerprint == fingerprint)
            .unwrap_or_else(|| Self::empty(fingerprint))
    }

    /// Writes the stamp to `scratch` and renames it into `dataset`. Ignores errors.
    pub fn write(&self, scratch: &Path, dataset: &Path) {
        let json = serde_json::to_vec(self).unwrap_or_default();
        _ = work::write_atomically(&scratch.join(STAMP), &dataset.join(STAMP), &json);
    }

    /// Records the current version tags of the files of the dataset in `folder`.
    pub fn record_version_tags(&mut self, folder: &Path, manifest: &Manifest) {
        let version_tag = |path: &str| storage::stat(&folder.join(path)).ok()?.output_version.tag();
        self.files = manifest.files().map(|(file, _)| version_tag(&file.path)).collect();
    }

    /// Returns the stored notes if `invocation` is the stamped invocation and none of its files has
    /// changed.
    pub fn notes_if_unchanged(&self, invocation: &Invocation) -> Option<Vec<String>> {
        let stamped = self
            .invocation
            .as_ref()
            .filter(|stamped| Some(stamped.hash) == invocation.args_and_files_hash)?;
        let restore = |(path, version_tag): &(String, u64)| {
            Some((invocation.restore_paths(path)?.into(), *version_tag))
        };
        let others = stamped.others.iter().map(restore).collect::<Option<Vec<_>>>()?;
        let notes = stamped.notes.iter().map(|note| invocation.restore_paths(note));
        FileTracker::tags_match(&others).then(|| notes.collect())?
    }

    /// Returns whether `input` has the version tag that was recorded for input `number`.
    pub fn is_input_unchanged(&self, number: usize, input: &Input) -> bool {
        self.inputs
            .get(number)
            .is_some_and(|version_tag| version_tag.is_some() && *version_tag == input.version.tag())
    }
}
