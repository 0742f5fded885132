//! The write stage: turns scanned pieces into shards, or reuses the shards of an earlier build.

mod reuse;
mod row_groups;
mod shards;

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::attempt::{AttemptDir, ScannedPiece};
use super::context::Context;
use super::plan::{self, Piece};
use super::scan::{self, ScanTask};
use super::totals::{PieceOffsets, Totals};
use super::write_plan::{IdMapping, WritePlan};
use crate::Result;
use crate::input::{Digest, changed_error};
use crate::progress::Stage;
use crate::storage::log::LogPosition;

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
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct WriteOutput {
    /// The journal entry that lists the shards, which are in the journal's folder.
    pub entry: LogPosition,
    /// Whether the piece had to be scanned again to write the shards.
    pub was_rescanned: bool,
}

/// Creates a task for each piece, with `checkpoint` unset.
pub(super) fn write_tasks(
    context: &Context,
    pieces: impl Iterator<Item = Piece>,
    totals: &Totals,
    write_plan: &WritePlan,
    fingerprint: &str,
) -> Vec<WriteTask> {
    let shard_schema = write_plan.shard_schema(context);
    let passthrough = context.source.passthrough(&write_plan.stats);
    // The ids of counted words depend on the whole input.
    let words = context.has_counted_vocab().then_some(fingerprint);
    let unknown = Vec::from_iter(write_plan.encodings.iter().map(|encoding| encoding.unknown_id));
    let common = plan::hash_of(&(
        format!("{:?}", (shard_schema.schema.columns(), passthrough)),
        words,
        unknown,
    ));
    let task = |(piece, offsets): (Piece, &PieceOffsets)| {
        let PieceOffsets { layout, lines_before, shards, tags } = offsets;
        let tags = write_plan.encodings.iter().zip(tags).map(|(encoding, tags)| {
            match &encoding.id_mapping {
                IdMapping::Tags(ids) => Some(ids.subset(tags)),
                _ => None,
            }
        });
        let inputs: Vec<Digest> =
            piece.parts.iter().map(|part| totals.digests[part.input]).collect();
        let rows = Vec::from_iter(shards.iter().map(|(_, first_row)| first_row));
        let key =
            plan::hash_of(&(common, piece.key, inputs, rows, lines_before, Vec::from_iter(tags)));
        let (layout, lines_before, shards) = (layout.clone(), *lines_before, shards.clone());
        WriteTask { piece, key, checkpoint: None, layout, lines_before, shards }
    };
    pieces.zip(&totals.pieces).map(task).collect()
}

/// Writes or reuses each task's shards in the attempt folder. Returns an output for each task.
pub(super) fn write(
    context: &Context,
    attempt: &AttemptDir,
    write_plan: &WritePlan,
    tasks: &[WriteTask],
) -> Result<Vec<WriteOutput>> {
    let checkpoint = tasks.iter().filter(|task| task.checkpoint.is_some());
    if checkpoint.clone().next().is_some() {
        context.progress.start(Stage::Check, checkpoint.map(|task| task.piece.bytes()).sum());
    }
    let reuse = |(number, task)| reuse::reuse_shards(context, attempt, number, task);
    let mut entries: Vec<_> = context
        .threads
        .install(|| tasks.par_iter().enumerate().map(reuse).collect::<Result<_>>())?;

    let pending = Vec::from_iter((0..tasks.len()).filter(|&number| entries[number].is_none()));
    let mut read = Vec::from_iter(pending.iter().copied().filter(|&n| tasks[n].layout.is_none()));
    let mut layouts = rescan(context, attempt, read.iter().map(|&n| &tasks[n].piece))?.into_iter();
    let jobs = Vec::from_iter(pending.iter().filter_map(|&number| {
        let layout = tasks[number].layout.clone().or_else(|| layouts.next())?;
        Some(shards::WriteJob { number, write_task: &tasks[number], layout })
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
            entries[job.number] = Some(entry);
        }
    }
    read.reverse();
    let to_output = |(number, entry): (usize, Option<LogPosition>)| {
        Some(WriteOutput {
            entry: entry?,
            was_rescanned: read.pop_if(|&mut n| n == number).is_some(),
        })
    };
    Ok(entries.into_iter().enumerate().filter_map(to_output).collect())
}

/// Scans again the pieces that have neither spilled rows nor reusable shards. Returns the positions
/// of their layouts.
fn rescan<'a>(
    context: &Context,
    attempt: &AttemptDir,
    pieces: impl Iterator<Item = &'a Piece>,
) -> Result<Vec<LogPosition>> {
    let scan_tasks =
        Vec::from_iter(pieces.map(|piece| ScanTask { piece: piece.clone(), checkpoint: None }));
    if scan_tasks.is_empty() {
        return Ok(Vec::new());
    }
    let entries = scan::scan(context, attempt, &scan_tasks, true)?.entries;
    let layout = |((entry, _), scan_task): (&(LogPosition, bool), &ScanTask)| {
        let scanned = ScannedPiece::load(entry)?;
        let origin = &context.inputs[scan_task.piece.parts[0].input].origin;
        let layout = scanned.layout_position(entry).filter(|_| scanned.summary.failure.is_none());
        layout.ok_or_else(|| changed_error(origin))
    };
    entries.iter().zip(&scan_tasks).map(layout).collect()
}
