//! A finished vocabulary: what `tables/vocab.parquet` holds.

use std::collections::BTreeMap;

use shardc_reader::format::manifest::VOCAB;
use shardc_reader::{Dataset, Role, Shard};

use super::lexicon::{Census, Word};
use crate::Result;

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

/// Terms whose spelling and count do not come from the text: specials, or an imported vocabulary.
#[derive(Clone, Debug, Default)]
pub(crate) struct TermList {
    text: Vec<u8>,
    /// The length and count of each term.
    entries: Vec<(usize, u64)>,
    /// The id of each role in the whole vocabulary.
    pub(super) specials: BTreeMap<Role, i32>,
}

impl Vocabulary {
    pub fn len(&self) -> usize {
        self.order.len()
    }

    pub fn specials(&self) -> &BTreeMap<Role, i32> {
        &self.list.specials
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

impl TermList {
    /// Copies the vocabulary of a dataset.
    pub fn of(dataset: &Dataset) -> Result<Self> {
        let vocab = dataset.vocab()?;
        let table = &dataset.manifest().tables[VOCAB];
        // Damage here would spread to the new dataset, under fresh checksums.
        let file = Shard::open(dataset.path(), &table.file, &table.columns)?;
        for group in 0..file.layout().row_groups.len() {
            file.check_row_group(group, &table.columns)?;
        }
        let mut list = Self { specials: table.specials.clone(), ..Self::default() };
        for id in (0..=i32::MAX).take(vocab.len()) {
            list.push(vocab.term(id)?.as_bytes(), vocab.count(id)?);
        }
        Ok(list)
    }

    pub(super) fn len(&self) -> usize {
        self.entries.len()
    }

    pub(super) fn push(&mut self, term: &[u8], count: u64) {
        self.text.extend_from_slice(term);
        self.entries.push((term.len(), count));
    }

    fn iter(&self) -> impl Iterator<Item = (&[u8], u64)> {
        let mut rest = &self.text[..];
        self.entries
            .iter()
            .filter_map(move |&(length, count)| Some((rest.split_off(..length)?, count)))
    }
}
