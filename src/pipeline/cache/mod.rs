//! Decides whether the existing output is up to date, and explains why if it is not.

mod changes;
mod check;
mod fingerprint;
mod inputs;
mod stamp;

use std::path::{Path, PathBuf};

use rayon::prelude::*;
use shardc_reader::Shard;
use shardc_reader::format::manifest::{File, Manifest};

use super::card;
use super::context::Context;
use super::output::{Staging, claim};
use crate::error::{Error, Result};
use crate::progress::{ProgressTracker, Stage};
use crate::revision::BUILDER;
use crate::storage::url::is_url;
use crate::storage::{self, dataset};

pub(super) use check::CacheCheck;
pub(crate) use fingerprint::Fingerprinter;
pub(super) use fingerprint::claim_of;
pub(crate) use stamp::{Invocation, Stamp};

/// The dataset that is already in the output folder.
pub(crate) struct CachedDataset {
    folder: PathBuf,
    manifest: Option<Manifest>,
    /// A description of the first missing or damaged file. Until [`Self::verify_files`] runs, only
    /// sizes and footers have been checked.
    damage: Option<String>,
    pub stamp: Stamp,
}

impl CachedDataset {
    /// Fails only if a bucket cannot be read, which says nothing about its dataset.
    pub fn open(folder: &Path) -> Result<Self> {
        let (manifest, damage) = match dataset::read_manifest(folder) {
            Ok(manifest) if manifest.is_altered => (None, manifest.verify_checksum(folder).err()),
            Ok(manifest) if is_url(folder) => match claim::check_listed(folder, &manifest) {
                Err(Error::Dataset(damage)) => (Some(manifest), Some(damage)),
                listed => listed.map(|()| (Some(manifest), None))?,
            },
            Err(error @ shardc_reader::Error::Io { .. }) if is_url(folder) => {
                return Err(error.into());
            }
            Ok(manifest) => {
                let damage = check_files(folder, &manifest).err();
                (Some(manifest), damage)
            }
            Err(error) => (None, Some(error)),
        };
        let damage = damage.map(|error| changes::describe_damage(&error, folder));
        let mut cached = Self { folder: folder.into(), manifest, damage, stamp: Stamp::default() };
        if let Some(manifest) = cached.intact_manifest() {
            cached.stamp = Stamp::read(folder, &manifest.fingerprint);
        }
        Ok(cached)
    }

    /// Returns the folder and manifest, even if other files are damaged.
    pub fn folder_and_manifest(&self) -> Option<(&Path, &Manifest)> {
        Some((&self.folder, self.manifest.as_ref()?))
    }

    /// Returns the manifest, unless a file is known to be missing or damaged.
    pub fn intact_manifest(&self) -> Option<&Manifest> {
        self.manifest.as_ref().filter(|_| self.damage.is_none())
    }

    /// Returns the dataset's fingerprint if this build would give the same
    /// one. Hashes only the inputs whose version tags have changed, and only if everything else
    /// matches.
    fn matching_fingerprint(&self, context: &Context) -> Result<Option<String>> {
        let fingerprinter = context.fingerprinter;
        let export = context.export_job();
        let wanted = (BUILDER, &fingerprinter.options, &export.map(|job| job.manifest_entry()));
        let old = self.intact_manifest().filter(|old| {
            ((&*old.builder_version, old.builder_revision), &old.options, &old.view) == wanted
        });
        let Some(old) = old else { return Ok(None) };
        let Ok(recorded) = inputs::read_inputs(&self.folder, old) else { return Ok(None) };
        let inputs = context.inputs;
        let progress = context.progress;
        if !inputs.iter().map(|input| input.size).eq(recorded.iter().map(|old| old.digest.size)) {
            return Ok(None);
        }

        let is_known = |number: usize| self.stamp.is_input_unchanged(number, &inputs[number]);
        let touched = (0..inputs.len()).filter(|&number| !is_known(number));
        progress.start(Stage::Check, touched.map(|number| inputs[number].size).sum());
        let digests = (0..inputs.len()).into_par_iter().map(|number| {
            progress.check_cancelled()?;
            if is_known(number) { Ok(recorded[number].digest) } else { context.digest(number) }
        });
        let digests: Vec<Result<_>> = context.threads.install(|| digests.collect());
        let digests = digests.into_iter().collect::<Result<Vec<_>>>()?;
        let rows = fingerprinter.fingerprint(&fingerprinter.data_fingerprint(context, &digests));
        let new = export.map(|job| job.fingerprint(&rows)).unwrap_or(rows);
        Ok(Some(new).filter(|new| *new == old.fingerprint))
    }

    /// Returns whether the dataset's files are undamaged, reading only those whose version tags
    /// have changed. If they are, saves `stamp` with their current version tags.
    pub fn verify_files(
        &mut self,
        mut stamp: Stamp,
        staging: &Staging,
        threads: &rayon::ThreadPool,
        progress: &ProgressTracker,
    ) -> Result<bool> {
        let Some(manifest) = self.intact_manifest() else { return Ok(false) };
        if is_url(&self.folder) {
            // An object is stored whole or not at all, so the listing was check enough.
            stamp.claim = self.stamp.claim.clone();
            if stamp.claim.is_some() && stamp != self.stamp {
                stamp.write(staging.scratch(), &self.folder);
            }
            return Ok(true);
        }
        stamp.record_version_tags(&self.folder, manifest);
        let is_known = |number: usize| {
            stamp.files[number].is_some()
                && self.stamp.files.get(number) == Some(&stamp.files[number])
        };
        let touched = manifest.files().enumerate().filter(|&(number, _)| !is_known(number));
        let touched = Vec::from_iter(touched.map(|(_, file)| file));
        if !touched.is_empty() {
            progress.start(Stage::Check, touched.iter().map(|(file, _)| file.bytes).sum());
        }
        let find_damage = |&(file, columns): &(&File, _)| {
            progress.advance(file.bytes).ok()?;
            Shard::open(&self.folder, file, columns)
                .and_then(|shard| shard.check(file, columns))
                .err()
        };
        let damage = threads.install(|| touched.par_iter().find_map_first(find_damage));
        progress.check_cancelled()?;
        self.damage = damage.map(|error| changes::describe_damage(&error, &self.folder));
        if self.damage.is_none() && stamp != self.stamp {
            stamp.write(staging.scratch(), &self.folder);
        }
        Ok(self.damage.is_none())
    }

    /// Lists the reasons why the dataset `new`, in `folder`, replaces this one.
    pub fn changes(&self, folder: &Path, new: &Manifest) -> Vec<String> {
        let old = self.manifest.as_ref();
        let found = old.map(|old| changes::between((&self.folder, old), (folder, new)));
        let mut changes = Vec::from_iter(found.into_iter().flatten().chain(self.damage.clone()));
        if changes.is_empty() {
            changes.push("its table of inputs was damaged".into());
        }
        changes
    }
}

fn check_files(folder: &Path, manifest: &Manifest) -> shardc_reader::Result<()> {
    let card = folder.join(card::FILE_NAME);
    if !storage::is_file(&card) {
        return Err(shardc_reader::Error::damaged(&card, "the file is missing"));
    }
    manifest.tokenizer().map(|tokenizer| tokenizer.read(folder)).transpose()?;
    manifest.files().try_for_each(|(file, columns)| Shard::open(folder, file, columns).map(drop))
}
