//! Statistics of a treebank's counted splits (`--count-splits`) beyond the word counts: the
//! categories (`upos`) that each tag (`xpos`) occurs with, and the characters of the words.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashSet};

use serde::{Deserialize, Serialize};

use crate::tokenize::Span;
use crate::util::{join_truncated, pluralize, quote_excerpt};
use crate::vocab::{Categories, TermList};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct TreebankStats {
    /// The categories of each tag, in order of first occurrence.
    categories: BTreeMap<String, Vec<String>>,
    /// The count of each character over all words, including words that get no id.
    chars: BTreeMap<char, u64>,
    /// The number of tokens that contain a space.
    pub(super) spaced_tokens: u64,
}

impl TreebankStats {
    pub fn merge(&mut self, later: Self) {
        for (tag, categories) in later.categories {
            let merged = self.categories.entry(tag).or_default();
            let new = Vec::from_iter(categories.into_iter().filter(|new| !merged.contains(new)));
            merged.extend(new);
        }
        later.chars.into_iter().for_each(|(c, count)| *self.chars.entry(c).or_default() += count);
        self.spaced_tokens += later.spaced_tokens;
    }

    /// Records the distinct (tag, category) pairs of a block's words. No pairs may have been
    /// recorded before.
    pub(super) fn add_tag_pairs<'a>(&mut self, words: impl Iterator<Item = (&'a str, &'a str)>) {
        let mut seen = HashSet::new();
        for (tag, category) in words.filter(|&pair| seen.insert(pair)) {
            self.categories.entry(tag.into()).or_default().push(category.into());
        }
    }

    /// Counts the characters of `text`, and the words that contain a space. The spans in `words`
    /// must cover all of `text`.
    pub(super) fn add_words(&mut self, text: &str, words: &[Span]) {
        // The Latin, Greek, Cyrillic, Hebrew and Arabic letters are all below U+0800.
        let mut common = [0; 0x800];
        for c in text.chars() {
            match common.get_mut(c as usize) {
                Some(count) => *count += 1,
                None => *self.chars.entry(c).or_default() += 1,
            }
        }
        for (c, &count) in ('\0'..).zip(&common).filter(|(_, count)| **count > 0) {
            *self.chars.entry(c).or_default() += count;
        }
        if common[usize::from(b' ')] > 0 {
            let is_spaced =
                |&&[start, end]: &&Span| text[start as usize..end as usize].contains(' ');
            self.spaced_tokens += words.iter().filter(is_spaced).count() as u64;
        }
    }

    /// Returns the table of characters, most frequent first, without the space.
    pub(super) fn char_table(&self) -> TermList {
        // The stable sort leaves ties in code point order, which is also UTF-8 byte order.
        let mut ranked = Vec::from_iter(self.chars.iter().filter(|(c, _)| **c != ' '));
        ranked.sort_by_key(|&(_, count)| Reverse(count));
        let mut chars = TermList::default();
        ranked.iter().for_each(|&(c, &count)| chars.push(c.to_string().as_bytes(), count));
        chars
    }

    /// Returns the first category of each tag, and a note about the tags that have several.
    pub(super) fn first_categories(&self) -> (Categories, Option<String>) {
        let mut firsts = Categories::new();
        let mut conflicts = Vec::new();
        for (tag, categories) in &self.categories {
            firsts.extend(categories.first().map(|first| (tag.clone().into(), first.clone())));
            if categories.len() > 1 {
                let [tag, all] =
                    [quoted_field(tag), join_truncated(categories.iter().map(|c| quoted_field(c)))];
                conflicts.push(format!("{tag} ({all})"));
            }
        }
        let note = (!conflicts.is_empty()).then(|| {
            format!(
                "{} with more than one category: {}. The column upos keeps each word's category, \
                 but the table xpos lists only the first for each tag",
                pluralize(conflicts.len() as u64, "tag"),
                join_truncated(conflicts)
            )
        });
        (firsts, note)
    }
}

/// Quotes a field as the treebank writes it, with `_` for an empty one.
fn quoted_field(field: &str) -> String {
    quote_excerpt(if field.is_empty() { "_" } else { field })
}
