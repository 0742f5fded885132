//! Prunes counted words into a vocabulary: decides which words get an id, in what order, and where
//! the specials go.

use std::cmp::Reverse;
use std::sync::Mutex;

use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use shardc_reader::Role;

use super::TAG_SPECIALS;
use super::counter::WordCounts;
use super::packed::Word;
use super::recoder::{Recoder, id_for_unknown_words};
use super::term_list::TermList;
use super::vocabulary::{KeptWords, Vocabulary};
use crate::error::{Error, Result};
use crate::options::{Tree, VocabConfig};
use crate::util::lock;

/// The rules that turn word counts into a vocabulary, such as `--min-count` and `--max-words`.
#[derive(Clone, Debug)]
pub(crate) struct Pruning {
    min_count: u64,
    pub(super) max_words: usize,
    specials: Vec<(Role, String)>,
    count_markers: bool,
    /// Whether words without an id are dropped from their rows (`--oov drop`).
    pub(super) drops_unknown: bool,
    prunes_spaced_words: bool,
    /// Whether this prunes a table of tags. Such a table may be empty, and the empty tag gets its
    /// own id, the last, instead of the unknown id.
    is_tag_table: bool,
    pub(super) tree: Tree,
}

/// The counts of everything but the kept words: the specials and the pruned words.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct LeftoverCounts {
    /// The count of each [special](Pruning::special_terms).
    specials: Vec<u64>,
    /// The total count of the pruned words.
    pub pruned_tokens: u64,
    /// The highest count of a word that was pruned by `--min-count` or for its content.
    highest: u64,
}

/// The specials of a vocabulary, and their positions in it.
pub(super) struct PlacedSpecials {
    /// The specials, in id order.
    pub list: TermList,
    /// For each special in `list`, the number of ordinary words before it.
    pub positions: Vec<usize>,
    /// The id of each [special](Pruning::special_terms).
    pub ids: Vec<i32>,
}

impl LeftoverCounts {
    pub fn merge(&mut self, other: &Self) {
        self.specials.resize(other.specials.len(), 0);
        self.specials.iter_mut().zip(&other.specials).for_each(|(count, other)| *count += other);
        self.pruned_tokens += other.pruned_tokens;
        self.highest = self.highest.max(other.highest);
    }
}

/// Returns the key that orders a vocabulary: count descending, then bytes.
pub(super) fn order_key<'a>(word: &Word<'a>) -> (Reverse<u64>, &'a [u8]) {
    (Reverse(word.count), word.bytes)
}

/// Packs a prefix of the word's [`order_key`] (the count and the first 8 bytes) above its 32-bit
/// provisional id. The prefix decides most comparisons, and is small because every word may need
/// one.
pub(super) fn sort_key(word: &Word) -> u128 {
    let prefix = word
        .bytes
        .first_chunk()
        .copied()
        .unwrap_or_else(|| std::array::from_fn(|i| word.bytes.get(i).copied().unwrap_or(0)));
    // Words whose counts do not fit in 32 bits all tie, and sort first.
    let start = match u32::try_from(word.count + 1) {
        Ok(count) => {
            u128::from(count.wrapping_neg()) << 64 | u128::from(u64::from_be_bytes(prefix))
        }
        Err(_) => 0,
    };
    start << 32 | u128::from(word.provisional)
}

/// Returns the final id of the ordinary word at `rank`, skipping the ids of the specials at
/// `positions`.
#[inline]
pub(super) fn id_of_rank(rank: usize, positions: &[usize]) -> i32 {
    (rank + positions.iter().filter(|&&position| position <= rank).count()) as i32
}

impl Pruning {
    pub fn for_words(config: &VocabConfig) -> Self {
        Self {
            min_count: config.min_count,
            max_words: config.max_words,
            specials: config.specials.clone(),
            count_markers: config.count_markers,
            drops_unknown: config.drops_unknown,
            prunes_spaced_words: config.prunes_spaced_words,
            is_tag_table: false,
            tree: config.tree,
        }
    }

    pub fn for_tags() -> Self {
        let specials = TAG_SPECIALS.map(|(role, term)| (role, term.into())).into();
        Self { specials, is_tag_table: true, ..Self::for_words(&VocabConfig::default()) }
    }

    /// Builds the vocabulary and its recoder when all word counts are in memory. `rows` is the
    /// number of rows counted.
    pub fn apply(&self, word_counts: WordCounts, rows: u64) -> Result<(Vocabulary, Recoder)> {
        let (order, leftover) = self.kept_words(&word_counts);
        let words_before = |marker: &Word| {
            Ok(order.partition_point(|&id| order_key(&word_counts.word(id)) < order_key(marker)))
        };
        let PlacedSpecials { list, positions, ids } =
            self.place_specials(&leftover, order.len(), rows, words_before)?;
        let mut final_ids = vec![
            id_for_unknown_words(&list, self.drops_unknown);
            word_counts.absent_id() as usize + 1
        ];
        for (rank, &word) in order.iter().enumerate() {
            final_ids[word as usize] = id_of_rank(rank, &positions);
        }
        for (term, id) in self.special_terms().into_iter().zip(ids) {
            final_ids[word_counts.get(term).provisional as usize] = id;
        }
        let vocabulary = Vocabulary::new(KeptWords::InMemory(order, word_counts), list, positions);
        Ok((vocabulary.with_tree(self.tree)?, Recoder { final_ids }))
    }

    /// Returns the distinct special terms, and for a table of tags the empty tag. Roles that share
    /// a term share its entry.
    pub(super) fn special_terms(&self) -> Vec<&[u8]> {
        let mut terms = Vec::new();
        for term in self.specials.iter().map(|(_, term)| term.as_bytes()) {
            if !terms.contains(&term) {
                terms.push(term);
            }
        }
        terms.extend(self.is_tag_table.then_some(&b""[..]));
        terms
    }

    /// Assigns ids to the specials in a vocabulary of `words` ordinary words. Specials go last,
    /// except counted start and end markers, which are ranked by count: `words_before` gives their
    /// positions.
    pub(super) fn place_specials(
        &self,
        leftover: &LeftoverCounts,
        words: usize,
        rows: u64,
        words_before: impl Fn(&Word) -> Result<usize>,
    ) -> Result<PlacedSpecials> {
        if words == 0 && !self.is_tag_table {
            return Err(self.no_words_error(leftover.highest));
        }
        let mut ranked = Vec::new();
        let mut last = Vec::new();
        let terms = self.special_terms().into_iter().zip(&leftover.specials);
        for (provisional, (bytes, &count)) in (0..).zip(terms) {
            let mut special = Word { bytes, count, provisional };
            let mut group = &mut last;
            for role in self.roles_of(bytes) {
                if role == Role::Unk && !self.drops_unknown {
                    special.count += leftover.pruned_tokens;
                } else if matches!(role, Role::Start | Role::End) && self.count_markers {
                    special.count += rows;
                    group = &mut ranked;
                }
            }
            group.push(special);
        }
        ranked.sort_by_key(order_key);
        let positions = ranked.iter().map(words_before).chain(last.iter().map(|_| Ok(words)));
        let positions = positions.collect::<Result<Vec<_>>>()?;
        let mut list = TermList::default();
        let mut ids = vec![0; positions.len()];
        for (specials_before, (special, position)) in
            ranked.iter().chain(&last).zip(&positions).enumerate()
        {
            let id = (position + specials_before) as i32;
            ids[special.provisional as usize] = id;
            list.push(special.bytes, special.count);
            list.specials.extend(self.roles_of(special.bytes).map(|role| (role, id)));
        }
        Ok(PlacedSpecials { list, positions, ids })
    }

    /// Returns the provisional ids of the words that survive pruning, in vocabulary order, and the
    /// counts of everything else.
    pub(super) fn kept_words(&self, word_counts: &WordCounts) -> (Vec<u32>, LeftoverCounts) {
        let specials = Vec::from_iter(self.special_terms().into_iter().map(|t| word_counts.get(t)));
        let is_ordinary =
            |word: &Word| specials.iter().all(|special| special.provisional != word.provisional);
        let all = Mutex::new((Vec::new(), LeftoverCounts::default()));
        word_counts.partitions().for_each(|words| {
            let mut kept = Vec::new();
            let mut leftover = LeftoverCounts::default();
            for word in words.filter(is_ordinary) {
                if word.count >= self.min_count && self.is_eligible(word.bytes) {
                    kept.push(sort_key(&word));
                } else {
                    leftover.pruned_tokens += word.count;
                    leftover.highest = leftover.highest.max(word.count);
                }
            }
            let mut all = lock(&all);
            all.0.append(&mut kept);
            all.1.merge(&leftover);
        });
        let (mut keys, mut leftover) = std::mem::take(&mut *lock(&all));
        keys.par_sort_unstable();
        keys.par_chunk_by_mut(|a, b| a >> 32 == b >> 32).filter(|ties| ties.len() > 1).for_each(
            |ties| {
                ties.par_sort_unstable_by_key(|&key| order_key(&word_counts.word(key as u32)));
            },
        );
        let order = Vec::from_iter(keys.iter().take(self.max_words).map(|&key| key as u32));
        let surplus = keys[order.len()..].par_iter().map(|&key| word_counts.word(key as u32).count);
        leftover.pruned_tokens += surplus.sum::<u64>();
        leftover.specials = specials.iter().map(|special| special.count).collect();
        (order, leftover)
    }

    fn is_eligible(&self, word: &[u8]) -> bool {
        !(word.is_empty() || self.prunes_spaced_words && word.contains(&b' '))
    }

    fn roles_of(&self, term: &[u8]) -> impl Iterator<Item = Role> {
        let specials = self.specials.iter().filter(move |(_, other)| other.as_bytes() == term);
        specials.map(|(role, _)| *role)
    }

    fn no_words_error(&self, highest_count: u64) -> Error {
        Error::corpus(match highest_count {
            0 => "there are no words to count: the counted splits are empty or blank, or lose all \
                  their text to --normalize. Check the inputs and --count-splits"
                .into(),
            highest if highest >= self.min_count => {
                "no word is left: the most frequent ones are empty, or contain a space under \
                 --spaced-words unk. Check that option and --normalize"
                    .into()
            }
            highest => format!(
                "no word is left: none is seen {} times, and the highest count is {highest}. \
                 Lower --min-count",
                self.min_count
            ),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sort_keys_never_contradict_ranks() {
        let counts = [1, 2, (1 << 32) - 2, (1 << 32) - 1, 1 << 32, 1 << 40];
        let terms = ["a", "ab", "abcdefgh", "abcdefghi", "b", "é"];
        let word =
            |count, term: &'static str| Word { bytes: term.as_bytes(), count, provisional: 0 };
        let mut words: Vec<_> =
            counts.iter().flat_map(|&n| terms.map(|term| word(n, term))).collect();
        words.sort_by_key(order_key);
        assert!(words.iter().map(sort_key).is_sorted());
    }
}
