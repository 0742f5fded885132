//! The members of a tar archive, in the order in which it stores them. None is written to disk.

use std::io::{self, Read};

use glob::Pattern;
use tar::EntryType;

use super::select::SHELL;
use super::{Filter, Input, Origin, PassedOver, is_litter, name_from_bytes};

/// A member's name without `./`, doubled slashes, or a slash at either end.
pub(super) fn tidy(name: &str) -> String {
    name.split('/').filter(|part| !matches!(*part, "" | ".")).collect::<Vec<_>>().join("/")
}

/// Calls `visit` for each member that is wanted. If there is none, returns why.
pub(super) fn read_members(
    input: &Input,
    tar: &mut dyn Read,
    filter: &Filter,
    passed_over: &mut PassedOver,
    visit: &mut dyn FnMut(Origin, &mut dyn Read) -> io::Result<()>,
) -> io::Result<Option<String>> {
    let wanted = input.member.as_deref().unwrap_or("");
    let glob = Pattern::new(wanted).ok();
    let mut archive = tar::Archive::new(Counting { inner: tar, bytes: 0 });
    // Otherwise a second archive appended to the first would be lost in silence.
    archive.set_ignore_zeros(true);
    let (mut visited, mut matched, mut others, mut end) = (false, false, Vec::new(), 0);
    for entry in archive.entries()? {
        let mut entry = entry?;
        end = entry.raw_file_position().saturating_add(entry.header().entry_size()?);
        let ty = entry.header().entry_type();
        let raw_name = name_from_bytes(&entry.path_bytes());
        if ty.is_dir() || ty.is_pax_global_extensions() || raw_name.ends_with('/') {
            continue;
        }
        let name = tidy(&raw_name);
        // The part of the name that the user did not spell out.
        let below = match name.strip_prefix(wanted) {
            Some(rest) if wanted.is_empty() || rest.is_empty() || rest.starts_with('/') => rest,
            _ if glob.as_ref().is_some_and(|glob| glob.matches_with(&name, SHELL)) => "",
            _ => {
                others.extend((others.len() < 5).then_some(name));
                continue;
            }
        };
        matched = true;
        let origin = input.origin.member(&name);
        if !below.is_empty() && !filter.admits(&name) {
            continue;
        } else if below.split('/').any(|part| part != ".." && is_litter(part)) {
            passed_over.add(origin, "hidden or litter");
        } else if matches!(ty, EntryType::Regular | EntryType::Continuous | EntryType::GNUSparse) {
            visited = true;
            visit(origin, &mut entry)?;
        } else {
            passed_over.add(origin, "a link or device; tar -h --hard-dereference stores its text");
        }
    }
    // An archive cut between two members looks whole, but for its closing blocks of zeros.
    if archive.into_inner().bytes <= end.next_multiple_of(512) {
        return Err(io::Error::new(io::ErrorKind::UnexpectedEof, "the archive's end is missing"));
    }
    Ok(match (visited, matched || wanted.is_empty()) {
        (true, _) => None,
        (false, true) => Some(filter.explain_nothing().into()),
        (false, false) => Some(format!(
            "the archive has no member {wanted:?}. It begins with {}; tar -tf lists the rest",
            others.join(", ")
        )),
    })
}

struct Counting<R> {
    inner: R,
    bytes: u64,
}

impl<R: Read> Read for Counting<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.inner.read(buffer).inspect(|&n| self.bytes += n as u64)
    }
}
