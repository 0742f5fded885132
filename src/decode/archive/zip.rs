//! Reads a zip archive. Zip lists its members at the end, so the archive must be a seekable file,
//! not a pipe or a member of another archive.

use std::io::{self, BufReader, Read};

use zip::ZipArchive;
use zip::result::ZipError;

use super::{EntryKind, MemberSelector, VisitMember};
use crate::decode::archive::Input;
use crate::input::{OnRead, RangeReader, ReportingReader, name_from_bytes};
use crate::storage;

/// The longest path that a link may hold on Linux.
const MAX_PATH: u64 = 4096;

pub(crate) struct Zip<'a>(ZipArchive<BufReader<ReportingReader<'a, RangeReader>>>);

impl<'a> Zip<'a> {
    pub fn open(input: &Input, on_read: OnRead<'a>) -> io::Result<Self> {
        if !storage::is_file(&input.path) {
            return Err(unsupported("a zip archive cannot be read from a pipe"));
        }
        let file = ReportingReader(RangeReader::open(input, input.full_range())?, on_read);
        let archive = ZipArchive::new(BufReader::new(file)).map_err(to_io_error)?;
        if archive.has_duplicate_names() {
            return Err(unsupported("two of its members have the same name"));
        }
        Ok(Self(archive))
    }

    /// Returns whether this is an Office Open XML, OpenDocument or EPUB file. These are zip
    /// archives of markup.
    pub fn is_document(&self) -> bool {
        self.0.index_for_name("[Content_Types].xml").is_some()
            || self.0.index_for_name("mimetype") == Some(0)
    }

    pub fn read(mut self, members: &mut MemberSelector, visit: &mut VisitMember) -> io::Result<()> {
        for number in 0..self.0.len() {
            let entry = self.0.by_index_data(number).map_err(to_io_error)?;
            // Many programs write UTF-8 without saying so, and some on Windows write backslashes.
            let name = match std::str::from_utf8(entry.name_raw()) {
                Ok(name) => name.replace('\\', "/"),
                Err(_) => entry.name().map_err(to_io_error)?.replace('\\', "/"),
            };
            let mut kind = EntryKind::File;
            if entry.is_symlink() {
                let mut path = Vec::new();
                self.0
                    .by_index(number)
                    .map_err(to_io_error)?
                    .take(MAX_PATH)
                    .read_to_end(&mut path)?;
                kind = EntryKind::SymbolicLink(name_from_bytes(&path));
            }
            if let Some(name) = members.select(&name, kind) {
                let read = self.0.by_index(number).map_err(to_io_error);
                read.and_then(|mut member| visit(&name, &mut member)).map_err(
                    |error| match error.raw_os_error() {
                        Some(_) => error,
                        None => io::Error::new(error.kind(), format!("in {name:.60}: {error}")),
                    },
                )?;
            }
        }
        Ok(())
    }
}

fn unsupported(message: impl Into<String>) -> io::Error {
    io::Error::new(io::ErrorKind::Unsupported, message.into())
}

fn to_io_error(error: ZipError) -> io::Error {
    match error {
        ZipError::Io(error) => error,
        ZipError::UnsupportedArchive(_) | ZipError::CompressionMethodNotSupported(_) => {
            unsupported(error.to_string())
        }
        _ => io::Error::other(error),
    }
}
