//! A counted vocabulary: which words get an id, and in what order.

use std::cmp::{Ordering, Reverse};

use rayon::prelude::*;
use shardc_reader::Role;

use super::Vocabulary;
use super::lexicon::{Census, Word};
use crate::cells::Cells;
use crate::{Error, Oov, Options, Result};

#[derive(Debug)]
pub(super) struct Cut {
    min_count: u64,
    max_words: usize,
    specials: Vec<(Role, String)>,
    count_markers: bool,
    oov: Oov,
}

/// An entry of the vocabulary, before it has an id.
#[derive(Clone, Copy)]
struct Candidate {
    count: u64,
    /// The first bytes as a number, which settles most ties without a visit to the term.
    prefix: u64,
    start: usize,
    length: u32,
    /// `None` for a special that the text never spells.
    provisional: Option<u32>,
}

/// The candidates' terms, copied together so that sorting stays in the processor's cache.
#[derive(Default)]
struct Spellings(Vec<u8>);

impl Spellings {
    fn add(&mut self, term: &[u8], word: Option<Word>) -> Candidate {
        let start = self.0.len();
        self.0.extend_from_slice(term);
        let prefix = u64::from_be_bytes(std::array::from_fn(|i| term.get(i).copied().unwrap_or(0)));
        let (count, provisional) =
            (word.map_or(0, |w| w.count), word.map(|w| w.provisional as u32));
        Candidate { count, prefix, start, length: term.len() as u32, provisional }
    }

    fn of(&self, candidate: &Candidate) -> &[u8] {
        &self.0[candidate.start..][..candidate.length as usize]
    }

    /// By count descending, then by bytes.
    fn order(&self, a: &Candidate, b: &Candidate) -> Ordering {
        let rank = |candidate: &Candidate| (Reverse(candidate.count), candidate.prefix);
        rank(a).cmp(&rank(b)).then_with(|| self.of(a).cmp(self.of(b)))
    }
}

impl Cut {
    pub fn new(options: &Options) -> Self {
        Self {
            min_count: options.min_count.unwrap_or(1),
            max_words: options.max_words.map_or(usize::MAX, |n| n as usize),
            specials: options.specials.clone(),
            count_markers: options.count_markers == Some(true),
            oov: options.oov.unwrap_or_default(),
        }
    }

    /// The vocabulary, and the provisional id of each entry that the text holds.
    pub fn apply(&self, census: &Census, rows: u64) -> Result<(Vocabulary, Vec<Option<u32>>)> {
        let mut spellings = Spellings::default();
        let (mut entries, mut tokens) = (Vec::new(), 0);
        census.words().for_each(|word| {
            tokens += word.count;
            if word.count >= self.min_count && self.roles_of(word.bytes).next().is_none() {
                entries.push(spellings.add(word.bytes, Some(word)));
            }
        });
        if entries.is_empty() {
            return Err(self.no_words(census));
        }
        entries.par_sort_unstable_by(|a, b| spellings.order(a, b));
        entries.truncate(self.max_words);

        // Roles may share a term, and then share its entry.
        let mut specials: Vec<Candidate> = Vec::new();
        for term in self.specials.iter().map(|(_, term)| term.as_bytes()) {
            if specials.iter().all(|special| spellings.of(special) != term) {
                specials.push(spellings.add(term, census.get(term)));
            }
        }
        let others = tokens - entries.iter().chain(&specials).map(|entry| entry.count).sum::<u64>();
        let mut words = entries.len();
        for mut special in specials {
            let mut at = None;
            for role in self.roles_of(spellings.of(&special)) {
                if role == Role::Unk && self.oov == Oov::Unk {
                    special.count += others;
                } else if matches!(role, Role::Start | Role::End) && self.count_markers {
                    special.count += rows;
                    at = Some(
                        entries[..words].partition_point(|e| spellings.order(e, &special).is_lt()),
                    );
                }
            }
            words += usize::from(at.is_some());
            entries.insert(at.unwrap_or(entries.len()), special);
        }

        let id_of =
            |term: &str| entries.iter().rposition(|entry| spellings.of(entry) == term.as_bytes());
        let specials =
            self.specials.iter().filter_map(|(role, term)| Some((*role, id_of(term)? as i32)));
        let vocabulary = Vocabulary {
            terms: Cells::strings(entries.iter().map(|entry| spellings.of(entry))),
            counts: entries.iter().map(|entry| entry.count).collect(),
            specials: specials.collect(),
        };
        Ok((vocabulary, entries.iter().map(|entry| entry.provisional).collect()))
    }

    fn roles_of(&self, term: &[u8]) -> impl Iterator<Item = Role> {
        let specials = self.specials.iter().filter(move |(_, other)| other.as_bytes() == term);
        specials.map(|(role, _)| *role)
    }

    fn no_words(&self, census: &Census) -> Error {
        let words = census.words().filter(|word| self.roles_of(word.bytes).next().is_none());
        Error::corpus(match words.map(|word| word.count).max().unwrap_or(0) {
            0 => "there are no words to count: the counted splits are empty or blank, or lose all \
                  their text to --normalize. Check the inputs and --count-splits"
                .into(),
            highest => format!(
                "no word is left after the cut: none is seen {} times, and the highest count is \
                 {highest}. Lower --min-count",
                self.min_count
            ),
        })
    }
}
