//! The memory and threads that are available to this process.

use std::fs;
use std::path::Path;

use crate::error::{IoContext, Result};

/// The memory size to assume if the system does not report one.
const DEFAULT_MEMORY: u64 = 8 << 30;

/// Creates a pool of `threads` threads, or of one per core. `output` is only named in the error.
pub fn thread_pool(threads: Option<usize>, output: &Path) -> Result<rayon::ThreadPool> {
    let pool = rayon::ThreadPoolBuilder::new().num_threads(threads.unwrap_or(0)).build();
    pool.map_err(std::io::Error::other).io_context("start the threads for --threads", output)
}

/// Returns the machine's memory in bytes, or the container's limit if that is lower.
pub(crate) fn available_memory() -> u64 {
    memory_limit(Path::new("/")).unwrap_or(DEFAULT_MEMORY)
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

fn memory_limit(root: &Path) -> Option<u64> {
    #[allow(clippy::disallowed_methods, reason = "these files are the kernel's, not inputs")]
    let read = |path: &Path| fs::read_to_string(root.join(path)).unwrap_or_default();
    let info = read("proc/meminfo".as_ref());
    let kibibytes =
        info.lines().find_map(|line| line.strip_prefix("MemTotal:")?.strip_suffix("kB"));
    let mut limits = Vec::from_iter(kibibytes.and_then(number).map(|total| total << 10));
    // Each line is NUMBER:CONTROLLERS:PATH. With cgroup v2, CONTROLLERS is empty.
    for line in read("proc/self/cgroup".as_ref()).lines() {
        let (folder, file, group) = match line.splitn(3, ':').collect::<Vec<_>>()[..] {
            [_, "", group] => ("sys/fs/cgroup", "memory.max", group),
            [_, "memory", group] => ("sys/fs/cgroup/memory", "memory.limit_in_bytes", group),
            _ => continue,
        };
        // Any ancestor cgroup may set the limit, and a container may see its own cgroup as the
        // root.
        let groups = Path::new(group.trim_start_matches('/')).ancestors();
        limits.extend(groups.filter_map(|g| number(&read(&Path::new(folder).join(g).join(file)))));
    }
    limits.into_iter().min()
}

fn number(text: &str) -> Option<u64> {
    text.trim().parse().ok()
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

#[cfg(test)]
mod tests {
    use super::*;

    fn limit_with(files: &[(&str, &str)]) -> Option<u64> {
        let root = tempfile::tempdir().unwrap();
        for (path, text) in files {
            let path = root.path().join(path);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        }
        memory_limit(root.path())
    }

    #[test]
    fn the_least_of_the_machine_and_all_control_groups_holds() {
        let machine = ("proc/meminfo", "MemTotal:        4000 kB\nMemFree:  1 kB\n");
        let second = ("proc/self/cgroup", "0::/pod/app\n");
        let first = ("proc/self/cgroup", "5:cpu,cpuacct:/x\n4:memory:/docker/abc\n");
        let unlimited = ("sys/fs/cgroup/pod/app/memory.max", "max\n");
        let pod = ("sys/fs/cgroup/pod/memory.max", "3000\n");
        let container = ("sys/fs/cgroup/memory/memory.limit_in_bytes", "2000\n");
        let boundless = (container.0, "9223372036854771712\n");
        assert_eq!(limit_with(&[]), None);
        assert_eq!(limit_with(&[machine, second, unlimited]), Some(4_096_000));
        assert_eq!(limit_with(&[machine, second, unlimited, pod]), Some(3000));
        assert_eq!(limit_with(&[machine, first, container]), Some(2000));
        assert_eq!(limit_with(&[machine, first, boundless]), Some(4_096_000));
    }
}
