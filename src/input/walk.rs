//! Lists the files below a folder, recursively.

use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use rayon::prelude::*;
use shardc_reader::format::folder::{PIECES, STAMP};
use shardc_reader::format::manifest;

use super::filter::{FileFilter, SkippedFiles, markers};
use super::tracker::in_output_error;
use super::{Input, name_from_bytes};
use crate::error::Result;
use crate::storage::{self, Entry, FileKind};

/// Returns whether `name` is the marker or a checksum file that Spark leaves in every folder that
/// it writes.
fn is_hadoop_metadata(name: &str) -> bool {
    name == markers::SUCCESS || name.starts_with('.') && name.ends_with(".crc")
}

/// Returns the files, in byte order and named relative to `root`, and the skipped files. Follows
/// links. Silently leaves out folders for which `is_output` is true, and fails on a link to such a
/// file.
pub(crate) fn list_files(
    root: &Path,
    filter: &FileFilter,
    is_output: impl Fn(&Path) -> bool,
) -> Result<(Vec<Input>, SkippedFiles)> {
    let prefix = root.join("").as_os_str().len();
    let mut files = Vec::new();
    let mut skipped = Vec::new();
    storage::walk(root, |Entry { path, kind, is_link }| {
        let name = name_from_bytes(path.as_os_str().as_bytes().get(prefix..).unwrap_or_default());
        let junk = name.rsplit('/').next().is_some_and(|name| filter.rejects_as_junk(name));
        match kind {
            Ok(FileKind::Folder) => {
                if is_output(&path) {
                    return Ok(false);
                } else if junk {
                    skipped.push((path, "hidden or temporary"));
                    return Ok(false);
                } else if storage::list(&path).is_ok_and(|mut entries| entries.next().is_none()) {
                    skipped.push((path, "an empty folder"));
                }
            }
            _ if !filter.accepts(&name) && (kind.is_ok() || !storage::is_folder(&path)) => {}
            _ if (path.ends_with(STAMP) || path.ends_with(PIECES))
                && storage::exists(&path.with_file_name(manifest::FILE_NAME)) => {}
            _ if is_hadoop_metadata(name.rsplit('/').next().unwrap_or_default()) => {}
            _ if junk => skipped.push((path, "hidden or temporary")),
            Ok(kind) if kind != FileKind::File => skipped.push((path, "not a regular file")),
            _ if is_link && is_output(&path) => return Err(in_output_error(&path)),
            kind => files.push((name, path, kind.err())),
        }
        Ok(true)
    })?;
    skipped.sort();
    let mut skipped_files = SkippedFiles::default();
    skipped.iter().for_each(|(path, why)| skipped_files.add(path.display(), why));

    files.par_sort_unstable_by(|a, b| a.1.as_os_str().cmp(b.1.as_os_str()));
    let inputs = files.into_par_iter().map(|(name, path, error)| {
        match error.map_or_else(|| storage::stat(&path), Err) {
            Ok(info) => Input::new(name, path, &info),
            Err(cause) => Input::unreadable(name, path, &cause),
        }
    });
    Ok((inputs.collect(), skipped_files))
}
