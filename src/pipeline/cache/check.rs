//! Checks whether the output is up to date: first by file metadata, and then by content hashes.

use std::path::Path;

use shardc_reader::format::manifest::Manifest;

use super::{CachedDataset, Invocation, Stamp};
use crate::error::Result;
use crate::input::{InputSet, Listing};
use crate::pipeline::cache::ProgressTracker;
use crate::pipeline::job::Job;
use crate::pipeline::{Context, PendingReport, Staging};

/// Compares one build with the dataset that is already in its output.
pub(in crate::pipeline) struct CacheCheck<'a> {
    job: &'a Job,
    pub invocation: Invocation,
    /// `None` if the output is empty, or the build is forced.
    pub cached: Option<CachedDataset>,
}

impl<'a> CacheCheck<'a> {
    pub fn new(job: &'a Job, staging: &Staging, listing: &Listing) -> Result<Self> {
        let invocation = Invocation::new(job.kind, &job.given, &job.output, listing);
        let may_reuse = staging.is_occupied() && !job.given.force;
        let cached = may_reuse.then(|| CachedDataset::open(&job.output)).transpose()?;
        Ok(Self { job, invocation, cached })
    }

    /// Returns a report if the arguments are those of the last build, and no file was touched.
    /// Opens no input.
    pub fn check_listing(
        &mut self,
        staging: &mut Staging,
        progress: &ProgressTracker,
    ) -> Result<Option<PendingReport>> {
        let Some(CachedDataset { stamp, .. }) = &self.cached else { return Ok(None) };
        match self.job.threads.install(|| stamp.notes_if_unchanged(&self.invocation)) {
            Some(notes) => self.accept(stamp.clone(), notes, staging, progress),
            None => Ok(None),
        }
    }

    /// Returns a report if the build would give the dataset's fingerprint. Hashes the inputs that
    /// were touched.
    pub fn check_contents(
        &mut self,
        context: &Context,
        staging: &mut Staging,
    ) -> Result<Option<PendingReport>> {
        let Some(cached) = &self.cached else { return Ok(None) };
        let Some(fingerprint) = cached.matching_fingerprint(context)? else { return Ok(None) };
        let stamp = self.stamp(context, &fingerprint)?;
        self.accept(stamp, listing_notes(context), staging, context.progress)
    }

    /// Reports the dataset as up to date, unless its own files are damaged.
    fn accept(
        &mut self,
        stamp: Stamp,
        notes: Vec<String>,
        staging: &mut Staging,
        progress: &ProgressTracker,
    ) -> Result<Option<PendingReport>> {
        let Some(cached) = &mut self.cached else { return Ok(None) };
        self.job.tracker.watch.check()?;
        if !cached.verify_files(stamp, staging, &self.job.threads, progress)? {
            return Ok(None);
        }
        staging.checkpoints.discard_matching(self.invocation.args_hash);
        Ok(Some(PendingReport::up_to_date(notes)))
    }

    /// Returns the stamp for this build's dataset. Fails if an input has changed during the build.
    pub fn stamp(&self, context: &Context, fingerprint: &str) -> Result<Stamp> {
        let Job { threads, tracker, .. } = self.job;
        threads.install(|| tracker.check())?;
        Ok(Stamp::new(
            fingerprint,
            &self.invocation,
            tracker,
            context.inputs,
            &listing_notes(context),
        ))
    }

    /// Lists the reasons why the dataset `new`, in `folder`, replaces the old one.
    pub fn changes(&self, folder: &Path, new: &Manifest) -> Vec<String> {
        self.cached.as_ref().map_or(Vec::new(), |cached| cached.changes(folder, new))
    }
}

/// Returns the notes that arranging the inputs gave. An up-to-date build repeats them.
fn listing_notes(context: &Context) -> Vec<String> {
    let InputSet { notes, skipped_files, .. } = context.input_set;
    notes.iter().cloned().chain(skipped_files.notes()).collect()
}
