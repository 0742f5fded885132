//! Merges the sorted runs of all partition ranges, which gives each kept word its rank and final
//! id.

use std::cmp::Ordering;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;
use std::ops::Range;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::scroll::ScrollWriter;
use super::sift::Links;
use super::{Pile, Sifted};
use crate::shelf::{Items, Place, Shelf, absolute};
use crate::vocab::cut::{self, Placed, Rest, id_at, sort_key};
use crate::vocab::vocabulary::Words;
use crate::vocab::{Cut, Packed, Recoder, Vocabulary, Word, id_of_others};
use crate::{Error, Result};

/// The number of ranks that are buffered for each partition range before they are written.
const RANKS: usize = 4096;
/// Ids are int32, and the specials need some.
const MAX_WORDS: usize = 2_000_000_000;

/// Maps the provisional ids of any spill to final ids, using pages that stay on disk.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Ranking {
    #[serde(with = "absolute")]
    shelf: PathBuf,
    /// For each partition range: the position of its [`Links`], and the offsets in the log of the
    /// pages with its kept words' ranks.
    shares: Vec<(Place, Vec<u64>)>,
    /// For each special, the number of ordinary words before it.
    places: Vec<usize>,
    specials: Vec<i32>,
    others: i32,
}

/// The current word of one sorted run during the merge.
struct Head {
    share: usize,
    page: Packed,
    /// The word's [`sort_key`].
    key: u128,
    count: u64,
    term: Vec<u8>,
    /// The offset of the next word in the page.
    next: usize,
}

impl Head {
    fn word(&self) -> Word<'_> {
        Word { bytes: &self.term, count: self.count, provisional: 0 }
    }

    /// Moves to the next word. Returns false at the end of the run.
    fn advance(&mut self, pages: &mut impl Iterator<Item = Result<Packed>>) -> Result<bool> {
        loop {
            if let Some((word, next)) = self.page.word_at(self.next) {
                (self.key, self.count, self.next) = (sort_key(&word), word.count, next);
                word.bytes.clone_into(&mut self.term);
                return Ok(true);
            }
            let Some(page) = pages.next() else { return Ok(false) };
            (self.page, self.next) = (page?, 0);
        }
    }
}

/// Reversed, so that a max-heap yields the words in vocabulary order.
impl Ord for Head {
    fn cmp(&self, other: &Self) -> Ordering {
        other
            .key
            .cmp(&self.key)
            .then_with(|| cut::rank(&other.word()).cmp(&cut::rank(&self.word())))
    }
}

impl PartialOrd for Head {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Head {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Head {}

/// Merges the reduced runs of all partition ranges into a vocabulary, which is written to the log.
/// `rows` is the number of rows counted. `check` is polled often, and cancels the work by failing.
pub(crate) fn rank(
    cut: &Cut,
    sifted: &[Sifted],
    rows: u64,
    shelf: &Shelf,
    check: impl Fn() -> Result<()>,
) -> Result<(Vocabulary, Ranking)> {
    if sifted.iter().map(|share| share.kept.words).sum::<usize>().min(cut.max_words) > MAX_WORDS {
        return Err(Error::corpus(
            "the vocabulary has over 2 billion words, which is the limit. Raise --min-count",
        ));
    }
    let (mut rest, mut heads) = (Rest::default(), BinaryHeap::new());
    let mut pages = Vec::from_iter(sifted.iter().map(|share| share.kept.pages()));
    for (share, pages) in pages.iter_mut().enumerate() {
        rest.merge(&sifted[share].rest);
        let (page, key, count, term, next) = Default::default();
        let mut head = Box::new(Head { share, page, key, count, term, next });
        if head.advance(pages)? {
            heads.push(head);
        }
    }

    let mut words = ScrollWriter::new(shelf);
    let mut shares = Vec::from_iter(sifted.iter().map(|share| (share.links.clone(), Vec::new())));
    let mut ranks = vec![Vec::<u32>::new(); sifted.len()];
    let mut put = |share: usize, ranks: &mut Vec<u32>| {
        shares[share].1.push(shelf.put(bytemuck::cast_slice(ranks))?);
        ranks.clear();
        check()
    };
    while let Some(mut head) = heads.peek_mut() {
        let share = head.share;
        if words.words() < cut.max_words {
            ranks[share].push(words.words() as u32);
            words.push(head.word())?;
        } else {
            rest.tokens += head.count;
        }
        if ranks[share].len() == RANKS {
            put(share, &mut ranks[share])?;
        }
        if !head.advance(&mut pages[share])? {
            PeekMut::pop(head);
        }
    }
    ranks.iter_mut().enumerate().try_for_each(|(share, ranks)| put(share, ranks))?;

    let words = words.finish()?;
    let words_before = |marker: &Word| {
        let mut before = 0;
        for page in words.pages() {
            let page = page?;
            match page.iter().position(|word| cut::rank(&word) > cut::rank(marker)) {
                Some(more) => return Ok(before + more),
                None => before += page.iter().count(),
            }
        }
        Ok(before)
    };
    let Placed { list, places, ids } = cut.place(&rest, words.words, rows, words_before)?;
    let (shelf, others) = (shelf.path().into(), id_of_others(&list, cut.drops));
    let ranking = Ranking { shelf, shares, places: places.clone(), specials: ids, others };
    Ok((Vocabulary::new(Words::Shelved(words), list, places).with_tree(cut.tree)?, ranking))
}

impl Ranking {
    /// Builds the recoder for one word counter, whose spills have the indices `spill_indices`.
    pub fn recoder(&self, piles: &[Pile], own: Range<usize>) -> Result<Recoder> {
        let ids = piles[own.clone()].iter().map(|pile| pile.ids).max().unwrap_or(0);
        let (mut final_ids, ranks) = (vec![self.others; ids], Items::open(&self.shelf)?);
        let number = |bytes: &[u8; 4]| u32::from_le_bytes(*bytes) as usize;
        for (place, pages) in &self.shares {
            let shelf = Items::open(&place.shelf)?;
            let (links, mut known) = (shelf.load::<Links>(place.at)?, self.specials.clone());
            for &at in pages {
                let page = ranks.get(at)?;
                known.extend(page.as_chunks().0.iter().map(|n| id_at(number(n), &self.places)));
            }
            for (_, &at) in links.range(own.clone()) {
                for [id, link] in shelf.get(at)?.as_chunks().0.as_chunks().0 {
                    // Past --max-words, a word has no rank.
                    final_ids[number(id)] = known.get(number(link)).copied().unwrap_or(self.others);
                }
            }
        }
        Ok(Recoder { final_ids })
    }
}
