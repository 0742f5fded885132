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
        usual: u8,
        quotes: Option<Quotes>,
    ) -> Result<Self, Fault> {
        let delimiters = [usual, b',', b'\t', b';', b'|'];
        let starts = || [0].into_iter().chain(head.match_indices('\n').map(|(at, _)| at + 1));
        let mut candidates = starts().take(TITLE_LINES).flat_map(|start| {
            let mut all = delimiters.map(|delimiter| Line::new(head, start, delimiter));
            all.sort_by_key(|line| std::cmp::Reverse(line.names.len()));
            all
        });
        let widest = candidates
            .clone()
            .take(delimiters.len() * 5)
            .min_by_key(|line| std::cmp::Reverse(line.names.len()));
        let line = match field.bytes().all(|byte| byte.is_ascii_digit()) {
            true => Some(Line::numbered(head, &delimiters)),
            false => candidates.find(|line| line.has(field)),
        };
        let Some(Line { start, end, delimiter, names }) = line else {
            let names = widest.map(|line| listed(line.names.iter().map(quoted)));
            return Err(Fault::fatal(
                format!(
                    "no header has the column {}; it has {}",
                    quoted(field),
                    names.unwrap_or_default()
                ),
                "Name the text's column with --field, or its number if there is no header. For \
                 other files, use --include or --format",
            ));
        };
        // Then no other character divides a record either.
        let delimiter = if names.len() == 1 { b'\n' } else { delimiter };
        let quotes =
            quotes.unwrap_or_else(|| likeliest_quotes(&head[end..], delimiter, names.len()));
        let is_title =
            |line: &str| line.chars().any(char::is_alphanumeric) && !line.starts_with("sep=");
        Ok(Self {
            dialect: Dialect { delimiter, quotes },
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

    fn has(&self, field: &str) -> bool {
        self.names.iter().any(|name| find_name([&name[..]].into_iter(), field).is_some())
    }

    /// In place of a header: the first delimiter that divides the first record, and its fields' numbers.
    fn numbered(head: &str, delimiters: &[u8]) -> Self {
        let first = head.trim_start_matches('\n');
        let count = |delimiter| {
            let mut record = Record::default();
            let read = |quotes| {
                let length = Dialect { delimiter, quotes }.read(first.as_bytes(), &mut record);
                length.filter(|_| !record.has_stray_quote).map(|_| record.fields.len())
            };
            [Quotes::Double, Quotes::Backslash, Quotes::None]
                .into_iter()
                .find_map(read)
                .unwrap_or(1)
        };
        let delimiter = delimiters.iter().copied().find(|&one| count(one) > 1).unwrap_or(b'\n');
        let names = (1..=count(delimiter)).map(|number| number.to_string()).collect();
        Self { start: 0, end: 0, delimiter, names }
    }
}

/// The quoting that the fewest records of `body` speak against. Much TSV has none at all, and holds
/// sentences that start with a quote.
fn likeliest_quotes(body: &str, delimiter: u8, columns: usize) -> Quotes {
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
    scores.into_iter().chain(none).min_by_key(|(count, _)| *count).map_or(Quotes::Double, |s| s.1)
}
