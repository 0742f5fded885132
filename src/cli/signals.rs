//! Catches Ctrl-C and termination signals, so that a build can clean up before the process ends.

use std::ffi::c_int;
use std::io;
use std::ptr;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::thread;
use std::time::Duration;

use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM, SIGXFSZ};
use signal_hook::iterator::Signals;
use signal_hook::{flag, low_level};

/// How long a build has to stop before the signal kills it. A build that is blocked on a pipe never
/// stops by itself; the next build removes its leftovers.
const GRACE_PERIOD: Duration = Duration::from_secs(3);

/// Records the number of the signal received, or 0 if there was none.
#[derive(Clone, Default)]
pub(super) struct SignalHandler(Arc<AtomicUsize>);

impl SignalHandler {
    pub fn install(&self) -> io::Result<()> {
        // With SIGXFSZ handled, a write past `ulimit -f` fails with an error, like a full disk.
        flag::register(SIGXFSZ, Arc::default())?;
        let wanted = Vec::from_iter([SIGINT, SIGTERM, SIGHUP].into_iter().filter(is_not_ignored));
        let mut signals = Signals::new(&wanted)?;
        thread::Builder::new().spawn(move || {
            if let Some(signal) = signals.forever().next() {
                thread::sleep(GRACE_PERIOD);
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

    /// Re-raises the received signal, if any, with its default action, so that a calling shell loop
    /// stops too.
    pub fn reraise(&self) {
        if let signal @ 1.. = self.0.load(SeqCst) {
            _ = low_level::emulate_default_handler(signal as c_int);
        }
    }
}

/// Returns false if the process ignores `signal`, as with SIGHUP under `nohup`, or SIGINT in a
/// script's background job.
#[allow(unsafe_code)]
fn is_not_ignored(&signal: &c_int) -> bool {
    // SAFETY: all zeros is a valid `sigaction`. With no new action, the call only fills it in.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, ptr::null(), &mut action) == 0
            && action.sa_sigaction != libc::SIG_IGN
    }
}
