//! Names the auxiliary files and folders of a dataset, and opens files safely.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use super::Checksum;

/// The file in a dataset's folder that the compiler's cache uses. It is not part of the dataset.
pub const STAMP: &str = ".stamp";
/// The journal in a dataset's folder that records the result of each input piece. It is not part of
/// the dataset.
pub const PIECES: &str = ".pieces";
/// The subfolder of the [work folder](work_folder) that holds the old dataset while a new one
/// replaces it.
pub const OLD_DATASET: &str = "old";

/// Returns the hidden folder next to `dataset` that its builds work in.
pub fn work_folder(dataset: &Path) -> PathBuf {
    let dataset_name = dataset.file_name().unwrap_or_default();
    let mut name = OsString::from(".shardc-");
    // File names are limited to 255 bytes, or to 143 on encrypted file systems.
    match dataset_name.len() {
        ..=128 => name.push(dataset_name),
        _ => name.push(Checksum::of(dataset_name.as_encoded_bytes()).to_string()),
    }
    dataset.with_file_name(name)
}

/// Opens a regular file. Refuses a pipe or a device, which could block a reader for ever.
pub fn open(path: &Path) -> io::Result<File> {
    if fs::metadata(path)?.is_file() {
        File::open(path)
    } else {
        Err(io::Error::new(io::ErrorKind::InvalidData, "it is not a regular file"))
    }
}

/// Reads a whole regular file.
pub fn read(path: &Path) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    open(path)?.read_to_end(&mut bytes).map(|_| bytes)
}
