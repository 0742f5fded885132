//! Writes a single output file, such as a saved vocabulary, so that it appears whole.

use std::fs::File;
use std::path::{Path, PathBuf};

use super::bucket::unpublished;
use super::local;
use super::url::is_url;
use crate::error::{IoContext, Result};

/// A complete file that waits for its path. Dropping it leaves that path as it was.
pub(crate) enum Replacement {
    Local(local::Replacement),
    Object(File, PathBuf),
}

impl Replacement {
    /// Calls `fill` with a temporary file. `given` is the path as the user wrote it, for messages.
    pub fn write(
        path: PathBuf,
        given: &Path,
        fill: impl FnOnce(&File) -> Result<()>,
    ) -> Result<Self> {
        if !is_url(&path) {
            return local::Replacement::write(path, given, fill).map(Self::Local);
        }
        let file = tempfile::tempfile().io_context("write", &std::env::temp_dir())?;
        fill(&file).map(|()| Self::Object(file, path))
    }

    pub fn commit(self) -> Result<()> {
        match self {
            Self::Local(file) => file.commit(),
            Self::Object(file, path) => unpublished::upload(file.into(), &path),
        }
    }
}
