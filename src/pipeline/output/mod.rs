//! The commit step: completes a dataset with its card and manifest, and makes it the output.

pub(super) mod claim;
mod existing;
mod plain_files;

use std::path::{Path, PathBuf};

use shardc_reader::Dataset;
use shardc_reader::format::manifest::{self, Manifest};

use super::checkpoint::{CheckpointDirs, checkpoint_note};
use super::{Stamp, card};
use crate::error::{IoContext, Result};
use crate::progress::ProgressTracker;
use crate::storage::bucket::WORK;
use crate::storage::dataset::{self, DiskCache};
use crate::storage::url::is_url;
use crate::storage::work::{create_unique_folder, write_file};
use crate::storage::{self, Sharing, Transaction};
use existing::is_occupied;

pub(crate) use plain_files::write_plain_files;

/// A locked output, with the checkpoints that earlier builds of it have left.
#[derive(Debug)]
pub(crate) struct Staging {
    /// The output as the user wrote it, for messages.
    given_path: PathBuf,
    // The checkpoints must be dropped while the transaction still holds the lock.
    pub checkpoints: CheckpointDirs,
    transaction: Box<dyn Transaction>,
    /// The claim on an output in a bucket, until the dataset is committed.
    claim: Option<String>,
}

impl Drop for Staging {
    fn drop(&mut self) {
        self.claim.iter().for_each(|own| claim::withdraw(self.transaction.output(), own));
    }
}

impl Staging {
    /// Waits for other builds, cleans up after a killed one, and refuses an output that must not be
    /// replaced.
    pub fn new(given_path: &Path, sharing: Sharing, progress: &ProgressTracker) -> Result<Self> {
        let transaction = storage::begin(given_path, sharing, progress, &|output| {
            is_occupied(output, given_path)
        })?;
        let mut checkpoints =
            transaction.checkpoint_folder().map(CheckpointDirs::find).unwrap_or_default();
        if is_url(given_path) && sharing == Sharing::OneMachine && checkpoints.previous.is_empty() {
            // Another machine may have begun the build.
            checkpoints = CheckpointDirs::find(&transaction.output().join(WORK));
        }
        Ok(Self { given_path: given_path.into(), checkpoints, transaction, claim: None })
    }

    /// Claims an output in a bucket, and returns the claim, which `compute` gives. A local output
    /// is locked, and needs none.
    pub fn claim(&mut self, compute: impl FnOnce() -> Result<String>) -> Result<Option<String>> {
        if is_url(self.output()) {
            let own = compute()?;
            claim::take(self.output(), self.is_occupied(), &own)?;
            self.claim = Some(own);
        }
        Ok(self.claim.clone())
    }

    /// Returns whether a build with the same claim has finished the dataset meanwhile. It then
    /// deletes all work files in the bucket, which fails the builds that use them.
    pub fn was_finished_by_another(&self) -> bool {
        let Some(own) = self.claim.as_ref().filter(|_| !self.is_occupied()) else { return false };
        let output = self.output();
        claim::is_occupied(output).is_ok_and(|is_done| is_done)
            && claim::take(output, true, own).is_ok()
    }

    /// Returns the canonical path of the output.
    pub fn output(&self) -> &Path {
        self.transaction.output()
    }

    /// Returns whether the output already holds a dataset.
    pub fn is_occupied(&self) -> bool {
        self.transaction.is_occupied()
    }

    /// Returns the folder for temporary files.
    pub fn scratch(&self) -> &Path {
        self.transaction.scratch()
    }

    /// Returns a folder for temporary files that is on this machine.
    pub fn local_scratch(&self) -> &Path {
        self.transaction.local_scratch()
    }

    /// Creates the folder in which the dataset is written.
    pub fn create_dataset_folder(&mut self) -> Result<PathBuf> {
        self.transaction.create_dataset_folder()
    }

    /// Creates the parent of the attempt folders. It survives an interruption if `keep_checkpoint`
    /// is set and the storage allows it.
    pub fn create_attempts_dir(
        &mut self,
        keep_checkpoint: bool,
        args_hash: u64,
    ) -> Result<PathBuf> {
        let folder = match self.transaction.checkpoint_folder() {
            Some(parent) if keep_checkpoint => self.checkpoints.create(parent, args_hash)?,
            _ => create_unique_folder(self.scratch(), "attempts-")?,
        };
        self.transaction.copy_output_permissions(&folder);
        Ok(folder)
    }

    /// Adds the card and the manifest to the already synced shards and tables, and moves the
    /// dataset into place. Then removes the checkpoints, and writes `stamp`.
    pub fn commit(
        &mut self,
        manifest: &Manifest,
        mut stamp: Stamp,
        progress: &ProgressTracker,
    ) -> Result<()> {
        let dataset = self.transaction.dataset_folder();
        if let Some(own) = &self.claim {
            claim::check_listed(&dataset, manifest)?;
            claim::renew(&dataset, own)?;
            progress.check_cancelled()?;
            stamp.claim = Some(own.clone());
            stamp.write(self.scratch(), &dataset);
            // The manifest makes the files a dataset.
            write_metadata(&dataset, manifest, &card::read(&dataset)?)?;
            self.claim = None;
            self.checkpoints.discard();
            return self.transaction.commit(&[], &|_| Ok(false));
        }
        write_metadata(&dataset, manifest, &card::read(self.output())?)?;
        let splits = manifest.splits.iter().map(|split| &split.name[..]);
        // During a long build, someone may have cleared the work folder or put files in the output.
        self.transaction.commit(&Vec::from_iter(splits.chain(["tables"])), &|output| {
            for path in manifest.paths().map(|path| dataset.join(path)) {
                storage::stat(&path).io_context("find the build's output", &path)?;
            }
            let is_occupied = is_occupied(output, &self.given_path)?;
            progress.check_cancelled().map(|()| is_occupied)
        })?;
        self.checkpoints.discard();
        // Removing another link to a shard changes its version, so the stamp comes last.
        stamp.record_version_tags(self.output(), manifest);
        stamp.write(self.scratch(), self.output());
        Ok(())
    }

    /// Opens the dataset while the lock is still held, so that no other build can replace it first.
    /// Also returns notes for the user.
    pub fn finish(self) -> Result<(Dataset, Vec<String>)> {
        let mut notes = self.transaction.notes().to_vec();
        let unfinished = checkpoint_note(self.output());
        notes
            .extend(unfinished.map(|note| {
                format!("a build with other inputs or options did not finish: {note}")
            }));
        Ok((dataset::open_with(self.output(), None, Some(DiskCache::default()))?, notes))
    }
}

/// Writes the manifest and the card, which keeps what the user has added to `old_card`.
pub(super) fn write_metadata(dataset: &Path, manifest: &Manifest, old_card: &[u8]) -> Result<()> {
    let json = manifest.to_json().io_context("write", dataset)?;
    let card = card::render(&dataset::source(dataset)?, manifest, old_card)?;
    write_file(&dataset.join(card::FILE_NAME), &card)?;
    write_file(&dataset.join(manifest::FILE_NAME), json.as_bytes())
}
