//! Builds the column `mask` for the views that pad.

use crate::Batch;
use crate::Result;

pub(super) const MASK: &str = "mask";

/// Returns a mask of `width` columns in which row `i` starts with `lengths[i]` trues.
pub(super) fn mask(
    batch: &mut Batch,
    lengths: impl ExactSizeIterator<Item = usize>,
    width: usize,
) -> Result<Vec<bool>> {
    const SHORT: usize = 16;
    const PATTERN: [[bool; SHORT]; 2] = [[true; SHORT], [false; SHORT]];
    let mut mask = batch.filled(lengths.len(), width, false)?;
    for (row, length) in mask.chunks_exact_mut(width.max(1)).zip(lengths) {
        match row.first_chunk_mut::<SHORT>() {
            // Copy a sliding window of the pattern: a fixed-size copy has no branch to mispredict.
            Some(start) if length <= SHORT => {
                start.copy_from_slice(&PATTERN.as_flattened()[SHORT - length..][..SHORT]);
            }
            _ => row[..length].fill(true),
        }
    }
    Ok(mask)
}
