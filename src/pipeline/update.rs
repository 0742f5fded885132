//! Brings an output up to date: finds the inputs, asks the cache, compiles and commits.

use std::path::{Path, PathBuf};

use shardc_reader::Dataset;

use super::assemble::{Compiled, compile};
use super::backend::{Backend, LocalBackend};
use super::cache::{CachedDataset, Fingerprinter, Invocation, Stamp};
use super::checkpoint::Checkpoint;
use super::cluster::{Cluster, Driver};
use super::context::Context;
use super::output::{self, Staging};
use super::plan;
use super::report::PendingReport;
use super::resolve::{self, Resolved, settle};
use crate::error::IoContext;
use crate::export::ExportJob;
use crate::formats::InputReader;
use crate::input::{FileTracker, discover};
use crate::options::{Kind, Options};
use crate::parquet::make_folder;
use crate::progress::ProgressTracker;
use crate::sources::SetupContext;
use crate::storage::paths::resolve;
use crate::util::available_memory;
use crate::{Error, Result};

pub(super) struct Update<'a> {
    pub kind: Kind,
    pub given: &'a Options,
    pub input_reader: &'a InputReader,
    pub threads: &'a rayon::ThreadPool,
    pub tracker: &'a FileTracker,
    pub progress: &'a ProgressTracker<'a>,
    pub cluster: Option<&'a dyn Cluster>,
}

/// What a compile starts from, beside its context.
struct Start<'a> {
    identity: &'a Fingerprinter,
    /// Those that were found among the inputs.
    datasets: &'a [PathBuf],
    cached: Option<&'a CachedDataset>,
    call: &'a Invocation,
}

impl Update<'_> {
    pub fn run(&self, staging: &mut Staging) -> Result<PendingReport> {
        let &Self { kind, given, input_reader, threads, tracker, progress, .. } = self;
        let (output, scratch) = (&staging.output().to_owned(), &staging.scratch().to_owned());
        let discover = || discover(given, &input_reader.filter, tracker, scratch, progress);
        let listing = threads.install(discover)?;
        let call = &Invocation::new(kind, given, output, &listing);
        let up_to_date = |staging: &mut Staging, notes| {
            staging.checkpoints.discard_matching(call.args_hash);
            PendingReport::up_to_date(notes)
        };
        let mut cached = (staging.is_occupied && !given.force).then(|| CachedDataset::open(output));
        if let Some(cached) = &mut cached
            && let Some(notes) = threads.install(|| cached.stamp.notes_if_unchanged(call))
            && cached.verify_files(cached.stamp.clone(), staging, threads, progress)?
        {
            return Ok(up_to_date(staging, notes));
        }

        let setup = SetupContext {
            input_reader,
            output,
            scratch,
            loading: progress,
            tracker,
            survey: None,
        };
        let settled = threads.install(|| settle(kind, given, listing, setup))?;
        let Resolved { options, identity, source, input_set, notes: vocab_notes } = settled;
        let shard_size = options.shard_bytes();
        let job = |view| ExportJob { view, seed: 0, epoch: 0, shard_size, compress: None };
        let export = options.view.as_ref().map(job);
        let context = Context {
            options: &options,
            source: &*source,
            splits: &input_set.splits,
            inputs: &input_set.inputs,
            unreadable: &input_set.unreadable,
            tracker: Some(tracker),
            input_reader,
            threads,
            progress,
            memory: given.memory.unwrap_or_else(|| available_memory() / 2),
            scratch,
            attempts_dir: scratch,
        };
        let (mut notes, mut skipped_files) = (input_set.notes, input_set.skipped_files);
        let first_notes = Vec::from_iter(notes.iter().cloned().chain(skipped_files.notes()));
        let stamp = |fingerprint: &str| {
            threads.install(|| tracker.check())?;
            Ok::<_, Error>(Stamp::new(fingerprint, call, tracker, &input_set.inputs, &first_notes))
        };

        let outcome = if let Some(cached) = &mut cached
            && let Some(fingerprint) = cached.matching_fingerprint(&identity, &context, export)?
            && cached.verify_files(stamp(&fingerprint)?, staging, threads, progress)?
        {
            up_to_date(staging, first_notes)
        } else {
            let folder = staging.create_dataset_dir()?;
            let rows = if export.is_some() { scratch.join("rows") } else { folder.clone() };
            make_folder(&rows)?;
            notes.extend(vocab_notes);
            let start = Start {
                identity: &identity,
                datasets: &input_set.datasets,
                cached: cached.as_ref(),
                call,
            };
            let (compiled, pieces) = self.compile(context, start, staging, &rows, &mut notes)?;
            let Compiled { mut manifest, skipped_files: unpacked, reused: reused_pieces } =
                compiled;
            notes.extend(resolve::misfit_note(&manifest, &options));
            skipped_files.merge(unpacked);
            if let Some(job) = export {
                output::write_metadata(&rows, &manifest, &[])?;
                // The way to any archives starts from the output's place, which may not exist yet.
                let root = output.join(manifest.archive_folder.unwrap_or_default());
                let root = resolve(&root).io_context("find", &root)?;
                let rows = Dataset::open_with_root(rows, root)?;
                manifest = job.write(&rows, threads, progress, &folder, &mut notes)?;
            }
            notes.extend(skipped_files.notes());
            let changes = cached.map_or(Vec::new(), |cached| cached.changes(&folder, &manifest));
            staging.commit(&manifest, stamp(&manifest.fingerprint)?, progress)?;
            PendingReport { up_to_date: false, changes, pieces, reused_pieces, notes }
        };
        // The caller need not wait while a tokenizer's many strings are freed.
        threads.spawn(|| drop(source));
        Ok(outcome)
    }

    /// Plans, and compiles into `folder`. Also returns the number of pieces.
    fn compile(
        &self,
        context: Context,
        Start { identity, datasets, cached, call }: Start,
        staging: &mut Staging,
        folder: &Path,
        notes: &mut Vec<String>,
    ) -> Result<(Compiled, usize)> {
        let config_hash = plan::config_hash(&context, identity);
        let pieces = plan::plan(&context, config_hash)?;
        let mut parts = pieces.iter().flat_map(|piece| &piece.parts);
        self.threads.install(|| context.source.check_start(context.source_inputs(), &mut parts))?;
        if self.given.force {
            staging.checkpoints.discard();
        }
        let old = cached.and_then(CachedDataset::folder_and_manifest);
        let earlier = Checkpoint::find(&context, &pieces, &staging.checkpoints.previous, old)?;
        // Keeping has a price, and a lone piece of the usual size is quickly done again.
        let is_kept =
            pieces.len() > 1 || pieces.iter().any(|p| p.bytes() > context.options.shard_bytes());
        let (count, attempts_dir) =
            (pieces.len(), &staging.create_attempts_dir(is_kept, call.args_hash)?);
        let context = &Context { attempts_dir, ..context };
        let backend: Box<dyn Backend> = match self.cluster {
            Some(cluster) => {
                let how = (self.kind, config_hash);
                Box::new(Driver::new(cluster, context, how, staging.output(), datasets)?)
            }
            None => Box::new(LocalBackend::new(context)?),
        };
        Ok((compile(context, identity, &*backend, (pieces, earlier), folder, notes)?, count))
    }
}
