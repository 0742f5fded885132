//! Reads a SyntaxNet term-frequency map: the number of terms, then a term and its count on each
//! line, most frequent first.

use std::collections::HashMap;
use std::path::Path;

use super::MAPS;
use crate::error::{Error, Result};
use crate::formats::is_ascii_space;
use crate::util::{pluralize, quote_excerpt};
use crate::vocab::files::lines::trim;
use crate::vocab::term_list::TermList;

/// Splits a line into its term and count. Real terms contain spaces, and even end in one.
fn split_entry(line: &str) -> Option<(&str, &str)> {
    line.trim_end_matches(is_ascii_space).rsplit_once(' ')
}

pub(super) fn terms(text: &str) -> impl Iterator<Item = &str> {
    text.lines().filter_map(split_entry).map(|(term, _)| term)
}

/// Returns whether the file has a map's name, or starts with a number and at least half of its
/// other lines end in one.
pub(crate) fn is_map(path: &Path, text: &str) -> bool {
    let mut lines = text.lines().filter(|line| !trim(line).is_empty());
    let is_number = |text: &str| trim(text).parse::<i64>().is_ok();
    let has_header = lines.next().is_some_and(is_number);
    let is_entry = |line: &&str| split_entry(line).is_some_and(|(_, count)| is_number(count));
    MAPS.iter().any(|(_, file)| path.ends_with(file))
        || has_header && 2 * lines.clone().filter(is_entry).count() >= lines.count().max(1)
}

/// Reads the first `max_terms` entries, and keeps those with at least `min_count`.
pub(super) fn read(
    path: &Path,
    text: &str,
    (min_count, max_terms): (u64, usize),
    notes: &mut Vec<String>,
) -> Result<TermList> {
    let file = path.display();
    let error = |line, cause: String| Error::Input {
        file: file.to_string(),
        line: Some(line as u64),
        message: format!("{cause}. Correct the map, or write it again"),
    };
    let mut lines = text.trim_end_matches(is_ascii_space).lines();
    let header = trim(lines.next().unwrap_or_default());
    let declared: usize = header
        .parse()
        .map_err(|_| error(1, format!("{} is not the number of terms", quote_excerpt(header))))?;
    let mut list = TermList::default();
    let mut first_lines = HashMap::new();
    let mut previous = i64::MAX;
    for number in (2..).take(declared.min(max_terms)) {
        let line = lines.next().ok_or_else(|| {
            error(
                number,
                format!("the file ends here, but its first line declares {declared} terms"),
            )
        })?;
        let (term, count) =
            split_entry(line).filter(|(term, _)| !term.is_empty()).ok_or_else(|| {
                error(number, format!("{} is not a term, a space and a count", quote_excerpt(line)))
            })?;
        let count = count.parse::<i64>().ok().filter(|&count| count > 0).ok_or_else(|| {
            error(
                number,
                format!("the count {} is not a number from 1 to 2^63 - 1", quote_excerpt(count)),
            )
        })?;
        if count > previous {
            let cause = format!("the map is not sorted: the count {count} follows {previous}");
            return Err(error(number, cause));
        }
        if let Some(first) = first_lines.insert(term, number) {
            return Err(error(number, format!("{} is on line {first} too", quote_excerpt(term))));
        }
        previous = count;
        if count as u64 >= min_count {
            list.push(term.as_bytes(), count as u64);
        }
    }
    if let rest @ 1.. = if declared < max_terms { lines.count() } else { 0 } {
        let rest = pluralize(rest as u64, "line");
        let terms = pluralize(declared as u64, "term");
        notes
            .push(format!("{file}: ignored {rest} after the {terms} that its first line declares"));
    }
    Ok(list)
}
