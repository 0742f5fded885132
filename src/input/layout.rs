//! How the records of a corpus lie in a stream of text, and how that is told.

use std::io::{self, Read};

use super::header::{COMMON_NAMES, Hints};
use super::line_ends::Content;
use super::{Fault, Framing, Header, Input, Origin, objects, without_compression};
use crate::{Format, Kind, Options, Result};

/// Enough to tell whether a file may be JSON or a table.
const FIRST_BYTES: u64 = 4 << 10;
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
    /// CoNLL-U or CoNLL-X, whose first words all have at least so many fields.
    Treebank {
        fields: usize,
    },
    /// A file in the format of this name, which its source decodes itself.
    Binary(&'static str),
}

impl Layout {
    /// What ends its records. `plain` ends those of plain text.
    pub(super) fn framing(&self, plain: Framing) -> Framing {
        match self {
            Self::Plain | Self::Treebank { .. } | Self::Binary(_) => plain,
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

    /// Whether the header has `field`, or one of the first objects in `text` has.
    pub(super) fn starts_with_field(&self, text: &mut dyn Read, field: &str) -> io::Result<bool> {
        let mut head = Vec::new();
        if let Self::JsonLines | Self::JsonObjects { .. } = self {
            text.take(HEAD_BYTES).read_to_end(&mut head)?;
        }
        Ok(self
            .header()
            .map_or_else(|| objects::any_has(&head, field), |h| h.column(field).is_some()))
    }

    pub fn header(&self) -> Option<&Header> {
        if let Self::Delimited(header) = self { Some(header) } else { None }
    }
}

impl Origin {
    /// The format that its name ends in, but for any compression.
    pub fn named_format(&self) -> Option<Format> {
        let (_, extension) = without_compression(self.file_name()).rsplit_once('.')?;
        Some(match &extension.to_ascii_lowercase()[..] {
            "txt" => Format::Text,
            "jsonl" | "ndjson" | "jsonlines" | "json" => Format::Jsonl,
            "csv" => Format::Csv,
            "tsv" => Format::Tsv,
            "parquet" | "parq" | "pq" | "arrow" | "arrows" | "feather" | "ipc" => Format::Parquet,
            _ => return None,
        })
    }
}

/// Tells the layout of each file of a corpus or a treebank.
#[derive(Debug)]
pub(crate) struct Detector {
    kind: Kind,
    /// As they were given.
    options: Options,
}

impl Detector {
    /// `None` for a kind that reads no words.
    pub(super) fn new(kind: Kind, options: &Options) -> Option<Self> {
        kind.reads_words().then(|| Self { kind, options: options.clone() })
    }

    /// Whether it is Parquet or Arrow, and so no stream of text. To spare a million small files a
    /// second opening, the name must say so of one that was found in a folder.
    pub(super) fn is_columnar(&self, input: &Input) -> Result<bool> {
        let format = self.options.given_format();
        let is_named_so = format.or(input.origin.named_format()) == Some(Format::Parquet);
        Ok((is_named_so || input.is_named)
            && input.member.is_none()
            && format.is_none_or(|format| format == Format::Parquet)
            && (super::sniff::is_columnar(&input.head(8)?) || is_named_so && !input.is_packed()?))
    }

    /// The format that a flag or the file's name gives. A `.txt` file may still hold records.
    fn format(&self, origin: &Origin) -> Option<Format> {
        let named = origin.named_format().filter(|&named| named != Format::Text);
        let by_records = self.options.records.as_ref().map(|_| Format::Jsonl);
        self.options.given_format().or(named).or(by_records)
    }

    /// Whether a flag names a field that only the file's records can have.
    fn needs_fields(&self, origin: &Origin) -> bool {
        let options = &self.options;
        let mut others =
            options.label_field.as_deref().into_iter().chain(options.kept().map(|k| k.1));
        options.field.is_some() || others.any(|field| origin.partition_value(field).is_none())
    }

    pub(super) fn content(&self, origin: &Origin) -> Content {
        match self.format(origin) {
            _ if self.options.ends_lines_at_cr() => Content::AnyLineEnds,
            _ if self.kind == Kind::Conllu => Content::Corpus,
            Some(Format::Csv | Format::Tsv) => Content::Table,
            None if self.needs_fields(origin) => Content::Table,
            _ => Content::Corpus,
        }
    }

    /// The keys that lead to the records of a file with this layout, if `--records` gives them.
    pub(super) fn records_path(&self, layout: &Layout) -> Option<&str> {
        self.options.records.as_deref().filter(|_| matches!(layout, Layout::JsonObjects { .. }))
    }

    /// Reads the start of `text` into `head`, and leaves there what is still to be cut into records.
    pub(super) fn detect(
        &self,
        origin: &Origin,
        text: &mut dyn Read,
        head: &mut Vec<u8>,
    ) -> io::Result<Result<Layout, Fault>> {
        head.reserve(FIRST_BYTES as usize);
        let is_short = text.take(FIRST_BYTES).read_to_end(head)? < FIRST_BYTES as usize;
        let (format, needs_fields) = (self.format(origin), self.needs_fields(origin));
        let is_empty = is_short && head.trim_ascii().is_empty();
        let is_plain = match format {
            _ if self.kind == Kind::Conllu => false,
            Some(format) => format == Format::Text,
            None => is_empty || !needs_fields && !self.may_have_fields(origin, head),
        };
        if is_plain {
            return Ok(Ok(Layout::Plain));
        }
        let is_all = is_short || text.take(HEAD_BYTES).read_to_end(head)? < HEAD_BYTES as usize;
        let start = String::from_utf8_lossy(head).into_owned() + if is_all { "\n" } else { "" };
        let lines = &start[..start.rfind('\n').map_or(0, |last| last + 1)];
        // Plain text can start with JSON, so a file that is named as text must have the field too.
        let is_named_as_text = origin.named_format() == Some(Format::Text) && !needs_fields;
        let field = is_named_as_text.then(|| self.options.text_field());
        Ok(match format {
            _ if self.kind == Kind::Conllu => Ok(treebank_layout(lines, origin)),
            _ if is_empty => Ok(Layout::JsonLines),
            Some(Format::Jsonl) if self.options.records.is_some() => {
                Ok(Layout::JsonObjects { is_array: true })
            }
            Some(Format::Jsonl) => Ok(json_layout(&start)),
            None if objects::starts(&start, field) => Ok(json_layout(&start)),
            None if !needs_fields => {
                self.refuse_table(origin, lines, is_all).map(|()| Layout::Plain)
            }
            Some(Format::Parquet) => Err(Fault::fatal(
                "the file is neither Parquet nor Arrow IPC",
                "Say what it is with --format, or choose files with --include",
            )),
            _ if lines.is_empty() => Err(Fault::fatal(
                format!(
                    "its first line is over the limit of {} KiB for a header",
                    HEAD_BYTES >> 10
                ),
                "Drop columns, or say what the file is with --format",
            )),
            _ => Header::find(lines, is_all, self.hints(origin)).map(|header| {
                let line_ends = memchr::memchr_iter(b'\n', head).chain([head.len() - 1]);
                let length = line_ends.take(header.lines).last().map_or(0, |last| last + 1);
                head.drain(..length);
                Layout::Delimited(header)
            }),
        })
    }

    /// A quick look at the `head` of a file that nothing says is JSON or a table.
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

    fn hints(&self, origin: &Origin) -> Hints<'_> {
        let options = &self.options;
        Hints {
            field: options.text_field(),
            label_field: options.label_field.as_deref(),
            has_header: options.header,
            quotes: options.quotes,
            delimiter: self
                .format(origin)
                .map(|format| if format == Format::Csv { b',' } else { b'\t' }),
            is_sparks: origin.is_sparks(),
        }
    }

    /// Refuses what would be read as plain text, if its first `lines` are a header and its records.
    fn refuse_table(&self, origin: &Origin, lines: &str, is_all: bool) -> Result<(), Fault> {
        let fields = if origin.is_pipe() { &COMMON_NAMES[..] } else { &COMMON_NAMES[..1] };
        let lower = lines.to_ascii_lowercase();
        let table = fields.iter().filter(|&field| lower.contains(field)).find_map(|&field| {
            let hints = Hints { field, delimiter: Some(b','), ..self.hints(origin) };
            let header = Header::find(lines, is_all, hints).ok()?;
            let is_lone_text = origin.is_pipe() && field == "text" && header.title_lines == 0;
            ((header.names.len() > 1 || is_lone_text) && header.fits_most_of(lines))
                .then_some(header)
        });
        let remedy = match table {
            None => return Ok(()),
            Some(header) if header.is_tsv => {
                "Add --format tsv to read its records, or --format text to read its lines as they are"
            }
            Some(_) => {
                "Add --format csv to read its records, or --format text to read its lines as they are"
            }
        };
        Err(Fault::fatal(
            "it starts as a table with a header does, but no name says that it is one",
            remedy,
        ))
    }
}

fn treebank_layout(lines: &str, origin: &Origin) -> Layout {
    // The last line may be the one that is cut short.
    let words = lines.trim_end().lines().rev().skip(1).filter(|line| !line.starts_with('#'));
    let fields = words.map(|line| line.trim_end().split('\t').count()).filter(|&count| count >= 8);
    let is_conllu = without_compression(origin.file_name()).ends_with(".conllu");
    Layout::Treebank { fields: fields.min().unwrap_or(if is_conllu { 10 } else { 0 }) }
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
