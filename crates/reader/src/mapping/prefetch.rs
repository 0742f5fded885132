//! Prefetches bytes before they are read, so that the memory or disk waits for a batch's rows
//! overlap.

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use crate::value::{Ids, any_width};

/// After a batch that read nothing from disk, the number of examples to fill before checking for
/// disk reads again.
const CHECK_INTERVAL: usize = 4096;

/// How to prefetch: from memory into the CPU cache, or from disk into memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PrefetchMode {
    /// With a CPU prefetch instruction, for pages that are in memory.
    Cache,
    /// With `madvise`. That costs a system call per request, which pays off only while pages are
    /// missing.
    Disk,
}

impl PrefetchMode {
    /// Prefetches `values`. In `Cache` mode, requests only the first and last cache lines, and
    /// leaves the rest to the hardware prefetcher.
    #[inline(always)]
    pub(crate) fn prefetch<T>(self, values: &[T]) {
        self.prefetch_lines::<1, T>(values);
    }

    /// Prefetches `values`. In `Cache` mode, requests the first `LINES` cache lines and the last.
    #[inline(always)]
    pub(crate) fn prefetch_lines<const LINES: usize, T>(self, values: &[T]) {
        let start = values.as_ptr().cast::<u8>();
        let bytes = size_of_val(values);
        match self {
            Self::Cache => {
                let last = bytes.saturating_sub(1);
                (0..LINES).for_each(|line| prefetch(start.wrapping_add(last.min(64 * line))));
                prefetch(start.wrapping_add(last));
            }
            Self::Disk => system::will_need(start, bytes),
        }
    }

    /// Prefetches `count` values from `start`, clamped to the slice.
    #[inline(always)]
    pub(crate) fn prefetch_at<T>(self, values: &[T], start: usize, count: usize) {
        if let Some(rest) = values.get(start..) {
            self.prefetch(&rest[..count.min(rest.len())]);
        }
    }
}

impl Ids<'_> {
    /// Prefetches the ids in `range`, clamped to the list.
    #[inline(always)]
    pub(crate) fn prefetch(self, range: Range<usize>, mode: PrefetchMode) {
        if let Some(wanted) = self.get(range.start..range.end.min(self.len())) {
            any_width!(wanted, ids => mode.prefetch(ids));
        }
    }
}

/// Asks the processor to start loading `address`. Does nothing except on x86-64.
#[inline(always)]
#[allow(unused_variables)]
pub fn prefetch<T>(address: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 processor has SSE, and a prefetch is a hint that cannot fault, whatever
    // the address.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T0>(address.cast());
    }
}

/// Chooses a view's [`PrefetchMode`] by detecting whether its reads go to the disk. Threads may
/// race on it, which affects only speed.
#[derive(Debug, Default)]
pub struct DiskReadDetector {
    /// Whether the last batch that was checked read nothing from disk.
    is_warm: AtomicBool,
    /// Whether that batch did read from disk. Neither is set before the first batch.
    was_cold: AtomicBool,
    /// The number of examples left until the next check for disk reads.
    until_next_check: AtomicUsize,
}

impl DiskReadDetector {
    /// Calls `read`, which reads `examples`, with the prefetch mode to use. Calls `on_cold`
    /// afterwards if this batch and the one before it both read from the disk.
    #[inline]
    pub(crate) fn with_mode<R>(
        &self,
        examples: &[usize],
        read: impl FnOnce(PrefetchMode) -> R,
        on_cold: impl FnOnce(),
    ) -> R {
        // The kernel's own read-ahead handles sequential examples.
        if examples.windows(2).all(|pair| pair[0] + 1 == pair[1]) {
            return read(PrefetchMode::Cache);
        }
        if let Some(left) = self.until_next_check.load(Relaxed).checked_sub(examples.len()) {
            self.until_next_check.store(left, Relaxed);
            return read(PrefetchMode::Cache);
        }
        let reads_before = system::disk_reads();
        let result =
            read(if self.is_warm.load(Relaxed) { PrefetchMode::Cache } else { PrefetchMode::Disk });
        let is_cold = system::disk_reads() != reads_before;
        if self.was_cold.swap(is_cold, Relaxed) && is_cold {
            on_cold();
        }
        self.set_warm(!is_cold);
        result
    }

    fn set_warm(&self, is_warm: bool) {
        self.is_warm.store(is_warm, Relaxed);
        self.until_next_check.store(if is_warm { CHECK_INTERVAL } else { 0 }, Relaxed);
    }
}

#[cfg(target_os = "linux")]
mod system {
    use std::mem::MaybeUninit;

    #[inline(never)]
    pub fn will_need(start: *const u8, bytes: usize) {
        // SAFETY: `sysconf` has no preconditions. `MADV_WILLNEED` changes no memory and no
        // mapping, whatever the range. If it fails, the pages are read when they are touched.
        unsafe {
            let offset_in_page = start.addr() % libc::sysconf(libc::_SC_PAGESIZE) as usize;
            let page = start.wrapping_sub(offset_in_page).cast_mut();
            libc::madvise(page.cast(), offset_in_page + bytes, libc::MADV_WILLNEED);
        }
    }

    /// Returns counters that grow whenever this thread waits for a page or causes a disk read.
    pub fn disk_reads() -> (libc::c_long, libc::c_long) {
        let mut usage = MaybeUninit::<libc::rusage>::zeroed();
        // SAFETY: the pointer is valid for one `rusage`, whose fields are all integers, so that it
        // is valid as zeros if the call fails.
        let usage = unsafe {
            libc::getrusage(libc::RUSAGE_THREAD, usage.as_mut_ptr());
            usage.assume_init()
        };
        (usage.ru_majflt, usage.ru_inblock)
    }
}

/// Disk prefetching does nothing on systems other than Linux.
#[cfg(not(target_os = "linux"))]
mod system {
    pub fn will_need(_: *const u8, _: usize) {}

    pub fn disk_reads() -> u8 {
        0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_system_is_asked_only_for_scattered_examples_after_a_miss() {
        let detector = DiskReadDetector::default();
        let asked = |examples: &[usize]| detector.with_mode(examples, |mode| mode, || ());
        assert_eq!(asked(&[4, 5, 6]), PrefetchMode::Cache);
        assert_eq!(asked(&[4, 9, 6]), PrefetchMode::Disk);
        detector.set_warm(true);
        assert!((0..CHECK_INTERVAL / 2).all(|_| asked(&[4, 9]) == PrefetchMode::Cache));
        detector.set_warm(false);
        assert_eq!(asked(&[4, 9]), PrefetchMode::Disk);
    }
}
