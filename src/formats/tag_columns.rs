//! Parses the sentences of a file that has a word and its tags on each line, as CoNLL-2003 does.

use super::conllu::{MISSING_HEAD, Sentence, Word, parse_head};
use crate::input::RecordError;
use crate::util::{pluralize, quote_excerpt};

/// The names in `--columns` of the words, of their heads, and of a column that is not read.
pub(crate) const FORM: &str = "form";
pub(crate) const HEAD: &str = "head";
const UNUSED: &str = "_";
/// The word that marks the start of a document.
const DOCUMENT_START: &str = "-DOCSTART-";

/// The name of each column.
pub(crate) struct TagColumns(pub Vec<String>);

impl TagColumns {
    /// Yields the names of the columns of tags.
    pub fn tag_names(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(String::as_str).filter(|name| ![FORM, HEAD, UNUSED].contains(name))
    }

    /// Parses `text` into `sentence`, as [`Sentence::parse`] does.
    pub fn parse<'a>(
        &self,
        text: &'a str,
        sentence: &mut Sentence<'a>,
    ) -> Result<(), (u32, RecordError)> {
        sentence.words.clear();
        sentence.tags.clear();
        let mut fields = Vec::new();
        let has_tabs = text.contains('\t');
        for (number, line) in (0..).zip(text.split('\n').map(str::trim_ascii_end)) {
            fields.clear();
            // Only where tabs separate the fields may a word contain a space.
            if line.contains('\t') {
                fields.extend(line.split('\t').map(|field| field.trim_matches(' ')));
            } else {
                fields.extend(line.split_ascii_whitespace());
            }
            if fields.is_empty()
                || fields[0] == DOCUMENT_START
                || sentence.words.is_empty() && self.is_heading(line, &fields, has_tabs)
            {
                continue;
            }
            if sentence.words.is_empty() {
                check_possible_comment(line, &fields).map_err(|error| (number, error))?;
            }
            self.parse_word(line, &mut fields, number, sentence)
                .map_err(|error| (number, error))?;
        }
        sentence.check_heads()
    }

    /// Returns whether a line before a sentence is a comment or the names of the columns. A word may
    /// be `#` too. `has_tabs` tells whether any line of the sentence has a tab.
    fn is_heading(&self, line: &str, fields: &[&str], has_tabs: bool) -> bool {
        let mut words = line.split_ascii_whitespace();
        let is_comment = words.next() == Some("#")
            && (fields.len() != self.0.len()
                || has_tabs && !line.contains('\t')
                || words.next().is_some_and(|key| ["id", "sent_id", "newdoc"].contains(&key))
                || words.next() == Some("="));
        let is_name = |(field, name): (&&str, &String)| {
            name == UNUSED
                || field.eq_ignore_ascii_case(name)
                || name == FORM
                    && ["word", "token"].iter().any(|other| field.eq_ignore_ascii_case(other))
        };
        is_comment
            || fields.len() == self.0.len()
                && self.tag_names().next().is_some()
                && fields.iter().zip(&self.0).all(is_name)
    }

    fn parse_word<'a>(
        &self,
        text: &'a str,
        fields: &mut Vec<&'a str>,
        line: u32,
        sentence: &mut Sentence<'a>,
    ) -> Result<(), RecordError> {
        let count = fields.len();
        if count != self.0.len() {
            // The columns may be aligned with a mix of tabs and spaces.
            *fields = text.split_ascii_whitespace().collect();
        }
        if fields.len() != self.0.len() {
            let cause = format!(
                "{} has {}, but --columns names {}",
                quote_excerpt(text),
                pluralize(count as u64, "field"),
                self.0.len()
            );
            return Err(RecordError::malformed(
                cause,
                "Correct the line, or name every column, with _ for one that is not to be read",
            ));
        }
        let mut word = Word { head: MISSING_HEAD, line, ..Word::default() };
        for (name, &field) in self.0.iter().zip(&*fields) {
            match &name[..] {
                FORM => word.form = field,
                HEAD => word.head = parse_head(field)?,
                UNUSED => {}
                _ => sentence.tags.push(if field == "_" { "" } else { field }),
            }
        }
        sentence.words.push(word);
        Ok(())
    }
}

/// Fails if the first line of a sentence, such as `# intro` or `#intro here`, may be a comment or a word
/// with its tags. The line is a word if it has tabs, or a tag such as `O`, `B-LOC` or `#`.
fn check_possible_comment(line: &str, fields: &[&str]) -> Result<(), RecordError> {
    let is_usual_tag = |field: &&str| {
        matches!(field.as_bytes(), b"O" | b"#" | b"_" | [b'B' | b'I' | b'S' | b'U', b'-', _, ..])
    };
    match fields {
        [word, tags @ ..]
            if word.starts_with('#')
                && !tags.is_empty()
                && !line.contains('\t')
                && !tags.iter().any(is_usual_tag) =>
        {
            Err(RecordError::malformed(
                format!("{} may be a comment or a word with its tags", quote_excerpt(line)),
                "If the line is a comment, remove it. If it is a word, put tabs between its fields",
            ))
        }
        _ => Ok(()),
    }
}
