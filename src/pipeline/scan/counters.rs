//! Provides the word counters that each block is parsed with, and counts ids that are already
//! final.

use super::generations::Generations;
use crate::columns::Values;
use crate::error::Result;
use crate::pipeline::attempt::AttemptDir;
use crate::pipeline::context::Context;
use crate::sources::{Holdout, ParseContext, ParseJob, RowBatch};
use crate::util::Pool;
use crate::vocab::{Histogram, IdCounter, PackedWords, VocabSource, WordCounter};

/// The word counters that all pieces share.
pub(super) struct SharedCounters<'a> {
    pub generations: Generations<'a>,
    /// For each table with a fixed vocabulary, the counter that looks up its ids.
    fixed: Vec<Option<WordCounter>>,
    /// Each column whose final ids are to be counted, with its table and that table's size.
    counted_columns: Vec<(usize, usize, usize)>,
}

/// One piece's own tag counters and id histograms, indexed by table.
#[derive(Default)]
pub(super) struct PieceCounters {
    tags: Vec<Option<WordCounter>>,
    /// The threads' counters for the rows that are not counted, and for those that are.
    id_counts: Vec<[Pool<IdCounter>; 2]>,
}

impl<'a> SharedCounters<'a> {
    /// Creates counters sized for `bytes` of input.
    pub fn new(context: &'a Context, attempt: &'a AttemptDir, bytes: u64) -> Result<Self> {
        let mut fixed = Vec::new();
        let mut counted_columns = Vec::new();
        for (table, (name, vocab_source)) in context.description.vocabs.iter().copied().enumerate()
        {
            fixed.push(None);
            let VocabSource::Fixed(vocab_source) = vocab_source else { continue };
            fixed[table] = vocab_source.counter(context.threads.current_num_threads())?;
            let columns = context
                .columns_using_table(name)
                .into_iter()
                .filter(|_| vocab_source.needs_histogram());
            counted_columns
                .extend(columns.map(|column| (column, table, vocab_source.terms().len())));
        }
        let generations = Generations::new(context, attempt, bytes);
        Ok(Self { generations, fixed, counted_columns })
    }

    /// Parses one block. Returns its rows and the generation that assigned their provisional ids.
    /// The last two arguments are passed on in the [`ParseContext`].
    pub fn parse(
        &self,
        job: ParseJob,
        piece_counters: &PieceCounters,
        counted: bool,
        holdouts: &[Holdout],
    ) -> Result<(RowBatch, usize)> {
        let (batch, generation) = self.generations.with_current(|generation| {
            let all = [&generation.counters, &self.fixed, &piece_counters.tags];
            let tables = 0..self.fixed.len();
            let counters = tables.filter_map(|table| all.iter().find_map(|by| by[table].as_ref()));
            let counters = &Vec::from_iter(counters);
            Ok(((job.parse)(ParseContext { counters, counted, holdouts })?, generation.number))
        })?;
        let holdout_batches =
            batch.holdout_rows.iter().zip(holdouts.iter().map(|holdout| holdout.counted));
        for (rows, counted) in [(&batch, counted)].into_iter().chain(holdout_batches) {
            for &(column, table, id_count) in &self.counted_columns {
                let Values::Int32(ids) = &rows.columns[column].values else { continue };
                piece_counters.id_counts[table][usize::from(counted)]
                    .with(|counter| counter.add(ids, id_count));
            }
        }
        Ok((batch, generation))
    }
}

impl PieceCounters {
    pub fn new(context: &Context) -> Self {
        let tables = &context.description.vocabs;
        let tags =
            tables.iter().map(|(_, vocab_source)| matches!(vocab_source, VocabSource::Tags(_)));
        Self {
            tags: tags.map(|is_of_tags| is_of_tags.then(|| WordCounter::single(0))).collect(),
            id_counts: tables.iter().map(|_| Default::default()).collect(),
        }
    }

    /// Returns the `id_counts` and `tags` of a [summary](crate::pipeline::attempt::PieceSummary).
    pub fn finish(self) -> (Vec<Vec<(u32, u64)>>, Vec<PackedWords>) {
        let ids = self.id_counts.iter().map(|[uncounted, counted]| {
            let mut histogram = Histogram::default();
            uncounted
                .drain()
                .iter()
                .for_each(|ids| histogram.add(ids.counts().map(|(id, _)| (id, 0))));
            counted.drain().iter().for_each(|ids| histogram.add(ids.counts()));
            histogram.iter().collect()
        });
        let pack = |counter: WordCounter| counter.finish().words().collect();
        (ids.collect(), self.tags.into_iter().map(|t| t.map(pack).unwrap_or_default()).collect())
    }
}
