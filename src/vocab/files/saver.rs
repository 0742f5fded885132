//! Writes a set of files under temporary names, and renames them into place once all are written.

use std::fs::{self, File, Permissions};
use std::io::{self, BufWriter, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use shardc_reader::Dataset;
use tempfile::NamedTempFile;

use crate::error::IoContext;
use crate::storage::paths::resolve;
use crate::{Error, Result};

pub(in crate::vocab) struct Saver<'a> {
    /// The dataset that is being exported. No file may be written inside it.
    pub dataset: &'a Dataset,
    may_replace: bool,
    /// Each temporary file, with its final path.
    written: Vec<(NamedTempFile, PathBuf)>,
}

impl<'a> Saver<'a> {
    pub fn new(dataset: &'a Dataset, may_replace: bool) -> Self {
        Self { dataset, may_replace, written: Vec::new() }
    }

    pub fn write_file(
        &mut self,
        given: &Path,
        fill: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> Result<()> {
        let write = |file: &File| {
            let mut out = BufWriter::new(file);
            fill(&mut out).and_then(|()| out.flush()).io_context("write", given)
        };
        if given.is_dir() {
            return Err(Error::output(given, "it is a folder. Give -o a file's name"));
        } else if is_stream(given) {
            return write(&open_stream(given).io_context("write", given)?);
        }
        let path = resolve(given).io_context("write", given)?;
        if path.starts_with(resolve(self.dataset.path()).io_context("read", self.dataset.path())?) {
            return Err(Error::output(given, "it lies in the dataset. Choose another -o"));
        }
        let old = path.metadata().ok();
        if old.is_some() && !self.may_replace {
            return Err(Error::output(
                given,
                "this file exists. Add --force to replace it, or choose another -o",
            ));
        }
        let folder = path.parent().unwrap_or(&path);
        fs::create_dir_all(folder).io_context("create", folder)?;
        let mut builder = tempfile::Builder::new();
        builder.prefix(".shardc-").permissions(Permissions::from_mode(0o666));
        let file = builder.tempfile_in(folder).io_context("write", given)?;
        if let Some(old) = old {
            // Not every user may set a file's group.
            _ = std::os::unix::fs::fchown(file.as_file(), None, Some(old.gid()));
            file.as_file().set_permissions(old.permissions()).io_context("write", given)?;
        }
        write(file.as_file())?;
        file.as_file().sync_all().io_context("write", given)?;
        self.written.push((file, path));
        Ok(())
    }

    pub fn finish(self) -> Result<()> {
        let persist =
            |(file, path): (NamedTempFile, PathBuf)| file.persist(&path).io_context("write", &path);
        self.written.into_iter().map(persist).try_for_each(|result| result.map(drop))
    }
}

/// Opens a stream for appending. Standard output and standard error are duplicated, not reopened:
/// if redirected to a file, a new descriptor would have its own position, and messages would
/// overwrite the terms.
fn open_stream(path: &Path) -> io::Result<File> {
    match path.to_str() {
        Some("/dev/stdout" | "/dev/fd/1" | "/proc/self/fd/1") => {
            Ok(io::stdout().as_fd().try_clone_to_owned()?.into())
        }
        Some("/dev/stderr" | "/dev/fd/2" | "/proc/self/fd/2") => {
            Ok(io::stderr().as_fd().try_clone_to_owned()?.into())
        }
        _ => File::options().append(true).open(path),
    }
}

/// Returns whether `path` is a pipe, a device or an open descriptor. Those are written to, never
/// replaced.
pub(super) fn is_stream(path: &Path) -> bool {
    ["/dev/stdout", "/dev/stderr", "/dev/fd", "/proc/self/fd"]
        .iter()
        .any(|name| path.starts_with(name))
        || fs::metadata(path).is_ok_and(|place| !place.is_file() && !place.is_dir())
}
