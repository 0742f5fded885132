//! The merge stage: builds each table of terms from the counts of all pieces, and returns the write
//! plan.

use std::sync::Arc;

use shardc_reader::Role;

use super::codebook::{Codebook, IdMapping, TableEncoding};
use super::count::{GenerationSpill, Harvest};
use super::crew::Crew;
use super::ledger::Ledger;
use super::{Context, Stage};
use crate::Result;
use crate::shelf::Shelf;
use crate::vocab::{Cut, Recipe, Vocabulary, WORD_BYTES, merge};

/// The minimum and maximum size of a partition range. Larger ranges are slower to reduce, and
/// smaller ones are slower to fetch from the spills.
const RANGE_BYTES: [u64; 2] = [16 << 20, 128 << 20];

pub(super) fn merge<'a>(
    context: &Context<'a>,
    crew: &dyn Crew,
    ledger: &Ledger,
    Harvest { mut piles, word_counts, .. }: Harvest,
    notes: &mut Vec<String>,
) -> Result<(Vec<(&'a str, Vocabulary)>, Codebook)> {
    let (rows, mut word_counts) = (ledger.counted_rows, word_counts.into_iter());
    let (mut vocabularies, mut id_mappings) = (Vec::new(), Vec::new());
    for (table, (name, recipe)) in context.source.tables().into_iter().enumerate() {
        let (vocabulary, id_mapping) = match (recipe, word_counts.next().flatten()) {
            (Recipe::Counted(pruning), Some(census)) => {
                let (vocabulary, recoder) =
                    context.threads.install(|| pruning.apply(census, rows))?;
                (vocabulary, IdMapping::InMemory(Arc::new(recoder)))
            }
            (Recipe::Counted(pruning), None) => {
                let table_spills = piles.extract_if(.., |spill| spill.table == table).collect();
                merge_spills(context, crew, (table, pruning), table_spills, rows)?
            }
            (Recipe::Fixed(fixed), _) => (
                context.threads.install(|| fixed.apply(&ledger.id_counts[table]))?,
                IdMapping::Final,
            ),
            (Recipe::Tags(tags), _) => {
                let pieces = ledger.pieces.iter().map(|piece| &piece.tags[table]);
                let (vocabulary, ids) = context.threads.install(|| tags.apply(pieces, rows))?;
                (vocabulary, IdMapping::Tags(ids))
            }
        };
        vocabularies.push((name, vocabulary));
        id_mappings.push((id_mapping, recipe.drops_unknown()));
    }
    context.source.finish(&mut vocabularies, &ledger.findings, notes)?;

    let encodings =
        vocabularies.iter().zip(id_mappings).map(|((name, table), (id_mapping, drops_unknown))| {
            let unknown_id = table.specials().get(&Role::Unk).copied();
            TableEncoding {
                name: name.to_string(),
                id_count: table.len(),
                unknown_id,
                drops_unknown,
                id_mapping,
            }
        });
    let (findings, column_stats) = (ledger.findings.clone(), ledger.column_stats.clone());
    let codebook = Codebook { findings, column_stats, encodings: encodings.collect() };
    Ok((vocabularies, codebook))
}

fn merge_spills(
    context: &Context,
    crew: &dyn Crew,
    (table, pruning): (usize, &Cut),
    mut piles: Vec<GenerationSpill>,
    rows: u64,
) -> Result<(Vocabulary, IdMapping)> {
    piles.sort_by(|a, b| a.lineage.cmp(&b.lineage));
    let (lineages, piles): (_, Vec<_>) = piles.into_iter().map(|p| (p.lineage, p.pile)).unzip();
    let words = piles.iter().map(|pile| pile.words).sum::<u64>();
    context.meter.start(Stage::Merge, words);

    let [least, most] = RANGE_BYTES;
    let total = words * WORD_BYTES as u64 + 2 * piles.iter().map(|pile| pile.bytes).sum::<u64>();
    let each = context.memory / context.threads.current_num_threads() as u64;
    let bytes = most.min(each).min(total / crew.parallelism() as u64).max(least.min(total / 16));
    let sifted = crew.sift(table, &piles, &merge::partition_ranges(piles.iter(), bytes)?)?;
    let shelf = Shelf::create(context.scratch.join(format!("ranks-{table}")))?;
    let rank = || merge::rank(pruning, &sifted, rows, &shelf, || context.meter.check_cancelled());
    let (vocabulary, ranking) = context.threads.install(rank)?;
    Ok((vocabulary, IdMapping::OnDisk { ranking, piles, lineages }))
}
