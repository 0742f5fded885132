//! Builds a table of a few tags or classes. Each piece of the input numbers its own tags and
//! reports them all, and this module gives them final ids.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::counter::{WordCounter, WordCounts};
use super::packed::{PackedWords, Word};
use super::pruning::Pruning;
use super::recoder::{Recoder, id_for_unknown_words};
use super::term_list::TermList;
use super::vocabulary::Vocabulary;
use crate::error::Result;

/// Which tags a table has, and in what order.
#[derive(Debug)]
pub(crate) enum Tags {
    Counted,
    Listed(Box<TermList>),
    /// The given classes plus all others that any split has, in sorted order.
    Sorted(BTreeSet<String>),
}

/// The final id of each tag. A tag that the table lacks has the unknown id, or -1 if there is none.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct TagIds(BTreeMap<Vec<u8>, i32>);

impl Tags {
    /// Builds the table from the tags of each piece. `rows` is the number of rows counted.
    pub fn apply<'a>(
        &self,
        pieces: impl Iterator<Item = &'a PackedWords>,
        rows: u64,
    ) -> Result<(Vocabulary, TagIds)> {
        let mut counter = WordCounter::single(0);
        counter.add_counts(pieces.flat_map(PackedWords::iter).map(|tag| (tag.bytes, tag.count)))?;
        let word_counts = counter.finish();
        let seen =
            BTreeMap::from_iter(word_counts.words().map(|tag| (tag.bytes.to_vec(), tag.count)));
        let mut list = match self {
            Self::Counted => Pruning::for_tags().apply(word_counts, rows)?.0.into_list()?,
            Self::Listed(list) => TermList::clone(list),
            Self::Sorted(folders) => sorted_classes(folders, &word_counts),
        };

        let known = BTreeMap::from_iter(list.iter().map(|(tag, _)| tag).zip(0..));
        let id = |tag: &[u8]| known.get(tag).copied().unwrap_or(id_for_unknown_words(&list, false));
        let ids = TagIds(seen.keys().map(|tag| (tag.clone(), id(tag))).collect());
        if list.lacks_counts {
            let mut counts = vec![0; list.len()];
            for (&id, count) in ids.0.values().zip(seen.values()).filter(|(id, _)| **id >= 0) {
                counts[id as usize] += count;
            }
            list.set_counts(counts);
        }
        Ok((Vocabulary { seen: seen.into_keys().collect(), ..list.into() }, ids))
    }
}

impl TagIds {
    /// Returns only the ids of one piece's `tags`.
    pub fn subset(&self, tags: &PackedWords) -> Self {
        let known = tags.iter().filter_map(|tag| self.0.get_key_value(tag.bytes));
        Self(known.map(|(tag, &id)| (tag.clone(), id)).collect())
    }

    /// Returns the recoder for a piece whose [single](WordCounter::single) counter had `tags`, or
    /// `None` if one is missing here.
    pub fn recoder(&self, tags: &PackedWords) -> Option<Recoder> {
        let id = |Word { bytes, .. }| self.0.get(bytes).copied();
        Some(Recoder { final_ids: tags.iter().map(id).collect::<Option<_>>()? })
    }
}

/// Lists the classes in byte order. If all are numbers from fields, they are sorted by value, so
/// that the classes 0 to 11 keep those ids.
fn sorted_classes(folders: &BTreeSet<String>, word_counts: &WordCounts) -> TermList {
    let seen = word_counts.words().map(|word| word.bytes).filter(|class| !class.is_empty());
    let mut classes =
        Vec::from_iter(BTreeSet::from_iter(seen.chain(folders.iter().map(String::as_bytes))));
    // GLUE's test sets hide their labels as -1. But if the only other class is 1, then -1 is a real
    // class.
    let is_hidden = |word: Word| word.bytes == b"-1" && word.count == 0;
    if folders.is_empty() && word_counts.words().any(is_hidden) && classes != [&b"-1"[..], b"1"] {
        classes.retain(|class| class != b"-1");
    }
    let value =
        |class: &[u8]| str::from_utf8(class).ok()?.parse::<f64>().ok().filter(|n| n.is_finite());
    if folders.is_empty() && classes.iter().all(|class| value(class).is_some()) {
        classes.sort_by(|a, b| value(a).unwrap_or(0.0).total_cmp(&value(b).unwrap_or(0.0)));
    }
    TermList::from_classes(classes)
}
