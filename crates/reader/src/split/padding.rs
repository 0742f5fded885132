//! Padding that rows hold as they are stored, as a tokenizer with `padding="max_length"` leaves it.

use std::ops::Range;

use super::Split;
use crate::format::manifest::{Manifest, VOCAB};
use crate::{Ids, Result, Role};

/// The id with which another program has padded rows, on either side.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Padding {
    id: i32,
    /// Whether that id is the end marker too. One of each run of it then belongs to the row.
    is_end_marker: bool,
    /// The start and end markers, if that id is also the unknown token or the start marker. A run of it
    /// is then padding only outside those markers.
    only_outside: Option<[Option<i32>; 2]>,
}

impl Padding {
    /// Users pad with the end marker where a model has no pad token. `None` if it has neither.
    pub(super) fn of(manifest: &Manifest) -> Option<Self> {
        let specials = &manifest.tables.get(VOCAB)?.specials;
        let id = *specials.get(&Role::Pad).or(specials.get(&Role::End))?;
        let has_role = |role| specials.get(&role) == Some(&id);
        let is_end_marker = has_role(Role::End);
        let is_content = !is_end_marker && (has_role(Role::Unk) || has_role(Role::Start));
        let markers = [Role::Start, Role::End].map(|role| specials.get(&role).copied());
        Some(Self { id, is_end_marker, only_outside: is_content.then_some(markers) })
    }

    /// The steps of a row that are not padding.
    pub fn content(self, ids: Ids) -> Range<usize> {
        let end = ids.len() - self.run(ids.iter().rev(), 1);
        self.run(ids.iter().take(end), 0)..end
    }

    /// How many of the first `ids` are padding. `side` is 0 at a row's start, and 1 at its end.
    fn run(self, mut ids: impl Iterator<Item = i32> + Clone, side: usize) -> usize {
        let run = ids.clone().take_while(|&id| id == self.id).count();
        match self.only_outside {
            Some(markers) if markers[side].is_none() || ids.nth(run) != markers[side] => 0,
            _ => run.saturating_sub(self.is_end_marker.into()),
        }
    }
}

impl Split {
    /// The padding of its rows, if they hold any.
    pub(crate) fn stored_padding(&self) -> Result<Option<Padding>> {
        let Some(ids) = self.schema().ids else { return Ok(None) };
        let has_padding = self.described_columns()?[ids].markers.padding;
        Ok(Padding::of(&self.schema().manifest).filter(|_| has_padding))
    }

    /// The steps of `row` without its `padding`. Only with padding does this read the ids.
    #[inline]
    pub(crate) fn content(&self, row: usize, padding: Option<Padding>) -> Result<Range<usize>> {
        Ok(match padding {
            Some(padding) => padding.content(self.ids(row)?),
            None => 0..self.ids_len(row)?,
        })
    }
}
