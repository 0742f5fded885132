//! Brings an output up to date: finds the inputs, asks the cache, compiles and commits.

use std::path::{Path, PathBuf};

use shardc_reader::Dataset;

use super::cache::{Invocation, Stamp};
use super::cluster::Driver;
use super::compile::{Compiled, compile};
use super::crew::{Crew, LocalBackend};
use super::earlier::Checkpoint;
use super::export::ExportJob;
use super::settle::{self, Settled, settle};
use super::{
    CachedDataset, Cluster, Context, Fingerprinter, Meter, PendingReport, Staging, output, plan,
};
use crate::error::IoContext;
use crate::input::{self, Unpacker, Watch};
use crate::source::Setting;
use crate::{Error, Kind, Options, Result, machine, paths, write};

pub(super) struct Update<'a> {
    pub kind: Kind,
    pub given: &'a Options,
    pub unpacker: &'a Unpacker,
    pub threads: &'a rayon::ThreadPool,
    pub watch: &'a Watch,
    pub meter: &'a Meter<'a>,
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
        let &Self { kind, given, unpacker, threads, watch, meter, .. } = self;
        let (output, scratch) = (&staging.output().to_owned(), &staging.scratch().to_owned());
        let discover = || input::discover(given, &unpacker.filter, watch, scratch, meter);
        let listing = threads.install(discover)?;
        let call = &Invocation::new(kind, given, output, &listing);
        let up_to_date = |staging: &mut Staging, notes| {
            staging.checkpoints.discard_matching(call.args_hash);
            PendingReport::up_to_date(notes)
        };
        let mut cached = (staging.is_occupied && !given.force).then(|| CachedDataset::open(output));
        if let Some(cached) = &mut cached
            && let Some(notes) = threads.install(|| cached.stamp.notes_if_unchanged(call))
            && cached.verify_files(cached.stamp.clone(), staging, threads, meter)?
        {
            return Ok(up_to_date(staging, notes));
        }

        let setting = Setting { unpacker, output, scratch, loading: meter, watch, survey: None };
        let settled = threads.install(|| settle(kind, given, listing, setting))?;
        let Settled { options, identity, source, found, notes: vocab_notes } = settled;
        let shard_size = options.shard_bytes();
        let job = |view| ExportJob { view, seed: 0, epoch: 0, shard_size, compress: None };
        let export = options.view.as_ref().map(job);
        let context = Context {
            options: &options,
            source: &*source,
            splits: &found.splits,
            inputs: &found.inputs,
            unreadable: &found.unreadable,
            watch: Some(watch),
            unpacker,
            threads,
            meter,
            memory: given.memory.unwrap_or_else(|| machine::available_memory() / 2),
            scratch,
            stints: scratch,
        };
        let (mut notes, mut passed_over) = (found.notes, found.passed_over);
        let first_notes = Vec::from_iter(notes.iter().cloned().chain(passed_over.notes()));
        let stamp = |fingerprint: &str| {
            threads.install(|| watch.check())?;
            Ok::<_, Error>(Stamp::new(fingerprint, call, watch, &found.inputs, &first_notes))
        };

        let outcome = if let Some(cached) = &mut cached
            && let Some(fingerprint) = cached.matching_fingerprint(&identity, &context, export)?
            && cached.verify_files(stamp(&fingerprint)?, staging, threads, meter)?
        {
            up_to_date(staging, first_notes)
        } else {
            let folder = staging.create_dataset_dir()?;
            let rows = if export.is_some() { scratch.join("rows") } else { folder.clone() };
            write::make_folder(&rows)?;
            notes.extend(vocab_notes);
            let start = Start {
                identity: &identity,
                datasets: &found.datasets,
                cached: cached.as_ref(),
                call,
            };
            let (compiled, pieces) = self.compile(context, start, staging, &rows, &mut notes)?;
            let Compiled { mut manifest, passed_over: unpacked, reused: reused_pieces } = compiled;
            notes.extend(settle::misfit_note(&manifest, &options));
            passed_over.merge(unpacked);
            if let Some(job) = export {
                output::write_metadata(&rows, &manifest, &[])?;
                // The way to any archives starts from the output's place, which may not exist yet.
                let root = output.join(manifest.archive_folder.unwrap_or_default());
                let root = paths::resolve(&root).io_context("find", &root)?;
                let rows = Dataset::open_with_root(rows, root)?;
                manifest = job.write(&rows, threads, meter, &folder, &mut notes)?;
            }
            notes.extend(passed_over.notes());
            let changes = cached.map_or(Vec::new(), |cached| cached.changes(&folder, &manifest));
            staging.commit(&manifest, stamp(&manifest.fingerprint)?, meter)?;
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
        let manner = plan::manner(&context, identity);
        let pieces = plan::plan(&context, manner)?;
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
        let (count, stints) =
            (pieces.len(), &staging.create_attempts_dir(is_kept, call.args_hash)?);
        let context = &Context { stints, ..context };
        let crew: Box<dyn Crew> = match self.cluster {
            Some(cluster) => {
                let how = (self.kind, manner);
                Box::new(Driver::new(cluster, context, how, staging.output(), datasets)?)
            }
            None => Box::new(LocalBackend::new(context)?),
        };
        Ok((compile(context, identity, &*crew, (pieces, earlier), folder, notes)?, count))
    }
}
