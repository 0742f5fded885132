//! Writes a set of files under temporary names, and renames them into place once all are written.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::Path;

use shardc_reader::Dataset;

use crate::error::{Error, IoContext, Result};
use crate::storage::paths::resolve;
use crate::storage::{self, Replacement};

pub(in crate::vocab) struct Saver<'a> {
    /// The dataset that is being exported. No file may be written inside it.
    pub dataset: &'a Dataset,
    may_replace: bool,
    /// Each temporary file, with its final path.
    written: Vec<Replacement>,
}

impl<'a> Saver<'a> {
    pub fn new(dataset: &'a Dataset, may_replace: bool) -> Self {
        Self { dataset, may_replace, written: Vec::new() }
    }

    pub fn write_file(
        &mut self,
        given: &Path,
        fill: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> Result<()> {
        let write = |file: &File| {
            let mut out = BufWriter::new(file);
            fill(&mut out).and_then(|()| out.flush()).io_context("write", given)
        };
        if storage::is_folder(given) {
            return Err(Error::output(given, "this is a folder. Set -o to a file name"));
        } else if storage::is_stream(given) {
            return write(&storage::open_output_stream(given).io_context("write", given)?);
        }
        let path = resolve(given).io_context("write", given)?;
        if path.starts_with(resolve(self.dataset.path()).io_context("read", self.dataset.path())?) {
            return Err(Error::output(given, "this path is inside the dataset. Choose another -o"));
        }
        if storage::exists(&path) && !self.may_replace {
            return Err(Error::output(
                given,
                "this file exists. Add --force to replace it, or choose another -o",
            ));
        }
        self.written.push(Replacement::write(path, given, write)?);
        Ok(())
    }

    pub fn finish(self) -> Result<()> {
        self.written.into_iter().try_for_each(Replacement::commit)
    }
}
