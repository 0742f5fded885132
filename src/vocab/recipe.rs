//! Which words get an id, and in what order.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use rayon::prelude::*;
use shardc_reader::Role;

use super::lexicon::{Census, Word};
use super::recoder::DROPPED;
use super::{Recoder, Vocabulary};
use crate::cells::Cells;
use crate::{Error, Oov, Options, Result};

#[derive(Debug)]
pub(crate) struct Recipe {
    terms: Terms,
    oov: Oov,
}

#[derive(Debug)]
enum Terms {
    Counted(Cut),
    Imported(Vocabulary),
}

#[derive(Debug)]
struct Cut {
    min_count: u64,
    max_words: usize,
    specials: Vec<(Role, String)>,
    count_markers: bool,
}

/// A word, and its place in the order of ids: by count descending, then by bytes.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Ranked<'a> {
    count: Reverse<u64>,
    /// The first bytes as a number, which settles most ties without a visit to the word.
    prefix: u64,
    bytes: &'a [u8],
    provisional: Option<u32>,
}

impl<'a> Ranked<'a> {
    fn new(bytes: &'a [u8], count: u64, provisional: Option<usize>) -> Self {
        let mut prefix = [0; 8];
        prefix.iter_mut().zip(bytes).for_each(|(to, from)| *to = *from);
        let provisional = provisional.map(|id| id as u32);
        Self { count: Reverse(count), prefix: u64::from_be_bytes(prefix), bytes, provisional }
    }
}

impl Recipe {
    /// The recipe of resolved options. `imported` is the vocabulary behind `--vocab`.
    pub fn new(options: &Options, imported: Option<Vocabulary>) -> Result<Self> {
        let oov = options.oov.unwrap_or_default();
        let terms = match imported {
            Some(vocabulary)
                if oov == Oov::Unk && !vocabulary.specials.contains_key(&Role::Unk) =>
            {
                return Err(Error::usage(
                    "the --vocab has no id for unknown words. Use --oov drop",
                ));
            }
            Some(vocabulary) => Terms::Imported(vocabulary),
            None => Terms::Counted(Cut {
                min_count: options.min_count.unwrap_or(1),
                max_words: options.max_words.map_or(usize::MAX, |n| n as usize),
                specials: options.specials.clone(),
                count_markers: options.count_markers == Some(true),
            }),
        };
        Ok(Self { terms, oov })
    }

    /// `rows` is the number of rows in which the census counted.
    pub fn apply(&self, census: &Census, rows: u64) -> Result<(Vocabulary, Recoder)> {
        let (vocabulary, provisional_ids) = match &self.terms {
            Terms::Counted(cut) => cut.apply(census, rows, self.oov)?,
            Terms::Imported(vocabulary) => {
                let find = |span| census.get(&vocabulary.terms.values.bytes()[span]);
                let words = vocabulary.terms.spans().map(find);
                (vocabulary.clone(), words.map(|word| Some(word?.provisional as u32)).collect())
            }
        };
        let unknown = vocabulary.specials.get(&Role::Unk).copied();
        let others = unknown.filter(|_| self.oov == Oov::Unk).unwrap_or(DROPPED);
        let mut final_ids = vec![others; census.id_limit()];
        for (id, provisional) in provisional_ids.into_iter().enumerate() {
            if let Some(provisional) = provisional {
                final_ids[provisional as usize] = id as i32;
            }
        }
        Ok((vocabulary, Recoder { final_ids, unknown, drops: others == DROPPED }))
    }
}

impl Cut {
    /// The vocabulary, and the provisional id of each entry that the text holds.
    fn apply(
        &self,
        census: &Census,
        rows: u64,
        oov: Oov,
    ) -> Result<(Vocabulary, Vec<Option<u32>>)> {
        let is_special =
            |word: &Word| self.specials.iter().any(|(_, term)| term.as_bytes() == word.bytes);
        let kept = census.words().filter(|word| word.count >= self.min_count && !is_special(word));
        let mut entries: Vec<_> =
            kept.map(|w| Ranked::new(w.bytes, w.count, Some(w.provisional))).collect();
        if entries.is_empty() {
            let commonest =
                census.words().filter(|word| !is_special(word)).map(|word| word.count).max();
            return Err(self.no_words(commonest.unwrap_or(0)));
        }
        entries.par_sort_unstable();
        entries.truncate(self.max_words);

        let spelled = census.words().map(|word| word.count).sum::<u64>();
        let mut specials = self.special_entries(census);
        let others =
            spelled - entries.iter().chain(&specials).map(|entry| entry.count.0).sum::<u64>();
        for entry in &mut specials {
            for role in self.roles_of(entry.bytes) {
                entry.count.0 += match role {
                    Role::Unk if oov == Oov::Unk => others,
                    Role::Start | Role::End if self.count_markers => rows,
                    _ => 0,
                };
            }
        }
        let is_marker = |entry: &Ranked| {
            self.roles_of(entry.bytes).any(|r| matches!(r, Role::Start | Role::End))
        };
        let (ranked, last): (Vec<_>, Vec<_>) =
            specials.into_iter().partition(|e| self.count_markers && is_marker(e));
        for marker in ranked {
            entries.insert(entries.partition_point(|entry| *entry < marker), marker);
        }
        entries.extend(last);

        let id_of = |term: &str| entries.iter().rposition(|entry| entry.bytes == term.as_bytes());
        let specials =
            self.specials.iter().filter_map(|(role, term)| Some((*role, id_of(term)? as i32)));
        let vocabulary = Vocabulary {
            terms: Cells::strings(entries.iter().map(|entry| entry.bytes)),
            counts: entries.iter().map(|entry| entry.count.0).collect(),
            specials: BTreeMap::from_iter(specials),
        };
        Ok((vocabulary, entries.iter().map(|entry| entry.provisional).collect()))
    }

    /// An entry for each special term, counted as often as the text spells it. Roles may share one.
    fn special_entries<'a>(&'a self, census: &Census) -> Vec<Ranked<'a>> {
        let mut entries: Vec<Ranked> = Vec::new();
        for term in self.specials.iter().map(|(_, term)| term.as_bytes()) {
            if entries.iter().all(|entry| entry.bytes != term) {
                let word = census.get(term);
                entries.push(Ranked::new(
                    term,
                    word.map_or(0, |w| w.count),
                    word.map(|w| w.provisional),
                ));
            }
        }
        entries
    }

    fn roles_of(&self, term: &[u8]) -> impl Iterator<Item = Role> {
        self.specials
            .iter()
            .filter(move |(_, other)| other.as_bytes() == term)
            .map(|(role, _)| *role)
    }

    fn no_words(&self, commonest: u64) -> Error {
        Error::corpus(match commonest {
            0 => "there are no words to count: the counted splits are empty or blank, or lose all \
                  their text to --normalize. Check the inputs and --count-splits"
                .into(),
            _ => format!(
                "no word is left after the cut: none is seen {} times, and the highest count is \
                 {commonest}. Lower --min-count",
                self.min_count
            ),
        })
    }
}
