//! The merge stage: builds each table of terms from the counts of all pieces, and returns the write
//! plan.

use std::sync::Arc;

use shardc_reader::Role;

use super::backend::Backend;
use super::context::Context;
use super::scan::{GenerationSpill, ScanOutput};
use super::totals::Totals;
use super::write_plan::{IdMapping, TableEncoding, WritePlan};
use crate::error::Result;
use crate::progress::Stage;
use crate::storage::log::LogWriter;
use crate::vocab::merge::{partition_ranges, rank as rank_words};
use crate::vocab::{Pruning, VocabSource, Vocabulary, WORD_BYTES};

/// The minimum and maximum size of a partition range. Larger ranges are slower to reduce, and
/// smaller ones are slower to fetch from the spills.
const RANGE_BYTES: [u64; 2] = [16 << 20, 128 << 20];

pub(super) fn merge<'a>(
    context: &Context<'a>,
    backend: &dyn Backend,
    totals: &Totals,
    ScanOutput { mut count_spills, word_counts, .. }: ScanOutput,
    notes: &mut Vec<String>,
) -> Result<(Vec<(&'a str, Vocabulary)>, WritePlan)> {
    let rows = totals.counted_rows;
    let mut word_counts = word_counts.into_iter();
    let mut vocabularies = Vec::new();
    let mut id_mappings = Vec::new();
    for (table, (name, vocab_source)) in context.description.vocabs.iter().copied().enumerate() {
        let (vocabulary, id_mapping) = match (vocab_source, word_counts.next().flatten()) {
            (VocabSource::Counted(pruning), Some(word_counts)) => {
                let (vocabulary, recoder) =
                    context.threads.install(|| pruning.apply(word_counts, rows))?;
                (vocabulary, IdMapping::InMemory(Arc::new(recoder)))
            }
            (VocabSource::Counted(pruning), None) => {
                let table_spills =
                    count_spills.extract_if(.., |spill| spill.table == table).collect();
                merge_spills(context, backend, (table, pruning), table_spills, rows)?
            }
            (VocabSource::Fixed(fixed), _) => (
                context.threads.install(|| fixed.apply(&totals.id_counts[table]))?,
                IdMapping::Final,
            ),
            (VocabSource::Tags(tags), _) => {
                let pieces = totals.pieces.iter().map(|piece| &piece.tags[table]);
                let (vocabulary, ids) = context.threads.install(|| tags.apply(pieces, rows))?;
                (vocabulary, IdMapping::Tags(ids))
            }
        };
        vocabularies.push((name, vocabulary));
        id_mappings.push((id_mapping, vocab_source.drops_unknown()));
    }
    context.source.finalize_tables(&mut vocabularies, &totals.stats, notes)?;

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
    let stats = totals.stats.clone();
    let column_stats = totals.column_stats.clone();
    let write_plan = WritePlan { stats, column_stats, encodings: encodings.collect() };
    Ok((vocabularies, write_plan))
}

fn merge_spills(
    context: &Context,
    backend: &dyn Backend,
    (table, pruning): (usize, &Pruning),
    mut count_spills: Vec<GenerationSpill>,
    rows: u64,
) -> Result<(Vocabulary, IdMapping)> {
    count_spills.sort_by(|a, b| a.generation_id.cmp(&b.generation_id));
    let (generation_ids, count_spills): (_, Vec<_>) =
        count_spills.into_iter().map(|p| (p.generation_id, p.count_spill)).unzip();
    let words = count_spills.iter().map(|count_spill| count_spill.words).sum::<u64>();
    context.progress.start(Stage::Merge, words);

    let [least, most] = RANGE_BYTES;
    let total = words * WORD_BYTES as u64
        + 2 * count_spills.iter().map(|count_spill| count_spill.bytes).sum::<u64>();
    let each = context.job.memory / context.threads.current_num_threads() as u64;
    let bytes = most.min(each).min(total / backend.parallelism() as u64).max(least.min(total / 16));
    let reduced =
        backend.reduce(table, &count_spills, &partition_ranges(count_spills.iter(), bytes)?)?;
    let log = LogWriter::create(context.job.scratch.join(format!("ranks-{table}")))?;
    let rank = || rank_words(pruning, &reduced, rows, &log, || context.progress.check_cancelled());
    let (vocabulary, ranking) = context.threads.install(rank)?;
    Ok((vocabulary, IdMapping::OnDisk { ranking, count_spills, generation_ids }))
}
