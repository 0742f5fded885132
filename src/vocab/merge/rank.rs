//! Merges the sorted runs of all partition ranges, which gives each kept word its rank and final
//! id.

use std::cmp::Ordering;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;
use std::ops::Range;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::reduce::{Links, ReducedRange};
use super::sorted_run::SortedRunWriter;
use super::spill::CountSpill;
use crate::error::{Error, Result};
use crate::storage::log::{LogPosition, LogReader, LogWriter, absolute};
use crate::vocab::packed::{PackedWords, Word};
use crate::vocab::pruning::{self, LeftoverCounts, PlacedSpecials, Pruning, id_of_rank, sort_key};
use crate::vocab::recoder::{Recoder, id_for_unknown_words};
use crate::vocab::vocabulary::{KeptWords, Vocabulary};

/// The number of ranks that are buffered for each partition range before they are written.
const RANKS_PER_PAGE: usize = 4096;
/// Ids are int32, and the specials need some.
const MAX_WORDS: usize = 2_000_000_000;

/// Maps the provisional ids of any spill to final ids, using pages that stay on disk.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Ranking {
    #[serde(with = "absolute")]
    log: PathBuf,
    /// For each partition range: the position of its [`Links`], and the offsets in the log of the
    /// pages with its kept words' ranks.
    ranges: Vec<(LogPosition, Vec<u64>)>,
    /// For each special, the number of ordinary words before it.
    positions: Vec<usize>,
    specials: Vec<i32>,
    unknown_id: i32,
}

/// The current word of one sorted run during the merge.
struct RunCursor {
    range: usize,
    page: PackedWords,
    /// The word's [`sort_key`].
    key: u128,
    count: u64,
    term: Vec<u8>,
    /// The offset of the next word in the page.
    next: usize,
}

impl RunCursor {
    fn word(&self) -> Word<'_> {
        Word { bytes: &self.term, count: self.count, provisional: 0 }
    }

    /// Moves to the next word. Returns false at the end of the run.
    fn advance(&mut self, pages: &mut impl Iterator<Item = Result<PackedWords>>) -> Result<bool> {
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
impl Ord for RunCursor {
    fn cmp(&self, other: &Self) -> Ordering {
        other
            .key
            .cmp(&self.key)
            .then_with(|| pruning::order_key(&other.word()).cmp(&pruning::order_key(&self.word())))
    }
}

impl PartialOrd for RunCursor {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for RunCursor {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for RunCursor {}

/// Merges the reduced runs of all partition ranges into a vocabulary, which is written to the log.
/// `rows` is the number of rows counted. `check` is polled often, and cancels the work by failing.
pub(crate) fn rank(
    pruning: &Pruning,
    reduced: &[ReducedRange],
    rows: u64,
    log: &LogWriter,
    check: impl Fn() -> Result<()>,
) -> Result<(Vocabulary, Ranking)> {
    if reduced.iter().map(|range| range.kept.words).sum::<usize>().min(pruning.max_words)
        > MAX_WORDS
    {
        return Err(Error::corpus(
            "the vocabulary exceeds the limit of 2 billion words. Raise --min-count",
        ));
    }
    let mut leftover = LeftoverCounts::default();
    let mut heads = BinaryHeap::new();
    let mut pages = Vec::from_iter(reduced.iter().map(|range| range.kept.pages()));
    for (range, pages) in pages.iter_mut().enumerate() {
        leftover.merge(&reduced[range].leftover);
        let (page, key, count, term, next) = Default::default();
        let mut head = Box::new(RunCursor { range, page, key, count, term, next });
        if head.advance(pages)? {
            heads.push(head);
        }
    }

    let mut words = SortedRunWriter::new(log);
    let mut ranges = Vec::from_iter(reduced.iter().map(|range| (range.links.clone(), Vec::new())));
    let mut ranks = vec![Vec::<u32>::new(); reduced.len()];
    let mut put = |range: usize, ranks: &mut Vec<u32>| {
        ranges[range].1.push(log.append_bytes(bytemuck::cast_slice(ranks))?);
        ranks.clear();
        check()
    };
    while let Some(mut head) = heads.peek_mut() {
        let range = head.range;
        if words.words() < pruning.max_words {
            ranks[range].push(words.words() as u32);
            words.push(head.word())?;
        } else {
            leftover.pruned_tokens += head.count;
        }
        if ranks[range].len() == RANKS_PER_PAGE {
            put(range, &mut ranks[range])?;
        }
        if !head.advance(&mut pages[range])? {
            PeekMut::pop(head);
        }
    }
    ranks.iter_mut().enumerate().try_for_each(|(range, ranks)| put(range, ranks))?;

    let words = words.finish()?;
    let words_before = |marker: &Word| {
        let mut before = 0;
        for page in words.pages() {
            let page = page?;
            match page
                .iter()
                .position(|word| pruning::order_key(&word) > pruning::order_key(marker))
            {
                Some(more) => return Ok(before + more),
                None => before += page.iter().count(),
            }
        }
        Ok(before)
    };
    let PlacedSpecials { list, positions, ids } =
        pruning.place_specials(&leftover, words.words, rows, words_before)?;
    let log = log.path().into();
    let unknown_id = id_for_unknown_words(&list, pruning.drops_unknown);
    let ranking = Ranking { log, ranges, positions: positions.clone(), specials: ids, unknown_id };
    Ok((
        Vocabulary::new(KeptWords::OnDisk(words), list, positions).with_tree(pruning.tree)?,
        ranking,
    ))
}

impl Ranking {
    /// Builds the recoder for one word counter, whose spills have the indices `spill_indices`.
    pub fn recoder(
        &self,
        count_spills: &[CountSpill],
        spill_indices: Range<usize>,
    ) -> Result<Recoder> {
        let ids = count_spills[spill_indices.clone()]
            .iter()
            .map(|count_spill| count_spill.id_limit)
            .max()
            .unwrap_or(0);
        let mut final_ids = vec![self.unknown_id; ids];
        let ranks = LogReader::open(&self.log)?;
        let number = |bytes: &[u8; 4]| u32::from_le_bytes(*bytes) as usize;
        for (place, pages) in &self.ranges {
            let log = LogReader::open(&place.log)?;
            let links = log.load::<Links>(place.offset)?;
            let mut known = self.specials.clone();
            for &at in pages {
                let page = ranks.read_bytes(at)?;
                known.extend(
                    page.as_chunks().0.iter().map(|n| id_of_rank(number(n), &self.positions)),
                );
            }
            for (_, &at) in links.range(spill_indices.clone()) {
                for [id, link] in log.read_bytes(at)?.as_chunks().0.as_chunks().0 {
                    // Past --max-words, a word has no rank.
                    final_ids[number(id)] =
                        known.get(number(link)).copied().unwrap_or(self.unknown_id);
                }
            }
        }
        Ok(Recoder { final_ids })
    }
}
