//! Fetches the files of a dataset at a URL, or parts of them, and checks them before they are used.

use std::collections::HashSet;
use std::fs;
use std::hash::Hasher;
use std::io::{self, ErrorKind, Read};
use std::ops::Range;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use shardc_reader::format::Checksum;
use shardc_reader::format::manifest::{Column, FILE_NAME, File, Manifest, Tokenizer};
use shardc_reader::{Error, FetchRequest, Part, Remote, Result, Shard, Source};

use super::cache::{DiskCache, Name, Need};
use super::{mapped, prefetch};
use crate::storage::bucket::{PART_BYTES, Persistence, client, in_parallel};
use crate::storage::query::with_query;
use crate::storage::url::Url;
use crate::util::{PerProcess, lock};

const RANGE_BYTES: usize = PART_BYTES as usize;
/// How many ranges of one file are under way at once: of a download, and of a part.
const RANGES_AT_ONCE: [usize; 2] = [2, 16];
/// Larger writes take huge pages, which cost a virtual machine more than a short stay repays.
const WRITE_BYTES: usize = 256 << 10;
/// How often bytes that fail their checksum are fetched.
const ATTEMPTS: u32 = 4;

/// The cached files that this process has checked, each by its checksum, inode and time of change.
static CHECKED: PerProcess<Mutex<HashSet<[u64; 3]>>> = PerProcess::new();

#[derive(Clone, Debug)]
pub(super) struct RemoteFiles {
    url: Url,
    cache: Option<DiskCache>,
    /// Tells the mapped shards of this value from those of any other.
    id: u64,
}

/// Calls `fetch` again while it returns damaged bytes, since the damage may be the network's.
fn until_intact<T>(mut fetch: impl FnMut() -> Result<T>) -> Result<T> {
    for attempt in 1..ATTEMPTS {
        match fetch() {
            Err(Error::Damaged { .. }) => std::thread::sleep(Duration::from_millis(25 << attempt)),
            result => return result,
        }
    }
    fetch()
}

fn checked_key(entry: &File, file: &fs::File) -> Option<[u64; 3]> {
    let found = file.metadata().ok()?;
    Some([entry.checksum.0, found.ino(), (found.mtime() << 30 | found.mtime_nsec()) as u64])
}

fn mismatch(path: &Path) -> Error {
    Error::damaged(path, "it does not match its checksum in the manifest")
}

impl RemoteFiles {
    pub fn new(url: Url, cache: Option<DiskCache>) -> Self {
        Self { url, cache, id: fastrand::u64(..) }
    }

    pub fn into_source(self) -> Source {
        Source::remote(self.url.path(), Arc::new(self))
    }

    fn path_of(&self, name: &str) -> PathBuf {
        self.url.join(name).path()
    }

    /// Fetches the manifest. If the store cannot be reached, returns the one that the cache has.
    pub fn manifest(&self) -> Result<Manifest> {
        let folder = self.url.path();
        let parse = |json: &[u8]| {
            let manifest = Manifest::parse(&folder, json)?;
            manifest.verify_checksum(&folder).map(|()| manifest)
        };
        // Another query may lead to another dataset. The name has only a hash of it.
        let name = Name::manifest(&with_query(&folder).to_string_lossy());
        let kept = self.read_cached(&name).filter(|json| parse(json).is_ok());
        let persistence = if kept.is_some() { Persistence::Brief } else { Persistence::Full };
        until_intact(|| {
            match (client::get(&self.url.join(FILE_NAME), None, persistence).wait(), &kept) {
                (Ok((json, _)), _) => {
                    let manifest = parse(&json)?;
                    if let Some(cache) =
                        self.cache.as_ref().filter(|_| kept.as_ref() != Some(&json))
                    {
                        cache.remove(&name);
                        self.write_cached(&name, &json);
                    }
                    Ok(manifest)
                }
                (Err(error), _) if error.kind() == ErrorKind::NotFound => {
                    let cause = match error.to_string() {
                        cause if cause.contains("bucket") => cause,
                        _ => "it has no manifest.json, which a build writes last".into(),
                    };
                    Err(Error::not_a_dataset(&folder, &cause))
                }
                (Err(error), Some(json)) if error.kind() != ErrorKind::PermissionDenied => {
                    parse(json)
                }
                (Err(error), _) => Err(Error::io(&self.path_of(FILE_NAME), error)),
            }
        })
    }

    fn read_cached(&self, name: &Name) -> Option<Vec<u8>> {
        let mut bytes = Vec::new();
        self.cache.as_ref()?.open(name).ok()??.read_to_end(&mut bytes).ok().map(|_| bytes)
    }

    /// Adds `bytes` to the cache, if it has room and can be written.
    fn write_cached(&self, name: &Name, bytes: &[u8]) {
        let write = |file: &fs::File| file.write_all_at(bytes, 0);
        let need = Need::Soon(std::time::SystemTime::now() - mapped::MAX_IDLE);
        _ = self.cache.as_ref().map(|cache| cache.get(name, bytes.len() as u64, need, write));
    }

    /// Returns bytes that are `is_valid`, from the cache under `key`, or else from `fetch`.
    fn small_file(
        &self,
        (path, key): (&str, &str),
        is_valid: impl Fn(&[u8]) -> bool,
        fetch: impl Fn() -> Result<Vec<u8>>,
    ) -> Result<Vec<u8>> {
        let name = Name::bytes(key);
        match self.read_cached(&name) {
            Some(bytes) if is_valid(&bytes) => return Ok(bytes),
            Some(_) => self.cache.iter().for_each(|cache| cache.remove(&name)),
            None => {}
        }
        let check = |bytes: Vec<u8>| Some(bytes).filter(|bytes| is_valid(bytes));
        let bytes = until_intact(|| check(fetch()?).ok_or_else(|| mismatch(&self.path_of(path))))?;
        self.write_cached(&name, &bytes);
        Ok(bytes)
    }

    /// Fetches `ranges` of a file, and calls `receive` with their bytes in order.
    fn fetch_ranges(
        &self,
        entry: &File,
        ranges: &[Range<usize>],
        at_once: usize,
        mut receive: impl FnMut(&[u8]) -> Result<()>,
    ) -> Result<()> {
        let url = self.url.join(&entry.path);
        let requests = ranges.iter().flat_map(|range| {
            let end = |start: usize| range.end.min(start + RANGE_BYTES) as u64;
            range.clone().step_by(RANGE_BYTES).map(move |start| start as u64..end(start))
        });
        let requests = requests.map(|range| client::get(&url, Some(range), Persistence::Full));
        in_parallel(requests, at_once).try_for_each(|response| match response {
            Ok((bytes, object)) if object.size == entry.bytes => receive(&bytes),
            Ok((_, object)) => {
                let cause = format!("it has {} bytes, not {}", object.size, entry.bytes);
                Err(Error::damaged(&url.path(), cause))
            }
            Err(error) => Err(request_error(&url.path(), error)),
        })
    }

    /// Returns `ranges` of a file, once they are `is_valid`.
    fn read_ranges(
        &self,
        entry: &File,
        ranges: &[Range<usize>],
        is_valid: impl Fn(&[u8]) -> bool,
    ) -> Result<Vec<u8>> {
        if ranges.iter().any(|range| range.end as u64 > entry.bytes) {
            return Err(mismatch(&self.path_of(&entry.path)));
        }
        let from_cached_shard = || {
            let file = self.cache.as_ref()?.open(&Name::shard(entry.checksum)).ok()??;
            let mut bytes = vec![0; ranges.iter().map(Range::len).sum()];
            let mut rest = &mut bytes[..];
            for range in ranges {
                file.read_exact_at(rest.split_off_mut(..range.len())?, range.start as u64).ok()?;
            }
            is_valid(&bytes).then_some(bytes)
        };
        if let Some(bytes) = from_cached_shard() {
            return Ok(bytes);
        }
        self.small_file((&entry.path, &format!("{} {ranges:?}", entry.checksum)), &is_valid, || {
            let mut all = Vec::new();
            let append = |bytes: &[u8]| {
                all.extend_from_slice(bytes);
                Ok(())
            };
            self.fetch_ranges(entry, ranges, RANGES_AT_ONCE[1], append).map(|()| all)
        })
    }

    /// Writes all of `entry` to `file`, and checks it.
    fn download(&self, entry: &File, file: &fs::File) -> Result<()> {
        let folder =
            self.cache.as_ref().map_or_else(std::env::temp_dir, |cache| cache.folder.clone());
        until_intact(|| {
            let mut hasher = twox_hash::XxHash3_64::new();
            let mut position = 0;
            let all = 0..entry.bytes as usize;
            self.fetch_ranges(entry, &[all], RANGES_AT_ONCE[0], |bytes| {
                for step in bytes.chunks(WRITE_BYTES) {
                    hasher.write(step);
                    file.write_all_at(step, position).map_err(|error| Error::io(&folder, error))?;
                    position += step.len() as u64;
                }
                Ok(())
            })?;
            if hasher.finish() != entry.checksum.0 {
                return Err(mismatch(&self.path_of(&entry.path)));
            }
            lock(CHECKED.get()).extend(checked_key(entry, file));
            Ok(())
        })
    }

    fn cached_shard(
        &self,
        cache: &DiskCache,
        entry: &File,
        need: Need,
    ) -> Result<Option<fs::File>> {
        let download = |file: &fs::File| self.download(entry, file);
        let file = cache.get(&Name::shard(entry.checksum), entry.bytes, need, download);
        file.map_err(|error| Error::io(&cache.folder, error))?
    }

    fn open_whole(&self, entry: &File, columns: &[Column]) -> Result<Shard> {
        let path = self.path_of(&entry.path);
        let Some(cache) = &self.cache else {
            let file =
                tempfile::tempfile().map_err(|error| Error::io(&std::env::temp_dir(), error))?;
            self.download(entry, &file)?;
            return Shard::from_file(&file, path, entry, columns);
        };
        let open = || {
            let file = self.cached_shard(cache, entry, Need::Now)?;
            let file = file.ok_or_else(|| Error::cache_full(&path, entry.bytes, cache.limit))?;
            let key = checked_key(entry, &file);
            let is_checked = key.is_some_and(|key| lock(CHECKED.get()).contains(&key));
            let shard = Shard::from_file(&file, path.clone(), entry, columns);
            // Cached files are not synced, so a crash of the machine may have damaged this one.
            let check = |shard: Shard| shard.check(entry, columns).map(|()| shard);
            match if is_checked { shard } else { shard.and_then(check) } {
                Err(Error::Damaged { .. }) if !is_checked => Ok(None),
                shard => shard.inspect(|_| lock(CHECKED.get()).extend(key)).map(Some),
            }
        };
        if let Some(shard) = open()? {
            return Ok(shard);
        }
        cache.remove(&Name::shard(entry.checksum));
        open()?.ok_or_else(|| mismatch(&path))
    }

    /// Returns a `part` of a shard and its size, or `None` if the file can only be checked whole.
    fn open_part(
        &self,
        entry: &File,
        columns: &[Column],
        part: &Part,
    ) -> Result<Option<(Shard, usize)>> {
        let path = self.path_of(&entry.path);
        let size = entry.bytes as usize;
        let at_end = size.saturating_sub(entry.footer.bytes)..size;
        let is_footer = |bytes: &[u8]| Checksum::of(bytes) == entry.footer.checksum;
        let footer = self.read_ranges(entry, std::slice::from_ref(&at_end), is_footer)?;
        let layout = Shard::parse_footer(&footer, &path, entry)?;
        let (mut ranges, mut bytes) = match part.blocks(&layout, columns) {
            _ if *part == Part::Footer => (Vec::new(), Vec::new()),
            Some(blocks) => {
                let bytes =
                    self.read_ranges(entry, &blocks.ranges, |bytes| blocks.are_valid(bytes))?;
                (blocks.ranges, bytes)
            }
            // A file without block checksums is small, unless it is compressed or of the first release.
            None if size > RANGE_BYTES => return Ok(None),
            None => {
                let ranges = Vec::from_iter(std::iter::once(0..size));
                let bytes = self
                    .read_ranges(entry, &ranges, |bytes| Checksum::of(bytes) == entry.checksum)?;
                (ranges, bytes)
            }
        };
        ranges.push(at_end);
        bytes.extend(footer);
        let shard = Shard::from_ranges((&ranges, &bytes), layout, path, entry, columns)?;
        Ok(Some((shard, bytes.len())))
    }

    /// Turns `Damaged` into `Replaced` if the URL now has another dataset, or none.
    fn unless_replaced(&self, error: Error, entry: &File) -> Error {
        let is_replaced = || match Self::new(self.url.clone(), None).manifest() {
            Ok(now) => now.files().all(|(file, _)| file.checksum != entry.checksum),
            Err(error) => matches!(error, Error::NotADataset { .. } | Error::Unsupported { .. }),
        };
        // Without a cache, the dataset may be one that a build has not finished yet.
        match error {
            Error::Damaged { .. } if self.cache.is_some() && is_replaced() => {
                Error::replaced(&self.url.path())
            }
            error => error,
        }
    }
}

fn request_error(path: &Path, error: io::Error) -> Error {
    match error.kind() {
        ErrorKind::NotFound => Error::damaged(path, "the file is missing"),
        ErrorKind::StaleNetworkFileHandle => {
            Error::damaged(path, "it is shorter than it should be")
        }
        _ => Error::io(path, error),
    }
}

impl Remote for RemoteFiles {
    fn shard(&self, entry: &File, columns: &[Column], part: &Part) -> Result<Arc<Shard>> {
        let key = mapped::key(self.id, entry.checksum);
        if let Some(shard) = mapped::find(key, part) {
            return Ok(shard);
        }
        let open = || {
            if *part != Part::Whole
                && let Some((shard, bytes)) = self.open_part(entry, columns, part)?
            {
                let shard = Arc::new(shard);
                mapped::keep_part(key, part, &shard, bytes);
                return Ok(shard);
            }
            let shard = Arc::new(self.open_whole(entry, columns)?);
            shard.assume_intact();
            mapped::keep_whole(key, &shard);
            Ok(shard)
        };
        open().map_err(|error| self.unless_replaced(error, entry))
    }

    fn tokenizer(&self, Tokenizer { path, checksum, .. }: &Tokenizer) -> Result<String> {
        let url = self.url.join(path);
        let fetch = || match client::get(&url, None, Persistence::Full).wait() {
            Ok((bytes, _)) => Ok(bytes),
            Err(error) => Err(request_error(&url.path(), error)),
        };
        let is_valid = |bytes: &[u8]| Checksum::of(bytes) == *checksum;
        let bytes = self.small_file((path, &checksum.to_string()), is_valid, fetch)?;
        String::from_utf8(bytes).map_err(|_| mismatch(&url.path()))
    }

    fn cache(&self) -> Option<(&Path, u64)> {
        self.cache.as_ref().map(|cache| (&*cache.folder, cache.limit))
    }

    fn keep(&self, entry: &File) {
        _ = self.cache.as_ref().map(|cache| cache.open(&Name::shard(entry.checksum)));
    }

    fn prefetch(&self, entry: &File, request: Weak<FetchRequest>) {
        let (files, entry) = (self.clone(), entry.clone());
        prefetch::enqueue(move || {
            let since = request.upgrade().map(|request| request.0);
            // A failure is reported by the read that needs the shard, after its own attempts.
            if let Some((cache, since)) = files.cache.as_ref().zip(since) {
                _ = files.cached_shard(cache, &entry, Need::Soon(since));
            }
        });
    }

    fn release(&self) {
        mapped::release_idle_shards();
    }
}
