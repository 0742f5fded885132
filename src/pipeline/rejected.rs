//! Stores rejected records in a journal, so that memory does not grow with their number, and
//! finally writes them to `tables/rejected.parquet`.

use std::path::Path;

use serde::{Deserialize, Serialize};
use shardc_reader::format::manifest::{Column, Table, Type};

use super::attempt::{JournalEntry, LineNumber};
use crate::columns::ColumnBuffer;
use crate::error::{IoContext, Result};
use crate::input::{RecordError, UnreadableFile};
use crate::parquet::table::TableWriter;
use crate::storage::log::{LogPosition, LogWriter, corrupt};

pub(super) const TABLE: &str = "rejected";
/// A row group of the table ends at about this many bytes in memory.
const GROUP_BYTES: usize = 2 << 20;

/// The rejected records of one segment, as runs of a reason and the lines that have it. Lines count
/// from 0 in the segment.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct RejectedRecords(Vec<(String, Vec<u32>)>);

/// A reference to one segment's [`RejectedRecords`], by their offset in a journal.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct RejectedRef {
    pub source: String,
    pub first_line: LineNumber,
    pub offset: u64,
}

/// A [`RejectedRef`] with its absolute line number and the journal's path.
#[derive(Debug)]
pub(super) struct ResolvedRejectedRef {
    source: String,
    first_line: u64,
    position: LogPosition,
}

/// Appends `errors`, each with its line, to `journal`, and returns their offset.
pub(super) fn store(errors: &[(u32, RecordError)], journal: &LogWriter) -> Result<u64> {
    let runs = errors.chunk_by(|a, b| a.1 == b.1);
    let runs = runs.map(|run| (run[0].1.to_string(), run.iter().map(|(line, _)| *line).collect()));
    Ok(journal.append(&JournalEntry::Rejected(RejectedRecords(runs.collect())))?.offset)
}

/// Copies the records from the journal that holds `entry` to `journal`, and updates their offsets.
pub(super) fn copy(
    all: &mut [RejectedRef],
    entry: &LogPosition,
    journal: &LogWriter,
) -> Result<()> {
    for RejectedRef { offset, .. } in all {
        *offset = journal
            .append(&LogPosition { offset: *offset, ..entry.clone() }.load::<JournalEntry>()?)?
            .offset;
    }
    Ok(())
}

impl RejectedRef {
    /// Resolves the reference, given its piece's journal `entry`. For `before`, see
    /// [`LineNumber::absolute`].
    pub fn resolve(self, entry: &LogPosition, before: u64) -> ResolvedRejectedRef {
        let position = LogPosition { offset: self.offset, ..entry.clone() };
        ResolvedRejectedRef {
            source: self.source,
            first_line: self.first_line.absolute(before),
            position,
        }
    }
}

/// Writes the `rejected` table into `folder`: first the unreadable files, then the records.
pub(super) fn write(
    folder: &Path,
    files: &[UnreadableFile],
    records: &[ResolvedRejectedRef],
) -> Result<Table> {
    let columns = [("source", Type::String), ("line", Type::Int64), ("reason", Type::String)];
    let writer = TableWriter::create(
        folder,
        TABLE,
        columns.map(|(name, ty)| Column::plain(name, ty)).into(),
    )?;
    let mut table = RejectedWriter { writer, runs: Vec::new(), lines: Vec::new(), bytes: 0 };
    for UnreadableFile { name, reason, .. } in files {
        table.push(name, reason.clone(), [1].into_iter())?;
    }
    for ResolvedRejectedRef { source, first_line, position } in records {
        let JournalEntry::Rejected(RejectedRecords(runs)) = position.load()? else {
            return Err(corrupt()).io_context("read", &position.log);
        };
        for (reason, lines) in runs {
            table.push(
                source,
                reason,
                lines.into_iter().map(|line| first_line + u64::from(line)),
            )?;
        }
    }
    table.flush()?;
    table.writer.finish()
}

/// Writes the `rejected` table, buffering one row group.
struct RejectedWriter<'a> {
    writer: TableWriter,
    /// Runs of (source, reason, row count).
    runs: Vec<(&'a str, String, u32)>,
    lines: Vec<i64>,
    bytes: usize,
}

impl<'a> RejectedWriter<'a> {
    fn push(
        &mut self,
        source: &'a str,
        reason: String,
        lines: impl ExactSizeIterator<Item = u64>,
    ) -> Result<()> {
        self.bytes += source.len() + reason.len() + 8 * lines.len();
        self.runs.push((source, reason, lines.len() as u32));
        self.lines.extend(lines.map(|line| line as i64));
        if self.bytes >= GROUP_BYTES { self.flush() } else { Ok(()) }
    }

    fn flush(&mut self) -> Result<()> {
        let rows = self.lines.len();
        if rows == 0 {
            return Ok(());
        }
        let repeated = |buffer| ColumnBuffer {
            repeats: self.runs.iter().map(|run| run.2).collect(),
            ..buffer
        };
        let buffers = [
            repeated(ColumnBuffer::strings(self.runs.iter().map(|run| run.0))),
            ColumnBuffer::int64(self.lines.drain(..)),
            repeated(ColumnBuffer::strings(self.runs.iter().map(|run| &run.1))),
        ];
        self.runs.clear();
        self.bytes = 0;
        self.writer.append(rows, &buffers)
    }
}
