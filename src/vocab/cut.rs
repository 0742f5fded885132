//! A counted vocabulary: which words get an id, and in what order.

use std::cmp::Reverse;
use std::sync::Mutex;

use rayon::prelude::*;
use shardc_reader::Role;

use super::lexicon::{Census, Word};
use super::vocabulary::LISTED;
use super::{TAG_SPECIALS, TermList};
use crate::memory::lock;
use crate::{Error, Oov, Options, Result, SpacedWords};

#[derive(Debug)]
pub(super) struct Cut {
    min_count: u64,
    max_words: usize,
    specials: Vec<(Role, String)>,
    count_markers: bool,
    oov: Oov,
    cuts_spaced_words: bool,
    /// A table of tags may have none. The empty tag is no unknown one, and comes last.
    is_of_tags: bool,
}

/// Ids go by count descending, then by bytes.
fn rank<'a>(word: &Word<'a>) -> (Reverse<u64>, &'a [u8]) {
    (Reverse(word.count), word.bytes)
}

/// The start of a word's rank, above its provisional id. Most comparisons need no more, and every
/// word may be kept, so it is small.
fn sort_key(word: &Word) -> u128 {
    let prefix = word
        .bytes
        .first_chunk()
        .copied()
        .unwrap_or_else(|| std::array::from_fn(|i| word.bytes.get(i).copied().unwrap_or(0)));
    // Words whose counts do not fit all tie, in front.
    let start = match u32::try_from(word.count + 1) {
        Ok(count) => {
            u128::from(count.wrapping_neg()) << 64 | u128::from(u64::from_be_bytes(prefix))
        }
        Err(_) => 0,
    };
    start << 32 | u128::from(word.provisional)
}

impl Cut {
    pub fn of_words(options: &Options) -> Self {
        Self {
            min_count: options.min_count.unwrap_or(1),
            max_words: options.max_words.map_or(usize::MAX, |n| n as usize),
            specials: options.specials.clone(),
            count_markers: options.count_markers == Some(true),
            oov: options.oov.unwrap_or_default(),
            cuts_spaced_words: options.spaced_words == Some(SpacedWords::Unk),
            is_of_tags: false,
        }
    }

    pub fn of_tags() -> Self {
        let specials = TAG_SPECIALS.map(|(role, term)| (role, term.into())).into();
        Self { specials, is_of_tags: true, ..Self::of_words(&Options::new()) }
    }

    /// The order of the vocabulary, and its specials. `rows` is the number of rows counted.
    pub fn apply(&self, census: &Census, rows: u64) -> Result<(Vec<u32>, TermList)> {
        // Roles may share a term, and then share its entry.
        let mut specials: Vec<Word> = Vec::new();
        for term in self.specials.iter().map(|(_, term)| term.as_bytes()) {
            if specials.iter().all(|special| special.bytes != term) {
                specials.push(census.get(term));
            }
        }
        specials.extend(self.is_of_tags.then(|| census.get(b"")));
        let (mut order, cut_tokens) = self.kept_words(census, &specials)?;
        let (mut ranked, mut last) = (Vec::new(), Vec::new());
        for mut special in specials {
            let mut group = &mut last;
            for role in self.roles_of(special.bytes) {
                if role == Role::Unk && self.oov == Oov::Unk {
                    special.count += cut_tokens;
                } else if matches!(role, Role::Start | Role::End) && self.count_markers {
                    special.count += rows;
                    group = &mut ranked;
                }
            }
            group.push(special);
        }
        ranked.sort_by_key(rank);
        let words_before =
            |marker: &Word| order.partition_point(|&id| rank(&census.word(id)) < rank(marker));
        let places: Vec<_> =
            ranked.iter().map(words_before).chain(last.iter().map(|_| order.len())).collect();
        let mut list = TermList::default();
        for (earlier, (special, place)) in ranked.iter().chain(&last).zip(places).enumerate() {
            let id = place + earlier;
            order.insert(id, LISTED);
            list.push(special.bytes, special.count);
            list.specials.extend(self.roles_of(special.bytes).map(|role| (role, id as i32)));
        }
        Ok((order, list))
    }

    /// The provisional ids of the words that pass the cut, in order; and the others' total count.
    fn kept_words(&self, census: &Census, specials: &[Word]) -> Result<(Vec<u32>, u64)> {
        let is_ordinary =
            |word: &Word| specials.iter().all(|special| special.provisional != word.provisional);
        let keys = Mutex::new(Vec::new());
        let tokens = census.partitions().map(|words| {
            let (mut kept, mut tokens) = (Vec::new(), 0);
            for word in words.filter(is_ordinary) {
                if word.count >= self.min_count && self.admits(word.bytes) {
                    kept.push(sort_key(&word));
                } else {
                    tokens += word.count;
                }
            }
            lock(&keys).append(&mut kept);
            tokens
        });
        let rare: u64 = tokens.sum();
        let mut keys = std::mem::take(&mut *lock(&keys));
        if keys.is_empty() && !self.is_of_tags {
            let words = census.partitions().flatten_iter().filter(is_ordinary);
            return Err(self.no_words(words.map(|word| word.count).max().unwrap_or(0)));
        }
        keys.par_sort_unstable();
        keys.par_chunk_by_mut(|a, b| a >> 32 == b >> 32).filter(|ties| ties.len() > 1).for_each(
            |ties| {
                ties.par_sort_unstable_by_key(|&key| rank(&census.word(key as u32)));
            },
        );
        let mut order = Vec::with_capacity(keys.len().min(self.max_words) + self.specials.len());
        order.extend(keys.iter().take(self.max_words).map(|&key| key as u32));
        let surplus = keys[order.len()..].par_iter().map(|&key| census.word(key as u32).count);
        Ok((order, rare + surplus.sum::<u64>()))
    }

    fn admits(&self, word: &[u8]) -> bool {
        !(word.is_empty() || self.cuts_spaced_words && word.contains(&b' '))
    }

    fn roles_of(&self, term: &[u8]) -> impl Iterator<Item = Role> {
        let specials = self.specials.iter().filter(move |(_, other)| other.as_bytes() == term);
        specials.map(|(role, _)| *role)
    }

    fn no_words(&self, highest_count: u64) -> Error {
        Error::corpus(match highest_count {
            0 => "there are no words to count: the counted splits are empty or blank, or lose all \
                  their text to --normalize. Check the inputs and --count-splits"
                .into(),
            highest if highest >= self.min_count => {
                "no word is left: the commonest are empty, or hold a space under --spaced-words unk. \
                 Check that flag and --normalize"
                    .into()
            }
            highest => format!(
                "no word is left after the cut: none is seen {} times, and the highest count is \
                 {highest}. Lower --min-count",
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
        words.sort_by_key(rank);
        assert!(words.iter().map(sort_key).is_sorted());
    }
}
