//! The merge stage: builds each table of terms from the counts of all pieces, and returns the write
//! plan.

use std::sync::Arc;

use shardc_reader::Role;

use super::codebook::{Codebook, Coding, Numbering};
use super::count::{Harvest, Piled};
use super::crew::Crew;
use super::ledger::Ledger;
use super::{Context, Stage};
use crate::Result;
use crate::shelf::Shelf;
use crate::vocab::{Cut, Recipe, Vocabulary, WORD_BYTES, merge};

/// The minimum and maximum size of a partition range. Larger ranges are slower to reduce, and
/// smaller ones are slower to fetch from the spills.
const SHARE_BYTES: [u64; 2] = [16 << 20, 128 << 20];

pub(super) fn merge<'a>(
    context: &Context<'a>,
    crew: &dyn Crew,
    ledger: &Ledger,
    Harvest { mut piles, held, .. }: Harvest,
    notes: &mut Vec<String>,
) -> Result<(Vec<(&'a str, Vocabulary)>, Codebook)> {
    let (rows, mut held) = (ledger.counted_rows, held.into_iter());
    let (mut vocabularies, mut numberings) = (Vec::new(), Vec::new());
    for (table, (name, recipe)) in context.source.tables().into_iter().enumerate() {
        let (vocabulary, numbering) = match (recipe, held.next().flatten()) {
            (Recipe::Counted(cut), Some(census)) => {
                let (vocabulary, recoder) = context.threads.install(|| cut.apply(census, rows))?;
                (vocabulary, Numbering::Held(Arc::new(recoder)))
            }
            (Recipe::Counted(cut), None) => {
                let own = piles.extract_if(.., |piled| piled.table == table).collect();
                of_piles(context, crew, (table, cut), own, rows)?
            }
            (Recipe::Fixed(fixed), _) => {
                (context.threads.install(|| fixed.apply(&ledger.ids[table]))?, Numbering::Final)
            }
            (Recipe::Tags(tags), _) => {
                let pieces = ledger.pieces.iter().map(|piece| &piece.tags[table]);
                let (vocabulary, ids) = context.threads.install(|| tags.apply(pieces, rows))?;
                (vocabulary, Numbering::Tags(ids))
            }
        };
        vocabularies.push((name, vocabulary));
        numberings.push((numbering, recipe.drops()));
    }
    context.source.finish(&mut vocabularies, &ledger.findings, notes)?;

    let codings = vocabularies.iter().zip(numberings).map(|((name, table), (numbering, drops))| {
        let unknown = table.specials().get(&Role::Unk).copied();
        Coding { name: name.to_string(), ids: table.len(), unknown, drops, numbering }
    });
    let (findings, spreads) = (ledger.findings.clone(), ledger.spreads.clone());
    let codebook = Codebook { findings, spreads, codings: codings.collect() };
    Ok((vocabularies, codebook))
}

fn of_piles(
    context: &Context,
    crew: &dyn Crew,
    (table, cut): (usize, &Cut),
    mut piles: Vec<Piled>,
    rows: u64,
) -> Result<(Vocabulary, Numbering)> {
    piles.sort_by(|a, b| a.lineage.cmp(&b.lineage));
    let (lineages, piles): (_, Vec<_>) = piles.into_iter().map(|p| (p.lineage, p.pile)).unzip();
    let words = piles.iter().map(|pile| pile.words).sum::<u64>();
    context.meter.start(Stage::Merge, words);

    let [least, most] = SHARE_BYTES;
    let total = words * WORD_BYTES as u64 + 2 * piles.iter().map(|pile| pile.bytes).sum::<u64>();
    let each = context.memory / context.threads.current_num_threads() as u64;
    let bytes = most.min(each).min(total / crew.hands() as u64).max(least.min(total / 16));
    let sifted = crew.sift(table, &piles, &merge::shares(piles.iter(), bytes)?)?;
    let shelf = Shelf::create(context.scratch.join(format!("ranks-{table}")))?;
    let rank = || merge::rank(cut, &sifted, rows, &shelf, || context.meter.check());
    let (vocabulary, ranking) = context.threads.install(rank)?;
    Ok((vocabulary, Numbering::Shelved { ranking, piles, lineages }))
}
