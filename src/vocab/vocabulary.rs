//! A finished vocabulary: what `tables/vocab.parquet` holds.

use std::collections::BTreeMap;

use shardc_reader::Role;

use super::lexicon::{Census, Word};
use super::{Paths, TermList};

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

impl Vocabulary {
    pub fn len(&self) -> usize {
        self.order.len()
    }

    pub fn specials(&self) -> &BTreeMap<Role, i32> {
        &self.list.specials
    }

    pub fn tree(&self) -> Option<&Paths> {
        self.list.tree.as_ref()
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
