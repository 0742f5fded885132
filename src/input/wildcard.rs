//! Expands a glob as a shell would.
//!
//! The `glob` crate's own expansion skips or panics on file names that are not UTF-8.

use std::collections::HashSet;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use glob::Pattern;

use super::filter::SHELL_MATCHING;
use super::name_from_bytes;
use crate::error::{Error, IoContext, Result};
use crate::storage;
use crate::storage::paths::within;
use crate::storage::url::is_url;

pub(crate) fn is_glob(text: &str) -> bool {
    text.contains(['*', '?', '['])
}

/// Returns the matching files and folders in byte order, without those inside a matching folder.
pub(crate) fn expand(glob: &str) -> Result<Vec<PathBuf>> {
    let mut parts = Path::new(glob).iter().filter_map(|part| part.to_str());
    let mut paths = vec![PathBuf::new()];
    if is_url(glob.as_ref()) {
        paths[0] = Vec::from_iter(parts.by_ref().take(2)).join("//").into();
    }
    for part in parts {
        let pattern = Pattern::new(part).map_err(|error| {
            Error::input(
                glob,
                format!("no such file, and not a valid glob: {}. Check the path", error.msg),
            )
        })?;
        let mut matches = Vec::new();
        while let Some(path) = paths.pop() {
            if part == "**" {
                let is_below =
                    |child: &PathBuf| storage::is_folder(child) && !storage::is_link(child);
                paths.extend(children(&path, &pattern)?.into_iter().filter(is_below));
                matches.push(path);
            } else if !is_glob(part) || storage::exists(&path.join(part)) {
                matches.push(path.join(part));
            } else {
                matches.extend(children(&path, &pattern)?);
            }
        }
        paths = matches;
    }
    let found: HashSet<_> =
        paths.into_iter().filter(|path| storage::stat_link(path).is_ok()).collect();
    let is_outermost =
        |path: &&PathBuf| !path.ancestors().skip(1).any(|folder| found.contains(folder));
    let mut paths: Vec<_> = found.iter().filter(is_outermost).cloned().collect();
    paths.sort_by(|a, b| a.as_os_str().cmp(b.as_os_str()));
    Ok(paths)
}

fn children(path: &Path, pattern: &Pattern) -> Result<Vec<PathBuf>> {
    let folder = within(".".as_ref(), path);
    let mut children = Vec::new();
    if storage::is_folder(&folder) {
        for child in storage::list(&folder).io_context("list", &folder)? {
            let child = child.io_context("list", &folder)?;
            let name = child.file_name().unwrap_or_default();
            if pattern.matches_with(&name_from_bytes(name.as_bytes()), SHELL_MATCHING) {
                children.push(path.join(name));
            }
        }
    }
    Ok(children)
}
