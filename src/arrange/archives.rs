//! Decides which archives to expand into their members before the build, so that the rules for
//! splits and classes can see those members.

use std::collections::{HashMap, HashSet};

use rayon::prelude::*;

use super::names::is_documentation;
use crate::decode::{ArchiveAccess, Spooler, Unpacker};
use crate::error::Result;
use crate::input::{Convention, Input, Listing, Root, RootKind, is_named_as_archive};
use crate::options::split_words;

pub(super) fn expand(
    convention: Convention,
    listing: &mut Listing,
    spooler: Spooler,
) -> Result<()> {
    if !convention.is_text() {
        listing.expand_archives(ArchiveAccess::Seekable, spooler, |_| true)?;
        if convention.has_keys() {
            listing.members =
                listing.files().filter(|file| file.in_archive().is_some()).cloned().collect();
        }
        return Ok(());
    }
    let (opening, wanted) = if convention == Convention::ClassFolders {
        listing.roots =
            std::mem::take(&mut listing.roots).into_iter().flat_map(separate_archives).collect();
        let files = listing.roots.iter().filter(|root| root.is_file()).flat_map(|root| &root.files);
        (ArchiveAccess::Sorted, files.map(|file| file.listed.file_id).collect())
    } else {
        (ArchiveAccess::Streamed, corpus_archives(listing, spooler.unpacker))
    };
    // A file that two arguments include is expanded in both, so that `--split` can claim its
    // members.
    listing.expand_archives(opening, spooler, |file| wanted.contains(&file.listed.file_id))
}

fn is_archive(file: &Input) -> bool {
    is_named_as_archive(file.origin.file_name())
}

/// Returns the identities of the files that may hold a whole corpus with splits: files that the
/// user gave, the only archive in a folder or glob, and archives whose first members are named
/// after splits. Any other archive is one part of a corpus, and is not worth reading twice.
fn corpus_archives(listing: &Listing, unpacker: &Unpacker) -> HashSet<u64> {
    let mut archives = HashMap::<_, Vec<_>>::new();
    for file in listing.files().filter(|file| is_archive(file) && !file.listed.is_exact_path) {
        archives.entry(file.listed.argument).or_default().push(file);
    }
    let has_split_names = |file: &Input| {
        unpacker.first_members(file).iter().any(|member| split_words(member).next().is_some())
    };
    let found = archives.values().flat_map(|files| -> Vec<&Input> {
        files.par_iter().copied().filter(|file| files.len() == 1 || has_split_names(file)).collect()
    });
    let given = listing.files().filter(|file| file.listed.is_exact_path || file.member.is_some());
    given.chain(found).map(|file| file.listed.file_id).collect()
}

/// Makes one root per file if `root` is a folder of only archives and documentation, such as
/// `train.zip` and `test.zip`.
fn separate_archives(mut root: Root) -> Vec<Root> {
    let fits =
        |file| !root.path_of(file).contains('/') && (is_archive(file) || is_documentation(file));
    if root.is_file() || !root.files.iter().all(fits) || !root.files.iter().any(is_archive) {
        return vec![root];
    }
    let files = std::mem::take(&mut root.files).into_iter();
    let separate = |file| {
        let mut part = root.subset(root.split.clone(), vec![file]);
        part.kind = RootKind::File;
        part
    };
    files.map(separate).collect()
}
