//! Detects the file type of a stream from its first bytes.

use std::io::{self, Read};

use encoding_rs::{Encoding, UTF_16BE, UTF_16LE};

use super::compression::Compression;
use crate::input::{RecordError, packing_from_extension};

const HEAD_BYTES: usize = 4096;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum FileType {
    Compressed(Compression),
    Tar,
    Zip,
    /// Text in this encoding, after a byte-order mark of this length.
    Text(&'static Encoding, usize),
    Unreadable(RecordError),
}

static SIGNATURES: [(&[u8], RecordError); 14] = [
    (b"version https://git-lfs.github.com/spec/", RecordError::LfsPointer),
    (b"\x04\x22\x4d\x18", RecordError::UnsupportedPacking("lz4")),
    (b"Rar!\x1a\x07", RecordError::UnsupportedPacking("rar")),
    (b"7z\xbc\xaf\x27\x1c", RecordError::UnsupportedPacking("7z")),
    (b"\x89PNG\r\n", RecordError::NotText("a PNG image")),
    (b"\xff\xd8\xff", RecordError::NotText("a JPEG image")),
    (b"%PDF-1.", RecordError::NotText("a PDF document")),
    (b"\x7fELF", RecordError::NotText("a program")),
    (b"PAR1\x15", RecordError::Columnar),
    (b"PAR1\0", RecordError::Columnar),
    (b"ARROW1\0\0", RecordError::Columnar),
    (b"\xff\xff\xff\xff", RecordError::Columnar),
    (b"\xff\xfe\0\0", RecordError::Utf32),
    (b"\0\0\xfe\xff", RecordError::Utf32),
];

/// Reads the head of `stream`, and returns the file type and the bytes read. Text without a
/// byte-order mark is assumed to be in `encoding`.
pub(crate) fn sniff(
    stream: &mut dyn Read,
    encoding: &'static Encoding,
) -> io::Result<(FileType, Vec<u8>)> {
    let mut head = Vec::with_capacity(HEAD_BYTES);
    stream.take(HEAD_BYTES as u64).read_to_end(&mut head)?;
    Ok((identify(&head, encoding), head))
}

/// The number of bytes that [`by_signature`] needs.
pub(crate) const SIGNATURE_BYTES: usize = 265;

/// Returns the file type if `head` has a known signature (magic number).
pub(crate) fn by_signature(head: &[u8]) -> Option<FileType> {
    let has = |at: usize, magic: &[u8]| head.get(at..).is_some_and(|rest| rest.starts_with(magic));
    Some(if let Some(compression) = Compression::detect(head) {
        FileType::Compressed(compression)
    } else if has(257, b"ustar\0") || has(257, b"ustar  \0") {
        FileType::Tar
    } else if has(0, b"PK\x03\x04") || has(0, b"PK\x05\x06") {
        FileType::Zip
    } else {
        FileType::Unreadable(SIGNATURES.iter().find(|(magic, _)| has(0, magic))?.1.clone())
    })
}

/// Returns an error if a file is a placeholder for the data: a Git LFS pointer or, say, an error
/// page that was saved as `name.gz`. `file_type` is what the first bytes show, if anything.
pub(crate) fn placeholder_error(name: &str, file_type: Option<&FileType>) -> Option<RecordError> {
    match file_type {
        Some(FileType::Unreadable(RecordError::LfsPointer)) => Some(RecordError::LfsPointer),
        // The docs of pandas call a Parquet file df.parquet.gzip.
        Some(FileType::Unreadable(RecordError::Columnar | RecordError::UnsupportedPacking(_))) => {
            None
        }
        Some(FileType::Compressed(_) | FileType::Tar | FileType::Zip) => None,
        _ => packing_from_extension(name).map(RecordError::WrongExtension),
    }
}

pub(crate) fn is_columnar(head: &[u8]) -> bool {
    by_signature(head) == Some(FileType::Unreadable(RecordError::Columnar))
}

fn identify(head: &[u8], encoding: &'static Encoding) -> FileType {
    if let Some(file_type) = by_signature(head) {
        file_type
    } else if let Some((marked, length)) = Encoding::for_bom(head) {
        FileType::Text(marked, length)
    } else if encoding == UTF_16LE || encoding == UTF_16BE || !head.contains(&0) {
        FileType::Text(encoding, 0)
    } else {
        diagnose_nuls(head).map_or(FileType::Text(encoding, 0), FileType::Unreadable)
    }
}

/// Returns an error if the NUL bytes show that the whole file is UTF-16 or binary. A stray NUL in
/// text only invalidates its own row.
fn diagnose_nuls(head: &[u8]) -> Option<RecordError> {
    let nuls = |parity| head.iter().skip(parity).step_by(2).filter(|&&byte| byte == 0).count();
    let units = head.len() / 2;
    for (label, high, line_feed) in [("utf-16le", 1, b"\n\0"), ("utf-16be", 0, b"\0\n")] {
        // Text in a Latin script has a NUL in most units. In others, at least its line ends show.
        let mostly = nuls(high) >= 2 && nuls(high) * 2 > units && nuls(1 - high) * 8 <= nuls(high);
        let line_ends = head.chunks(2).filter(|unit| unit == line_feed).count();
        let lines =
            line_ends > 0 && line_ends * 2 > nuls(1 - high) && std::str::from_utf8(head).is_err();
        if mostly || (lines && line_ends * 3 > memchr::memchr_iter(b'\n', head).count() * 2) {
            return Some(RecordError::Utf16(label));
        }
    }
    let garbled = std::str::from_utf8(head).is_err_and(|error| error.error_len().is_some());
    (garbled && nuls(0) + nuls(1) >= 4).then_some(RecordError::NotText("binary data"))
}
