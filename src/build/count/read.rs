//! Reads pieces on all threads. Read groups run in parallel, and so do the blocks of one read
//! group. The thread that finishes a piece records it in the journal.

use std::collections::BTreeMap;
use std::io;
use std::ops::Range;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{AcqRel, Relaxed};
use std::sync::{Mutex, PoisonError, RwLock};

use super::lexicons::{Lexicons, Own};
use super::summarize::{CountedBlock, CountedLot, summarize};
use crate::Result;
use crate::build::layout::Block;
use crate::build::plan::Piece;
use crate::build::stint::{Counted, Entry, Stint};
use crate::build::{Context, Stage, rejected};
use crate::cells::Cells;
use crate::input::Part;
use crate::memory::{Backlog, lock};
use crate::shelf::Place;
use crate::source::{Batch, Share, Tally, Work};

/// A piece's journal entry, and whether the piece was valid. `None` if an earlier piece failed or
/// the build was cancelled.
type Outcome = Option<Result<(Place, bool)>>;

pub(super) fn read(
    context: &Context,
    stint: &Stint,
    pieces: &[&Piece],
    lexicons: &Lexicons,
) -> Vec<Outcome> {
    context.meter.start(Stage::Count, pieces.iter().map(|piece| piece.bytes()).sum());
    let (mut lots, mut open) = (Vec::new(), Vec::new());
    for (number, &piece) in pieces.iter().enumerate() {
        let first = lots.len();
        lots.extend(piece.lots().map(|parts| Lot {
            parts,
            piece: number,
            result: Mutex::default(),
        }));
        open.push(Open {
            piece,
            lots: first..lots.len(),
            pending: AtomicUsize::new(lots.len() - first),
            own: RwLock::new(Own::new(context)),
            outcome: Mutex::default(),
        });
    }
    let reader = Reader {
        context,
        stint,
        lexicons,
        lots,
        pieces: open,
        counted: context.counted_splits(),
        shares: Share::all(context.options, context.splits),
        backlog: Backlog::new(context.threads.current_num_threads(), 3),
        first_failure: AtomicUsize::new(usize::MAX),
    };
    let next = AtomicUsize::new(0);
    context.threads.scope(|scope| {
        for _ in 0..context.threads.current_num_threads() {
            scope.spawn(|scope| {
                let numbers = std::iter::repeat_with(|| next.fetch_add(1, Relaxed));
                for lot in numbers.take_while(|&lot| lot < reader.lots.len()) {
                    if !reader.is_moot(lot) {
                        reader.read(lot, scope);
                    }
                    reader.tick_off(lot);
                }
            });
        }
    });
    reader.pieces.iter().map(|open| lock(&open.outcome).take()).collect()
}

struct Reader<'a> {
    context: &'a Context<'a>,
    stint: &'a Stint,
    lexicons: &'a Lexicons<'a>,
    lots: Vec<Lot<'a>>,
    pieces: Vec<Open<'a>>,
    /// For each split, whether its words count towards the vocabulary.
    counted: Vec<bool>,
    shares: Vec<Vec<Share>>,
    backlog: Backlog,
    /// The index of the first read group that failed. Earlier groups still finish, so that with any
    /// number of threads the reported error is the first in the input, and its line is known.
    first_failure: AtomicUsize,
}

struct Lot<'a> {
    parts: &'a [Part],
    piece: usize,
    result: Mutex<CountedLot>,
}

struct Open<'a> {
    piece: &'a Piece,
    lots: Range<usize>,
    /// The number of unread read groups plus unparsed blocks.
    pending: AtomicUsize,
    /// The piece's own counters. The lock is uncontended: it is written only when nothing is
    /// pending.
    own: RwLock<Own>,
    outcome: Mutex<Outcome>,
}

impl Reader<'_> {
    fn is_moot(&self, lot: usize) -> bool {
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
                false => self.backlog.hand_over(scope, move || self.parse(lot, number, work)),
            }
            if self.is_moot(lot) || meter.check().is_err() {
                Err(io::Error::other("an earlier record failed, or the build is to stop"))
            } else {
                Ok(())
            }
        };
        let parts = source.read(self.context.files(), parts, &|n| meter.advance(n), &mut emit);
        if parts.last().is_some_and(Result::is_err) {
            self.first_failure.fetch_min(lot, Relaxed);
        }
        lock(result).parts = parts;
    }

    fn parse(&self, lot: usize, number: usize, work: Work) {
        let Open { piece, own, .. } = &self.pieces[self.lots[lot].piece];
        let (counted, shares) = (self.counted[piece.split], &self.shares[piece.split]);
        let own = own.read().unwrap_or_else(PoisonError::into_inner);
        let parsed = self.lexicons.parse(work, &own, counted, shares);
        drop(own);
        let result = parsed.and_then(|(batch, generation)| self.spill(batch, generation));
        let is_sound = |block: &CountedBlock| {
            let mut faults = block.tallies.iter().flat_map(|tally| &tally.rejected);
            faults.all(|(_, fault)| self.context.skips(fault))
        };
        if !result.as_ref().is_ok_and(is_sound) {
            self.first_failure.fetch_min(lot, Relaxed);
        }
        lock(&self.lots[lot].result).blocks.push((number, result));
        self.tick_off(lot);
    }

    fn spill(&self, batch: Batch, generation: usize) -> Result<CountedBlock> {
        let Batch { columns, lines, mut tallies, bytes, weight, dropped, held, findings } = batch;
        let rows = tallies.iter().map(|tally| tally.rows as usize).sum::<usize>();
        let (spill, lines) = (&self.stint.spill, Cells::int32(lines.into_iter().map(|n| n as i32)));
        Ok(CountedBlock {
            bytes,
            weight: columns.iter().map(Cells::weight).fold(rows.max(weight), usize::max),
            block: Block {
                generation,
                columns: columns.iter().map(|cells| spill.put(cells)).collect::<Result<_>>()?,
                lines: spill.put(&lines)?,
            },
            rejected: self.store_rejected(&mut tallies)?,
            tallies,
            dropped,
            findings,
            held: held
                .into_iter()
                .map(|held| self.spill(held, generation))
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
            let fatal = all.iter().find(|(_, fault)| !self.context.skips(fault));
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
    fn tick_off(&self, lot: usize) {
        let open = &self.pieces[self.lots[lot].piece];
        if open.pending.fetch_sub(1, AcqRel) > 1 {
            return;
        }
        let lots = self.lots[open.lots.clone()].iter();
        let lots = Vec::from_iter(lots.map(|lot| std::mem::take(&mut *lock(&lot.result))));
        let own = std::mem::take(&mut *open.own.write().unwrap_or_else(PoisonError::into_inner));
        // An earlier failure or a cancellation may have cut this piece's reading short.
        if self.first_failure.load(Relaxed) < open.lots.start || self.context.meter.check().is_err()
        {
            return;
        }
        let outcome = self.enter(open.piece, lots, own);
        let outcome =
            outcome.and_then(|entry| self.context.check_inputs(open.piece).map(|()| entry));
        if outcome.is_err() {
            self.first_failure.fetch_min(open.lots.end - 1, Relaxed);
        }
        *lock(&open.outcome) = Some(outcome);
    }

    fn enter(&self, piece: &Piece, lots: Vec<CountedLot>, own: Own) -> Result<(Place, bool)> {
        let (mut summary, mut layout) = summarize(self.context, piece, lots)?;
        (summary.ids, summary.tags) = own.finish();
        layout.tags = summary.tags.clone();
        layout.words_end = self.lexicons.generations.note_all()?;
        summary.hide_paths(self.context, piece);
        let is_sound = summary.failure.is_none();
        let counted = Counted {
            piece: piece.key,
            marks: piece.marks(self.context),
            layout: Some(self.stint.layouts.store(&layout)?.at),
            summary,
        };
        Ok((self.stint.journal.store(&Entry::Counted(counted.into()))?, is_sound))
    }
}
