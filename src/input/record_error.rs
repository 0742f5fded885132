//! Defines the reasons why a record or a file cannot be read, with the message and remedy for each.

use std::borrow::Cow;
use std::fmt;

use encoding_rs::{Encoding, UTF_8};
use serde::{Deserialize, Deserializer, Serialize};

use crate::error::Error;
use crate::util::MAX_RECORD;

/// The reason why a record, or a whole file, is rejected.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(into = "SerializedError")]
pub(crate) enum RecordError {
    /// Invalid UTF-8. `column` is the byte position in the line, from 1.
    Utf8 {
        column: u32,
        byte: u8,
    },
    Undecodable(&'static Encoding),
    Nul {
        column: u32,
    },
    /// The record breaks the rules of its source.
    Malformed {
        cause: String,
        remedy: Cow<'static, str>,
    },
    /// The record is malformed in a way that makes the file's other records unreliable too. Cannot
    /// be skipped.
    Fatal {
        cause: String,
        remedy: Cow<'static, str>,
    },
    // The remaining variants concern a whole file, which then counts as one record.
    Utf16(&'static str),
    Utf32,
    NotText(&'static str),
    Columnar,
    UnsupportedPacking(&'static str),
    /// The file's extension indicates this compression or archive format, but its content does not
    /// match.
    WrongExtension(&'static str),
    LfsPointer,
    NestedArchive,
    TooLong,
}

/// A [`RecordError`] as it is sent to another process: whether it can be skipped, its cause and its
/// remedy.
#[derive(Serialize, Deserialize)]
struct SerializedError(bool, String, String);

impl From<RecordError> for SerializedError {
    fn from(error: RecordError) -> Self {
        Self(error.can_skip(), error.to_string(), error.into_fatal().remedy())
    }
}

impl<'de> Deserialize<'de> for RecordError {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let SerializedError(can_skip, cause, remedy) = SerializedError::deserialize(deserializer)?;
        let error = Self::Malformed { cause, remedy: remedy.into() };
        Ok(if can_skip { error } else { error.into_fatal() })
    }
}

/// Returns `bytes` as text if they are valid UTF-8 without NUL. Faster than
/// [`RecordError::validate_text`], but does not locate the error.
pub(crate) fn valid_text(bytes: &[u8]) -> Option<&str> {
    simdutf8::basic::from_utf8(bytes).ok().filter(|_| memchr::memchr(0, bytes).is_none())
}

impl RecordError {
    pub fn malformed(cause: impl Into<String>, remedy: impl Into<Cow<'static, str>>) -> Self {
        Self::Malformed { cause: cause.into(), remedy: remedy.into() }
    }

    pub fn fatal(cause: impl Into<String>, remedy: impl Into<Cow<'static, str>>) -> Self {
        Self::Fatal { cause: cause.into(), remedy: remedy.into() }
    }

    pub fn unreadable(cause: &std::io::Error) -> Self {
        Self::malformed(
            format!("cannot read the file: {cause}"),
            "Check its permissions, and whether it is a broken link",
        )
    }

    /// Turns `Malformed` into `Fatal`, for cases where skipping the record does not help.
    pub fn into_fatal(self) -> Self {
        match self {
            Self::Malformed { cause, remedy } => Self::Fatal { cause, remedy },
            other => other,
        }
    }

    /// Prefixes the cause of a `Malformed` or `Fatal` error with `location`.
    pub fn with_location(mut self, location: impl fmt::Display) -> Self {
        if let Self::Malformed { cause, .. } | Self::Fatal { cause, .. } = &mut self {
            *cause = format!("{location}: {cause}");
        }
        self
    }

    /// Converts this to an [`Error`] at `file` and `line`.
    pub fn to_error(&self, file: impl fmt::Display, line: Option<u64>) -> Error {
        Error::Input { file: file.to_string(), line, message: self.message() }
    }

    /// Returns the cause followed by the remedy.
    pub fn message(&self) -> String {
        format!("{self}. {}", self.remedy())
    }

    /// Checks that `text`, which was decoded from `encoding`, is valid UTF-8 without NUL. On
    /// failure, returns the number of lines before the first error, and the error.
    pub fn validate_text<'a>(
        text: &'a [u8],
        encoding: &'static Encoding,
    ) -> Result<&'a str, (u32, Self)> {
        let decoded = simdutf8::compat::from_utf8(text);
        let valid = decoded.map_or_else(|error| error.valid_up_to(), str::len);
        let at = memchr::memchr(0, &text[..valid]).unwrap_or(valid);
        let Some(&byte) = text.get(at) else { return Ok(decoded.unwrap_or_default()) };
        let column = (at - memchr::memrchr(b'\n', &text[..at]).map_or(0, |end| end + 1)) as u32 + 1;
        let error = match byte {
            0 => Self::Nul { column },
            _ if encoding == UTF_8 => Self::Utf8 { column, byte },
            _ => Self::Undecodable(encoding),
        };
        Err((memchr::memchr_iter(b'\n', &text[..at]).count() as u32, error))
    }

    /// Returns whether `--on-error skip` can continue past this error.
    pub fn can_skip(&self) -> bool {
        use RecordError::*;
        !matches!(self, TooLong | Columnar | WrongExtension(_) | LfsPointer | Fatal { .. })
    }

    fn remedy(&self) -> String {
        const SKIP: &str = "or skip such records with --on-error skip";
        match self {
            Self::Utf8 { .. } | Self::Undecodable(_) => {
                format!(
                    "Set the file's encoding with --encoding, replace bad bytes with --lossy, \
                     {SKIP}"
                )
            }
            Self::Nul { .. } => format!("If the file is UTF-16, set that with --encoding, {SKIP}"),
            Self::Malformed { remedy, .. } => {
                format!("{remedy}. To skip such records, add --on-error skip")
            }
            Self::Fatal { remedy, .. } => remedy.to_string(),
            Self::Utf16(label) => format!("Read it with --encoding {label}"),
            Self::Utf32 => "Convert it first, with iconv -f utf-32 -t utf-8".into(),
            Self::NotText(_) => {
                "Choose other files with --include, or skip this one with --on-error skip".into()
            }
            Self::Columnar => "To be read as records, the file must be uncompressed and be \
                 named *.parquet or *.arrow"
                .into(),
            Self::UnsupportedPacking(_) => {
                "Unpack it first, or pipe its text to shardc and pass - as the input".into()
            }
            Self::WrongExtension(_) => {
                "If its download failed, download it again. If it is already unpacked, remove the \
                 extension from its name"
                    .into()
            }
            Self::LfsPointer => "Download the data with git lfs pull".into(),
            Self::NestedArchive => {
                "Unpack the outer layer first, or choose other files with --include".into()
            }
            Self::TooLong => {
                "Close any open quote, break the row into lines, or choose a smaller unit with \
                 --rows"
                    .into()
            }
        }
    }
}

impl std::error::Error for RecordError {}

impl fmt::Display for RecordError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Utf8 { column, byte } => {
                write!(f, "invalid UTF-8 at byte {column} (0x{byte:02X})")
            }
            Self::Undecodable(encoding) => write!(f, "invalid {}", encoding.name()),
            Self::Nul { column } => write!(f, "a NUL at byte {column}, which is not valid in text"),
            Self::Malformed { cause, .. } | Self::Fatal { cause, .. } => f.write_str(cause),
            Self::Utf16(_) => write!(f, "the file looks like UTF-16 without a byte-order mark"),
            Self::Utf32 => write!(f, "the file is UTF-32, which shardc does not decode"),
            Self::NotText(what) => write!(f, "the file is {what}, not text"),
            Self::Columnar => write!(f, "the file is Parquet or Arrow, not text"),
            Self::UnsupportedPacking(format) => {
                write!(
                    f,
                    "the file is packed with {format}; shardc reads gzip, zstd, bzip2, xz, tar \
                     and zip"
                )
            }
            Self::WrongExtension(format) => {
                write!(f, "the file's extension says {format}, but its content is not {format}")
            }
            Self::LfsPointer => write!(f, "the file is a Git LFS pointer, not the data itself"),
            Self::NestedArchive => {
                write!(
                    f,
                    "the file is an archive inside an archive, or is compressed too many times"
                )
            }
            Self::TooLong => {
                write!(f, "the row is longer than the limit of {} GiB", MAX_RECORD >> 30)
            }
        }
    }
}
