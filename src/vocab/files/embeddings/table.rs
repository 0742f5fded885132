//! Collects the rows of a word-vector file as they are read, validates them, and notes anomalies
//! for the user.

use std::borrow::Cow;
use std::collections::HashSet;
use std::path::Path;

use encoding_rs::Encoding;

use super::{Header, MAX_WIDTH};
use crate::error::{Error, Result};
use crate::util::{pluralize, quote_excerpt};
use crate::vocab::term_list::TermList;
use crate::vocab::vectors::Vectors;

pub(super) const NO_HEADER: &str =
    "If line 1 is a row and not a header, add --embeddings-format glove";

pub(super) struct EmbeddingsBuilder<'a> {
    file: String,
    max_rows: usize,
    /// The fallback encoding for words that are not UTF-8.
    encoding: &'static Encoding,
    scratch: &'a Path,
    header_rows: Option<u64>,
    words: TermList,
    vectors: Option<Vectors>,
    /// Whether the file has more than `max_rows` rows.
    is_truncated: bool,
    repaired: Anomaly,
    /// The rows whose word ends in a number, which suggests one number too many.
    pub overlong: Anomaly,
}

/// One kind of suspicious row: how many there are, and the id and word of the first.
#[derive(Debug, Default)]
pub(super) struct Anomaly {
    count: u64,
    first: Option<(usize, String)>,
}

impl Anomaly {
    pub fn add(&mut self, id: usize, word: &[u8]) {
        self.count += 1;
        self.first.get_or_insert_with(|| (id, quote_excerpt(word)));
    }

    fn note(&self, file: &str, what: &str) -> Option<String> {
        let (id, word) = self.first.as_ref()?;
        let rows = pluralize(self.count, "row");
        Some(format!("{file}: in {rows}, such as that of {word} (id {id}), {what}"))
    }
}

impl<'a> EmbeddingsBuilder<'a> {
    pub fn new(
        file: String,
        max_rows: usize,
        encoding: &'static Encoding,
        scratch: &'a Path,
    ) -> Self {
        Self {
            file,
            max_rows,
            encoding,
            scratch,
            header_rows: None,
            words: TermList::default(),
            vectors: None,
            is_truncated: false,
            repaired: Anomaly::default(),
            overlong: Anomaly::default(),
        }
    }

    /// Sets the vectors' width; must be called before any row is pushed. `line` is where the width
    /// was found.
    pub fn start(&mut self, width: usize, header: Option<Header>, line: u64) -> Result<()> {
        if !(1..=MAX_WIDTH).contains(&width) {
            let remedy = if header.is_some() {
                NO_HEADER
            } else {
                "Each line must have a word and its numbers, separated by spaces"
            };
            let cause =
                format!("a vector must have 1 to {MAX_WIDTH} numbers, but this one has {width}");
            return Err(self.error(Some(line), format!("{cause}. {remedy}")));
        }
        self.header_rows = header.map(|header| header.rows);
        self.vectors = Some(Vectors::new(width, self.scratch)?);
        Ok(())
    }

    pub fn len(&self) -> usize {
        self.words.len()
    }

    /// Returns whether to take the next row, which is on `line`. Call only if there is such a row:
    /// this fails if the header declared fewer.
    pub fn wants_another(&mut self, line: Option<u64>) -> Result<bool> {
        self.is_truncated = self.len() == self.max_rows;
        if !self.is_truncated && self.header_rows == Some(self.len() as u64) {
            let rows = pluralize(self.len() as u64, "row");
            let message = format!(
                "the file has more than the {rows} that its header declares. Correct the header"
            );
            return Err(self.error(line, message));
        }
        Ok(!self.is_truncated)
    }

    pub fn push_word(&mut self, word: &[u8]) {
        // word2vec truncates long words, even within a character. Such rows are kept, so that no id
        // moves.
        let term = std::str::from_utf8(word).map(Cow::from).ok().or_else(|| {
            self.encoding
                .output_encoding()
                .decode_without_bom_handling_and_without_replacement(word)
        });
        let term = term.unwrap_or_else(|| {
            self.repaired.add(self.words.len(), word);
            String::from_utf8_lossy(word)
        });
        self.words.push(term.as_bytes(), 0);
    }

    pub fn push_numbers(&mut self, numbers: &[f32]) -> Result<()> {
        self.vectors.as_mut().map_or(Ok(()), |vectors| vectors.append(numbers))
    }

    pub fn error(&self, line: Option<u64>, message: String) -> Error {
        Error::Input { file: self.file.clone(), line, message }
    }

    /// Returns the words with their vectors, and notes for the user.
    pub fn finish(mut self) -> Result<(TermList, Vec<String>)> {
        let rows = self.len() as u64;
        let has_enough = self.len() == self.max_rows;
        if let Some(header_rows) =
            self.header_rows.filter(|&header_rows| header_rows > rows && !has_enough)
        {
            let rows = pluralize(rows, "row");
            let cause =
                format!("the file ends after {rows}, but its header declares {header_rows}");
            return Err(self.error(None, format!("{cause}. Download the file again. {NO_HEADER}")));
        }
        let Some(vectors) = self.vectors.take().filter(|_| rows > 0) else {
            return Err(self.error(None, "the file has no rows. Check --embeddings".into()));
        };
        // Without a header the first row sets the width, so it cannot be overlong.
        if 2 * self.overlong.count > rows - u64::from(self.header_rows.is_none()) {
            let width = pluralize(vectors.width() as u64, "number");
            let (_, word) = self.overlong.first.take().unwrap_or_default();
            let message = format!(
                "this line has a vector of {width}, but most rows have more, such as that of \
                 {word}. Correct this line"
            );
            return Err(self.error(Some(1), message));
        }
        let mut seen = HashSet::with_capacity(self.len());
        let mut repeated = Anomaly::default();
        let again = self.words.iter().enumerate().filter(|(_, (word, _))| !seen.insert(*word));
        again.for_each(|(id, (word, _))| repeated.add(id, word));
        let file = &self.file;
        let taken = pluralize(rows, "row");
        let notes = [
            self.is_truncated
                .then(|| format!("{file}: read the first {taken}; raise --max-words to read more")),
            repeated.note(
                file,
                "the word repeats an earlier row. Text gets the id of the word's last row",
            ),
            self.repaired.note(file, "the word is not UTF-8, and is stored with U+FFFD"),
            self.overlong.note(
                file,
                "the word ends in a number. Check that the row does not have too many numbers",
            ),
        ];
        self.words.lacks_counts = true;
        self.words.vectors = Some(vectors.into());
        Ok((self.words, notes.into_iter().flatten().collect()))
    }
}
