//! Parses the lines of one CoNLL-U or CoNLL-X sentence.

use crate::input::RecordError;
use crate::util::{pluralize, quote_excerpt};

const ROOT: i32 = -1;
pub(crate) const MISSING_HEAD: i32 = -2;
/// The number of fields in a complete line. Some CoNLL-X files have only the first 8.
const FIELDS: usize = 10;
/// The columns that a CoNLL-U Plus file must start with to be read as CoNLL-U.
const COLUMNS: [&str; 8] = ["ID", "FORM", "LEMMA", "UPOS", "XPOS", "FEATS", "HEAD", "DEPREL"];

#[derive(Debug, Default)]
pub(crate) struct Sentence<'a> {
    /// The `sent_id`, or empty if the sentence has none.
    pub id: &'a str,
    pub words: Vec<Word<'a>>,
    /// For a [file of columns](super::TagColumns), each word's tags in turn.
    pub tags: Vec<&'a str>,
}

/// One word line. A field that the file gives as `_` is empty here, except for `form`.
#[derive(Debug, Default)]
pub(crate) struct Word<'a> {
    pub form: &'a str,
    pub lemma: &'a str,
    pub upos: &'a str,
    pub xpos: &'a str,
    pub feats: &'a str,
    /// The index of the head word, from 0, or [`ROOT`] or [`MISSING_HEAD`].
    pub head: i32,
    pub deprel: &'a str,
    pub line: u32,
}

/// Parses a field that holds only decimal digits.
fn parse_number(field: &str) -> Option<i32> {
    let is_number = !field.is_empty() && field.bytes().all(|byte| byte.is_ascii_digit());
    field.parse().ok().filter(|_| is_number)
}

/// Parses a head, which counts words from 1, into the index of its word.
pub(super) fn parse_head(field: &str) -> Result<i32, RecordError> {
    match (field.trim_ascii(), parse_number(field.trim_ascii())) {
        (_, Some(0)) => Ok(ROOT),
        (_, Some(head)) => Ok(head - 1),
        ("_" | "", _) => Ok(MISSING_HEAD),
        _ => {
            let cause = format!("the head {} is not the ID of a word", quote_excerpt(field));
            Err(RecordError::malformed(cause, "Write an ID, 0 for the root, or _ for none"))
        }
    }
}

impl<'a> Sentence<'a> {
    /// Parses `text` into `self`, replacing the previous sentence. An error comes with its line in
    /// `text`, counted from 0.
    ///
    /// `final_fields` is given if the file ends here without a blank line, and so may be truncated.
    /// Its value is the smallest number of fields in the file's first word lines.
    pub fn parse(
        &mut self,
        text: &'a str,
        final_fields: Option<usize>,
    ) -> Result<(), (u32, RecordError)> {
        self.id = "";
        self.words.clear();
        final_fields.map_or(Ok(()), |fields| check_last_line(text, fields))?;
        for (number, line) in (0..).zip(text.split('\n')) {
            let line = line.trim_matches(' ');
            let read = match line.strip_prefix('#') {
                Some(comment) => self.parse_comment(comment),
                None if line.is_empty() => Ok(()),
                None => self.parse_word(line, number),
            };
            read.map_err(|error| (number, error))?;
        }
        self.check_heads()
    }

    pub(super) fn check_heads(&self) -> Result<(), (u32, RecordError)> {
        let length = self.words.len();
        match self.words.iter().find(|word| word.head >= length as i32) {
            None => Ok(()),
            Some(word) => {
                let head = word.head + 1;
                let words = pluralize(length as u64, "word");
                let cause =
                    format!("the head {head} points outside its sentence, which has {words}");
                Err((word.line, RecordError::malformed(cause, "Correct the head")))
            }
        }
    }

    /// Returns the word forms, joined by spaces.
    pub fn text(&self) -> String {
        Vec::from_iter(self.words.iter().map(|word| word.form)).join(" ")
    }

    fn parse_comment(&mut self, comment: &'a str) -> Result<(), RecordError> {
        // CoNLL-U before version 2 has no `=`.
        let value_of = |key| {
            let rest = comment.trim_ascii().strip_prefix(key)?;
            rest.starts_with([' ', '\t', '='])
                .then(|| rest.trim_ascii().strip_prefix('=').unwrap_or(rest).trim_ascii())
        };
        self.id = value_of("sent_id").unwrap_or(self.id);
        match value_of("global.columns") {
            Some(names) if !names.split_ascii_whitespace().take(COLUMNS.len()).eq(COLUMNS) => {
                Err(column_order_error("do not start with"))
            }
            _ => Ok(()),
        }
    }

    fn parse_word(&mut self, text: &'a str, line: u32) -> Result<(), RecordError> {
        let mut fields = [""; 11];
        let mut count = 0;
        for (slot, field) in fields.iter_mut().zip(text.split('\t')) {
            (*slot, count) = (field, count + 1);
        }
        let [id, form, lemma, upos, xpos, feats, head, deprel, ninth, _, eleventh] = fields;
        let is_pair = |(a, b)| parse_number(a).and(parse_number(b)).is_some();
        // Skip multiword tokens (`1-2`) and empty nodes (`1.1`).
        if id.split_once(['-', '.']).is_some_and(is_pair) {
            return Ok(());
        }
        if count < COLUMNS.len() {
            let cause = format!("{} has {}", quote_excerpt(text), pluralize(count as u64, "field"));
            return Err(RecordError::malformed(
                cause,
                "Each word's line needs at least 8 fields, separated by tabs. For other columns, such as those \
                 of CoNLL-2003, name them, as in --columns form,xpos,chunk,ner. If the file has no \
                 tagged words, choose other files with --include",
            ));
        }
        if !eleventh.is_empty() && parse_number(head).is_none() && parse_number(ninth).is_some() {
            return Err(column_order_error("are those of CoNLL-2009, not"));
        }
        let expected = self.words.len() + 1;
        if parse_number(id) != Some(expected as i32) {
            let cause =
                format!("the word's ID is {}, but {expected} was expected", quote_excerpt(id));
            let remedy = "Number the words from 1, and put a blank line between sentences";
            return Err(RecordError::malformed(cause, remedy));
        }
        let head = parse_head(head)?;
        let [lemma, upos, xpos, feats, deprel] =
            [lemma, upos, xpos, feats, deprel].map(|field| if field == "_" { "" } else { field });
        self.words.push(Word { form, lemma, upos, xpos, feats, head, deprel, line });
        Ok(())
    }
}

/// Fails if the last line of `text` has fewer than `fields` fields, which shows a truncated file.
fn check_last_line(text: &str, fields: usize) -> Result<(), (u32, RecordError)> {
    let line = text.rsplit('\n').next().unwrap_or(text);
    let count = line.split('\t').count();
    let expected = fields.min(FIELDS);
    if line.starts_with('#') || !(2..expected).contains(&count) {
        return Ok(());
    }
    let cause = format!("the file is cut short: its last line has {count} fields, not {expected}");
    Err((
        text.matches('\n').count() as u32,
        RecordError::malformed(cause, "Download or write the file again"),
    ))
}

fn column_order_error(what: &str) -> RecordError {
    let cause = format!("the columns {what} {}", COLUMNS.join(" "));
    RecordError::fatal(cause, "Put the columns in that order first, with cut or awk")
}
