//! Lists the files below a folder, recursively.

use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use rayon::prelude::*;
use shardc_reader::format::folder::{PIECES, STAMP};
use shardc_reader::format::manifest;
use walkdir::WalkDir;

use super::filter::{FileFilter, SkippedFiles, markers};
use super::tracker::in_output_error;
use super::{Input, name_from_bytes};
use crate::Result;
use crate::error::IoContext;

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
    let (mut files, mut skipped) = (Vec::new(), Vec::new());
    let mut walk = WalkDir::new(root).follow_links(true).min_depth(1).into_iter();
    while let Some(entry) = walk.next() {
        let is_link = entry.as_ref().is_ok_and(|entry| entry.path_is_symlink());
        let (path, ty) = match entry {
            Ok(entry) => {
                let ty = entry.file_type();
                (entry.into_path(), Ok(ty))
            }
            Err(error) => {
                let path = error.path().unwrap_or(root).to_owned();
                let looped = || io::Error::other("its links form a loop");
                (path, Err(error.into_io_error().unwrap_or_else(looped)))
            }
        };
        if path == root {
            return ty.map(drop).io_context("list", root).map(|()| Default::default());
        }
        let name = name_from_bytes(path.as_os_str().as_bytes().get(prefix..).unwrap_or_default());
        let junk = name.rsplit('/').next().is_some_and(|name| filter.rejects_as_junk(name));
        match ty {
            Ok(ty) if ty.is_dir() => {
                if is_output(&path) {
                    walk.skip_current_dir();
                } else if junk {
                    walk.skip_current_dir();
                    skipped.push((path, "hidden or litter"));
                } else if path.read_dir().is_ok_and(|mut entries| entries.next().is_none()) {
                    skipped.push((path, "an empty folder"));
                }
            }
            _ if !filter.accepts(&name) && (ty.is_ok() || !path.is_dir()) => {}
            _ if (path.ends_with(STAMP) || path.ends_with(PIECES))
                && path.with_file_name(manifest::FILE_NAME).exists() => {}
            _ if is_hadoop_metadata(name.rsplit('/').next().unwrap_or_default()) => {}
            _ if junk => skipped.push((path, "hidden or litter")),
            Ok(ty) if !ty.is_file() => skipped.push((path, "not a regular file")),
            _ if is_link && is_output(&path) => return Err(in_output_error(&path)),
            ty => files.push((name, path, ty.err())),
        }
    }
    skipped.sort();
    let mut skipped_files = SkippedFiles::default();
    skipped.iter().for_each(|(path, why)| skipped_files.add(path.display(), why));

    files.par_sort_unstable_by(|a, b| a.1.as_os_str().cmp(b.1.as_os_str()));
    let inputs = files.into_par_iter().map(|(name, path, error)| {
        match error.map_or_else(|| path.metadata(), Err) {
            Ok(metadata) => Input::new(name, path, &metadata),
            Err(cause) => Input::unreadable(name, path, &cause),
        }
    });
    Ok((inputs.collect(), skipped_files))
}
