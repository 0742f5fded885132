//! Finds out how a token file is laid out, and checks that it is whole.

use std::io::{self, ErrorKind};

use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use crate::formats::tokens::megatron::{self, Documents, Header, Position};
use crate::formats::tokens::{IdType, llmc};
use crate::input::{Digest, Input, RangeReader};
use crate::options::Format;
use crate::sources::SetupContext;
use crate::util::MAX_RECORD;

/// The most ids in a document: those of the largest row.
pub(super) const MAX_IDS: usize = MAX_RECORD / 4;

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct TokenFile {
    pub id_type: IdType,
    pub layout: Layout,
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) enum Layout {
    Megatron(Box<Index>),
    Nanogpt,
    Llmc,
}

/// The `.idx` file of a Megatron input.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Index {
    input: Input,
    header: Header,
    pub digest: Digest,
    /// For each range of the `.bin` file, the first document that starts in it or later. The end of
    /// the last document follows.
    pub starts: Vec<Position>,
}

impl Layout {
    pub fn name(&self) -> &'static str {
        match self {
            Self::Megatron(_) => "megatron",
            Self::Nanogpt => "nanogpt",
            Self::Llmc => "llmc",
        }
    }

    /// Returns the offset of the first id.
    pub fn header_bytes(&self) -> u64 {
        if matches!(self, Self::Llmc) { llmc::HEADER_BYTES as u64 } else { 0 }
    }
}

fn damage_error(file: &Input, format: &str, cause: impl std::fmt::Display) -> Error {
    let remedy = "Check that it was written and copied completely";
    Error::input(&file.origin, format!("cannot read this file as {format}: {cause}. {remedy}"))
}

/// Returns whether `start` looks like 32-bit ids of a vocabulary with up to 262,144 terms.
fn has_wide_ids(start: &[u8]) -> bool {
    let halves = IdType::U16.decode(start);
    let pairs = halves.as_chunks().0;
    let is_small = |id: i32| id < 4;
    pairs.len() >= 32
        && pairs.iter().all(|&[_, high]| is_small(high))
        && pairs.iter().any(|&[low, _]| low > 255)
}

impl TokenFile {
    /// Opens an `input` that will be read in ranges of `range_bytes`.
    pub fn open(
        input: &Input,
        format: Option<Format>,
        range_bytes: u64,
        setup: SetupContext,
    ) -> Result<Self> {
        let fail = |message: String| Err(Error::input(&input.origin, message));
        let path = input.path.with_extension("idx");
        let found = (!input.is_copy()).then(|| setup.tracker.track(&path)).flatten();
        let start = input.read_head(llmc::HEADER_BYTES)?;
        match (format, found) {
            (None | Some(Format::Megatron), Some(found)) => {
                let index = Input::new(input.origin.name.clone(), path, &found);
                let index = Index::read(index, input, range_bytes, setup)?;
                Ok(Self { id_type: index.header.id_type, layout: Layout::Megatron(index.into()) })
            }
            (Some(Format::Megatron), None) => {
                fail("Megatron's .idx file is missing. Put it beside this file".into())
            }
            (_, Some(_)) => fail(format!(
                "this file has an index, {}, so it is Megatron's. Remove --format, or move the \
                 index away if it belongs to another file",
                path.display()
            )),
            (Some(Format::Nanogpt), _) if llmc::has_magic(&start) => {
                fail("this file starts with llm.c's header. Use --format llmc".into())
            }
            (Some(Format::Nanogpt), _) if input.size % 2 == 1 => {
                let cause = format!("it has {} bytes, but each id has two", input.size);
                Err(damage_error(input, "nanoGPT's", cause))
            }
            (Some(Format::Nanogpt), _) if has_wide_ids(&start) => fail(
                "every second id is nearly 0, so this file seems to hold 32-bit ids, but nanoGPT's \
                 have 16 bits. Store them in Parquet, with a list of ids for each document"
                    .into(),
            ),
            (Some(Format::Nanogpt), _) => {
                Ok(Self { id_type: IdType::U16, layout: Layout::Nanogpt })
            }
            (None, _) if !llmc::has_magic(&start) => fail(
                "this file has neither llm.c's header nor Megatron's .idx file beside it. If it \
                 holds bare 16-bit ids, add --format nanogpt"
                    .into(),
            ),
            _ => match llmc::parse_header(&start, input.size) {
                Ok(id_type) => Ok(Self { id_type, layout: Layout::Llmc }),
                Err(cause) => Err(damage_error(input, "llm.c's", cause)),
            },
        }
    }
}

impl Index {
    /// Reads the whole index in `input`, and checks it against the file of `ids`.
    fn read(input: Input, ids: &Input, range_bytes: u64, setup: SetupContext) -> Result<Self> {
        let header = Header::parse(&input.read_head(megatron::HEADER_BYTES)?, input.size);
        let header = header.map_err(|cause| damage_error(&input, "Megatron's index", cause))?;
        let digest = Digest::of(&input, &|_| setup.progress.check_cancelled())?;
        let mut index = Self { input, header, digest, starts: Vec::new() };
        let mut starts = Vec::new();
        let ranges = ids.size.div_ceil(range_bytes).max(1);
        let mut documents = index.documents(Position::default())?;
        loop {
            let start = documents.position;
            let Some(length) = documents.next_length().map_err(|cause| index.error(cause))? else {
                break;
            };
            // A document that ends beyond the file means a damaged index, which is reported below.
            if length > MAX_IDS as u64 && documents.position.byte <= ids.size {
                let message = format!(
                    "document {} has {length} ids, but a row holds at most {MAX_IDS}. Split it",
                    start.document
                );
                return Err(Error::input(&index.input.origin, message));
            }
            let reached = ranges.min(start.byte / range_bytes + 1) as usize;
            if starts.len() < reached {
                starts.resize(reached, start);
                setup.progress.check_cancelled()?;
            }
        }
        let end = documents.position;
        if end.byte != ids.size {
            let cause = format!("its index lists {} bytes, but it has {}", end.byte, ids.size);
            return Err(damage_error(ids, "Megatron's", cause));
        }
        starts.resize(ranges as usize + 1, end);
        index.starts = starts;
        Ok(index)
    }

    fn documents(&self, start: Position) -> Result<Documents<RangeReader>> {
        let file = self.input.open(self.input.full_range())?;
        let open = |range: std::ops::Range<u64>| file.clone().skip_to(range.start).clone();
        self.header.documents(start, open).map_err(|cause| self.error(cause))
    }

    /// Returns the number of ids of each document that starts in the range with this number.
    pub fn lengths(&self, range: usize) -> Result<Vec<u32>> {
        let [start, end] = [self.starts[range], self.starts[range + 1]];
        let mut documents = self.documents(start)?;
        let lengths = (start.document..end.document).map(|_| documents.next_length());
        let lengths = lengths.map(|length| Ok(length?.unwrap_or(0).min(MAX_IDS as u64) as u32));
        let lengths = lengths.collect::<io::Result<Vec<_>>>().map_err(|cause| self.error(cause))?;
        let ids: u64 = lengths.iter().map(|&length| u64::from(length)).sum();
        if start.byte + ids * self.header.id_type.width() as u64 != end.byte {
            return Err(crate::input::changed_error(&self.input.origin));
        }
        Ok(lengths)
    }

    fn error(&self, cause: io::Error) -> Error {
        if cause.kind() == ErrorKind::InvalidData {
            return damage_error(&self.input, "Megatron's index", cause);
        }
        Error::io("read", self.input.origin.display_name.as_ref(), cause)
    }
}
