//! The write stage: turns scanned pieces into shards, or reuses the shards of an earlier build.

mod record;
mod reuse;
mod row_groups;
mod shards;

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::attempt::AttemptDir;
use super::context::Context;
use super::plan::{self, Piece};
use super::totals::{PieceOffsets, Totals};
use super::write_plan::{IdMapping, WritePlan};
use crate::error::Result;
use crate::input::Digest;
use crate::parquet::shard_path;
use crate::pipeline::Checkpoint;
use crate::progress::Stage;
use crate::storage::log::LogPosition;

pub(super) use record::write_journal;

/// The number of pieces whose layouts are in memory at once.
const PIECES_PER_CHUNK: usize = 256;

/// The task of writing one piece's shards.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct WriteTask {
    pub piece: Piece,
    /// A hash of everything that determines the shards.
    pub key: u128,
    /// An earlier build's journal entry with the same `key`.
    pub checkpoint: Option<LogPosition>,
    /// The position of the piece's layout. This and the next two fields come from [`PieceOffsets`].
    layout: Option<LogPosition>,
    lines_before: u64,
    pub shards: Vec<(usize, u64)>,
    /// The path of each shard in the dataset.
    pub paths: Vec<String>,
    /// The piece's entry in the journal of its scan.
    scanned: LogPosition,
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct WriteOutput {
    /// The journal entry that lists the shards, which are in the journal's folder or uploaded.
    pub entry: LogPosition,
    /// Whether the piece had to be scanned again to write the shards.
    pub was_rescanned: bool,
}

/// Creates a task for each piece.
pub(super) fn tasks(
    context: &Context,
    pieces: Vec<Piece>,
    totals: &Totals,
    write_plan: &WritePlan,
    checkpoint: &Checkpoint,
) -> Vec<WriteTask> {
    let shard_schema = write_plan.shard_schema(context);
    let passthrough = context.source.schema(&write_plan.stats).passthrough;
    // The ids of counted words depend on the whole input.
    let words = context.has_counted_vocab().then_some(&totals.fingerprint);
    let unknown = Vec::from_iter(write_plan.encodings.iter().map(|encoding| encoding.unknown_id));
    let common = plan::hash_of(&(
        format!("{:?}", (shard_schema.schema.columns(), passthrough)),
        words,
        unknown,
    ));
    let mut shard_counts = vec![0; context.splits.len()];
    let task =
        |((piece, offsets), (scanned, _)): ((Piece, &PieceOffsets), &(LogPosition, bool))| {
            let PieceOffsets { layout, lines_before, shards, tags } = offsets;
            let tags =
                write_plan.encodings.iter().zip(tags).map(|(encoding, tags)| {
                    match &encoding.id_mapping {
                        IdMapping::Tags(ids) => Some(ids.subset(tags)),
                        _ => None,
                    }
                });
            let inputs: Vec<Digest> =
                piece.parts.iter().map(|part| totals.digests[part.input]).collect();
            let rows = Vec::from_iter(shards.iter().map(|(_, first_row)| first_row));
            let key = plan::hash_of(&(
                common,
                piece.key,
                inputs,
                rows,
                lines_before,
                Vec::from_iter(tags),
            ));
            let layout = layout.clone();
            let lines_before = *lines_before;
            let paths = Vec::from_iter(shards.iter().map(|&(split, _)| {
                shard_counts[split] += 1;
                shard_path(&context.splits[split], shard_counts[split] - 1)
            }));
            let shards = shards.clone();
            WriteTask {
                piece,
                key,
                checkpoint: checkpoint.written.get(&key).cloned(),
                layout,
                lines_before,
                shards,
                paths,
                scanned: scanned.clone(),
            }
        };
    pieces.into_iter().zip(&totals.pieces).zip(&totals.entries).map(task).collect()
}

/// Writes or reuses each task's shards in the attempt folder. Returns an output for each task.
///
/// A piece that was restored from a finished dataset has no spilled rows. If its shards cannot be
/// reused either, `rescan` must spill its rows and return the position of its layout.
pub(super) fn write(
    context: &Context,
    attempt: &AttemptDir,
    write_plan: &WritePlan,
    tasks: &[WriteTask],
    rescan: impl FnOnce(&[&Piece]) -> Result<Vec<LogPosition>>,
) -> Result<Vec<WriteOutput>> {
    let reusable = Vec::from_iter(tasks.iter().filter(|task| task.checkpoint.is_some()));
    if !reusable.is_empty() {
        context.progress.start(Stage::Check, reusable.iter().map(|task| task.piece.bytes()).sum());
    }
    let reuse = |(number, task)| {
        let entry = reuse::reuse_shards(context, attempt, number, task)?;
        Ok(entry.map(|entry| WriteOutput { entry, was_rescanned: false }))
    };
    let reused = || tasks.par_iter().enumerate().map(reuse).collect::<Result<Vec<_>>>();
    let mut outputs = context.threads.install(reused)?;

    let pending = || tasks.iter().enumerate().filter(|&(number, _)| outputs[number].is_none());
    let unspilled =
        pending().filter(|(_, task)| task.layout.is_none()).map(|(_, task)| &task.piece);
    let mut layouts = rescan(&Vec::from_iter(unspilled))?.into_iter();
    let jobs = Vec::from_iter(pending().filter_map(|(number, write_task)| {
        let layout = write_task.layout.clone().or_else(|| layouts.next())?;
        Some(shards::WriteJob { number, write_task, layout })
    }));

    context
        .progress
        .start(Stage::Encode, jobs.iter().map(|job| job.write_task.piece.bytes()).sum());
    let loader = row_groups::RowGroupLoader::new(context, write_plan);
    for (number, chunk) in jobs.chunks(PIECES_PER_CHUNK).enumerate() {
        let is_last = (number + 1) * PIECES_PER_CHUNK >= jobs.len();
        for (job, entry) in
            chunk.iter().zip(shards::write(context, attempt, &loader, chunk, is_last)?)
        {
            let was_rescanned = job.write_task.layout.is_none();
            outputs[job.number] = Some(WriteOutput { entry, was_rescanned });
        }
    }
    Ok(outputs.into_iter().flatten().collect())
}
