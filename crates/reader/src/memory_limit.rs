//! Finds how much memory this process may use.

use std::fs;
use std::path::Path;

/// The memory size to assume if the system does not report one.
const DEFAULT_MEMORY: u64 = 8 << 30;

/// Returns the machine's memory in bytes, or the container's limit if that is lower.
pub fn available_memory() -> u64 {
    memory_limit(Path::new("/")).unwrap_or(DEFAULT_MEMORY)
}

fn memory_limit(root: &Path) -> Option<u64> {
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
