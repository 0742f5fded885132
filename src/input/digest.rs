//! Computes the content hash of an input.

use std::io::{self, BufReader, Read};
use std::ops::Range;

use crc_fast::CrcAlgorithm::Crc64Nvme;
use serde::{Deserialize, Serialize};

use super::Input;
use super::readers::{OnRead, ReportingReader};
use super::tracker::changed_error;
use crate::error::{IoContext, Result};

/// The size and CRC-64/NVME of some bytes. The CRCs of a file's ranges combine into the CRC of the
/// file, so pieces can be hashed as they are compiled, anywhere and in any order.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Digest {
    pub size: u64,
    pub crc: u64,
}

impl Digest {
    pub fn of(input: &Input, on_read: OnRead) -> Result<Self> {
        Self::of_range(input, &input.full_range(), on_read)
    }

    pub fn of_range(input: &Input, range: &Range<u64>, on_read: OnRead) -> Result<Self> {
        HashingReader::new(ReportingReader(input.open(range.clone())?.read_through(), on_read))
            .finish_range(input, range)
    }

    /// Extends this digest with the digest of the bytes that follow.
    pub fn append(&mut self, next: Self) {
        self.crc = match self.size {
            0 => next.crc,
            _ => crc_fast::checksum_combine(Crc64Nvme, self.crc, next.crc, next.size),
        };
        self.size += next.size;
    }
}

/// Hashes what is read through it.
pub(crate) struct HashingReader<R> {
    inner: R,
    crc: crc_fast::Digest,
}

impl<R: Read> HashingReader<R> {
    pub fn new(inner: R) -> Self {
        Self { inner, crc: crc_fast::Digest::new(Crc64Nvme) }
    }

    /// Reads the rest of `range`, on which this reader was opened, and returns the digest. Fails if
    /// the size of `input` has changed.
    pub fn finish_range(self, input: &Input, range: &Range<u64>) -> Result<Digest> {
        let digest = self.finish().io_context("read", input.origin.display_name.as_ref())?;
        if digest.size != range.end - range.start {
            return Err(changed_error(&input.origin));
        }
        Ok(digest)
    }

    fn finish(mut self) -> io::Result<Digest> {
        // Usually nothing is left, and allocating the buffer would take longer than reading a small
        // file.
        if io::copy(&mut (&mut self).take(1), &mut io::sink())? > 0 {
            io::copy(&mut BufReader::with_capacity(64 << 10, &mut self), &mut io::sink())?;
        }
        Ok(Digest { size: self.crc.get_amount(), crc: self.crc.finalize() })
    }
}

impl<R: Read> Read for HashingReader<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let n = self.inner.read(buffer)?;
        self.crc.update(&buffer[..n]);
        Ok(n)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranges_combine_into_the_catalogued_check_value() {
        let digest = |bytes: &[u8]| HashingReader::new(bytes).finish().unwrap();
        for cut in 0..=9 {
            let (head, tail) = b"123456789".split_at(cut);
            let mut whole = digest(head);
            whole.append(digest(tail));
            assert_eq!(whole, Digest { size: 9, crc: 0xae8b_1486_0a79_9888 });
        }
    }
}
