//! The public [`Filter`] builder.

use std::fmt;
use std::path::PathBuf;

use shardc_reader::available_memory;

use super::callbacks::impl_callbacks;
use super::open_at;
use crate::error::{Error, Result};
use crate::filter::{Dedup, FilterJob, ListedRows, Request, Resources, Settings, threads_within};
use crate::input::FileTracker;
use crate::options::Options;
use crate::pipeline::{Cluster, Report, Staging, check_outside, write_derived};
use crate::progress::{Callbacks, ProgressTracker};
use crate::storage::Sharing;
use crate::storage::bucket::Watch;
use crate::storage::query::without_query;
use crate::util::thread_pool;

/// Stores some of a dataset's rows as a new dataset with all the same columns, like `shardc filter`.
///
/// It first applies the list of [rows](Self::rows), then [`exclude`](Self::exclude), and then
/// [`dedup`](Self::dedup). The new dataset's `tables/removed.parquet` lists the rows that went.
///
/// ```
/// use shardc::{Build, Dedup, Filter, Kind};
///
/// # let folder = tempfile::tempdir()?;
/// # let [corpus, web, clean] = ["corpus.txt", "web", "clean"].map(|name| folder.path().join(name));
/// std::fs::write(&corpus, "the cat sat\nthe cat ran\nthe cat sat\n")?;
/// Build::new(Kind::Text, &web).input(&corpus).run()?;
/// let report = Filter::new(&web, &clean).dedup(Dedup::Exact).run()?;
/// assert_eq!(report.dataset.split("train")?.len(), 2);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[must_use]
pub struct Filter {
    dataset: PathBuf,
    output: PathBuf,
    split: Option<String>,
    rows: Option<ListedRows>,
    exclude: Option<PathBuf>,
    settings: Settings,
    /// Only `memory`, `threads` and `force` are used.
    options: Options,
    callbacks: Callbacks,
}

impl Filter {
    /// Creates a filter into the folder `output`, which must be new, empty, or a dataset to replace.
    pub fn new(dataset: impl Into<PathBuf>, output: impl Into<PathBuf>) -> Self {
        Self {
            dataset: dataset.into(),
            output: output.into(),
            split: None,
            rows: None,
            exclude: None,
            settings: Settings::default(),
            options: Options::new(),
            callbacks: Callbacks::default(),
        }
    }

    /// Writes only the split with this name. The listed [rows](Self::rows) are then its own.
    pub fn split(mut self, name: impl Into<String>) -> Self {
        self.split = Some(name.into());
        self
    }

    /// Keeps only these rows of `train`. They stay in their stored order, each once.
    pub fn rows(mut self, rows: impl IntoIterator<Item = usize>) -> Self {
        self.rows = Some(ListedRows::Numbers(rows.into_iter().collect()));
        self
    }

    /// Takes the [rows](Self::rows) from the column `row` of a Parquet file, or of a folder of them.
    pub fn rows_file(mut self, path: impl Into<PathBuf>) -> Self {
        self.rows = Some(ListedRows::Files(path.into()));
        self
    }

    /// Removes the rows that share a run of ids with any row of this dataset, which must have the
    /// same vocabulary.
    pub fn exclude(mut self, dataset: impl Into<PathBuf>) -> Self {
        self.exclude = Some(dataset.into());
        self
    }

    /// Sets the length of the run of ids that [`exclude`](Self::exclude) looks for. Default: 13.
    pub fn overlap(mut self, ids: usize) -> Self {
        self.settings.overlap = Some(ids);
        self
    }

    /// Removes each row that duplicates an earlier one that stays. A row that is also in another
    /// split leaves `train`.
    pub fn dedup(mut self, dedup: Dedup) -> Self {
        self.settings.dedup = Some(dedup);
        self
    }

    /// Sets the least Jaccard similarity of [near](Dedup::Near) duplicates, from 0.3 to 1.
    /// Default: 0.8.
    pub fn similarity(mut self, similarity: f64) -> Self {
        self.settings.similarity = Some(similarity);
        self
    }

    /// Limits the memory, in bytes. The output does not depend on it. Default: half of the machine's.
    pub fn memory(mut self, bytes: u64) -> Self {
        self.options.memory = Some(bytes);
        self
    }

    /// Sets the number of threads. Default: all cores.
    pub fn threads(mut self, threads: usize) -> Self {
        self.options.threads = Some(threads);
        self
    }

    /// Writes even if the output is up to date.
    pub fn force(mut self, force: bool) -> Self {
        self.options.force = force;
        self
    }

    /// Filters, unless the output is up to date. Waits for the output's lock and commits as a
    /// [build](crate::Build::run) does.
    pub fn run(&self) -> Result<Report> {
        self.callbacks.with_progress(|progress| self.run_with(None, progress))
    }

    fn run_with(
        &self,
        cluster: Option<&dyn Cluster>,
        progress: &ProgressTracker,
    ) -> Result<Report> {
        self.options.check_numbers()?;
        let settings = self.settings.resolve(self.exclude.is_some())?;
        let Self { split, rows, exclude, .. } = self;
        if split.is_none() && rows.is_none() && exclude.is_none() && settings.dedup.is_none() {
            return Err(Error::usage(
                "there is nothing to filter by. Add --rows, --dedup or --exclude",
            ));
        }
        let output = &without_query(&self.output)?;
        let watch = Watch::start();
        let source = &open_at(&self.dataset, None, None)?;
        check_outside(output, source, "filter")?;
        let evaluation = exclude.as_ref().map(|path| open_at(path, None, None)).transpose()?;
        evaluation.iter().try_for_each(|other| check_outside(output, other, "exclude"))?;

        let cores = crate::util::cores();
        // The machines of a cluster are taken to be like this one, with a task on each core.
        let shares = if cluster.is_some() { 2 * cores as u64 } else { 2 };
        let memory = self.options.memory.unwrap_or_else(|| available_memory() / shares);
        let threads = threads_within(memory, self.options.threads.unwrap_or(cores));
        let threads = &thread_pool(Some(threads), output)?;
        let sharing = if cluster.is_some() { Sharing::Cluster } else { Sharing::OneMachine };
        let staging = Staging::new(output, sharing, progress)?;
        let tracker = FileTracker::new(staging.output(), watch.clone());
        let request = Request {
            source,
            split: split.as_deref(),
            rows: rows.as_ref(),
            evaluation: evaluation.as_ref(),
            settings,
        };
        let folders = (staging.output(), staging.local_scratch());
        let job = threads.install(|| FilterJob::new(request, folders, &tracker, progress))?;
        watch.check()?;
        let cluster = cluster.map(|cluster| (cluster, self.options.threads));
        let force = self.options.force;
        write_derived(
            (staging, output),
            &job.fingerprint(),
            force,
            threads,
            progress,
            |to, notes| job.write(to, Resources { threads, memory, cluster }, progress, notes),
        )
    }
}

/// Runs `filter` on a `cluster`, in place of this process's threads.
pub fn filter_on(filter: &Filter, cluster: &dyn Cluster) -> Result<Report> {
    filter.callbacks.with_progress(|progress| filter.run_with(Some(cluster), progress))
}

impl_callbacks!(Filter => Report);

impl fmt::Debug for Filter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut filter = f.debug_struct("Filter");
        filter.field("dataset", &self.dataset).field("output", &self.output);
        filter.field("exclude", &self.exclude).field("settings", &self.settings);
        filter.finish_non_exhaustive()
    }
}
