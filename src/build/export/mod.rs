//! Export: stores a view's examples as a dataset of kind `view`.

mod columns;
mod shards;

use std::fmt;
use std::path::{Path, PathBuf};

use rayon::prelude::*;
use serde_json::json;
use shardc_reader::format::lattice::KEYS;
use shardc_reader::format::manifest::{self, Counts, Exported, Manifest};
use shardc_reader::view::Spec;
use shardc_reader::{Dataset, Shard};

use super::cache::Cached;
use super::output::{Staging, resolve};
use super::progress::{Meter, Watcher};
use super::{Outcome, Progress, Report, Stage, VERSION, thread_pool};
use crate::error::IoContext;
use crate::printing::{counted, listed, quoted};
use crate::{Codec, Error, Options, Result, write};
use columns::Columns;
use shards::SplitWriter;

/// A call of `shardc export`: a view of every split of a dataset, stored with a row for each example.
///
/// ```no_run
/// use shardc::Export;
/// use shardc::reader::view::Skipgram;
///
/// Export::new("corpus", Skipgram::new().negatives(5), "pairs").seed(7).run()?;
/// # Ok::<(), shardc::Error>(())
/// ```
#[must_use]
pub struct Export {
    dataset: PathBuf,
    view: Spec,
    output: PathBuf,
    seed: u64,
    epoch: u64,
    compress: Option<Codec>,
    /// Only the shard size, the threads and `force`.
    options: Options,
    watcher: Watcher,
}

impl Export {
    /// An export into the folder `output`, which may be absent, empty, or a dataset to replace.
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
            watcher: Watcher::default(),
        }
    }

    /// With the epoch, decides the view's random choices, as it does in a loader. Default: 0.
    pub fn seed(mut self, seed: u64) -> Self {
        self.seed = seed;
        self
    }

    /// Default: 0.
    pub fn epoch(mut self, epoch: u64) -> Self {
        self.epoch = epoch;
        self
    }

    /// Makes the export ordinary Parquet, for storage. A reader cannot map it, but a build of
    /// [`Kind::Table`](crate::Kind::Table) restores it.
    pub fn compress(mut self, codec: Codec) -> Self {
        self.compress = Some(codec);
        self
    }

    /// About how many bytes go into one shard. Default: the dataset's own shard size.
    pub fn shard_size(mut self, bytes: u64) -> Self {
        self.options.shard_size = Some(bytes);
        self
    }

    /// How many threads to use. Default: all cores.
    pub fn threads(mut self, threads: usize) -> Self {
        self.options.threads = Some(threads);
        self
    }

    /// Writes even if the output is up to date.
    pub fn force(mut self, force: bool) -> Self {
        self.options.force = force;
        self
    }

    /// Has `report` called as the work advances: often, and from several threads.
    pub fn on_progress(mut self, report: impl Fn(Progress) + Send + Sync + 'static) -> Self {
        self.watcher.report = Box::new(report);
        self
    }

    /// Has `wants_stop` called as often. Once it says so, the work ends with [`Error::Stopped`].
    pub fn stop_if(mut self, wants_stop: impl Fn() -> bool + Send + Sync + 'static) -> Self {
        self.watcher.wants_stop = Box::new(wants_stop);
        self
    }

    /// Exports, unless the output is up to date. It waits and commits as a
    /// [build](crate::Build::run) does.
    pub fn run(&self) -> Result<Report> {
        self.watcher.watch(|meter| self.run_with(meter))
    }

    fn run_with(&self, meter: &Meter) -> Result<Report> {
        self.options.check_numbers()?;
        let source = Dataset::open(&self.dataset)?;
        let resolved = |path| resolve(path).cannot("find", path);
        if resolved(&self.output)?.starts_with(resolved(&self.dataset)?) {
            let message = "it is the dataset to export, or lies in it. Choose another -o".into();
            return Err(Error::Output { path: self.output.clone(), message });
        }
        let own_size = || source.manifest().options["shard_size"].as_u64().filter(|&size| size > 0);
        let shard_size =
            self.options.shard_size.or_else(own_size).unwrap_or(self.options.shard_bytes());
        let &Self { ref view, seed, epoch, compress, .. } = self;
        let job = Job { view, seed, epoch, shard_size, compress };
        let fingerprint = job.fingerprint(source.fingerprint());

        let mut staging = Staging::new(&self.output, meter)?;
        let is_wanted = staging.is_occupied && !self.options.force;
        let cached = is_wanted.then(|| Cached::open(staging.output()));
        if cached.as_ref().and_then(Cached::whole).is_some_and(|old| old.fingerprint == fingerprint)
        {
            return Outcome::up_to_date(Vec::new()).report(staging, &self.output);
        }
        let (folder, mut notes) = (staging.begin()?, Vec::new());
        let threads = thread_pool(self.options.threads, &self.output)?;
        let manifest = job.write(&source, &threads, meter, &folder, &mut notes)?;
        let changes = cached.map_or(Vec::new(), |cached| cached.changes(&folder, &manifest));
        staging.commit(&manifest, meter)?;
        Outcome { changes, notes, ..Outcome::default() }.report(staging, &self.output)
    }
}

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

/// All that shapes an export, but for its source.
#[derive(Clone, Copy, Debug)]
pub(super) struct Job<'a> {
    pub view: &'a Spec,
    pub seed: u64,
    pub epoch: u64,
    pub shard_size: u64,
    pub compress: Option<Codec>,
}

impl Job<'_> {
    pub fn record(&self) -> Exported {
        let &Self { view, seed, epoch, shard_size, compress } = self;
        let compression = compress.map(|Codec::Zstd| "zstd".into());
        Exported { spec: view.to_string(), seed, epoch, shard_size, compression }
    }

    pub fn fingerprint(&self, of_source: &str) -> String {
        let Exported { spec, seed, epoch, shard_size, compression } = self.record();
        let identity = json!([VERSION, of_source, spec, seed, epoch, shard_size, compression]);
        let identity = identity.to_string();
        format!("{:032x}", twox_hash::XxHash3_128::oneshot(identity.as_bytes()))
    }

    /// Writes the shards and tables into `folder`.
    pub fn write(
        &self,
        source: &Dataset,
        threads: &rayon::ThreadPool,
        meter: &Meter,
        folder: &Path,
        notes: &mut Vec<String>,
    ) -> Result<Manifest> {
        let old = source.manifest();
        // Damage would spread to the export, under fresh checksums.
        old.check_bytes(source.path())?;
        let files: Vec<_> = old.files().collect();
        let check =
            |&(file, columns): &_| Shard::open(source.path(), file, columns)?.check(file, columns);
        let checked: Vec<_> = threads.install(|| files.par_iter().map(check).collect());
        checked.into_iter().collect::<Result<(), _>>()?;

        let spec = self.view.with_one_shape(source.splits())?;
        let views = source.splits().iter().map(|split| split.view(&spec));
        let views = views.collect::<Result<Vec<_>, _>>()?;
        let Some(first) = views.iter().find(|view| !view.is_empty()) else {
            return Err(self.nothing());
        };
        let columns = Columns::new(&**first, source, self.compress)?;
        if let Some(width) =
            columns.schema.columns()[0].length().filter(|_| self.view.lacks_width())
        {
            let width = counted(width as u64, "id");
            notes.push(format!("without a max_len, every row is padded to the longest: {width}"));
        }
        let plain = old.columns.iter().filter(|column| !column.mapped).map(|column| &column.name);
        let plain = listed(plain.filter(|&name| name != "row" && name != "index").map(quoted));
        // Whoever compresses rows may mean to delete their source.
        if self.compress.is_some() && matches!(spec, Spec::Rows(_)) && !plain.is_empty() {
            notes.push(format!("a view has only mapped columns, so the export lacks {plain}"));
        }
        meter.start(Stage::Export, views.iter().map(|view| view.len() as u64).sum());
        let mut splits = Vec::new();
        for ((split, view), entry) in source.splits().iter().zip(&views).zip(&old.splits) {
            let name = split.name();
            let writer =
                SplitWriter { job: self, view: &**view, columns: &columns, meter, folder, name };
            let ends = spec.group_ends(split, &**view, columns.width, writer.group_values())?;
            let (written, shards) = writer.write(&ends, threads)?;
            let (skipped, rejected) =
                (entry.counts.skipped + view.left_out() as u64, entry.counts.rejected);
            let (read, replaced) = (written.rows + skipped + rejected, entry.counts.replaced);
            let counts = Counts { read, skipped, rejected, replaced, ..written };
            splits.push(manifest::Split { name: name.into(), counts, shards });
            if let (count @ 1.., noun, why) = self.view.loss(split, &**view)? {
                notes.push(format!("in {name}, {} {why}", counted(count, noun)));
            }
        }
        if splits.iter().all(|split| split.counts.rows == 0) {
            return Err(self.nothing());
        }
        let mut tables = old.tables.clone();
        // Only a dataset of lattices finds its rows by key.
        tables.remove(KEYS);
        for manifest::Table { file, columns, .. } in tables.values() {
            write::file(
                &folder.join(&file.path),
                Shard::open(source.path(), file, columns)?.bytes(),
            )?;
        }
        if let Some(tokenizer) = old.tokenizer() {
            write::file(&folder.join(&tokenizer.path), tokenizer.read(source.path())?.as_bytes())?;
        }
        Ok(Manifest {
            builder_version: VERSION.into(),
            kind: manifest::VIEW.into(),
            fingerprint: self.fingerprint(&old.fingerprint),
            view: Some(self.record()),
            columns: columns.schema.columns().to_vec(),
            splits,
            tables,
            archive_folder: None,
            ..old.clone()
        })
    }

    fn nothing(&self) -> Error {
        let remedy = self.view.why_empty();
        Error::corpus(format!("the view {} has nothing to export: {remedy}", self.view))
    }
}
