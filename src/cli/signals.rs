//! Lets a build tidy up before Ctrl-C, or a request to end, takes effect.

use std::ffi::c_int;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;
use std::{io, ptr, thread};

use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM, SIGXFSZ};
use signal_hook::iterator::Signals;
use signal_hook::{flag, low_level};

/// A build that waits for a pipe does not end by itself. What it leaves, the next one clears.
const GRACE: Duration = Duration::from_secs(3);

/// The signal that has come, or 0.
#[derive(Clone, Default)]
pub(super) struct Caught(Arc<AtomicUsize>);

impl Caught {
    pub fn listen(&self) -> io::Result<()> {
        // A write past `ulimit -f` is then an error like a full disk.
        flag::register(SIGXFSZ, Arc::default())?;
        let wanted = Vec::from_iter([SIGINT, SIGTERM, SIGHUP].into_iter().filter(is_heeded));
        let mut signals = Signals::new(&wanted)?;
        thread::Builder::new().spawn(move || {
            if let Some(signal) = signals.forever().next() {
                thread::sleep(GRACE);
                _ = low_level::emulate_default_handler(signal);
            }
        })?;
        let register = |&signal| flag::register_usize(signal, self.0.clone(), signal as usize);
        wanted.iter().try_for_each(|signal| register(signal).map(drop))
    }

    pub fn wants_stop(&self) -> impl Fn() -> bool + use<> {
        let signal = self.0.clone();
        move || signal.load(SeqCst) != 0
    }

    /// Ends the process by the signal, if one has come, so that a shell's loop ends too.
    pub fn pass_on(&self) {
        if let signal @ 1.. = self.0.load(SeqCst) {
            _ = low_level::emulate_default_handler(signal as c_int);
        }
    }
}

/// False under `nohup`, and for Ctrl-C in a script's background job.
#[allow(unsafe_code)]
fn is_heeded(&signal: &c_int) -> bool {
    // SAFETY: all zeros is a valid `sigaction`. With no new action, the call only fills it in.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, ptr::null(), &mut action) == 0
            && action.sa_sigaction != libc::SIG_IGN
    }
}
