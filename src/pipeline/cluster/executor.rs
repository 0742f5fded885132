//! The executor side of a cluster build: runs the stages of a local build on some of the pieces or
//! words.

use std::path::{Path, PathBuf};

use super::{
    ClusterJob, Executor, FAILURES_DIR, OwnedTask, ScatterTask, ShuffleBlocks, TableShuffleBlock,
    mismatch_error, read_job,
};
use crate::error::Result;
use crate::formats::InputReader;
use crate::input::{FileTracker, InputSet};
use crate::options::{InputConfig, Tokenizer, from_keywords};
use crate::pipeline::attempt::AttemptDir;
use crate::pipeline::backend::{Backend, LocalBackend};
use crate::pipeline::context::Context;
use crate::pipeline::resolve::{self, Resolved};
use crate::pipeline::scan::{self, ScanOutput, ScanTask};
use crate::pipeline::{Job, plan};
use crate::progress::Callbacks;
use crate::sources::{Kind, SetupContext};
use crate::storage::bucket::Watch;
use crate::storage::log::{LogWriter, from_bytes, to_bytes};
use crate::storage::work::create_unique_folder;
use crate::storage::{self, work};
use crate::util::thread_pool;
use crate::vocab::merge::{self, PartitionRange};
use shardc_reader::available_memory;

/// Runs any number of tasks of one [`Cluster`](super::Cluster) job.
pub(crate) struct BuildExecutor {
    job: Job,
    resolved: Resolved,
    /// The path of the job file.
    path: PathBuf,
    attempts_dir: PathBuf,
    rows_dir: PathBuf,
    claim: Option<String>,
}

impl BuildExecutor {
    /// Opens the job file at `path`. `cores` is the number of cores available to a task.
    pub fn open(path: &Path, cores: usize) -> Result<Self> {
        let watch = Watch::start();
        Self::open_watched(path, cores, &watch)
            .map_err(|error| watch.check().err().unwrap_or(error))
    }

    fn open_watched(path: &Path, cores: usize, watch: &Watch) -> Result<Self> {
        let stored: ClusterJob = read_job(path)?;
        let [current, output, scratch, attempts_dir, rows_dir] = stored.folders();
        let ClusterJob {
            kind,
            keywords,
            splits,
            inputs,
            datasets,
            index,
            config_hash,
            claim,
            tokenizer_source,
            ..
        } = stored;
        let mut given = from_keywords(keywords).map_err(|_| mismatch_error("version of shardc"))?;
        given.rebase_paths(&current);
        if let Some(name) = tokenizer_source {
            given.tokenizer = Some(Tokenizer::File(name.into()));
            given.fetch_hub_tokenizer()?;
        }
        given.use_stored_split_names();
        let kind: Kind = kind.parse()?;
        let cores = given.threads.unwrap_or(cores).max(1);
        let all_cores = crate::util::cores().max(cores);
        let job = Job {
            frames: Default::default(),
            input_reader: InputReader::new(
                InputConfig::new(&given, kind.spec().options)?,
                kind.spec().convention,
            )?,
            threads: thread_pool(Some(cores), &output)?,
            memory: given
                .memory
                .unwrap_or_else(|| available_memory() / 2 / all_cores as u64 * cores as u64),
            tracker: FileTracker::new(&output, watch.clone()),
            kind,
            given,
            output,
            scratch,
        };

        let datasets = datasets.into_iter().map(PathBuf::from).collect();
        let input_set = InputSet { splits, inputs, datasets, ..InputSet::default() };
        let resolved = Callbacks::default().with_progress(|progress| {
            let setup = SetupContext {
                scratch: &std::env::temp_dir(),
                // Only the driver watches the files that are not inputs.
                tracker: &FileTracker::new(&job.output, watch.clone()),
                broadcast: index.as_ref(),
                ..job.setup_context(progress)
            };
            job.threads.install(|| resolve::open_source(&job, input_set, setup))
        })?;
        watch.check()?;
        let executor = Self { job, resolved, path: path.into(), attempts_dir, rows_dir, claim };
        if executor.with_context(|context| Ok(plan::config_hash(context)))? != config_hash {
            return Err(mismatch_error("vocabulary, tokenizer or input"));
        }
        Ok(executor)
    }
}

impl Executor for BuildExecutor {
    fn run(&self, task: &[u8]) -> Result<Vec<u8>> {
        self.with_context(|context| match from_bytes(task, &self.path)? {
            OwnedTask::Scan(first, scan_tasks) => {
                Ok(to_bytes(&self.scan(context, first, &scan_tasks)?))
            }
            OwnedTask::Write(write_plan, write_tasks) => {
                let backend = LocalBackend::new(context)?;
                let write_outputs = backend.write(&write_plan.load()?, &write_tasks)?;
                backend.attempt.publish().map(|()| to_bytes(&write_outputs))
            }
        })
    }

    /// The map side of the shuffle: splits one count spill into shuffle blocks, each with the index
    /// of its partition range.
    fn scatter(&self, task: &[u8]) -> Result<ShuffleBlocks> {
        let ScatterTask { table, number, count_spill, ranges } = from_bytes(task, &self.path)?;
        self.job.tracker.watch.restart();
        let mut shuffle_blocks = Vec::new();
        for (range_index, partitions) in ranges.load::<Vec<PartitionRange>>()?.iter().enumerate() {
            let shuffle_block = count_spill.read_block(number, partitions)?;
            shuffle_blocks.extend(
                (shuffle_block.count > 0).then(|| (range_index, to_bytes(&(table, shuffle_block)))),
            );
        }
        Ok(shuffle_blocks)
    }

    /// The reduce side of the shuffle: adds up the blocks of one partition range.
    fn gather(&self, shuffle_blocks: &[&[u8]]) -> Result<Vec<u8>> {
        let open = |bytes: &[u8]| from_bytes::<TableShuffleBlock>(bytes, &self.path);
        let (table, first) = open(shuffle_blocks.first().copied().unwrap_or_default())?;
        let rest = shuffle_blocks[1..].iter().map(|bytes| Ok(open(bytes)?.1));
        let reduced = self.with_context(|context| {
            let log = LogWriter::create(context.scratch.join("reduced"))?;
            let shuffle_blocks = [Ok(first)].into_iter().chain(rest);
            self.job.threads.install(|| merge::reduce(context.pruning(table), shuffle_blocks, &log))
        })?;
        Ok(to_bytes(&reduced))
    }
}

impl BuildExecutor {
    /// Scans pieces, starting at piece `first`. Bad input is returned as a result, because a retry
    /// would not help. Later tasks are then skipped, but earlier ones still run, so that the first
    /// error and its line number are found.
    fn scan(&self, context: &Context, first: usize, scan_tasks: &[ScanTask]) -> Result<ScanOutput> {
        let failures_dir = self.job.scratch.join(FAILURES_DIR);
        let failed_piece = |path: PathBuf| path.file_name()?.to_str()?.parse::<usize>().ok();
        if storage::children(&failures_dir).filter_map(failed_piece).any(|piece| piece < first) {
            return Ok(ScanOutput { has_failed: true, ..ScanOutput::default() });
        }
        let attempt = AttemptDir::new(context)?;
        let scan_output = scan::scan(context, &attempt, scan_tasks, false)?;
        if scan_output.has_failed {
            let marker = failures_dir.join(first.to_string());
            _ = work::create(&marker).map(|_| work::publish(&marker, ""));
        }
        attempt.publish().map(|()| scan_output)
    }

    /// Runs a task with a scratch folder of its own, which other machines can read afterwards.
    fn with_context<T>(&self, task: impl FnOnce(&Context) -> Result<T>) -> Result<T> {
        let watch = &self.job.tracker.watch;
        watch.restart();
        let scratch = &create_unique_folder(&self.job.scratch, "task-")?;
        let result = Callbacks::default().with_progress(|progress| {
            let Self { attempts_dir, rows_dir, .. } = self;
            let context = Context::new(&self.job, &self.resolved, progress);
            task(&Context {
                attempts_dir,
                rows_dir,
                scratch,
                claim: self.claim.as_deref(),
                ..context
            })
        });
        let result =
            watch.check().and(result).and_then(|done| work::publish(scratch, "").map(|()| done));
        work::forget(scratch);
        result
    }
}
