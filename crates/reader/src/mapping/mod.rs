//! Memory mapping, and pointers into it: the crate's only `unsafe`.

#![allow(unsafe_code)]

mod ahead;
mod lists;
mod shortcuts;

use std::fs::{self, File};
use std::ops::Deref;
use std::path::Path;
use std::ptr::NonNull;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};

use bytemuck::Pod;
use memmap2::Mmap;

use crate::{Error, Result, once};
pub use ahead::{Ahead, Gauge, prefetch};
pub(crate) use lists::{ListValues, Lists, Offsets};
pub(crate) use shortcuts::Shortcuts;

/// The mappings that this crate holds, in the whole process.
static LIVE: AtomicUsize = AtomicUsize::new(0);

/// Three quarters of the system's limit: at the limit itself, allocation and new threads fail too.
fn limit() -> usize {
    static LIMIT: OnceLock<usize> = OnceLock::new();
    *once::get_or_make(&LIMIT, || {
        let setting = fs::read_to_string("/proc/sys/vm/max_map_count").ok();
        setting.and_then(|text| text.trim().parse().ok()).unwrap_or(65_530_usize) / 4 * 3
    })
}

/// A whole file, mapped read-only. It holds no descriptor.
#[derive(Debug)]
pub(crate) struct Mapping(Mmap);

impl Mapping {
    pub(crate) fn new(file: &File, path: &Path) -> Result<Self> {
        if LIVE.load(Ordering::Relaxed) >= limit() {
            return Err(Error::TooManyShards { path: path.into(), limit: limit() });
        }
        // SAFETY: a mapping is sound while nobody writes to the file or truncates it. Files of a
        // dataset are written once, under another name, and are only ever renamed or unlinked
        // afterwards, neither of which affects a mapping. The crate's front page asks the same of
        // other programs, for those files and for the archives of an index-only dataset.
        let map = unsafe { Mmap::map(file) }.map_err(|error| Error::io(path, error))?;
        LIVE.fetch_add(1, Ordering::Relaxed);
        Ok(Self(map))
    }

    #[inline]
    pub(crate) fn bytes(&self) -> &[u8] {
        &self.0
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        LIVE.fetch_sub(1, Ordering::Relaxed);
    }
}

/// An array in a mapping, which it keeps alive. Its bounds and alignment are checked once, here.
#[derive(Clone, Debug)]
pub(crate) struct Slice<T> {
    values: NonNull<[T]>,
    _mapping: Arc<Mapping>,
}

// SAFETY: it stands for a `&[T]` and an `Arc<Mapping>`, both of which may be sent and shared.
unsafe impl<T: Sync> Send for Slice<T> {}
// SAFETY: as above.
unsafe impl<T: Sync> Sync for Slice<T> {}

impl<T: Pod> Slice<T> {
    /// `len` values from byte `start`, if the mapping has them there.
    pub(crate) fn new(mapping: &Arc<Mapping>, start: usize, len: usize) -> Option<Self> {
        let bytes = mapping.bytes().get(start..)?.get(..len.checked_mul(size_of::<T>())?)?;
        let values: &[T] = bytemuck::try_cast_slice(bytes).ok()?;
        Some(Self { values: values.into(), _mapping: mapping.clone() })
    }
}

impl<T> Deref for Slice<T> {
    type Target = [T];

    #[inline(always)]
    fn deref(&self) -> &[T] {
        // SAFETY: the pointer was a valid `&[T]` into the mapping, which is read-only, never
        // moves, and lives as long as `self`.
        unsafe { self.values.as_ref() }
    }
}
