//! The only module that touches files or the network. Clippy refuses `std::fs` elsewhere: see `clippy.toml`.
//!
//! - A [`Storage`] lists and reads the user's files, and starts a [`Transaction`] that writes an
//!   output. There are two: [`local`] and [`bucket`]. The functions here pick one by the path.
//! - [`work`] and [`log`] write the files that a build keeps for itself, and the dataset until it
//!   is committed, in the folders that the transaction provides.
//! - [`dataset`] opens finished datasets. `shardc_reader` needs local files to map, so those at a
//!   URL are fetched first. [`hub`] does the same for a tokenizer.

#![allow(clippy::disallowed_methods)]

pub(crate) mod bucket;
pub(crate) mod dataset;
pub(crate) mod hub;
mod info;
mod local;
pub(crate) mod log;
pub(crate) mod paths;
pub(crate) mod query;
mod read_at;
mod replacement;
pub(crate) mod url;
pub(crate) mod work;

use std::fmt::Debug;
use std::io::{self, Read};
use std::iter;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::error::Result;
use crate::progress::ProgressTracker;

pub(crate) use info::{FileInfo, FileKind, FileVersion};
pub(crate) use local::{is_stream, open_output_stream};
pub(crate) use read_at::{Cursor, ReadAt};
pub(crate) use replacement::Replacement;

/// A place that holds inputs and datasets.
trait Storage: Sync {
    /// Describes what is at `path`, following links.
    fn stat(&self, path: &Path) -> io::Result<FileInfo>;

    /// Describes what is at `path`, without following a link there.
    fn stat_link(&self, path: &Path) -> io::Result<FileInfo>;

    /// Returns the absolute form of an existing `path`, with all links resolved.
    fn real_path(&self, path: &Path) -> io::Result<PathBuf>;

    /// Returns the paths of the entries of `folder`, in any order.
    fn list(&self, folder: &Path) -> io::Result<Paths>;

    /// Visits everything below `folder` in any order, following links. `visit` returns whether to
    /// enter the entry, if it is a folder.
    fn walk(&self, folder: &Path, visit: &mut dyn FnMut(Entry) -> Result<bool>) -> Result<()>;

    /// Opens a file for reads at any offset.
    fn open(&self, path: &Path) -> io::Result<Arc<dyn ReadAt>>;

    /// Opens a file or a pipe, to be read once from its start.
    fn open_stream(&self, path: &Path) -> io::Result<Box<dyn Read>>;

    /// Locks `output`, after waiting for any other build of it, and cleans up after a killed one.
    fn begin(
        &self,
        output: &Path,
        sharing: Sharing,
        progress: &ProgressTracker,
        check: CheckOutput,
    ) -> Result<Box<dyn Transaction>>;
}

pub(crate) type Paths = Box<dyn Iterator<Item = io::Result<PathBuf>>>;

/// Returns true if the output at this canonical path holds a dataset, and false if it is absent or
/// empty. Fails if it holds anything that must not be replaced.
pub(crate) type CheckOutput<'a> = &'a dyn Fn(&Path) -> Result<bool>;

/// Which machines need a build's work files.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Sharing {
    OneMachine,
    Cluster,
}

/// A file or folder that [`walk`] found.
pub(crate) struct Entry {
    pub path: PathBuf,
    /// What the entry is or links to, or why that cannot be found out.
    pub kind: io::Result<FileKind>,
    pub is_link: bool,
}

/// The exclusive right to replace one output. Whatever happens, the output is the whole old dataset
/// or the whole new one. Dropping the transaction removes its scratch folder and frees the lock.
pub(crate) trait Transaction: Debug + Sync {
    /// Returns the canonical path of the output.
    fn output(&self) -> &Path;

    /// Returns whether the output held a dataset when the transaction began.
    fn is_occupied(&self) -> bool;

    /// Returns a folder for temporary files.
    fn scratch(&self) -> &Path;

    /// Returns such a folder that is not in a bucket.
    fn local_scratch(&self) -> &Path {
        self.scratch()
    }

    /// Returns a folder whose contents outlive the transaction, and from which another build deletes
    /// nothing unless it has finished the output. `None` if the storage cannot guarantee that.
    fn checkpoint_folder(&self) -> Option<&Path>;

    /// Gives `folder` the group and mode of the existing output, if possible.
    fn copy_output_permissions(&self, folder: &Path);

    /// Returns the folder in which the new dataset is written.
    fn dataset_folder(&self) -> PathBuf;

    /// Creates the [dataset folder](Self::dataset_folder). Fails if the output is read-only.
    fn create_dataset_folder(&mut self) -> Result<PathBuf>;

    /// Makes the new dataset the output. Its files must be synced, and lie in its `subfolders` or at
    /// its top. Calls `check` at the last moment.
    fn commit(&mut self, subfolders: &[&str], check: CheckOutput) -> Result<()>;

    /// Returns notes for the user, such as that an interrupted commit was undone.
    fn notes(&self) -> &[String];
}

fn storage_of(path: &Path) -> &'static dyn Storage {
    if url::is_url(path) { &bucket::Buckets } else { &local::Local }
}

pub(crate) fn stat(path: &Path) -> io::Result<FileInfo> {
    storage_of(path).stat(path)
}

pub(crate) fn stat_link(path: &Path) -> io::Result<FileInfo> {
    storage_of(path).stat_link(path)
}

pub(crate) fn real_path(path: &Path) -> io::Result<PathBuf> {
    storage_of(path).real_path(path)
}

pub(crate) fn list(folder: &Path) -> io::Result<Paths> {
    storage_of(folder).list(folder)
}

pub(crate) fn walk(folder: &Path, mut visit: impl FnMut(Entry) -> Result<bool>) -> Result<()> {
    storage_of(folder).walk(folder, &mut visit)
}

pub(crate) fn open(path: &Path) -> io::Result<Arc<dyn ReadAt>> {
    storage_of(path).open(path)
}

/// Returns `items` one by one. Meanwhile fetches the start of the next items' files, if those are
/// at URLs, because a corpus of small objects would otherwise be read one request at a time.
pub(crate) fn reading_ahead<'a, T>(
    items: &'a [T],
    file_of: impl Fn(&'a T) -> Option<&'a Path>,
) -> impl Iterator<Item = &'a T> {
    let mut later = items.iter();
    items.iter().enumerate().map(move |(number, item)| {
        let started = later.by_ref().take(if number == 0 { bucket::REQUESTS_AT_ONCE } else { 1 });
        started.filter_map(&file_of).filter(|path| url::is_url(path)).for_each(bucket::read_ahead);
        item
    })
}

pub(crate) fn open_stream(path: &Path) -> io::Result<Box<dyn Read>> {
    storage_of(path).open_stream(path)
}

pub(crate) fn begin(
    output: &Path,
    sharing: Sharing,
    progress: &ProgressTracker,
    check: CheckOutput,
) -> Result<Box<dyn Transaction>> {
    paths::refuse_unknown_url(output)?;
    paths::refuse_dash(output)?;
    storage_of(output).begin(output, sharing, progress, check)
}

pub(crate) fn exists(path: &Path) -> bool {
    stat(path).is_ok()
}

pub(crate) fn is_file(path: &Path) -> bool {
    stat(path).is_ok_and(|info| info.kind == FileKind::File)
}

pub(crate) fn is_folder(path: &Path) -> bool {
    stat(path).is_ok_and(|info| info.kind == FileKind::Folder)
}

pub(crate) fn is_link(path: &Path) -> bool {
    stat_link(path).is_ok_and(|info| info.kind == FileKind::Link)
}

/// Returns whether `path` is absent or an empty folder.
pub(crate) fn is_vacant(path: &Path) -> io::Result<bool> {
    match list(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(true),
        entries => Ok(entries?.next().transpose()?.is_none()),
    }
}

/// Returns the entries of `folder` that can be listed. There are none if the folder is absent.
pub(crate) fn children(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    list(folder).into_iter().flatten().flatten()
}

/// Returns everything below `folder`, sorted by path. Does not follow links, and lists a subfolder
/// only after it has returned that subfolder itself.
pub(crate) fn list_tree(
    folder: &Path,
) -> Box<dyn Iterator<Item = io::Result<(PathBuf, FileInfo)>>> {
    let mut paths = match list(folder).and_then(Iterator::collect::<io::Result<Vec<_>>>) {
        Ok(paths) => paths,
        Err(error) => return Box::new(iter::once(Err(error))),
    };
    paths.sort();
    Box::new(paths.into_iter().flat_map(|path| {
        let info = stat_link(&path);
        let subfolder =
            info.as_ref().is_ok_and(|info| info.kind == FileKind::Folder).then(|| path.clone());
        let below = subfolder.into_iter().flat_map(|folder| list_tree(&folder));
        iter::once(info.map(|info| (path, info))).chain(below)
    }))
}
