//! Count: reads each piece once, counts its words, lines and rows, and spills the rows.

use std::io;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::plan::Piece;
use super::spill::{Extent, Spill};
use super::{Context, Stage};
use crate::cells::Cells;
use crate::input::{Digest, Part, PassedOver};
use crate::memory::{Backlog, lock};
use crate::source::{Batch, Reading, Share, Tally, Work};
use crate::vocab::Lexicon;
use crate::{OnError, Result};

/// What counting a lot of parts gave. After a failure it is incomplete, but whole up to the first one.
#[derive(Debug, Default)]
pub(super) struct CountedLot {
    /// With their numbers, in no order.
    pub blocks: Vec<(usize, Result<CountedBlock>)>,
    /// One for each part, or why the reading ended.
    pub parts: Vec<Result<(Digest, PassedOver)>>,
}

#[derive(Debug)]
pub(super) struct CountedBlock {
    pub bytes: usize,
    /// How much of a row group it takes.
    pub weight: usize,
    /// One for each of the source's columns.
    pub columns: Vec<Extent>,
    pub lines: Extent,
    pub tallies: Vec<Tally>,
    /// The rows of each share, and the number of its split.
    pub held: Vec<(usize, CountedBlock)>,
}

/// Lots are read in parallel, and so are the blocks of one lot. Returns those of each piece.
pub(super) fn count(
    context: &Context,
    pieces: &[Piece],
    lexicons: &[Lexicon],
    spill: &Spill,
) -> Vec<Vec<CountedLot>> {
    let parts = pieces.iter().flat_map(|piece| &piece.parts);
    context.meter.start(Stage::Count, parts.map(|part| part.range.end - part.range.start).sum());
    let lots = pieces.iter().flat_map(|piece| piece.lots().map(|lot| (lot, piece.split)));
    let lots: Vec<_> = lots.collect();
    let counter = Counter {
        context,
        lots: &lots,
        counted: context.counted_splits(),
        shares: Share::all(context.options, context.splits),
        lexicons,
        spill,
        results: lots.iter().map(|_| Mutex::default()).collect(),
        backlog: Backlog::new(context.threads.current_num_threads(), 3),
        first_failure: AtomicUsize::new(usize::MAX),
    };
    let next = AtomicUsize::new(0);
    context.threads.scope(|scope| {
        for _ in 0..context.threads.current_num_threads() {
            scope.spawn(|scope| {
                let numbers = std::iter::repeat_with(|| next.fetch_add(1, Relaxed));
                for number in numbers.take_while(|&n| n < lots.len() && !counter.is_moot(n)) {
                    counter.read(number, scope);
                }
            });
        }
    });
    let mut results = counter.results.iter().map(|result| std::mem::take(&mut *lock(result)));
    pieces.iter().map(|piece| results.by_ref().take(piece.lots().count()).collect()).collect()
}

struct Counter<'a> {
    context: &'a Context<'a>,
    /// Each with the number of its split.
    lots: &'a [(&'a [Part], usize)],
    /// By split.
    counted: Vec<bool>,
    shares: Vec<Vec<Share>>,
    lexicons: &'a [Lexicon],
    spill: &'a Spill,
    results: Vec<Mutex<CountedLot>>,
    backlog: Backlog,
    /// Earlier lots are read on, so that the error reported is the input's first on any number of
    /// threads, and its line is known.
    first_failure: AtomicUsize,
}

impl Counter<'_> {
    fn is_moot(&self, lot: usize) -> bool {
        self.first_failure.load(Relaxed) <= lot
    }

    fn read<'s>(&'s self, lot: usize, scope: &rayon::Scope<'s>) {
        let Context { source, meter, .. } = self.context;
        let mut blocks = 0;
        let mut emit = |work: Work<'s>| {
            let number = blocks;
            blocks += 1;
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
        let parts =
            source.read(self.context.files(), self.lots[lot].0, &|n| meter.advance(n), &mut emit);
        if parts.last().is_some_and(Result::is_err) {
            self.first_failure.fetch_min(lot, Relaxed);
        }
        lock(&self.results[lot]).parts = parts;
    }

    fn parse(&self, lot: usize, number: usize, work: Work) {
        let (lexicons, split) = (self.lexicons, self.lots[lot].1);
        let (counted, shares) = (self.counted[split], &self.shares[split][..]);
        let batch = (work.parse)(Reading { lexicons, counted, shares, order: (lot, number) });
        let result = batch.and_then(|batch| self.spill(batch, shares));
        let skip = self.context.options.on_error == Some(OnError::Skip);
        let is_sound =
            |block: &CountedBlock| skip || block.tallies.iter().all(|t| t.rejected.is_empty());
        if !result.as_ref().is_ok_and(is_sound) {
            self.first_failure.fetch_min(lot, Relaxed);
        }
        lock(&self.results[lot]).blocks.push((number, result));
    }

    fn spill(&self, batch: Batch, shares: &[Share]) -> Result<CountedBlock> {
        let columns = batch.columns.iter().map(|cells| self.spill.put(cells));
        let rows = batch.tallies.iter().map(|tally| tally.rows as usize).sum::<usize>();
        let lines = Cells::int32(batch.lines.into_iter().map(|line| line as i32));
        let held = shares
            .iter()
            .zip(batch.held)
            .map(|(share, held)| Ok((share.split, self.spill(held, &[])?)));
        Ok(CountedBlock {
            bytes: batch.bytes,
            weight: batch
                .columns
                .iter()
                .map(Cells::weight)
                .fold(rows.max(batch.weight), usize::max),
            columns: columns.collect::<Result<_>>()?,
            lines: self.spill.put(&lines)?,
            tallies: batch.tallies,
            held: held.collect::<Result<_>>()?,
        })
    }
}
