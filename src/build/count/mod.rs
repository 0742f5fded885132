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
pub(super) use generations::{Lineage, Piled};
use lexicons::Lexicons;

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Chore {
    pub piece: Piece,
    /// The journal entry of an earlier build that scanned the same bytes.
    pub earlier: Option<Place>,
}

/// The result of some scan tasks.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct Harvest {
    /// For each task, its journal entry and whether that was restored from a checkpoint.
    pub entries: Vec<(Place, bool)>,
    /// Whether the scan stopped early. `entries` is then incomplete, or ends with a failed piece.
    pub has_failed: bool,
    pub piles: Vec<Piled>,
    /// Each table's word counts, if they stayed in memory. Empty if they were spilled.
    #[serde(skip)]
    pub held: Vec<Option<Census>>,
}

/// Scans the pieces that cannot be restored from a checkpoint. Spills the word counts to disk
/// unless `keep_in_memory` is set and they fit.
pub(super) fn count(
    context: &Context,
    stint: &Stint,
    chores: &[Chore],
    may_hold: bool,
) -> Result<Harvest> {
    let (revived, piles) = revive::revive(context, chores)?;
    let fresh = chores.iter().zip(&revived).filter(|(_, entry)| entry.is_none());
    let fresh = Vec::from_iter(fresh.map(|(chore, _)| &chore.piece));
    let bytes = fresh.iter().map(|piece| piece.bytes()).sum();
    let lexicons = context.threads.install(|| Lexicons::new(context, stint, bytes))?;
    let mut read = read::read(context, stint, &fresh, &lexicons).into_iter();
    context.meter.check()?;

    let mut harvest = Harvest { piles, ..Harvest::default() };
    for entry in revived {
        if let Some(entry) = entry {
            harvest.entries.push((entry.clone(), true));
            continue;
        }
        let (entry, is_sound) = read.next().flatten().expect("only a failure ends the reading")?;
        harvest.entries.push((entry, false));
        if !is_sound {
            return Ok(Harvest { has_failed: true, ..harvest });
        }
    }
    let (held, piles) = lexicons.generations.finish(may_hold && harvest.piles.is_empty())?;
    harvest.piles.extend(piles);
    Ok(Harvest { held, ..harvest })
}
