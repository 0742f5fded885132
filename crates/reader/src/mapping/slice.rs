//! A typed array in a mapped file that verifies values against their checksums before returning
//! them.

use std::ops::Range;
use std::ptr::NonNull;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use bytemuck::Pod;

use super::{CheckedFile, PrefetchMode};
use crate::format::layout::BLOCK_BYTES;

/// An array in a file, which it keeps mapped. Its bounds and alignment are checked once, on
/// creation.
#[derive(Debug)]
pub(crate) struct Slice<T> {
    values: NonNull<[T]>,
    /// The position of the first value in the file.
    start: usize,
    /// Whether all values are known to be verified. Reads then skip the file's bitmap of verified
    /// blocks.
    all_verified: AtomicBool,
    file: Arc<CheckedFile>,
}

// SAFETY: a `Slice` stands for a `&[T]`, an atomic and an `Arc<CheckedFile>`, which may be sent and
// shared.
unsafe impl<T: Sync> Send for Slice<T> {}
// SAFETY: as for `Send`.
unsafe impl<T: Sync> Sync for Slice<T> {}

impl<T> Clone for Slice<T> {
    fn clone(&self) -> Self {
        let all_verified = self.file.is_verified(self.bytes(0..self.len())).into();
        Self { values: self.values, start: self.start, all_verified, file: self.file.clone() }
    }
}

impl<T: Pod> Slice<T> {
    /// Returns the array of `len` values at byte `start`, or `None` if that is out of bounds or
    /// misaligned.
    pub fn new(file: &Arc<CheckedFile>, start: usize, len: usize) -> Option<Self> {
        let bytes = file.unverified().get(start..)?.get(..len.checked_mul(size_of::<T>())?)?;
        let values: &[T] = bytemuck::try_cast_slice(bytes).ok()?;
        Some(Self {
            values: values.into(),
            start,
            all_verified: (len == 0).into(),
            file: file.clone(),
        })
    }

    /// Returns the value at `index`, or `None` if it is out of bounds or fails its checksum.
    #[inline(always)]
    pub fn item(&self, index: usize) -> Option<T> {
        self.get(index..index.wrapping_add(1))?.first().copied()
    }
}

impl<T> Slice<T> {
    #[inline(always)]
    pub fn len(&self) -> usize {
        self.values.len()
    }

    /// Returns all values without verifying them. A value must be verified before it reaches a
    /// caller of the crate.
    #[inline(always)]
    pub fn unverified(&self) -> &[T] {
        // SAFETY: the pointer was a valid `&[T]` into the mapping, which is read-only, never
        // moves, and lives as long as `self`.
        unsafe { self.values.as_ref() }
    }

    /// Returns the values in `range`, or `None` if they are out of bounds or fail their checksum.
    #[inline(always)]
    pub fn get(&self, range: Range<usize>) -> Option<&[T]> {
        let values = self.unverified().get(range.clone())?;
        (self.is_verified(range.clone()) || self.verify(range)).then_some(values)
    }

    /// Returns the values in `range` only if they have been verified already. Reads none of them.
    #[inline(always)]
    pub fn get_if_verified(&self, range: Range<usize>) -> Option<&[T]> {
        self.unverified().get(range.clone()).filter(|_| self.is_verified(range))
    }

    /// Returns the values from `start` to the end if all are verified, and otherwise to the end of
    /// that value's checksum block, which it verifies.
    #[inline(always)]
    pub fn get_from(&self, start: usize) -> Option<&[T]> {
        if self.all_verified() {
            return self.unverified().get(start..);
        }
        let room = BLOCK_BYTES - self.bytes(start..start).start % BLOCK_BYTES;
        self.get(start..self.len().min(start + room.div_ceil(size_of::<T>())))
    }

    /// Returns whether all values are known to be verified.
    #[inline(always)]
    pub fn all_verified(&self) -> bool {
        self.all_verified.load(Relaxed)
    }

    /// Refreshes `all_verified` from the file's bitmap, and returns it. Other slices of the file
    /// may have verified the remaining blocks.
    pub fn update_all_verified(&self) -> bool {
        if !self.all_verified() && self.file.is_verified(self.bytes(0..self.len())) {
            self.all_verified.store(true, Relaxed);
        }
        self.all_verified()
    }

    /// Prefetches the values in `range`, clamped to the array. In `Disk` mode, also prefetches
    /// their checksums.
    #[inline(always)]
    pub fn prefetch(&self, range: Range<usize>, mode: PrefetchMode) {
        let range = range.start..range.end.min(self.len());
        match mode {
            PrefetchMode::Cache => {
                self.unverified().get(range).into_iter().for_each(|values| mode.prefetch(values))
            }
            PrefetchMode::Disk => self.prefetch_from_disk(range),
        }
    }

    #[inline(never)]
    pub fn prefetch_from_disk(&self, range: Range<usize>) {
        if let Some(values) = self.unverified().get(range.clone()) {
            PrefetchMode::Disk.prefetch(values);
            self.file.prefetch_checksums(self.bytes(range));
        }
    }

    #[inline(always)]
    fn is_verified(&self, range: Range<usize>) -> bool {
        self.all_verified() || self.file.is_verified(self.bytes(range))
    }

    #[cold]
    fn verify(&self, range: Range<usize>) -> bool {
        let is_valid = self.file.check(self.bytes(range));
        self.update_all_verified();
        is_valid
    }

    /// Returns the file's byte range for the values in `range`.
    #[inline(always)]
    fn bytes(&self, range: Range<usize>) -> Range<usize> {
        self.start + range.start * size_of::<T>()..self.start + range.end * size_of::<T>()
    }
}
