//! Encode: gives the spilled rows their final ids, and writes them as shards.
//!
//! Threads take row groups in order. Each waits its turn twice: to learn the group's offsets, and
//! to append it. So a thread holds one row group, however slow the disk.

use std::ops::Range;
use std::path::Path;
use std::sync::Mutex;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, Release};

use shardc_reader::format::manifest::{self, Column, Counts, Type};

use super::ledger::{Group, Ledger};
use super::spill::Spill;
use super::turns::{Turns, share_out};
use super::{Context, Stage};
use crate::Result;
use crate::cells::Cells;
use crate::error::IoContext;
use crate::memory::lock;
use crate::source::Unit;
use crate::vocab::Recoder;
use crate::write::{self, Offsets, Schema, ShardWriter};

/// A table, and the way to its ids.
pub(super) struct Coding<'a> {
    pub name: &'a str,
    /// How many ids there are.
    pub ids: usize,
    pub unknown: Option<i32>,
    /// `None` if the source gives the final ids.
    pub recoder: Option<Recoder>,
}

struct Encoder<'a> {
    context: &'a Context<'a>,
    folder: &'a Path,
    spill: Spill,
    /// The row groups that are still to be read from the spill.
    unread: AtomicUsize,
    schema: Schema,
    /// The source's columns.
    columns: Vec<(Column, Option<&'a Coding<'a>>)>,
    /// The places of `row`, and of `source` and `line` if there are those, among them.
    provenance: Range<usize>,
    shards: Vec<Shard<'a>>,
    splits: Mutex<Vec<manifest::Split>>,
}

struct Shard<'a> {
    split: usize,
    path: String,
    groups: &'a [Group],
    offsets: Turns<Offsets>,
    writer: Turns<Option<ShardWriter>>,
}

/// Writes every shard into `folder`. Returns the manifest's columns and splits.
pub(super) fn encode(
    context: &Context,
    ledger: &Ledger,
    codings: &[Coding],
    spill: Spill,
    folder: &Path,
) -> Result<(Vec<Column>, Vec<manifest::Split>)> {
    let encoder = Encoder::new(context, ledger, codings, spill, folder);
    let groups = || ledger.shards.iter().flat_map(|shard| &shard.groups);
    context.meter.start(Stage::Encode, groups().map(|group| group.bytes).sum());
    for shard in encoder.shards.iter().filter(|shard| shard.groups.is_empty()) {
        encoder.close(shard, ShardWriter::create(folder, &shard.path, &encoder.schema)?)?;
    }
    let tasks: Vec<_> =
        encoder.shards.iter().flat_map(|s| (0..s.groups.len()).map(move |i| (s, i))).collect();
    let abandon = || {
        for shard in &encoder.shards {
            shard.offsets.abandon();
            shard.writer.abandon();
        }
    };
    share_out(context.threads, tasks.len(), abandon, |task, cells| {
        encoder.write_group(tasks[task].0, tasks[task].1, cells)
    })?;
    let mut splits = std::mem::take(&mut *lock(&encoder.splits));
    for split in &mut splits {
        split.shards.sort_by(|a, b| (a.path.len(), &a.path).cmp(&(b.path.len(), &b.path)));
    }
    Ok((encoder.schema.columns().to_vec(), splits))
}

impl<'a> Encoder<'a> {
    fn new(
        context: &'a Context,
        ledger: &'a Ledger,
        codings: &'a [Coding],
        spill: Spill,
        folder: &'a Path,
    ) -> Self {
        let settled = |(number, column)| {
            let mut column = ledger.settle(number, column);
            let coding = codings.iter().find(|coding| column.table.as_deref() == Some(coding.name));
            if let (Some(coding), Some(width)) = (coding, &mut column.width) {
                *width = write::id_width(coding.ids);
            }
            (column, coding)
        };
        let columns: Vec<_> =
            context.source.columns().into_iter().enumerate().map(settled).collect();
        let provenance = [("row", Type::Int64), ("source", Type::String), ("line", Type::Int64)];
        let added = provenance.into_iter().map(|(name, ty)| write::plain(name, ty));
        let added = added.take(if context.source.unit() == Unit::Line { 3 } else { 1 });
        let mut all: Vec<_> = columns.iter().map(|(column, _)| column.clone()).collect();
        let at = all.iter().take_while(|column| column.mapped).count();
        let provenance = at..at + added.len();
        all.splice(at..at, added);
        let schema = Schema::with_foreign(all, &context.source.foreign());

        let names = context.splits;
        let shards = ledger
            .shards
            .chunk_by(|a, b| a.split == b.split)
            .flat_map(|split| split.iter().enumerate());
        let shards = shards.map(|(number, shard)| Shard {
            split: shard.split,
            path: write::shard_path(&names[shard.split], number),
            groups: &shard.groups,
            offsets: Turns::new(schema.first_offsets()),
            writer: Turns::new(None),
        });
        let shards = shards.collect();
        let splits = names.iter().zip(&ledger.counts);
        let splits = splits.map(|(name, &counts)| manifest::Split {
            name: name.into(),
            counts,
            shards: Vec::new(),
        });
        Self {
            context,
            folder,
            spill,
            unread: AtomicUsize::new(ledger.shards.iter().map(|shard| shard.groups.len()).sum()),
            schema,
            columns,
            provenance,
            shards,
            splits: Mutex::new(splits.collect()),
        }
    }

    /// Returns false if another thread has failed.
    fn write_group(&self, shard: &Shard, number: usize, cells: &mut Vec<Cells>) -> Result<bool> {
        let group = &shard.groups[number];
        let tokens = self.load(shard.split, group, cells)?;
        self.unread.fetch_sub(1, Release);
        lock(&self.splits)[shard.split].counts += tokens;
        let Some(starts) = shard.offsets.take(number, |offsets| offsets.advance(cells)) else {
            return Ok(false);
        };
        let encoded = self.schema.encode(group.rows, cells, &starts);
        let encoded = encoded.cannot("write", &self.folder.join(&shard.path))?;
        let appended = shard.writer.take(number, |slot| -> Result<_> {
            let mut writer = match slot.take() {
                Some(writer) => writer,
                None if number == 0 => ShardWriter::create(self.folder, &shard.path, &self.schema)?,
                // The turn before this one failed, and its thread reports why.
                None => return Ok(None),
            };
            writer.append(encoded)?;
            *slot = Some(writer);
            Ok(slot.take_if(|_| number + 1 == shard.groups.len()))
        });
        let Some(appended) = appended else { return Ok(false) };
        if let Some(writer) = appended? {
            self.close(shard, writer)?;
        }
        self.context.meter.advance(group.bytes)?;
        Ok(true)
    }

    fn close(&self, shard: &Shard, writer: ShardWriter) -> Result<()> {
        if self.unread.load(Acquire) == 0 {
            // While the disk catches up.
            self.spill.release();
        }
        let file = writer.finish()?;
        lock(&self.splits)[shard.split].shards.push(file);
        Ok(())
    }

    /// Fills `cells` with a group's columns, reusing their memory. Returns the counts of its tokens.
    fn load(&self, split: usize, group: &Group, cells: &mut Vec<Cells>) -> Result<Counts> {
        let mut rows = Cells::new(Type::Int64);
        match cells.is_empty() {
            true => cells.extend(self.columns.iter().map(|(column, _)| Cells::new(column.ty))),
            false => rows = cells.drain(self.provenance.clone()).next().unwrap_or(rows),
        }
        let (first, mut tokens) = (group.first_row as usize, Counts::default());
        let spilled = self.columns.iter().zip(&mut *cells).take(group.columns[0].len());
        for (i, ((column, coding), cells)) in spilled.enumerate() {
            self.spill.get(group.columns.iter().map(|block| block[i]), cells)?;
            let recoder = coding.and_then(|coding| coding.recoder.as_ref());
            let dropped = recoder.map_or(0, |recoder| recoder.recode(cells));
            let unknown = coding.and_then(|coding| coding.unknown);
            tokens += Counts {
                dropped: if column.is_ids() { dropped } else { 0 },
                ..cells.tokens(column, unknown)
            };
        }
        self.context.source.supply(split, first..first + group.rows, cells)?;
        rows.count_from(first as i64, group.rows);
        let places = (self.provenance.len() > 1).then(|| self.places(group)).transpose()?;
        let at = self.provenance.start;
        cells.splice(at..at, [rows].into_iter().chain(places.into_iter().flatten()));
        Ok(tokens)
    }

    /// The columns `source` and `line`.
    fn places(&self, group: &Group) -> Result<[Cells; 2]> {
        let mut sources = Cells::strings(group.runs.iter().map(|run| &run.stream.origin.name));
        sources.repeats = group.runs.iter().map(|run| run.rows).collect();

        let mut spilled = Cells::new(Type::Int32);
        self.spill.get(group.lines.iter().copied(), &mut spilled)?;
        let mut spilled: &[i32] = bytemuck::cast_slice(spilled.values.bytes());
        let mut lines = Vec::with_capacity(group.rows);
        for run in &group.runs {
            let (own, rest) = spilled.split_at(run.rows as usize);
            lines.extend(own.iter().map(|&line| run.first_line as i64 + i64::from(line)));
            spilled = rest;
        }
        Ok([sources, Cells::int64(lines)])
    }
}
