//! Peels compression, archive and encoding off a file, and feeds its text to a cutter.

use std::cell::Cell;
use std::io::{self, BufReader, Read, Seek, SeekFrom};
use std::ops::Range;

use encoding_rs::{Encoding, UTF_8};
use flate2::bufread::MultiGzDecoder;

use super::decode::Decoding;
use super::digest::Digesting;
use super::sniff::{Format, sniff};
use super::{Cutter, Digest, Fault, Filter, Framing, Input, Origin, PassedOver, Stream, archive};
use crate::error::IoContext;
use crate::{Error, Options, Result};

/// Enough for a gzip member of a twice-compressed archive, and an end to gzip files that hold themselves.
const MAX_LAYERS: usize = 4;
const BUFFER_BYTES: usize = 32 << 10;

/// A range of an input: all of it, unless it is plain UTF-8.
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

    /// One that reads all of an archive.
    pub(super) fn of_all(encoding: &'static Encoding) -> Self {
        Self { encoding, filter: Filter::default() }
    }

    /// Cuts a plain file into ranges of whole records, each just over `size` bytes. Any other file
    /// is one range.
    pub fn ranges(&self, input: &Input, framing: Framing, size: u64) -> Result<Vec<Range<u64>>> {
        let mut file = BufReader::new(input.open()?);
        let mut cuts = vec![0];
        let mut find_cuts = || -> io::Result<()> {
            let (format, _) = sniff(&mut file, self.encoding)?;
            if input.member.is_some() || !matches!(format, Format::Text(e, _) if e == UTF_8) {
                return Ok(());
            }
            loop {
                let from = file.seek(SeekFrom::Start(cuts[cuts.len() - 1] + size - 1))?;
                match framing.next_cut(&mut file)? {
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
        on_read: &dyn Fn(u64),
    ) -> Result<(Digest, PassedOver)> {
        let shown = input.origin.shown.as_ref();
        let mut file = input.open()?;
        file.seek(SeekFrom::Start(range.start)).cannot("read", shown)?;
        let position = Cell::new(range.start);
        let on_read = |bytes| {
            position.set(position.get() + bytes);
            on_read(bytes);
        };
        // One byte past the planned end shows whether the file has grown.
        let length = range.end - range.start;
        let mut raw =
            Digesting::new(file.take(length + u64::from(range.end == input.size)), &on_read);

        let mut layers = Layers::new(self, input, cutter);
        let fed = match range.start {
            0 => layers.peel(input.origin.clone(), &mut raw, 0, false),
            _ => layers.cutter.feed(
                Stream { origin: input.origin.clone(), encoding: UTF_8 },
                false,
                &mut raw,
            ),
        };
        let passed_over = layers.finish(fed, position.get())?;
        let digest = raw.finish().cannot("read", shown)?;
        if digest.size != length {
            let message = "its size changed during the build. Compile again when it is complete";
            return Err(Error::input(&input.origin, message));
        }
        Ok((digest, passed_over))
    }

    /// Feeds the text in `bytes`, which are all of `input`, to `cutter`.
    pub(super) fn read_bytes(
        &self,
        input: &Input,
        mut bytes: &[u8],
        cutter: &mut Cutter,
    ) -> Result<()> {
        let mut layers = Layers::new(self, input, cutter);
        let fed = layers.peel(input.origin.clone(), &mut bytes, 0, false);
        layers.finish(fed, input.size - bytes.len() as u64).map(drop)
    }
}

/// The state of reading one input.
struct Layers<'a, 'b> {
    unpacker: &'a Unpacker,
    input: &'a Input,
    cutter: &'a mut Cutter<'b>,
    passed_over: PassedOver,
    /// Why the input, though sound, is not what was asked for.
    problem: Option<String>,
}

impl<'a, 'b> Layers<'a, 'b> {
    fn new(unpacker: &'a Unpacker, input: &'a Input, cutter: &'a mut Cutter<'b>) -> Self {
        Self { unpacker, input, cutter, passed_over: PassedOver::default(), problem: None }
    }

    /// `fed` is how the reading ended, after `position` stored bytes.
    fn finish(self, fed: io::Result<()>, position: u64) -> Result<PassedOver> {
        let origin = &self.input.origin;
        match fed {
            Err(error) if error.raw_os_error().is_none() => {
                // The cause may quote a whole header of garbage.
                let cause: String = error.to_string().chars().take(80).collect();
                let message = format!(
                    "damaged or cut short at or before byte {position}: {cause}. Fetch or pack it again"
                );
                return Err(Error::input(origin, message));
            }
            fed => fed.cannot("read", origin.shown.as_ref())?,
        }
        self.problem.map_or(Ok(self.passed_over), |problem| Err(Error::input(origin, problem)))
    }

    fn peel(
        &mut self,
        origin: Origin,
        bytes: &mut dyn Read,
        depth: usize,
        is_member: bool,
    ) -> io::Result<()> {
        let (format, head) = sniff(bytes, self.unpacker.encoding)?;
        let mark = if let Format::Text(_, mark) = format { mark } else { 0 };
        let mut bytes = head[mark..].chain(bytes);
        match format {
            Format::Gzip if depth < MAX_LAYERS => {
                let mut inner = MultiGzDecoder::new(BufReader::with_capacity(BUFFER_BYTES, bytes));
                self.peel(origin, &mut inner, depth + 1, is_member)?;
            }
            Format::Tar if !is_member => {
                let mut passed_over = PassedOver::default();
                self.problem = archive::read_members(
                    self.input,
                    &mut BufReader::with_capacity(BUFFER_BYTES, bytes),
                    &self.unpacker.filter,
                    &mut passed_over,
                    &mut |origin, member| self.peel(origin, member, depth + 1, true),
                )?;
                self.passed_over = passed_over;
            }
            Format::Text(..) if self.input.member.is_some() && !is_member => {
                self.problem = Some("it is not a tar archive. Leave out ::MEMBER".into());
            }
            Format::Text(encoding, _) if encoding == UTF_8 => {
                self.cutter.feed(Stream { origin, encoding }, true, &mut bytes)?;
            }
            Format::Text(encoding, _) => {
                let mut text = Decoding::new(BufReader::new(bytes), encoding);
                self.cutter.feed(Stream { origin, encoding }, true, &mut text)?;
            }
            Format::Gzip | Format::Tar => {
                self.cutter.reject(Stream { origin, encoding: UTF_8 }, Fault::Nested)
            }
            Format::Unreadable(fault) => {
                self.cutter.reject(Stream { origin, encoding: UTF_8 }, fault)
            }
        }
        Ok(())
    }
}
