//! The reduce step: sums the counts of one partition range over all spills, then prunes and sorts
//! its words.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::Parcel;
use super::scroll::{Scroll, ScrollWriter};
use crate::Result;
use crate::shelf::{Place, Shelf};
use crate::vocab::cut::LeftoverCounts;
use crate::vocab::{Cut, Lexicon};

/// The result of reducing one partition range.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Sifted {
    /// The words that survive pruning, in vocabulary order.
    pub(super) kept: Scroll,
    pub(super) leftover: LeftoverCounts,
    /// The position of the range's [`Links`].
    pub(super) links: Place,
}

/// For each spill's index, the offset of its links in the same log. A link is a pair for one kept
/// word or special: its provisional id in that spill, and its index in the list of the specials
/// followed by the kept words.
pub(super) type Links = BTreeMap<usize, u64>;

/// Reduces the shuffle blocks of one partition range, given in any order, and writes the result to
/// the log.
pub(crate) fn sift(
    pruning: &Cut,
    parcels: impl Iterator<Item = Result<Parcel>>,
    shelf: &Shelf,
) -> Result<Sifted> {
    let (mut lexicon, mut piles) = (Lexicon::single(0), Vec::new());
    for parcel in parcels {
        let Parcel { pile, words, .. } = parcel?;
        let mut spill_ids = Vec::new();
        let words = words.iter().inspect(|word| spill_ids.push(word.provisional));
        let local_ids = lexicon.add_counts(words.map(|word| (word.bytes, word.count)))?;
        piles.push((pile, spill_ids, local_ids));
    }
    let census = lexicon.finish();
    let (order, leftover) = pruning.kept_words(&census);

    let mut kept = ScrollWriter::new(shelf);
    for ids in order.chunks(256) {
        // Fetched together, so that the cache misses overlap.
        let words = Vec::from_iter(ids.iter().map(|&id| census.word(id)));
        words.into_iter().try_for_each(|word| kept.push(word))?;
    }
    let mut numbers = vec![u32::MAX; census.absent_id() as usize + 1];
    let specials = pruning.special_terms().into_iter().map(|term| census.get(term).provisional);
    (0..).zip(specials.chain(order)).for_each(|(number, id)| numbers[id as usize] = number);
    let mut links = Links::new();
    for (pile, spill_ids, local_ids) in piles {
        let pairs = spill_ids
            .into_iter()
            .zip(local_ids)
            .map(|(id, local_ids)| [id, numbers[local_ids as usize]]);
        let pairs = Vec::from_iter(pairs.filter(|&[_, number]| number != u32::MAX));
        if !pairs.is_empty() {
            links.insert(pile, shelf.append_bytes(bytemuck::cast_slice(&pairs))?);
        }
    }
    Ok(Sifted { kept: kept.finish()?, leftover, links: shelf.append(&links)? })
}
