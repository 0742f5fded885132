//! The limit on what a file may unpack to.

use std::cell::Cell;
use std::io::{self, Read};

/// Text shrinks to a third or a tenth, and very regular logs to a hundredth.
const MAX_RATIO: u64 = 500;
/// Any file may unpack to this much more.
const ALLOWANCE: u64 = 256 << 20;

/// Reads one layer of a file, and fails once that layer has grown too much.
pub(super) struct Swelling<'a, R> {
    pub inner: R,
    /// What the layer has given so far, in all the members of an archive.
    pub unpacked: &'a Cell<u64>,
    /// The file's size; of a pipe, what has come.
    pub stored: &'a Cell<u64>,
}

impl<R: Read> Read for Swelling<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let n = self.inner.read(buffer)?;
        self.unpacked.set(self.unpacked.get() + n as u64);
        if self.unpacked.get().saturating_sub(ALLOWANCE) / MAX_RATIO <= self.stored.get() {
            return Ok(n);
        }
        let allowance = ALLOWANCE >> 20;
        let cause = format!(
            "it unpacks to over the limit of {allowance} MiB and {MAX_RATIO} times its size"
        );
        Err(io::Error::new(io::ErrorKind::Unsupported, cause))
    }
}
