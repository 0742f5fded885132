//! A typed array in a mapped file, which lends out only values that have passed their check.

use std::ops::Range;
use std::ptr::NonNull;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use bytemuck::Pod;

use super::{Ahead, CheckedFile};
use crate::format::layout::BLOCK_BYTES;

/// An array in a file, which it keeps mapped. Its bounds and alignment are checked once, here.
#[derive(Debug)]
pub(crate) struct Slice<T> {
    values: NonNull<[T]>,
    /// The position of the first value in the file.
    start: usize,
    /// Set once all values have passed their check. A read then need not look at the file's bits.
    all_passed: AtomicBool,
    file: Arc<CheckedFile>,
}

// SAFETY: it stands for a `&[T]`, an atomic and an `Arc<CheckedFile>`, which may be sent and shared.
unsafe impl<T: Sync> Send for Slice<T> {}
// SAFETY: as for `Send`.
unsafe impl<T: Sync> Sync for Slice<T> {}

impl<T> Clone for Slice<T> {
    fn clone(&self) -> Self {
        let all_passed = self.file.has_passed(self.bytes(0..self.len())).into();
        Self { values: self.values, start: self.start, all_passed, file: self.file.clone() }
    }
}

impl<T: Pod> Slice<T> {
    /// `len` values from byte `start`, if the file has them there.
    pub fn new(file: &Arc<CheckedFile>, start: usize, len: usize) -> Option<Self> {
        let bytes = file.unchecked().get(start..)?.get(..len.checked_mul(size_of::<T>())?)?;
        let values: &[T] = bytemuck::try_cast_slice(bytes).ok()?;
        Some(Self {
            values: values.into(),
            start,
            all_passed: (len == 0).into(),
            file: file.clone(),
        })
    }

    /// The value at `index`. `None` if there is none, or it fails its check.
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

    /// All values, checked or not. A value may reach a caller of the crate only once it has passed its check.
    #[inline(always)]
    pub fn unchecked(&self) -> &[T] {
        // SAFETY: the pointer was a valid `&[T]` into the mapping, which is read-only, never
        // moves, and lives as long as `self`.
        unsafe { self.values.as_ref() }
    }

    /// The values in `range`. `None` if they are out of bounds, or fail their check.
    #[inline(always)]
    pub fn get(&self, range: Range<usize>) -> Option<&[T]> {
        let values = self.unchecked().get(range.clone())?;
        (self.has_passed(range.clone()) || self.check(range)).then_some(values)
    }

    /// The same, but this reads nothing: it also gives `None` if the values are not checked yet.
    #[inline(always)]
    pub fn get_if_passed(&self, range: Range<usize>) -> Option<&[T]> {
        self.unchecked().get(range.clone()).filter(|_| self.has_passed(range))
    }

    /// The values from `start` on: all, or at least those in the same block.
    #[inline(always)]
    pub fn get_from(&self, start: usize) -> Option<&[T]> {
        if self.all_passed() {
            return self.unchecked().get(start..);
        }
        let room = BLOCK_BYTES - self.bytes(start..start).start % BLOCK_BYTES;
        self.get(start..self.len().min(start + room.div_ceil(size_of::<T>())))
    }

    /// Whether every value is known to have passed its check.
    #[inline(always)]
    pub fn all_passed(&self) -> bool {
        self.all_passed.load(Relaxed)
    }

    /// The same, but this looks at the file's bits. Other slices of the file may have set the last ones.
    pub fn update_all_passed(&self) -> bool {
        if !self.all_passed() && self.file.has_passed(self.bytes(0..self.len())) {
            self.all_passed.store(true, Relaxed);
        }
        self.all_passed()
    }

    /// Asks for those values in `range` that exist. The disk is also asked for their checksums.
    #[inline(always)]
    pub fn ask(&self, range: Range<usize>, ahead: Ahead) {
        let range = range.start..range.end.min(self.len());
        match ahead {
            Ahead::Cache => {
                self.unchecked().get(range).into_iter().for_each(|values| ahead.ask(values))
            }
            Ahead::Disk => self.ask_disk(range),
        }
    }

    #[inline(never)]
    pub fn ask_disk(&self, range: Range<usize>) {
        if let Some(values) = self.unchecked().get(range.clone()) {
            Ahead::Disk.ask(values);
            self.file.ask_checksums(self.bytes(range));
        }
    }

    #[inline(always)]
    fn has_passed(&self, range: Range<usize>) -> bool {
        self.all_passed() || self.file.has_passed(self.bytes(range))
    }

    #[cold]
    fn check(&self, range: Range<usize>) -> bool {
        let is_valid = self.file.check(self.bytes(range));
        self.update_all_passed();
        is_valid
    }

    /// Where the values in `range` lie in the file.
    #[inline(always)]
    fn bytes(&self, range: Range<usize>) -> Range<usize> {
        self.start + range.start * size_of::<T>()..self.start + range.end * size_of::<T>()
    }
}
