//! Reads word2vec's binary format: a header, then for each row a word, a space, its floats, and
//! perhaps a line end.

use std::io::{self, BufRead, BufReader, Read};

use super::Header;
use super::table::EmbeddingsBuilder;
use crate::columns::GROUP_VALUES;
use crate::error::Result;
use crate::util::quote_excerpt;

const MAX_WORD_BYTES: u64 = 64 << 10;

pub(super) fn read(bytes: impl Read, table: &mut EmbeddingsBuilder) -> io::Result<Result<()>> {
    let mut file = BinaryReader { bytes: BufReader::with_capacity(1 << 20, bytes), io_error: None };
    let read = file.read_rows(table);
    file.io_error.map_or(Ok(read), Err)
}

/// Returns the quoted two-word phrase if the bytes of `numbers` start like a second word. Valid
/// floats can do so by chance, so it is an error only if garbage follows.
fn as_phrase(word: &[u8], numbers: &[f32]) -> Option<String> {
    let bytes: &[u8] = bytemuck::cast_slice(numbers);
    let end =
        bytes.iter().position(|&byte| byte <= b' ').filter(|&end| end > 0 && bytes[end] == b' ')?;
    let second = std::str::from_utf8(&bytes[..end]).ok()?;
    Some(quote_excerpt([word, second.as_bytes()].join(&b' ')))
}

struct BinaryReader<R> {
    bytes: BufReader<R>,
    /// The I/O error that ended the input early, if any.
    io_error: Option<io::Error>,
}

impl<R: Read> BinaryReader<R> {
    fn read_rows(&mut self, table: &mut EmbeddingsBuilder) -> Result<()> {
        let mut field = Vec::new();
        self.read_field(b'\n', &mut field);
        let header = Header::parse(&field).ok_or_else(|| {
            let message = "the file lacks the header of the binary format, which has the numbers \
                 of rows and columns. Remove --embeddings-format";
            table.error(Some(1), message.into())
        })?;
        table.start(header.width, Some(header), 1)?;
        let mut numbers = Vec::new();
        let mut phrase = None;
        loop {
            let has_space = self.read_field(b' ', &mut field);
            let word = field.trim_ascii();
            if (word.is_empty() && !has_space) || !table.wants_another(None)? {
                return table.push_numbers(&numbers);
            }
            // Floats are read by count, as they may contain the byte of a space or a line end.
            let start = numbers.len();
            numbers.resize(start + header.width, 0.0_f32);
            let is_whole = has_space && self.read_floats(&mut numbers[start..]);
            let is_finite =
                numbers[start..].iter().fold(true, |all, number| all & number.is_finite());
            let current =
                as_phrase(word, &numbers[start..]).map(|phrase| (table.len() + 1, phrase));
            let is_garbled =
                || std::str::from_utf8(word).map_or(true, |w| w.contains(char::is_control));
            let previous = std::mem::replace(&mut phrase, current).filter(|_| is_garbled());
            if let Some((row, phrase)) = previous.or(phrase.take_if(|_| !is_finite)) {
                let message = format!(
                    "the word of row {row}, {phrase}, seems to contain a space, which the binary \
                     format does not allow. Save the vectors as text"
                );
                return Err(table.error(None, message));
            }
            let cause = if !is_whole {
                "is cut short"
            } else if !is_finite {
                "has a value that is not a finite number"
            } else {
                table.push_word(word);
                if numbers.len() >= GROUP_VALUES {
                    table.push_numbers(&numbers)?;
                    numbers.clear();
                }
                continue;
            };
            let row = table.len() + 1;
            let word = quote_excerpt(word);
            let message = format!(
                "row {row} ({word}) {cause}. Download the file again or, if it is not binary, set \
                 its format with --embeddings-format"
            );
            return Err(table.error(None, message));
        }
    }

    /// Reads into `field` up to and including the byte `end`. Returns whether `end` was found.
    fn read_field(&mut self, end: u8, field: &mut Vec<u8>) -> bool {
        field.clear();
        let read = (&mut self.bytes).take(MAX_WORD_BYTES).read_until(end, field);
        self.io_error = self.io_error.take().or(read.err());
        field.last() == Some(&end)
    }

    /// Reads floats into `numbers`. Returns whether there were enough to fill it.
    fn read_floats(&mut self, numbers: &mut [f32]) -> bool {
        let mut room: &mut [u8] = bytemuck::cast_slice_mut(numbers);
        let copied = io::copy(&mut (&mut self.bytes).take(room.len() as u64), &mut room);
        self.io_error = self.io_error.take().or(copied.err());
        room.is_empty()
    }
}
