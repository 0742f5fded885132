//! Reads ranges of the inputs, hashes them, and feeds their text to a block splitter.

use std::io::{self, BufReader, Read};
use std::ops::Range;

use encoding_rs::UTF_8;
use serde::{Deserialize, Serialize};

use super::blocks::BlockSplitter;
use super::detect::FormatDetector;
use super::framing::Framing;
use crate::decode::{FileType, LineEndNormalizer, UnpackedFile, Unpacker};
use crate::error::{IoContext, Result};
use crate::formats::json::NestedArrayReader;
use crate::formats::{ColumnarFile, FieldFinder, Peeked, Stream};
use crate::input::{
    Convention, Digest, HashingReader, Input, OnRead, RecordError, ReportingReader, SkippedFiles,
    packing_from_extension,
};
use crate::options::InputConfig;

/// A byte range of one input, as chosen by its source.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Part {
    /// The index of the input.
    pub input: usize,
    pub range: Range<u64>,
}

/// Reads the text inputs of a build: unpacks each, detects its format, and feeds it to a splitter.
#[derive(Debug)]
pub(crate) struct InputReader {
    pub config: InputConfig,
    pub convention: Convention,
    pub unpacker: Unpacker,
}

impl InputReader {
    pub fn new(config: InputConfig, convention: Convention) -> Result<Self> {
        Ok(Self { unpacker: Unpacker::new(&config)?, config, convention })
    }

    fn detector(&self) -> FormatDetector<'_> {
        FormatDetector {
            config: &self.config,
            is_treebank: self.convention == Convention::Treebank,
        }
    }

    /// Detects the format of `file`, and calls `read` with its records' text, or with the reason why
    /// it has none.
    fn with_records<T>(
        &self,
        mut file: UnpackedFile,
        read: impl FnOnce(Stream, Result<&mut dyn Read, RecordError>) -> io::Result<T>,
    ) -> io::Result<T> {
        let detector = self.detector();
        let origin = std::mem::take(&mut file.origin);
        let (encoding, mut text) = match file.into_text(detector.text_kind(&origin)) {
            Ok(text) => text,
            Err(error) => return read(Stream::plain(origin), Err(error)),
        };
        let mut head = Vec::new();
        let record_format = match detector.detect(&origin, &mut text, &mut head)? {
            Ok(record_format) => record_format,
            Err(error) => return read(Stream::plain(origin), Err(error)),
        };
        let stream = Stream { origin, encoding, record_format };
        let mut text = head.chain(text);
        match detector.records_path(&stream.record_format) {
            Some(path) => read(stream, Ok(&mut NestedArrayReader::new(text, path))),
            None => read(stream, Ok(&mut text)),
        }
    }

    /// Returns whether a corpus file is Parquet or Arrow.
    pub fn is_columnar(&self, input: &Input) -> Result<bool> {
        self.detector().is_columnar(input)
    }

    /// Returns the stream's description if the input is stored as uncompressed UTF-8, and so can be
    /// read from any offset.
    pub fn seekable_stream(&self, input: &Input) -> Result<Option<Stream>> {
        if input.spooled_at.is_none() && packing_from_extension(&input.origin.name).is_some() {
            return Ok(None);
        }
        let mut stored = input.open(input.full_range())?;
        let look = |file: UnpackedFile| match file.file_type {
            FileType::Text(encoding, _) if encoding == UTF_8 && input.member.is_none() => {
                self.with_records(file, |stream, text| Ok(text.is_ok().then_some(stream)))
            }
            _ => Ok(None),
        };
        let file = UnpackedFile::new(input.origin.clone(), &mut stored, self.config.encoding);
        file.and_then(look).io_context("read", input.origin.display_name.as_ref())
    }

    pub fn first_records_have_field(&self, input: &Input, field: &str) -> bool {
        self.peek_field(input, field) != Peeked::Absent
    }

    /// Returns what the first records of `input` show of `field`. Reading the input reports any error.
    pub fn peek_field(&self, input: &Input, field: &str) -> Peeked {
        let mut peeked = Peeked::Absent;
        if self.is_columnar(input).unwrap_or(false) {
            let file = ColumnarFile::open(input).ok();
            return match file.and_then(|file| FieldFinder::new(&file).find(field)) {
                Some((_, ty)) if ty.is_list() => Peeked::List,
                Some(_) => Peeked::Other,
                None => peeked,
            };
        }
        self.unpacker.peek(input, &|_| Ok(()), |file| {
            peeked = self.with_records(file, |stream, text| {
                text.map_or(Ok(Peeked::Absent), |text| stream.record_format.peek_field(text, field))
            })?;
            Ok(false)
        });
        peeked
    }

    /// Splits an uncompressed UTF-8 file into ranges of whole records, each just over `size` bytes.
    /// Any other file is one range.
    pub fn ranges(&self, input: &Input, framing: Framing, size: u64) -> Result<Vec<Range<u64>>> {
        let Some(stream) =
            (input.size > size).then(|| self.seekable_stream(input)).transpose()?.flatten()
        else {
            return Ok(vec![input.full_range()]);
        };
        let framing = stream.record_format.framing(framing);
        let mut file = input.open(input.full_range())?;
        let mut boundaries = vec![0];
        let mut find_boundaries = || -> io::Result<()> {
            loop {
                let from = boundaries[boundaries.len() - 1] + size - 1;
                match framing.next_boundary(&mut BufReader::new(file.skip_to(from)))? {
                    Some(distance) if from + distance < input.size => {
                        boundaries.push(from + distance)
                    }
                    _ => return Ok(()),
                }
            }
        };
        find_boundaries().io_context("read", input.origin.display_name.as_ref())?;
        boundaries.push(input.size);
        Ok(boundaries.windows(2).map(|pair| pair[0]..pair[1]).collect())
    }

    /// Feeds the text in a range of `input` to the block splitter, and hashes the range's stored
    /// bytes.
    pub fn read(
        &self,
        input: &Input,
        range: &Range<u64>,
        splitter: &mut BlockSplitter,
        on_read: OnRead,
    ) -> Result<(Digest, SkippedFiles)> {
        let shown = input.origin.display_name.as_ref();
        let mut stored = HashingReader::new(input.open(range.clone())?.read_through());
        let mut skipped_files = SkippedFiles::default();
        // A range may be too short to detect the record format, so detect it from the start of the
        // file.
        match (*range != input.full_range())
            .then(|| self.seekable_stream(input))
            .transpose()?
            .flatten()
        {
            None => {
                let mut feed = |file: UnpackedFile| {
                    self.with_records(file, |stream, text| match text {
                        Ok(text) => splitter.feed(stream, true, text),
                        Err(error) => {
                            splitter.reject(stream, error);
                            Ok(())
                        }
                    })
                };
                skipped_files = self
                    .unpacker
                    .layer_reader(input, on_read, &mut feed)
                    .read(&mut stored)?
                    .skipped_files;
            }
            Some(stream) => {
                let text_kind = self.detector().text_kind(&input.origin);
                let text = LineEndNormalizer::new(ReportingReader(&mut stored, on_read), text_kind);
                let is_first = range.start == 0;
                let mut text = if is_first { text } else { text.after_line_feed() };
                splitter.feed(stream, is_first, &mut text).io_context("read", shown)?;
            }
        }
        Ok((stored.finish_range(input, range)?, skipped_files))
    }
}
