//! The scan stage: reads each piece once, counts its words, lines and rows, and spills the rows.

mod counters;
mod final_ids;
mod generations;
mod restore;
mod scanner;
mod summarize;

use serde::{Deserialize, Serialize};

use super::attempt::AttemptDir;
use super::context::Context;
use super::plan::Piece;
use crate::error::Result;
use crate::input::changed_error;
use crate::pipeline::attempt::ScannedPiece;
use crate::storage::log::LogPosition;
use crate::vocab::WordCounts;
use counters::SharedCounters;

pub(crate) use generations::{GenerationId, GenerationSpill};

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct ScanTask {
    pub piece: Piece,
    /// The journal entry of an earlier build that scanned the same bytes.
    pub checkpoint: Option<LogPosition>,
}

/// The result of some scan tasks.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct ScanOutput {
    /// For each task, its journal entry and whether that was restored from a checkpoint.
    pub entries: Vec<(LogPosition, bool)>,
    /// Whether the scan stopped early. `entries` is then incomplete, or ends with a failed piece.
    pub has_failed: bool,
    pub count_spills: Vec<GenerationSpill>,
    /// Each table's word counts, if they stayed in memory. Empty if they were spilled.
    #[serde(skip)]
    pub word_counts: Vec<Option<WordCounts>>,
}

/// Scans the pieces that cannot be restored from a checkpoint. Spills the word counts to disk
/// unless `keep_in_memory` is set and they fit.
pub(super) fn scan(
    context: &Context,
    attempt: &AttemptDir,
    scan_tasks: &[ScanTask],
    keep_in_memory: bool,
) -> Result<ScanOutput> {
    let (restored, count_spills) = restore::restore(context, scan_tasks)?;
    let fresh = scan_tasks.iter().zip(&restored).filter(|(_, entry)| entry.is_none());
    let fresh = Vec::from_iter(fresh.map(|(scan_task, _)| &scan_task.piece));
    let bytes = fresh.iter().map(|piece| piece.bytes()).sum();
    let counters = context.threads.install(|| SharedCounters::new(context, attempt, bytes))?;
    let mut read = scanner::read(context, attempt, &fresh, &counters).into_iter();
    crate::storage::bucket::forget_ranges();
    context.progress.check_cancelled()?;
    context.job.tracker.watch.check()?;

    let mut scan_output = ScanOutput { count_spills, ..ScanOutput::default() };
    for entry in restored {
        if let Some(entry) = entry {
            scan_output.entries.push((entry.clone(), true));
            continue;
        }
        let (entry, is_valid) = read.next().flatten().expect("only a failure ends the reading")?;
        scan_output.entries.push((entry, false));
        if !is_valid {
            return Ok(ScanOutput { has_failed: true, ..scan_output });
        }
    }
    let (word_counts, count_spills) =
        counters.generations.finish(keep_in_memory && scan_output.count_spills.is_empty())?;
    scan_output.count_spills.extend(count_spills);
    Ok(ScanOutput { word_counts, ..scan_output })
}

/// Scans again the pieces that have neither spilled rows nor reusable shards. Returns the positions
/// of their layouts.
pub(super) fn rescan(
    context: &Context,
    attempt: &AttemptDir,
    pieces: &[&Piece],
) -> Result<Vec<LogPosition>> {
    let scan_tasks = Vec::from_iter(
        pieces.iter().map(|&piece| ScanTask { piece: piece.clone(), checkpoint: None }),
    );
    if scan_tasks.is_empty() {
        return Ok(Vec::new());
    }
    let entries = scan(context, attempt, &scan_tasks, true)?.entries;
    let layout = |((entry, _), scan_task): (&(LogPosition, bool), &ScanTask)| {
        let scanned = ScannedPiece::load(entry)?;
        let origin = &context.inputs[scan_task.piece.parts[0].input].origin;
        let layout = scanned.layout_position(entry).filter(|_| scanned.summary.failure.is_none());
        layout.ok_or_else(|| changed_error(origin))
    };
    entries.iter().zip(&scan_tasks).map(layout).collect()
}
