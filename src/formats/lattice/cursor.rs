//! The cursor and the error type for finding a record's size from its first bytes.

/// The reason why the size of a record could not be determined.
#[derive(Debug, PartialEq)]
pub(crate) enum SizeError {
    /// The record has at least this many bytes, which is more than were given.
    Incomplete(usize),
    /// The bytes are not a valid record, for this reason.
    Invalid(String),
}

pub(crate) type Result<T> = std::result::Result<T, SizeError>;

pub(crate) fn invalid<T>(cause: impl Into<String>) -> Result<T> {
    Err(SizeError::Invalid(cause.into()))
}

/// A read position in the first bytes of a record. Skipping may move it past their end.
pub(crate) struct Cursor<'a> {
    pub bytes: &'a [u8],
    pub position: usize,
}

impl<'a> Cursor<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        Self { bytes, position: 0 }
    }

    #[inline(always)]
    pub fn read_array<const N: usize>(&mut self) -> Result<[u8; N]> {
        let taken = self.bytes.get(self.position..).and_then(|rest| rest.first_chunk());
        self.skip(N, 1);
        taken.copied().ok_or(SizeError::Incomplete(self.position))
    }

    pub fn read_slice(&mut self, length: usize) -> Result<&'a [u8]> {
        let start = self.position;
        self.skip(length, 1);
        self.bytes.get(start..self.position).ok_or(SizeError::Incomplete(self.position))
    }

    #[inline(always)]
    pub fn skip(&mut self, count: usize, each: usize) {
        self.position = self.position.saturating_add(count.saturating_mul(each));
    }

    /// Reads an int32 count, and rejects a negative one. `what` names the counted items in the
    /// error.
    #[inline(always)]
    pub fn read_count(&mut self, what: &str) -> Result<usize> {
        let count = i32::from_le_bytes(self.read_array()?);
        usize::try_from(count).or_else(|_| invalid(format!("it claims {count} {what}")))
    }
}
