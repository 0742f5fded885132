//! Count: reads each piece once, counts its words, lines and rows, and spills the rows.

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
    /// An entry in the journal of an earlier build, which read the same bytes.
    pub earlier: Option<Place>,
}

/// What became of some chores.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct Harvest {
    /// For each, an entry in a journal, and whether an earlier build made it.
    pub entries: Vec<(Place, bool)>,
    /// Whether the entries end early, or with one that tells of a failure.
    pub has_failed: bool,
    pub piles: Vec<Piled>,
    /// By table: all its words, if they are counted and in no pile.
    #[serde(skip)]
    pub held: Vec<Option<Census>>,
}

/// Unless it `may_hold` them, the words end in piles even if they fit in memory.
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
