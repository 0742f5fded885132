//! Remembers that a request failed, so that no build takes the failure for an answer.
//!
//! Much code asks whether a file exists, or peeks at one, and treats an error as "no". `--on-error
//! skip` even passes over a file that cannot be read. After a network failure that would give a
//! wrong dataset, so a build checks here before it writes anything that lasts.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use crate::error::{Error, Result};
use crate::util::{PerProcess, lock};

#[derive(Default)]
struct Failures {
    /// The number of watches that have started.
    watches: u64,
    /// The last failure, and the number of watches that had started by then.
    last: Option<(u64, PathBuf, ErrorKind, String)>,
}

static FAILURES: PerProcess<Mutex<Failures>> = PerProcess::new();

/// Notices the failed requests of this process from its start on.
#[derive(Clone, Debug)]
pub(crate) struct Watch(Arc<AtomicU64>);

impl Watch {
    /// Starts watching, and forgets what earlier work has learnt of any bucket.
    pub fn start() -> Self {
        let watch = Self(Arc::default());
        watch.restart();
        watch
    }

    /// Starts again, for the next task.
    pub fn restart(&self) {
        super::listings::forget();
        super::forget_ranges();
        let mut failures = lock(FAILURES.get());
        failures.watches += 1;
        self.0.store(failures.watches, Relaxed);
    }

    /// Fails if a request has failed.
    pub fn check(&self) -> Result<()> {
        match &lock(FAILURES.get()).last {
            Some((watches, path, kind, cause)) if *watches >= self.0.load(Relaxed) => {
                Err(match kind {
                    ErrorKind::StaleNetworkFileHandle => Error::input(path.display(), cause),
                    _ => Error::io("read", path, io::Error::new(*kind, cause.clone())),
                })
            }
            _ => Ok(()),
        }
    }
}

/// Runs `request`, and remembers its failure. After one failure, all requests fail at once, rather
/// than each after its own attempts.
///
/// For a `probe`, it is an answer that there is no such object, or that it is not the user's to see.
pub(super) fn watched<T>(
    path: &Path,
    is_probe: bool,
    request: impl FnOnce() -> io::Result<T>,
) -> io::Result<T> {
    let failures = lock(FAILURES.get());
    if let Some((_, _, kind, cause)) = failures.last.as_ref().filter(|f| f.0 == failures.watches) {
        return Err(io::Error::new(*kind, cause.clone()));
    }
    drop(failures);
    request().inspect_err(|error| {
        use ErrorKind::{InvalidFilename, NotFound, NotSeekable, PermissionDenied};
        if !(is_probe
            && matches!(error.kind(), NotFound | PermissionDenied | NotSeekable | InvalidFilename))
        {
            let mut failures = lock(FAILURES.get());
            failures.last = Some((failures.watches, path.into(), error.kind(), error.to_string()));
        }
    })
}
