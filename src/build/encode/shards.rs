//! Writes the shards of some pieces.
//!
//! Threads take row groups in order. Each waits for its turn twice: to learn the group's offsets,
//! and to append it. So a thread holds only one row group, however slow the disk is.

use std::sync::Mutex;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, Release};

use shardc_reader::format::manifest::{Counts, File};

use super::Order;
use super::rows::{Rows, Spilled};
use crate::Result;
use crate::build::Context;
use crate::build::layout::Group;
use crate::build::stint::{Encoded, Entry, Stint};
use crate::build::turns::{Turns, share_out};
use crate::cells::Cells;
use crate::error::IoContext;
use crate::memory::lock;
use crate::shelf::Place;
use crate::write::{Offsets, ShardWriter};

pub(super) struct Job<'a> {
    /// The task's index, which is unique within the attempt.
    pub number: usize,
    pub order: &'a Order,
    pub layout: Place,
}

struct Writer<'a> {
    context: &'a Context<'a>,
    stint: &'a Stint,
    rows: &'a Rows<'a>,
    /// The number of row groups still to be read from the spill, plus one if the spill is needed
    /// afterwards.
    unread: AtomicUsize,
}

struct Piece<'a> {
    order: &'a Order,
    spilled: Spilled<'a>,
    /// Each shard's file, once it is finished, and its token counts.
    shards: Mutex<Vec<(Option<File>, Counts)>>,
    entry: Mutex<Option<Place>>,
}

struct Shard<'a> {
    piece: &'a Piece<'a>,
    /// The shard's index in its piece.
    number: usize,
    name: String,
    groups: &'a [Group],
    offsets: Turns<Offsets>,
    writer: Turns<Option<ShardWriter>>,
}

pub(super) fn file_name(order: usize, shard: usize) -> String {
    format!("{order}-{shard}.parquet")
}

/// Writes the jobs' shards, and returns a journal entry for each job. `is_last` means that the
/// attempt has no more jobs.
pub(super) fn write(
    context: &Context,
    stint: &Stint,
    rows: &Rows,
    jobs: &[Job],
    is_last: bool,
) -> Result<Vec<Place>> {
    let pieces = jobs.iter().map(|Job { order, layout, .. }| {
        let spilled = rows.open(order, layout)?;
        let shards = Mutex::new(vec![Default::default(); order.shards.len()]);
        Ok(Piece { order, spilled, shards, entry: Mutex::default() })
    });
    let pieces = pieces.collect::<Result<Vec<_>>>()?;
    let shards = Vec::from_iter(jobs.iter().zip(&pieces).flat_map(|(job, piece)| {
        piece.spilled.layout.shards.iter().enumerate().map(move |(number, shard)| Shard {
            piece,
            number,
            name: file_name(job.number, number),
            groups: &shard.groups,
            offsets: Turns::new(rows.form.schema.first_offsets()),
            writer: Turns::new(None),
        })
    }));
    let tasks =
        Vec::from_iter(shards.iter().flat_map(|s| (0..s.groups.len()).map(move |i| (s, i))));
    let is_needed = context.is_kept() || !is_last;
    let unread = AtomicUsize::new(tasks.len() + usize::from(is_needed));
    let writer = Writer { context, stint, rows, unread };
    pieces
        .iter()
        .filter(|p| p.order.shards.is_empty())
        .try_for_each(|p| writer.enter(p, vec![]))?;
    let abandon = || {
        for shard in &shards {
            shard.offsets.abandon();
            shard.writer.abandon();
        }
    };
    share_out(context.threads, tasks.len(), abandon, |task, cells| {
        writer.write_group(tasks[task].0, tasks[task].1, cells)
    })?;
    Ok(pieces.iter().filter_map(|piece| lock(&piece.entry).take()).collect())
}

impl Writer<'_> {
    /// Returns false if another thread has failed.
    fn write_group(&self, shard: &Shard, number: usize, cells: &mut Vec<Cells>) -> Result<bool> {
        let (piece, group) = (shard.piece, &shard.groups[number]);
        let (folder, schema) = (&self.stint.folder, &self.rows.form.schema);
        let tokens = self.rows.load(&piece.spilled, shard.number, group, cells)?;
        self.unread.fetch_sub(1, Release);
        lock(&piece.shards)[shard.number].1 += tokens;
        let Some(starts) = shard.offsets.take(number, |offsets| offsets.advance(cells)) else {
            return Ok(false);
        };
        let encoded = schema.encode(group.rows, cells, &starts);
        let encoded = encoded.cannot("write", &folder.join(&shard.name))?;
        let appended = shard.writer.take(number, |slot| -> Result<_> {
            let mut writer = match slot.take() {
                Some(writer) => writer,
                None if number == 0 => ShardWriter::create(folder, &shard.name, schema)?,
                // The previous turn failed, and its thread reports the error.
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
        self.context.meter.advance(piece.spilled.share_of(group))?;
        Ok(true)
    }

    fn close(&self, shard: &Shard, writer: ShardWriter) -> Result<()> {
        if self.unread.load(Acquire) == 0 {
            // Frees the spill while the shard is still being flushed to disk.
            self.stint.spill.release();
        }
        let file = writer.finish()?;
        let mut shards = lock(&shard.piece.shards);
        shards[shard.number].0 = Some(file);
        if shards.iter().rev().any(|(file, _)| file.is_none()) {
            return Ok(());
        }
        let shards = shards.drain(..).filter_map(|(file, counts)| Some((file?, counts)));
        self.enter(shard.piece, shards.collect())
    }

    fn enter(&self, piece: &Piece, shards: Vec<(File, Counts)>) -> Result<()> {
        let encoded = Encoded { piece: piece.order.piece.key, order: piece.order.key, shards };
        *lock(&piece.entry) = Some(self.stint.journal.store(&Entry::Encoded(encoded))?);
        self.context.check_inputs(&piece.order.piece)
    }
}
