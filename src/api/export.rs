//! The public [`Export`] builder, which writes an export unless it is up to date.

use std::fmt;
use std::path::PathBuf;

use shardc_reader::view::Spec;

use super::callbacks::impl_callbacks;
use super::open_at;
use crate::error::Result;
use crate::export::ExportJob;
use crate::options::{Codec, Options};
use crate::pipeline::{Report, Staging, check_outside, write_derived};
use crate::progress::{Callbacks, ProgressTracker};
use crate::storage::Sharing;
use crate::storage::bucket::Watch;
use crate::storage::dataset::with_cache;
use crate::storage::query::without_query;
use crate::util::thread_pool;

/// Stores a view of every split of a dataset as a new dataset, with one row per example, like
/// `shardc export`.
///
/// ```
/// # std::env::set_current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/stored/1"))?;
/// use shardc::Export;
/// use shardc::reader::view::Skipgram;
///
/// # let folder = tempfile::tempdir()?;
/// # let out = folder.path().join("pairs");
/// let report = Export::new("text", Skipgram::new().negatives(5), out).seed(7).run()?;
/// assert_eq!(report.dataset.kind(), "view");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[must_use]
pub struct Export {
    dataset: PathBuf,
    view: Spec,
    output: PathBuf,
    seed: u64,
    epoch: u64,
    compress: Option<Codec>,
    /// Only `shard_size`, `threads` and `force` are used.
    options: Options,
    callbacks: Callbacks,
}

impl Export {
    /// Creates an export into the folder `output`, which must be new, empty, or a dataset to
    /// replace.
    pub fn new(
        dataset: impl Into<PathBuf>,
        view: impl Into<Spec>,
        output: impl Into<PathBuf>,
    ) -> Self {
        Self {
            dataset: dataset.into(),
            view: view.into(),
            output: output.into(),
            seed: 0,
            epoch: 0,
            compress: None,
            options: Options::new(),
            callbacks: Callbacks::default(),
        }
    }

    /// Sets the seed. With the epoch, it decides the view's random choices, as in a loader.
    /// Default: 0.
    pub fn seed(mut self, seed: u64) -> Self {
        self.seed = seed;
        self
    }

    /// Sets the epoch, which varies the view's random choices. Default: 0.
    pub fn epoch(mut self, epoch: u64) -> Self {
        self.epoch = epoch;
        self
    }

    /// Writes ordinary compressed Parquet, for storage. The reader cannot map it, but a build of
    /// [`Kind::Table`](crate::Kind::Table) restores it.
    pub fn compress(mut self, codec: Codec) -> Self {
        self.compress = Some(codec);
        self
    }

    /// Sets the approximate size of a shard in bytes. Default: the dataset's own shard size.
    pub fn shard_size(mut self, bytes: u64) -> Self {
        self.options.shard_size = Some(bytes);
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

    /// Exports, unless the output is up to date. Waits for the output's lock and commits as a
    /// [build](crate::Build::run) does.
    pub fn run(&self) -> Result<Report> {
        self.callbacks.with_progress(|progress| self.run_with(progress))
    }

    fn run_with(&self, progress: &ProgressTracker) -> Result<Report> {
        self.options.check_numbers()?;
        let output = &without_query(&self.output)?;
        let watch = Watch::start();
        let source = open_at(&self.dataset, None, None)?;
        check_outside(output, &source, "export")?;
        let shard_size = self
            .options
            .shard_size
            .or(source.manifest().shard_size())
            .unwrap_or(self.options.shard_bytes());
        let &Self { ref view, seed, epoch, compress, .. } = self;
        let job = ExportJob { view, seed, epoch, shard_size, compress };
        let fingerprint = job.fingerprint(source.fingerprint());

        let staging = Staging::new(output, Sharing::OneMachine, progress)?;
        let threads = &thread_pool(self.options.threads, output)?;
        watch.check()?;
        let force = self.options.force;
        write_derived((staging, output), &fingerprint, force, threads, progress, |to, notes| {
            let source = with_cache(&source, Some(to.cache.clone()))?;
            job.write(&source, threads, progress, &to.dataset, notes)
        })
    }
}

impl_callbacks!(Export => Report);

impl fmt::Debug for Export {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut export = f.debug_struct("Export");
        export
            .field("dataset", &self.dataset)
            .field("view", &self.view)
            .field("output", &self.output);
        export.field("seed", &self.seed).field("epoch", &self.epoch).finish_non_exhaustive()
    }
}
