//! The cursor and the error type for finding a record's size from its first bytes.

/// The reason why the size of a record could not be determined.
#[derive(Debug, PartialEq)]
pub(super) enum Unsized {
    /// The record has at least this many bytes, which is more than were given.
    Needs(usize),
    /// The bytes are not a valid record, for this reason.
    Bad(String),
}

pub(super) type Result<T> = std::result::Result<T, Unsized>;

pub(super) fn bad<T>(cause: impl Into<String>) -> Result<T> {
    Err(Unsized::Bad(cause.into()))
}

/// A read position in the first bytes of a record. Skipping may move it past their end.
pub(super) struct Walk<'a> {
    pub bytes: &'a [u8],
    pub at: usize,
}

impl<'a> Walk<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        Self { bytes, at: 0 }
    }

    #[inline(always)]
    pub fn take<const N: usize>(&mut self) -> Result<[u8; N]> {
        let taken = self.bytes.get(self.at..).and_then(|rest| rest.first_chunk());
        self.skip(N, 1);
        taken.copied().ok_or(Unsized::Needs(self.at))
    }

    pub fn slice(&mut self, length: usize) -> Result<&'a [u8]> {
        let start = self.at;
        self.skip(length, 1);
        self.bytes.get(start..self.at).ok_or(Unsized::Needs(self.at))
    }

    #[inline(always)]
    pub fn skip(&mut self, count: usize, each: usize) {
        self.at = self.at.saturating_add(count.saturating_mul(each));
    }

    /// Reads an int32 count, and rejects a negative one. `what` names the counted items in the
    /// error.
    #[inline(always)]
    pub fn count(&mut self, what: &str) -> Result<usize> {
        let count = i32::from_le_bytes(self.take()?);
        usize::try_from(count).or_else(|_| bad(format!("it claims {count} {what}")))
    }
}
