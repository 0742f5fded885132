//! Memory-maps files and holds pointers into them. All of the crate's `unsafe` code is in this
//! module.

#![allow(unsafe_code)]

mod checked;
mod lists;
mod padding;
mod prefetch;
mod shortcuts;
mod slice;

use std::fs::{self, File};
use std::io;
use std::ops::Range;
use std::path::Path;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};

use memmap2::{Mmap, MmapMut};

use crate::Error;
use crate::Result;
use crate::once;

pub(crate) use lists::{ListValues, Lists, Offsets};
pub(crate) use padding::{RowPadder, SPARE_ROOM};
pub use prefetch::{DiskReadDetector, PrefetchMode, prefetch};
pub(crate) use shortcuts::Shortcuts;
pub(crate) use {checked::CheckedFile, slice::Slice};

/// The number of mappings that this crate holds, in the whole process.
static LIVE_MAPPINGS: AtomicUsize = AtomicUsize::new(0);

/// Returns the maximum number of mappings: three quarters of the system's limit, because at the
/// limit itself allocation and thread creation fail too.
fn limit() -> usize {
    static LIMIT: OnceLock<usize> = OnceLock::new();
    *once::get_or_init_racy(&LIMIT, || {
        let setting = fs::read_to_string("/proc/sys/vm/max_map_count").ok();
        setting.and_then(|text| text.trim().parse().ok()).unwrap_or(65_530_usize) / 4 * 3
    })
}

/// A whole file, mapped read-only. It keeps no file descriptor open.
#[derive(Debug)]
pub(crate) struct Mapping {
    map: Mmap,
    /// False if the bytes are in memory only.
    has_file: bool,
}

impl Mapping {
    pub(crate) fn new(file: &File, path: &Path) -> Result<Self> {
        // SAFETY: a mapping is sound while nobody writes to the file or truncates it. Files of a
        // dataset are written once, under another name, and are only ever renamed or unlinked
        // afterwards, neither of which affects a mapping. The crate's documentation requires the
        // same of other programs, for those files and for the archives of an index-only dataset.
        Self::counted(path, true, || unsafe { Mmap::map(file) })
    }

    /// Creates a mapping of `len` zeros, and copies `bytes` to its `ranges`. Only those take memory.
    pub(crate) fn of_ranges(
        len: usize,
        ranges: &[Range<usize>],
        mut bytes: &[u8],
        path: &Path,
    ) -> Result<Self> {
        Self::counted(path, false, || {
            let mut map = MmapMut::map_anon(len)?;
            #[cfg(target_os = "linux")]
            let _ = map.advise(memmap2::Advice::NoHugePage);
            for range in ranges {
                let pair = map.get_mut(range.clone()).zip(bytes.split_off(..range.len()));
                let (to, from) = pair.ok_or(io::ErrorKind::InvalidData)?;
                to.copy_from_slice(from);
            }
            map.make_read_only()
        })
    }

    fn counted(
        path: &Path,
        has_file: bool,
        map: impl FnOnce() -> io::Result<Mmap>,
    ) -> Result<Self> {
        if LIVE_MAPPINGS.load(Ordering::Relaxed) >= limit() {
            return Err(Error::TooManyShards { path: path.into(), limit: limit() });
        }
        let map = map().map_err(|error| Error::io(path, error))?;
        LIVE_MAPPINGS.fetch_add(1, Ordering::Relaxed);
        Ok(Self { map, has_file })
    }

    #[inline]
    pub(crate) fn bytes(&self) -> &[u8] {
        &self.map
    }

    /// Unmaps the pages that have been read. They stay in the system's cache, but no longer count as
    /// this process's memory.
    pub(crate) fn release_pages(&self) {
        if !self.has_file {
            return;
        }
        #[cfg(unix)]
        // SAFETY: the mapping is shared and read-only, so a later read gets the same bytes from the
        // file again, also through a slice that is borrowed now.
        unsafe {
            _ = self.map.unchecked_advise(memmap2::UncheckedAdvice::DontNeed);
        }
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        LIVE_MAPPINGS.fetch_sub(1, Ordering::Relaxed);
    }
}
