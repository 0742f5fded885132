//! Finds the input files and reads them, through compression, archives and encodings, into blocks
//! of records.
//!
//! A source always sees text as UTF-8 with LF line ends and no byte-order mark.

mod convention;
mod digest;
pub(crate) mod discover;
mod field_names;
mod file_names;
mod filter;
mod frames;
mod input_set;
mod kaldi;
mod listing;
mod origin;
mod readers;
mod record_error;
mod tracker;
mod walk;
mod wildcard;

use std::io;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use shardc_reader::format::Checksum;

use crate::error::{Error, IoContext, Result};
use crate::options::{Format, InputConfig};
use crate::storage::{FileInfo, FileVersion};

pub(crate) use convention::Convention;
pub(crate) use digest::{Digest, HashingReader};
pub(crate) use discover::discover;
pub(crate) use field_names::{NameIndex, find_name};
pub(crate) use file_names::{
    is_named_as_archive, name_from_bytes, normalize_name, packing_from_extension,
    without_compression,
};
pub(crate) use filter::{FileFilter, SHELL_MATCHING, SkippedFiles, markers};
pub use frames::Frames;
pub(crate) use input_set::{InputSet, UnreadableFile};
pub(crate) use kaldi::{KALDI_FILES, kaldi_path};
pub(crate) use listing::{Archive, Listing, ListingInfo, Root, RootKind, common_folder};
pub(crate) use origin::{Origin, first_component};
pub(crate) use readers::{CountingReader, OnRead, RangeReader, ReportingReader, take_read_failure};
pub(crate) use record_error::{RecordError, valid_text};
pub(crate) use tracker::{FileTracker, changed_error};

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
    pub version: FileVersion,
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
    pub fn new(name: String, path: PathBuf, info: &FileInfo) -> Self {
        let display_name = name_from_bytes(path.as_os_str().as_bytes());
        let size = info.size;
        let version = info.version;
        let listed = ListingInfo { file_id: version.file_id(), ..ListingInfo::default() };
        let origin = Origin { name, display_name, ..Origin::default() };
        Self { origin, path, size, version, listed, ..Self::default() }
    }

    /// Creates an input for a file or folder that was found but cannot be read.
    fn unreadable(name: String, path: PathBuf, cause: &io::Error) -> Self {
        let display_name = name_from_bytes(path.as_os_str().as_bytes());
        let version = FileVersion::at(&path);
        let file_id = Checksum::of(display_name.as_bytes()).0;
        let listed = ListingInfo {
            file_id,
            error: Some(RecordError::unreadable(cause).into()),
            ..ListingInfo::default()
        };
        let origin = Origin { name, display_name, ..Origin::default() };
        Self { origin, path, version, listed, ..Self::default() }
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

    /// Returns the error for a binary file that is corrupt at `location`, or the I/O error if a
    /// failed read was the real cause.
    pub fn corruption_error(&self, location: &str, cause: &str) -> Error {
        if let Some(cause) = readers::take_read_failure() {
            return Error::io("read", self.origin.display_name.as_ref(), cause);
        }
        let message =
            format!("damaged or cut short {location}: {cause}. Download or write the file again");
        Error::input(&self.origin, message)
    }

    /// Returns whether the extension or `--format` says that the records have fields.
    pub fn has_fields(&self, config: &InputConfig) -> bool {
        let format = config.format.or_else(|| self.origin.format_from_extension());
        format.is_some_and(Format::has_fields)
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
