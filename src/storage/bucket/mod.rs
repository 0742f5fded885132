//! [`Storage`] in a bucket or on a web server. A folder is the prefix that some keys share.

#[cfg_attr(not(feature = "buckets"), path = "no_client.rs")]
pub(super) mod client;
mod listings;
mod reader;
mod transaction;
pub(super) mod unpublished;
pub(super) mod upload;
mod watch;

use std::collections::VecDeque;
use std::io::{self, ErrorKind, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::query::query_of;
use super::url::Url;
use super::{
    CheckOutput, Entry, FileInfo, FileKind, FileVersion, Paths, ReadAt, Sharing, Storage,
    Transaction,
};
use crate::error::{IoContext, Result};
use crate::progress::ProgressTracker;
use client::Pending;
use listings::Node;
use reader::ObjectReader;
use watch::watched;

pub(crate) use listings::refresh;
pub(crate) use reader::forget_ranges;
pub(crate) use transaction::{WORK, is_temporary, work_folders};
pub(crate) use watch::Watch;

/// The size of the parts in which objects are uploaded, by shardc as by Amazon's tools. Requests for
/// whole parts are the cheapest for a store, which may have to decompress a part to serve any of it.
pub(super) const PART_BYTES: u64 = 8 << 20;

/// The number of small requests that are under way at once.
pub(super) const REQUESTS_AT_ONCE: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Object {
    pub size: u64,
    /// A hash of the size and the ETag or, without one, of the time of the last change.
    pub version: u64,
    pub has_etag: bool,
    pub is_html: bool,
}

/// How much a listing returns.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Depth {
    /// At least one entry, if there is any.
    Any,
    /// The folder's own objects and subfolders.
    Children,
    /// Every object below the folder.
    All,
}

/// The result of a listing, with names relative to its folder.
#[derive(Debug, Default)]
pub(crate) struct Listed {
    pub objects: Vec<(String, Object)>,
    pub folders: Vec<String>,
}

impl Listed {
    fn is_empty(&self) -> bool {
        self.objects.is_empty() && self.folders.is_empty()
    }
}

/// How long a failing request is repeated.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Persistence {
    Full,
    /// For a request that the caller can do without.
    Brief,
}

/// Returns the error for an object that is not the one that was listed.
fn changed() -> io::Error {
    let cause = "the object changed during the build. Compile again when nothing is writing to it";
    io::Error::new(ErrorKind::StaleNetworkFileHandle, cause)
}

/// Starts `requests`, up to `at_once` at a time, and returns their results in order.
pub(super) fn in_parallel<T>(
    mut requests: impl Iterator<Item = Pending<T>>,
    at_once: usize,
) -> impl Iterator<Item = io::Result<T>> {
    let mut started = VecDeque::new();
    std::iter::from_fn(move || {
        started.extend(requests.by_ref().take(at_once - started.len()));
        started.pop_front().map(Pending::wait)
    })
}

/// Returns the name and the size of each object below `folder`, as they are now.
pub(crate) fn list_objects(folder: &Path) -> io::Result<Vec<(String, u64)>> {
    let listed = listings::list_now(&Url::parse(folder)?, Depth::All)?;
    Ok(listed.objects.into_iter().map(|(name, object)| (name, object.size)).collect())
}

/// Returns the size that the object at `path` has now.
pub(crate) fn object_size(path: &Path) -> io::Result<u64> {
    Ok(client::head(&Url::parse(path)?).wait()?.size)
}

pub(crate) fn read(path: &Path) -> io::Result<Vec<u8>> {
    Ok(client::get(&Url::parse(path)?, None, Persistence::Full).wait()?.0)
}

/// Writes a whole object. Unless `may_replace` is set, fails with `AlreadyExists` if there is one.
pub(crate) fn write(path: &Path, bytes: &[u8], may_replace: bool) -> io::Result<()> {
    client::put(&Url::parse(path)?, bytes.to_vec().into(), may_replace).wait()
}

/// Deletes the object at `path`, if it can.
pub(super) fn discard(path: &Path) {
    _ = Url::parse(path).map(|url| client::delete(&url).wait());
}

/// Deletes the objects below `folder`, as far as it can.
pub(super) fn discard_folder(folder: &Path) {
    unpublished::forget(folder);
    let Ok(folder) = Url::parse(folder) else { return };
    let objects = client::list(&folder, Depth::All).wait().unwrap_or_default().objects;
    let requests = objects.iter().map(|(name, _)| client::delete(&folder.join(name)));
    _ = in_parallel(requests, REQUESTS_AT_ONCE).try_for_each(|deleted| deleted);
}

/// Starts to fetch the first bytes of an object that will soon be read.
pub(super) fn read_ahead(path: &Path) {
    if let Ok(Some(reader)) = open_object(path) {
        reader.read_ahead();
    }
}

fn open_object(path: &Path) -> io::Result<Option<ObjectReader>> {
    let url = Url::parse(path)?;
    Ok(listings::find(&url)?.object.map(|object| ObjectReader::new(url, object)))
}

fn describe(node: Node, wants_folder: bool) -> FileInfo {
    let (kind, size, version) = match node.object {
        Some(object) if !(wants_folder && node.is_folder) => {
            let version =
                FileVersion { hash: object.version, inode: 0, is_stable: object.has_etag };
            (FileKind::File, object.size, version)
        }
        _ => (FileKind::Folder, 0, FileVersion::FOLDER),
    };
    FileInfo { kind, size, version, output_version: version }
}

pub(super) struct Buckets;

impl Storage for Buckets {
    fn stat(&self, path: &Path) -> io::Result<FileInfo> {
        if let Some(info) = unpublished::stat(path) {
            return info;
        }
        let url = Url::parse(path)?;
        let wants_folder = path.as_os_str().as_encoded_bytes().ends_with(b"/");
        let node = watched(path, true, || match listings::find(&url)? {
            node if wants_folder && !node.is_folder => listings::find_folder(&url),
            node => Ok(node),
        })?;
        let mut info = describe(node, wants_folder);
        if info.kind == FileKind::File {
            // With another query, the same ETag may stand for other contents.
            info.version.is_stable &= query_of(&url).is_none();
            // Two objects may have the same contents, and so the same ETag.
            let path = url.path();
            info.version.inode =
                shardc_reader::format::Checksum::of(path.as_os_str().as_encoded_bytes()).0;
        }
        Ok(info)
    }

    fn stat_link(&self, path: &Path) -> io::Result<FileInfo> {
        self.stat(path)
    }

    fn real_path(&self, path: &Path) -> io::Result<PathBuf> {
        Ok(Url::parse(path)?.path())
    }

    fn list(&self, folder: &Path) -> io::Result<Paths> {
        let url = Url::parse(folder)?;
        let entries = watched(folder, true, || listings::children(&url, Depth::Children))?;
        let paths = Vec::from_iter(entries.into_keys().map(|name| Ok(folder.join(name))));
        Ok(Box::new(paths.into_iter()))
    }

    fn walk(&self, folder: &Path, visit: &mut dyn FnMut(Entry) -> Result<bool>) -> Result<()> {
        let mut folders = vec![folder.to_owned()];
        while let Some(folder) = folders.pop() {
            let entries = || listings::children(&Url::parse(&folder)?, Depth::All);
            for (name, node) in watched(&folder, false, entries).io_context("list", &folder)? {
                let entry =
                    |kind| Entry { path: folder.join(&name), kind: Ok(kind), is_link: false };
                if node.object.is_some() {
                    visit(entry(FileKind::File))?;
                }
                if node.is_folder && visit(entry(FileKind::Folder))? {
                    folders.push(folder.join(&name));
                }
            }
        }
        Ok(())
    }

    fn open(&self, path: &Path) -> io::Result<Arc<dyn ReadAt>> {
        if let Some(file) = unpublished::open(path) {
            return Ok(file);
        }
        let reader = watched(path, true, || open_object(path))?;
        Ok(Arc::new(reader.ok_or(ErrorKind::IsADirectory)?))
    }

    fn open_stream(&self, path: &Path) -> io::Result<Box<dyn Read>> {
        Ok(Box::new(super::Cursor::new(self.open(path)?)))
    }

    fn begin(
        &self,
        output: &Path,
        sharing: Sharing,
        progress: &ProgressTracker,
        check: CheckOutput,
    ) -> Result<Box<dyn Transaction>> {
        Ok(Box::new(transaction::BucketTransaction::begin(output, sharing, progress, check)?))
    }
}
