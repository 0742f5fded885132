//! Terminal output. Control characters from a corpus or a file name are escaped, so that the
//! terminal never interprets them.

use std::borrow::Cow;
use std::io::{self, Write};

use unicode_width::UnicodeWidthStr;

use crate::util::is_terminal_control;

fn escape(text: &str, escaped: fn(char) -> Option<String>) -> Cow<'_, str> {
    if !text.contains(is_terminal_control) {
        return text.into();
    }
    let mut safe = String::with_capacity(text.len());
    for c in text.chars() {
        match Some(c).filter(|&c| is_terminal_control(c)).and_then(escaped) {
            Some(escaped) => safe.push_str(&escaped),
            None => safe.push(c),
        }
    }
    safe.into()
}

/// Returns `text` with the characters that a terminal would interpret escaped.
pub fn printable(text: &str) -> Cow<'_, str> {
    escape(text, |c| Some(c.escape_default().collect()))
}

/// Prints `json` without changing its value, escaping the terminal control characters that the
/// serializer left. The serializer has already escaped those below U+0020 in strings.
pub(super) fn write_json(out: &mut impl Write, json: &str) -> io::Result<()> {
    writeln!(out, "{}", escape(json, |c| (c > ' ').then(|| format!("\\u{:04x}", u32::from(c)))))
}

/// Prints `value` as indented JSON.
pub(super) fn write_pretty_json(
    out: &mut impl Write,
    value: &impl serde::Serialize,
) -> io::Result<()> {
    write_json(out, &serde_json::to_string_pretty(value)?)
}

/// Prints an escaped line on standard error. Ignores failure, as there is nowhere to report it.
pub(super) fn print_stderr(message: &str) {
    _ = writeln!(io::stderr(), "{}", printable(message));
}

/// Prints rows of cells in columns. `align` has `<` or `>` for each column.
pub(super) fn write_table(
    out: &mut impl Write,
    align: &str,
    rows: &[Vec<String>],
) -> io::Result<()> {
    let width =
        |column: usize| rows.iter().map(|row| printable(&row[column]).width()).max().unwrap_or(0);
    let columns: Vec<_> =
        align.chars().enumerate().map(|(column, side)| (side, width(column))).collect();
    for row in rows {
        let cells = row.iter().zip(&columns).map(|(cell, &(side, width))| {
            let cell = printable(cell);
            let padding = " ".repeat(width - cell.width());
            if side == '<' { format!("  {cell}{padding}") } else { format!("  {padding}{cell}") }
        });
        writeln!(out, "{}", cells.collect::<String>().trim_end())?;
    }
    Ok(())
}
