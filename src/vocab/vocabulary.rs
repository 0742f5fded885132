//! A finished vocabulary: what a table of terms holds.

use std::collections::BTreeMap;

use shardc_reader::Role;

use super::lexicon::{Census, Word};
use super::{Categories, Paths, TermList};
use crate::{Result, Tree};

/// In place of a provisional id: the entry is the next of the term list.
pub(super) const LISTED: u32 = u32::MAX;

/// Counted words are not copied out of the census: there may be as many as memory holds.
#[derive(Debug)]
pub(crate) struct Vocabulary {
    /// For each id, its word's provisional id, or [`LISTED`].
    pub(super) order: Vec<u32>,
    pub(super) census: Census,
    pub(super) list: TermList,
}

impl From<TermList> for Vocabulary {
    /// One whose ids are not provisional, or that codes no column.
    fn from(list: TermList) -> Self {
        Self { order: vec![LISTED; list.len()], census: Census::default(), list }
    }
}

impl Vocabulary {
    pub fn len(&self) -> usize {
        self.order.len()
    }

    pub fn specials(&self) -> &BTreeMap<Role, i32> {
        &self.list.specials
    }

    /// With a tree over its counts, unless it has one.
    pub fn with_tree(mut self, tree: Tree) -> Result<Self> {
        if tree != Tree::None && self.list.tree.is_none() {
            let counts: Vec<u64> = self.entries().map(|(_, count)| count).collect();
            self.list.tree = Some(Paths::build(&counts, tree)?);
        }
        Ok(self)
    }

    /// Its entries' categories, which a table of tags may be given.
    pub fn categories(&mut self) -> &mut Option<Categories> {
        &mut self.list.categories
    }

    /// Every word of the text, in no order, with or without an id. Its count is 0 if only splits
    /// that are not counted have it.
    pub fn seen(&self) -> impl Iterator<Item = (&[u8], u64)> {
        self.census.words().map(|Word { bytes, count, .. }| (bytes, count))
    }

    /// Each term and its count, in the order of their ids.
    pub fn entries(&self) -> impl Iterator<Item = (&[u8], u64)> {
        let mut listed = self.list.iter();
        self.order.chunks(256).flat_map(move |ids| {
            let entry = |&id| match id {
                LISTED => listed.next(),
                _ => Some(self.census.word(id)).map(|Word { bytes, count, .. }| (bytes, count)),
            };
            // Fetched together before any is used, so that the waits for memory overlap.
            ids.iter().filter_map(entry).collect::<Vec<_>>()
        })
    }

    /// For each id, the provisional id that the text's occurrences of its term have.
    pub(super) fn provisional_ids(&self) -> impl Iterator<Item = u32> {
        let mut listed = self.list.iter().map(|(term, _)| self.census.get(term).provisional);
        self.order.iter().filter_map(move |&id| if id == LISTED { listed.next() } else { Some(id) })
    }
}
