//! What the start of a CSV or TSV file says: its header, its delimiter and its quoting.

use super::Fault;
use super::delimited::{Dialect, Record};
use crate::Quotes;
use crate::printing::{listed, quoted};

/// A title, a note or Excel's `sep=;` may take up to so many lines above the header.
const TITLE_LINES: usize = 30;

#[derive(Debug)]
pub(crate) struct Header {
    pub dialect: Dialect,
    /// Whether neither a flag nor any quoted field bears out its quoting.
    pub is_guess: bool,
    /// Numbers from 1, if the file has no header.
    pub names: Vec<String>,
    /// The lines above the first record.
    pub lines: usize,
    /// Whether one of those is neither the header nor blank.
    pub has_title: bool,
}

/// The place of `wanted` among `names`: the last that is spelt so, or else the only one that differs
/// in no more than case and the white space around it.
pub(crate) fn find_name<'a>(
    names: impl Iterator<Item = &'a str> + Clone,
    wanted: &str,
) -> Option<usize> {
    fn folded(name: &str) -> impl Iterator<Item = char> {
        name.trim().trim_start_matches('\u{feff}').chars().flat_map(char::to_lowercase)
    }
    let names = names.enumerate();
    let exact = names.clone().filter(|(_, name)| *name == wanted).last();
    let mut similar = names.filter(|(_, name)| folded(name).eq(folded(wanted)));
    exact.or_else(|| similar.next().filter(|_| similar.next().is_none())).map(|(at, _)| at)
}

impl Header {
    /// `head` has LF line ends, and ends in one. The header is the first line that names `field`; if
    /// that is a number, there is none. `usual` is the delimiter that the file's name suggests.
    pub(super) fn find(
        head: &str,
        field: &str,
        usual: Option<u8>,
        quotes: Option<Quotes>,
    ) -> Result<Self, Fault> {
        let delimiters = [usual.unwrap_or(b'\t'), b',', b'\t', b';', b'|'];
        let starts = [0].into_iter().chain(head.match_indices('\n').map(|(at, _)| at + 1));
        let lines =
            starts.take(TITLE_LINES).map(|at| delimiters.map(|one| Line::new(head, at, one)));
        let Line { start, end, delimiter, names } = match field.bytes().all(|b| b.is_ascii_digit())
        {
            true => Line::numbered(head, usual),
            false => Line::naming(field, lines)?,
        };
        // Then no other character divides a record either.
        let delimiter = if names.len() == 1 { b'\n' } else { delimiter };
        let (guess, has_quotes) = likeliest_quotes(&head[end..], delimiter, names.len());
        let is_title =
            |line: &str| line.chars().any(char::is_alphanumeric) && !line.starts_with("sep=");
        Ok(Self {
            dialect: Dialect { delimiter, quotes: quotes.unwrap_or(guess) },
            is_guess: quotes.is_none() && (guess == Quotes::None || !has_quotes),
            names,
            lines: head[..end].matches('\n').count(),
            has_title: head[..start].lines().any(is_title),
        })
    }
}

/// A record that may be the header.
#[derive(Clone)]
struct Line {
    start: usize,
    end: usize,
    delimiter: u8,
    names: Vec<String>,
}

impl Line {
    fn new(head: &str, start: usize, delimiter: u8) -> Self {
        let (dialect, text) = (Dialect { delimiter, quotes: Quotes::Double }, &head[start..]);
        let mut record = Record::default();
        let length = dialect.read(text.as_bytes(), &mut record).filter(|_| !record.has_stray_quote);
        let fields = record.fields.iter().filter(|_| length.is_some());
        let mut names = Vec::from_iter(fields.map(|field| dialect.value(text, field).into_owned()));
        while names.len() > 2 && names.pop_if(|name| name.trim().is_empty()).is_some() {}
        Self { start, end: start + length.unwrap_or(0), delimiter, names }
    }

    /// The first of `lines` that names `field` and is no record. Each comes as every delimiter divides it.
    fn naming<const N: usize>(
        field: &str,
        lines: impl Iterator<Item = [Self; N]>,
    ) -> Result<Self, Fault> {
        let has_field = |name: &String| find_name([&name[..]].into_iter(), field).is_some();
        let mut above: Vec<[Self; N]> = Vec::new();
        for ways in lines {
            let named = ways.iter().rev().filter(|line| line.names.iter().any(has_field));
            if let Some(line) = named.max_by_key(|line| line.names.len())
                && !(0..N).any(|way| ways[way].goes_on_from(above.iter().map(|ways| &ways[way])))
            {
                return Ok(line.clone());
            }
            above.push(ways);
        }
        let widest =
            above.iter().filter_map(|ways| ways.iter().max_by_key(|line| line.names.len()));
        let first = widest.clone().find(|line| line.names.len() > 1).or(widest.clone().next());
        let names = listed(first.iter().flat_map(|line| &line.names).map(quoted));
        let remedy = match names.contains(char::REPLACEMENT_CHARACTER) {
            true => "Name the file's encoding with --encoding, and the text's column with --field",
            false => {
                "Name the text's column with --field, or its number if there is no header. For other \
                 files, use --include or --format"
            }
        };
        Err(Fault::fatal(
            format!("no header has the column {}; it has {names}", quoted(field)),
            remedy,
        ))
    }

    /// Whether it is a record of a table that began `above`. A title may have a comma too, but it is
    /// one line with spaces, and a header has no numbers.
    fn goes_on_from<'a>(&self, above: impl Iterator<Item = &'a Self>) -> bool {
        let filled = |line: &Self| line.names.iter().filter(|name| !name.trim().is_empty()).count();
        let has_number = self.names.iter().any(|name| name.trim().parse::<f64>().is_ok());
        let alike = above.filter(|line| line.names.len() == self.names.len() && filled(line) > 1);
        match Vec::from_iter(alike)[..] {
            [] => false,
            [only] => has_number || !only.names.iter().any(|name| name.contains(' ')),
            _ => true,
        }
    }

    /// In place of a header, the numbers of the fields. Unless the name of the file says tabs, the
    /// delimiter is the one that divides most records alike; of several, the rarest in prose.
    fn numbered(head: &str, usual: Option<u8>) -> Self {
        let widths = |delimiter| {
            let quotes = if delimiter == b'\t' { Quotes::None } else { Quotes::Double };
            let (mut rest, mut record) =
                (head.trim_start_matches('\n').as_bytes(), Record::default());
            let widths = std::iter::from_fn(|| {
                rest = &rest[Dialect { delimiter, quotes }.read(rest, &mut record)?..];
                Some(record.fields.len())
            });
            let widths: Vec<_> = widths.collect();
            let width = commonest(&widths);
            (widths.iter().filter(|&&other| other == width && width > 1).count(), width, delimiter)
        };
        let delimiters =
            b",|;\t".iter().copied().filter(|&one| usual != Some(b'\t') || one == b'\t');
        let best = delimiters.map(widths).max_by_key(|&(records, ..)| records);
        let (_, width, delimiter) = best.unwrap_or_default();
        let names = (1..=width).map(|number| number.to_string()).collect();
        Self { start: 0, end: 0, delimiter, names }
    }
}

/// Of several, the first.
fn commonest(numbers: &[usize]) -> usize {
    let first = &numbers[..numbers.len().min(100)];
    let count = |number: &&usize| first.iter().filter(|other| other == number).count();
    first.iter().rev().max_by_key(count).copied().unwrap_or(1)
}

/// The quoting that the fewest records of `body` speak against, and whether any has a quoted field.
/// Much TSV has no quoting at all, and holds sentences that start with a quote.
fn likeliest_quotes(body: &str, delimiter: u8, columns: usize) -> (Quotes, bool) {
    let mut against_none = 0;
    let mut against = |quotes| {
        let (dialect, mut record) = (Dialect { delimiter, quotes }, Record::default());
        let (mut rest, mut count) = (body.as_bytes(), 0);
        while let Some(length) = dialect.read(rest, &mut record) {
            let text = &rest[..length];
            let is_sound = !record.has_stray_quote
                && (record.fits(text, columns) || record.is_blank(text))
                && !dialect.joins_lines(text, columns);
            // A program that quotes would have quoted this field.
            let mut bare = record.fields.iter().filter(|field| !field.is_quoted);
            let has_bare_quote = bare.any(|field| text[field.range.clone()].contains(&b'"'));
            count += usize::from(!is_sound || has_bare_quote);
            against_none += usize::from(is_sound && record.fields.iter().any(|f| f.is_quoted));
            rest = &rest[length..];
        }
        count + usize::from(!rest.is_empty())
    };
    let scores = [Quotes::Double, Quotes::Backslash].map(|quotes| (against(quotes), quotes));
    let none = b"\t\n".contains(&delimiter).then_some((against_none.div_ceil(2), Quotes::None));
    let best = scores.into_iter().chain(none).min_by_key(|(count, _)| *count);
    (best.map_or(Quotes::Double, |(_, quotes)| quotes), against_none > 0)
}
