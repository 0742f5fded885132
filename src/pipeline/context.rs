//! The context that every step after resolve reads.

use std::path::Path;

use super::job::Job;
use super::output::claim;
use super::plan::Piece;
use super::resolve::Resolved;
use crate::error::Result;
use crate::export::ExportJob;
use crate::input::{Digest, Input, InputSet, RecordError};
use crate::options::Config;
use crate::pipeline::cache::Fingerprinter;
use crate::progress::ProgressTracker;
use crate::sources::{Description, Holdout, ScanStats, Source, SourceInputs};
use crate::storage::url::is_url;
use crate::vocab::{Pruning, VocabSource};

/// One process's view of a build: its settings, inputs, source and resources.
pub(super) struct Context<'a> {
    pub job: &'a Job,
    pub config: &'a Config,
    pub fingerprinter: &'a Fingerprinter,
    pub source: &'a dyn Source,
    pub description: Description<'a>,
    pub input_set: &'a InputSet,
    /// Notes about the imported vocabulary.
    pub vocab_notes: &'a [String],
    pub splits: &'a [String],
    pub inputs: &'a [Input],
    pub threads: &'a rayon::ThreadPool,
    pub progress: &'a ProgressTracker<'a>,
    /// The folder that holds the [attempts](super::attempt). It is the scratch folder until
    /// [`Checkpoint::open`](super::Checkpoint::open) has chosen one.
    pub attempts_dir: &'a Path,
    /// The folder of the compiled rows. If it is in a bucket, shards are written straight there.
    pub rows_dir: &'a Path,
    /// The folder for this process's files that no later build needs.
    pub scratch: &'a Path,
    /// The build's [claim](super::output::claim) on an output in a bucket.
    pub claim: Option<&'a str>,
}

impl<'a> Context<'a> {
    pub fn new(job: &'a Job, resolved: &'a Resolved, progress: &'a ProgressTracker) -> Self {
        let Resolved { config, fingerprinter, source, input_set, vocab_notes } = resolved;
        Self {
            job,
            config,
            fingerprinter,
            input_set,
            progress,
            source: &**source,
            vocab_notes,
            description: source.describe(),
            splits: &input_set.splits,
            inputs: &input_set.inputs,
            threads: &job.threads,
            attempts_dir: &job.scratch,
            rows_dir: &job.scratch,
            scratch: &job.scratch,
            claim: None,
        }
    }

    pub fn source_inputs(&self) -> SourceInputs<'a> {
        SourceInputs { all: self.inputs, input_reader: &self.job.input_reader, config: self.config }
    }

    /// Returns the digest that a scan of the input with this index would give.
    pub fn digest(&self, index: usize) -> Result<Digest> {
        match self.description.index {
            Some(source) => Ok(source.digest(index)),
            None => Digest::of(&self.inputs[index], &|bytes| self.progress.advance(bytes)),
        }
    }

    /// Returns how many shards to write at a time. One thread at a time can append to a file, and that
    /// keeps up with about four threads that make its contents.
    pub fn files_at_once(&self) -> usize {
        self.threads.current_num_threads().div_ceil(4)
    }

    /// Returns whether the attempts would survive an interruption.
    pub fn keeps_checkpoint(&self) -> bool {
        !self.attempts_dir.starts_with(&self.job.scratch)
    }

    /// Returns whether each shard is uploaded under its final name as it is written.
    pub fn uploads_shards(&self) -> bool {
        is_url(self.rows_dir)
    }

    /// Fails if a request has failed, or another build has claimed the output since this one did.
    pub fn check_claim(&self) -> Result<()> {
        self.job.tracker.watch.check()?;
        self.claim.map_or(Ok(()), |own| claim::renew(&self.job.output, own))
    }

    /// Fails if an input of a finished `piece` has changed, and now and then checks all other files
    /// too. A build that keeps nothing when it fails checks only at its end.
    pub fn check_inputs_unchanged(&self, piece: &Piece) -> Result<()> {
        if !self.keeps_checkpoint() && !self.uploads_shards() {
            return Ok(());
        }
        piece.parts.iter().try_for_each(|part| self.inputs[part.input].check_unchanged())?;
        self.job.tracker.check_throttled()
    }

    /// Returns, for each split, whether its words count towards the vocabulary.
    pub fn counted_splits(&self) -> Vec<bool> {
        self.splits.iter().map(|name| self.config.vocab.counts_split(name)).collect()
    }

    /// Returns the splits that the records of `split` go to: itself, and then its holdouts.
    pub fn destinations(&self, split: usize) -> Vec<usize> {
        let holdouts = Holdout::per_split(self.config, self.splits).swap_remove(split);
        [split].into_iter().chain(holdouts.iter().map(|holdout| holdout.split)).collect()
    }

    /// Returns whether the build rejects a record with this `error` and goes on.
    pub fn skips_record(&self, error: &RecordError) -> bool {
        self.config.input.skips_errors && error.can_skip()
    }

    /// Returns whether any vocabulary is counted, so that its ids depend on the whole input.
    pub fn has_counted_vocab(&self) -> bool {
        self.description.vocabs.iter().any(|(_, vocab)| matches!(vocab, VocabSource::Counted(_)))
    }

    /// Returns the pruning of the table with this index. Panics unless its words are counted.
    pub fn pruning(&self, table: usize) -> &'a Pruning {
        match self.description.vocabs[table] {
            (_, VocabSource::Counted(pruning)) => pruning,
            _ => unreachable!("only counted words are spilled"),
        }
    }

    /// Returns the indices of the buffers of a batch that hold ids of `table`.
    pub fn columns_using_table(&self, table: &str) -> Vec<usize> {
        let schema = self.source.schema(&ScanStats::default());
        let all = schema.columns.iter().zip(schema.buffer_indices);
        all.filter(|(column, _)| column.table.as_deref() == Some(table)).map(|(_, i)| i).collect()
    }

    /// Returns the export that stores `--view` in place of the rows, if that was given.
    pub fn export_job(&self) -> Option<ExportJob<'a>> {
        let Config { view, shard_size, .. } = self.config;
        Some(ExportJob {
            view: view.as_ref()?,
            seed: 0,
            epoch: 0,
            shard_size: *shard_size,
            compress: None,
        })
    }
}
