//! word2vec's binary format: a header, then each word, a space, its floats, and perhaps a line end.

use std::io::{self, BufRead, BufReader, Read};

use super::{Header, Table};
use crate::Result;
use crate::cells::GROUP_VALUES;
use crate::printing::quoted;

const MAX_WORD_BYTES: u64 = 64 << 10;

pub(super) fn read(bytes: impl Read, table: &mut Table) -> io::Result<Result<()>> {
    let mut file = Binary { bytes: BufReader::with_capacity(1 << 20, bytes), failure: None };
    let read = file.rows(table);
    file.failure.map_or(Ok(read), Err)
}

struct Binary<R> {
    bytes: BufReader<R>,
    /// Why the bytes ended early.
    failure: Option<io::Error>,
}

impl<R: Read> Binary<R> {
    fn rows(&mut self, table: &mut Table) -> Result<()> {
        let mut field = Vec::new();
        self.until(b'\n', &mut field);
        let header = Header::parse(&field).ok_or_else(|| {
            let message = "it lacks the header of a binary file: the numbers of rows and columns. \
                           Leave out --embeddings-format";
            table.fault(Some(1), message.into())
        })?;
        table.start(header.width, Some(header), 1)?;
        let mut numbers = Vec::new();
        loop {
            let has_space = self.until(b' ', &mut field);
            let word = field.trim_ascii();
            if (word.is_empty() && !has_space) || !table.wants_another(None)? {
                return table.push_numbers(&numbers);
            }
            // By count: floats may hold the bytes of a space or a line end.
            let start = numbers.len();
            numbers.resize(start + header.width, 0.0_f32);
            let cause = if !has_space || !self.exactly(&mut numbers[start..]) {
                "is cut short"
            } else if numbers[start..].iter().fold(false, |any, number| any | !number.is_finite()) {
                "has a value that is not a finite number"
            } else {
                table.push_word(word);
                if numbers.len() >= GROUP_VALUES {
                    table.push_numbers(&numbers)?;
                    numbers.clear();
                }
                continue;
            };
            let (row, word) = (table.len() + 1, quoted(&String::from_utf8_lossy(word)));
            let message = format!(
                "row {row} ({word}) {cause}. Fetch the file again or, if it is not binary, name its \
                 layout with --embeddings-format"
            );
            return Err(table.fault(None, message));
        }
    }

    /// Reads `field` up to and with `end`, and returns whether it found that.
    fn until(&mut self, end: u8, field: &mut Vec<u8>) -> bool {
        field.clear();
        let read = (&mut self.bytes).take(MAX_WORD_BYTES).read_until(end, field);
        self.failure = self.failure.take().or(read.err());
        field.last() == Some(&end)
    }

    fn exactly(&mut self, numbers: &mut [f32]) -> bool {
        let mut room: &mut [u8] = bytemuck::cast_slice_mut(numbers);
        let copied = io::copy(&mut (&mut self.bytes).take(room.len() as u64), &mut room);
        self.failure = self.failure.take().or(copied.err());
        room.is_empty()
    }
}
