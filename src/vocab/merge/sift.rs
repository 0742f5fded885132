//! The reduce step: sums the counts of one partition range over all spills, then prunes and sorts
//! its words.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::Parcel;
use super::scroll::{Scroll, ScrollWriter};
use crate::Result;
use crate::shelf::{Place, Shelf};
use crate::vocab::cut::Rest;
use crate::vocab::{Cut, Lexicon};

/// The result of reducing one partition range.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Sifted {
    /// The words that survive pruning, in vocabulary order.
    pub(super) kept: Scroll,
    pub(super) rest: Rest,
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
    cut: &Cut,
    parcels: impl Iterator<Item = Result<Parcel>>,
    shelf: &Shelf,
) -> Result<Sifted> {
    let (mut lexicon, mut piles) = (Lexicon::single(0), Vec::new());
    for parcel in parcels {
        let Parcel { pile, words, .. } = parcel?;
        let mut theirs = Vec::new();
        let words = words.iter().inspect(|word| theirs.push(word.provisional));
        let own = lexicon.absorb(words.map(|word| (word.bytes, word.count)))?;
        piles.push((pile, theirs, own));
    }
    let census = lexicon.finish();
    let (order, rest) = cut.kept_words(&census);

    let mut kept = ScrollWriter::new(shelf);
    for ids in order.chunks(256) {
        // Fetched together, so that the cache misses overlap.
        let words = Vec::from_iter(ids.iter().map(|&id| census.word(id)));
        words.into_iter().try_for_each(|word| kept.push(word))?;
    }
    let mut numbers = vec![u32::MAX; census.absent() as usize + 1];
    let specials = cut.special_terms().into_iter().map(|term| census.get(term).provisional);
    (0..).zip(specials.chain(order)).for_each(|(number, id)| numbers[id as usize] = number);
    let mut links = Links::new();
    for (pile, theirs, own) in piles {
        let pairs = theirs.into_iter().zip(own).map(|(id, own)| [id, numbers[own as usize]]);
        let pairs = Vec::from_iter(pairs.filter(|&[_, number]| number != u32::MAX));
        if !pairs.is_empty() {
            links.insert(pile, shelf.put(bytemuck::cast_slice(&pairs))?);
        }
    }
    Ok(Sifted { kept: kept.finish()?, rest, links: shelf.store(&links)? })
}
