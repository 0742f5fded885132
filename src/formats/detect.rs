//! Detects the record format of a stream of text: plain, JSON, CSV, TSV or treebank.

use std::io::{self, Read};

use shardc_reader::format::manifest::LABEL;

use super::csv::{COMMON_COLUMN_NAMES, Header, HeaderHints};
use super::framing::Framing;
use super::json;
use crate::decode::{TextKind, is_columnar};
use crate::error::Result;
use crate::input::{Input, Origin, RecordError, without_compression};
use crate::options::{Format, InputConfig};

/// How much is read to decide whether a file may be JSON or a table.
const FIRST_BYTES: u64 = 4 << 10;
/// How much is read to detect a file's header and quoting.
const HEAD_BYTES: u64 = 256 << 10;

/// How the records of a file are written.
#[derive(Debug, Default)]
pub(crate) enum RecordFormat {
    /// Plain text, whose source decides what ends a record.
    #[default]
    Plain,
    JsonLines,
    /// JSON objects in an array, or objects that span several lines.
    JsonObjects {
        is_array: bool,
    },
    Delimited(Header),
    /// Lines of text and `__label__` words.
    FastText,
    /// CoNLL-U or CoNLL-X, whose first word lines all have at least `fields` fields.
    Treebank {
        fields: usize,
    },
    /// A binary format with this name, which its source decodes itself.
    Binary(&'static str),
}

/// What the first records of a file show of a field.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Peeked {
    Absent,
    Other,
    /// Some record has a list there.
    List,
}

impl RecordFormat {
    /// Returns what ends a record in this format. `plain` is the framing for plain text.
    pub(crate) fn framing(&self, plain: Framing) -> Framing {
        match self {
            Self::Plain | Self::Treebank { .. } | Self::Binary(_) => plain,
            Self::JsonLines | Self::FastText => Framing::LineEnd,
            Self::JsonObjects { .. } => Framing::ObjectEnd,
            Self::Delimited(header) => Framing::RecordEnd(header.dialect),
        }
    }

    /// Returns an error if `tail`, the text after a file's last boundary, leaves a JSON array open.
    pub(crate) fn truncation_error(&self, tail: &[u8]) -> Option<RecordError> {
        let is_open = matches!(self, Self::JsonObjects { is_array: true })
            && !tail.trim_ascii_end().ends_with(b"]");
        is_open.then(|| {
            RecordError::fatal(
                "the file ends before the closing bracket of its array",
                "Download or write the file again",
            )
        })
    }

    /// Returns what the header, or the first JSON objects in `text`, show of `field`.
    pub(crate) fn peek_field(&self, text: &mut dyn Read, field: &str) -> io::Result<Peeked> {
        let has_field = match self {
            Self::JsonLines | Self::JsonObjects { .. } => {
                let mut head = Vec::new();
                text.take(HEAD_BYTES).read_to_end(&mut head)?;
                return Ok(json::peek_field(&head, field));
            }
            Self::Delimited(header) => header.column(field).is_some(),
            Self::FastText => field == LABEL,
            _ => false,
        };
        Ok(if has_field { Peeked::Other } else { Peeked::Absent })
    }

    pub fn header(&self) -> Option<&Header> {
        if let Self::Delimited(header) = self { Some(header) } else { None }
    }
}

/// Detects the record format of each file of a corpus or a treebank.
#[derive(Debug)]
pub(crate) struct FormatDetector<'a> {
    pub config: &'a InputConfig,
    /// Whether every file is CoNLL, whatever it looks like.
    pub is_treebank: bool,
}

impl FormatDetector<'_> {
    /// Returns whether `input` is Parquet or Arrow rather than text. A file found in a folder is
    /// checked only if its name or `--format` says so, to avoid opening a million small files
    /// twice.
    pub(crate) fn is_columnar(&self, input: &Input) -> Result<bool> {
        let format = self.config.format;
        let is_named_so = format.or(input.origin.format_from_extension()) == Some(Format::Parquet);
        Ok((is_named_so || input.is_explicit)
            && input.member.is_none()
            && format.is_none_or(|format| format == Format::Parquet)
            && (is_columnar(&input.read_head(8)?) || is_named_so && !input.is_packed()?))
    }

    /// Returns the format that a flag or the extension gives. Ignores `.txt`, as such a file may
    /// still hold records.
    fn declared_format(&self, origin: &Origin) -> Option<Format> {
        let named = origin.format_from_extension().filter(|&named| named != Format::Text);
        let by_records = self.config.records.as_ref().map(|_| Format::Jsonl);
        self.config.format.or(named).or(by_records)
    }

    /// Returns whether a flag names a field that must come from the file's records, not from a
    /// partition folder.
    fn needs_fields(&self, origin: &Origin) -> bool {
        let config = &self.config;
        let mut others = config
            .label_field
            .as_deref()
            .into_iter()
            .chain(config.keep.iter().map(|(_, field)| &field[..]));
        config.needs_fields || others.any(|field| origin.partition_value(field).is_none())
    }

    pub(crate) fn text_kind(&self, origin: &Origin) -> TextKind {
        match self.declared_format(origin) {
            _ if self.config.cr_ends_line => TextKind::AnyLineEnds,
            _ if self.is_treebank => TextKind::Corpus,
            Some(Format::Csv | Format::Tsv) => TextKind::Table,
            None if self.needs_fields(origin) => TextKind::Table,
            _ => TextKind::Corpus,
        }
    }

    /// Returns the key path of `--records`, if it is given and applies to this record format.
    pub(crate) fn records_path(&self, record_format: &RecordFormat) -> Option<&str> {
        self.config
            .records
            .as_deref()
            .filter(|_| matches!(record_format, RecordFormat::JsonObjects { .. }))
    }

    /// Detects the record format from the start of `text`. Leaves the bytes that were read in
    /// `head`, without any CSV header.
    pub(crate) fn detect(
        &self,
        origin: &Origin,
        text: &mut dyn Read,
        head: &mut Vec<u8>,
    ) -> io::Result<Result<RecordFormat, RecordError>> {
        head.reserve(FIRST_BYTES as usize);
        let is_short = text.take(FIRST_BYTES).read_to_end(head)? < FIRST_BYTES as usize;
        let format = self.declared_format(origin);
        let needs_fields = self.needs_fields(origin);
        let is_empty = is_short && head.trim_ascii().is_empty();
        let is_plain = match format {
            _ if self.is_treebank => false,
            Some(format) => format == Format::Text,
            None => is_empty || !needs_fields && !self.may_have_fields(origin, head),
        };
        if is_plain {
            return Ok(Ok(RecordFormat::Plain));
        } else if format == Some(Format::Fasttext) {
            return Ok(Ok(RecordFormat::FastText));
        }
        let is_whole_file =
            is_short || text.take(HEAD_BYTES).read_to_end(head)? < HEAD_BYTES as usize;
        let start =
            String::from_utf8_lossy(head).into_owned() + if is_whole_file { "\n" } else { "" };
        let lines = &start[..start.rfind('\n').map_or(0, |last| last + 1)];
        // Plain text can start with JSON, so a file that is named as text must have the field too.
        let is_named_as_text =
            origin.format_from_extension() == Some(Format::Text) && !needs_fields;
        let field = is_named_as_text.then(|| self.config.text_field());
        Ok(match format {
            _ if self.is_treebank => Ok(treebank_format(lines, origin)),
            _ if is_empty => Ok(RecordFormat::JsonLines),
            Some(Format::Jsonl) if self.config.records.is_some() => {
                Ok(RecordFormat::JsonObjects { is_array: true })
            }
            Some(Format::Jsonl) => Ok(json_format(&start)),
            None if json::starts_with_object(&start, field) => Ok(json_format(&start)),
            None if !needs_fields => {
                self.refuse_table(origin, lines, is_whole_file).map(|()| RecordFormat::Plain)
            }
            Some(Format::Parquet) => Err(RecordError::fatal(
                "the file is neither Parquet nor Arrow IPC",
                "Set its format with --format, or choose other files with --include",
            )),
            _ if lines.is_empty() => Err(RecordError::fatal(
                format!(
                    "the first line is longer than the limit of {} KiB for a header",
                    HEAD_BYTES >> 10
                ),
                "Drop some columns, or set the file's format with --format",
            )),
            _ => Header::detect(lines, is_whole_file, self.hints(origin)).map(|header| {
                let line_ends = memchr::memchr_iter(b'\n', head).chain([head.len() - 1]);
                let length = line_ends.take(header.lines).last().map_or(0, |last| last + 1);
                head.drain(..length);
                RecordFormat::Delimited(header)
            }),
        })
    }

    /// Checks quickly whether a file with no declared format may be JSON or a table.
    fn may_have_fields(&self, origin: &Origin, head: &[u8]) -> bool {
        let head = head.trim_ascii_start();
        let first_line = &head[..memchr::memchr(b'\n', head).unwrap_or(head.len())];
        // Splitting a line is slow, and few lines have the letters "text".
        let is_in_text = |x: usize| {
            let around = first_line.get(x.saturating_sub(2)..x + 2);
            around.is_some_and(|letters| letters.eq_ignore_ascii_case(b"text"))
        };
        let mut cells = first_line.split(|byte| b",\t;|\"".contains(byte));
        head.starts_with(b"{")
            || head.starts_with(b"[")
            || origin.is_pipe()
            || memchr::memchr2_iter(b'x', b'X', first_line).any(is_in_text)
                && cells.any(|cell| cell.eq_ignore_ascii_case(b"text"))
    }

    fn hints(&self, origin: &Origin) -> HeaderHints<'_> {
        let config = &self.config;
        HeaderHints {
            field: config.text_field(),
            key_fields: &config.key_fields,
            label_field: config.label_field.as_deref(),
            has_header: config.header,
            quotes: config.quotes,
            delimiter: self
                .declared_format(origin)
                .map(|format| if format == Format::Csv { b',' } else { b'\t' }),
            is_spark_output: origin.is_spark_output(),
        }
    }

    /// Fails if a file that would be read as plain text starts with a header and records that fit
    /// it.
    fn refuse_table(
        &self,
        origin: &Origin,
        lines: &str,
        is_whole_file: bool,
    ) -> Result<(), RecordError> {
        let fields =
            if origin.is_pipe() { &COMMON_COLUMN_NAMES[..] } else { &COMMON_COLUMN_NAMES[..1] };
        let lower = lines.to_ascii_lowercase();
        let table = fields.iter().filter(|&field| lower.contains(field)).find_map(|&field| {
            let key_fields = &[field.into()];
            let hints =
                HeaderHints { field, key_fields, delimiter: Some(b','), ..self.hints(origin) };
            let header = Header::detect(lines, is_whole_file, hints).ok()?;
            let is_lone_text = origin.is_pipe() && field == "text" && header.title_lines == 0;
            ((header.names.len() > 1 || is_lone_text) && header.fits_most_of(lines))
                .then_some(header)
        });
        let remedy = match table {
            None => return Ok(()),
            Some(header) if header.is_tsv => {
                "Add --format tsv to read its records, or --format text to read its lines as they \
                 are"
            }
            Some(_) => {
                "Add --format csv to read its records, or --format text to read its lines as they \
                 are"
            }
        };
        Err(RecordError::fatal(
            "this input looks like a table with a header, but its name does not end in .csv or \
             .tsv",
            remedy,
        ))
    }
}

fn treebank_format(lines: &str, origin: &Origin) -> RecordFormat {
    // Skip the last line, which may be truncated.
    let words = lines.trim_end().lines().rev().skip(1).filter(|line| !line.starts_with('#'));
    let fields = words.map(|line| line.trim_end().split('\t').count()).filter(|&count| count >= 8);
    let is_conllu = without_compression(origin.file_name()).ends_with(".conllu");
    RecordFormat::Treebank { fields: fields.min().unwrap_or(if is_conllu { 10 } else { 0 }) }
}

/// Tells JSON Lines from multi-line JSON, for a file that is known to be JSON.
fn json_format(head: &str) -> RecordFormat {
    let head = head.trim_start();
    let is_array =
        head.strip_prefix('[').is_some_and(|rest| rest.trim_start().starts_with(['{', ']']));
    // A broken line must not be taken for the start of a longer object.
    let is_indented = |object: &str| {
        object.contains('\n') && serde_json::from_str::<serde_json::Value>(object).is_ok()
    };
    let is_indented = head.lines().next().map(str::trim_end) == Some("{")
        || json::next_object(head.as_bytes())
            .is_some_and(|first| first.start == 0 && is_indented(&head[first]));
    if is_array || is_indented {
        RecordFormat::JsonObjects { is_array }
    } else {
        RecordFormat::JsonLines
    }
}
