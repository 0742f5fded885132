//! The executor side of a cluster build: runs the stages of a local build on some of the pieces or
//! words.

use std::fs::File;
use std::path::{Path, PathBuf};

use super::{ClusterJob, FAILURES_DIR, OwnedTask, ScatterTask, TableShuffleBlock};
use crate::formats::InputReader;
use crate::input::{FileTracker, InputSet};
use crate::options::from_keywords;
use crate::pipeline::attempt::AttemptDir;
use crate::pipeline::context::Context;
use crate::pipeline::resolve::{self, Resolved};
use crate::pipeline::scan::{self, ScanOutput, ScanTask};
use crate::pipeline::{BUILDER, plan, write};
use crate::progress::Callbacks;
use crate::sources::SetupContext;
use crate::storage::log::{LogReader, LogWriter, create_unique_folder, from_bytes, to_bytes};
use crate::util::{available_memory, thread_pool};
use crate::vocab::merge::{self, PartitionRange};
use crate::{Error, Result};

/// Runs any number of tasks of one [`Cluster`](super::Cluster) job.
pub struct Executor {
    resolved: Resolved,
    input_reader: InputReader,
    threads: rayon::ThreadPool,
    memory: u64,
    job: PathBuf,
    scratch: PathBuf,
    attempts_dir: PathBuf,
}

impl Executor {
    /// Opens the job file at `path`. `cores` is the number of cores available to a task.
    pub fn open(path: &Path, cores: usize) -> Result<Self> {
        let job = read_job(path)?;
        let [current, output, scratch, attempts_dir] = job.folders();
        let ClusterJob {
            kind,
            keywords,
            splits,
            inputs,
            datasets,
            broadcast_state,
            config_hash,
            ..
        } = job;
        let mut given = from_keywords(keywords).map_err(|_| mismatch_error("version of shardc"))?;
        given.rebase_paths(&current);
        given.use_stored_split_names();
        let (kind, cores) = (kind.parse()?, given.threads.unwrap_or(cores).max(1));
        let (input_reader, threads) =
            (InputReader::new(kind, &given)?, thread_pool(Some(cores), &output)?);
        let all = std::thread::available_parallelism().map_or(1, usize::from).max(cores);
        let memory =
            given.memory.unwrap_or_else(|| available_memory() / 2 / all as u64 * cores as u64);

        let datasets = datasets.into_iter().map(PathBuf::from).collect();
        let input_set = InputSet { splits, inputs, datasets, ..InputSet::default() };
        let (tracker, local) = (&FileTracker::new(&output), &std::env::temp_dir());
        let resolved = Callbacks::default().with_progress(|loading| {
            let (input_reader, output, survey) = (&input_reader, &output, broadcast_state.as_ref());
            let setup =
                SetupContext { input_reader, output, scratch: local, loading, tracker, survey };
            threads.install(|| resolve::prepare(kind, &given, input_set, setup))
        })?;
        let executor = Self {
            resolved,
            input_reader,
            threads,
            memory,
            job: path.into(),
            scratch,
            attempts_dir,
        };
        match executor
            .with_context(|context| Ok(plan::config_hash(context, &executor.resolved.identity)))?
        {
            actual if actual == config_hash => Ok(executor),
            _ => Err(mismatch_error("vocabulary, tokenizer or input")),
        }
    }

    /// Runs a scan task or a write task, and returns its serialised result.
    pub fn run(&self, task: &[u8]) -> Result<Vec<u8>> {
        self.with_context(|context| match from_bytes(task, &self.job)? {
            OwnedTask::Scan(first, scan_tasks) => {
                Ok(to_bytes(&self.scan(context, first, &scan_tasks)?))
            }
            OwnedTask::Write(write_plan, write_tasks) => {
                let attempt = AttemptDir::new(context)?;
                let write_outputs =
                    write::write(context, &attempt, &write_plan.load()?, &write_tasks)?;
                Ok(to_bytes(&write_outputs))
            }
        })
    }

    /// The map side of the shuffle: splits one count spill into shuffle blocks, each with the index
    /// of its partition range.
    pub fn scatter(&self, task: &[u8]) -> Result<Vec<(usize, Vec<u8>)>> {
        let ScatterTask { table, number, count_spill, ranges } = from_bytes(task, &self.job)?;
        let mut shuffle_blocks = Vec::new();
        for (range_index, partitions) in ranges.load::<Vec<PartitionRange>>()?.iter().enumerate() {
            let shuffle_block = count_spill.read_block(number, partitions)?;
            shuffle_blocks.extend(
                (shuffle_block.count > 0).then(|| (range_index, to_bytes(&(table, shuffle_block)))),
            );
        }
        Ok(shuffle_blocks)
    }

    /// The reduce side of the shuffle: adds up the blocks of one partition range. Needs at least
    /// one.
    pub fn gather(&self, shuffle_blocks: &[&[u8]]) -> Result<Vec<u8>> {
        let open = |bytes: &[u8]| from_bytes::<TableShuffleBlock>(bytes, &self.job);
        let (table, first) = open(shuffle_blocks.first().copied().unwrap_or_default())?;
        let log = LogWriter::create(create_unique_folder(&self.scratch, "sifted-")?.join("words"))?;
        let rest = shuffle_blocks[1..].iter().map(|bytes| Ok(open(bytes)?.1));
        let reduced = self.with_context(|context| {
            let shuffle_blocks = [Ok(first)].into_iter().chain(rest);
            self.threads.install(|| merge::reduce(context.pruning(table), shuffle_blocks, &log))
        })?;
        Ok(to_bytes(&reduced))
    }

    /// Scans pieces, starting at piece `first`. Bad input is returned as a result, because a retry
    /// would not help. Later tasks are then skipped, but earlier ones still run, so that the first
    /// error and its line number are found.
    fn scan(&self, context: &Context, first: usize, scan_tasks: &[ScanTask]) -> Result<ScanOutput> {
        let failures_dir = self.scratch.join(FAILURES_DIR);
        let names =
            failures_dir.read_dir().into_iter().flatten().flatten().map(|file| file.file_name());
        if names.filter_map(|name| name.to_str()?.parse().ok()).any(|piece: usize| piece < first) {
            return Ok(ScanOutput { has_failed: true, ..ScanOutput::default() });
        }
        let attempt = AttemptDir::new(context)?;
        let scan_output = scan::scan(context, &attempt, scan_tasks, false)?;
        if scan_output.has_failed {
            _ = File::create(failures_dir.join(first.to_string()));
        }
        Ok(scan_output)
    }

    fn with_context<T>(&self, work: impl FnOnce(&Context) -> Result<T>) -> Result<T> {
        let Self { resolved, input_reader, threads, memory, scratch, attempts_dir, .. } = self;
        let Resolved { options, source, input_set: InputSet { splits, inputs, .. }, .. } = resolved;
        let (source, memory) = (&**source, *memory);
        Callbacks::default().with_progress(|progress| {
            work(&Context {
                options,
                source,
                splits,
                inputs,
                unreadable: &[],
                tracker: None,
                input_reader,
                threads,
                progress,
                memory,
                scratch,
                attempts_dir,
            })
        })
    }
}

fn read_job(path: &Path) -> Result<ClusterJob> {
    if !path.exists() {
        let message = "an executor does not see this file, which the driver wrote. Give it an output \
                       on a file system that every machine has at the same path";
        return Err(Error::output(path, message));
    }
    let items = LogReader::open(path)?;
    let mut items = items.items().map(|(_, bytes)| bytes);
    match items.next().unwrap_or_default() == to_bytes(&BUILDER) {
        true => from_bytes(&items.next().unwrap_or_default(), path),
        false => Err(mismatch_error("version of shardc")),
    }
}

fn mismatch_error(what: &str) -> Error {
    Error::usage(format!(
        "an executor has another {what} than the driver. Give every machine the same, at the same path"
    ))
}
