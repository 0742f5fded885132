//! Detects the header and the delimiter of a CSV or TSV file from its first lines.

use std::collections::HashMap;

use super::quoting::Sample;
use super::{Dialect, Record};
use crate::input::{RecordError, find_name};
use crate::options::Quotes;
use crate::util::{join_truncated, quote_excerpt};

/// How many lines are searched for the header. A title, a note or Excel's `sep=;` may stand above
/// it.
const TITLE_LINES: usize = 30;
/// The candidate delimiters, from the rarest in prose to the most common.
const DELIMITERS: [u8; 4] = *b"\t;|,";
/// Column names that often appear in headers.
pub(crate) const COMMON_COLUMN_NAMES: [&str; 16] = [
    "text",
    "label",
    "id",
    "sentence",
    "target",
    "class",
    "category",
    "sentiment",
    "review",
    "content",
    "body",
    "message",
    "title",
    "index",
    "tweet",
    "question",
];

/// The columns and the dialect of a CSV or TSV file.
#[derive(Debug)]
pub(crate) struct Header {
    pub dialect: Dialect,
    /// Whether the delimiter is a tab, or would be if there were several columns. Such a file may
    /// have no quoting.
    pub is_tsv: bool,
    /// Whether the quoting is known. False if the first records do not show whether quotes enclose
    /// fields or are text.
    pub knows_quotes: bool,
    /// The name of each column. All are empty if the file has no header.
    pub names: Vec<String>,
    /// The minimum number of fields in a record. Spreadsheets add unnamed columns at the end, which
    /// a record may lack.
    pub least_fields: usize,
    /// The number of lines above the header.
    pub title_lines: usize,
    /// The number of lines above the first record.
    pub lines: usize,
}

/// What the options and the file's name say about a header.
#[derive(Clone, Copy)]
pub(crate) struct HeaderHints<'a> {
    /// The names or the numbers of the text columns, as `--field` gives them.
    pub field: &'a str,
    /// Names of which the header has at least one.
    pub key_fields: &'a [String],
    pub label_field: Option<&'a str>,
    pub has_header: Option<bool>,
    pub quotes: Option<Quotes>,
    /// The delimiter that the file's name or `--format` suggests.
    pub delimiter: Option<u8>,
    pub is_spark_output: bool,
}

/// Parses `field` as a column number from 1, and returns the index from 0.
fn parse_column_number(field: &str) -> Option<usize> {
    field.parse::<usize>().ok()?.checked_sub(1)
}

impl Header {
    /// Detects the header in `head`, which holds whole lines from the start of a file.
    pub(crate) fn detect(
        head: &str,
        is_whole_file: bool,
        hints: HeaderHints,
    ) -> Result<Self, RecordError> {
        let is_by_name =
            |field: &str| !field.bytes().all(|byte| byte.is_ascii_digit() || byte == b',');
        let line = if is_by_name(hints.field) {
            Candidate::find_by_name(head, hints)?
        } else {
            let has_header =
                hints.has_header.or(hints.label_field.is_some_and(is_by_name).then_some(true));
            Candidate::find_for_numbered_columns(head, HeaderHints { has_header, ..hints })?
        };
        let Candidate { start, end, delimiter, names, is_quoted } = line;
        let is_named = |name: &String| !name.trim().is_empty();
        let mut header = Self {
            // With one column, no character separates fields.
            dialect: Dialect {
                delimiter: if names.len() == 1 { b'\n' } else { delimiter },
                quotes: Quotes::Double,
            },
            is_tsv: if names.len() == 1 {
                hints.delimiter != Some(b',')
            } else {
                delimiter == b'\t'
            },
            knows_quotes: true,
            least_fields: names.iter().rposition(is_named).map_or(names.len(), |last| last + 1),
            names,
            title_lines: head[..start].matches('\n').count(),
            lines: head[..end].matches('\n').count(),
        };
        let body = &head.as_bytes()[end..];
        let is_spark_output = hints.is_spark_output;
        let sample = Sample { body, is_whole_file, has_quoted_header: is_quoted, is_spark_output };
        match hints.quotes.or_else(|| sample.detect_quotes(&header)) {
            Some(quotes) => header.dialect.quotes = quotes,
            None => header.knows_quotes = false,
        }
        Ok(header)
    }

    pub fn has_names(&self) -> bool {
        self.lines > 0
    }

    /// Returns the index of the column named `field` or, failing that, numbered `field` from 1.
    pub fn column(&self, field: &str) -> Option<usize> {
        find_name(self.names.iter().map(String::as_str), field)
            .or_else(|| self.column_by_number(field))
    }

    /// Returns the index of the column numbered `field` from 1, if there is one.
    pub fn column_by_number(&self, field: &str) -> Option<usize> {
        parse_column_number(field).filter(|&column| column < self.names.len())
    }

    /// Returns whether `record`, parsed from `text`, has neither too few fields nor too many.
    pub fn fits(&self, record: &Record, text: &[u8]) -> bool {
        record.fields.len() >= self.least_fields && record.is_blank_from(self.names.len(), text)
    }

    /// Returns whether `head` has records below this header, and at least half of them fit it.
    pub(crate) fn fits_most_of(&self, head: &str) -> bool {
        let body = head.splitn(self.lines + 1, '\n').last().unwrap_or_default();
        let widths =
            Vec::from_iter(Candidate::parse_all(body, self.dialect).map(|line| line.names.len()));
        let fitting = widths.iter().filter(|n| (self.least_fields..=self.names.len()).contains(n));
        2 * fitting.count() >= widths.len().max(1)
    }
}

/// A record near the start of a file, which may be its header.
#[derive(Clone, Default)]
struct Candidate {
    start: usize,
    end: usize,
    delimiter: u8,
    names: Vec<String>,
    is_quoted: bool,
}

impl Candidate {
    /// Parses the record at `start`. The result has no fields if its quotes are broken.
    fn parse_at(head: &str, start: usize, dialect: Dialect) -> Self {
        let text = &head[start..];
        let mut record = Record::default();
        let Some(length) = dialect.read(text.as_bytes(), &mut record) else {
            return Self { start, end: head.len(), ..Self::default() };
        };
        let fields = record.fields.iter().filter(|_| !record.has_stray_quote);
        Self {
            start,
            end: start + length,
            delimiter: dialect.delimiter,
            is_quoted: fields.clone().any(|field| field.is_quoted),
            names: fields.map(|field| dialect.value(text, field).into_owned()).collect(),
        }
    }

    /// Parses the non-blank records of `head`.
    fn parse_all(head: &str, dialect: Dialect) -> impl Iterator<Item = Self> {
        let next = move |line: &Self| {
            (line.end < head.len()).then(|| Self::parse_at(head, line.end, dialect))
        };
        std::iter::successors(Some(Self::default()), next).filter(|line| line.non_blank_count() > 0)
    }

    fn non_blank_count(&self) -> usize {
        self.names.iter().filter(|name| !name.trim().is_empty()).count()
    }

    /// Finds the first line that names the text column and has nothing but a title above it.
    fn find_by_name(head: &str, hints: HeaderHints) -> Result<Self, RecordError> {
        let quotes = hints.quotes.unwrap_or(Quotes::Double);
        let starts = [0].into_iter().chain(head.match_indices('\n').map(|(at, _)| at + 1));
        // Parse each line with every delimiter.
        let lines = starts.take(TITLE_LINES).map(|start| {
            DELIMITERS.map(|delimiter| Self::parse_at(head, start, Dialect { delimiter, quotes }))
        });
        let has_field = |name: &String| {
            hints.key_fields.iter().any(|field| find_name([&name[..]].into_iter(), field).is_some())
        };
        let rank = |line: &&Self| (line.names.len(), Some(line.delimiter) == hints.delimiter);
        let mut above = Vec::new();
        for parses in lines {
            let named = parses.iter().filter(|line| line.names.iter().any(has_field));
            if let Some(line) = named.max_by_key(rank)
                && line.has_only_title_above(head, &parses, &above)
            {
                return Ok(line.clone());
            }
            above.push(parses);
        }
        let widest = above.iter().filter_map(|parses| parses.iter().max_by_key(rank));
        let mut widest = widest.filter(|line| line.non_blank_count() > 0);
        let first = widest.clone().find(|line| line.non_blank_count() > 1).or(widest.next());
        let names = join_truncated(first.iter().flat_map(|line| &line.names).map(quote_excerpt));
        let remedy = if names.contains(char::REPLACEMENT_CHARACTER) {
            "Set the file's encoding with --encoding, and the text column with --field"
        } else {
            "Choose the text column with --field NAME or, if the file has no header, with --field \
             NUMBER, counted from 1. If the file is not a table, use --include or --format"
        };
        let cause = format!(
            "there is no field {}; the file's header has {names}",
            quote_excerpt(&hints.key_fields[0])
        );
        Err(RecordError::fatal(cause, remedy))
    }

    /// Returns whether the lines `above` this one are a title, and not the start of a table in
    /// which this line is a record. `parses` is this line parsed with each delimiter.
    fn has_only_title_above(&self, head: &str, parses: &[Self; 4], above: &[[Self; 4]]) -> bool {
        let title = head[..self.start].lines().filter(|line| !line.starts_with("sep="));
        let mut title = title.filter(|line| line.contains(char::is_alphanumeric));
        if self.non_blank_count() == 1 && self.names.len() == 1 {
            // Any line could be a record of one column, so a title must be set apart, and be prose.
            let is_set_apart = head[..self.start].ends_with("\n\n");
            return title.next().is_none_or(|first| is_set_apart && first.trim().contains(' '));
        }
        // A comma with a space after it is prose, unless the header has spaces there too.
        let is_spaced = |line: &Self| line.names[1..].iter().any(|name| name.starts_with(' '));
        let is_record_like = |(line, candidate): (&Self, &Self)| {
            candidate.names.len() > 1
                && line.non_blank_count() > 1
                && line.non_blank_count() >= candidate.non_blank_count()
                && (!is_spaced(line) || is_spaced(candidate) || line.delimiter != b',')
        };
        !above.iter().any(|lines| lines.iter().zip(parses).any(is_record_like))
    }

    /// Finds the header of a file whose columns are given by number, or returns empty names if it
    /// has none. Picks the delimiter that gives the most records the same number of fields.
    fn find_for_numbered_columns(head: &str, hints: HeaderHints) -> Result<Self, RecordError> {
        let divide = |delimiter| {
            let usual = if delimiter == b'\t' { Quotes::None } else { Quotes::Double };
            let dialect = Dialect { delimiter, quotes: hints.quotes.unwrap_or(usual) };
            let mut lines = Vec::from_iter(Self::parse_all(head, dialect).take(1000));
            let count = |width| lines.iter().filter(|line| line.names.len() == width).count();
            let widths = lines.iter().take(TITLE_LINES).map(|line| line.names.len());
            let width = widths.rev().max_by_key(|&width| count(width));
            lines.retain(|line| Some(line.names.len()) == width);
            lines
        };
        let choices = if hints.delimiter == Some(b'\t') { &DELIMITERS[..1] } else { &DELIMITERS };
        let alike = |lines: &Vec<Self>| lines.iter().filter(|line| line.names.len() > 1).count();
        let lines = choices.iter().rev().map(|&delimiter| divide(delimiter)).max_by_key(alike);
        let Some((first, records)) = lines.as_ref().and_then(|lines| lines.split_first()) else {
            return Ok(Self { names: vec![String::new()], ..Self::default() });
        };
        match hints.has_header {
            Some(true) => {
                let quotes = hints.quotes.unwrap_or(Quotes::Double);
                Ok(Self::parse_at(
                    head,
                    first.start,
                    Dialect { delimiter: first.delimiter, quotes },
                ))
            }
            None if first.looks_like_header(records, hints) => Err(RecordError::fatal(
                format!(
                    "the first line looks like a header: {}",
                    join_truncated(first.names.iter().map(quote_excerpt))
                ),
                "Add --header to skip it, or --header=false if it is a record",
            )),
            _ => {
                let names = vec![String::new(); first.names.len()];
                Ok(Self { delimiter: first.delimiter, names, ..Self::default() })
            }
        }
    }

    /// Returns whether this line consists of names, and differs from the `records` below it as a
    /// header would.
    fn looks_like_header(&self, records: &[Self], hints: HeaderHints) -> bool {
        let is_number = |cell: &str| cell.trim().parse::<f64>().is_ok();
        let names = Vec::from_iter(self.names.iter().map(|name| name.trim_matches([' ', '"'])));
        // pandas numbers the columns of a frame without names.
        let numbered = names.iter().skip_while(|name| name.is_empty()).zip(0..);
        if numbered.clone().count() > 1 && numbered.clone().all(|(name, n)| name.parse() == Ok(n)) {
            return true;
        }
        let column = |at: usize| records.iter().map(move |record| record.names[at].trim());
        let has_common_name = COMMON_COLUMN_NAMES
            .iter()
            .any(|&common| names.iter().any(|name| name.eq_ignore_ascii_case(common)));
        let heads_numbers = |at: usize| !names[at].is_empty() && column(at).all(is_number);
        let heads_prose =
            |at: usize| !names[at].contains(' ') && column(at).all(|cell| cell.contains(' '));
        let heads_classes = |at: usize| {
            let mut counts = HashMap::<_, usize>::new();
            column(at).for_each(|class| *counts.entry(class).or_default() += 1);
            !counts.contains_key(names[at]) && counts.len() > 1 && 2 * counts.len() <= records.len()
        };
        let location =
            |field: Option<&str>| parse_column_number(field?).filter(|&at| at < names.len());
        let is_terse = names.iter().all(|name| !is_number(name) && name.split(' ').count() <= 3);
        let is_unlike_records = || {
            (0..names.len()).any(heads_numbers)
                || records.len() > 1
                    && location(hints.field.split(',').next()).is_some_and(heads_prose)
                || location(hints.label_field).is_some_and(heads_classes)
        };
        is_terse && (has_common_name || !records.is_empty() && is_unlike_records())
    }
}
