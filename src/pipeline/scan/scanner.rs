//! Reads pieces on all threads. Read groups run in parallel, and so do the blocks of one read
//! group. The thread that finishes a piece records it in the journal.

use std::collections::BTreeMap;
use std::io;
use std::ops::Range;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{AcqRel, Relaxed};
use std::sync::{Mutex, PoisonError, RwLock};

use shardc_reader::format::manifest::Counts;

use super::counters::{PieceCounters, SharedCounters};
use super::final_ids::IdWriter;
use super::summarize::{Scanned, ScannedBlock, Summarizer};
use crate::columns::ColumnBuffer;
use crate::error::Result;
use crate::formats::Part;
use crate::pipeline::attempt::{AttemptDir, JournalEntry, ScannedPiece, SpilledBlock};
use crate::pipeline::context::Context;
use crate::pipeline::plan::Piece;
use crate::pipeline::rejected;
use crate::progress::Stage;
use crate::sources::{Holdout, ParseJob, RowBatch, SegmentCounts};
use crate::storage::log::LogPosition;
use crate::util::{Backlog, interleave, lock};

/// A piece's journal entry, and whether the piece was valid. `None` if an earlier piece failed or
/// the build was cancelled.
type PieceResult = Option<Result<(LogPosition, bool)>>;

pub(super) fn read(
    context: &Context,
    attempt: &AttemptDir,
    pieces: &[&Piece],
    counters: &SharedCounters,
) -> Vec<PieceResult> {
    context.progress.start(Stage::Count, pieces.iter().map(|piece| piece.bytes()).sum());
    let mut read_groups = Vec::new();
    let mut open = Vec::new();
    for (number, &piece) in pieces.iter().enumerate() {
        let first = read_groups.len();
        read_groups.extend(piece.read_groups().map(|parts| ReadGroup { parts, piece: number }));
        open.push(PieceState {
            piece,
            read_groups: first..read_groups.len(),
            pending: AtomicUsize::new(read_groups.len() - first),
            piece_counters: RwLock::new(PieceCounters::new(context)),
            summarizer: Mutex::new(Some(Summarizer::new(context, piece))),
            outcome: Mutex::default(),
        });
    }
    let id_writer = IdWriter::new(context, attempt);
    let tasks = match id_writer {
        Some(_) => tasks_in_file_order(context, &open, &read_groups),
        None => (0..read_groups.len()).map(|group| group..group + 1).collect(),
    };
    let scanner = Scanner {
        id_writer,
        context,
        attempt,
        counters,
        read_groups,
        pieces: open,
        counted_splits: context.counted_splits(),
        holdouts: Holdout::per_split(context.config, context.splits),
        first_failure: AtomicUsize::new(usize::MAX),
    };
    let backlog = Backlog::new(context.threads.current_num_threads(), 3);
    let next = AtomicUsize::new(0);
    context.threads.scope(|scope| {
        for _ in 0..context.threads.current_num_threads() {
            scope.spawn(|scope| {
                let tasks = std::iter::from_fn(|| tasks.get(next.fetch_add(1, Relaxed)).cloned());
                for read_group in tasks.flatten() {
                    if !scanner.is_cancelled(read_group) {
                        scanner.read(read_group, &backlog, scope);
                    }
                    scanner.finish_work(read_group);
                }
            });
        }
    });
    scanner.pieces.iter().map(|open| lock(&open.outcome).take()).collect()
}

/// Divides the read groups into runs for one thread to read, when ids go straight to their shards.
///
/// Ids that are made before their turn must wait, and too many of them are spilled. So the thread
/// that reads a large file also reads the next one, while other threads parse its blocks, unless
/// those threads would lack work.
fn tasks_in_file_order(
    context: &Context,
    pieces: &[PieceState],
    read_groups: &[ReadGroup],
) -> Vec<Range<usize>> {
    const LARGE: u64 = 4 << 20;
    let has_enough_readers = pieces.len() >= context.files_at_once();
    let keeps_reader = |group: &ReadGroup| {
        let is_slow = |name: &str| name.ends_with("bz2") || name.ends_with("xz");
        let large = group.parts.iter().find(|part| part.range.end - part.range.start > LARGE);
        has_enough_readers
            && large.is_some_and(|part| !is_slow(&context.inputs[part.input].origin.name))
    };
    let runs = pieces.iter().map(|piece| {
        let mut end = piece.read_groups.start;
        read_groups[piece.read_groups.clone()].split_inclusive(|group| !keeps_reader(group)).map(
            move |run| {
                end += run.len();
                end - run.len()..end
            },
        )
    });
    interleave(runs, context.files_at_once())
}

struct Scanner<'a> {
    context: &'a Context<'a>,
    attempt: &'a AttemptDir,
    counters: &'a SharedCounters<'a>,
    id_writer: Option<IdWriter<'a>>,
    read_groups: Vec<ReadGroup<'a>>,
    pieces: Vec<PieceState<'a>>,
    /// For each split, whether its words count towards the vocabulary.
    counted_splits: Vec<bool>,
    holdouts: Vec<Vec<Holdout>>,
    /// The index of the first read group that failed. Earlier groups still finish, so that with any
    /// number of threads the reported error is the first in the input, and its line is known.
    first_failure: AtomicUsize,
}

struct ReadGroup<'a> {
    parts: &'a [Part],
    piece: usize,
}

struct PieceState<'a> {
    piece: &'a Piece,
    read_groups: Range<usize>,
    /// The number of unread read groups plus unparsed blocks.
    pending: AtomicUsize,
    /// The piece's own counters. The lock is uncontended: it is written only when nothing is
    /// pending.
    piece_counters: RwLock<PieceCounters>,
    /// `None` once the piece is finished.
    summarizer: Mutex<Option<Summarizer<'a>>>,
    outcome: Mutex<PieceResult>,
}

impl Scanner<'_> {
    fn is_cancelled(&self, read_group: usize) -> bool {
        self.first_failure.load(Relaxed) <= read_group
    }

    fn read<'s, 'b>(
        &'s self,
        read_group: usize,
        backlog: &'b Backlog<'s>,
        scope: &rayon::Scope<'b>,
    ) {
        let Context { source, progress, .. } = self.context;
        let ReadGroup { parts, piece } = &self.read_groups[read_group];
        let mut blocks = 0;
        let mut emit = |job: ParseJob<'s>| {
            let number = blocks;
            blocks += 1;
            self.pieces[*piece].pending.fetch_add(1, Relaxed);
            if job.is_huge() {
                self.parse(read_group, number, job)
            } else {
                backlog.push(scope, move || self.parse(read_group, number, job))
            }
            if self.is_cancelled(read_group) || progress.check_cancelled().is_err() {
                Err(io::Error::other("an earlier record failed, or the build is to stop"))
            } else {
                Ok(())
            }
        };
        let parts =
            source.read(self.context.source_inputs(), parts, &|n| progress.advance(n), &mut emit);
        if parts.last().is_some_and(Result::is_err) {
            self.first_failure.fetch_min(read_group, Relaxed);
        }
        self.summarize(read_group, blocks, Scanned::End(parts));
    }

    /// Hands item `number` of a read group to its piece, and writes the ids that this completes.
    fn summarize(&self, read_group: usize, number: usize, scanned: Scanned) {
        let piece = &self.pieces[self.read_groups[read_group].piece];
        let complete = lock(&piece.summarizer).as_mut().map(|summarizer| {
            summarizer.add(read_group - piece.read_groups.start, number, scanned);
            std::mem::take(&mut summarizer.ids.complete)
        });
        if let Some((writer, groups)) = self.id_writer.as_ref().zip(complete)
            && let Err(error) = writer.write(groups)
        {
            lock(&piece.summarizer).as_mut().expect("this work is pending").fail(error);
            self.first_failure.fetch_min(read_group, Relaxed);
        }
    }

    fn parse(&self, read_group: usize, number: usize, job: ParseJob) {
        let PieceState { piece, piece_counters, .. } =
            &self.pieces[self.read_groups[read_group].piece];
        let counted = self.counted_splits[piece.split];
        let holdouts = &self.holdouts[piece.split];
        let piece_counters = piece_counters.read().unwrap_or_else(PoisonError::into_inner);
        let parsed = self.counters.parse(job, &piece_counters, counted, holdouts);
        drop(piece_counters);
        let result = parsed.and_then(|(batch, generation)| self.spill(batch, generation));
        let is_valid = |block: &ScannedBlock| {
            let mut errors =
                block.segment_counts.iter().flat_map(|segment_count| &segment_count.rejected);
            errors.all(|(_, error)| self.context.skips_record(error))
        };
        if !result.as_ref().is_ok_and(is_valid) {
            self.first_failure.fetch_min(read_group, Relaxed);
        }
        self.summarize(read_group, number, Scanned::Block(result.map(Box::new)));
        self.finish_work(read_group);
    }

    fn spill(&self, batch: RowBatch, generation: usize) -> Result<ScannedBlock> {
        let RowBatch {
            mut columns,
            lines,
            mut segment_counts,
            bytes,
            min_group_values,
            dropped,
            holdout_rows,
            stats,
        } = batch;
        let rows =
            segment_counts.iter().map(|segment_count| segment_count.rows as usize).sum::<usize>();
        let spill = &self.attempt.spill;
        let lines = ColumnBuffer::int32(lines.into_iter().map(|n| n as i32));
        let weight =
            columns.iter().map(ColumnBuffer::weight).fold(rows.max(min_group_values), usize::max);
        let held =
            self.id_writer.as_ref().map(|writer| writer.hold(&mut columns[0])).transpose()?;
        let (ids, tokens) = held.unzip();
        Ok(ScannedBlock {
            bytes,
            weight,
            ids,
            block: SpilledBlock {
                generation,
                columns: columns
                    .iter()
                    .map(|buffer| spill.append(buffer))
                    .collect::<Result<_>>()?,
                lines: spill.append(&lines)?,
            },
            rejected: self.store_rejected(&mut segment_counts)?,
            segment_counts,
            tokens: Counts { dropped, ..tokens.unwrap_or_default() },
            stats,
            holdout_blocks: holdout_rows
                .into_iter()
                .map(|holdout_rows| self.spill(holdout_rows, generation))
                .collect::<Result<_>>()?,
        })
    }

    /// Moves a block's rejected records to the journal. Returns [`ScannedBlock::rejected`], and
    /// leaves only the first and the first fatal record of each segment in memory.
    fn store_rejected(
        &self,
        segment_counts: &mut [SegmentCounts],
    ) -> Result<BTreeMap<usize, (u64, u64)>> {
        let mut stored = BTreeMap::new();
        for (number, segment_count) in
            segment_counts.iter_mut().enumerate().filter(|(_, t)| !t.rejected.is_empty())
        {
            let all = std::mem::take(&mut segment_count.rejected);
            let fatal = all.iter().find(|(_, error)| !self.context.skips_record(error));
            if fatal.is_none() {
                stored.insert(
                    number,
                    (all.len() as u64, rejected::store(&all, &self.attempt.journal)?),
                );
            }
            segment_count.rejected = all.first().into_iter().chain(fatal).cloned().collect();
        }
        Ok(stored)
    }

    /// Marks a read group as read, or one of its blocks as parsed. Records the piece if that was
    /// its last pending work.
    fn finish_work(&self, read_group: usize) {
        let open = &self.pieces[self.read_groups[read_group].piece];
        if open.pending.fetch_sub(1, AcqRel) > 1 {
            return;
        }
        let summarizer = lock(&open.summarizer).take().expect("a piece is finished once");
        let piece_counters = std::mem::take(
            &mut *open.piece_counters.write().unwrap_or_else(PoisonError::into_inner),
        );
        // An earlier failure or a cancellation may have cut this piece's reading short.
        if self.first_failure.load(Relaxed) < open.read_groups.start
            || self.context.progress.check_cancelled().is_err()
        {
            return;
        }
        let outcome = self.record_piece(open.piece, summarizer, piece_counters);
        let outcome = outcome
            .and_then(|entry| self.context.check_inputs_unchanged(open.piece).map(|()| entry));
        if outcome.is_err() {
            self.first_failure.fetch_min(open.read_groups.end - 1, Relaxed);
        }
        *lock(&open.outcome) = Some(outcome);
    }

    fn record_piece(
        &self,
        piece: &Piece,
        summarizer: Summarizer,
        piece_counters: PieceCounters,
    ) -> Result<(LogPosition, bool)> {
        let (mut summary, mut layout) = summarizer.finish(self.id_writer.as_ref())?;
        (summary.id_counts, summary.tags) = piece_counters.finish();
        layout.tags = summary.tags.clone();
        layout.words_end = self.counters.generations.log_new_words()?;
        summary.hide_paths(self.context, piece);
        let is_valid = summary.failure.is_none();
        let scanned = ScannedPiece {
            piece_key: piece.key,
            version_tags: piece.version_tags(self.context),
            layout_offset: Some(self.attempt.layouts.append(&layout)?.offset),
            summary,
        };
        Ok((self.attempt.journal.append(&JournalEntry::Scanned(scanned.into()))?, is_valid))
    }
}
