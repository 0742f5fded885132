//! A folder of fetched files that all processes of a machine share, and that stays within a size.
//!
//! ```text
//! shardc.lock    taken to add or evict a file; holds an upper bound on the size of all files
//! HASH.shard     a whole Parquet file, named by its checksum
//! HASH.bytes     a tokenizer, or some ranges of a Parquet file
//! HASH.manifest  the manifest that a URL last had
//! HASH.*.part    a download, which has its full size from the start
//! ```
//!
//! The only coordination is by `flock`, which ends with its process, so a killed one blocks nobody.
//! A download has its file locked exclusively. A reader takes a shared lock, which its mapping then
//! holds, and a file is evicted only under an exclusive one.

use std::fs::{self, DirBuilder, File, FileTimes, TryLockError};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{DirBuilderExt, FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant, SystemTime};

use shardc_reader::format::Checksum;

use super::mapped::{MAX_IDLE, release_idle_shards};

const POLL_INTERVAL: Duration = Duration::from_millis(2);
/// A download that has written nothing for this long belongs to a process that is stopped.
const STALLED_AFTER: Duration = Duration::from_secs(180);
const DOWNLOAD: &str = "part";
/// Manifests are evicted last, since a cache is of no use offline without them.
const MANIFEST: &str = "manifest";

#[derive(Clone, Debug)]
pub(crate) struct DiskCache {
    pub folder: PathBuf,
    pub limit: u64,
    /// Whether this process has measured the folder, and so can trust the size in its lock.
    is_measured: Arc<AtomicBool>,
}

/// The name of a cached file.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Name(String);

impl Name {
    pub fn shard(checksum: Checksum) -> Self {
        Self(format!("{checksum}.shard"))
    }

    pub fn bytes(key: &str) -> Self {
        Self(format!("{}.bytes", Checksum::of(key.as_bytes())))
    }

    pub fn manifest(key: &str) -> Self {
        Self(format!("{}.{MANIFEST}", Checksum::of(key.as_bytes())))
    }

    /// Returns whether a file is the cache's. Any other is neither counted nor deleted.
    fn is_ours(name: &str) -> bool {
        let mut parts = name.split('.');
        parts.next().is_some_and(|hash| hash.len() == 16 && u64::from_str_radix(hash, 16).is_ok())
            && parts.next().is_some_and(|kind| ["shard", "bytes", MANIFEST].contains(&kind))
            && parts.all(|rest| rest == DOWNLOAD)
    }
}

/// How much a file is needed.
#[derive(Clone, Copy, Debug)]
pub(super) enum Need {
    /// A read is waiting for it.
    Now,
    /// It is not worth a wait, nor the place of a file that was used after this time.
    Soon(SystemTime),
}

/// An exclusive lock. It is released explicitly, since a forked child may have a copy of the file.
struct Locked(File);

impl Drop for Locked {
    fn drop(&mut self) {
        _ = self.0.unlock();
    }
}

/// Locks the file at `path`, unless it is in use.
fn try_lock(path: &Path) -> io::Result<Option<Locked>> {
    let file = File::open(path)?;
    match file.try_lock() {
        Ok(()) => Ok(Some(Locked(file))),
        Err(TryLockError::WouldBlock) => Ok(None),
        Err(TryLockError::Error(error)) => Err(error),
    }
}

fn unless_missing<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        result => result.map(Some),
    }
}

/// Deletes a download whose process has ended or stopped. Returns whether one is still under way.
fn is_under_way(download: &Path) -> io::Result<bool> {
    let Some(lock) = unless_missing(try_lock(download))? else { return Ok(false) };
    let idle = || download.metadata().ok()?.modified().ok()?.elapsed().ok();
    if lock.is_none() && idle().is_none_or(|idle| idle < STALLED_AFTER) {
        return Ok(true);
    }
    unless_missing(fs::remove_file(download)).map(|_| false)
}

enum Room {
    /// The size of the files that stay.
    Made(u64),
    /// There may be room once the downloads of others have ended.
    AfterDownloads,
    None,
}

impl Default for DiskCache {
    fn default() -> Self {
        Self::new(crate::storage::hub::user_cache_folder().join("shardc"), Self::DEFAULT_LIMIT)
    }
}

impl DiskCache {
    pub const DEFAULT_LIMIT: u64 = 20_000_000_000;

    pub fn new(folder: PathBuf, limit: u64) -> Self {
        Self { folder, limit, is_measured: Arc::default() }
    }

    /// Opens a cached file, and keeps it from eviction until it is closed and unmapped.
    pub(super) fn open(&self, Name(name): &Name) -> io::Result<Option<File>> {
        let Some(file) = unless_missing(File::open(self.folder.join(name)))? else {
            return Ok(None);
        };
        file.lock_shared()?;
        // The file may belong to another user.
        _ = file.set_times(FileTimes::new().set_accessed(SystemTime::now()));
        Ok((file.metadata()?.nlink() > 0).then_some(file))
    }

    /// Deletes a file that is damaged or out of date.
    pub(super) fn remove(&self, Name(name): &Name) {
        _ = fs::remove_file(self.folder.join(name));
    }

    /// Opens a file of this many `bytes`. If no other process has fetched it or is doing so, `fill`
    /// must write it. Returns `None` if there is no room, or if it is not needed enough to wait.
    ///
    /// The outer error is the cache's, and the inner one is that of `fill`.
    pub(super) fn get<E>(
        &self,
        name: &Name,
        bytes: u64,
        need: Need,
        fill: impl FnOnce(&File) -> Result<(), E>,
    ) -> io::Result<Result<Option<File>, E>> {
        let path = self.folder.join(&name.0);
        let part = self.folder.join(format!("{}.{DOWNLOAD}", name.0));
        let mut full_since = None;
        let download = loop {
            if let Some(file) = self.open(name)? {
                return Ok(Ok(Some(file)));
            }
            let lock = self.lock()?;
            if path.exists() {
                continue;
            } else if !is_under_way(&part)? {
                match self.make_room(&lock, bytes, need)? {
                    Room::Made(used) => {
                        lock.0.write_all_at(&(used + bytes).to_le_bytes(), 0)?;
                        let file =
                            File::options().read(true).write(true).create_new(true).open(&part)?;
                        file.lock()?;
                        file.set_len(bytes)?;
                        break Locked(file);
                    }
                    Room::AfterDownloads => full_since = None,
                    // Other processes unmap their idle shards within this time.
                    Room::None
                        if full_since.get_or_insert_with(Instant::now).elapsed() < 3 * MAX_IDLE => {
                    }
                    Room::None => return Ok(Ok(None)),
                }
            }
            drop(lock);
            match need {
                _ if bytes > self.limit => return Ok(Ok(None)),
                Need::Soon(_) if full_since.is_none() => return Ok(Ok(None)),
                Need::Now if full_since.is_some() => release_idle_shards(),
                _ => {}
            }
            std::thread::sleep(if full_since.is_some() { MAX_IDLE / 8 } else { POLL_INTERVAL });
        };
        let filled = fill(&download.0);
        let _lock = self.lock()?;
        if download.0.metadata()?.nlink() == 0 {
            // Another process took this one for stopped, or the user has emptied the folder.
            return Ok(filled.map(|()| download.0.try_clone().ok()));
        } else if let Err(error) = filled {
            return fs::remove_file(&part).map(|()| Err(error));
        }
        fs::rename(&part, &path)?;
        drop(download);
        self.open(name).map(Ok)
    }

    fn lock(&self) -> io::Result<Locked> {
        // The data may be private.
        DirBuilder::new().recursive(true).mode(0o700).create(&self.folder)?;
        let mut options = File::options();
        let file =
            options.read(true).write(true).create(true).open(self.folder.join("shardc.lock"))?;
        file.lock().map(|()| Locked(file))
    }

    /// Evicts the files that have been unused for longest, until `bytes` more fit.
    fn make_room(&self, lock: &Locked, bytes: u64, need: Need) -> io::Result<Room> {
        let Some(allowed) = self.limit.checked_sub(bytes) else { return Ok(Room::None) };
        let mut bound = [0; 8];
        if self.is_measured.swap(true, Relaxed)
            && lock.0.read_exact_at(&mut bound, 0).is_ok()
            && u64::from_le_bytes(bound) <= allowed
        {
            return Ok(Room::Made(u64::from_le_bytes(bound)));
        }
        let (mut used, mut has_downloads, mut files) = (0, false, Vec::new());
        for entry in fs::read_dir(&self.folder)? {
            let entry = entry?;
            let path = entry.path();
            let is_ours = entry.file_name().to_str().is_some_and(Name::is_ours);
            let Some(found) = unless_missing(entry.metadata())?.filter(|_| is_ours) else {
                continue;
            };
            let kind = path.extension().unwrap_or_default();
            if kind != DOWNLOAD {
                files.push((kind == MANIFEST, found.accessed()?, found.len(), path));
            } else if is_under_way(&path)? {
                has_downloads = true;
            } else {
                continue;
            }
            used += found.len();
        }
        if let Need::Soon(since) = need {
            files.retain(|&(is_manifest, last_use, ..)| !is_manifest && last_use < since);
        }
        files.sort();
        // Nothing is deleted unless that makes enough room.
        let mut unused = Vec::new();
        let mut left = used;
        for (.., size, path) in &files {
            if left > allowed && unless_missing(try_lock(path))?.flatten().is_some() {
                unused.push((size, path));
                left -= size;
            }
        }
        for (size, path) in unused.into_iter().filter(|_| left <= allowed) {
            if let Some(_lock) = unless_missing(try_lock(path))?.flatten() {
                unless_missing(fs::remove_file(path))?;
                used -= size;
            }
        }
        lock.0.write_all_at(&used.to_le_bytes(), 0)?;
        Ok(match used <= allowed {
            true => Room::Made(used),
            false if has_downloads => Room::AfterDownloads,
            false => Room::None,
        })
    }
}
