//! Restores the pieces that an earlier build scanned.
//!
//! That build's word counters are lost, and they also included pieces that it did not finish. So
//! the words are recounted from the spilled ids, which is faster than reading the text again.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use rayon::prelude::*;
use shardc_reader::format::manifest::Type;

use super::ScanTask;
use super::generations::{GenerationId, GenerationSpill, LoggedWords};
use crate::columns::ColumnBuffer;
use crate::error::Result;
use crate::pipeline::attempt::spill::{self, Extent};
use crate::pipeline::attempt::{PieceLayout, ScannedPiece, WORDS};
use crate::pipeline::context::Context;
use crate::progress::Stage;
use crate::storage::log::{LogPosition, LogReader, from_bytes};
use crate::storage::work;
use crate::vocab::{VocabSource, Word};

const EXTENTS_PER_CHUNK: usize = 16;

/// An index of the valid prefix of one attempt's word log.
#[derive(Default)]
struct WordLogIndex {
    /// By (generation, table): the offsets of its log items, and an upper bound on its provisional
    /// ids.
    items: BTreeMap<(usize, usize), (Vec<u64>, usize)>,
    end: u64,
}

/// Returns each task's checkpoint entry, if all of its data is valid, and the word counts of the
/// restored pieces.
pub(super) fn restore<'a>(
    context: &Context,
    scan_tasks: &'a [ScanTask],
) -> Result<(Vec<Option<&'a LogPosition>>, Vec<GenerationSpill>)> {
    let mut attempts_dir = BTreeMap::<&Path, Vec<_>>::new();
    for (number, ScanTask { checkpoint, .. }) in scan_tasks.iter().enumerate() {
        checkpoint
            .iter()
            .for_each(|at| attempts_dir.entry(at.folder()).or_default().push((number, at)));
    }
    if !attempts_dir.is_empty() {
        let bytes =
            attempts_dir.values().flatten().map(|&(number, _)| scan_tasks[number].piece.bytes());
        context.progress.start(Stage::Check, bytes.sum());
    }
    let mut restored = vec![None; scan_tasks.len()];
    let mut count_spills = Vec::new();
    for (attempt, entries) in attempts_dir {
        let word_log = WordLogIndex::read(attempt);
        let check = |&(number, entry): &(usize, &'a LogPosition)| {
            context.progress.advance(scan_tasks[number].piece.bytes()).ok()?;
            Some((number, entry, load_valid_layout(context, entry, word_log.end)?))
        };
        let valid: Vec<_> =
            context.threads.install(|| entries.par_iter().filter_map(check).collect());
        context.progress.check_cancelled()?;
        valid.iter().for_each(|&(number, entry, _)| restored[number] = Some(entry));
        let layouts =
            valid.iter().map(|(number, _, layout)| (scan_tasks[*number].piece.split, layout));
        count_spills.extend(word_log.recount_words(context, attempt, &Vec::from_iter(layouts))?);
    }
    Ok((restored, count_spills))
}

/// Loads an entry's layout and verifies its spilled rows. An entry whose rows were not kept gets an
/// empty layout, and is usable only if no words are counted.
fn load_valid_layout(
    context: &Context,
    entry: &LogPosition,
    words_end: u64,
) -> Option<PieceLayout> {
    let Some(position) = ScannedPiece::load(entry).ok()?.layout_position(entry) else {
        return (!context.has_counted_vocab()).then(PieceLayout::default);
    };
    let layout =
        position.load::<PieceLayout>().ok().filter(|layout| layout.words_end <= words_end)?;
    for prefix in layout.shards.iter().filter_map(|shard| shard.prefix.as_ref()) {
        let path = entry.folder().join(&prefix.name);
        work::verify_start(&path, prefix.bytes as u64, prefix.checksum).ok()?;
    }
    let blocks = layout.shards.iter().flat_map(|shard| shard.blocks());
    let extents = blocks.flat_map(|block| block.columns.iter().chain([&block.lines]));
    spill::check(entry.folder(), extents).ok().map(|()| layout)
}

impl WordLogIndex {
    fn read(attempt: &Path) -> Self {
        let path = attempt.join(WORDS);
        let mut word_log = Self::default();
        for (range, bytes) in LogReader::open(&path).iter().flat_map(LogReader::items) {
            let Ok(LoggedWords { generation, table, words }) = from_bytes(&bytes, &path) else {
                break;
            };
            let (offsets, ids) = word_log.items.entry((generation, table)).or_default();
            offsets.push(range.start);
            *ids = words.iter().map(|word| word.provisional as usize + 1).fold(*ids, usize::max);
            word_log.end = range.end;
        }
        word_log
    }

    /// Recounts the words of `layouts`, each given with its piece's split. Returns a spill for each
    /// generation and table that they use.
    fn recount_words(
        &self,
        context: &Context,
        attempt: &Path,
        layouts: &[(usize, &PieceLayout)],
    ) -> Result<Vec<GenerationSpill>> {
        let counted = context.counted_splits();
        let mut count_spills = Vec::new();
        let mut generations = BTreeMap::<usize, Vec<_>>::new();
        for &(split, layout) in layouts {
            let splits = context.destinations(split);
            for (shard, block) in layout.shards.iter().flat_map(|s| s.blocks().map(move |b| (s, b)))
            {
                let blocks = generations.entry(block.generation).or_default();
                blocks.extend(counted[splits[shard.destination]].then_some(block));
            }
        }
        let tables = &context.description.vocabs;
        for (&(generation, table), (offsets, ids)) in &self.items {
            let (Some(blocks), Some((name, VocabSource::Counted(_)))) =
                (generations.get(&generation), tables.get(table))
            else {
                continue;
            };
            let columns = context.columns_using_table(name);
            let extents = blocks.iter().flat_map(|block| columns.iter().map(|&i| block.columns[i]));
            let counts = count_ids(context, attempt, &Vec::from_iter(extents), *ids)?;
            let generation_id = GenerationId { attempt: attempt.into(), generation };
            let log = attempt.join(WORDS);
            let log = LogReader::open(&log)?;
            count_spills.push(GenerationSpill::write(
                table,
                generation_id,
                context.scratch,
                |push| {
                    for &at in offsets {
                        for word in log.load::<LoggedWords>(at)?.words.iter() {
                            push(Word {
                                count: counts[word.provisional as usize].load(Relaxed),
                                ..word
                            });
                        }
                    }
                    Ok(())
                },
            )?);
        }
        Ok(count_spills)
    }
}

/// Counts how often each id below `ids` occurs in the spilled `extents`.
fn count_ids(
    context: &Context,
    attempt: &Path,
    extents: &[Extent],
    ids: usize,
) -> Result<Vec<AtomicU64>> {
    let counts = Vec::from_iter((0..ids).map(|_| AtomicU64::new(0)));
    let add = |(id, count): (u32, u32)| {
        counts
            .get(id as usize)
            .filter(|_| count > 0)
            .map(|all| all.fetch_add(count.into(), Relaxed));
    };
    let count = |buffer: &mut ColumnBuffer, extents: &[Extent]| {
        spill::read_into(attempt, extents.iter().copied(), buffer)?;
        // A small direct-mapped cache of counts, so that threads do not contend for the common
        // words.
        let mut recent = vec![(0, 0); 1 << 15];
        for &id in bytemuck::cast_slice::<_, u32>(buffer.values.bytes()) {
            let slot = &mut recent[(id.wrapping_mul(0x9e37_79b9) >> 17) as usize];
            if slot.0 != id {
                add(std::mem::replace(slot, (id, 0)));
            }
            slot.1 += 1;
        }
        recent.into_iter().for_each(add);
        context.progress.check_cancelled()
    };
    let chunks = extents.par_chunks(EXTENTS_PER_CHUNK);
    let new_buffer = || ColumnBuffer::new(Type::Int32List);
    context.threads.install(|| chunks.try_for_each_init(new_buffer, count))?;
    Ok(counts)
}
