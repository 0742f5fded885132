//! The stages of a build, the same for every source: plan, count, encode, commit.

mod cache;
mod card;
mod compile;
mod count;
mod encode;
mod export;
mod ledger;
mod output;
mod plan;
mod progress;
mod report;
mod settle;
mod spill;
mod tables;
mod turns;

use std::fmt;
use std::path::{Path, PathBuf};

use shardc_reader::Dataset;

use crate::error::IoContext;
use crate::input::{self, Input, Unpacker, Watch};
use crate::options::TRAIN;
use crate::source::{Inputs, Setting, Source};
use crate::{Error, Kind, Options, Result};
use cache::{Cached, Call, Identity, Stamp};
use compile::compile;
pub use export::Export;
use export::Job;
use output::Staging;
pub(crate) use output::resolve;
use progress::{Meter, Watcher};
pub use progress::{Progress, Stage};
use report::Outcome;
pub use report::Report;
use settle::{Settled, settle};

const VERSION: &str = env!("CARGO_PKG_VERSION");

/// A call of the compiler: what to read, how, and where the dataset goes.
#[must_use]
pub struct Build {
    kind: Kind,
    output: PathBuf,
    inputs: Vec<PathBuf>,
    options: Options,
    watcher: Watcher,
}

/// What every stage knows.
struct Context<'a> {
    options: &'a Options,
    source: &'a dyn Source,
    splits: &'a [String],
    inputs: &'a [Input],
    unpacker: &'a Unpacker,
    threads: &'a rayon::ThreadPool,
    meter: &'a Meter<'a>,
}

impl Build {
    /// A build into the folder `output`, which may be absent, empty, or a dataset to replace.
    pub fn new(kind: Kind, output: impl Into<PathBuf>) -> Self {
        let (inputs, options) = (Vec::new(), Options::new());
        Self { kind, output: output.into(), inputs, options, watcher: Watcher::default() }
    }

    /// Adds an input to the split `train`: a file, a folder, a glob, a tar or zip archive,
    /// `ARCHIVE::MEMBER`, or `-` for standard input.
    pub fn input(mut self, input: impl Into<PathBuf>) -> Self {
        self.inputs.push(input.into());
        self
    }

    /// Sets the options.
    pub fn options(mut self, options: Options) -> Self {
        self.options = options;
        self
    }

    /// Has `report` called as the work advances: often, and from several threads.
    pub fn on_progress(mut self, report: impl Fn(Progress) + Send + Sync + 'static) -> Self {
        self.watcher.report = Box::new(report);
        self
    }

    /// Has `wants_stop` called as often. Once it says so, the work ends with
    /// [`Error::Stopped`](crate::Error::Stopped).
    pub fn stop_if(mut self, wants_stop: impl Fn() -> bool + Send + Sync + 'static) -> Self {
        self.watcher.wants_stop = Box::new(wants_stop);
        self
    }

    /// Compiles, unless the output is up to date. While another build has the output, it waits.
    ///
    /// However it ends, the output is the whole old dataset or the whole new one.
    pub fn run(&self) -> Result<Report> {
        self.watcher.watch(|meter| self.run_with(meter))
    }

    fn run_with(&self, meter: &Meter) -> Result<Report> {
        let mut given = self.options.clone();
        given.splits.splice(..0, self.inputs.iter().map(|input| (TRAIN.into(), input.clone())));
        given.check(self.kind)?;
        let unpacker = Unpacker::new(self.kind, &given)?;
        let threads = thread_pool(given.threads, &self.output)?;
        let mut staging = Staging::new(&self.output, meter)?;
        let watch = Watch::new(staging.output());
        let outcome = self.update(&given, &unpacker, &threads, &mut staging, &watch, meter);
        // An input that changes under a reader may well look damaged.
        let outcome = outcome.map_err(|error| match error {
            Error::Input { .. } | Error::Io { .. } | Error::Dataset(_) => {
                threads.install(|| watch.check()).err().unwrap_or(error)
            }
            error => error,
        });
        outcome?.report(staging, &self.output)
    }

    fn update(
        &self,
        given: &Options,
        unpacker: &Unpacker,
        threads: &rayon::ThreadPool,
        staging: &mut Staging,
        watch: &Watch,
        meter: &Meter,
    ) -> Result<Outcome> {
        let (output, scratch) = (&staging.output().to_owned(), &staging.scratch().to_owned());
        let discover = || input::discover(given, &unpacker.filter, watch, scratch, meter);
        let listing = threads.install(discover)?;
        let call = Call::new(self.kind, given, output, &listing);
        let cached = (staging.is_occupied && !given.force).then(|| Cached::open(output));
        if let Some(notes) = threads.install(|| cached.as_ref()?.stamp.notes_of(call?)) {
            return Ok(Outcome::up_to_date(notes.into()));
        }

        let setting = Setting { unpacker, output, scratch, loading: meter, watch };
        let settled = threads.install(|| settle(self.kind, given, listing, setting))?;
        let Settled { options, identity, source, found, notes: vocab_notes } = settled;
        let shard_size = options.shard_bytes();
        let job = |view| Job { view, seed: 0, epoch: 0, shard_size, compress: None };
        let export = options.view.as_ref().map(job);
        let (options, splits, inputs) = (&options, &found.splits, &found.inputs);
        let context =
            Context { options, source: &*source, splits, inputs, unpacker, threads, meter };
        let (mut notes, mut passed_over) = (found.notes, found.passed_over);
        let first_notes = Vec::from_iter(notes.iter().cloned().chain(passed_over.notes()));
        let stamp = |fingerprint: &str| {
            threads.install(|| watch.check())?;
            Ok::<_, Error>(Stamp::new(fingerprint, call, watch, inputs, first_notes.clone()))
        };

        let outcome = if let Some(cached) = &cached
            && let Some(fingerprint) = cached.current(&identity, &context, export)?
        {
            let new = stamp(fingerprint)?;
            if new != cached.stamp {
                new.write(scratch, output);
            }
            Outcome::up_to_date(first_notes)
        } else {
            let folder = staging.begin()?;
            let rows = if export.is_some() { scratch.join("rows") } else { folder.clone() };
            notes.extend(vocab_notes);
            let (mut manifest, ledger) = compile(&context, &identity, scratch, &rows, &mut notes)?;
            notes.extend(settle::misfit_note(&manifest, options));
            passed_over.merge(ledger.passed_over);
            if let Some(job) = export {
                output::describe(&rows, &manifest)?;
                // The way to any archives starts from the output's place, which may not exist yet.
                let root = output.join(manifest.archive_folder.unwrap_or_default());
                let rows = Dataset::open_with_root(rows, resolve(&root).cannot("find", &root)?)?;
                manifest = job.write(&rows, threads, meter, &folder, &mut notes)?;
            }
            notes.extend(passed_over.notes());
            let changes = cached.map_or(Vec::new(), |cached| cached.changes(&folder, &manifest));
            stamp(&manifest.fingerprint)?.write(scratch, &folder);
            staging.commit(&manifest, meter)?;
            Outcome { up_to_date: false, changes, notes }
        };
        // The caller need not wait while a tokenizer's many strings are freed.
        threads.spawn(|| drop(source));
        Ok(outcome)
    }
}

impl fmt::Debug for Build {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { kind, output, inputs, options, .. } = self;
        let mut build = f.debug_struct("Build");
        build.field("kind", kind).field("output", output).field("inputs", inputs);
        build.field("options", options).finish_non_exhaustive()
    }
}

pub(crate) fn thread_pool(threads: Option<usize>, output: &Path) -> Result<rayon::ThreadPool> {
    let pool = rayon::ThreadPoolBuilder::new().num_threads(threads.unwrap_or(0)).build();
    pool.map_err(std::io::Error::other).cannot("start its --threads", output)
}

impl Context<'_> {
    fn files(&self) -> Inputs<'_> {
        Inputs { all: self.inputs, unpacker: self.unpacker, options: self.options }
    }

    fn input_bytes(&self) -> u64 {
        self.inputs.iter().map(|input| input.size).sum()
    }

    /// For each split, whether its words count towards the vocabulary.
    fn counted_splits(&self) -> Vec<bool> {
        self.splits.iter().map(|name| self.options.counts(name)).collect()
    }
}
