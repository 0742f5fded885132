//! Turns provisional ids into final ones.

use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use shardc_reader::{Role, prefetch};

use super::term_list::TermList;
use crate::columns::GROUP_VALUES;

/// The id of a word that is dropped from its row, or of the class of a row that has none.
const NO_ID: i32 = -1;

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Recoder {
    /// The final id of each provisional id.
    pub(super) final_ids: Vec<i32>,
}

/// Returns the id for words that a table lacks: the unknown id among the specials of `list`, or
/// [`NO_ID`] if there is none or such words are dropped.
pub(super) fn id_for_unknown_words(list: &TermList, drops_unknown: bool) -> i32 {
    list.specials.get(&Role::Unk).copied().filter(|_| !drops_unknown).unwrap_or(NO_ID)
}

impl Recoder {
    pub fn bytes(&self) -> usize {
        size_of_val(&self.final_ids[..])
    }

    pub fn recode(&self, ids: &mut [i32]) {
        // Only a very long row makes more than one chunk.
        ids.par_chunks_mut(GROUP_VALUES).for_each(|ids| self.recode_serial(ids));
    }

    /// Recodes a list of tags that has `gap` wherever there is no tag. A tag without an id becomes a gap.
    pub fn recode_with_gaps(&self, ids: &mut [i32], gap: i32) {
        for id in ids {
            *id =
                self.final_ids.get(*id as usize).copied().filter(|&id| id != NO_ID).unwrap_or(gap);
        }
    }

    pub(super) fn recode_serial(&self, ids: &mut [i32]) {
        let final_ids = &self.final_ids[..];
        for i in 0..ids.len() {
            if let Some(&later) = ids.get(i + 128) {
                prefetch(final_ids.as_ptr().wrapping_add(later as usize));
            }
            ids[i] = final_ids[ids[i] as usize];
        }
    }
}

/// Removes the words without an id from rows with these `lengths`, and updates the lengths. Returns
/// how many were removed.
pub(crate) fn drop_missing(ids: &mut Vec<i32>, lengths: &mut [u32]) -> u64 {
    let mut read = 0;
    let mut written = 0;
    for length in lengths {
        let row_start = written;
        for at in read..read + *length as usize {
            let id = ids[at];
            ids[written] = id;
            written += usize::from(id != NO_ID);
        }
        read += *length as usize;
        *length = (written - row_start) as u32;
    }
    ids.truncate(written);
    (read - written) as u64
}
