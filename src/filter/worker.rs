//! Runs the tasks of a filter, in this process or on a cluster's executor.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use shardc_reader::Dataset;
use shardc_reader::format::manifest::{Counts, File};

use super::Dedup;
use super::copy::{Copier, ShardTask};
use super::duplicates::Search;
use super::exclude::{self, EvaluationRow, RunIndex};
use super::plan::Plan;
use super::row_set::RowSet;
use super::sequences::Sequences;
use super::shuffle::{Blocks, Sender};
use crate::error::Result;
use crate::progress::ProgressTracker;
use crate::storage::log::{LogPosition, LogWriter, absolute};
use crate::storage::url::is_url;
use crate::storage::work::{self, create_unique_folder};

/// The task of reading the rows of one range.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct RangeTask {
    pub range: usize,
    /// The rows that are removed already, by their numbers in the range.
    pub removed: RowSet,
}

/// A row that shares a run of ids with the evaluation set.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Overlap {
    /// The row's number in its range.
    pub row: usize,
    pub matched: EvaluationRow,
}

/// The index of a range, and where the list of what was found in it is stored.
pub(super) type RangeResult = (usize, LogPosition);

/// The result of a [`ShardTask`].
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct WrittenShard {
    /// The folder that the paths of `files` are relative to.
    #[serde(with = "absolute")]
    pub folder: PathBuf,
    pub files: Vec<File>,
    pub counts: Counts,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Folders {
    /// The folder in which the new dataset is written.
    #[serde(with = "absolute")]
    pub dataset: PathBuf,
    /// A folder for the tasks' results, which every machine can reach.
    #[serde(with = "absolute")]
    pub scratch: PathBuf,
}

/// Any task may run twice, so each writes to a new folder, which its result names.
pub(super) struct Worker {
    pub source: Dataset,
    pub evaluation: Option<Dataset>,
    pub plan: Plan,
    pub folders: Folders,
    pub copier: Copier,
    /// The columns that `--dedup` compares, and those that `--exclude` does.
    deduplicated: Option<Sequences>,
    searched: Option<Sequences>,
}

impl Worker {
    /// Fails if the settings do not suit the datasets.
    pub fn new(
        source: Dataset,
        evaluation: Option<Dataset>,
        plan: Plan,
        folders: Folders,
    ) -> Result<Self> {
        let deduplicated = plan.settings.dedup.map(|dedup| match dedup {
            Dedup::Exact => Sequences::of_any_type(&source),
            Dedup::Near => Sequences::of_ids(&source, "--dedup near", true),
        });
        let searched = evaluation.as_ref().map(|other| exclude::check(&source, other, plan.memory));
        Ok(Self {
            deduplicated: deduplicated.transpose()?,
            searched: searched.transpose()?,
            copier: Copier::new(&source)?,
            source,
            evaluation,
            plan,
            folders,
        })
    }

    /// Indexes the evaluation set, if there is one.
    pub fn index_runs(&self) -> Result<Option<RunIndex>> {
        let wanted = self.evaluation.as_ref().zip(self.plan.settings.overlap);
        wanted.map(|(evaluation, length)| RunIndex::new(evaluation, length)).transpose()
    }

    /// Stores the [`Overlap`]s of a range.
    pub fn find_overlaps(&self, index: &RunIndex, task: &RangeTask) -> Result<RangeResult> {
        let range = &self.plan.ranges[task.range];
        let file = &self.source.manifest().splits[range.split].shards[range.shard];
        let sequences = self.searched.as_ref().expect("an index needs an evaluation set");
        let mut reader = sequences.open(&self.source, file)?;
        let mut overlaps = Vec::new();
        for row in task.removed.missing(0..range.positions.len()) {
            let matched = index.find(reader.read(range.first_row + row)?);
            overlaps.extend(matched.map(|matched| Overlap { row, matched }));
        }
        Ok((task.range, self.store(&overlaps)?))
    }

    fn search(&self) -> Search<'_> {
        let sequences = self.deduplicated.as_ref().expect("only --dedup shuffles");
        Search { dataset: &self.source, sequences, plan: &self.plan }
    }

    /// Runs the first step of the search for duplicates, which fills shuffle 0.
    pub fn scatter(&self, task: &RangeTask, sender: &mut Sender) -> Result<()> {
        self.search().send_keys(task.range, &task.removed, sender)
    }

    /// Turns a partition of shuffle 0 or 1 into records of the next shuffle.
    pub fn regroup(
        &self,
        (shuffle, partition): (usize, usize),
        blocks: Blocks,
        sender: &mut Sender,
    ) -> Result<()> {
        match shuffle {
            0 => self.search().pair_up(blocks, sender),
            _ => self.search().send_candidates(partition, blocks, sender),
        }
    }

    /// Stores the pairs of duplicates in a partition of the last shuffle.
    pub fn gather(&self, range: usize, blocks: Blocks) -> Result<RangeResult> {
        Ok((range, self.store(&self.search().verify(range, blocks)?)?))
    }

    pub fn write(
        &self,
        task: &ShardTask,
        threads: &rayon::ThreadPool,
        progress: &ProgressTracker,
    ) -> Result<WrittenShard> {
        // In a bucket, every attempt uploads the same bytes, and an object appears whole.
        let Folders { dataset, scratch } = &self.folders;
        let folder =
            if is_url(dataset) { dataset.clone() } else { create_unique_folder(scratch, "task-")? };
        let (counts, files) = self.copier.write(&self.source, task, &folder, threads, progress)?;
        Ok(WrittenShard { folder, files, counts })
    }

    fn store(&self, found: &impl Serialize) -> Result<LogPosition> {
        let folder: &Path = &create_unique_folder(&self.folders.scratch, "task-")?;
        let position = LogWriter::create(folder.join("found"))?.append(found)?;
        work::publish(folder, "").map(|()| position)
    }
}
