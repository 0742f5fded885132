//! Has the disk work while later row groups are encoded, so that the final sync finds little to do.

use std::fs::File;
use std::io;
use std::sync::mpsc::{SyncSender, sync_channel};
use std::thread::{self, JoinHandle};

/// A smaller file is not worth a thread.
const MIN_BYTES: usize = 4 << 20;

/// A thread that syncs a file again and again as it grows.
#[derive(Debug, Default)]
pub(super) struct Writeback(Option<(SyncSender<()>, JoinHandle<io::Result<()>>)>);

impl Writeback {
    /// Asks for another sync of `file`, which now has `bytes`.
    pub fn keep_up(&mut self, file: &File, bytes: usize) -> io::Result<()> {
        if self.0.is_none() && bytes >= MIN_BYTES {
            let (file, (request, requests)) = (file.try_clone()?, sync_channel(1));
            let sync = move || requests.iter().try_for_each(|()| file.sync_data());
            self.0 = Some((request, thread::Builder::new().spawn(sync)?));
        }
        if let Some((request, _)) = &self.0 {
            // If this fails, a request is waiting already, or `wait` has an error to tell.
            _ = request.try_send(());
        }
        Ok(())
    }

    /// The system reports a failed write to one sync only, so the thread's result matters.
    pub fn wait(&mut self) -> io::Result<()> {
        let Some((request, thread)) = self.0.take() else { return Ok(()) };
        drop(request);
        thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }
}
