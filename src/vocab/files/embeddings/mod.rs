//! Reads files of word vectors: GloVe, word2vec (text and binary), and fastText's `.vec`.

mod binary;
mod table;
mod text;

use std::path::Path;

use crate::decode::read_one;
use crate::error::{Error, Result};
use crate::options::{EmbeddingsFormat, Inherited, Options, Prunable};
use crate::progress::ProgressTracker;
use crate::vocab::imported::Imported;
use table::EmbeddingsBuilder;

const FASTTEXT_MODEL: &[u8] = b"\xba\x16\x4f\x2f";
/// The number of leading bytes that are used to tell text from binary.
const HEAD_BYTES: usize = 64 << 10;
const MAX_WIDTH: usize = 1 << 20;

/// A first line of exactly two unsigned integers.
#[derive(Clone, Copy, Debug)]
struct Header {
    rows: u64,
    width: usize,
}

impl Header {
    fn parse(line: &[u8]) -> Option<Self> {
        let mut fields = std::str::from_utf8(line).ok()?.split_ascii_whitespace();
        let mut number = || fields.next().filter(|f| !f.starts_with('+'))?.parse::<u64>().ok();
        let header = Self { rows: number()?, width: number()?.try_into().ok()? };
        fields.next().is_none().then_some(header)
    }
}

pub(super) fn read(
    path: &Path,
    options: &Options,
    scratch: &Path,
    progress: &ProgressTracker,
) -> Result<Imported> {
    let format = options.embeddings_format;
    let encoding = options.text_encoding()?;
    read_one(path, Some(progress), |mut file| {
        let mut table = EmbeddingsBuilder::new(
            file.origin.to_string(),
            options.pruning_limits().1,
            encoding,
            scratch,
        );
        let head = file.peek(HEAD_BYTES)?;
        if head.starts_with(FASTTEXT_MODEL) {
            let message = "the file is a fastText model, not a table of vectors. Pass the .vec \
                 file that comes with it to --embeddings";
            return Ok(Err(Error::input(&file.origin, message)));
        }
        let read = if format.map_or_else(|| is_binary(head), |f| f == EmbeddingsFormat::Binary) {
            binary::read(file.bytes(), &mut table)?
        } else {
            text::read(file, format, &mut table)?
        };
        Ok(read.and_then(|()| table.finish()).map(|(words, notes)| {
            let inherited = Inherited { prunable: Prunable::ByRank, ..Inherited::default() };
            Imported { notes, ..Imported::from_words(words, inherited) }
        }))
    })
}

/// Returns whether `head` has a header followed by something other than a text row. A malformed
/// text row still counts as text, or its characters would be read as floats.
fn is_binary(head: &[u8]) -> bool {
    let mut lines = head.split(|&byte| byte == b'\n');
    let Some(header) = lines.next().and_then(Header::parse) else { return false };
    let row = lines.next().unwrap_or_default().trim_ascii_end();
    let is_control = |byte: &u8| byte.is_ascii_control() && !byte.is_ascii_whitespace();
    let last_field = row.rsplit(u8::is_ascii_whitespace).next().unwrap_or_default();
    let looks_like_text = last_field.is_ascii() && !head.iter().any(is_control);
    !looks_like_text && text::parse_row(row, header.width, &mut Vec::new()).is_err()
}
