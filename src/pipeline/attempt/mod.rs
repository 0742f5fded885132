//! The attempt folder, in which one local build or one attempt at a cluster task works.
//!
//! ```text
//! journal        an entry for each scanned piece and each written piece; rejected records
//! layouts        where the rows of each scanned piece are
//! spill-N        the spilled rows
//! ids-N.shard    a shard whose ids the scan wrote; the write stage appends its other columns
//! words          the word log: the word for each provisional id
//! N-M.parquet    finished shards
//! ```
//!
//! No two processes write to one attempt folder, so retried tasks cannot disturb each other. Its
//! contents have checksums and no absolute paths, so a later build can resume from it even if it
//! has moved.

mod layout;
pub(super) mod spill;
mod summary;

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use serde::{Deserialize, Serialize};
use shardc_reader::format::manifest::{Counts, File};

use super::context::Context;
use crate::error::{IoContext, Result};
use crate::parquet::PrefixHasher;
use crate::storage::log::{LogPosition, LogReader, LogWriter, corrupt, from_bytes};
use crate::storage::url::is_url;
use crate::storage::work::create_unique_folder;
use crate::storage::{self, work};
use spill::Spill;

pub(crate) use layout::{
    LineNumber, PieceLayout, RowGroupLayout, ShardLayout, SourceRun, SpilledBlock,
};
pub(crate) use summary::{ColumnStats, DeferredError, InputNotes, PieceSummary};

pub(super) const JOURNAL: &str = "journal";
const LAYOUTS: &str = "layouts";
pub(super) const WORDS: &str = "words";

pub(super) struct AttemptDir {
    pub folder: PathBuf,
    pub journal: LogWriter,
    pub layouts: LogWriter,
    /// The word log. Written only if the folder would survive an interruption.
    pub words: Option<LogWriter>,
    pub spill: Spill,
    /// What this process needs to append to each prefix that it has written, by file name.
    pub prefixes: Mutex<HashMap<String, PrefixHasher>>,
    prefix_count: AtomicUsize,
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) enum JournalEntry {
    Scanned(Box<ScannedPiece>),
    Written(WrittenPiece),
    /// Some rejected records of a piece whose entry follows.
    Rejected(super::rejected::RejectedRecords),
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct ScannedPiece {
    /// The piece's [key](super::plan::Piece::key).
    pub piece_key: u128,
    /// The version tag of each part's input at the time of the scan.
    pub version_tags: Vec<Option<u64>>,
    /// The piece's offset in the `layouts` file. `None` if its spilled rows are no longer kept.
    pub layout_offset: Option<u64>,
    pub summary: PieceSummary,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct WrittenPiece {
    pub piece_key: u128,
    /// The write task's [key](super::write::WriteTask::key).
    pub task_key: u128,
    /// The shards with their token counts. Paths are relative to the journal's folder or, if the
    /// shards were uploaded, to the dataset's.
    pub shards: Vec<(File, Counts)>,
}

impl AttemptDir {
    pub fn new(context: &Context) -> Result<Self> {
        let folder = create_unique_folder(context.attempts_dir, "attempt-")?;
        let log = |name| LogWriter::create(folder.join(name));
        Ok(Self {
            journal: log(JOURNAL)?,
            layouts: log(LAYOUTS)?,
            words: context.keeps_checkpoint().then(|| log(WORDS)).transpose()?,
            spill: Spill::new(&folder, context.threads.current_num_threads())?,
            prefixes: Mutex::default(),
            prefix_count: AtomicUsize::new(0),
            folder,
        })
    }

    /// Makes the files of an attempt in a bucket visible to other machines. The journal goes last,
    /// since it refers to the others.
    pub fn publish(&self) -> Result<()> {
        work::publish(&self.folder, JOURNAL)
    }

    /// Returns an unused name for the file of a shard's prefix.
    pub fn new_prefix_name(&self) -> String {
        format!("ids-{}.shard", self.prefix_count.fetch_add(1, Relaxed))
    }
}

impl Drop for AttemptDir {
    fn drop(&mut self) {
        work::forget(&self.folder);
    }
}

/// Returns the journal paths of the attempts in `folder`, sorted.
pub(super) fn find_journals(folder: &Path) -> Vec<PathBuf> {
    let mut journals =
        Vec::from_iter(storage::children(folder).map(|attempt| attempt.join(JOURNAL)));
    journals.sort();
    journals
}

/// Returns whether any attempt in `folder` has finished scanning or writing a piece.
pub(super) fn has_finished_piece(folder: &Path) -> bool {
    find_journals(folder).iter().any(|path| {
        let journal = LogReader::open(path);
        journal.iter().flat_map(LogReader::items).any(|(_, bytes)| match from_bytes(&bytes, path) {
            Ok(JournalEntry::Scanned(scanned)) => scanned.summary.failure.is_none(),
            entry => matches!(entry, Ok(JournalEntry::Written(_))),
        })
    })
}

/// Removes the shards in `folder` that no journal lists. They were half-written when a build ended,
/// and would use up the space that the user has freed for the next one.
pub(super) fn remove_unfinished_shards(folder: &Path) {
    if is_url(folder) {
        return;
    }
    for path in find_journals(folder) {
        let (Ok(journal), Some(attempt)) = (LogReader::open(&path), path.parent()) else {
            continue;
        };
        let mut finished = HashSet::new();
        for (_, bytes) in journal.items() {
            if let Ok(JournalEntry::Written(written)) = from_bytes(&bytes, &path) {
                finished.extend(written.shards.iter().map(|(file, _)| attempt.join(&file.path)));
            }
        }
        let files = storage::children(attempt);
        let shards = files.filter(|file| file.extension().is_some_and(|end| end == "parquet"));
        shards
            .filter(|shard| !finished.contains(shard))
            .for_each(|shard| work::discard_file(&shard));
    }
}

impl ScannedPiece {
    pub fn load(entry: &LogPosition) -> Result<Self> {
        match entry.load()? {
            JournalEntry::Scanned(scanned) => Ok(*scanned),
            _ => Err(corrupt()).io_context("read", &entry.log),
        }
    }

    /// Returns the position of the piece's layout. `entry` is the position that `self` was loaded
    /// from.
    pub fn layout_position(&self, entry: &LogPosition) -> Option<LogPosition> {
        Some(LogPosition { offset: self.layout_offset?, log: entry.folder().join(LAYOUTS) })
    }
}

impl WrittenPiece {
    pub fn load(entry: &LogPosition) -> Result<Self> {
        match entry.load()? {
            JournalEntry::Written(written) => Ok(written),
            _ => Err(corrupt()).io_context("read", &entry.log),
        }
    }
}
