//! Megatron's `.idx` file, which divides a `.bin` file into sequences, and those into documents.
//!
//! After the header come each sequence's length as an int32, each one's offset in bytes as an
//! int64, and each document's first sequence as an int64, followed by the number of sequences.

use std::io::{self, BufReader, Read};
use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::IdType;

pub(crate) const MAGIC: &[u8] = b"MMIDIDX\0\0";
pub(crate) const HEADER_BYTES: usize = 34;
/// Megatron stores ids as uint16 only if the vocabulary is smaller than this.
pub(crate) const SMALL_VOCAB: usize = 65_500;
const VERSION: u64 = 1;
const TYPE_CODES: [(u8, IdType); 6] = [
    (1, IdType::U8),
    (2, IdType::I8),
    (3, IdType::I16),
    (4, IdType::I32),
    (5, IdType::I64),
    (8, IdType::U16),
];

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Header {
    pub id_type: IdType,
    pub sequences: u64,
    pub documents: u64,
}

/// The start of a document, or the end of the last one.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Position {
    pub document: u64,
    sequence: u64,
    /// The offset in the `.bin` file.
    pub byte: u64,
}

fn invalid(cause: String) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, cause)
}

impl Header {
    /// Parses the `start` of an index with `size` bytes, or says what is wrong.
    pub fn parse(start: &[u8], size: u64) -> Result<Self, String> {
        let Some(header) = start.first_chunk::<HEADER_BYTES>().filter(|h| h.starts_with(MAGIC))
        else {
            return Err("it does not start with Megatron's header, MMIDIDX".into());
        };
        let number = |at: usize| u64::from_le_bytes(header[at..].as_chunks().0[0]);
        let [version, sequences, starts] = [9, 18, 26].map(number);
        let code = header[17];
        let expected = HEADER_BYTES as u128 + 12 * u128::from(sequences) + 8 * u128::from(starts);
        match TYPE_CODES.iter().find(|(known, _)| *known == code) {
            _ if version != VERSION => Err(format!("it has the version {version}, not {VERSION}")),
            None => Err(format!("its type of ids has the code {code}, which is no integer's")),
            _ if sequences > 0 && expected + u128::from(sequences) == size.into() => {
                Err("it has a mode for each sequence, as multimodal data does".into())
            }
            _ if expected != size.into() => {
                Err(format!("its header calls for {expected} bytes, but it has {size}"))
            }
            _ if starts == 0 => Err("its list of documents is empty".into()),
            Some(&(_, id_type)) => Ok(Self { id_type, sequences, documents: starts - 1 }),
        }
    }

    pub fn to_bytes(self) -> Vec<u8> {
        let code = TYPE_CODES.iter().filter(|(_, ty)| *ty == self.id_type).map(|(code, _)| *code);
        let counts = [self.sequences, self.documents + 1].map(u64::to_le_bytes).concat();
        [MAGIC, &VERSION.to_le_bytes(), &Vec::from_iter(code), &counts].concat()
    }

    /// Returns the size of the index in bytes.
    pub fn file_size(self) -> u64 {
        HEADER_BYTES as u64 + 12 * self.sequences + 8 * (self.documents + 1)
    }

    /// Starts to read the documents from `start` on. `open` returns a byte range of the index.
    pub fn documents<R: Read>(
        self,
        start: Position,
        open: impl Fn(Range<u64>) -> R,
    ) -> io::Result<Documents<R>> {
        let lengths = HEADER_BYTES as u64;
        let offsets = lengths + 4 * self.sequences;
        let firsts = offsets + 8 * self.sequences;
        let open = |range| BufReader::with_capacity(64 << 10, open(range));
        let mut documents = Documents {
            header: self,
            position: start,
            lengths: open(lengths + 4 * start.sequence..offsets),
            offsets: open(offsets + 8 * start.sequence..firsts),
            firsts: open(firsts + 8 * start.document..self.file_size()),
        };
        match u64::from_le_bytes(read(&mut documents.firsts)?) {
            first if first == start.sequence => Ok(documents),
            first => Err(invalid(format!("its first document starts at sequence {first}"))),
        }
    }
}

fn read<const N: usize>(from: &mut impl Read) -> io::Result<[u8; N]> {
    let mut bytes = [0; N];
    from.read_exact(&mut bytes).map(|()| bytes)
}

/// Reads an index in order, and checks that its three lists agree.
pub(crate) struct Documents<R> {
    header: Header,
    /// The start of the next document.
    pub position: Position,
    lengths: BufReader<R>,
    offsets: BufReader<R>,
    firsts: BufReader<R>,
}

impl<R: Read> Documents<R> {
    /// Returns the number of ids of the next document, or `None` after the last. An inconsistent
    /// index gives an error of the kind `InvalidData`.
    pub fn next_length(&mut self) -> io::Result<Option<u64>> {
        let Header { id_type, sequences, documents } = self.header;
        let Position { document, sequence: first, mut byte } = self.position;
        if document == documents {
            let left_out =
                || invalid(format!("its documents have {first} of {sequences} sequences"));
            return if first == sequences { Ok(None) } else { Err(left_out()) };
        }
        let end = u64::from_le_bytes(read(&mut self.firsts)?);
        if !(first..=sequences).contains(&end) {
            return Err(invalid(format!(
                "document {document} has the sequences {first} to {end}, of {sequences}"
            )));
        }
        let mut ids = 0_u64;
        for sequence in first..end {
            let length = i32::from_le_bytes(read(&mut self.lengths)?);
            let offset = u64::from_le_bytes(read(&mut self.offsets)?);
            if length < 0 || offset != byte {
                return Err(invalid(format!(
                    "sequence {sequence} has {length} ids at offset {offset}, but those before it \
                     end at offset {byte}"
                )));
            }
            ids = ids.saturating_add(length as u64);
            byte = byte.saturating_add(length as u64 * id_type.width() as u64);
        }
        self.position = Position { document: document + 1, sequence: end, byte };
        Ok(Some(ids))
    }
}
