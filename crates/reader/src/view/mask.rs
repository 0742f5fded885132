//! The column `mask` of the views that pad.

use crate::{Batch, Result};

pub(super) const MASK: &str = "mask";

/// A mask whose rows start with `lengths` trues.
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
            // A window on the pattern. A copy of one size has no branch to guess.
            Some(start) if length <= SHORT => {
                start.copy_from_slice(&PATTERN.as_flattened()[SHORT - length..][..SHORT]);
            }
            _ => row[..length].fill(true),
        }
    }
    Ok(mask)
}
