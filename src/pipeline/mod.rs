//! The stages of a build, the same for every source: plan, count, merge, encode, commit.

mod assemble;
mod attempt;
mod backend;
mod cache;
mod card;
mod checkpoint;
mod cluster;
mod context;
mod output;
mod plan;
mod ragged_labels;
mod rejected;
mod report;
mod resolve;
mod scan;
mod tables;
mod totals;
mod update;
mod vocabularies;
mod write;
mod write_plan;

use std::fmt;
use std::path::PathBuf;

use crate::formats::InputReader;
use crate::input::FileTracker;
use crate::options::{Kind, Options};
use crate::progress::{Callbacks, Progress, ProgressTracker};
use crate::util::thread_pool;
use crate::{Error, Result};
use update::Update;

pub(crate) use cache::{CachedDataset, Stamp};
pub(crate) use checkpoint::checkpoint_note;
pub use cluster::{Cluster, Executor};
pub(crate) use output::Staging;
pub(crate) use report::PendingReport;
pub use report::{Report, rebuild_messages};

pub(crate) const VERSION: &str = env!("CARGO_PKG_VERSION");
/// Raise this whenever the same input and options give other bytes than before, so that what an
/// earlier revision built is not called up to date. `tests/product/revision.rs` fails until it is.
pub(crate) const REVISION: u32 = 2;
/// All of the program that decides a build's bytes.
pub(crate) const BUILDER: (&str, u32) = (VERSION, REVISION);

/// A call of the compiler: what to read, how, and where the dataset goes.
///
/// ```
/// # std::env::set_current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/stored/1"))?;
/// use shardc::{Build, Kind, Options};
///
/// # let folder = tempfile::tempdir()?;
/// # let (reviews, out) = ("../inputs/reviews.csv", folder.path().join("out"));
/// let options = Options::new().max_words(10);
/// let report = Build::new(Kind::Labels, out).input(reviews).options(options).run()?;
/// assert_eq!(report.dataset.split("train")?.len(), 6);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[must_use]
pub struct Build {
    kind: Kind,
    output: PathBuf,
    inputs: Vec<PathBuf>,
    options: Options,
    watcher: Callbacks,
}

impl Build {
    /// A build into the folder `output`, which may be absent, empty, or a dataset to replace.
    pub fn new(kind: Kind, output: impl Into<PathBuf>) -> Self {
        let (inputs, options) = (Vec::new(), Options::new());
        Self { kind, output: output.into(), inputs, options, watcher: Callbacks::default() }
    }

    /// Adds an input: a file, a folder, a glob, a tar or zip archive, `ARCHIVE::MEMBER`, or `-` for
    /// standard input. Files such as `train.jsonl` and `test.jsonl` go to the splits that they are
    /// named after. Any other corpus goes to `train`.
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
        self.watcher.on_progress = Box::new(report);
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
    /// However it ends, the output is the whole old dataset or the whole new one. If it fails or is
    /// killed, the next build goes on from the pieces that this one has finished.
    pub fn run(&self) -> Result<Report> {
        self.watcher.with_progress(|progress| self.run_with(progress, None))
    }

    fn run_with(
        &self,
        progress: &ProgressTracker,
        cluster: Option<&dyn Cluster>,
    ) -> Result<Report> {
        self.update(progress, cluster).map_err(|error| match checkpoint_note(&self.output) {
            Some(note) => error.with_note(&note),
            None => error,
        })
    }

    fn update(&self, progress: &ProgressTracker, cluster: Option<&dyn Cluster>) -> Result<Report> {
        let mut given = Options { inputs: self.inputs.clone(), ..self.options.clone() };
        given.check(self.kind)?;
        given.use_stored_split_names();
        let (given, kind) = (&given, self.kind);
        let input_reader = &InputReader::new(kind, given)?;
        let threads = &thread_pool(given.threads, &self.output)?;
        let mut staging = Staging::new(&self.output, progress)?;
        let tracker = &FileTracker::new(staging.output());
        let update = Update { kind, given, input_reader, threads, tracker, progress, cluster };
        match update.run(&mut staging) {
            Ok(outcome) => outcome.into_report(staging, &self.output),
            Err(error)
                if matches!(error, Error::Stopped) || progress.check_cancelled().is_err() =>
            {
                Err(Error::Stopped)
            }
            // An input that changes under a reader may well look damaged.
            Err(error @ (Error::Input { .. } | Error::Io { .. } | Error::Dataset(_))) => {
                Err(threads.install(|| tracker.check()).err().unwrap_or(error))
            }
            Err(error) => Err(error),
        }
    }
}

/// As [`Build::run`], with a `cluster` in place of this process's threads.
pub fn run_on(build: &Build, cluster: &dyn Cluster) -> Result<Report> {
    build.watcher.with_progress(|progress| build.run_with(progress, Some(cluster)))
}

impl fmt::Debug for Build {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { kind, output, inputs, options, .. } = self;
        let mut build = f.debug_struct("Build");
        build.field("kind", kind).field("output", output).field("inputs", inputs);
        build.field("options", options).finish_non_exhaustive()
    }
}

/// A fingerprint of `json`.
pub(crate) fn digits(json: &serde_json::Value) -> String {
    format!("{:032x}", twox_hash::XxHash3_128::oneshot(json.to_string().as_bytes()))
}
