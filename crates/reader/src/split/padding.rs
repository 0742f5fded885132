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
}

impl Padding {
    /// `None` if padding cannot be told from words. Users pad with the end marker where a model has no
    /// pad token.
    pub(super) fn of(manifest: &Manifest) -> Option<Self> {
        let specials = &manifest.tables.get(VOCAB)?.specials;
        let id = *specials.get(&Role::Pad).or(specials.get(&Role::End))?;
        let has_role = |role| specials.get(&role) == Some(&id);
        let is_end_marker = has_role(Role::End);
        let is_content = !is_end_marker && (has_role(Role::Unk) || has_role(Role::Start));
        (!is_content).then_some(Self { id, is_end_marker })
    }

    /// The steps of a row that are not padding.
    pub fn content(self, ids: Ids) -> Range<usize> {
        let kept = usize::from(self.is_end_marker);
        let after = ids.iter().rev().take_while(|&id| id == self.id).count();
        let end = ids.len() - after.saturating_sub(kept);
        let before = ids.iter().take(end).take_while(|&id| id == self.id).count();
        before.saturating_sub(kept)..end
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
