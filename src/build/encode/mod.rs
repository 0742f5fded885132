//! The write stage: turns scanned pieces into shards, or reuses the shards of an earlier build.

mod adopt;
mod rows;
mod shards;

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::codebook::{Codebook, IdMapping};
use super::count::{self, Chore};
use super::ledger::{Ledger, PieceOffsets};
use super::plan::{self, Piece};
use super::stint::{ScannedPiece, Stint};
use super::{Context, Stage};
use crate::Result;
use crate::input::{self, Digest};
use crate::shelf::Place;

/// The number of pieces whose layouts are in memory at once.
const PIECES_PER_CHUNK: usize = 256;

/// The task of writing one piece's shards.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct WriteTask {
    pub piece: Piece,
    /// A hash of everything that determines the shards.
    pub key: u128,
    /// An earlier build's journal entry with the same `key`.
    pub checkpoint: Option<Place>,
    /// The position of the piece's layout. This and the next two fields come from [`PieceOffsets`].
    layout: Option<Place>,
    lines_before: u64,
    pub shards: Vec<(usize, u64)>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Delivery {
    /// The journal entry that lists the shards, which are in the journal's folder.
    pub entry: Place,
    /// Whether the piece had to be scanned again to write the shards.
    pub was_rescanned: bool,
}

/// Creates a task for each piece, with `checkpoint` unset.
pub(super) fn write_tasks(
    context: &Context,
    pieces: impl Iterator<Item = Piece>,
    ledger: &Ledger,
    codebook: &Codebook,
    fingerprint: &str,
) -> Vec<WriteTask> {
    let shard_schema = codebook.shard_schema(context);
    let foreign = context.source.foreign(&codebook.findings);
    // The ids of counted words depend on the whole input.
    let words = context.has_counted_vocab().then_some(fingerprint);
    let unknown = Vec::from_iter(codebook.encodings.iter().map(|encoding| encoding.unknown_id));
    let common =
        plan::hash_of(&(format!("{:?}", (shard_schema.schema.columns(), foreign)), words, unknown));
    let task = |(piece, offsets): (Piece, &PieceOffsets)| {
        let PieceOffsets { layout, lines_before, shards, tags } = offsets;
        let tags = codebook.encodings.iter().zip(tags).map(|(encoding, tags)| {
            match &encoding.id_mapping {
                IdMapping::Tags(ids) => Some(ids.subset(tags)),
                _ => None,
            }
        });
        let inputs: Vec<Digest> =
            piece.parts.iter().map(|part| ledger.digests[part.input]).collect();
        let rows = Vec::from_iter(shards.iter().map(|(_, first_row)| first_row));
        let key =
            plan::hash_of(&(common, piece.key, inputs, rows, lines_before, Vec::from_iter(tags)));
        let (layout, lines_before, shards) = (layout.clone(), *lines_before, shards.clone());
        WriteTask { piece, key, checkpoint: None, layout, lines_before, shards }
    };
    pieces.zip(&ledger.pieces).map(task).collect()
}

/// Writes or reuses each task's shards in the attempt folder. Returns an output for each task.
pub(super) fn write(
    context: &Context,
    stint: &Stint,
    codebook: &Codebook,
    tasks: &[WriteTask],
) -> Result<Vec<Delivery>> {
    let checkpoint = tasks.iter().filter(|task| task.checkpoint.is_some());
    if checkpoint.clone().next().is_some() {
        context.meter.start(Stage::Check, checkpoint.map(|task| task.piece.bytes()).sum());
    }
    let reuse = |(number, task)| adopt::reuse_shards(context, stint, number, task);
    let mut entries: Vec<_> = context
        .threads
        .install(|| tasks.par_iter().enumerate().map(reuse).collect::<Result<_>>())?;

    let pending = Vec::from_iter((0..tasks.len()).filter(|&number| entries[number].is_none()));
    let mut read = Vec::from_iter(pending.iter().copied().filter(|&n| tasks[n].layout.is_none()));
    let mut layouts = rescan(context, stint, read.iter().map(|&n| &tasks[n].piece))?.into_iter();
    let jobs = Vec::from_iter(pending.iter().filter_map(|&number| {
        let layout = tasks[number].layout.clone().or_else(|| layouts.next())?;
        Some(shards::WriteJob { number, write_task: &tasks[number], layout })
    }));
    context.meter.start(Stage::Encode, jobs.iter().map(|job| job.write_task.piece.bytes()).sum());
    let loader = rows::RowGroupLoader::new(context, codebook);
    for (number, chunk) in jobs.chunks(PIECES_PER_CHUNK).enumerate() {
        let is_last = (number + 1) * PIECES_PER_CHUNK >= jobs.len();
        for (job, entry) in
            chunk.iter().zip(shards::write(context, stint, &loader, chunk, is_last)?)
        {
            entries[job.number] = Some(entry);
        }
    }
    read.reverse();
    let to_output = |(number, entry): (usize, Option<Place>)| {
        Some(Delivery { entry: entry?, was_rescanned: read.pop_if(|&mut n| n == number).is_some() })
    };
    Ok(entries.into_iter().enumerate().filter_map(to_output).collect())
}

/// Scans again the pieces that have neither spilled rows nor reusable shards. Returns the positions
/// of their layouts.
fn rescan<'a>(
    context: &Context,
    stint: &Stint,
    pieces: impl Iterator<Item = &'a Piece>,
) -> Result<Vec<Place>> {
    let chores =
        Vec::from_iter(pieces.map(|piece| Chore { piece: piece.clone(), checkpoint: None }));
    if chores.is_empty() {
        return Ok(Vec::new());
    }
    let entries = count::scan(context, stint, &chores, true)?.entries;
    let layout = |((entry, _), chore): (&(Place, bool), &Chore)| {
        let scanned = ScannedPiece::load(entry)?;
        let origin = &context.inputs[chore.piece.parts[0].input].origin;
        let layout = scanned.layout_position(entry).filter(|_| scanned.summary.failure.is_none());
        layout.ok_or_else(|| input::changed_error(origin))
    };
    entries.iter().zip(&chores).map(layout).collect()
}
