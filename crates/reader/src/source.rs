//! Says where a dataset's files come from: a local folder, or a [`Remote`] that makes them local.
//!
//! This crate has no network code. The crate `shardc` implements [`Remote`] for buckets.

use std::fmt::Debug;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};
use std::time::Duration;

use crate::Error;
use crate::Result;
use crate::Shard;
use crate::format::manifest::{Column, File, Tokenizer};
use crate::part::Part;

/// How often a read is tried while other readers have filled the cache with mapped shards.
const ATTEMPTS_WHILE_FULL: u32 = 100;

/// Fetches the files of one dataset.
pub trait Remote: Debug + Send + Sync {
    /// Returns a `part` of `file`, which has been checked against its checksums.
    fn shard(&self, file: &File, columns: &[Column], part: &Part) -> Result<Arc<Shard>>;

    /// Returns the text of the dataset's tokenizer.json.
    fn tokenizer(&self, tokenizer: &Tokenizer) -> Result<String>;

    /// Returns the folder of the cache and its limit in bytes, if there is a cache.
    fn cache(&self) -> Option<(&Path, u64)>;

    /// Marks `file` as needed soon, so that the cache evicts other files first.
    fn keep(&self, file: &File);

    /// Fetches `file` in the background, unless `request` has been dropped when its turn comes.
    fn prefetch(&self, file: &File, request: Weak<FetchRequest>);

    /// Unmaps the shards that no read is using, so that the cache can evict them.
    fn release(&self);
}

/// A loader's wish for some shards. No shard that was used after this time is evicted for them.
#[derive(Debug)]
pub struct FetchRequest(pub std::time::SystemTime);

/// The folder or the URL of a dataset.
#[derive(Clone, Debug)]
pub struct Source {
    path: PathBuf,
    remote: Option<Arc<dyn Remote>>,
}

impl Source {
    /// Returns the source of a dataset in a local folder.
    pub fn local(folder: impl Into<PathBuf>) -> Self {
        Self { path: folder.into(), remote: None }
    }

    /// Returns the source of a dataset at `url`.
    pub fn remote(url: impl Into<PathBuf>, remote: Arc<dyn Remote>) -> Self {
        Self { path: url.into(), remote: Some(remote) }
    }

    /// Returns the folder or the URL.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Returns what fetches the files, unless they are local.
    pub fn as_remote(&self) -> Option<&dyn Remote> {
        self.remote.as_deref()
    }

    /// Opens a shard or a table. Reads outside of `part` may fail as if the file were damaged.
    pub fn shard(&self, file: &File, columns: &[Column], part: &Part) -> Result<Arc<Shard>> {
        match &self.remote {
            Some(remote) => remote.shard(file, columns, part),
            None => Shard::open(&self.path, file, columns).map(Arc::new),
        }
    }

    /// Reads the dataset's tokenizer.json, and verifies its checksum.
    pub fn tokenizer(&self, tokenizer: &Tokenizer) -> Result<String> {
        match &self.remote {
            Some(remote) => remote.tokenizer(tokenizer),
            None => tokenizer.read(&self.path),
        }
    }
}

/// Calls `read` again while it finds the cache full of the shards of other reads. With its result,
/// `read` returns how many bytes of the cache it had mapped itself.
///
/// No shard is held between the attempts, so readers cannot wait for each other in a circle.
pub(crate) fn retry_while_cache_is_full<T>(
    mut read: impl FnMut() -> (Result<T>, u64),
) -> Result<T> {
    let mut attempts = 1;
    loop {
        match read() {
            (Err(Error::CacheFull { bytes, limit, .. }), own)
                if own + bytes <= limit && attempts < ATTEMPTS_WHILE_FULL =>
            {
                attempts += 1;
                std::thread::sleep(Duration::from_millis(20));
            }
            (result, _) => return result,
        }
    }
}
