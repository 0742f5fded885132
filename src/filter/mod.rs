//! Writes a dataset with only some of another's rows. [`FilterJob::write`] lists the steps.

mod assemble;
mod backend;
mod cluster;
mod copy;
mod duplicates;
mod exclude;
mod listed_rows;
mod minhash;
mod plan;
mod removed;
mod row_set;
mod sequences;
mod settings;
mod shuffle;
mod worker;

use std::path::Path;

use serde_json::json;
use shardc_reader::Dataset;
use shardc_reader::format::lattice::KEYS;
use shardc_reader::format::manifest::{Filtered, Manifest, REMOVED, Split};

use crate::error::{Error, IoContext, Result};
use crate::export::inherit;
use crate::input::FileTracker;
use crate::options::TRAIN;
use crate::pipeline::{Cluster, Workspace};
use crate::progress::ProgressTracker;
use crate::revision::{BUILDER, fingerprint_of};
use crate::storage::dataset::with_cache;
use crate::storage::paths::{relative_path, resolve};
use crate::storage::url::is_url;
use backend::{Backend, LocalBackend};
use plan::Plan;
use removed::Matches;
use row_set::RowSet;
use settings::Reason;
use shuffle::PartitionFile;
use worker::{Folders, Overlap, RangeTask, Worker};

pub(crate) use cluster::{FilterExecutor, JOB_FILE};
pub(crate) use listed_rows::ListedRows;
pub(crate) use plan::threads_within;
pub use settings::Dedup;
pub(crate) use settings::Settings;

/// What a filter is asked to do.
pub(crate) struct Request<'a> {
    pub source: &'a Dataset,
    /// The only split to write, if not all.
    pub split: Option<&'a str>,
    pub rows: Option<&'a ListedRows>,
    pub evaluation: Option<&'a Dataset>,
    pub settings: Settings,
}

/// Where the tasks of a filter run.
pub(crate) struct Resources<'a> {
    pub threads: &'a rayon::ThreadPool,
    /// The limit for this process or, on a cluster, for each task.
    pub memory: u64,
    /// The cluster, and the number of threads for each of its tasks if the user has set one.
    pub cluster: Option<(&'a dyn Cluster, Option<usize>)>,
}

/// Everything that determines a filtered dataset.
pub(crate) struct FilterJob<'a> {
    request: Request<'a>,
    /// The indexes of the splits to write.
    splits: Vec<usize>,
    /// The index of the split whose rows were listed, and those rows.
    listed: Option<(usize, RowSet)>,
    archive_folder: Option<String>,
}

impl<'a> FilterJob<'a> {
    /// Checks the request, and reads its list of rows. `output` is a canonical path.
    pub fn new(
        request: Request<'a>,
        (output, scratch): (&Path, &Path),
        tracker: &FileTracker,
        progress: &ProgressTracker,
    ) -> Result<Self> {
        let source = request.source;
        let manifest = source.manifest();
        manifest.verify_checksum(source.path())?;
        let refuse = |message: &str| Err(Error::input(source.path().display(), message));
        if manifest.view.as_ref().is_some_and(|view| view.compression.is_some()) {
            return refuse("this export is compressed. Restore it with `compile table` first");
        } else if source.table(REMOVED).is_ok() {
            return refuse("a filter needs the name of its table `removed`. Rename that column");
        }
        let index_of = |name: &str| -> Result<usize> {
            source.split(name)?;
            Ok(manifest.splits.iter().take_while(|split| split.name != name).count())
        };
        let splits = match request.split {
            Some(name) => vec![index_of(name)?],
            None => (0..manifest.splits.len()).collect(),
        };
        let listed = request.rows.map(|rows| {
            let split = index_of(request.split.unwrap_or(TRAIN))?;
            Ok::<_, Error>((split, rows.read(&manifest.splits[split], tracker, scratch, progress)?))
        });
        let archive_folder = manifest.archive_folder.as_ref().map(|way| {
            let folder = source.path().join(way);
            if is_url(output) || is_url(&folder) {
                let message = "an --index-only dataset leads to its archives by a relative path, \
                     which a bucket cannot hold. Set -o to a local folder";
                return Err(Error::output(output, message));
            }
            let folder = resolve(&folder).io_context("find", &folder)?;
            Ok(relative_path(output, &folder).to_string_lossy().into())
        });
        Ok(Self {
            splits,
            listed: listed.transpose()?,
            archive_folder: archive_folder.transpose()?,
            request,
        })
    }

    /// Returns the manifest's record of the filter, without its counts.
    fn manifest_entry(&self) -> Filtered {
        let Request { settings, evaluation, .. } = self.request;
        Filtered {
            rows: self.listed.as_ref().map(|(_, rows)| rows.checksum()),
            dedup: settings.dedup.map(|dedup| Reason::Duplicate(dedup).name().into()),
            similarity: settings.similarity,
            exclude: evaluation.map(|other| other.manifest().data_fingerprint.clone()),
            overlap: settings.overlap,
            removed: Default::default(),
        }
    }

    pub fn fingerprint(&self) -> String {
        let source = self.request.source.fingerprint();
        let settings = (&self.splits, self.manifest_entry(), &self.archive_folder);
        fingerprint_of(&json!([BUILDER, source, settings]))
    }

    /// Writes the shards and tables into the workspace.
    pub fn write(
        &self,
        workspace: &Workspace,
        Resources { threads, memory, cluster }: Resources,
        progress: &ProgressTracker,
        notes: &mut Vec<String>,
    ) -> Result<Manifest> {
        // 1. Divide the rows into ranges.
        let Request { source, evaluation, settings, .. } = self.request;
        let old = source.manifest();
        let own_threads = threads.current_num_threads();
        let (at_once, slots) = cluster.map_or((own_threads, own_threads), |(c, _)| (1, c.slots()));
        let plan = Plan::new(old, self.splits.clone(), settings, (memory, at_once), slots.max(1))?;
        if cluster.is_none() && settings.dedup.is_some() {
            PartitionFile::check_memory(&plan)?;
        }
        let Workspace { dataset: folder, scratch, cache } = workspace;
        let folders = Folders { dataset: folder.clone(), scratch: scratch.clone() };
        let source = with_cache(source, Some(cache.clone()))?;
        let worker = &Worker::new(source, evaluation.cloned(), plan, folders)?;
        let Worker { plan, source, .. } = worker;
        let backend: &dyn Backend = match cluster {
            Some((cluster, threads)) => &cluster::Driver::new(cluster, worker, threads)?,
            None => &LocalBackend { worker, threads, progress },
        };

        // 2. Remove the rows that are not listed, and then those that overlap the evaluation set.
        let mut removed = self.unlisted_rows(plan);
        let mut matches = Matches::default();
        if let Some(index) = worker.index_runs()? {
            notes.extend(index.note());
            matches.overlaps.extend(backend.find_overlaps(index, &range_tasks(plan, &removed))?);
            for (&range, found) in &matches.overlaps {
                for Overlap { row, .. } in found.load::<Vec<_>>()? {
                    removed.insert(plan.ranges[range].positions.start + row);
                }
            }
        }

        // 3. Find the duplicates among the other rows, and decide which of them go.
        if settings.dedup.is_some() && plan.rows() > 0 {
            matches.pairs.extend(backend.find_duplicates(&range_tasks(plan, &removed))?);
        }
        let manifests = (old, evaluation.map(Dataset::manifest));
        let (removed_table, counts) =
            removed::decide(plan, manifests, &matches, &mut removed, folder, progress)?;
        if removed.missing(0..plan.rows()).next().is_none() {
            return Err(nothing_left_error(&counts));
        }

        // 4. Copy the rows that stay, and the tables.
        let tasks = copy::shard_tasks(plan, old, &removed);
        let splits = assemble::splits(source, &tasks, backend.write(&tasks)?, folder)?;
        notes.extend(surprises(old, &splits, &counts, settings));
        let mut inherited = inherit(source, folder)?;
        let keys = assemble::keys(source, &tasks, folder)?;
        inherited.tables.extend(keys.map(|table| (KEYS.into(), table)));
        inherited.tables.insert(REMOVED.into(), removed_table);
        let rows = json!([old.data_fingerprint, self.splits, removed.checksum()]);
        let mut detected = old.detected.clone();
        detected.retain(|files| splits.iter().any(|split| split.name == files.split));
        let mut manifest = Manifest {
            fingerprint: self.fingerprint(),
            data_fingerprint: fingerprint_of(&rows),
            filter: Some(Filtered { removed: counts, ..self.manifest_entry() }),
            archive_folder: self.archive_folder.clone(),
            columns: worker.copier.schema.columns().to_vec(),
            detected,
            splits,
            ..inherited
        };
        manifest.update_required_features();
        Ok(manifest)
    }

    /// Returns the positions of the rows that `--rows` leaves out.
    fn unlisted_rows(&self, plan: &Plan) -> RowSet {
        let mut removed = RowSet::new(plan.rows());
        for (split, positions) in &plan.splits {
            if let Some((_, listed)) = self.listed.as_ref().filter(|(own, _)| own == split) {
                let rows = listed.missing(0..positions.len());
                rows.for_each(|row| removed.insert(positions.start + row));
            }
        }
        removed
    }
}

fn range_tasks(plan: &Plan, removed: &RowSet) -> Vec<RangeTask> {
    let ranges = plan.ranges.iter().map(|range| removed.slice(range.positions.clone()));
    ranges.enumerate().map(|(range, removed)| RangeTask { range, removed }).collect()
}

/// Returns notes on results that a user may not expect. `splits` are those that were written.
fn surprises(
    old: &Manifest,
    splits: &[Split],
    counts: &removed::RemovedCounts,
    settings: Settings,
) -> Vec<String> {
    let mut notes = Vec::new();
    for Split { name, counts: left, .. } in splits {
        let Some(reasons) = counts.get(name) else { continue };
        if left.rows == 0 {
            notes.push(format!("the filter has removed every row of {name}"));
        }
        let lost_duplicates =
            settings.dedup.is_some_and(|by| reasons.contains_key(Reason::Duplicate(by).name()));
        let is_own_with_unknown = |split: &Split| split.name == *name && split.counts.unknown > 0;
        if lost_duplicates && old.splits.iter().any(is_own_with_unknown) {
            notes.push(format!(
                "{name} has unknown words, which share one id, so texts that differ only in those \
                 count as duplicates"
            ));
        }
    }
    notes
}

fn nothing_left_error(counts: &removed::RemovedCounts) -> Error {
    let excludes = counts.values().any(|reasons| reasons.contains_key(Reason::Exclude.name()));
    Error::corpus(if excludes {
        "the filter would remove every row. If all rows share some text with the --exclude \
         dataset, such as a system prompt, raise --overlap above its length"
    } else {
        "the filter would remove every row. List at least one row to keep"
    })
}
