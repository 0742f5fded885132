//! Reads pieces on all threads. Read groups run in parallel, and so do the blocks of one read
//! group. The thread that finishes a piece records it in the journal.

use std::collections::BTreeMap;
use std::io;
use std::ops::Range;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{AcqRel, Relaxed};
use std::sync::{Mutex, PoisonError, RwLock};

use super::lexicons::{PieceCounters, SharedCounters};
use super::summarize::{ScannedBlock, ScannedReadGroup, summarize};
use crate::Result;
use crate::build::layout::SpilledBlock;
use crate::build::plan::Piece;
use crate::build::stint::{JournalEntry, ScannedPiece, Stint};
use crate::build::{Context, Stage, rejected};
use crate::cells::Cells;
use crate::input::Part;
use crate::memory::{Backlog, lock};
use crate::shelf::Place;
use crate::source::{Batch, Share, Tally, Work};

/// A piece's journal entry, and whether the piece was valid. `None` if an earlier piece failed or
/// the build was cancelled.
type PieceResult = Option<Result<(Place, bool)>>;

pub(super) fn read(
    context: &Context,
    stint: &Stint,
    pieces: &[&Piece],
    lexicons: &SharedCounters,
) -> Vec<PieceResult> {
    context.meter.start(Stage::Count, pieces.iter().map(|piece| piece.bytes()).sum());
    let (mut lots, mut open) = (Vec::new(), Vec::new());
    for (number, &piece) in pieces.iter().enumerate() {
        let first = lots.len();
        lots.extend(piece.lots().map(|parts| Lot {
            parts,
            piece: number,
            result: Mutex::default(),
        }));
        open.push(PieceState {
            piece,
            lots: first..lots.len(),
            pending: AtomicUsize::new(lots.len() - first),
            piece_counters: RwLock::new(PieceCounters::new(context)),
            outcome: Mutex::default(),
        });
    }
    let scanner = Scanner {
        context,
        stint,
        lexicons,
        lots,
        pieces: open,
        counted_splits: context.counted_splits(),
        holdouts: Share::per_split(context.options, context.splits),
        backlog: Backlog::new(context.threads.current_num_threads(), 3),
        first_failure: AtomicUsize::new(usize::MAX),
    };
    let next = AtomicUsize::new(0);
    context.threads.scope(|scope| {
        for _ in 0..context.threads.current_num_threads() {
            scope.spawn(|scope| {
                let numbers = std::iter::repeat_with(|| next.fetch_add(1, Relaxed));
                for lot in numbers.take_while(|&lot| lot < scanner.lots.len()) {
                    if !scanner.is_cancelled(lot) {
                        scanner.read(lot, scope);
                    }
                    scanner.finish_work(lot);
                }
            });
        }
    });
    scanner.pieces.iter().map(|open| lock(&open.outcome).take()).collect()
}

struct Scanner<'a> {
    context: &'a Context<'a>,
    stint: &'a Stint,
    lexicons: &'a SharedCounters<'a>,
    lots: Vec<Lot<'a>>,
    pieces: Vec<PieceState<'a>>,
    /// For each split, whether its words count towards the vocabulary.
    counted_splits: Vec<bool>,
    holdouts: Vec<Vec<Share>>,
    backlog: Backlog,
    /// The index of the first read group that failed. Earlier groups still finish, so that with any
    /// number of threads the reported error is the first in the input, and its line is known.
    first_failure: AtomicUsize,
}

struct Lot<'a> {
    parts: &'a [Part],
    piece: usize,
    result: Mutex<ScannedReadGroup>,
}

struct PieceState<'a> {
    piece: &'a Piece,
    lots: Range<usize>,
    /// The number of unread read groups plus unparsed blocks.
    pending: AtomicUsize,
    /// The piece's own counters. The lock is uncontended: it is written only when nothing is
    /// pending.
    piece_counters: RwLock<PieceCounters>,
    outcome: Mutex<PieceResult>,
}

impl Scanner<'_> {
    fn is_cancelled(&self, lot: usize) -> bool {
        self.first_failure.load(Relaxed) <= lot
    }

    fn read<'s>(&'s self, lot: usize, scope: &rayon::Scope<'s>) {
        let Context { source, meter, .. } = self.context;
        let (Lot { parts, piece, result }, mut blocks) = (&self.lots[lot], 0);
        let mut emit = |work: Work<'s>| {
            let number = blocks;
            blocks += 1;
            self.pieces[*piece].pending.fetch_add(1, Relaxed);
            match work.is_huge() {
                true => self.parse(lot, number, work),
                false => self.backlog.spawn_or_run(scope, move || self.parse(lot, number, work)),
            }
            if self.is_cancelled(lot) || meter.check_cancelled().is_err() {
                Err(io::Error::other("an earlier record failed, or the build is to stop"))
            } else {
                Ok(())
            }
        };
        let parts =
            source.read(self.context.source_inputs(), parts, &|n| meter.advance(n), &mut emit);
        if parts.last().is_some_and(Result::is_err) {
            self.first_failure.fetch_min(lot, Relaxed);
        }
        lock(result).parts = parts;
    }

    fn parse(&self, lot: usize, number: usize, work: Work) {
        let PieceState { piece, piece_counters, .. } = &self.pieces[self.lots[lot].piece];
        let (counted, holdouts) = (self.counted_splits[piece.split], &self.holdouts[piece.split]);
        let piece_counters = piece_counters.read().unwrap_or_else(PoisonError::into_inner);
        let parsed = self.lexicons.parse(work, &piece_counters, counted, holdouts);
        drop(piece_counters);
        let result = parsed.and_then(|(batch, generation)| self.spill(batch, generation));
        let is_valid = |block: &ScannedBlock| {
            let mut errors = block.tallies.iter().flat_map(|tally| &tally.rejected);
            errors.all(|(_, error)| self.context.skips_record(error))
        };
        if !result.as_ref().is_ok_and(is_valid) {
            self.first_failure.fetch_min(lot, Relaxed);
        }
        lock(&self.lots[lot].result).blocks.push((number, result));
        self.finish_work(lot);
    }

    fn spill(&self, batch: Batch, generation: usize) -> Result<ScannedBlock> {
        let Batch {
            columns,
            lines,
            mut tallies,
            bytes,
            weight,
            dropped,
            held: holdout_rows,
            findings,
        } = batch;
        let rows = tallies.iter().map(|tally| tally.rows as usize).sum::<usize>();
        let (spill, lines) = (&self.stint.spill, Cells::int32(lines.into_iter().map(|n| n as i32)));
        Ok(ScannedBlock {
            bytes,
            weight: columns.iter().map(Cells::weight).fold(rows.max(weight), usize::max),
            block: SpilledBlock {
                generation,
                columns: columns
                    .iter()
                    .map(|buffer| spill.append(buffer))
                    .collect::<Result<_>>()?,
                lines: spill.append(&lines)?,
            },
            rejected: self.store_rejected(&mut tallies)?,
            tallies,
            dropped,
            findings,
            holdout_blocks: holdout_rows
                .into_iter()
                .map(|holdout_rows| self.spill(holdout_rows, generation))
                .collect::<Result<_>>()?,
        })
    }

    /// Moves a block's rejected records to the journal. Returns [`ScannedBlock::rejected`], and
    /// leaves only the first and the first fatal record of each segment in memory.
    fn store_rejected(&self, tallies: &mut [Tally]) -> Result<BTreeMap<usize, (u64, u64)>> {
        let mut stored = BTreeMap::new();
        for (number, tally) in
            tallies.iter_mut().enumerate().filter(|(_, t)| !t.rejected.is_empty())
        {
            let all = std::mem::take(&mut tally.rejected);
            let fatal = all.iter().find(|(_, error)| !self.context.skips_record(error));
            if fatal.is_none() {
                stored.insert(
                    number,
                    (all.len() as u64, rejected::store(&all, &self.stint.journal)?),
                );
            }
            tally.rejected = all.first().into_iter().chain(fatal).cloned().collect();
        }
        Ok(stored)
    }

    /// Marks a read group as read, or one of its blocks as parsed. Records the piece if that was
    /// its last pending work.
    fn finish_work(&self, lot: usize) {
        let open = &self.pieces[self.lots[lot].piece];
        if open.pending.fetch_sub(1, AcqRel) > 1 {
            return;
        }
        let lots = self.lots[open.lots.clone()].iter();
        let lots = Vec::from_iter(lots.map(|lot| std::mem::take(&mut *lock(&lot.result))));
        let piece_counters = std::mem::take(
            &mut *open.piece_counters.write().unwrap_or_else(PoisonError::into_inner),
        );
        // An earlier failure or a cancellation may have cut this piece's reading short.
        if self.first_failure.load(Relaxed) < open.lots.start
            || self.context.meter.check_cancelled().is_err()
        {
            return;
        }
        let outcome = self.record_piece(open.piece, lots, piece_counters);
        let outcome = outcome
            .and_then(|entry| self.context.check_inputs_unchanged(open.piece).map(|()| entry));
        if outcome.is_err() {
            self.first_failure.fetch_min(open.lots.end - 1, Relaxed);
        }
        *lock(&open.outcome) = Some(outcome);
    }

    fn record_piece(
        &self,
        piece: &Piece,
        lots: Vec<ScannedReadGroup>,
        piece_counters: PieceCounters,
    ) -> Result<(Place, bool)> {
        let (mut summary, mut layout) = summarize(self.context, piece, lots)?;
        (summary.id_counts, summary.tags) = piece_counters.finish();
        layout.tags = summary.tags.clone();
        layout.words_end = self.lexicons.generations.log_new_words()?;
        summary.hide_paths(self.context, piece);
        let is_valid = summary.failure.is_none();
        let scanned = ScannedPiece {
            piece_key: piece.key,
            version_tags: piece.version_tags(self.context),
            layout_offset: Some(self.stint.layouts.append(&layout)?.offset),
            summary,
        };
        Ok((self.stint.journal.append(&JournalEntry::Scanned(scanned.into()))?, is_valid))
    }
}
