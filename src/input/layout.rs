//! How the records of a corpus lie in a stream of text, and how that is told.

use std::io::{self, Read};

use super::blocks::unify_line_ends;
use super::compression::Compression;
use super::{Fault, Framing, Header, Input, Origin, objects};
use crate::{Format, Kind, Options, Quotes, Result};

/// Enough to tell JSON from other text.
const FIRST_BYTES: u64 = 256;
/// How much shows a file's header and its quoting.
const HEAD_BYTES: u64 = 256 << 10;

#[derive(Debug, Default)]
pub(crate) enum Layout {
    /// Its source knows what ends a record.
    #[default]
    Plain,
    JsonLines,
    /// In an array, or each over several lines.
    JsonObjects {
        is_array: bool,
    },
    Delimited(Header),
}

impl Layout {
    /// What ends its records. `plain` ends those of plain text.
    pub(super) fn framing(&self, plain: Framing) -> Framing {
        match self {
            Self::Plain => plain,
            Self::JsonLines => Framing::LineEnd,
            Self::JsonObjects { .. } => Framing::ObjectEnd,
            Self::Delimited(header) => Framing::RecordEnd(header.dialect),
        }
    }

    /// Why it cannot end in `tail`, which starts at a cut.
    pub(super) fn fault_of_end(&self, tail: &[u8]) -> Option<Fault> {
        let is_open = matches!(self, Self::JsonObjects { is_array: true })
            && !tail.trim_ascii_end().ends_with(b"]");
        is_open
            .then(|| Fault::fatal("the file ends before its array does", "Fetch or write it again"))
    }

    /// The lines above its first record, which are not in its text.
    pub fn header_lines(&self) -> usize {
        if let Self::Delimited(header) = self { header.lines } else { 0 }
    }
}

impl Origin {
    /// The format that its name ends in, but for any compression.
    pub fn named_format(&self) -> Option<Format> {
        let name = self.file_name().to_ascii_lowercase();
        let mut extensions = name.split_once('.')?.1.rsplit('.');
        Some(match extensions.find(|extension| !Compression::EXTENSIONS.contains(extension))? {
            "txt" => Format::Text,
            "jsonl" | "ndjson" | "jsonlines" | "json" => Format::Jsonl,
            "csv" => Format::Csv,
            "tsv" => Format::Tsv,
            "parquet" | "parq" | "pq" | "arrow" | "arrows" | "feather" | "ipc" => Format::Parquet,
            _ => return None,
        })
    }
}

/// Tells the layout of each file of a corpus.
#[derive(Debug)]
pub(crate) struct Detector {
    /// That of every file.
    format: Option<Format>,
    quotes: Option<Quotes>,
    field: String,
    names_fields: bool,
}

impl Detector {
    /// `None` for a kind whose files have no fields.
    pub(super) fn new(kind: Kind, options: &Options) -> Option<Self> {
        kind.has("field").then(|| Self {
            format: options.given_format(),
            quotes: options.quotes,
            field: options.text_field().into(),
            names_fields: options.names_fields(),
        })
    }

    /// Whether it is Parquet or Arrow, and so no stream of text. To spare a million small files a
    /// second opening, the name must say so of one that was found in a folder.
    pub(super) fn is_columnar(&self, input: &Input) -> Result<bool> {
        let is_named_so = self.format.or(input.origin.named_format()) == Some(Format::Parquet);
        Ok((is_named_so || input.is_named)
            && input.member.is_none()
            && self.format.is_none_or(|format| format == Format::Parquet)
            && (super::sniff::is_columnar(&input.head(8)?) || is_named_so && !input.is_packed()?))
    }

    /// Reads the start of `text` into `head`, and leaves there what is still to be cut into records.
    pub(super) fn detect(
        &self,
        origin: &Origin,
        text: &mut dyn Read,
        head: &mut Vec<u8>,
    ) -> io::Result<Result<Layout, Fault>> {
        text.take(FIRST_BYTES).read_to_end(head)?;
        let named = origin.named_format();
        let is_empty = head.len() < FIRST_BYTES as usize && head.trim_ascii().is_empty();
        let needs_fields = self.names_fields;
        let format = self.format.or(named.filter(|&named| named != Format::Text));
        let may_be_json =
            head.trim_ascii_start().first().is_some_and(|first| b"{[".contains(first));
        if is_empty && format.is_none_or(|format| format == Format::Text)
            || format.map_or(!needs_fields && !may_be_json, |format| format == Format::Text)
        {
            return Ok(Ok(Layout::Plain));
        } else if is_empty {
            return Ok(Ok(Layout::JsonLines));
        }
        let is_all = text.take(HEAD_BYTES).read_to_end(head)? < HEAD_BYTES as usize;
        let mut start = head.clone();
        let length = unify_line_ends(&mut start, &mut false);
        let start = String::from_utf8_lossy(&start[..length]) + if is_all { "\n" } else { "" };
        // Plain text can start with JSON, so a file that is named as text must have the field too.
        let field = (named == Some(Format::Text) && !needs_fields).then_some(&self.field[..]);
        Ok(match format {
            Some(Format::Jsonl) => Ok(json_layout(&start)),
            None if objects::starts(&start, field) => Ok(json_layout(&start)),
            None if !needs_fields => Ok(Layout::Plain),
            Some(Format::Parquet) => Err(Fault::fatal(
                "the file is neither Parquet nor Arrow IPC",
                "Say what it is with --format, or choose files with --include",
            )),
            _ => self.delimited(format, &start, head),
        })
    }

    fn delimited(
        &self,
        format: Option<Format>,
        start: &str,
        head: &mut Vec<u8>,
    ) -> Result<Layout, Fault> {
        let usual = format.map(|format| if format == Format::Csv { b',' } else { b'\t' });
        let lines = &start[..start.rfind('\n').map_or(0, |last| last + 1)];
        if lines.is_empty() {
            let cause = format!(
                "its first line is over the limit of {} KiB for a header",
                HEAD_BYTES >> 10
            );
            return Err(Fault::fatal(cause, "Drop columns, or say what the file is with --format"));
        }
        let header = Header::find(lines, &self.field, usual, self.quotes)?;
        let mut body = &head[..];
        (0..header.lines).for_each(|_| _ = Framing::LineEnd.next_cut(&mut body));
        head.drain(..head.len() - body.len());
        Ok(Layout::Delimited(header))
    }
}

/// That of a file which is known to be JSON.
fn json_layout(head: &str) -> Layout {
    let head = head.trim_start();
    let is_array =
        head.strip_prefix('[').is_some_and(|rest| rest.trim_start().starts_with(['{', ']']));
    // A broken line must not be taken for the start of a longer object.
    let is_indented = |object: &str| {
        object.contains('\n') && serde_json::from_str::<serde_json::Value>(object).is_ok()
    };
    let is_indented = head.lines().next().map(str::trim_end) == Some("{")
        || objects::next(head.as_bytes())
            .is_some_and(|first| first.start == 0 && is_indented(&head[first]));
    match is_array || is_indented {
        true => Layout::JsonObjects { is_array },
        false => Layout::JsonLines,
    }
}
