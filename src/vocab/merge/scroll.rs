//! A sorted run of words in a log file, written and read a page at a time.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::Result;
use crate::shelf::{Items, Shelf, absolute};
use crate::vocab::{PackedWords, Word};

/// The target size of a page. It is small because a merge holds a page of each of up to 4,096 runs.
const PAGE_BYTES: usize = 16 << 10;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(in crate::vocab) struct Scroll {
    #[serde(with = "absolute")]
    shelf: PathBuf,
    pages: Vec<u64>,
    pub words: usize,
}

pub(super) struct ScrollWriter<'a> {
    shelf: &'a Shelf,
    page: PackedWords,
    scroll: Scroll,
}

impl Scroll {
    /// Reads the pages in order. Reopens the log for each, as there may be thousands of runs.
    pub fn pages(&self) -> impl Iterator<Item = Result<PackedWords>> {
        self.pages.iter().map(|&at| Items::open(&self.shelf)?.read_bytes(at).map(PackedWords))
    }
}

impl<'a> ScrollWriter<'a> {
    pub fn new(shelf: &'a Shelf) -> Self {
        let scroll = Scroll { shelf: shelf.path().into(), pages: Vec::new(), words: 0 };
        Self { shelf, page: PackedWords::default(), scroll }
    }

    pub fn words(&self) -> usize {
        self.scroll.words
    }

    pub fn push(&mut self, word: Word) -> Result<()> {
        if self.page.0.len() >= PAGE_BYTES {
            self.flush_page()?;
        }
        self.page.push(Word { provisional: 0, ..word });
        self.scroll.words += 1;
        Ok(())
    }

    pub fn finish(mut self) -> Result<Scroll> {
        self.flush_page().map(|()| self.scroll)
    }

    fn flush_page(&mut self) -> Result<()> {
        self.scroll.pages.push(self.shelf.append_bytes(&self.page.0)?);
        self.page.0.clear();
        Ok(())
    }
}
