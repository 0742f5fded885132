//! Reads ranges of the inputs, hashes them, and feeds their text to a cutter.

use std::io::{self, BufReader};
use std::ops::Range;

use encoding_rs::{Encoding, UTF_8};

use super::digest::Digesting;
use super::layers::{Layers, Peeled};
use super::sniff::{Format, sniff};
use super::stored::{OnRead, Reporting};
use super::{Cutter, Digest, Filter, Framing, Input, PassedOver, Stream};
use crate::error::IoContext;
use crate::{Options, Result};

/// A range of an input, as its source cut it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Part {
    /// The number of the input.
    pub input: usize,
    pub range: Range<u64>,
}

#[derive(Debug)]
pub(crate) struct Unpacker {
    encoding: &'static Encoding,
    pub filter: Filter,
}

impl Unpacker {
    pub fn new(options: &Options) -> Result<Self> {
        Ok(Self { encoding: options.text_encoding()?, filter: Filter::new(&options.include)? })
    }

    /// Cuts a plain file into ranges of whole records, each just over `size` bytes. Any other file
    /// is one range.
    pub fn ranges(&self, input: &Input, framing: Framing, size: u64) -> Result<Vec<Range<u64>>> {
        if input.size <= size {
            return Ok(vec![input.whole()]);
        }
        let mut file = input.open(input.whole())?;
        let mut cuts = vec![0];
        let mut find_cuts = || -> io::Result<()> {
            let (format, _) = sniff(&mut file, self.encoding)?;
            if input.member.is_some() || !matches!(format, Format::Text(e, _) if e == UTF_8) {
                return Ok(());
            }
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

    /// Feeds the text in a range of `input` to `cutter`, and hashes the range's stored bytes.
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
        if range.start == 0 {
            let mut feed = |file: Peeled| file.feed(cutter);
            passed_over = self.layers(input, on_read, &mut feed).read(&mut stored)?;
        } else {
            let stream = Stream { origin: input.origin.clone(), encoding: UTF_8 };
            cutter
                .feed(stream, false, &mut Reporting(&mut stored, on_read))
                .cannot("read", shown)?;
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
