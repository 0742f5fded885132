//! The reduce step: sums the counts of one partition range over all spills, then prunes and sorts
//! its words.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::sorted_run::{SortedRun, SortedRunWriter};
use super::spill::ShuffleBlock;
use crate::error::Result;
use crate::storage::log::{LogPosition, LogWriter};
use crate::vocab::counter::WordCounter;
use crate::vocab::pruning::{LeftoverCounts, Pruning};

/// The result of reducing one partition range.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct ReducedRange {
    /// The words that survive pruning, in vocabulary order.
    pub(super) kept: SortedRun,
    pub(super) leftover: LeftoverCounts,
    /// The position of the range's [`Links`].
    pub(super) links: LogPosition,
}

/// For each spill's index, the offset of its links in the same log. A link is a pair for one kept
/// word or special: its provisional id in that spill, and its index in the list of the specials
/// followed by the kept words.
pub(super) type Links = BTreeMap<usize, u64>;

/// Reduces the shuffle blocks of one partition range, given in any order, and writes the result to
/// the log.
pub(crate) fn reduce(
    pruning: &Pruning,
    shuffle_blocks: impl Iterator<Item = Result<ShuffleBlock>>,
    log: &LogWriter,
) -> Result<ReducedRange> {
    let mut counter = WordCounter::single(0);
    let mut count_spills = Vec::new();
    for shuffle_block in shuffle_blocks {
        let ShuffleBlock { count_spill, words, .. } = shuffle_block?;
        let mut spill_ids = Vec::new();
        let words = words.iter().inspect(|word| spill_ids.push(word.provisional));
        let local_ids = counter.add_counts(words.map(|word| (word.bytes, word.count)))?;
        count_spills.push((count_spill, spill_ids, local_ids));
    }
    let word_counts = counter.finish();
    let (order, leftover) = pruning.kept_words(&word_counts);

    let mut kept = SortedRunWriter::new(log);
    for ids in order.chunks(256) {
        // Fetched together, so that the cache misses overlap.
        let words = Vec::from_iter(ids.iter().map(|&id| word_counts.word(id)));
        words.into_iter().try_for_each(|word| kept.push(word))?;
    }
    let mut numbers = vec![u32::MAX; word_counts.absent_id() as usize + 1];
    let specials =
        pruning.special_terms().into_iter().map(|term| word_counts.get(term).provisional);
    (0..).zip(specials.chain(order)).for_each(|(number, id)| numbers[id as usize] = number);
    let mut links = Links::new();
    for (count_spill, spill_ids, local_ids) in count_spills {
        let pairs = spill_ids
            .into_iter()
            .zip(local_ids)
            .map(|(id, local_ids)| [id, numbers[local_ids as usize]]);
        let pairs = Vec::from_iter(pairs.filter(|&[_, number]| number != u32::MAX));
        if !pairs.is_empty() {
            links.insert(count_spill, log.append_bytes(bytemuck::cast_slice(&pairs))?);
        }
    }
    Ok(ReducedRange { kept: kept.finish()?, leftover, links: log.append(&links)? })
}
