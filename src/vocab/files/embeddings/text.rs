//! Reads word vectors as text: a word and its numbers on each line. Blocks of lines are parsed in
//! parallel, and appended to the table in order.

use std::collections::BTreeMap;
use std::io;
use std::ops::Range;
use std::sync::Mutex;

use super::Header;
use super::table::{EmbeddingsBuilder, NO_HEADER};
use crate::decode::UnpackedFile;
use crate::error::Result;
use crate::formats::{Block, BlockSplitter, Framing};
use crate::options::EmbeddingsFormat;
use crate::util::{Backlog, Pool, lock, pluralize, quote_excerpt};

const BLOCK_BYTES: usize = 512 << 10;

pub(super) fn read(
    file: UnpackedFile,
    format: Option<EmbeddingsFormat>,
    table: &mut EmbeddingsBuilder,
) -> io::Result<Result<()>> {
    let appender = BlockAppender {
        table,
        has_header: false,
        lines: 0,
        next: 0,
        waiting: [].into(),
        outcome: None,
    };
    let appender = &Mutex::new(appender);
    let buffers = &Pool::default();
    let parse = move |number, block: Block, width| {
        let rows = ParsedBlock::parse(&block.buffer[..block.len()], width);
        buffers.put(block.buffer);
        lock(appender).add(number, rows);
    };
    let backlog = &Backlog::new(rayon::current_num_threads(), 2);
    let fed = rayon::in_place_scope(|scope| {
        let mut blocks = 0;
        let mut width = None;
        let mut emit = |mut block: Block| {
            let mut state = lock(appender);
            if let Err(error) = state.prepare_block(&mut block, format, &mut width) {
                state.outcome.get_or_insert(Err(error));
            }
            if state.outcome.is_some() {
                return Err(io::Error::other("no more is needed"));
            }
            drop(state);
            let number = blocks;
            let width = width.unwrap_or(0);
            blocks += 1;
            backlog.push(scope, move || parse(number, block, width));
            Ok(())
        };
        let mut splitter = BlockSplitter::new(Framing::LineEnd, BLOCK_BYTES, buffers, &mut emit);
        splitter.feed_lines(file).and_then(|()| splitter.finish())
    });
    let end = lock(appender).outcome.take();
    end.map_or_else(|| fed.map(Ok), Ok)
}

/// Appends parsed blocks to the table in file order, whatever order they arrive in.
struct BlockAppender<'a, 'b> {
    table: &'a mut EmbeddingsBuilder<'b>,
    has_header: bool,
    /// The number of lines in the blocks appended so far.
    lines: u64,
    next: usize,
    waiting: BTreeMap<usize, ParsedBlock>,
    /// The result of the read, set at the first error or when there are enough rows.
    outcome: Option<Result<()>>,
}

impl BlockAppender<'_, '_> {
    /// Rejects a block that is not text. Takes the width from the file's first non-blank line, and
    /// blanks that line if it is a header.
    fn prepare_block(
        &mut self,
        block: &mut Block,
        format: Option<EmbeddingsFormat>,
        width: &mut Option<usize>,
    ) -> Result<()> {
        if let Some(error) = block.segments.iter().find_map(|segment| segment.error.as_ref()) {
            let remedy =
                "Pass a GloVe, word2vec or .vec file, plain or compressed, to --embeddings";
            return Err(self.table.error(None, format!("{error}. {remedy}")));
        }
        let length = block.len();
        let lines = block.buffer[..length].split_mut(|&byte| byte == b'\n');
        let mut lines = (1..).zip(lines).filter(|(_, line)| !line.trim_ascii().is_empty());
        let Some((number, line)) = width.is_none().then(|| lines.next()).flatten() else {
            return Ok(());
        };
        let header = Header::parse(line).filter(|_| format != Some(EmbeddingsFormat::Glove));
        let found = match header {
            Some(header) => {
                line.fill(b' ');
                header.width
            }
            None if format == Some(EmbeddingsFormat::Text) => {
                let message =
                    "this line is not a header of two numbers. Add --embeddings-format glove";
                return Err(self.table.error(Some(number), message.into()));
            }
            // Counts the fields from the first number on. A bad field is reported when the line is
            // parsed.
            None => fields(line).skip(1).skip_while(|field| number_in(field).is_none()).count(),
        };
        (self.has_header, *width) = (header.is_some(), Some(found));
        self.table.start(found, header, number)
    }

    fn add(&mut self, number: usize, rows: ParsedBlock) {
        self.waiting.insert(number, rows);
        while let Some(rows) = self.waiting.remove(&self.next).filter(|_| self.outcome.is_none()) {
            self.next += 1;
            self.outcome = self.append(rows).map(|more| (!more).then_some(())).transpose();
        }
    }

    /// Appends a block's rows to the table. Returns whether more rows are wanted.
    fn append(&mut self, rows: ParsedBlock) -> Result<bool> {
        let table = &mut *self.table;
        let first_line = self.lines + 1;
        self.lines += rows.lines;
        for (taken, (line, word)) in rows.words.iter().enumerate() {
            if !table.wants_another(Some(first_line + line))? {
                return table.push_numbers(&rows.numbers[..taken * rows.width]).map(|()| false);
            }
            let word = &rows.text[word.clone()];
            if fields(word).skip(1).last().and_then(number_in).is_some() {
                let id = table.len();
                table.overlong.add(id, word);
            }
            table.push_word(word);
        }
        table.push_numbers(&rows.numbers)?;
        match rows.error {
            Some((line, cause)) if table.wants_another(Some(first_line + line))? => {
                let hint = self.has_header && table.len() == 0;
                let hint = if hint { format!(". {NO_HEADER}") } else { String::new() };
                let message = format!("{cause}. Correct the row, or download the file again{hint}");
                Err(table.error(Some(first_line + line), message))
            }
            error => Ok(error.is_none()),
        }
    }
}

/// The parsed rows of one block, up to its first error. Lines count from 0.
#[derive(Default)]
struct ParsedBlock {
    width: usize,
    lines: u64,
    /// Each word's line, and its range in `text`.
    words: Vec<(u64, Range<usize>)>,
    text: Vec<u8>,
    numbers: Vec<f32>,
    error: Option<(u64, String)>,
}

impl ParsedBlock {
    fn parse(text: &[u8], width: usize) -> Self {
        let mut rows =
            Self { width, numbers: Vec::with_capacity(text.len() / 7), ..Self::default() };
        let mut start = 0;
        for end in memchr::memchr_iter(b'\n', text) {
            let line = text[std::mem::replace(&mut start, end + 1)..end].trim_ascii_end();
            if !line.is_empty() {
                match parse_row(line, width, &mut rows.numbers) {
                    Ok(word) => {
                        rows.words
                            .push((rows.lines, rows.text.len()..rows.text.len() + word.len()));
                        rows.text.extend_from_slice(word);
                    }
                    Err(cause) => {
                        rows.numbers.truncate(rows.words.len() * width);
                        return Self { error: Some((rows.lines, cause)), ..rows };
                    }
                }
            }
            rows.lines += 1;
        }
        rows
    }
}

fn is_gap(byte: &u8) -> bool {
    matches!(byte, b' ' | b'\t')
}

fn fields(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    text.split(is_gap).filter(|field| !field.is_empty())
}

fn number_in(field: &[u8]) -> Option<f32> {
    fast_float2::parse(field).ok().filter(|number: &f32| number.is_finite())
}

/// Appends the last `width` fields of `line` to `numbers`, and returns the rest as the word: large
/// published files have words with spaces. `line` must have no trailing white space.
pub(super) fn parse_row<'a>(
    line: &'a [u8],
    width: usize,
    numbers: &mut Vec<f32>,
) -> Result<&'a [u8], String> {
    let start = numbers.len();
    // Fast path: one word, then numbers separated by single spaces.
    let (word, mut rest) = line.split_at(line.iter().position(is_gap).unwrap_or(0));
    while let [b' ', text @ ..] = rest
        && let Ok((number, length)) = fast_float2::parse_partial::<f32, _>(text)
        && number.is_finite()
    {
        numbers.push(number);
        rest = &text[length..];
    }
    if rest.is_empty() && numbers.len() - start == width {
        return Ok(word);
    }
    numbers.truncate(start);
    rest = line;
    for found in 0..width {
        let Some(gap) = rest.iter().rposition(is_gap) else {
            let found = pluralize(found as u64, "number");
            return Err(format!("the row of {} has {found}, not {width}", quote_excerpt(rest)));
        };
        let field = &rest[gap + 1..];
        numbers.push(number_in(field).ok_or_else(|| {
            format!(
                "{} is not a finite number, but each row must end in {width} finite numbers",
                quote_excerpt(field)
            )
        })?);
        rest = rest[..gap].trim_ascii_end();
    }
    numbers[start..].reverse();
    Ok(rest.trim_ascii_start())
}
