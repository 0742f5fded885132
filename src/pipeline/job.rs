//! Starts and ends a build: checks the options, locks the output, and explains a failure.

use std::path::{Path, PathBuf};

use shardc_reader::available_memory;

use super::{Cluster, PendingReport, Report, Staging, checkpoint_note, query_on_cluster_error};
use crate::error::{Error, Result};
use crate::formats::InputReader;
use crate::input::{FileTracker, Frames, Listing, discover};
use crate::options::{InputConfig, Options};
use crate::progress::ProgressTracker;
use crate::sources::{Kind, SetupContext};
use crate::storage::Sharing;
use crate::storage::bucket::Watch;
use crate::util::thread_pool;

/// What one process needs for a build, before it has looked at any input.
pub(super) struct Job {
    pub kind: Kind,
    /// The options as the user gave them.
    pub given: Options,
    pub input_reader: InputReader,
    /// The data frames among the inputs.
    pub frames: Frames,
    pub threads: rayon::ThreadPool,
    /// Records every file that the build depends on.
    pub tracker: FileTracker,
    /// This process's memory budget for word counts or for ids that wait to be written, in bytes.
    pub memory: u64,
    /// The canonical path of the output.
    pub output: PathBuf,
    /// A folder for files that no later build needs.
    pub scratch: PathBuf,
}

/// Compiles the inputs in `given` into `output`, unless it is up to date.
pub(crate) fn build(
    kind: Kind,
    given: Options,
    frames: Frames,
    output: &Path,
    progress: &ProgressTracker,
    cluster: Option<&dyn Cluster>,
) -> Result<Report> {
    // Look for a checkpoint only after the lock is released and half-written shards are removed.
    lock_and_run(kind, given, frames, output, progress, cluster).map_err(|error| {
        match checkpoint_note(output) {
            Some(note) => error.with_note(&note),
            None => error,
        }
    })
}

fn lock_and_run(
    kind: Kind,
    mut given: Options,
    frames: Frames,
    output: &Path,
    progress: &ProgressTracker,
    cluster: Option<&dyn Cluster>,
) -> Result<Report> {
    let queries = given.hide_queries()?;
    if queries.iter().any(|held| held.has_query()) && cluster.is_some() {
        return Err(query_on_cluster_error());
    }
    let watch = Watch::start();
    given.check(kind.spec().options)?;
    given.fetch_hub_tokenizer()?;
    given.use_stored_split_names();
    let input_reader =
        InputReader::new(InputConfig::new(&given, kind.spec().options)?, kind.spec().convention)?;
    let threads = thread_pool(given.threads, output)?;
    let sharing = if cluster.is_some() { Sharing::Cluster } else { Sharing::OneMachine };
    let mut staging = Staging::new(output, sharing, progress)?;
    let job = Job {
        memory: given.memory.unwrap_or_else(|| available_memory() / 2),
        tracker: FileTracker::new(staging.output(), watch.clone()),
        output: staging.output().into(),
        scratch: staging.scratch().into(),
        kind,
        given,
        frames,
        input_reader,
        threads,
    };
    let result = super::run(&job, &mut staging, progress, cluster);
    if result.is_err() && watch.check().is_ok() && staging.was_finished_by_another() {
        return PendingReport::up_to_date(Vec::new()).into_report(staging, output);
    }
    match result {
        Ok(report) => report.into_report(staging, output),
        Err(_) if progress.check_cancelled().is_err() => Err(Error::Stopped),
        // An input that changes while it is read may look damaged. Report the change instead.
        Err(error @ (Error::Input { .. } | Error::Io { .. } | Error::Dataset(_))) => {
            Err(job.threads.install(|| job.tracker.check()).err().unwrap_or(error))
        }
        // A failed request may have caused any other error.
        Err(error) => watch.check().and(Err(error)),
    }
}

impl Job {
    /// Lists every file that the input arguments match.
    pub fn list_inputs(&self, progress: &ProgressTracker) -> Result<Listing> {
        let InputReader { config, unpacker, .. } = &self.input_reader;
        self.threads.install(|| {
            discover(
                config,
                self.kind.spec().convention,
                &self.frames,
                &unpacker.filter,
                &self.tracker,
                &self.scratch,
                progress,
            )
        })
    }

    pub fn setup_context<'a>(&'a self, progress: &'a ProgressTracker) -> SetupContext<'a> {
        let Self { input_reader, output, scratch, tracker, .. } = self;
        SetupContext { input_reader, output, scratch, progress, tracker, broadcast: None }
    }
}
