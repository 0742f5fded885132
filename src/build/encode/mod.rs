//! The write stage: turns scanned pieces into shards, or reuses the shards of an earlier build.

mod adopt;
mod rows;
mod shards;

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::codebook::{Codebook, Numbering};
use super::count::{self, Chore};
use super::ledger::{Ledger, Placed};
use super::plan::{self, Piece};
use super::stint::{Counted, Stint};
use super::{Context, Stage};
use crate::Result;
use crate::input::{self, Digest};
use crate::shelf::Place;

/// The number of pieces whose layouts are in memory at once.
const PIECES: usize = 256;

/// The task of writing one piece's shards.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Order {
    pub piece: Piece,
    /// A hash of everything that determines the shards.
    pub key: u128,
    /// An earlier build's journal entry with the same `key`.
    pub earlier: Option<Place>,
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
    pub was_read: bool,
}

/// Creates a task for each piece, with `checkpoint` unset.
pub(super) fn orders(
    context: &Context,
    pieces: impl Iterator<Item = Piece>,
    ledger: &Ledger,
    codebook: &Codebook,
    fingerprint: &str,
) -> Vec<Order> {
    let form = codebook.form(context);
    let foreign = context.source.foreign(&codebook.findings);
    // The ids of counted words depend on the whole input.
    let words = context.counts_words().then_some(fingerprint);
    let unknown = Vec::from_iter(codebook.codings.iter().map(|coding| coding.unknown));
    let common = plan::key(&(format!("{:?}", (form.schema.columns(), foreign)), words, unknown));
    let order = |(piece, placed): (Piece, &Placed)| {
        let Placed { layout, lines_before, shards, tags } = placed;
        let tags =
            codebook.codings.iter().zip(tags).map(|(coding, tags)| match &coding.numbering {
                Numbering::Tags(ids) => Some(ids.of(tags)),
                _ => None,
            });
        let inputs: Vec<Digest> =
            piece.parts.iter().map(|part| ledger.digests[part.input]).collect();
        let rows = Vec::from_iter(shards.iter().map(|(_, first_row)| first_row));
        let key = plan::key(&(common, piece.key, inputs, rows, lines_before, Vec::from_iter(tags)));
        let (layout, lines_before, shards) = (layout.clone(), *lines_before, shards.clone());
        Order { piece, key, earlier: None, layout, lines_before, shards }
    };
    pieces.zip(&ledger.pieces).map(order).collect()
}

/// Writes or reuses each task's shards in the attempt folder. Returns an output for each task.
pub(super) fn encode(
    context: &Context,
    stint: &Stint,
    codebook: &Codebook,
    orders: &[Order],
) -> Result<Vec<Delivery>> {
    let earlier = orders.iter().filter(|order| order.earlier.is_some());
    if earlier.clone().next().is_some() {
        context.meter.start(Stage::Check, earlier.map(|order| order.piece.bytes()).sum());
    }
    let adopt = |(number, order)| adopt::adopt(context, stint, number, order);
    let mut entries: Vec<_> = context
        .threads
        .install(|| orders.par_iter().enumerate().map(adopt).collect::<Result<_>>())?;

    let open = Vec::from_iter((0..orders.len()).filter(|&number| entries[number].is_none()));
    let mut read = Vec::from_iter(open.iter().copied().filter(|&n| orders[n].layout.is_none()));
    let mut layouts = recount(context, stint, read.iter().map(|&n| &orders[n].piece))?.into_iter();
    let jobs = Vec::from_iter(open.iter().filter_map(|&number| {
        let layout = orders[number].layout.clone().or_else(|| layouts.next())?;
        Some(shards::Job { number, order: &orders[number], layout })
    }));
    context.meter.start(Stage::Encode, jobs.iter().map(|job| job.order.piece.bytes()).sum());
    let rows = rows::Rows::new(context, codebook);
    for (number, lot) in jobs.chunks(PIECES).enumerate() {
        let is_last = (number + 1) * PIECES >= jobs.len();
        for (job, entry) in lot.iter().zip(shards::write(context, stint, &rows, lot, is_last)?) {
            entries[job.number] = Some(entry);
        }
    }
    read.reverse();
    let deliver = |(number, entry): (usize, Option<Place>)| {
        Some(Delivery { entry: entry?, was_read: read.pop_if(|&mut n| n == number).is_some() })
    };
    Ok(entries.into_iter().enumerate().filter_map(deliver).collect())
}

/// Scans again the pieces that have neither spilled rows nor reusable shards. Returns the positions
/// of their layouts.
fn recount<'a>(
    context: &Context,
    stint: &Stint,
    pieces: impl Iterator<Item = &'a Piece>,
) -> Result<Vec<Place>> {
    let chores = Vec::from_iter(pieces.map(|piece| Chore { piece: piece.clone(), earlier: None }));
    if chores.is_empty() {
        return Ok(Vec::new());
    }
    let entries = count::count(context, stint, &chores, true)?.entries;
    let layout = |((entry, _), chore): (&(Place, bool), &Chore)| {
        let counted = Counted::load(entry)?;
        let origin = &context.inputs[chore.piece.parts[0].input].origin;
        let layout = counted.layout(entry).filter(|_| counted.summary.failure.is_none());
        layout.ok_or_else(|| input::changed(origin))
    };
    entries.iter().zip(&chores).map(layout).collect()
}
