//! Decides which rows go, and lists them in `tables/removed.parquet`.

use std::collections::BTreeMap;
use std::path::Path;

use shardc_reader::format::manifest::{Column, Manifest, REMOVED, ROW, Table, Type};

use super::duplicates::Pair;
use super::plan::Plan;
use super::row_set::RowSet;
use super::settings::Reason;
use super::worker::Overlap;
use crate::columns::ColumnBuffer;
use crate::error::Result;
use crate::parquet::table::TableWriter;
use crate::progress::ProgressTracker;
use crate::storage::log::LogPosition;

const GROUP_ROWS: usize = 1 << 16;
const COLUMNS: [(&str, Type); 5] = [
    ("split", Type::String),
    (ROW, Type::Int64),
    ("reason", Type::String),
    ("match", Type::Int64),
    ("match_split", Type::String),
];

/// The number of removed rows, by split and reason.
pub(super) type RemovedCounts = BTreeMap<String, BTreeMap<String, u64>>;

/// What the tasks have found, by the index of a range.
#[derive(Default)]
pub(super) struct Matches {
    /// Lists of [`Overlap`].
    pub overlaps: BTreeMap<usize, LogPosition>,
    /// Lists of [`Pair`].
    pub pairs: BTreeMap<usize, LogPosition>,
}

struct RemovedRow<'a> {
    split: &'a str,
    row: usize,
    reason: Reason,
    /// The split and the number of the row that it matches.
    matched: Option<(&'a str, usize)>,
}

/// Adds the duplicates to `removed`, and writes the table into `folder`. `removed` has the
/// positions of the rows that go for another reason.
///
/// A row goes only as the duplicate of a row that stays. So in a chain of small edits, a text that
/// has drifted far from the first one stays too.
pub(super) fn decide(
    plan: &Plan,
    (source, evaluation): (&Manifest, Option<&Manifest>),
    matches: &Matches,
    removed: &mut RowSet,
    folder: &Path,
    progress: &ProgressTracker,
) -> Result<(Table, RemovedCounts)> {
    let columns = COLUMNS.map(|(name, ty)| Column::plain(name, ty));
    let writer = TableWriter::create(folder, REMOVED, columns.into())?;
    let mut table = RemovedTable { writer, rows: Vec::new(), counts: RemovedCounts::new() };
    let locate = |position| {
        let (split, row) = plan.locate(position);
        (&source.splits[split].name[..], row)
    };
    for (number, range) in plan.ranges.iter().enumerate() {
        progress.check_cancelled()?;
        let overlaps: Vec<Overlap> =
            matches.overlaps.get(&number).map_or(Ok(Vec::new()), LogPosition::load)?;
        let pairs: Vec<Pair> =
            matches.pairs.get(&number).map_or(Ok(Vec::new()), LogPosition::load)?;
        let mut overlaps = overlaps.into_iter().peekable();
        let mut pairs = pairs.chunk_by(|a, b| a.row() == b.row()).peekable();
        for (in_range, position) in range.positions.clone().enumerate() {
            let own_pairs = pairs.next_if(|pairs| pairs[0].row() == in_range).unwrap_or_default();
            let kept = own_pairs.iter().find(|pair| !removed.contains(pair.earlier()));
            let overlap = overlaps.next_if(|overlap| overlap.row == in_range);
            let (reason, matched) = if let Some((pair, dedup)) = kept.zip(plan.settings.dedup) {
                removed.insert(position);
                (Reason::Duplicate(dedup), Some(locate(pair.earlier())))
            } else if let Some((Overlap { matched, .. }, other)) = overlap.zip(evaluation) {
                (Reason::Exclude, Some((&other.splits[matched.0].name[..], matched.1)))
            } else if removed.contains(position) {
                (Reason::Rows, None)
            } else {
                continue;
            };
            let (split, row) = locate(position);
            table.push(RemovedRow { split, row, reason, matched })?;
        }
    }
    table.flush()?;
    Ok((table.writer.finish()?, table.counts))
}

/// Writes the table, a row group at a time.
struct RemovedTable<'a> {
    writer: TableWriter,
    rows: Vec<RemovedRow<'a>>,
    counts: RemovedCounts,
}

impl<'a> RemovedTable<'a> {
    fn push(&mut self, row: RemovedRow<'a>) -> Result<()> {
        self.rows.push(row);
        if self.rows.len() == GROUP_ROWS { self.flush() } else { Ok(()) }
    }

    fn flush(&mut self) -> Result<()> {
        let rows = &self.rows;
        if rows.is_empty() {
            return Ok(());
        }
        for run in rows.chunk_by(|a, b| (a.split, a.reason) == (b.split, b.reason)) {
            let reasons = self.counts.entry(run[0].split.into()).or_default();
            *reasons.entry(run[0].reason.name().into()).or_default() += run.len() as u64;
        }
        let matches = || rows.iter().map(|row| row.matched);
        let buffers = [
            ColumnBuffer::strings(rows.iter().map(|row| row.split)),
            ColumnBuffer::int64(rows.iter().map(|row| row.row as i64)),
            ColumnBuffer::strings(rows.iter().map(|row| row.reason.name())),
            ColumnBuffer::int64(matches().map(|found| found.map_or(-1, |(_, row)| row as i64))),
            ColumnBuffer::strings(matches().map(|found| found.map_or("", |(split, _)| split))),
        ];
        self.writer.append(rows.len(), &buffers)?;
        self.rows.clear();
        Ok(())
    }
}
