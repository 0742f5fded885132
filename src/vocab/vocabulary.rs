//! A finished vocabulary: the terms of one table, in id order, with their counts.

use std::collections::{BTreeMap, BTreeSet};

use shardc_reader::Role;

use super::counter::WordCounts;
use super::merge::SortedRun;
use super::packed::Word;
use super::term_list::{Categories, TermList};
use super::tree::TreePaths;
use crate::error::Result;
use crate::options::Tree;

#[derive(Debug)]
pub(crate) struct Vocabulary {
    pub(super) words: KeptWords,
    /// The entries other than the counted `words`: the specials, or all entries of a fixed table or
    /// a table of tags.
    pub(super) list: TermList,
    /// For each entry of `list`, the number of `words` before it. Empty if `list` has all entries.
    pub(super) positions: Vec<usize>,
    /// For a table of tags, every tag in the text, with or without an id. For a fixed table that
    /// [needs a histogram](super::fixed::FixedVocab::needs_histogram), the specials that occur in
    /// rows.
    pub seen: BTreeSet<Vec<u8>>,
}

/// The counted words that survived pruning, in vocabulary order.
#[derive(Debug)]
pub(super) enum KeptWords {
    /// Provisional ids into the counts. The words are not copied, as they may fill the memory.
    InMemory(Vec<u32>, WordCounts),
    OnDisk(SortedRun),
}

impl From<TermList> for Vocabulary {
    fn from(list: TermList) -> Self {
        Self::new(KeptWords::InMemory(Vec::new(), WordCounts::default()), list, Vec::new())
    }
}

impl Vocabulary {
    pub(super) fn new(words: KeptWords, list: TermList, positions: Vec<usize>) -> Self {
        Self { words, list, positions, seen: BTreeSet::new() }
    }

    pub fn len(&self) -> usize {
        self.list.len()
            + match &self.words {
                KeptWords::InMemory(order, _) => order.len(),
                KeptWords::OnDisk(sorted_run) => sorted_run.words,
            }
    }

    pub fn specials(&self) -> &BTreeMap<Role, i32> {
        &self.list.specials
    }

    /// Returns the entries of a fixed table or a table of tags.
    pub fn term_list(&self) -> &TermList {
        &self.list
    }

    /// Builds `tree` from the counts, unless the vocabulary already has one.
    pub(super) fn with_tree(mut self, tree: Tree) -> Result<Self> {
        if tree != Tree::None && self.list.tree.is_none() {
            let mut counts = Vec::with_capacity(self.len());
            self.for_each(|_, count| {
                counts.push(count);
                Ok(())
            })?;
            self.list.tree = Some(TreePaths::build(&counts, tree)?);
        }
        Ok(self)
    }

    pub(super) fn into_list(self) -> Result<TermList> {
        let mut list = TermList::default().with_specials(self.specials().clone());
        self.for_each(|term, count| {
            list.push(term, count);
            Ok(())
        })?;
        Ok(list)
    }

    /// Returns the entries' categories, which may be set for a table of tags.
    pub fn categories_mut(&mut self) -> &mut Option<Categories> {
        &mut self.list.categories
    }

    /// Calls `visit` with each term and its count, in id order.
    pub(super) fn for_each(&self, mut visit: impl FnMut(&[u8], u64) -> Result<()>) -> Result<()> {
        let mut listed = self.list.iter();
        let mut positions = self.positions.iter().peekable();
        let mut rank = 0;
        let mut word = |word: Word| {
            while let Some((term, count)) = positions.next_if_eq(&&rank).and_then(|_| listed.next())
            {
                visit(term, count)?;
            }
            rank += 1;
            visit(word.bytes, word.count)
        };
        match &self.words {
            KeptWords::InMemory(order, word_counts) => order.chunks(256).try_for_each(|ids| {
                // Fetched together before any is used, so that the cache misses overlap.
                let words = Vec::from_iter(ids.iter().map(|&id| word_counts.word(id)));
                words.into_iter().try_for_each(&mut word)
            })?,
            KeptWords::OnDisk(sorted_run) => {
                sorted_run.pages().try_for_each(|page| page?.iter().try_for_each(&mut word))?;
            }
        }
        listed.try_for_each(|(term, count)| visit(term, count))
    }
}
