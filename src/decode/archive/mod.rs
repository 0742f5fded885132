//! Selects the members of a tar or zip archive that are to be read, in the order in which the
//! archive stores them.

pub(crate) mod tar;
pub(crate) mod zip;

use std::collections::BTreeSet;
use std::io::{self, Read};

use glob::Pattern;

use crate::input::{FileFilter, Input, SHELL_MATCHING, SkippedFiles, markers, normalize_name};

/// A callback that receives a member's name and bytes.
pub(crate) type VisitMember<'a> = dyn FnMut(&str, &mut dyn Read) -> io::Result<()> + 'a;

/// Returns `name` relative to `wanted`, or `None` unless it equals `wanted` or lies below it.
pub(crate) fn relative_to<'a>(name: &'a str, wanted: &str) -> Option<&'a str> {
    match name.strip_prefix(wanted)? {
        rest if wanted.is_empty() || rest.is_empty() => Some(rest),
        rest => rest.strip_prefix('/'),
    }
}

/// The type of an archive entry. Folders are recognised by the `/` that ends their names instead.
pub(crate) enum EntryKind {
    File,
    /// A hard link, with the name of its target.
    HardLink(String),
    /// A symbolic link, with its target path.
    SymbolicLink(String),
    Device,
}

/// A selected member that is a hard or symbolic link to another member.
#[derive(Debug)]
pub(crate) struct Link {
    pub name: String,
    pub target: String,
    pub is_hard: bool,
}

/// What was found in an archive besides the selected regular files.
#[derive(Debug, Default)]
pub(crate) struct ArchiveExtras {
    pub skipped_files: SkippedFiles,
    pub links: Vec<Link>,
    /// The paths of the table [markers] among all members, selected or not.
    pub markers: BTreeSet<String>,
}

pub(crate) const BROKEN_LINK: &str = "a link to a file that is not in the archive";

/// Returns the member that the symbolic link `name` points to through `path`, or `None` if the path
/// leaves the archive.
fn resolve_symlink(name: &str, path: &str) -> Option<String> {
    let mut parts = Vec::from_iter(name.split('/'));
    parts.pop();
    for part in path.split('/') {
        if part == ".." {
            parts.pop()?;
        } else {
            parts.push(part);
        }
    }
    (!path.starts_with('/')).then(|| normalize_name(&parts.join("/")))
}

/// Decides which members of an archive are read.
pub(crate) struct MemberSelector<'a> {
    input: &'a Input,
    filter: &'a FileFilter,
    wanted: &'a str,
    glob: Option<Pattern>,
    extras: ArchiveExtras,
    any_read: bool,
    any_matched: bool,
    /// The first few names that did not match, for the error message.
    unmatched: Vec<String>,
}

impl<'a> MemberSelector<'a> {
    pub fn new(input: &'a Input, filter: &'a FileFilter) -> Self {
        let wanted = input.member.as_deref().unwrap_or("");
        Self {
            input,
            filter,
            wanted,
            glob: Pattern::new(wanted).ok(),
            extras: ArchiveExtras::default(),
            any_read: false,
            any_matched: wanted.is_empty(),
            unmatched: Vec::new(),
        }
    }

    /// Returns the member's normalised name if it is a regular file to read. Records links and
    /// skipped files.
    fn select(&mut self, stored_name: &str, entry: EntryKind) -> Option<String> {
        let name = normalize_name(stored_name);
        self.extras.markers.extend(markers::find(&name).map(String::from));
        if stored_name.ends_with('/') {
            return None;
        }
        let is_match =
            || self.glob.as_ref().is_some_and(|glob| glob.matches_with(&name, SHELL_MATCHING));
        let Some(below) = relative_to(&name, self.wanted).or_else(|| is_match().then_some(""))
        else {
            self.unmatched.extend((self.unmatched.len() < 5).then_some(name));
            return None;
        };
        self.any_matched = true;
        if !below.is_empty() && !self.filter.accepts(&name) {
            return None;
        }
        let is_junk = |part| part != ".." && self.filter.rejects_as_junk(part);
        let is_hard = matches!(entry, EntryKind::HardLink(_));
        let target = match entry {
            _ if below.split('/').any(is_junk) => Err("hidden or temporary"),
            EntryKind::File => Ok(None),
            EntryKind::HardLink(target) => Ok(Some(normalize_name(&target))),
            EntryKind::SymbolicLink(path) => {
                resolve_symlink(&name, &path).map(Some).ok_or(BROKEN_LINK)
            }
            EntryKind::Device => Err("not a regular file"),
        };
        self.any_read |= target.is_ok();
        match target {
            Ok(None) => return Some(name),
            Ok(Some(target)) => self.extras.links.push(Link { name, target, is_hard }),
            Err(why) => self.extras.skipped_files.add(self.input.origin.member(&name), why),
        }
        None
    }

    /// Returns the links, markers and skipped files, or an error message if no member was selected.
    pub fn finish(self) -> Result<ArchiveExtras, String> {
        match (self.any_read, self.any_matched) {
            (true, _) => Ok(self.extras),
            (false, true) => Err(self.filter.no_files_message().into()),
            (false, false) => Err(format!(
                "the archive has no member {:?}. Its first members are {}; list the rest with tar \
                 -tf or unzip -l",
                self.wanted,
                self.unmatched.join(", ")
            )),
        }
    }
}
