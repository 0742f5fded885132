//! Parses vocabulary files that have one entry on each line.

use std::collections::HashMap;
use std::path::Path;

use crate::error::{Error, Result};
use crate::formats::is_ascii_space;
use crate::util::quote_excerpt;
use crate::vocab::term_list::TermList;

pub(super) fn trim(text: &str) -> &str {
    text.trim_matches(is_ascii_space)
}

/// The lines of a vocabulary file, trimmed of white space.
pub(super) struct Lines<'a> {
    pub path: &'a Path,
    pub lines: Vec<&'a str>,
}

impl<'a> Lines<'a> {
    pub fn new(path: &'a Path, text: &'a str) -> Result<Self> {
        let mut lines: Vec<_> = text.split('\n').map(trim).collect();
        lines.truncate(lines.iter().rposition(|line| !line.is_empty()).map_or(0, |last| last + 1));
        if lines.is_empty() {
            return Err(Error::input(path.display(), "the file has no words. Check --vocab"));
        }
        Ok(Self { path, lines })
    }

    /// Parses each line into a term and a count. A line's index is its id, so blank lines and
    /// duplicates are errors.
    pub fn entries<T: AsRef<str>>(
        &self,
        parse: impl Fn(&'a str) -> Result<(T, u64), String>,
    ) -> Result<TermList> {
        let mut list = TermList::default();
        for (number, line) in self.lines.iter().enumerate() {
            if line.is_empty() {
                let cause = "the line is blank, so the ids after it are ambiguous. Delete the \
                     line, or put a word there to keep its id";
                return Err(self.error(number, cause.into()));
            }
            let (term, count) = parse(line).map_err(|cause| self.error(number, cause))?;
            list.push(term.as_ref().as_bytes(), count);
        }
        let mut first_lines = HashMap::with_capacity(list.len());
        for (number, (term, _)) in list.iter().enumerate() {
            if let Some(first) = first_lines.insert(term, number) {
                let term = quote_excerpt(term);
                let first = first + 1;
                let cause = format!("{term} is on line {first} too, but can have only one id");
                return Err(self.error(number, cause + ". Rename or delete one of them"));
            }
        }
        Ok(list)
    }

    /// Makes an error for the line `number`, which counts from 0.
    pub fn error(&self, number: usize, message: String) -> Error {
        Error::Input {
            file: self.path.display().to_string(),
            line: Some(number as u64 + 1),
            message,
        }
    }
}
