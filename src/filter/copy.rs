//! Copies the rows that stay to new shards, with all their columns.

use std::collections::HashSet;
use std::ops::Range;
use std::path::Path;

use arrow_array::cast::AsArray;
use arrow_array::{ArrayRef, UInt32Array};
use serde::{Deserialize, Serialize};
use shardc_reader::format::manifest::{Column, Counts, File, Manifest, ROW, Type};
use shardc_reader::{Dataset, Error, Part, Role, Shard, Value};

use super::plan::Plan;
use super::row_set::RowSet;
use crate::columns::ColumnBuffer;
use crate::error::Result;
use crate::parquet::{PassthroughColumn, Schema, SplitWriter, arrow_reader};
use crate::progress::ProgressTracker;
use crate::util::catch_panic;

/// The task of writing one shard.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct ShardTask {
    /// The index of the split in the source's manifest.
    pub split: usize,
    /// The number of the new shard, and of its first row, in the new split.
    number: usize,
    first_row: u64,
    /// The index of each source shard, with its removed rows.
    pub sources: Vec<(usize, RowSet)>,
}

/// Plans the shards of all splits. Source shards are joined while what is left of them fits in the
/// source's shard size, and none is divided.
pub(super) fn shard_tasks(plan: &Plan, source: &Manifest, removed: &RowSet) -> Vec<ShardTask> {
    let shard_size = source.shard_size().unwrap_or(0);
    let mut tasks = Vec::new();
    for &(split, Range { start: mut position, .. }) in &plan.splits {
        let mut task = ShardTask { split, number: 0, first_row: 0, sources: Vec::new() };
        let [mut rows, mut bytes] = [0; 2];
        for (shard, file) in source.splits[split].shards.iter().enumerate() {
            let positions = position..position + file.rows;
            position = positions.end;
            let kept = removed.missing(positions.clone()).count() as u64;
            if kept == 0 {
                continue;
            }
            let kept_bytes = (u128::from(file.bytes) * u128::from(kept) / file.rows as u128) as u64;
            if !task.sources.is_empty() && bytes + kept_bytes > shard_size {
                let number = task.number + 1;
                let next = ShardTask { split, number, first_row: rows, sources: Vec::new() };
                tasks.push(std::mem::replace(&mut task, next));
                bytes = 0;
            }
            task.sources.push((shard, removed.slice(positions)));
            rows += kept;
            bytes += kept_bytes;
        }
        tasks.push(task);
    }
    tasks
}

impl ShardTask {
    /// Returns the source shards, each with its removed rows.
    pub fn files<'a>(&self, source: &'a Manifest) -> impl Iterator<Item = (&'a File, &RowSet)> {
        let shards = &source.splits[self.split].shards;
        self.sources.iter().map(move |(shard, removed)| (&shards[*shard], removed))
    }
}

/// A column that the new shards get a buffer for: any but the offsets.
struct CopiedColumn {
    /// The column's index in the source's shards.
    index: usize,
    column: Column,
    /// Set for a column of any type that may have nulls, such as a kept field.
    passthrough: Option<PassthroughColumn>,
    unknown_id: Option<i32>,
}

pub(super) struct Copier {
    pub schema: Schema,
    columns: Vec<CopiedColumn>,
    /// The indexes of the source's plain columns, except `row`.
    plain: Vec<usize>,
}

impl Copier {
    pub fn new(source: &Dataset) -> Result<Self> {
        let described = source.described_columns()?;
        let footers = source.splits()[0].reopen_for(&Part::Footer);
        let shard = footers.first_shard()?;
        let arrow = arrow_reader::open(shard)?.schema().clone();
        let offsets: HashSet<_> = described.iter().flat_map(|column| &column.offsets).collect();
        let mut columns = Vec::new();
        for (index, (column, field)) in described.iter().zip(arrow.fields()).enumerate() {
            let passthrough =
                || catch_panic(|| PassthroughColumn::new(&column.name, field.data_type()));
            let passthrough = field.is_nullable().then(passthrough).transpose();
            let table = column.table.as_ref().and_then(|name| source.manifest().tables.get(name));
            columns.push(CopiedColumn {
                index,
                column: column.clone(),
                passthrough: passthrough.map_err(|cause| Error::damaged(shard.path(), cause))?,
                unknown_id: table.and_then(|table| table.specials.get(&Role::Unk)).copied(),
            });
        }
        columns.retain(|copied| !offsets.contains(&copied.column.name));
        let passthrough = Vec::from_iter(columns.iter().flat_map(|c| c.passthrough.clone()));
        let declared = columns.iter().map(|copied| copied.column.clone()).collect();
        let plain = columns.iter().filter(|c| !c.column.mapped && c.column.name != ROW);
        Ok(Self {
            schema: Schema::with_passthrough(declared, &passthrough),
            plain: plain.map(|copied| copied.index).collect(),
            columns,
        })
    }

    /// Writes the shard of `task` into the dataset at `folder`.
    pub fn write(
        &self,
        source: &Dataset,
        task: &ShardTask,
        folder: &Path,
        threads: &rayon::ThreadPool,
        progress: &ProgressTracker,
    ) -> Result<(Counts, Vec<File>)> {
        let manifest = source.manifest();
        let name = &manifest.splits[task.split].name;
        let row_column = self.columns.iter().take_while(|copied| copied.column.name != ROW).count();
        let first = (task.number, task.first_row);
        let mut writer = SplitWriter::new(folder, name, &self.schema, row_column, first, u64::MAX)?;
        for (file, removed) in task.files(manifest) {
            let shard = source.shard(file, &Part::Whole)?;
            let groups = plan_groups(&shard, removed);
            writer = writer.append(threads, groups.len(), |number, (), buffers| {
                let counts = self.load(&shard, manifest, &groups[number], removed, buffers)?;
                shard.release_pages();
                progress.advance(file.bytes / groups.len() as u64).map(|()| (counts, 0))
            })?;
        }
        writer.finish()
    }

    /// Fills `buffers` with the rows that stay of some `groups` of `shard`.
    fn load(
        &self,
        shard: &Shard,
        source: &Manifest,
        groups: &[SourceGroup],
        removed: &RowSet,
        buffers: &mut Vec<ColumnBuffer>,
    ) -> Result<Counts> {
        let missing = self.columns.iter().skip(buffers.len());
        buffers.extend(missing.map(|copied| ColumnBuffer::new(copied.column.ty)));
        buffers.iter_mut().for_each(ColumnBuffer::clear);
        let mut counts = Counts::default();
        for SourceGroup { number, rows } in groups {
            let kept = removed.missing(rows.clone()).map(|row| (row - rows.start) as u32);
            let kept = UInt32Array::from_iter_values(kept);
            counts.rows += kept.len() as u64;
            shard.check_plain_chunks(*number, &source.columns)?;
            let plain = || arrow_reader::read_rows(shard, *number, 0..rows.len(), &self.plain);
            let plain = (!self.plain.is_empty()).then(plain).transpose()?;
            let mut arrays = plain.iter().flat_map(|batch| batch.columns());
            for (copied, buffer) in self.columns.iter().zip(&mut *buffers) {
                if copied.column.mapped {
                    for &row in kept.values() {
                        buffer.push(shard.get(copied.index, rows.start + row as usize)?);
                    }
                } else if copied.column.name != ROW
                    && let Some(array) = arrays.next()
                {
                    catch_panic(|| copied.append_plain(array, &kept, buffer))
                        .map_err(|cause| Error::damaged(shard.path(), cause))?;
                }
            }
        }
        for (copied, buffer) in self.columns.iter().zip(buffers) {
            counts += buffer.token_counts(&copied.column, copied.unknown_id);
        }
        Ok(counts)
    }
}

impl CopiedColumn {
    /// Appends the `kept` rows of a plain column's `array` to `buffer`.
    fn append_plain(
        &self,
        array: &ArrayRef,
        kept: &UInt32Array,
        buffer: &mut ColumnBuffer,
    ) -> Result<(), Box<dyn std::error::Error>> {
        let rows = kept.values().iter().map(|&row| row as usize);
        if let Some(passthrough) = &self.passthrough {
            let array = arrow_select::take::take(array, kept, None)?;
            buffer.append_pages(passthrough.encode_block(&array)?);
        } else if self.column.ty == Type::StringList {
            for strings in rows.map(|row| array.as_list::<i32>().value(row)) {
                buffer.string_counts.push(strings.len() as u32);
                let strings = strings.as_string::<i32>().iter().flatten();
                strings.for_each(|string| buffer.push(Value::Text(string)));
            }
        } else {
            let value = arrow_reader::value_accessor(array).ok_or("a column has another type")?;
            rows.for_each(|row| buffer.push(value(row)));
        }
        Ok(())
    }
}

/// A row group of a source shard.
struct SourceGroup {
    number: usize,
    rows: Range<usize>,
}

/// Returns the source groups of each new row group: as many as leave at most one full group.
fn plan_groups(shard: &Shard, removed: &RowSet) -> Vec<Vec<SourceGroup>> {
    const FULL: usize = 1000;
    let mut groups: Vec<Vec<_>> = Vec::new();
    let mut end = 0;
    let mut room = 0;
    for (number, group) in shard.layout().row_groups.iter().enumerate() {
        let rows = end..end + group.rows;
        end = rows.end;
        let share = (FULL * removed.missing(rows.clone()).count()).div_ceil(group.rows.max(1));
        if share > room {
            groups.push(Vec::new());
            room = FULL;
        }
        room -= share;
        if let Some(open) = groups.last_mut().filter(|_| share > 0) {
            open.push(SourceGroup { number, rows });
        }
    }
    groups
}
