//! Finds the input files and reads them, through compression, archives and encodings, into blocks
//! of records.
//!
//! A source always sees text as UTF-8 with LF line ends and no byte-order mark.

mod digest;
pub(crate) mod discover;
mod field_names;
mod filter;
mod input_set;
mod listing;
mod origin;
mod readers;
mod record_error;
mod tracker;
mod walk;
mod wildcard;

use std::fs::Metadata;
use std::io;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::sync::Arc;

use encoding_rs::{Encoding, UTF_8};
use serde::{Deserialize, Serialize};
use shardc_reader::format::Checksum;
use shardc_reader::format::manifest::Detected;

use crate::error::IoContext;
use crate::formats::{Header, RecordFormat};
use crate::options::{Format, Options};
use crate::{Error, Result};

pub(crate) use digest::{Digest, HashingReader};
pub(crate) use discover::discover;
pub(crate) use field_names::{NameIndex, find_name};
pub(crate) use filter::{FileFilter, SHELL_MATCHING, SkippedFiles, markers};
pub(crate) use input_set::{InputSet, UnreadableFile};
pub(crate) use listing::{Listing, ListingInfo, Root, RootKind, common_folder};
pub(crate) use origin::{Origin, first_component};
pub(crate) use readers::{CountingReader, OnRead, RangeReader, ReportingReader, take_read_failure};
pub(crate) use record_error::{RecordError, valid_text};
pub(crate) use tracker::{FileTracker, FileVersion, changed_error};

/// Reports progress in reading a single file, before the scan starts.
pub(crate) trait LoadProgress: Sync {
    /// Starts on a file of `size` bytes, or of unknown size if `size` is 0.
    fn begin(&self, size: u64);
    /// Reports that `bytes` more were read. Fails if the build was cancelled.
    fn advance(&self, bytes: u64) -> Result<()>;
}

/// A file to read: text, compressed text or an archive.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Input {
    /// The index of the input's split.
    pub split: usize,
    pub origin: Origin,
    /// The file that holds the bytes. For a pipe or an unpacked member, this is a scratch copy.
    #[serde(with = "crate::storage::log::absolute")]
    pub path: PathBuf,
    pub size: u64,
    /// The version of the file when it was listed. Unknown for a scratch copy.
    pub state: FileVersion,
    /// The text after `::`, if only part of an archive is wanted.
    pub member: Option<String>,
    /// Whether the path was given or matches a glob, rather than found in a folder or an archive.
    pub is_explicit: bool,
    /// The input's offset in `path`, if it was unpacked into a scratch file.
    pub spooled_at: Option<u64>,
    #[serde(skip)]
    pub listed: ListingInfo,
}

impl Input {
    /// Creates an input for a whole file, with its path as the display name.
    pub fn new(name: String, path: PathBuf, metadata: &Metadata) -> Self {
        let display_name = name_from_bytes(path.as_os_str().as_bytes());
        let (size, state) = (metadata.len(), FileVersion::of(metadata));
        let listed = ListingInfo { identity: state.identity(), ..ListingInfo::default() };
        let origin = Origin { name, display_name, ..Origin::default() };
        Self { origin, path, size, state, listed, ..Self::default() }
    }

    /// Creates an input for a file or folder that was found but cannot be read.
    fn unreadable(name: String, path: PathBuf, cause: &io::Error) -> Self {
        let display_name = name_from_bytes(path.as_os_str().as_bytes());
        let (state, identity) = (FileVersion::at(&path), Checksum::of(display_name.as_bytes()).0);
        let listed = ListingInfo {
            identity,
            error: Some(RecordError::unreadable(cause).into()),
            ..ListingInfo::default()
        };
        let origin = Origin { name, display_name, ..Origin::default() };
        Self { origin, path, state, listed, ..Self::default() }
    }

    pub fn full_range(&self) -> Range<u64> {
        0..self.size
    }

    pub fn open(&self, range: Range<u64>) -> Result<RangeReader> {
        RangeReader::open(self, range).io_context("read", self.origin.display_name.as_ref())
    }

    /// Reads the bytes in `range`. Fails if the file is too short.
    pub fn read_range(&self, range: Range<u64>) -> Result<Vec<u8>> {
        let mut bytes = vec![0; (range.end - range.start) as usize];
        let read = self.open(self.full_range())?.read_at(range.start, &mut bytes);
        read.io_context("read", self.origin.display_name.as_ref()).map(|()| bytes)
    }

    /// Reads the first `count` bytes, or all if there are fewer.
    pub fn read_head(&self, count: usize) -> Result<Vec<u8>> {
        self.read_range(0..self.size.min(count as u64))
    }

    /// Returns the error for a binary file that is corrupt at `place`, or the I/O error if a failed
    /// read was the real cause.
    pub fn corruption_error(&self, place: &str, cause: &str) -> Error {
        if let Some(cause) = readers::take_read_failure() {
            return Error::io("read", self.origin.display_name.as_ref(), cause);
        }
        let message = format!("damaged or cut short {place}: {cause}. Fetch or write it again");
        Error::input(&self.origin, message)
    }

    /// Returns whether the extension or `--format` says that the records have fields.
    pub fn has_fields(&self, options: &Options) -> bool {
        let format = options.given_format().or_else(|| self.origin.format_from_extension());
        format.is_some_and(|format| format != Format::Text)
    }

    /// Returns whether the bytes were unpacked or came through a pipe, and so are gone after the
    /// build.
    pub fn is_copy(&self) -> bool {
        self.spooled_at.is_some() || self.origin.name == listing::PIPE
    }

    /// Returns the name, followed by `::MEMBER` if a member was given.
    pub fn name_with_member(&self) -> String {
        match &self.member {
            Some(member) => self.origin.member(member).name,
            None => self.origin.name.clone(),
        }
    }
}

/// A file or archive member that is being read, with its detected encoding and record format.
#[derive(Debug)]
pub(crate) struct Stream {
    pub origin: Origin,
    /// The encoding that the text was decoded from.
    pub encoding: &'static Encoding,
    pub record_format: RecordFormat,
}

impl Stream {
    pub fn plain(origin: Origin) -> Self {
        Self { origin, encoding: UTF_8, record_format: RecordFormat::Plain }
    }

    /// Creates the stream for a binary input that its source decodes itself. `format` is the name
    /// of the format.
    pub fn binary(input: &Input, format: &'static str) -> Arc<Self> {
        Arc::new(Self {
            record_format: RecordFormat::Binary(format),
            ..Self::plain(input.origin.clone())
        })
    }

    /// Returns the manifest's record of what was detected, for this one file of `split`.
    pub fn detected(&self, split: &str) -> Detected {
        let header = self.record_format.header();
        let format = match &self.record_format {
            RecordFormat::Plain => "text",
            RecordFormat::JsonLines => "jsonl",
            RecordFormat::JsonObjects { .. } => "json",
            RecordFormat::Delimited(header) if header.is_tsv => "tsv",
            RecordFormat::Delimited(_) => "csv",
            RecordFormat::Treebank { .. } => "conllu",
            RecordFormat::Binary(format) => format,
        };
        let is_text = !matches!(self.record_format, RecordFormat::Binary(_));
        let delimiter = header.filter(|header| header.names.len() > 1).map(|h| h.dialect.delimiter);
        Detected {
            split: split.into(),
            format: format.into(),
            encoding: is_text.then(|| self.encoding.name().to_ascii_lowercase()),
            delimiter: delimiter.map(char::from),
            quotes: header.map(|header| header.dialect.quotes.name().into()),
            header: header.map(Header::has_names),
            files: 1,
            first_file: self.origin.name.clone(),
        }
    }
}

/// Converts a file name to text. Bytes that are not UTF-8 become `\xNN`, so that names stay
/// distinct.
pub(crate) fn name_from_bytes(bytes: &[u8]) -> String {
    if let Ok(name) = std::str::from_utf8(bytes) {
        return name.into();
    }
    let chunks = bytes.utf8_chunks();
    chunks.map(|chunk| format!("{}{}", chunk.valid(), chunk.invalid().escape_ascii())).collect()
}
