//! Reads a tar archive as a stream.

use std::cell::Cell;
use std::io::{self, Read};

use tar::EntryType::{Continuous, Directory, GNUSparse, Link, Regular, Symlink};

use super::{Entry, Members, Visit};
use crate::input::name_from_bytes;

/// The limit on one member's headers. The `tar` crate keeps long names and attributes in memory,
/// whatever their size.
const MAX_HEADERS: u64 = 64 << 20;

/// Counts the bytes read, and fails once they exceed `limit`.
struct Bounded<'a> {
    tar: &'a mut dyn Read,
    bytes: u64,
    limit: &'a Cell<u64>,
}

impl Read for Bounded<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.bytes > self.limit.get() {
            let cause =
                format!("a member's headers are over the limit of {} MiB", MAX_HEADERS >> 20);
            return Err(io::Error::new(io::ErrorKind::Unsupported, cause));
        }
        self.tar.read(buffer).inspect(|&n| self.bytes += n as u64)
    }
}

pub(in crate::input) fn read(
    tar: &mut dyn Read,
    members: &mut Members,
    visit: &mut Visit,
) -> io::Result<()> {
    let limit = Cell::new(MAX_HEADERS);
    let mut archive = tar::Archive::new(Bounded { tar, bytes: 0, limit: &limit });
    // Otherwise a second archive appended to the first would be silently lost.
    archive.set_ignore_zeros(true);
    let mut end = 0;
    for entry in archive.entries()? {
        let mut entry = entry?;
        end = entry.raw_file_position().saturating_add(entry.header().entry_size()?);
        limit.set(
            entry.raw_file_position().saturating_add(entry.size()).saturating_add(MAX_HEADERS),
        );
        let target = || name_from_bytes(&entry.link_name_bytes().unwrap_or_default());
        let mut name = name_from_bytes(&entry.path_bytes());
        let kind = match entry.header().entry_type() {
            ty if ty.is_pax_global_extensions() => continue,
            Directory => {
                name.push('/');
                Entry::File
            }
            Regular | Continuous | GNUSparse => Entry::File,
            Link => Entry::HardLink(target()),
            Symlink => Entry::SymbolicLink(target()),
            _ => Entry::Device,
        };
        if let Some(name) = members.admit(&name, kind) {
            visit(&name, &mut entry)?;
        }
    }
    // An archive truncated between two members looks complete, except that its closing blocks of
    // zeros are missing.
    if archive.into_inner().bytes <= end.next_multiple_of(512) {
        return Err(io::Error::new(io::ErrorKind::UnexpectedEof, "the archive's end is missing"));
    }
    Ok(())
}
