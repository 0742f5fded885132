//! Writes a Parquet file from start to end, and makes it last while later row groups are encoded.

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;

use super::writeback::Writeback;
use crate::storage::bucket::is_temporary;
use crate::storage::bucket::upload::Upload;
use crate::storage::url::is_url;

/// A new file of a dataset, which is synced to disk or uploaded in the background as it grows.
pub(crate) enum DatasetFile {
    /// A file and its size. There is no writeback for one that is only kept until it is uploaded.
    Local(File, usize, Option<Writeback>),
    Object(Box<Upload>),
}

impl DatasetFile {
    pub fn create(path: &Path) -> io::Result<Self> {
        if is_url(path) {
            return Ok(Self::Object(Upload::create(path)?.into()));
        }
        Ok(Self::Local(File::create_new(path)?, 0, (!is_temporary(path)).then(Writeback::default)))
    }

    /// Opens a local file of [`Self::create`] again, to append to it.
    pub fn reopen(path: &Path) -> io::Result<Self> {
        Ok(Self::Local(File::options().append(true).open(path)?, 0, Some(Writeback::default())))
    }

    /// Closes the file without syncing the rest of it.
    pub fn close(self) -> io::Result<()> {
        match self {
            Self::Local(_, _, writeback) => writeback.map_or(Ok(()), |mut thread| thread.wait()),
            Self::Object(mut upload) => upload.finish(),
        }
    }

    /// Ends the file, and returns once all of it is on disk or in its bucket.
    pub fn finish(&mut self) -> io::Result<()> {
        match self {
            Self::Local(file, _, Some(writeback)) => {
                file.sync_all().and_then(|()| writeback.wait())
            }
            Self::Local(_, _, None) => Ok(()),
            Self::Object(upload) => upload.finish(),
        }
    }
}

impl Write for DatasetFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        match self {
            Self::Local(file, size, writeback) => {
                let written = file.write(bytes)?;
                *size += written;
                writeback.iter_mut().try_for_each(|thread| thread.sync_if_due(file, *size))?;
                Ok(written)
            }
            Self::Object(upload) => upload.write(bytes),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
