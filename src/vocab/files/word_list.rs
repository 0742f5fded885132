//! Reads and writes word lists: one term on each line, in id order.

use std::borrow::Cow;
use std::io::{self, Write};

use super::lines::{Lines, trim};
use super::paddle;
use crate::error::Result;
use crate::util::is_terminal_control;
use crate::vocab::term_list::TermList;

/// The prefix of a line whose term is a JSON string. It contains a space, so no token of a text
/// starts with it. On all other lines, backslashes and quotes are literal.
const ESCAPED: &str = "escaped: \"";

pub(super) fn read(file: &Lines) -> Result<TermList> {
    let mut list = file.entries(|line| {
        if !line.starts_with(ESCAPED) {
            return Ok((Cow::from(line), 0));
        }
        match serde_json::from_str::<String>(&line[ESCAPED.len() - 1..]) {
            Ok(term) => Ok((term.into(), 0)),
            Err(_) => {
                Err("the text after \"escaped:\" is not a JSON string. Correct its quotes".into())
            }
        }
    })?;
    list.lacks_counts = true;
    Ok(list)
}

/// Writes a term's line. Returns whether it had to be escaped.
pub(super) fn write(out: &mut dyn Write, term: &str) -> io::Result<bool> {
    let is_hidden = |c| is_terminal_control(c) || c == '\u{feff}';
    let is_plain = trim(term) == term
        && !term.is_empty()
        && !term.contains(is_hidden)
        && !term.starts_with(ESCAPED)
        && paddle::parse_entry(term).is_none();
    if is_plain {
        return writeln!(out, "{term}").map(|()| false);
    }
    out.write_all(ESCAPED.as_bytes())?;
    for c in term.chars() {
        match c {
            '"' | '\\' | '\n' | '\t' => write!(out, "{}", c.escape_default())?,
            _ if is_hidden(c) => write!(out, "\\u{:04x}", u32::from(c))?,
            _ => write!(out, "{c}")?,
        }
    }
    writeln!(out, "\"").map(|()| true)
}
