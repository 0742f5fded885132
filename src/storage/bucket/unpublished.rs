//! Holds the work files of a cluster build until they are complete.
//!
//! Such a file is named by a URL from the start. But an object can be neither appended to nor read
//! before it is complete, so the bytes wait in an unnamed local file until they are published.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufReader};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use super::upload::Upload;
use crate::error::{IoContext, Result};
use crate::storage::{Cursor, FileInfo, FileKind, FileVersion, ReadAt};
use crate::util::{PerProcess, lock};

static FILES: PerProcess<Mutex<BTreeMap<PathBuf, Arc<File>>>> = PerProcess::new();

pub(crate) fn create(path: &Path) -> io::Result<File> {
    let file = tempfile::tempfile()?;
    lock(FILES.get()).insert(path.into(), file.try_clone()?.into());
    Ok(file)
}

pub(super) fn open(path: &Path) -> Option<Arc<File>> {
    lock(FILES.get()).get(path).cloned()
}

pub(super) fn stat(path: &Path) -> Option<io::Result<FileInfo>> {
    let version = FileVersion::default();
    let describe = |size| FileInfo { kind: FileKind::File, size, version, output_version: version };
    Some(open(path)?.size().map(describe))
}

/// Uploads the files below `folder`. Those named `last` go after all others.
pub(crate) fn publish(folder: &Path, last: &str) -> Result<()> {
    let mut files = Vec::from_iter(lock(FILES.get()).clone());
    files.retain(|(path, _)| path.starts_with(folder));
    files.sort_by_key(|(path, _)| path.ends_with(last));
    for (path, file) in files {
        upload(file, &path)?;
        lock(FILES.get()).remove(&path);
    }
    Ok(())
}

/// Copies a local file to the object at `path`.
pub(crate) fn upload(file: Arc<File>, path: &Path) -> Result<()> {
    let copy = |mut upload: Upload| {
        io::copy(&mut BufReader::with_capacity(1 << 20, Cursor::new(file)), &mut upload)?;
        upload.finish()
    };
    Upload::create(path).and_then(copy).io_context("write", path)
}

/// Drops the files below `folder`.
pub(crate) fn forget(folder: &Path) {
    lock(FILES.get()).retain(|path, _| !path.starts_with(folder));
}
