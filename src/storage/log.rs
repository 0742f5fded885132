//! Append-only log files, in which the stages of a build leave data for each other and for later
//! builds.
//!
//! Each item is preceded by its length and checksum. A log is never synced: an item lost in a crash
//! fails its checksum. Other machines may see none of a log until its writer is dropped and, in a
//! bucket, until it is [published](work::publish).

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use shardc_reader::format::Checksum;

use super::{ReadAt, work};
use crate::error::{IoContext, Result};
use crate::util::lock;

const HEADER_BYTES: u64 = 16;

#[derive(Debug)]
pub(crate) struct LogWriter {
    path: PathBuf,
    file: File,
    end: Mutex<u64>,
}

/// The position of an item: a log file and an offset in it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct LogPosition {
    #[serde(with = "absolute")]
    pub log: PathBuf,
    pub offset: u64,
}

#[derive(Debug)]
pub(crate) struct LogReader {
    path: PathBuf,
    file: Arc<dyn ReadAt>,
    size: u64,
}

pub(crate) fn to_bytes(value: &impl Serialize) -> Vec<u8> {
    postcard::to_stdvec(value).expect("every sequence knows its length")
}

/// Deserialises a value. `path` names the bytes' origin in errors.
pub(crate) fn from_bytes<'a, T: Deserialize<'a>>(bytes: &'a [u8], path: &Path) -> Result<T> {
    postcard::from_bytes(bytes).map_err(|_| corrupt()).io_context("read", path)
}

/// Returns the error for data that differs from what the build wrote.
pub(crate) fn corrupt() -> io::Error {
    let cause =
        "this scratch file differs from what the build wrote. Check the disk, and compile again";
    io::Error::new(io::ErrorKind::InvalidData, cause)
}

impl LogWriter {
    pub fn create(path: PathBuf) -> Result<Self> {
        Ok(Self { file: work::create(&path).io_context("write", &path)?, path, end: 0.into() })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Returns the offset of the next item.
    pub fn end(&self) -> u64 {
        *lock(&self.end)
    }

    pub fn append_bytes(&self, bytes: &[u8]) -> Result<u64> {
        let head = [bytes.len() as u64, Checksum::of(bytes).0];
        let item = [bytemuck::bytes_of(&head), bytes].concat();
        let mut end = lock(&self.end);
        self.file.write_all_at(&item, *end).io_context("write", &self.path)?;
        *end += item.len() as u64;
        Ok(*end - item.len() as u64)
    }

    pub fn append(&self, value: &impl Serialize) -> Result<LogPosition> {
        Ok(LogPosition { offset: self.append_bytes(&to_bytes(value))?, log: self.path.clone() })
    }
}

impl LogPosition {
    pub fn load<T: DeserializeOwned>(&self) -> Result<T> {
        LogReader::open(&self.log)?.load(self.offset)
    }

    /// Returns the folder that holds the log.
    pub fn folder(&self) -> &Path {
        self.log.parent().unwrap_or(&self.log)
    }
}

impl LogReader {
    pub fn open(path: &Path) -> Result<Self> {
        let file = work::open(path).io_context("read", path)?;
        Ok(Self { size: file.size().io_context("read", path)?, file, path: path.into() })
    }

    pub fn read_bytes(&self, offset: u64) -> Result<Vec<u8>> {
        let read = || {
            let mut head = [0_u64; 2];
            self.file.read_exact_at(bytemuck::bytes_of_mut(&mut head), offset)?;
            if head[0] > self.size.saturating_sub(offset + HEADER_BYTES) {
                return Err(corrupt());
            }
            let mut bytes = vec![0; head[0] as usize];
            self.file.read_exact_at(&mut bytes, offset + HEADER_BYTES)?;
            if Checksum::of(&bytes).0 == head[1] { Ok(bytes) } else { Err(corrupt()) }
        };
        read().io_context("read", &self.path)
    }

    pub fn load<T: DeserializeOwned>(&self, offset: u64) -> Result<T> {
        from_bytes(&self.read_bytes(offset)?, &self.path)
    }

    /// Iterates over the items and their byte ranges, stopping at the first truncated or corrupt
    /// one.
    pub fn items(&self) -> impl Iterator<Item = (std::ops::Range<u64>, Vec<u8>)> {
        let mut end = 0;
        std::iter::from_fn(move || {
            let offset = end;
            let bytes = self.read_bytes(end).ok()?;
            end += HEADER_BYTES + bytes.len() as u64;
            Some((offset..end, bytes))
        })
    }
}

/// Serde helpers that store a path, UTF-8 or not, as absolute, for processes with another working
/// folder.
pub(crate) mod absolute {
    use std::ffi::OsString;
    use std::path::{Path, PathBuf};

    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    pub fn serialize<S: Serializer>(path: &Path, serializer: S) -> Result<S::Ok, S::Error> {
        let absolute =
            std::path::absolute(path).ok().filter(|_| !crate::storage::url::is_url(path));
        absolute.as_deref().unwrap_or(path).as_os_str().serialize(serializer)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<PathBuf, D::Error> {
        OsString::deserialize(deserializer).map(PathBuf::from)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn items_are_read_up_to_any_cut_or_flipped_byte() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("log");
        let log = LogWriter::create(path.clone()).unwrap();
        let items = [&b"one"[..], b"", b"three"];
        let ends = items.map(|item| log.append_bytes(item).map(|_| log.end() as usize).unwrap());
        let whole = std::fs::read(&path).unwrap();
        for offset in 0..whole.len() {
            let mut flipped = whole.clone();
            flipped[offset] ^= 0x80;
            let zeroed = [&whole[..offset], &[0; 64]].concat();
            let valid = ends.iter().filter(|&&end| end <= offset).count();
            for bytes in [&whole[..offset], &flipped, &zeroed] {
                std::fs::write(&path, bytes).unwrap();
                let found =
                    Vec::from_iter(LogReader::open(&path).unwrap().items().map(|item| item.1));
                assert_eq!(found, items[..valid]);
            }
        }
    }
}
