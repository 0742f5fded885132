//! Limits how much a file may expand when it is unpacked, to stop decompression bombs.

use std::cell::Cell;
use std::io::{self, Read};

/// The highest compression ratio allowed. Text shrinks to a third or a tenth, and very regular logs
/// to a hundredth.
const MAX_RATIO: u64 = 500;
/// The bytes that any file may unpack to on top of [`MAX_RATIO`].
const ALLOWANCE: u64 = 256 << 20;

/// Reads one layer of a file, and fails once that layer has expanded too much.
pub(crate) struct ExpansionLimit<'a, R> {
    pub inner: R,
    /// The bytes that the layer has produced so far, over all members of an archive.
    pub unpacked: &'a Cell<u64>,
    /// The file's size or, for a pipe, the bytes read so far.
    pub stored: &'a Cell<u64>,
}

impl<R: Read> Read for ExpansionLimit<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let n = self.inner.read(buffer)?;
        self.unpacked.set(self.unpacked.get() + n as u64);
        if self.unpacked.get().saturating_sub(ALLOWANCE) / MAX_RATIO <= self.stored.get() {
            return Ok(n);
        }
        let allowance = ALLOWANCE >> 20;
        let cause = format!(
            "it unpacks to more than the limit of {allowance} MiB plus {MAX_RATIO} times its size"
        );
        Err(io::Error::new(io::ErrorKind::Unsupported, cause))
    }
}
