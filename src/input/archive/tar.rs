//! Tar, which is read as a stream.

use std::io::{self, Read};

use tar::EntryType::{Continuous, GNUSparse, Regular};

use super::{Members, Visit};
use crate::input::name_from_bytes;
use crate::input::stored::Counting;

pub(in crate::input) fn read(
    tar: &mut dyn Read,
    members: &mut Members,
    visit: &mut Visit,
) -> io::Result<()> {
    let mut archive = tar::Archive::new(Counting { inner: tar, bytes: 0 });
    // Otherwise a second archive appended to the first would be lost in silence.
    archive.set_ignore_zeros(true);
    let mut end = 0;
    for entry in archive.entries()? {
        let mut entry = entry?;
        end = entry.raw_file_position().saturating_add(entry.header().entry_size()?);
        let odd = match entry.header().entry_type() {
            ty if ty.is_dir() || ty.is_pax_global_extensions() => continue,
            Regular | Continuous | GNUSparse => None,
            _ => Some("a link or device; unpack the archive to have a link read"),
        };
        if let Some(name) = members.admit(&name_from_bytes(&entry.path_bytes()), odd) {
            visit(&name, &mut entry)?;
        }
    }
    // An archive cut between two members looks whole, but for its closing blocks of zeros.
    if archive.into_inner().bytes <= end.next_multiple_of(512) {
        return Err(io::Error::new(io::ErrorKind::UnexpectedEof, "the archive's end is missing"));
    }
    Ok(())
}
