//! Loads a row group from the spill, maps its ids to final ids, and adds the `row`, `source` and
//! `line` columns.

use std::collections::VecDeque;
use std::path::Path;
use std::sync::{Arc, Mutex};

use shardc_reader::format::manifest::{Column, Counts, Type};

use super::WriteTask;
use crate::columns::{ColumnBuffer, Values};
use crate::error::Result;
use crate::input::changed_error;
use crate::pipeline::attempt::{PieceLayout, RowGroupLayout, spill};
use crate::pipeline::context::Context;
use crate::pipeline::scan::GenerationId;
use crate::pipeline::write_plan::{IdMapping, ShardSchema, WritePlan};
use crate::storage::log::LogPosition;
use crate::util::lock;
use crate::vocab::{Recoder, drop_missing};

pub(super) struct RowGroupLoader<'a> {
    context: &'a Context<'a>,
    write_plan: &'a WritePlan,
    pub shard_schema: ShardSchema,
    /// An LRU cache of the recoders of on-disk id mappings, keyed by table and generation.
    recoders: Mutex<VecDeque<(usize, GenerationId, Arc<Recoder>)>>,
}

/// A piece whose spilled rows are ready to load.
pub(super) struct SpilledPiece<'a> {
    task: &'a WriteTask,
    /// The folder of the attempt that scanned the piece.
    pub attempt: &'a Path,
    pub layout: PieceLayout,
    /// A recoder for each table of tags.
    tags: Vec<Option<Arc<Recoder>>>,
    /// The piece's size on disk divided by the size of its unpacked text.
    compression_ratio: f64,
}

impl SpilledPiece<'_> {
    /// Estimates how many on-disk input bytes went into `group`.
    pub fn input_bytes_of(&self, group: &RowGroupLayout) -> u64 {
        (group.bytes as f64 * self.compression_ratio).ceil() as u64
    }
}

impl<'a> RowGroupLoader<'a> {
    pub fn new(context: &'a Context, write_plan: &'a WritePlan) -> Self {
        Self {
            context,
            write_plan,
            shard_schema: write_plan.shard_schema(context),
            recoders: Mutex::default(),
        }
    }

    pub fn has_recoders_on_disk(&self) -> bool {
        let mut mappings = self.write_plan.encodings.iter().map(|encoding| &encoding.id_mapping);
        mappings.any(|mapping| matches!(mapping, IdMapping::OnDisk { .. }))
    }

    pub fn open<'p>(
        &self,
        task: &'p WriteTask,
        position: &'p LogPosition,
    ) -> Result<SpilledPiece<'p>> {
        let layout: PieceLayout = position.load()?;
        // The piece may have been scanned a second time, after its input changed.
        let changed = || changed_error(&self.context.inputs[task.piece.parts[0].input].origin);
        if layout.shards.len() != task.shards.len() {
            return Err(changed());
        }
        let tags = self.write_plan.encodings.iter().zip(&layout.tags).map(|(encoding, tags)| {
            let IdMapping::Tags(ids) = &encoding.id_mapping else { return Ok(None) };
            Ok(Some(ids.recoder(tags).ok_or_else(changed)?.into()))
        });
        let tags = tags.collect::<Result<_>>()?;
        let text = layout.shards.iter().flat_map(|shard| &shard.groups).map(|group| group.bytes);
        let compression_ratio = task.piece.bytes() as f64 / text.sum::<u64>().max(1) as f64;
        Ok(SpilledPiece { task, attempt: position.folder(), layout, tags, compression_ratio })
    }

    /// Loads a row group of the piece's `shard` into `buffers`, reusing their memory. Returns its
    /// token counts.
    pub fn load(
        &self,
        piece: &SpilledPiece,
        shard: usize,
        group: &RowGroupLayout,
        buffers: &mut Vec<ColumnBuffer>,
    ) -> Result<Counts> {
        let ShardSchema { columns, provenance, .. } = &self.shard_schema;
        let mut rows = ColumnBuffer::new(Type::Int64);
        let mut tokens = Counts::default();
        if buffers.is_empty() {
            buffers.extend(columns.iter().map(|(column, _)| ColumnBuffer::new(column.ty)))
        } else {
            rows = buffers.drain(provenance.clone()).next().unwrap_or(rows)
        }
        let all = columns.iter().zip(&mut *buffers).zip(&self.shard_schema.buffer_indices);
        for (((column, table), buffer), &i) in
            all.filter(|(_, i)| **i < group.blocks[0].columns.len())
        {
            spill::read_into(
                piece.attempt,
                group.blocks.iter().map(|block| block.columns[i]),
                buffer,
            )?;
            let dropped = table
                .map_or(Ok(0), |table| self.recode(piece, group, (i, column), table, buffer))?;
            let unknown = table.and_then(|table| self.write_plan.encodings[table].unknown_id);
            tokens += Counts {
                dropped: if column.is_ids() { dropped } else { 0 },
                ..buffer.token_counts(column, unknown)
            };
        }
        let (split, first) = piece.task.shards[shard];
        let first = first as usize + group.first_row;
        let stats = &self.write_plan.stats;
        self.context.source.finalize_columns(split, first..first + group.rows, stats, buffers)?;
        rows.set_sequence(first as i64, group.rows);
        let source_and_line =
            (provenance.len() > 1).then(|| source_and_line(piece, group)).transpose()?;
        let at = provenance.start;
        buffers.splice(at..at, [rows].into_iter().chain(source_and_line.into_iter().flatten()));
        Ok(tokens)
    }

    /// Maps the spilled ids of a group's `column` to the final ids of `table`. Returns how many it
    /// dropped.
    fn recode(
        &self,
        piece: &SpilledPiece,
        group: &RowGroupLayout,
        (index, column): (usize, &Column),
        table: usize,
        buffer: &mut ColumnBuffer,
    ) -> Result<u64> {
        let Values::Int32(ids) = &mut buffer.values else { return Ok(0) };
        let mut start = 0;
        for blocks in group.blocks.chunk_by(|a, b| a.generation == b.generation) {
            let end =
                start + blocks.iter().map(|block| block.columns[index].value_count).sum::<usize>();
            if let Some(recoder) = self.recoder(piece, table, blocks[0].generation)? {
                match column.gap() {
                    Some(gap) => recoder.recode_with_gaps(&mut ids[start..end], gap),
                    None => recoder.recode(&mut ids[start..end]),
                }
            }
            start = end;
        }
        let drops = self.write_plan.encodings[table].drops_unknown || column.is_class_set();
        Ok(if drops { drop_missing(ids, &mut buffer.lengths) } else { 0 })
    }

    fn recoder(
        &self,
        piece: &SpilledPiece,
        table: usize,
        generation: usize,
    ) -> Result<Option<Arc<Recoder>>> {
        let (ranking, count_spills, generation_ids) =
            match &self.write_plan.encodings[table].id_mapping {
                IdMapping::Final | IdMapping::Tags(_) => return Ok(piece.tags[table].clone()),
                IdMapping::InMemory(recoder) => return Ok(Some(recoder.clone())),
                IdMapping::OnDisk { ranking, count_spills, generation_ids } => {
                    (ranking, count_spills, generation_ids)
                }
            };
        let generation_id = GenerationId { attempt: piece.attempt.into(), generation };
        let mut recent = lock(&self.recoders);
        let known = recent
            .iter()
            .position(|(cached_table, by, _)| (*cached_table, by) == (table, &generation_id));
        let recoder = match known.and_then(|at| recent.remove(at)) {
            Some((.., recoder)) => recoder,
            None => {
                let start = generation_ids.partition_point(|other| *other < generation_id);
                let end = generation_ids.partition_point(|other| *other <= generation_id);
                Arc::new(ranking.recoder(count_spills, start..end)?)
            }
        };
        let mut room = (self.context.job.memory / 2).saturating_sub(recoder.bytes() as u64);
        // Always keeps four: threads are seldom more than a generation apart, in each of two
        // tables.
        let fitting = recent.iter().enumerate().take_while(|(age, (.., recoder))| {
            room = room.saturating_sub(recoder.bytes() as u64);
            *age < 3 || room > 0 && *age < 64
        });
        let fitting = fitting.count();
        recent.truncate(fitting);
        recent.push_front((table, generation_id, recoder.clone()));
        Ok(Some(recoder))
    }
}

/// Builds the `source` and `line` columns of a row group.
fn source_and_line(piece: &SpilledPiece, group: &RowGroupLayout) -> Result<[ColumnBuffer; 2]> {
    let mut sources = ColumnBuffer::strings(group.runs.iter().map(|run| &run.source));
    sources.repeats = group.runs.iter().map(|run| run.rows).collect();

    let mut spilled = ColumnBuffer::new(Type::Int32);
    spill::read_into(piece.attempt, group.blocks.iter().map(|block| block.lines), &mut spilled)?;
    let mut spilled: &[i32] = bytemuck::cast_slice(spilled.values.bytes());
    let mut lines = Vec::with_capacity(group.rows);
    for run in &group.runs {
        let (run_lines, rest) = spilled.split_at(run.rows as usize);
        let first = run.first_line.absolute(piece.task.lines_before) as i64;
        lines.extend(run_lines.iter().map(|&line| first + i64::from(line)));
        spilled = rest;
    }
    Ok([sources, ColumnBuffer::int64(lines)])
}
