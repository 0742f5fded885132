//! The folders in which finished pieces outlast a build that is stopped or killed.

use std::fs;
use std::path::{Path, PathBuf};

use shardc_reader::format::folder;

use crate::Result;
use crate::build::stint;
use crate::shelf;

const PREFIX: &str = "kept-";

/// Dropping it removes its own folder, unless the build was interrupted and has finished something.
#[derive(Debug, Default)]
pub(in crate::build) struct Kept {
    /// Those of earlier builds.
    pub earlier: Vec<PathBuf>,
    own: Option<PathBuf>,
    pub is_interrupted: bool,
}

impl Kept {
    /// They are those of ended builds only while `work` is locked.
    pub(super) fn find(work: &Path) -> Self {
        let entries = work.read_dir().into_iter().flatten().flatten();
        let is_kept = |entry: &fs::DirEntry| {
            entry.file_name().as_encoded_bytes().starts_with(PREFIX.as_bytes())
                && entry.file_type().is_ok_and(|ty| ty.is_dir())
        };
        let mut earlier = Vec::from_iter(entries.filter(is_kept).map(|entry| entry.path()));
        earlier.sort();
        Self { earlier, own: None, is_interrupted: false }
    }

    pub(super) fn begin(&mut self, work: &Path) -> Result<PathBuf> {
        Ok(self.own.insert(shelf::new_folder(work, PREFIX)?).clone())
    }

    /// If that fails, the next build does it.
    pub fn discard_earlier(&self) {
        self.earlier.iter().for_each(|folder| _ = fs::remove_dir_all(folder));
    }
}

/// The folder that holds them, if builds of `output` have left any.
pub(crate) fn kept_pieces(output: &Path) -> Option<PathBuf> {
    let work = folder::work(&crate::paths::resolve(output).ok()?);
    (!Kept::find(&work).earlier.is_empty()).then_some(work)
}

impl Drop for Kept {
    fn drop(&mut self) {
        let Some(own) = &self.own else { return };
        let has_entries = |journal: &PathBuf| journal.metadata().is_ok_and(|file| file.len() > 0);
        if !(self.is_interrupted && stint::journals(own).iter().any(has_entries)) {
            _ = fs::remove_dir_all(own);
        }
    }
}
