//! Reads a whole file at once, such as a dictionary, with the same unpacking and decoding as a
//! corpus.

use std::io::{self, Read};
use std::path::Path;

use encoding_rs::{Encoding, UTF_8};

use super::layers::{LayerReader, UnpackedFile};
use crate::decode::TextKind;
use crate::error::{Error, IoContext, Result};
use crate::input::discover::split_member;
use crate::input::{FileFilter, Input, Origin, RecordError};
use crate::progress::{ProgressTracker, Stage};
use crate::storage;
use crate::util::{MAX_RECORD, join_truncated};

/// Calls `read` with the file or pipe at `argument`, or with the one archive member that it
/// selects. `read` returns I/O errors in the outer result, and errors in the content in the inner
/// one.
pub(crate) fn read_one<T>(
    argument: &Path,
    progress: Option<&ProgressTracker>,
    read: impl FnOnce(UnpackedFile) -> io::Result<Result<T>>,
) -> Result<T> {
    let (path, member) = split_member(argument);
    let file = storage::open_stream(path).io_context("read", path)?;
    let info = storage::stat(path).io_context("read", path)?;
    let input = Input { member, ..Input::new(String::new(), path.into(), &info) };
    let mut read = Some(read);
    let mut result = None;
    let mut members = Vec::new();
    let mut visit = |file: UnpackedFile| {
        members.extend(file.member.map(String::from));
        if let Some(read) = read.take() {
            result = Some(match file.error() {
                Some(error @ (RecordError::LfsPointer | RecordError::WrongExtension(_))) => {
                    Err(error.to_error(&file.origin, None))
                }
                _ => read(file)?,
            });
        }
        Ok(())
    };
    progress.inspect(|progress| progress.start(Stage::Load, input.size));
    let on_read = |bytes| progress.map_or(Ok(()), |progress| progress.advance(bytes));
    LayerReader::new(&input, UTF_8, &FileFilter::default(), &on_read, &mut visit).read(file)?;
    match result {
        Some(result) if members.len() <= 1 => result,
        _ => {
            let archive = input.origin;
            let members = join_truncated(members);
            let message = format!(
                "this is an archive of several files: {members}. Choose one with {archive}::MEMBER"
            );
            Err(Error::input(archive, message))
        }
    }
}

/// Reads the text of a file or pipe, with LF line ends.
///
/// `--encoding` applies only if the file is not UTF-8, as a dictionary need not have the corpus's
/// encoding.
pub(crate) fn read_text(path: &Path, encoding: &'static Encoding) -> Result<String> {
    read_one(path, None, |file| {
        Ok(file.read_all()?.and_then(|(origin, bytes)| decode_text(&origin, &bytes, encoding)))
    })
}

impl UnpackedFile<'_> {
    pub fn read_all(self) -> io::Result<Result<(Origin, Vec<u8>)>> {
        let origin = self.origin.clone();
        let mut bytes = Vec::new();
        if self.bytes().take(MAX_RECORD as u64 + 1).read_to_end(&mut bytes)? > MAX_RECORD {
            let limit = MAX_RECORD >> 30;
            let message =
                format!("the file is larger than the limit of {limit} GiB. Check the path");
            return Ok(Err(Error::input(origin, message)));
        }
        Ok(Ok((origin, bytes)))
    }
}

impl Input {
    /// Like [`read_text`], for an input that is neither compressed nor an archive.
    pub fn read_text(&self, encoding: &'static Encoding) -> Result<String> {
        decode_text(&self.origin, &self.read_head(usize::MAX)?, encoding)
    }
}

/// Decodes `bytes` as [`read_text`] does: as UTF-8 or, failing that, with `--encoding`.
pub(crate) fn decode_text(
    origin: &Origin,
    bytes: &[u8],
    encoding: &'static Encoding,
) -> Result<String> {
    decode(origin, bytes, UTF_8).or_else(|_| decode(origin, bytes, encoding))
}

/// Decodes `bytes` in one encoding, and ends the last line with LF.
fn decode(origin: &Origin, mut bytes: &[u8], encoding: &'static Encoding) -> Result<String> {
    let fail = |line, error: RecordError| {
        let message =
            format!("{error}. Save the file as UTF-8 text, or set its encoding with --encoding");
        Error::Input { file: origin.to_string(), line, message }
    };
    let path = origin.display_name.as_ref();
    let file = UnpackedFile::new(origin.clone(), &mut bytes, encoding).io_context("read", path)?;
    let (encoding, mut reader) =
        file.into_text(TextKind::List).map_err(|error| fail(None, error))?;
    let mut text = Vec::new();
    reader.read_to_end(&mut text).map_err(|error| match error.downcast::<RecordError>() {
        Ok(error) => error.to_error(origin, None),
        Err(error) => Error::io("read", path, error),
    })?;
    if text.len() > MAX_RECORD
        && text.split(|&byte| byte == b'\n').any(|line| line.len() > MAX_RECORD)
    {
        return Err(RecordError::TooLong.to_error(origin, None));
    }
    if text.last().is_some_and(|&last| last != b'\n') {
        text.push(b'\n');
    }
    let valid = RecordError::validate_text(&text, encoding).map(String::from);
    valid.map_err(|(lines_before, error)| fail(Some(u64::from(lines_before) + 1), error))
}
