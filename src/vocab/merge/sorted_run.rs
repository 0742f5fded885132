//! A sorted run of words in a log file, written and read a page at a time.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::error::Result;
use crate::storage::log::{LogReader, LogWriter, absolute};
use crate::vocab::packed::{PackedWords, Word};

/// The target size of a page. It is small because a merge holds a page of each of up to 4,096 runs.
const PAGE_BYTES: usize = 16 << 10;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct SortedRun {
    #[serde(with = "absolute")]
    log: PathBuf,
    pages: Vec<u64>,
    pub words: usize,
}

pub(super) struct SortedRunWriter<'a> {
    log: &'a LogWriter,
    page: PackedWords,
    sorted_run: SortedRun,
}

impl SortedRun {
    /// Reads the pages in order. Reopens the log for each, as there may be thousands of runs.
    pub fn pages(&self) -> impl Iterator<Item = Result<PackedWords>> {
        self.pages.iter().map(|&at| LogReader::open(&self.log)?.read_bytes(at).map(PackedWords))
    }
}

impl<'a> SortedRunWriter<'a> {
    pub fn new(log: &'a LogWriter) -> Self {
        let sorted_run = SortedRun { log: log.path().into(), pages: Vec::new(), words: 0 };
        Self { log, page: PackedWords::default(), sorted_run }
    }

    pub fn words(&self) -> usize {
        self.sorted_run.words
    }

    pub fn push(&mut self, word: Word) -> Result<()> {
        if self.page.0.len() >= PAGE_BYTES {
            self.flush_page()?;
        }
        self.page.push(Word { provisional: 0, ..word });
        self.sorted_run.words += 1;
        Ok(())
    }

    pub fn finish(mut self) -> Result<SortedRun> {
        self.flush_page().map(|()| self.sorted_run)
    }

    fn flush_page(&mut self) -> Result<()> {
        self.sorted_run.pages.push(self.log.append_bytes(&self.page.0)?);
        self.page.0.clear();
        Ok(())
    }
}
