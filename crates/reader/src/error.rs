//! The errors that reading a dataset can return.

use std::fmt::Display;
use std::io;
use std::path::{Path, PathBuf};

/// The result of a read.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a dataset could not be read.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The operating system refused an operation.
    #[error("{}: {cause}", path.display())]
    #[non_exhaustive]
    Io {
        /// The file in question.
        path: PathBuf,
        /// The operating system's error.
        cause: io::Error,
    },
    /// There is no shardc dataset at this path.
    #[error(
        "{}: not a shardc dataset: {cause}. Use the folder that `shardc compile -o` wrote",
        path.display()
    )]
    #[non_exhaustive]
    NotADataset {
        /// The path that was opened.
        path: PathBuf,
        /// What is there instead.
        cause: String,
    },
    /// The dataset needs a newer reader.
    #[error("{}: this version of shardc cannot read {needs}. Upgrade shardc", path.display())]
    #[non_exhaustive]
    Unsupported {
        /// The manifest.
        path: PathBuf,
        /// The format version or feature that is unknown here.
        needs: String,
    },
    /// A file is not what the manifest says it is.
    #[error(
        "{}: damaged: {cause}. Restore the file from a copy, or compile the dataset again with \
         --force",
        path.display()
    )]
    #[non_exhaustive]
    Damaged {
        /// The damaged file.
        path: PathBuf,
        /// What was expected, and what was found.
        cause: String,
    },
    /// The dataset was replaced or removed after it was opened, and a read needed one of its files.
    #[error(
        "{}: the dataset was replaced or removed since it was opened. Open it again",
        path.display()
    )]
    #[non_exhaustive]
    Replaced {
        /// The dataset's folder.
        path: PathBuf,
    },
    /// An archive that holds the records of an index-only dataset has changed or moved.
    #[error(
        "{}: this archive has changed or moved since the dataset was compiled: {cause}. Restore \
         the archive, or compile the dataset again",
        path.display()
    )]
    #[non_exhaustive]
    Changed {
        /// Where the archive was looked for.
        path: PathBuf,
        /// What was expected, and what was found.
        cause: String,
    },
    /// The dataset has no split, column or table of this name.
    #[error("the dataset has no {what} {name:?}{}", known_names_hint(what, known))]
    #[non_exhaustive]
    NotFound {
        /// What was looked for, such as `split`.
        what: &'static str,
        /// The name that was asked for.
        name: String,
        /// The names that exist.
        known: Vec<String>,
    },
    /// A row, id, example or step number is out of range.
    #[error("{what} {index} is out of range: there are {len}, numbered from 0")]
    #[non_exhaustive]
    OutOfRange {
        /// The kind of item, such as `row` or `id`.
        what: &'static str,
        /// The number that was asked for.
        index: i128,
        /// The number of items.
        len: usize,
    },
    /// The request is invalid, as when a view or a loader has impossible settings.
    #[error("{message}")]
    #[non_exhaustive]
    Request {
        /// What is wrong, and what to change.
        message: String,
    },
    /// The system refused the memory for a batch.
    #[error(
        "not enough memory for a column of {bytes} bytes. Lower the batch size, or the view's \
         length"
    )]
    #[non_exhaustive]
    OutOfMemory {
        /// The size of the refused allocation.
        bytes: usize,
    },
    /// The cache of a remote dataset has no room for a file.
    #[error(
        "{}: this file needs {bytes} bytes, and the cache has no room for it: its limit is {limit} \
         bytes{}",
        path.display(),
        if bytes > limit {
            ". Raise cache_size"
        } else {
            ", and its other files are in use. Raise cache_size, or read the examples with a \
             loader and shuffle=\"shard\""
        }
    )]
    #[non_exhaustive]
    CacheFull {
        /// The URL of the file.
        path: PathBuf,
        /// The size of the file.
        bytes: u64,
        /// The size of the cache.
        limit: u64,
    },
    /// One more mapping would take the process too near the system's limit.
    #[error(
        "{}: {limit} files are already mapped into memory, which is near the system's limit. \
         Compile with a larger --shard-size and without --index-only, or raise vm.max_map_count",
        path.display()
    )]
    #[non_exhaustive]
    TooManyShards {
        /// The shard that was not mapped.
        path: PathBuf,
        /// The number of mappings that this crate allows itself.
        limit: usize,
    },
}

fn known_names_hint(what: &str, known: &[String]) -> String {
    match (what, known) {
        ("table", []) => ", and no other table of terms. Compile with --vocab".into(),
        _ => format!("; it has: {}", known.join(", ")),
    }
}

impl Error {
    #[doc(hidden)]
    #[cold]
    pub fn damaged(path: &Path, cause: impl Display) -> Self {
        Self::Damaged { path: path.into(), cause: cause.to_string() }
    }

    /// Creates the error for a file that a manifest lists but that cannot be opened.
    pub(crate) fn open_failed(path: &Path, source: io::Error) -> Self {
        match source.kind() {
            io::ErrorKind::NotFound => Self::damaged(path, "the file is missing"),
            io::ErrorKind::InvalidData => Self::damaged(path, source),
            _ => Self::io(path, source),
        }
    }

    #[cold]
    pub(crate) fn request(message: impl Into<String>) -> Self {
        Self::Request { message: message.into() }
    }

    #[cold]
    pub(crate) fn out_of_range(what: &'static str, index: usize, len: usize) -> Self {
        Self::OutOfRange { what, index: index as i128, len }
    }

    #[doc(hidden)]
    pub fn cache_full(path: &Path, bytes: u64, limit: u64) -> Self {
        Self::CacheFull { path: path.into(), bytes, limit }
    }

    #[doc(hidden)]
    pub fn not_a_dataset(path: &Path, cause: &str) -> Self {
        Self::NotADataset { path: path.into(), cause: cause.into() }
    }

    #[doc(hidden)]
    pub fn replaced(path: &Path) -> Self {
        Self::Replaced { path: path.into() }
    }

    #[doc(hidden)]
    pub fn io(path: &Path, cause: io::Error) -> Self {
        Self::Io { path: path.into(), cause }
    }

    pub(crate) fn not_found<'a>(
        what: &'static str,
        name: &str,
        known: impl Iterator<Item = &'a str>,
    ) -> Self {
        Self::NotFound { what, name: name.into(), known: known.map(String::from).collect() }
    }
}
