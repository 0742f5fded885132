//! Whether the output is what a build would write, and if not, why.

mod changes;
mod fingerprint;
mod inputs;
mod stamp;

use std::path::{Path, PathBuf};

use rayon::prelude::*;
use shardc_reader::Shard;
use shardc_reader::format::manifest::Manifest;

use super::export::Job;
use super::{Context, Stage, VERSION, card};
use crate::Result;
pub(super) use fingerprint::Identity;
pub(super) use stamp::{Call, Stamp};

/// The dataset that is in the output.
pub(super) struct Cached {
    folder: PathBuf,
    manifest: Option<Manifest>,
    /// Which of its files is missing or damaged, as far as sizes and footers tell.
    fault: Option<String>,
    pub stamp: Stamp,
}

impl Cached {
    pub fn open(folder: &Path) -> Self {
        let (manifest, fault) = match Manifest::read(folder) {
            Ok(manifest) if manifest.is_altered => (None, manifest.check_bytes(folder).err()),
            Ok(manifest) => {
                let fault = check_files(folder, &manifest).err();
                (Some(manifest), fault)
            }
            Err(error) => (None, Some(error)),
        };
        let fault = fault.map(|error| changes::of_fault(&error, folder));
        let mut cached = Self { folder: folder.into(), manifest, fault, stamp: Stamp::default() };
        if let Some(manifest) = cached.whole() {
            cached.stamp = Stamp::read(folder, &manifest.fingerprint);
        }
        cached
    }

    /// Its folder and its manifest, whatever has become of its other files.
    pub fn listing(&self) -> Option<(&Path, &Manifest)> {
        Some((&self.folder, self.manifest.as_ref()?))
    }

    /// Its manifest, if all its files are there.
    pub fn whole(&self) -> Option<&Manifest> {
        self.manifest.as_ref().filter(|_| self.fault.is_none())
    }

    /// Its fingerprint, if that is the one of this build, followed by `export`. Only inputs that were
    /// touched are hashed, and only if all else agrees.
    pub fn current(
        &self,
        identity: &Identity,
        context: &Context,
        export: Option<Job>,
    ) -> Result<Option<&str>> {
        let wanted = (VERSION, &identity.options, &export.map(|job| job.record()));
        let old =
            self.whole().filter(|old| (&*old.builder_version, &old.options, &old.view) == wanted);
        let Some(old) = old else { return Ok(None) };
        let Ok(listed) = inputs::read_inputs(&self.folder, old) else { return Ok(None) };
        let (inputs, meter) = (context.inputs, context.meter);
        if !inputs.iter().map(|input| input.size).eq(listed.iter().map(|old| old.digest.size)) {
            return Ok(None);
        }

        let is_known = |number: usize| self.stamp.vouches_for(number, &inputs[number]);
        let touched = (0..inputs.len()).filter(|&number| !is_known(number));
        meter.start(Stage::Check, touched.map(|number| inputs[number].size).sum());
        let digests = (0..inputs.len()).into_par_iter().map(|number| {
            meter.check()?;
            match is_known(number) {
                true => Ok(listed[number].digest),
                false => context.source.digest(context.files(), number, &|n| meter.advance(n)),
            }
        });
        let digests: Vec<Result<_>> = context.threads.install(|| digests.collect());
        let digests = digests.into_iter().collect::<Result<Vec<_>>>()?;
        let rows = identity.fingerprint(&identity.data_fingerprint(context, &digests));
        let new = export.map(|job| job.fingerprint(&rows)).unwrap_or(rows);
        Ok(Some(&*old.fingerprint).filter(|old| *old == new))
    }

    /// Why the dataset `new`, which is in `folder`, takes its place.
    pub fn changes(&self, folder: &Path, new: &Manifest) -> Vec<String> {
        let old = self.manifest.as_ref();
        let found = old.map(|old| changes::between((&self.folder, old), (folder, new)));
        let mut changes = Vec::from_iter(found.into_iter().flatten().chain(self.fault.clone()));
        if changes.is_empty() {
            changes.push("its table of inputs was damaged".into());
        }
        changes
    }
}

fn check_files(folder: &Path, manifest: &Manifest) -> shardc_reader::Result<()> {
    let card = folder.join(card::FILE_NAME);
    if !card.is_file() {
        return Err(shardc_reader::Error::damaged(&card, "the file is missing"));
    }
    manifest.tokenizer().map(|tokenizer| tokenizer.read(folder)).transpose()?;
    manifest.files().try_for_each(|(file, columns)| Shard::open(folder, file, columns).map(drop))
}
