//! Finds padding that is already in stored rows, such as a tokenizer with `padding="max_length"`
//! adds.

use std::ops::Range;

use super::Split;
use crate::Ids;
use crate::Result;
use crate::Role;
use crate::format::manifest::{Manifest, VOCAB};
use crate::part::Part;

/// The id that another program has padded rows with, on either side, and the rules for stripping
/// it.
#[derive(Clone, Copy, Debug)]
pub struct Padding {
    id: i32,
    /// Whether the pad id is also the end marker. One id of each run of padding then belongs to the
    /// row.
    is_end_marker: bool,
    /// The start and end markers, if the pad id is also the unknown token or the start marker. A
    /// run of the pad id then counts as padding only outside those markers.
    only_outside: Option<[Option<i32>; 2]>,
}

impl Padding {
    /// Uses the vocabulary's pad id, or else its end marker, which users pad with when a model has
    /// no pad token. Returns `None` if the vocabulary has neither.
    pub fn of(manifest: &Manifest) -> Option<Self> {
        let specials = &manifest.tables.get(VOCAB)?.specials;
        let id = *specials.get(&Role::Pad).or(specials.get(&Role::End))?;
        let has_role = |role| specials.get(&role) == Some(&id);
        let is_end_marker = has_role(Role::End);
        let is_content = !is_end_marker && (has_role(Role::Unk) || has_role(Role::Start));
        let markers = [Role::Start, Role::End].map(|role| specials.get(&role).copied());
        Some(Self { id, is_end_marker, only_outside: is_content.then_some(markers) })
    }

    /// Returns the range of `ids` that is not padding.
    pub fn content(self, ids: Ids) -> Range<usize> {
        let end = ids.len() - self.padding_len(ids.iter().rev(), 1);
        self.padding_len(ids.iter().take(end), 0)..end
    }

    /// Returns `ids` without their padding.
    pub fn strip(self, ids: Ids) -> Ids {
        ids.get(self.content(ids)).unwrap_or(ids)
    }

    /// Returns how many of the leading `ids` are padding. `side` is 0 at a row's start, and 1 at
    /// its end.
    fn padding_len(self, mut ids: impl Iterator<Item = i32> + Clone, side: usize) -> usize {
        let run = ids.clone().take_while(|&id| id == self.id).count();
        match self.only_outside {
            Some(markers) if markers[side].is_none() || ids.nth(run) != markers[side] => 0,
            _ => run.saturating_sub(self.is_end_marker.into()),
        }
    }
}

impl Split {
    /// Returns the padding of the split's stored rows, if they contain any.
    pub(crate) fn stored_padding(&self) -> Result<Option<Padding>> {
        let Some(ids) = self.schema().ids else { return Ok(None) };
        let has_padding = self.described_columns()?[ids].markers.padding;
        Ok(Padding::of(&self.schema().manifest).filter(|_| has_padding))
    }

    /// Returns the range of the ids of `row` that is not `padding`. Reads the ids only if `padding`
    /// is set.
    #[inline]
    pub(crate) fn content(&self, row: usize, padding: Option<Padding>) -> Result<Range<usize>> {
        Ok(match padding {
            Some(padding) => {
                self.with_shards(&Part::Whole, |split| Ok(padding.content(split.ids(row)?)))?
            }
            None => 0..self.ids_len(row)?,
        })
    }
}
