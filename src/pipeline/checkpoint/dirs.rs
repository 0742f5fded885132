//! Manages the checkpoint folders, in which finished pieces survive a build that fails, is stopped
//! or is killed.

use std::collections::HashMap;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use indicatif::HumanBytes;
use shardc_reader::format::folder;
use walkdir::WalkDir;

use crate::Result;
use crate::pipeline::attempt::{has_finished_piece, remove_unfinished_shards};
use crate::storage::log::create_unique_folder;
use crate::storage::paths::resolve;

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

impl CheckpointDirs {
    /// Lists the checkpoint folders in `work`. Call it with the lock held, or they may belong to a
    /// running build.
    pub(crate) fn find(work: &Path) -> Self {
        let entries = work.read_dir().into_iter().flatten().flatten();
        let folders = entries.filter(|entry| entry.file_type().is_ok_and(|ty| ty.is_dir()));
        let mut previous = Vec::from_iter(folders.map(|entry| entry.path()));
        previous.retain(|folder| has_prefix(folder, PREFIX));
        previous.sort();
        Self { previous, current: None }
    }

    pub(crate) fn create(&mut self, work: &Path, args_hash: u64) -> Result<PathBuf> {
        self.previous.iter().for_each(|folder| remove_unfinished_shards(folder));
        Ok(self.current.insert(create_unique_folder(work, &prefix(args_hash))?).clone())
    }

    /// Removes all checkpoint folders. If that fails, the next build does it.
    pub fn discard(&mut self) {
        let all = self.previous.drain(..).chain(self.current.take());
        all.for_each(|folder| _ = fs::remove_dir_all(folder));
    }

    /// Removes the folders of builds with this argument hash, whose output is up to date. Builds
    /// with other arguments have not succeeded yet, so their folders stay.
    pub fn discard_matching(&mut self, args_hash: u64) {
        let matching =
            self.previous.extract_if(.., |folder| has_prefix(folder, &prefix(args_hash)));
        matching.for_each(|folder| _ = fs::remove_dir_all(folder));
    }
}

/// Returns a note for the user if builds of `output` have left finished pieces.
pub(crate) fn checkpoint_note(output: &Path) -> Option<String> {
    let work = folder::work_folder(&resolve(output).ok()?);
    let folders = CheckpointDirs::find(&work).previous.clone();
    folders.iter().any(|folder| has_finished_piece(folder)).then_some(())?;
    let files = folders
        .iter()
        .flat_map(WalkDir::new)
        .filter_map(|entry| entry.ok()?.path().symlink_metadata().ok());
    // Several folders may hold links to one shard.
    let sizes: HashMap<_, _> = files.filter(|f| f.is_file()).map(|f| (f.ino(), f.len())).collect();
    Some(format!(
        "the finished pieces ({}) are kept in {}, and the next build with the same options goes on \
         from them. If you no longer need them, delete that folder",
        HumanBytes(sizes.values().sum()),
        work.display()
    ))
}

impl Drop for CheckpointDirs {
    fn drop(&mut self) {
        match &self.current {
            Some(own) if has_finished_piece(own) => remove_unfinished_shards(own),
            Some(own) => _ = fs::remove_dir_all(own),
            None => {}
        }
    }
}
