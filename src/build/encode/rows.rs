//! Loads a row group from the spill, maps its ids to final ids, and adds the `row`, `source` and
//! `line` columns.

use std::collections::VecDeque;
use std::path::Path;
use std::sync::{Arc, Mutex};

use shardc_reader::format::manifest::{Counts, Type};

use super::Order;
use crate::Result;
use crate::build::codebook::{Codebook, Form, Numbering};
use crate::build::count::Lineage;
use crate::build::layout::{Group, Layout};
use crate::build::{Context, spill};
use crate::cells::{Cells, Values};
use crate::input;
use crate::memory::lock;
use crate::shelf::Place;
use crate::vocab::{Recoder, drop_missing};

pub(super) struct Rows<'a> {
    context: &'a Context<'a>,
    codebook: &'a Codebook,
    pub form: Form,
    /// An LRU cache of the recoders of on-disk id mappings, keyed by table and generation.
    recoders: Mutex<VecDeque<(usize, Lineage, Arc<Recoder>)>>,
}

/// A piece whose spilled rows are ready to load.
pub(super) struct Spilled<'a> {
    order: &'a Order,
    stint: &'a Path,
    pub layout: Layout,
    /// A recoder for each table of tags.
    tags: Vec<Option<Arc<Recoder>>>,
    /// The piece's size on disk divided by the size of its unpacked text.
    stored: f64,
}

impl Spilled<'_> {
    /// Estimates how many on-disk input bytes went into `group`.
    pub fn share_of(&self, group: &Group) -> u64 {
        (group.bytes as f64 * self.stored).ceil() as u64
    }
}

impl<'a> Rows<'a> {
    pub fn new(context: &'a Context, codebook: &'a Codebook) -> Self {
        Self { context, codebook, form: codebook.form(context), recoders: Mutex::default() }
    }

    pub fn open<'p>(&self, order: &'p Order, place: &'p Place) -> Result<Spilled<'p>> {
        let layout: Layout = place.load()?;
        // The piece may have been scanned a second time, after its input changed.
        let changed = || input::changed(&self.context.inputs[order.piece.parts[0].input].origin);
        if layout.shards.len() != order.shards.len() {
            return Err(changed());
        }
        let tags = self.codebook.codings.iter().zip(&layout.tags).map(|(coding, tags)| {
            let Numbering::Tags(ids) = &coding.numbering else { return Ok(None) };
            Ok(Some(ids.recoder(tags).ok_or_else(changed)?.into()))
        });
        let tags = tags.collect::<Result<_>>()?;
        let text = layout.shards.iter().flat_map(|shard| &shard.groups).map(|group| group.bytes);
        let stored = order.piece.bytes() as f64 / text.sum::<u64>().max(1) as f64;
        Ok(Spilled { order, stint: place.folder(), layout, tags, stored })
    }

    /// Loads a row group of the piece's `shard` into `buffers`, reusing their memory. Returns its
    /// token counts.
    pub fn load(
        &self,
        piece: &Spilled,
        shard: usize,
        group: &Group,
        cells: &mut Vec<Cells>,
    ) -> Result<Counts> {
        let Form { columns, provenance, .. } = &self.form;
        let (mut rows, mut tokens) = (Cells::new(Type::Int64), Counts::default());
        match cells.is_empty() {
            true => cells.extend(columns.iter().map(|(column, _)| Cells::new(column.ty))),
            false => rows = cells.drain(provenance.clone()).next().unwrap_or(rows),
        }
        let spilled = columns.iter().zip(&mut *cells).take(group.blocks[0].columns.len());
        for (i, ((column, table), cells)) in spilled.enumerate() {
            let i = self.context.source.batch_column(i, &self.codebook.findings);
            spill::get(piece.stint, group.blocks.iter().map(|block| block.columns[i]), cells)?;
            let dropped =
                table.map_or(Ok(0), |table| self.recode(piece, group, i, table, cells))?;
            let unknown = table.and_then(|table| self.codebook.codings[table].unknown);
            tokens += Counts {
                dropped: if column.is_ids() { dropped } else { 0 },
                ..cells.tokens(column, unknown)
            };
        }
        let (split, first) = piece.order.shards[shard];
        let first = first as usize + group.first_row;
        let findings = &self.codebook.findings;
        self.context.source.supply(split, first..first + group.rows, findings, cells)?;
        rows.count_from(first as i64, group.rows);
        let places = (provenance.len() > 1).then(|| places(piece, group)).transpose()?;
        let at = provenance.start;
        cells.splice(at..at, [rows].into_iter().chain(places.into_iter().flatten()));
        Ok(tokens)
    }

    /// Maps the spilled ids of a group's `column` to the final ids of `table`. Returns how many it
    /// dropped.
    fn recode(
        &self,
        piece: &Spilled,
        group: &Group,
        column: usize,
        table: usize,
        cells: &mut Cells,
    ) -> Result<u64> {
        let Values::Int32(ids) = &mut cells.values else { return Ok(0) };
        let mut start = 0;
        for blocks in group.blocks.chunk_by(|a, b| a.generation == b.generation) {
            let end =
                start + blocks.iter().map(|block| block.columns[column].values).sum::<usize>();
            if let Some(recoder) = self.recoder(piece, table, blocks[0].generation)? {
                recoder.recode(&mut ids[start..end]);
            }
            start = end;
        }
        let drops = self.codebook.codings[table].drops;
        Ok(if drops { drop_missing(ids, &mut cells.lengths) } else { 0 })
    }

    fn recoder(
        &self,
        piece: &Spilled,
        table: usize,
        generation: usize,
    ) -> Result<Option<Arc<Recoder>>> {
        let (ranking, piles, lineages) = match &self.codebook.codings[table].numbering {
            Numbering::Final | Numbering::Tags(_) => return Ok(piece.tags[table].clone()),
            Numbering::Held(recoder) => return Ok(Some(recoder.clone())),
            Numbering::Shelved { ranking, piles, lineages } => (ranking, piles, lineages),
        };
        let (lineage, mut recent) =
            (Lineage { stint: piece.stint.into(), generation }, lock(&self.recoders));
        let known = recent.iter().position(|(own, by, _)| (*own, by) == (table, &lineage));
        let recoder = match known.and_then(|at| recent.remove(at)) {
            Some((.., recoder)) => recoder,
            None => {
                let start = lineages.partition_point(|other| *other < lineage);
                let end = lineages.partition_point(|other| *other <= lineage);
                Arc::new(ranking.recoder(piles, start..end)?)
            }
        };
        let mut room = (self.context.memory / 2).saturating_sub(recoder.bytes() as u64);
        // Always keeps four: threads are seldom more than a generation apart, in each of two
        // tables.
        let fitting = recent.iter().enumerate().take_while(|(age, (.., recoder))| {
            room = room.saturating_sub(recoder.bytes() as u64);
            *age < 3 || room > 0 && *age < 64
        });
        let fitting = fitting.count();
        recent.truncate(fitting);
        recent.push_front((table, lineage, recoder.clone()));
        Ok(Some(recoder))
    }
}

/// Builds the `source` and `line` columns of a row group.
fn places(piece: &Spilled, group: &Group) -> Result<[Cells; 2]> {
    let mut sources = Cells::strings(group.runs.iter().map(|run| &run.source));
    sources.repeats = group.runs.iter().map(|run| run.rows).collect();

    let mut spilled = Cells::new(Type::Int32);
    spill::get(piece.stint, group.blocks.iter().map(|block| block.lines), &mut spilled)?;
    let mut spilled: &[i32] = bytemuck::cast_slice(spilled.values.bytes());
    let mut lines = Vec::with_capacity(group.rows);
    for run in &group.runs {
        let (own, rest) = spilled.split_at(run.rows as usize);
        let first = run.first_line.after(piece.order.lines_before) as i64;
        lines.extend(own.iter().map(|&line| first + i64::from(line)));
        spilled = rest;
    }
    Ok([sources, Cells::int64(lines)])
}
