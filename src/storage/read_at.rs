//! Reads a file or an object at any offset.

use std::fmt::Debug;
use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use super::FileVersion;

/// An open file that many threads can read at once.
pub(crate) trait ReadAt: Debug + Send + Sync {
    /// Reads some bytes at `offset`. Returns how many, which is 0 at the end of the file.
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize>;

    /// Works like [`Self::read_at`], for a caller that will read every byte before `end`, and no more.
    fn read_through(&self, buffer: &mut [u8], offset: u64, _end: u64) -> io::Result<usize> {
        self.read_at(buffer, offset)
    }

    fn size(&self) -> io::Result<u64>;

    /// Fails if the reads would not give the bytes of this `version`. Only an object can tell; a
    /// local file is checked after it was read.
    fn check_version(&self, _version: FileVersion) -> io::Result<()> {
        Ok(())
    }

    /// Fills `buffer` from `offset` on.
    fn read_exact_at(&self, mut buffer: &mut [u8], mut offset: u64) -> io::Result<()> {
        while !buffer.is_empty() {
            match self.read_at(buffer, offset) {
                Ok(0) => return Err(io::ErrorKind::UnexpectedEof.into()),
                Ok(count) => (buffer, offset) = (&mut buffer[count..], offset + count as u64),
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }
}

impl ReadAt for File {
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        FileExt::read_at(self, buffer, offset)
    }

    fn size(&self) -> io::Result<u64> {
        Ok(self.metadata()?.len())
    }
}

/// Reads a file from its start.
pub(crate) struct Cursor {
    file: Arc<dyn ReadAt>,
    position: u64,
}

impl Cursor {
    pub fn new(file: Arc<dyn ReadAt>) -> Self {
        Self { file, position: 0 }
    }
}

impl Read for Cursor {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.file.read_at(buffer, self.position).inspect(|&count| self.position += count as u64)
    }
}
