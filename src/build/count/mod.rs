//! The scan stage: reads each piece once, counts its words, lines and rows, and spills the rows.

mod generations;
mod lexicons;
mod read;
mod revive;
mod summarize;

use serde::{Deserialize, Serialize};

use super::Context;
use super::plan::Piece;
use super::stint::Stint;
use crate::Result;
use crate::shelf::Place;
use crate::vocab::Census;
pub(super) use generations::{GenerationSpill, Lineage};
use lexicons::SharedCounters;

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Chore {
    pub piece: Piece,
    /// The journal entry of an earlier build that scanned the same bytes.
    pub checkpoint: Option<Place>,
}

/// The result of some scan tasks.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct Harvest {
    /// For each task, its journal entry and whether that was restored from a checkpoint.
    pub entries: Vec<(Place, bool)>,
    /// Whether the scan stopped early. `entries` is then incomplete, or ends with a failed piece.
    pub has_failed: bool,
    pub piles: Vec<GenerationSpill>,
    /// Each table's word counts, if they stayed in memory. Empty if they were spilled.
    #[serde(skip)]
    pub word_counts: Vec<Option<Census>>,
}

/// Scans the pieces that cannot be restored from a checkpoint. Spills the word counts to disk
/// unless `keep_in_memory` is set and they fit.
pub(super) fn scan(
    context: &Context,
    stint: &Stint,
    chores: &[Chore],
    keep_in_memory: bool,
) -> Result<Harvest> {
    let (restored, piles) = revive::restore(context, chores)?;
    let fresh = chores.iter().zip(&restored).filter(|(_, entry)| entry.is_none());
    let fresh = Vec::from_iter(fresh.map(|(chore, _)| &chore.piece));
    let bytes = fresh.iter().map(|piece| piece.bytes()).sum();
    let lexicons = context.threads.install(|| SharedCounters::new(context, stint, bytes))?;
    let mut read = read::read(context, stint, &fresh, &lexicons).into_iter();
    context.meter.check_cancelled()?;

    let mut harvest = Harvest { piles, ..Harvest::default() };
    for entry in restored {
        if let Some(entry) = entry {
            harvest.entries.push((entry.clone(), true));
            continue;
        }
        let (entry, is_valid) = read.next().flatten().expect("only a failure ends the reading")?;
        harvest.entries.push((entry, false));
        if !is_valid {
            return Ok(Harvest { has_failed: true, ..harvest });
        }
    }
    let (word_counts, piles) =
        lexicons.generations.finish(keep_in_memory && harvest.piles.is_empty())?;
    harvest.piles.extend(piles);
    Ok(Harvest { word_counts, ..harvest })
}
