//! Manages the checkpoint folders, in which finished pieces survive a build that fails, is stopped
//! or is killed.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use indicatif::HumanBytes;
use shardc_reader::format::folder;

use crate::error::Result;
use crate::pipeline::attempt::{has_finished_piece, remove_unfinished_shards};
use crate::storage::paths::resolve;
use crate::storage::url::is_url;
use crate::storage::work::create_unique_folder;
use crate::storage::{self, FileKind, bucket, work};

const PREFIX: &str = "kept-";

/// The checkpoint folders of one output. Dropping it removes this build's folder, unless that holds
/// a finished piece.
#[derive(Debug, Default)]
pub(crate) struct CheckpointDirs {
    /// The folders of earlier builds.
    pub previous: Vec<PathBuf>,
    current: Option<PathBuf>,
}

/// Returns the name prefix of the folders made by builds with this argument hash.
fn prefix(args_hash: u64) -> String {
    format!("{PREFIX}{args_hash:016x}-")
}

fn has_prefix(folder: &Path, prefix: &str) -> bool {
    folder.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(prefix.as_bytes()))
}

/// Creates a folder in the bucket of `output` for the journal of one piece, in which a build on
/// another machine finds it.
pub(crate) fn create_folder_in_bucket(output: &Path) -> Result<PathBuf> {
    create_unique_folder(&output.join(bucket::WORK).join(format!("{PREFIX}shards")), "piece-")
}

impl CheckpointDirs {
    /// Lists the checkpoint folders in `parent`. Without a lock, as in a bucket, they may belong to a
    /// running build.
    pub(crate) fn find(parent: &Path) -> Self {
        let mut previous =
            Vec::from_iter(storage::children(parent).filter(|folder| has_prefix(folder, PREFIX)));
        previous.retain(|folder| {
            storage::stat_link(folder).is_ok_and(|info| info.kind == FileKind::Folder)
        });
        previous.sort();
        Self { previous, current: None }
    }

    pub(crate) fn create(&mut self, parent: &Path, args_hash: u64) -> Result<PathBuf> {
        self.previous.iter().for_each(|folder| remove_unfinished_shards(folder));
        Ok(self.current.insert(create_unique_folder(parent, &prefix(args_hash))?).clone())
    }

    /// Removes all checkpoint folders. If that fails, the next build does it.
    pub fn discard(&mut self) {
        let all = self.previous.drain(..).chain(self.current.take());
        all.for_each(|folder| work::discard_folder(&folder));
    }

    /// Removes the folders of builds with this argument hash, whose output is up to date. Builds
    /// with other arguments have not succeeded yet, so their folders stay.
    pub fn discard_matching(&mut self, args_hash: u64) {
        let matching =
            self.previous.extract_if(.., |folder| has_prefix(folder, &prefix(args_hash)));
        matching.for_each(|folder| work::discard_folder(&folder));
    }
}

/// Returns a note for the user if builds of `output` have left finished pieces.
pub(crate) fn checkpoint_note(output: &Path) -> Option<String> {
    let output = resolve(output).ok()?;
    match is_url(&output) {
        true => {
            bucket::work_folders(&output).iter().find_map(|parent| describe_checkpoints(parent))
        }
        false => describe_checkpoints(&folder::work_folder(&output)),
    }
}

fn describe_checkpoints(parent: &Path) -> Option<String> {
    let folders = CheckpointDirs::find(parent).previous.clone();
    folders.iter().any(|folder| has_finished_piece(folder)).then_some(())?;
    let files = folders.iter().flat_map(|folder| storage::list_tree(folder)).flatten();
    let files = files.filter(|(_, info)| info.kind == FileKind::File);
    // Several folders may hold links to one shard.
    let sizes: HashMap<_, _> = files.map(|(_, info)| (info.version.file_id(), info.size)).collect();
    Some(format!(
        "the finished pieces ({}) are kept in {}, and the next build with the same options reuses \
         them. If you no longer need them, delete that folder",
        HumanBytes(sizes.values().sum()),
        parent.display()
    ))
}

impl Drop for CheckpointDirs {
    fn drop(&mut self) {
        match &self.current {
            Some(current) if has_finished_piece(current) => remove_unfinished_shards(current),
            Some(current) => work::discard_folder(current),
            None => {}
        }
    }
}
