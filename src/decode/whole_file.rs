//! Reads a whole file at once, such as a dictionary, with the same unpacking and decoding as a
//! corpus.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use encoding_rs::{Encoding, UTF_8};

use super::layers::{LayerReader, UnpackedFile};
use crate::error::IoContext;
use crate::formats::{Block, BlockSplitter, Framing};
use crate::input::discover::split_member;
use crate::input::{FileFilter, Input, LoadProgress, Origin, RecordError};
use crate::options::Options;
use crate::util::{MAX_RECORD, Pool, join_truncated};
use crate::{Error, Result};

const BLOCK_BYTES: usize = 1 << 20;

/// Calls `read` with the file or pipe at `argument`, or with the one archive member that it
/// selects. `read` returns I/O errors in the outer result, and errors in the content in the inner
/// one.
pub(crate) fn read_one<T>(
    argument: &Path,
    loading: Option<&dyn LoadProgress>,
    read: impl FnOnce(UnpackedFile) -> io::Result<Result<T>>,
) -> Result<T> {
    let (path, member) = split_member(argument);
    let file = File::open(path).io_context("read", path)?;
    let metadata = file.metadata().io_context("read", path)?;
    let input = Input { member, ..Input::new(String::new(), path.into(), &metadata) };
    let (mut read, mut result, mut members) = (Some(read), None, Vec::new());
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
    loading.inspect(|loading| loading.begin(input.size));
    let on_read = |bytes| loading.map_or(Ok(()), |loading| loading.advance(bytes));
    LayerReader::new(&input, UTF_8, &FileFilter::default(), &on_read, &mut visit).read(file)?;
    match result {
        Some(result) if members.len() <= 1 => result,
        _ => {
            let (archive, members) = (input.origin, join_truncated(members));
            let message = format!(
                "it is an archive of several files: {members}. Name one as {archive}::MEMBER"
            );
            Err(Error::input(archive, message))
        }
    }
}

/// Reads the text of a file or pipe, with LF line ends.
///
/// `--encoding` applies only if the file is not UTF-8, as a dictionary need not have the corpus's
/// encoding.
pub(crate) fn read_text(path: &Path, options: &Options) -> Result<String> {
    read_one(path, None, |file| {
        Ok(file.read_all()?.and_then(|(origin, bytes)| decode_text(&origin, &bytes, options)))
    })
}

impl UnpackedFile<'_> {
    pub fn read_all(self) -> io::Result<Result<(Origin, Vec<u8>)>> {
        let (origin, mut bytes) = (self.origin.clone(), Vec::new());
        if self.bytes().take(MAX_RECORD as u64 + 1).read_to_end(&mut bytes)? > MAX_RECORD {
            let limit = MAX_RECORD >> 30;
            let message = format!("it has over the limit of {limit} GiB. Check the path");
            return Ok(Err(Error::input(origin, message)));
        }
        Ok(Ok((origin, bytes)))
    }
}

impl Input {
    /// Like [`read_text`], for an input that is neither compressed nor an archive.
    pub fn read_text(&self, options: &Options) -> Result<String> {
        decode_text(&self.origin, &self.read_head(usize::MAX)?, options)
    }
}

/// Decodes `bytes` as [`read_text`] does: as UTF-8 or, failing that, with `--encoding`.
pub(crate) fn decode_text(origin: &Origin, bytes: &[u8], options: &Options) -> Result<String> {
    let encoding = options.text_encoding()?;
    decode(origin, bytes, UTF_8).or_else(|_| decode(origin, bytes, encoding))
}

fn decode(origin: &Origin, mut bytes: &[u8], encoding: &'static Encoding) -> Result<String> {
    let (mut text, mut first_error) = (String::new(), None);
    let mut collect = |block: Block| {
        for segment in block.segments {
            match (
                segment.error,
                RecordError::validate_text(&block.buffer[segment.range], segment.stream.encoding),
            ) {
                _ if first_error.is_some() => {}
                (Some(error), _) => first_error = Some((None, error)),
                (_, Err((lines_before, error))) => {
                    first_error = Some((
                        Some(text.lines().count() as u64 + u64::from(lines_before) + 1),
                        error,
                    ));
                }
                (_, Ok(valid)) => text += valid,
            }
        }
        Ok(())
    };
    let buffers = Pool::default();
    let mut splitter = BlockSplitter::new(Framing::LineEnd, BLOCK_BYTES, &buffers, &mut collect);
    let fed = UnpackedFile::new(origin.clone(), &mut bytes, encoding)
        .and_then(|f| f.feed(&mut splitter, None));
    fed.and_then(|()| splitter.finish()).io_context("read", origin.display_name.as_ref())?;
    let Some((line, error)) = first_error else { return Ok(text) };
    let message = format!("{error}. Save it as UTF-8 text, or name its encoding with --encoding");
    Err(Error::Input { file: origin.to_string(), line, message })
}
