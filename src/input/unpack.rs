//! Reads ranges of the inputs, hashes them, and feeds their text to a block splitter.

use std::io::{self, BufReader};
use std::ops::Range;

use encoding_rs::{Encoding, UTF_8};
use serde::{Deserialize, Serialize};

use super::compression::promised_packing;
use super::digest::Digesting;
use super::layers::{Layers, Peeled};
use super::line_ends::{Content, LineEnds};
use super::sniff::Format;
use super::stored::{OnRead, Reporting};
use super::{Cutter, Detector, Digest, Filter, Framing, Input, PassedOver, Stream};
use crate::error::IoContext;
use crate::{Kind, Options, Result};

/// A byte range of one input, as chosen by its source.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Part {
    /// The index of the input.
    pub input: usize,
    pub range: Range<u64>,
}

/// Reads inputs with the encoding, file filter and format detection that the options give.
#[derive(Debug)]
pub(crate) struct Unpacker {
    encoding: &'static Encoding,
    pub filter: Filter,
    detector: Option<Detector>,
}

impl Unpacker {
    pub fn new(kind: Kind, options: &Options) -> Result<Self> {
        let (encoding, filter) = (options.text_encoding()?, Filter::new(options)?);
        Ok(Self { encoding, filter, detector: Detector::new(kind, options) })
    }

    /// Returns whether a corpus file is Parquet or Arrow.
    pub fn is_columnar(&self, input: &Input) -> Result<bool> {
        self.detector.as_ref().map_or(Ok(false), |detector| detector.is_columnar(input))
    }

    /// Returns the stream's description if the input is stored as uncompressed UTF-8, and so can be
    /// read from any offset.
    pub fn bare(&self, input: &Input) -> Result<Option<Stream>> {
        if input.spooled_at.is_none() && promised_packing(&input.origin.name).is_some() {
            return Ok(None);
        }
        let mut stored = input.open(input.whole())?;
        let look = |file: Peeled| match file.format {
            Format::Text(encoding, _) if encoding == UTF_8 && input.member.is_none() => {
                file.open(self.detector.as_ref(), |stream, text| Ok(text.is_ok().then_some(stream)))
            }
            _ => Ok(None),
        };
        let file = Peeled::new(input.origin.clone(), &mut stored, self.encoding);
        file.and_then(look).cannot("read", input.origin.shown.as_ref())
    }

    pub fn starts_with_field(&self, input: &Input, field: &str) -> bool {
        let mut has_field = false;
        self.peek(input, &|_| Ok(()), |file| {
            has_field = file.open(self.detector.as_ref(), |stream, text| {
                text.map_or(Ok(false), |text| stream.layout.starts_with_field(text, field))
            })?;
            Ok(false)
        });
        has_field
    }

    /// Calls `look` with the file, or with each member of an archive, until it returns false. An
    /// error only ends the visit: the build reports it when it reads `input`.
    pub(super) fn peek(
        &self,
        input: &Input,
        on_read: OnRead,
        mut look: impl FnMut(Peeled) -> io::Result<bool>,
    ) {
        let mut visit = |file: Peeled| match look(file)? {
            true => Ok(()),
            false => Err(io::Error::other("the rest is not needed")),
        };
        if let Ok(stored) = input.open(input.whole()) {
            _ = self.layers(input, on_read, &mut visit).read(stored);
        }
    }

    /// Splits an uncompressed UTF-8 file into ranges of whole records, each just over `size` bytes.
    /// Any other file is one range.
    pub fn ranges(&self, input: &Input, framing: Framing, size: u64) -> Result<Vec<Range<u64>>> {
        let Some(stream) = (input.size > size).then(|| self.bare(input)).transpose()?.flatten()
        else {
            return Ok(vec![input.whole()]);
        };
        let (framing, mut file) = (stream.layout.framing(framing), input.open(input.whole())?);
        let mut cuts = vec![0];
        let mut find_cuts = || -> io::Result<()> {
            loop {
                let from = cuts[cuts.len() - 1] + size - 1;
                match framing.next_cut(&mut BufReader::new(file.skip_to(from)))? {
                    Some(distance) if from + distance < input.size => cuts.push(from + distance),
                    _ => return Ok(()),
                }
            }
        };
        find_cuts().cannot("read", input.origin.shown.as_ref())?;
        cuts.push(input.size);
        Ok(cuts.windows(2).map(|pair| pair[0]..pair[1]).collect())
    }

    /// Feeds the text in a range of `input` to the block splitter, and hashes the range's stored
    /// bytes.
    pub fn read(
        &self,
        input: &Input,
        range: &Range<u64>,
        cutter: &mut Cutter,
        on_read: OnRead,
    ) -> Result<(Digest, PassedOver)> {
        let shown = input.origin.shown.as_ref();
        let mut stored = Digesting::new(input.open(range.clone())?);
        let mut passed_over = PassedOver::default();
        // A range may be too short to detect the record format, so detect it from the start of the
        // file.
        match (*range != input.whole()).then(|| self.bare(input)).transpose()?.flatten() {
            None => {
                let mut feed = |file: Peeled| file.feed(cutter, self.detector.as_ref());
                passed_over = self.layers(input, on_read, &mut feed).read(&mut stored)?.passed_over;
            }
            Some(stream) => {
                let content =
                    self.detector.as_ref().map(|detector| detector.content(&input.origin));
                let text = LineEnds::new(
                    Reporting(&mut stored, on_read),
                    content.unwrap_or(Content::List),
                );
                let is_first = range.start == 0;
                let mut text = if is_first { text } else { text.after_line_feed() };
                cutter.feed(stream, is_first, &mut text).cannot("read", shown)?;
            }
        }
        Ok((stored.finish_range(input, range)?, passed_over))
    }

    pub(super) fn layers<'a>(
        &'a self,
        input: &'a Input,
        on_read: OnRead<'a>,
        visit: &'a mut dyn FnMut(Peeled) -> io::Result<()>,
    ) -> Layers<'a> {
        Layers::new(input, self.encoding, &self.filter, on_read, visit)
    }
}
