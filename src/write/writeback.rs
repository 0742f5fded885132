//! Has the disk work while later row groups are encoded, so that the final sync finds little to do.

use std::fs::File;
use std::io;
use std::sync::mpsc::{SyncSender, sync_channel};
use std::thread::{self, JoinHandle};

/// How much is written from one request for a sync to the next.
const INTERVAL: usize = 4 << 20;

/// A thread that syncs a file again and again as it grows. A small file gets none.
#[derive(Debug, Default)]
pub(super) struct Writeback {
    thread: Option<(SyncSender<()>, JoinHandle<io::Result<()>>)>,
    /// The file's size at the last request.
    requested: usize,
}

impl Writeback {
    /// Tells it that `file` now has `bytes`.
    pub fn keep_up(&mut self, file: &File, bytes: usize) -> io::Result<()> {
        if bytes < self.requested + INTERVAL {
            return Ok(());
        }
        self.requested = bytes;
        let (request, _) = match &self.thread {
            Some(thread) => thread,
            None => {
                let (file, (request, requests)) = (file.try_clone()?, sync_channel(1));
                let sync = move || requests.iter().try_for_each(|()| file.sync_data());
                self.thread.insert((request, thread::Builder::new().spawn(sync)?))
            }
        };
        // If this fails, a request is waiting already, or `wait` has an error to tell.
        _ = request.try_send(());
        Ok(())
    }

    /// The system reports a failed write to one sync only, so the thread's result matters.
    pub fn wait(&mut self) -> io::Result<()> {
        let Some((request, thread)) = self.thread.take() else { return Ok(()) };
        drop(request);
        thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }
}
