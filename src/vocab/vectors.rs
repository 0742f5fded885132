//! Spills word vectors to a temporary file until the vocabulary's table is written, as there may be
//! gigabytes.

use std::fs::File;
use std::io::Write;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use crc_fast::{CrcAlgorithm, Digest};

use crate::error::{IoContext, Result};
use crate::storage::work;

#[derive(Debug)]
pub(crate) struct Vectors {
    width: usize,
    numbers: usize,
    digest: Digest,
    /// An unnamed temporary file, which vanishes with the process.
    file: File,
    folder: PathBuf,
}

impl Vectors {
    /// Creates an empty spill for vectors of `width` numbers, which must be at least 1.
    pub(super) fn new(width: usize, scratch: &Path) -> Result<Self> {
        let file = work::create_unnamed(scratch)?;
        let digest = Digest::new(CrcAlgorithm::Crc64Nvme);
        Ok(Self { width, numbers: 0, digest, file, folder: scratch.into() })
    }

    pub(super) fn append(&mut self, numbers: &[f32]) -> Result<()> {
        self.numbers += numbers.len();
        self.digest.update(bytemuck::cast_slice(numbers));
        self.file.write_all(bytemuck::cast_slice(numbers)).io_context("write", &self.folder)
    }

    pub(super) fn width(&self) -> usize {
        self.width
    }

    pub(super) fn rows(&self) -> usize {
        self.numbers / self.width
    }

    pub(super) fn checksum(&self) -> u64 {
        self.digest.finalize()
    }

    /// Reads the vectors of `ids`, end to end. Specials that were appended after the rows get
    /// zeros.
    pub(super) fn read(&self, ids: Range<usize>) -> Result<Vec<f32>> {
        let start = ids.start * self.width;
        let mut numbers = vec![0.0; ids.len() * self.width];
        let stored = self.numbers.saturating_sub(start).min(numbers.len());
        let bytes = bytemuck::cast_slice_mut(&mut numbers[..stored]);
        self.file.read_exact_at(bytes, 4 * start as u64).io_context("read", &self.folder)?;
        Ok(numbers)
    }
}
