//! Reads a tar archive as a stream.

use std::cell::Cell;
use std::io::{self, Read};

use tar::EntryType::{Continuous, Directory, GNUSparse, Link, Regular, Symlink};

use super::{EntryKind, MemberSelector, VisitMember};
use crate::input::name_from_bytes;

/// The limit on one member's headers. The `tar` crate keeps long names and attributes in memory,
/// whatever their size.
const MAX_HEADER_BYTES: u64 = 64 << 20;

/// Counts the bytes read, and fails once they exceed `limit`.
struct LimitedReader<'a> {
    tar: &'a mut dyn Read,
    bytes: u64,
    limit: &'a Cell<u64>,
}

impl Read for LimitedReader<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.bytes > self.limit.get() {
            let cause =
                format!("a member's headers exceed the limit of {} MiB", MAX_HEADER_BYTES >> 20);
            return Err(io::Error::new(io::ErrorKind::Unsupported, cause));
        }
        self.tar.read(buffer).inspect(|&n| self.bytes += n as u64)
    }
}

pub(crate) fn read(
    tar: &mut dyn Read,
    members: &mut MemberSelector,
    visit: &mut VisitMember,
) -> io::Result<()> {
    let limit = Cell::new(MAX_HEADER_BYTES);
    let mut archive = tar::Archive::new(LimitedReader { tar, bytes: 0, limit: &limit });
    // Otherwise a second archive appended to the first would be silently lost.
    archive.set_ignore_zeros(true);
    let mut end = 0;
    for entry in archive.entries()? {
        let mut entry = entry?;
        end = entry.raw_file_position().saturating_add(entry.header().entry_size()?);
        limit.set(
            entry.raw_file_position().saturating_add(entry.size()).saturating_add(MAX_HEADER_BYTES),
        );
        let target = || name_from_bytes(&entry.link_name_bytes().unwrap_or_default());
        let mut name = name_from_bytes(&entry.path_bytes());
        let kind = match entry.header().entry_type() {
            ty if ty.is_pax_global_extensions() => continue,
            Directory => {
                name.push('/');
                EntryKind::File
            }
            Regular | Continuous | GNUSparse => EntryKind::File,
            Link => EntryKind::HardLink(target()),
            Symlink => EntryKind::SymbolicLink(target()),
            _ => EntryKind::Device,
        };
        if let Some(name) = members.select(&name, kind) {
            visit(&name, &mut entry)?;
        }
    }
    // An archive truncated between two members looks complete, except that its closing blocks of
    // zeros are missing.
    if archive.into_inner().bytes <= end.next_multiple_of(512) {
        return Err(io::Error::new(
            io::ErrorKind::UnexpectedEof,
            "the end of the archive is missing",
        ));
    }
    Ok(())
}
