//! The executor side of a cluster build: runs the stages of a local build on some of the pieces or
//! words.

use std::fs::File;
use std::path::{Path, PathBuf};

use super::{ClusterJob, FAILURES_DIR, OwnedTask, ScatterTask, TableShuffleBlock};
use crate::build::count::{self, Chore, Harvest};
use crate::build::progress::Callbacks;
use crate::build::settle::{self, Settled};
use crate::build::stint::Stint;
use crate::build::{BUILDER, Context, encode, plan};
use crate::input::{Found, Unpacker, Watch};
use crate::machine::thread_pool;
use crate::options::from_keywords;
use crate::shelf::{self, Items, Shelf, from_bytes, to_bytes};
use crate::source::Setting;
use crate::vocab::merge::{self, Share};
use crate::{Error, Result, machine};

/// Runs any number of tasks of one [`Cluster`](super::Cluster) job.
pub struct Executor {
    resolved: Settled,
    unpacker: Unpacker,
    threads: rayon::ThreadPool,
    memory: u64,
    job: PathBuf,
    scratch: PathBuf,
    stints: PathBuf,
}

impl Executor {
    /// Opens the job file at `path`. `cores` is the number of cores available to a task.
    pub fn open(path: &Path, cores: usize) -> Result<Self> {
        let job = read_job(path)?;
        let [current, output, scratch, stints] = job.folders();
        let ClusterJob {
            kind, keywords, splits, inputs, datasets, broadcast_state, manner, ..
        } = job;
        let mut given = from_keywords(keywords).map_err(|_| mismatch_error("version of shardc"))?;
        given.rebase_paths(&current);
        given.use_stored_split_names();
        let (kind, cores) = (kind.parse()?, given.threads.unwrap_or(cores).max(1));
        let (unpacker, threads) =
            (Unpacker::new(kind, &given)?, thread_pool(Some(cores), &output)?);
        let all = std::thread::available_parallelism().map_or(1, usize::from).max(cores);
        let memory = given
            .memory
            .unwrap_or_else(|| machine::available_memory() / 2 / all as u64 * cores as u64);

        let datasets = datasets.into_iter().map(PathBuf::from).collect();
        let found = Found { splits, inputs, datasets, ..Found::default() };
        let (watch, local) = (&Watch::new(&output), &std::env::temp_dir());
        let resolved = Callbacks::default().with_progress(|loading| {
            let (unpacker, output, survey) = (&unpacker, &output, broadcast_state.as_ref());
            let setting = Setting { unpacker, output, scratch: local, loading, watch, survey };
            threads.install(|| settle::prepare(kind, &given, found, setting))
        })?;
        let executor =
            Self { resolved, unpacker, threads, memory, job: path.into(), scratch, stints };
        match executor
            .with_context(|context| Ok(plan::manner(context, &executor.resolved.identity)))?
        {
            actual if actual == manner => Ok(executor),
            _ => Err(mismatch_error("vocabulary, tokenizer or input")),
        }
    }

    /// Runs a scan task or a write task, and returns its serialised result.
    pub fn run(&self, task: &[u8]) -> Result<Vec<u8>> {
        self.with_context(|context| match from_bytes(task, &self.job)? {
            OwnedTask::Scan(first, chores) => Ok(to_bytes(&self.scan(context, first, &chores)?)),
            OwnedTask::Write(codebook, write_tasks) => {
                let stint = Stint::new(context)?;
                let deliveries = encode::write(context, &stint, &codebook.load()?, &write_tasks)?;
                Ok(to_bytes(&deliveries))
            }
        })
    }

    /// The map side of the shuffle: splits one count spill into shuffle blocks, each with the index
    /// of its partition range.
    pub fn scatter(&self, task: &[u8]) -> Result<Vec<(usize, Vec<u8>)>> {
        let ScatterTask { table, number, pile, ranges } = from_bytes(task, &self.job)?;
        let mut parcels = Vec::new();
        for (range_index, partitions) in ranges.load::<Vec<Share>>()?.iter().enumerate() {
            let parcel = pile.read_block(number, partitions)?;
            parcels.extend((parcel.count > 0).then(|| (range_index, to_bytes(&(table, parcel)))));
        }
        Ok(parcels)
    }

    /// The reduce side of the shuffle: adds up the blocks of one partition range. Needs at least
    /// one.
    pub fn gather(&self, parcels: &[&[u8]]) -> Result<Vec<u8>> {
        let open = |bytes: &[u8]| from_bytes::<TableShuffleBlock>(bytes, &self.job);
        let (table, first) = open(parcels.first().copied().unwrap_or_default())?;
        let shelf =
            Shelf::create(shelf::create_unique_folder(&self.scratch, "sifted-")?.join("words"))?;
        let rest = parcels[1..].iter().map(|bytes| Ok(open(bytes)?.1));
        let sifted = self.with_context(|context| {
            let parcels = [Ok(first)].into_iter().chain(rest);
            self.threads.install(|| merge::sift(context.pruning(table), parcels, &shelf))
        })?;
        Ok(to_bytes(&sifted))
    }

    /// Scans pieces, starting at piece `first`. Bad input is returned as a result, because a retry
    /// would not help. Later tasks are then skipped, but earlier ones still run, so that the first
    /// error and its line number are found.
    fn scan(&self, context: &Context, first: usize, chores: &[Chore]) -> Result<Harvest> {
        let failures_dir = self.scratch.join(FAILURES_DIR);
        let names =
            failures_dir.read_dir().into_iter().flatten().flatten().map(|file| file.file_name());
        if names.filter_map(|name| name.to_str()?.parse().ok()).any(|piece: usize| piece < first) {
            return Ok(Harvest { has_failed: true, ..Harvest::default() });
        }
        let stint = Stint::new(context)?;
        let harvest = count::scan(context, &stint, chores, false)?;
        if harvest.has_failed {
            _ = File::create(failures_dir.join(first.to_string()));
        }
        Ok(harvest)
    }

    fn with_context<T>(&self, work: impl FnOnce(&Context) -> Result<T>) -> Result<T> {
        let Self { resolved, unpacker, threads, memory, scratch, stints, .. } = self;
        let Settled { options, source, found: Found { splits, inputs, .. }, .. } = resolved;
        let (source, memory) = (&**source, *memory);
        Callbacks::default().with_progress(|meter| {
            work(&Context {
                options,
                source,
                splits,
                inputs,
                unreadable: &[],
                watch: None,
                unpacker,
                threads,
                meter,
                memory,
                scratch,
                stints,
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
    let items = Items::open(path)?;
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
