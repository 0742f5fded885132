//! Runs a command under seccomp notifications, so that a test can allow each file system call, fail
//! it, or kill the process. The command is the unmodified binary, with no test hooks.

#![allow(unsafe_code)]

use std::ffi::{CStr, c_long};
use std::fs::{self, File};
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::sync::OnceLock;
use std::{io, thread};

use libc::*;

/// One intercepted file system call.
#[derive(Debug)]
pub struct Step {
    pub call: &'static str,
    /// The first file that the call names, relative to the command's working folder.
    pub path: PathBuf,
    /// Whether the call changes what is on the disk.
    pub is_change: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Allow,
    /// Fails the call with this `errno`.
    Fail(i32),
    Kill,
}

/// How a call's first arguments name its file.
#[derive(Clone, Copy)]
enum PathArgument {
    Descriptor,
    #[cfg(target_arch = "x86_64")]
    Name,
    Both,
}

/// The system calls to intercept. The name of each call that changes something ends in `!`.
const CALLS: &[(c_long, &str, PathArgument)] = &[
    (SYS_openat, "open", PathArgument::Both),
    (SYS_statx, "stat", PathArgument::Both),
    (SYS_newfstatat, "stat", PathArgument::Both),
    (SYS_readlinkat, "readlink", PathArgument::Both),
    (SYS_getdents64, "list", PathArgument::Descriptor),
    (SYS_read, "read", PathArgument::Descriptor),
    (SYS_pread64, "read", PathArgument::Descriptor),
    (SYS_flock, "lock!", PathArgument::Descriptor),
    (SYS_write, "write!", PathArgument::Descriptor),
    (SYS_pwrite64, "write!", PathArgument::Descriptor),
    (SYS_ftruncate, "truncate!", PathArgument::Descriptor),
    (SYS_fsync, "sync!", PathArgument::Descriptor),
    (SYS_fdatasync, "sync!", PathArgument::Descriptor),
    (SYS_mkdirat, "mkdir!", PathArgument::Both),
    (SYS_unlinkat, "remove!", PathArgument::Both),
    (SYS_linkat, "link!", PathArgument::Both),
    (SYS_renameat, "rename!", PathArgument::Both),
    (SYS_renameat2, "exchange!", PathArgument::Both),
    #[cfg(target_arch = "x86_64")]
    (SYS_readlink, "readlink", PathArgument::Name),
    #[cfg(target_arch = "x86_64")]
    (SYS_mkdir, "mkdir!", PathArgument::Name),
    #[cfg(target_arch = "x86_64")]
    (SYS_unlink, "remove!", PathArgument::Name),
    #[cfg(target_arch = "x86_64")]
    (SYS_rmdir, "remove!", PathArgument::Name),
    #[cfg(target_arch = "x86_64")]
    (SYS_rename, "rename!", PathArgument::Name),
];

/// Runs `command`, and asks `judge` about each call that touches the command's working folder.
pub fn supervise(mut command: Command, mut judge: impl FnMut(Step) -> Verdict) -> Output {
    let folder = command.get_current_dir().unwrap().canonicalize().unwrap();
    let listener = OnceLock::new();
    thread::scope(|scope| {
        // A seccomp filter applies only to its thread, and to the processes that the thread starts.
        let parent = scope.spawn(|| {
            let is_filtered = listener.get_or_init(filter).is_ok();
            is_filtered.then(|| command.output().unwrap())
        });
        let listener = listener.wait().as_ref().expect("seccomp's notifications").as_raw_fd();
        while !parent.is_finished() {
            if let Some(call) = receive(listener) {
                respond(listener, &call, step(&call, &folder).map_or(Verdict::Allow, &mut judge));
            }
        }
        parent.join().unwrap().unwrap()
    })
}

fn filter() -> io::Result<OwnedFd> {
    let op =
        |code: u32, k: u32, jt: usize| sock_filter { code: code as u16, jt: jt as u8, jf: 0, k };
    // Load the call's number, and jump to the last instruction if the call is in `CALLS`.
    let mut program = vec![op(BPF_LD | BPF_W | BPF_ABS, 0, 0)];
    let tests = CALLS.iter().enumerate();
    program.extend(tests.map(|(i, call)| op(BPF_JMP | BPF_JEQ, call.0 as u32, CALLS.len() - i)));
    program.extend([SECCOMP_RET_ALLOW, SECCOMP_RET_USER_NOTIF].map(|k| op(BPF_RET, k, 0)));
    let program = sock_fprog { len: program.len() as u16, filter: program.as_mut_ptr() };
    // SAFETY: the program outlives the call, which copies it. The descriptor is new, and so ours.
    unsafe {
        prctl(PR_SET_NO_NEW_PRIVS, 1_usize, 0_usize, 0_usize, 0_usize);
        let flags = SECCOMP_FILTER_FLAG_NEW_LISTENER;
        match syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, &program) {
            -1 => Err(io::Error::last_os_error()),
            listener => Ok(OwnedFd::from_raw_fd(listener as i32)),
        }
    }
}

fn receive(listener: i32) -> Option<seccomp_notif> {
    let mut ready = pollfd { fd: listener, events: POLLIN, revents: 0 };
    // SAFETY: each call gets a pointer to the struct that it fills, for which zeros are valid.
    unsafe {
        let mut call = std::mem::zeroed();
        let has_come = poll(&mut ready, 1, 1) == 1 && ready.revents & POLLIN != 0;
        (has_come && ioctl(listener, SECCOMP_IOCTL_NOTIF_RECV, &mut call) == 0).then_some(call)
    }
}

fn respond(listener: i32, call: &seccomp_notif, verdict: Verdict) {
    let (error, flags) = match verdict {
        Verdict::Allow => (0, SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32),
        Verdict::Fail(errno) => (-errno, 0),
        Verdict::Kill => (-EINTR, 0),
    };
    let response = seccomp_notif_resp { id: call.id, val: 0, error, flags };
    // SAFETY: the struct is the one that this request reads. The process waits for it, so its id is
    // still its own.
    unsafe {
        if verdict == Verdict::Kill {
            kill(call.pid as pid_t, SIGKILL);
        }
        ioctl(listener, SECCOMP_IOCTL_NOTIF_SEND, &response);
    }
}

fn step(call: &seccomp_notif, folder: &Path) -> Option<Step> {
    let process = PathBuf::from(format!("/proc/{}", call.pid));
    let args = call.data.args;
    let opened = || match args[0] as i32 {
        AT_FDCWD => Some(folder.to_owned()),
        descriptor => fs::read_link(process.join(format!("fd/{descriptor}"))).ok(),
    };
    let name = |address| {
        let mut bytes = [0; 1024];
        File::open(process.join("mem")).ok()?.read_at(&mut bytes, address).ok()?;
        Some(CStr::from_bytes_until_nul(&bytes).ok()?.to_str().ok()?.to_owned())
    };
    let &(_, kind, by) = CALLS.iter().find(|known| known.0 == c_long::from(call.data.nr))?;
    let path = match by {
        PathArgument::Descriptor => opened()?,
        #[cfg(target_arch = "x86_64")]
        PathArgument::Name => folder.join(name(args[0])?),
        PathArgument::Both => opened()?.join(name(args[1])?),
    };
    let is_change = kind.ends_with('!') || kind == "open" && args[2] as i32 & O_ACCMODE != O_RDONLY;
    let path = path.strip_prefix(folder).ok()?.into();
    Some(Step { call: kind.trim_end_matches('!'), path, is_change })
}
