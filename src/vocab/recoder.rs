//! Turns provisional ids into final ones.

use rayon::prelude::*;
use shardc_reader::prefetch;

use crate::cells::{Cells, GROUP_VALUES, Values};

/// Stands for a word that is left out of its row, or for the class of a row that has none.
pub(super) const NO_ID: i32 = -1;

#[derive(Debug)]
pub(crate) struct Recoder {
    /// By provisional id.
    pub(super) final_ids: Vec<i32>,
    pub(super) drops: bool,
}

impl Recoder {
    /// Recodes a column in place, and returns how many ids it has left out.
    pub fn recode(&self, cells: &mut Cells) -> u64 {
        let Cells { values: Values::Int32(ids), lengths, .. } = cells else {
            unreachable!("a coded column holds int32");
        };
        // Only a very long row makes more than one chunk.
        ids.par_chunks_mut(GROUP_VALUES).for_each(|ids| self.map(ids));
        let before = ids.len();
        if self.drops {
            compact(ids, lengths);
        }
        (before - ids.len()) as u64
    }

    fn map(&self, ids: &mut [i32]) {
        let final_ids = &self.final_ids[..];
        for i in 0..ids.len() {
            if let Some(&later) = ids.get(i + 128) {
                prefetch(final_ids.as_ptr().wrapping_add(later as usize));
            }
            ids[i] = final_ids[ids[i] as usize];
        }
    }
}

fn compact(ids: &mut Vec<i32>, lengths: &mut [u32]) {
    let (mut read, mut written) = (0, 0);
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
}
