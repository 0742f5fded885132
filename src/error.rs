//! The compiler's error type, and helpers that add context to errors.

use std::fmt::Display;
use std::io;
use std::path::{Path, PathBuf};

/// The result of a compiler call.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call failed. Each message names the place, the cause and a remedy.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The options are wrong or contradict each other.
    #[error("{message}")]
    #[non_exhaustive]
    Usage {
        /// What to change.
        message: String,
    },
    /// An input is missing or cannot be compiled.
    #[error("{file}{}: {message}", line.map(|line| format!(": line {line}")).unwrap_or_default())]
    #[non_exhaustive]
    Input {
        /// The input as it was given, with the member if it is an archive.
        file: String,
        /// The line, counted from 1, if one is at fault.
        line: Option<u64>,
        /// The cause and the remedy.
        message: String,
    },
    /// The inputs as a whole give no dataset: they have no rows or words, or exceed a limit.
    #[error("{message}")]
    #[non_exhaustive]
    Corpus {
        /// The cause and the remedy.
        message: String,
    },
    /// The output may not be written or replaced, or holds a file that is no part of it.
    #[error("{}: {message}", path.display())]
    #[non_exhaustive]
    Output {
        /// The folder or file.
        path: PathBuf,
        /// The cause and the remedy.
        message: String,
    },
    /// The operating system refused an operation.
    #[error("{}: cannot {action}: {cause}{}{note}", path.display(), remedy(cause))]
    #[non_exhaustive]
    Io {
        /// The file in question.
        path: PathBuf,
        /// What was attempted, such as `read`.
        action: &'static str,
        /// The operating system's error.
        cause: io::Error,
        /// Further sentences of the message, such as what became of the finished work.
        #[doc(hidden)]
        note: String,
    },
    /// The caller [cancelled the work](crate::Build::stop_if).
    #[error("stopped on request. The output is unchanged")]
    Stopped,
    /// A dataset could not be read.
    #[error(transparent)]
    Dataset(shardc_reader::Error),
}

impl From<shardc_reader::Error> for Error {
    fn from(error: shardc_reader::Error) -> Self {
        match error {
            shardc_reader::Error::Request { message, .. } => Self::Usage { message },
            error => Self::Dataset(error),
        }
    }
}

fn remedy(error: &io::Error) -> &'static str {
    use io::ErrorKind::*;
    match error.kind() {
        // A bucket's refusal names its own remedy.
        PermissionDenied if error.get_ref().is_some() => "",
        NotFound | NotADirectory => ". Check the path",
        PermissionDenied | ReadOnlyFilesystem => ". Check the permissions",
        StorageFull | QuotaExceeded | FileTooLarge => ". Free some space, or choose another -o",
        OutOfMemory => {
            ". Each row must fit in memory: break long rows into lines, or allow more memory"
        }
        _ => "",
    }
}

impl Error {
    pub(crate) fn usage(message: impl Into<String>) -> Self {
        Self::Usage { message: message.into() }
    }

    pub(crate) fn input(file: impl Display, message: impl Into<String>) -> Self {
        Self::Input { file: file.to_string(), line: None, message: message.into() }
    }

    pub(crate) fn output(path: &Path, message: impl Into<String>) -> Self {
        Self::Output { path: path.into(), message: message.into() }
    }

    /// Appends a note to the message. Leaves `Stopped` and `Dataset` errors unchanged.
    pub(crate) fn with_note(mut self, note: &str) -> Self {
        if let Self::Usage { message }
        | Self::Input { message, .. }
        | Self::Corpus { message }
        | Self::Output { message, .. }
        | Self::Io { note: message, .. } = &mut self
        {
            *message += &format!(". Note: {note}");
        }
        self
    }

    pub(crate) fn io(action: &'static str, path: &Path, cause: io::Error) -> Self {
        Self::Io { path: path.into(), action, cause, note: String::new() }
    }

    pub(crate) fn corpus(message: impl Into<String>) -> Self {
        Self::Corpus { message: message.into() }
    }
}

/// Converts an I/O error to [`Error::Io`], adding the path and the attempted action.
pub(crate) trait IoContext<T> {
    fn io_context(self, action: &'static str, path: &Path) -> Result<T>;
}

impl<T, E: Into<io::Error>> IoContext<T> for Result<T, E> {
    fn io_context(self, action: &'static str, path: &Path) -> Result<T> {
        self.map_err(|cause| Error::io(action, path, cause.into()))
    }
}
