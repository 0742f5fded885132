//! Threads, and hints to the system about this process's memory.

use std::path::Path;

use crate::error::{IoContext, Result};

/// Returns the number of cores that this process may use.
pub(crate) fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

/// Creates a pool of `threads` threads, or of one per core. `output` is only named in the error.
pub fn thread_pool(threads: Option<usize>, output: &Path) -> Result<rayon::ThreadPool> {
    let pool = rayon::ThreadPoolBuilder::new().num_threads(threads.unwrap_or(0)).build();
    pool.map_err(std::io::Error::other).io_context("start the threads for --threads", output)
}

/// Returns freed memory to the system. glibc would keep it in each thread's heap, where many long
/// words leave holes that add up to several times `--memory`.
#[allow(unsafe_code)]
pub(crate) fn release_freed_memory() {
    // SAFETY: the call takes no pointer, locks the heaps itself, and touches only memory that is free.
    #[cfg(target_env = "gnu")]
    unsafe {
        libc::malloc_trim(0);
    }
}

/// Asks Linux to back `memory` with huge pages, which makes random reads of it faster. Does nothing
/// for a small allocation.
#[allow(unsafe_code, unused_variables)]
pub(crate) fn prefer_huge_pages<T>(memory: &[T]) {
    #[cfg(target_os = "linux")]
    {
        const HUGE_PAGE: usize = 2 << 20;
        let start = memory.as_ptr().cast::<u8>();
        let skipped = start.addr().wrapping_neg() % HUGE_PAGE;
        let bytes = size_of_val(memory).saturating_sub(skipped) / HUGE_PAGE * HUGE_PAGE;
        if bytes > 0 {
            // SAFETY: the range lies within `memory`, and this advice does not change its contents.
            unsafe {
                libc::madvise(start.add(skipped).cast_mut().cast(), bytes, libc::MADV_HUGEPAGE)
            };
        }
    }
}

/// Runs `here` on this thread and `aside` on a new one, outside any pool.
pub(crate) fn join<A, B: Send>(
    here: impl FnOnce() -> A,
    aside: impl FnOnce() -> B + Send,
) -> (A, B) {
    std::thread::scope(|scope| {
        let aside = scope.spawn(aside);
        (here(), aside.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
    })
}
