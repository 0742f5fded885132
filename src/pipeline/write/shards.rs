//! Writes the shards of some pieces.
//!
//! Threads take row groups in order. Each waits for its turn twice: to learn the group's offsets,
//! and to append it. So a thread holds only one row group, however slow the disk is.

use std::path::Path;
use std::sync::Mutex;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, Release};

use shardc_reader::format::manifest::{Counts, File};

use super::WriteTask;
use super::record::record_in_bucket;
use super::row_groups::{RowGroupLoader, SpilledPiece};
use crate::columns::ColumnBuffer;
use crate::error::{IoContext, Result};
use crate::parquet::{Offsets, Prefix, ShardWriter};
use crate::pipeline::attempt::{AttemptDir, JournalEntry, RowGroupLayout, WrittenPiece};
use crate::pipeline::context::Context;
use crate::storage::log::LogPosition;
use crate::storage::url::is_url;
use crate::util::{Sequencer, for_each_in_order, interleave, lock};

pub(super) struct WriteJob<'a> {
    /// The task's index, which is unique within the attempt.
    pub number: usize,
    pub write_task: &'a WriteTask,
    pub layout: LogPosition,
}

struct PieceWriter<'a> {
    context: &'a Context<'a>,
    attempt: &'a AttemptDir,
    loader: &'a RowGroupLoader<'a>,
    /// The number of row groups still to be read from the spill, plus one if the spill is needed
    /// afterwards.
    unread_groups: AtomicUsize,
}

struct PieceState<'a> {
    write_task: &'a WriteTask,
    spilled: SpilledPiece<'a>,
    /// Each shard's file, once it is finished, and its token counts.
    shards: Mutex<Vec<(Option<File>, Counts)>>,
    entry: Mutex<Option<LogPosition>>,
}

struct ShardState<'a> {
    piece: &'a PieceState<'a>,
    /// The shard's index in its piece.
    number: usize,
    name: String,
    groups: &'a [RowGroupLayout],
    prefix: Option<&'a Prefix>,
    offsets: Sequencer<Offsets>,
    writer: Sequencer<Option<ShardWriter>>,
}

pub(super) fn file_name(write_task: usize, shard: usize) -> String {
    format!("{write_task}-{shard}.parquet")
}

/// Writes the jobs' shards, and returns a journal entry for each job. `is_last` means that the
/// attempt has no more jobs.
pub(super) fn write(
    context: &Context,
    attempt: &AttemptDir,
    loader: &RowGroupLoader,
    jobs: &[WriteJob],
    is_last: bool,
) -> Result<Vec<LogPosition>> {
    let pieces = jobs.iter().map(|WriteJob { write_task, layout, .. }| {
        let spilled = loader.open(write_task, layout)?;
        let shards = Mutex::new(vec![Default::default(); write_task.shards.len()]);
        Ok(PieceState { write_task, spilled, shards, entry: Mutex::default() })
    });
    let pieces = pieces.collect::<Result<Vec<_>>>()?;
    let shards = Vec::from_iter(jobs.iter().zip(&pieces).flat_map(|(job, piece)| {
        piece.spilled.layout.shards.iter().enumerate().map(move |(number, shard)| ShardState {
            piece,
            number,
            name: match context.uploads_shards() {
                true => job.write_task.paths[number].clone(),
                false => file_name(job.number, number),
            },
            groups: &shard.groups,
            prefix: shard.prefix.as_ref(),
            offsets: Sequencer::new(loader.shard_schema.schema.initial_offsets()),
            writer: Sequencer::new(None),
        })
    }));
    let groups =
        shards.iter().map(|shard| (0..shard.groups.len()).map(move |group| (shard, group)));
    // Shards that are far apart need different recoders, of which few are kept.
    let at_once = if loader.has_recoders_on_disk() { 1 } else { context.files_at_once() };
    let tasks = interleave(groups, at_once);
    let is_needed = context.keeps_checkpoint() || !is_last;
    let unread_groups = AtomicUsize::new(tasks.len() + usize::from(is_needed));
    let writer = PieceWriter { context, attempt, loader, unread_groups };
    pieces
        .iter()
        .filter(|p| p.write_task.shards.is_empty())
        .try_for_each(|p| writer.record_piece(p, vec![]))?;
    let abandon = || {
        for shard in &shards {
            shard.offsets.abandon();
            shard.writer.abandon();
        }
    };
    for_each_in_order(context.threads, tasks.len(), abandon, |task, buffers| {
        writer.write_group(tasks[task].0, tasks[task].1, buffers)
    })?;
    Ok(pieces.iter().filter_map(|piece| lock(&piece.entry).take()).collect())
}

impl PieceWriter<'_> {
    /// Returns the folder that the shards are written to.
    fn folder(&self) -> &Path {
        if self.context.uploads_shards() { self.context.rows_dir } else { &self.attempt.folder }
    }

    /// Returns false if another thread has failed.
    fn write_group(
        &self,
        shard: &ShardState,
        number: usize,
        buffers: &mut Vec<ColumnBuffer>,
    ) -> Result<bool> {
        let piece = shard.piece;
        let group = &shard.groups[number];
        let folder = self.folder();
        let schema = &self.loader.shard_schema.schema;
        let tokens = self.loader.load(&piece.spilled, shard.number, group, buffers)?;
        self.unread_groups.fetch_sub(1, Release);
        lock(&piece.shards)[shard.number].1 += tokens;
        let Some(starts) = shard.offsets.run_in_turn(number, |offsets| offsets.advance(buffers))
        else {
            return Ok(false);
        };
        let encoded = match shard.prefix {
            Some(_) => schema.encode_without_ids(group.rows, buffers, &starts),
            None => schema.encode(group.rows, buffers, &starts),
        };
        let encoded = encoded.io_context("write", &folder.join(&shard.name))?;
        let appended = shard.writer.run_in_turn(number, |slot| -> Result<_> {
            let mut writer = match slot.take() {
                Some(writer) => writer,
                None if number == 0 => self.open(shard)?,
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
        self.context.progress.advance(piece.spilled.input_bytes_of(group))?;
        Ok(true)
    }

    /// Starts the shard's file. A prefix that another attempt wrote is copied, as that attempt's files
    /// may be in use. So is any prefix of a shard that is uploaded.
    fn open(&self, shard: &ShardState) -> Result<ShardWriter> {
        let (folder, schema) = (self.folder(), &self.loader.shard_schema.schema);
        let Some(prefix) = shard.prefix else {
            return ShardWriter::create(folder, &shard.name, schema);
        };
        let scanned_in = shard.piece.spilled.attempt;
        let hasher =
            (scanned_in == folder).then(|| lock(&self.attempt.prefixes).remove(&prefix.name));
        match hasher.flatten() {
            Some(hasher) => ShardWriter::reopen(folder, prefix, hasher, schema),
            None => ShardWriter::copy(folder, &shard.name, (scanned_in, prefix), schema),
        }
    }

    fn close(&self, shard: &ShardState, writer: ShardWriter) -> Result<()> {
        if self.unread_groups.load(Acquire) == 0 {
            // Frees the spill while the shard is still being flushed to disk.
            self.attempt.spill.truncate();
        }
        if self.context.uploads_shards() {
            // An object in the output must have the bytes that its claim stands for.
            self.context.check_inputs_unchanged(&shard.piece.write_task.piece)?;
            self.context.check_claim()?;
        }
        let file = writer.finish()?;
        let mut shards = lock(&shard.piece.shards);
        shards[shard.number].0 = Some(file);
        if shards.iter().rev().any(|(file, _)| file.is_none()) {
            return Ok(());
        }
        let shards = shards.drain(..).filter_map(|(file, counts)| Some((file?, counts)));
        self.record_piece(shard.piece, shards.collect())
    }

    fn record_piece(&self, piece: &PieceState, shards: Vec<(File, Counts)>) -> Result<()> {
        let written = WrittenPiece {
            piece_key: piece.write_task.piece.key,
            task_key: piece.write_task.key,
            shards,
        };
        let entry = self.attempt.journal.append(&JournalEntry::Written(written.clone()))?;
        *lock(&piece.entry) = Some(entry);
        let Context { attempts_dir, .. } = self.context;
        if self.context.uploads_shards() && self.context.keeps_checkpoint() && !is_url(attempts_dir)
        {
            record_in_bucket(self.context, piece.write_task, written)?;
        }
        self.context.check_inputs_unchanged(&piece.write_task.piece)
    }
}
