//! A dataset's place on the disk.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use super::Checksum;

/// A file in a dataset's folder that is no part of it, and serves the compiler's cache.
pub const STAMP: &str = ".stamp";
/// Another, which says what became of each piece of the input.
pub const PIECES: &str = ".pieces";
/// In the [work folder](work), where a dataset waits while a new one takes its place.
pub const ASIDE: &str = "old";

/// The hidden folder beside `dataset` in which its builds work.
pub fn work(dataset: &Path) -> PathBuf {
    let (own, mut name) = (dataset.file_name().unwrap_or_default(), OsString::from(".shardc-"));
    // File systems take names of up to 255 bytes, and encrypted ones of 143.
    match own.len() {
        ..=128 => name.push(own),
        _ => name.push(Checksum::of(own.as_encoded_bytes()).to_string()),
    }
    dataset.with_file_name(name)
}

/// Opens a regular file. A pipe or a device in its place could keep a reader waiting for ever.
pub fn open(path: &Path) -> io::Result<File> {
    match fs::metadata(path)?.is_file() {
        true => File::open(path),
        false => Err(io::Error::new(io::ErrorKind::InvalidData, "it is not a regular file")),
    }
}

/// All of a regular file.
pub fn read(path: &Path) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    open(path)?.read_to_end(&mut bytes).map(|_| bytes)
}
