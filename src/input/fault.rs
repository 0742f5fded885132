//! Why a record cannot be read.

use std::fmt;

use encoding_rs::{Encoding, UTF_8};

use super::blocks::MAX_RECORD;

/// A cause of rejection. It is small, as a corpus may have millions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Fault {
    /// `column` counts the bytes of the line from 1.
    Utf8 {
        column: u32,
        byte: u8,
    },
    Undecodable(&'static Encoding),
    Nul {
        column: u32,
    },
    // The rest concern a whole file, which then counts as one record.
    Utf16(&'static str),
    Utf32,
    NotText(&'static str),
    Packed(&'static str),
    Nested,
    TooLong,
}

impl Fault {
    /// The first fault in `text`, which was decoded from `encoding`, and its position.
    pub fn find(text: &[u8], encoding: &'static Encoding) -> Option<(usize, Self)> {
        let valid = simdutf8::compat::from_utf8(text).map_or_else(|e| e.valid_up_to(), str::len);
        let at = memchr::memchr(0, &text[..valid]).unwrap_or(valid);
        let byte = *text.get(at)?;
        let column = (at - memchr::memrchr(b'\n', &text[..at]).map_or(0, |end| end + 1)) as u32 + 1;
        let fault = match byte {
            0 => Self::Nul { column },
            _ if encoding == UTF_8 => Self::Utf8 { column, byte },
            _ => Self::Undecodable(encoding),
        };
        Some((at, fault))
    }

    /// Whether `--on-error skip` can go on past it.
    pub fn can_skip(self) -> bool {
        self != Self::TooLong
    }

    pub fn remedy(self) -> String {
        const SKIP: &str = "or leave out such records with --on-error skip";
        match self {
            Self::Utf8 { .. } | Self::Undecodable(_) => {
                format!("Name the file's encoding with --encoding (such as windows-1252), {SKIP}")
            }
            Self::Nul { .. } => format!("If the file is UTF-16, say so with --encoding, {SKIP}"),
            Self::Utf16(label) => format!("Read it with --encoding {label}"),
            Self::Utf32 => "Convert it first, with iconv -f utf-32 -t utf-8".into(),
            Self::NotText(_) => {
                "Choose files with --include, or leave it out with --on-error skip".into()
            }
            Self::Packed(_) => "Unpack it first, or pipe its text in as the input -".into(),
            Self::Nested => "Unpack the outer layer first, or choose files with --include".into(),
            Self::TooLong => "Break it into lines, or choose a smaller unit with --rows".into(),
        }
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Utf8 { column, byte } => {
                write!(f, "invalid UTF-8 at byte {column} (0x{byte:02X})")
            }
            Self::Undecodable(encoding) => write!(f, "invalid {}", encoding.name()),
            Self::Nul { column } => write!(f, "a NUL at byte {column}, which text does not hold"),
            Self::Utf16(_) => write!(f, "the file looks like UTF-16 without a byte-order mark"),
            Self::Utf32 => write!(f, "the file is UTF-32, which shardc does not decode"),
            Self::NotText(what) => write!(f, "the file is {what}, not text"),
            Self::Packed(format) => {
                write!(f, "the file is packed with {format}; shardc reads gzip and tar")
            }
            Self::Nested => {
                write!(f, "the file is an archive in an archive, or compressed many times")
            }
            Self::TooLong => {
                write!(f, "the row is longer than the limit of {} GiB", MAX_RECORD >> 30)
            }
        }
    }
}
