//! Pads short rows of 32-bit ids with AVX2.
//!
//! A row is written whole, with no branch on its length, while later rows are prefetched. The
//! processor thus writes during its waits for memory, and mispredicts nothing.

use crate::Ids;

/// Proof that the processor has AVX2: only `detect` makes one.
#[derive(Clone, Copy, Debug)]
pub(crate) struct RowPadder(());

impl RowPadder {
    pub fn detect() -> Option<Self> {
        #[cfg(target_arch = "x86_64")]
        return is_x86_feature_detected!("avx2").then_some(Self(()));
        #[cfg(not(target_arch = "x86_64"))]
        None
    }

    /// Appends `rows` to `out`, each cut or padded to `width`. The rows need not be prefetched.
    #[allow(unused_variables, clippy::ptr_arg, reason = "other processors have no padder")]
    pub fn append<T: Copy + From<i32>>(
        self,
        rows: &[Ids],
        width: usize,
        pad: i32,
        out: &mut Vec<T>,
    ) {
        // SAFETY: `self` proves that the processor has AVX2.
        #[cfg(target_arch = "x86_64")]
        unsafe {
            avx2::append(rows, width, pad, out)
        };
    }
}

/// How much room past the last row [`RowPadder::append`] needs.
pub(crate) const SPARE_ROOM: usize = 16;

#[cfg(target_arch = "x86_64")]
mod avx2 {
    use std::arch::x86_64::*;
    use std::mem::MaybeUninit;

    use super::SPARE_ROOM;
    use crate::{Ids, prefetch};

    /// How many rows ahead of the one being written the ids are prefetched.
    const DISTANCE: usize = 32;
    /// The number of ids that are copied without a loop. What they overwrite of the next row is
    /// written again in its turn.
    const SHORT: usize = SPARE_ROOM;

    #[target_feature(enable = "avx2")]
    pub fn append<T: Copy + From<i32>>(rows: &[Ids], width: usize, pad: i32, out: &mut Vec<T>) {
        // A masked load fetches even the cache lines that it masks out.
        let prefetch_row = |row: &Ids| {
            if let Ids::I32(ids) = row {
                prefetch(ids.as_ptr());
                prefetch(ids.as_ptr().wrapping_add(SHORT - 1));
            }
        };
        rows.iter().take(DISTANCE).for_each(prefetch_row);
        let room = out.spare_capacity_mut();
        for (number, row) in rows.iter().enumerate() {
            rows.get(number + DISTANCE).into_iter().for_each(prefetch_row);
            let room = &mut room[number * width..];
            let ids = if let Ids::I32(ids) = row { ids } else { &[][..] };
            for start in [0, 8] {
                let count = _mm256_set1_epi32(ids.len().min(SHORT) as i32 - start as i32);
                let mask = _mm256_cmpgt_epi32(count, _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7));
                // SAFETY: the mask selects only items of `ids`, and the load touches no others.
                let loaded =
                    unsafe { _mm256_maskload_epi32(ids.as_ptr().wrapping_add(start), mask) };
                let padded: [i32; 8] =
                    bytemuck::cast(_mm256_blendv_epi8(_mm256_set1_epi32(pad), loaded, mask));
                room[start..start + 8]
                    .copy_from_slice(&padded.map(|id| MaybeUninit::new(id.into())));
            }
            for start in (SHORT..width).step_by(8) {
                room[start..start + 8].fill(MaybeUninit::new(pad.into()));
            }
            if row.len() > ids.len().min(SHORT) {
                // SAFETY: the two loops above have written these items.
                row.copy_to(unsafe { &mut *(&raw mut room[..width] as *mut [T]) });
            }
        }
        // SAFETY: each row has written its `width` items of the spare capacity.
        unsafe { out.set_len(out.len() + rows.len() * width) };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rows_of_every_length_and_type_are_cut_or_padded() {
        let Some(padder) = RowPadder::detect() else { return };
        let (wide, narrow) = (Vec::from_iter(1..50), Vec::from_iter(1..50));
        let rows =
            (0..40).flat_map(|length| [Ids::I32(&wide[..length]), Ids::U16(&narrow[..length])]);
        let rows = Vec::from_iter(rows);
        for width in [0, 1, 15, 16, 17, 24, 41] {
            let mut out = Vec::<i64>::with_capacity(rows.len() * width + SPARE_ROOM);
            padder.append(&rows, width, -7, &mut out);
            let padded = rows.iter().flat_map(|row| row.iter().chain([-7; 41]).take(width));
            assert_eq!(out, Vec::from_iter(padded.map(i64::from)));
        }
    }
}
