//! Reads the raw bytes of an input, as they are stored, with adapters that count them and report
//! progress.

use std::cell::Cell;
use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;
use std::sync::Arc;

use super::Input;
use crate::storage::{self, ReadAt};

thread_local! {
    /// The error of this thread's last file read, if it failed. Decoders wrap such an error in
    /// their own, or turn it into text, and it would then be mistaken for corrupt data.
    static READ_FAILURE: Cell<Option<io::Error>> = const { Cell::new(None) };
}

/// Takes the I/O error behind a decoder's error, if this thread's last read failed.
pub(crate) fn take_read_failure() -> Option<io::Error> {
    READ_FAILURE.take()
}

/// Reads a byte range of an input with few system calls, as a corpus may have a million files.
#[derive(Clone, Debug)]
pub(crate) struct RangeReader {
    file: Arc<dyn ReadAt>,
    /// The input's offset in the file.
    base: u64,
    position: u64,
    end: u64,
    /// Where reading stops: `end`, or one byte later at the end of the file, to detect that the
    /// file has grown.
    limit: u64,
    is_read_through: bool,
}

impl RangeReader {
    pub fn open(input: &Input, Range { start, end }: Range<u64>) -> io::Result<Self> {
        let limit = end + u64::from(end == input.size && input.spooled_at.is_none());
        READ_FAILURE.set(None);
        let base = input.spooled_at.unwrap_or(0);
        let file = storage::open(&input.path)?;
        file.check_version(input.version)?;
        Ok(Self { file, base, position: start, end, limit, is_read_through: false })
    }

    /// Says that the whole range will be read, so that an object is fetched in few requests.
    pub fn read_through(self) -> Self {
        Self { is_read_through: true, ..self }
    }

    pub fn skip_to(&mut self, position: u64) -> &mut Self {
        self.position = position;
        self
    }

    pub fn position(&self) -> u64 {
        self.position
    }

    /// Fills `buffer` from `position` on.
    pub fn read_at(&mut self, position: u64, buffer: &mut [u8]) -> io::Result<()> {
        self.skip_to(position).read_exact(buffer)
    }
}

impl Seek for RangeReader {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let position = match to {
            SeekFrom::Start(position) => Some(position),
            SeekFrom::End(distance) => self.end.checked_add_signed(distance),
            SeekFrom::Current(distance) => self.position.checked_add_signed(distance),
        };
        self.position = position.ok_or(io::ErrorKind::UnexpectedEof)?;
        Ok(self.position)
    }
}

impl Read for RangeReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let wanted = self.limit.saturating_sub(self.position).min(buffer.len() as u64) as usize;
        if wanted == 0 {
            return Ok(0);
        }
        let (buffer, offset) = (&mut buffer[..wanted], self.base + self.position);
        let read = match self.is_read_through {
            true => self.file.read_through(buffer, offset, self.base + self.limit),
            false => self.file.read_at(buffer, offset),
        };
        READ_FAILURE.set(read.as_ref().err().map(|error| match error.raw_os_error() {
            Some(number) => io::Error::from_raw_os_error(number),
            None => io::Error::new(error.kind(), error.to_string()),
        }));
        let n = read?;
        self.position += n as u64;
        if n < wanted && self.position == self.end {
            self.limit = self.end;
        }
        Ok(n)
    }
}

pub(crate) struct CountingReader<R> {
    pub inner: R,
    pub bytes: u64,
}

impl<R: Read> Read for CountingReader<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.inner.read(buffer).inspect(|&n| self.bytes += n as u64)
    }
}

/// A callback that receives the number of stored bytes of each read. It returns an error to stop
/// the reading.
pub(crate) type OnRead<'a> = &'a dyn Fn(u64) -> crate::error::Result<()>;

/// Reports the size of each read to a callback.
pub(crate) struct ReportingReader<'a, R>(pub R, pub OnRead<'a>);

impl<R: Read> Read for ReportingReader<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let n = self.0.read(buffer)?;
        if n > 0 {
            self.1(n as u64).map_err(io::Error::other)?;
        }
        Ok(n)
    }
}

impl<R: Seek> Seek for ReportingReader<'_, R> {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        self.0.seek(to)
    }
}
