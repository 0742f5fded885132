//! Syncs a file in the background while later row groups are encoded, so that the final sync has
//! little to do.

use std::fs::File;
use std::io;
use std::sync::mpsc::{SyncSender, sync_channel};
use std::thread::{self, JoinHandle};

/// The number of bytes written between requests for a sync.
const INTERVAL: usize = 4 << 20;

/// A thread that repeatedly syncs a file as it grows. No thread is started for a small file.
#[derive(Debug, Default)]
pub(crate) struct Writeback {
    thread: Option<(SyncSender<()>, JoinHandle<io::Result<()>>)>,
    /// The file's size at the last request.
    requested: usize,
}

impl Writeback {
    /// Requests a sync if `file`, now `bytes` long, has grown by [`INTERVAL`] since the last
    /// request.
    pub fn sync_if_due(&mut self, file: &File, bytes: usize) -> io::Result<()> {
        if bytes < self.requested + INTERVAL {
            return Ok(());
        }
        self.requested = bytes;
        let (request, _) = match &self.thread {
            Some(thread) => thread,
            None => {
                let file = file.try_clone()?;
                let (request, requests) = sync_channel(1);
                let sync = move || requests.iter().try_for_each(|()| file.sync_data());
                self.thread.insert((request, thread::Builder::new().spawn(sync)?))
            }
        };
        // If this fails, a request is already queued, or the thread has an error that `wait`
        // reports.
        _ = request.try_send(());
        Ok(())
    }

    /// Stops the thread and returns its error, if any. The OS reports a failed write to only one
    /// sync, so this result must be checked.
    pub fn wait(&mut self) -> io::Result<()> {
        let Some((request, thread)) = self.thread.take() else { return Ok(()) };
        drop(request);
        thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }
}
