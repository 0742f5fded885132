//! Reads ranges of the inputs, hashes them, and feeds their text to a block splitter.

use std::io::{self, BufReader};
use std::ops::Range;

use encoding_rs::{Encoding, UTF_8};
use serde::{Deserialize, Serialize};

use super::blocks::BlockSplitter;
use super::detect::FormatDetector;
use super::framing::Framing;
use crate::Result;
use crate::decode::{
    FileType, LayerReader, LineEndNormalizer, TextKind, UnpackedFile, packing_from_extension,
};
use crate::error::IoContext;
use crate::input::{
    Digest, FileFilter, HashingReader, Input, OnRead, ReportingReader, SkippedFiles, Stream,
};
use crate::options::{Kind, Options};

/// A byte range of one input, as chosen by its source.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Part {
    /// The index of the input.
    pub input: usize,
    pub range: Range<u64>,
}

/// Reads inputs with the encoding, file filter and format detection that the options give.
#[derive(Debug)]
pub(crate) struct InputReader {
    encoding: &'static Encoding,
    pub filter: FileFilter,
    detector: Option<FormatDetector>,
}

impl InputReader {
    pub fn new(kind: Kind, options: &Options) -> Result<Self> {
        let (encoding, filter) = (options.text_encoding()?, FileFilter::new(options)?);
        Ok(Self { encoding, filter, detector: FormatDetector::new(kind, options) })
    }

    /// Returns whether a corpus file is Parquet or Arrow.
    pub fn is_columnar(&self, input: &Input) -> Result<bool> {
        self.detector.as_ref().map_or(Ok(false), |detector| detector.is_columnar(input))
    }

    /// Returns the stream's description if the input is stored as uncompressed UTF-8, and so can be
    /// read from any offset.
    pub fn seekable_stream(&self, input: &Input) -> Result<Option<Stream>> {
        if input.spooled_at.is_none() && packing_from_extension(&input.origin.name).is_some() {
            return Ok(None);
        }
        let mut stored = input.open(input.full_range())?;
        let look = |file: UnpackedFile| match file.file_type {
            FileType::Text(encoding, _) if encoding == UTF_8 && input.member.is_none() => file
                .with_text(self.detector.as_ref(), |stream, text| {
                    Ok(text.is_ok().then_some(stream))
                }),
            _ => Ok(None),
        };
        let file = UnpackedFile::new(input.origin.clone(), &mut stored, self.encoding);
        file.and_then(look).io_context("read", input.origin.display_name.as_ref())
    }

    pub fn first_records_have_field(&self, input: &Input, field: &str) -> bool {
        let mut has_field = false;
        self.peek(input, &|_| Ok(()), |file| {
            has_field = file.with_text(self.detector.as_ref(), |stream, text| {
                text.map_or(Ok(false), |text| {
                    stream.record_format.first_records_have_field(text, field)
                })
            })?;
            Ok(false)
        });
        has_field
    }

    /// Calls `look` with the file, or with each member of an archive, until it returns false. An
    /// error only ends the visit: the build reports it when it reads `input`.
    pub(crate) fn peek(
        &self,
        input: &Input,
        on_read: OnRead,
        mut look: impl FnMut(UnpackedFile) -> io::Result<bool>,
    ) {
        let mut visit = |file: UnpackedFile| match look(file)? {
            true => Ok(()),
            false => Err(io::Error::other("the rest is not needed")),
        };
        if let Ok(stored) = input.open(input.full_range()) {
            _ = self.layer_reader(input, on_read, &mut visit).read(stored);
        }
    }

    /// Splits an uncompressed UTF-8 file into ranges of whole records, each just over `size` bytes.
    /// Any other file is one range.
    pub fn ranges(&self, input: &Input, framing: Framing, size: u64) -> Result<Vec<Range<u64>>> {
        let Some(stream) =
            (input.size > size).then(|| self.seekable_stream(input)).transpose()?.flatten()
        else {
            return Ok(vec![input.full_range()]);
        };
        let (framing, mut file) =
            (stream.record_format.framing(framing), input.open(input.full_range())?);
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
        let mut stored = HashingReader::new(input.open(range.clone())?);
        let mut skipped_files = SkippedFiles::default();
        // A range may be too short to detect the record format, so detect it from the start of the
        // file.
        match (*range != input.full_range())
            .then(|| self.seekable_stream(input))
            .transpose()?
            .flatten()
        {
            None => {
                let mut feed = |file: UnpackedFile| file.feed(splitter, self.detector.as_ref());
                skipped_files =
                    self.layer_reader(input, on_read, &mut feed).read(&mut stored)?.skipped_files;
            }
            Some(stream) => {
                let text_kind =
                    self.detector.as_ref().map(|detector| detector.text_kind(&input.origin));
                let text = LineEndNormalizer::new(
                    ReportingReader(&mut stored, on_read),
                    text_kind.unwrap_or(TextKind::List),
                );
                let is_first = range.start == 0;
                let mut text = if is_first { text } else { text.after_line_feed() };
                splitter.feed(stream, is_first, &mut text).io_context("read", shown)?;
            }
        }
        Ok((stored.finish_range(input, range)?, skipped_files))
    }

    pub(crate) fn layer_reader<'a>(
        &'a self,
        input: &'a Input,
        on_read: OnRead<'a>,
        visit: &'a mut dyn FnMut(UnpackedFile) -> io::Result<()>,
    ) -> LayerReader<'a> {
        LayerReader::new(input, self.encoding, &self.filter, on_read, visit)
    }
}
