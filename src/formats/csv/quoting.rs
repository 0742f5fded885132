//! Detects how a CSV or TSV file quotes its fields, from its first records.

use super::header::Header;
use super::{Dialect, Record};
use crate::options::Quotes;

/// What the first records show when they are parsed with one quoting style.
#[derive(Default)]
struct Evidence {
    /// The number of records that fail to parse in this style.
    broken: usize,
    /// Whether some field's quotes cannot be literal text.
    needs_quotes: bool,
    /// Whether a quote stands where a CSV writer would not put one.
    has_loose_quote: bool,
    /// Whether a backslash between quotes escapes nothing.
    has_loose_backslash: bool,
}

/// The start of a file after its header.
pub(crate) struct Sample<'a> {
    /// Whole lines of the file.
    pub body: &'a [u8],
    /// Whether `body` reaches the end of the file.
    pub is_whole_file: bool,
    pub has_quoted_header: bool,
    /// Whether Spark wrote the file. By default, Spark escapes quotes and backslashes with a
    /// backslash.
    pub is_spark_output: bool,
}

impl Sample<'_> {
    /// Detects the quoting style of the file that has `header`.
    ///
    /// CSV always has quoting. TSV has it if a field needs quotes, and has none if a quote is out
    /// of place. If neither or both hold, returns `None`, and each record is judged separately.
    pub fn detect_quotes(&self, header: &Header) -> Option<Quotes> {
        let [double, backslash] =
            [Quotes::Double, Quotes::Backslash].map(|q| self.gather_evidence(header, q));
        let is_as_spark_writes = self.is_spark_output && !backslash.has_loose_backslash;
        let (quotes, evidence) =
            if backslash.broken < double.broken + usize::from(is_as_spark_writes) {
                (Quotes::Backslash, backslash)
            } else {
                (Quotes::Double, double)
            };
        let needs_quotes = evidence.needs_quotes || self.has_quoted_header || is_as_spark_writes;
        match (needs_quotes, evidence.has_loose_quote) {
            _ if !header.is_tsv => Some(quotes),
            (true, false) => Some(quotes),
            (false, true) => Some(Quotes::None),
            _ => None,
        }
    }

    fn gather_evidence(&self, header: &Header, quotes: Quotes) -> Evidence {
        let dialect = Dialect { quotes, ..header.dialect };
        let mut rest = self.body;
        let mut record = Record::default();
        let mut evidence = Evidence::default();
        while let Some(length) = dialect.read(rest, &mut record) {
            let text;
            (text, rest) = rest.split_at(length);
            let has_quotes = record.fields.iter().any(|field| field.is_quoted);
            if record.has_stray_quote || has_quotes && !header.fits(&record, text) {
                evidence.broken += 1;
                evidence.has_loose_quote = true;
                continue;
            }
            evidence.needs_quotes |= dialect.needs_quotes(&record, text, header.names.len());
            for field in &record.fields {
                let value = &text[field.range.clone()];
                evidence.has_loose_quote |= !field.is_quoted && value.contains(&b'"');
                evidence.has_loose_backslash |= field.is_quoted && has_loose_backslash(value);
            }
        }
        if self.is_whole_file && !rest.is_empty() {
            evidence.broken += 1;
            evidence.has_loose_quote = true;
        }
        evidence
    }
}

fn has_loose_backslash(value: &[u8]) -> bool {
    let mut bytes = value.iter();
    while bytes.any(|&byte| byte == b'\\') {
        if !matches!(bytes.next(), Some(b'\\' | b'"')) {
            return true;
        }
    }
    false
}
