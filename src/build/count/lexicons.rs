//! Provides the word counters that each block is parsed with, and counts ids that are already
//! final.

use std::sync::Mutex;

use super::generations::Generations;
use crate::Result;
use crate::build::Context;
use crate::build::stint::Stint;
use crate::cells::Values;
use crate::memory::{Pool, lock};
use crate::source::{Batch, Reading, Share, Work};
use crate::vocab::{Histogram, Lexicon, PackedWords, Recipe};

/// The word counters that all pieces share.
pub(super) struct SharedCounters<'a> {
    pub generations: Generations<'a>,
    /// For each table with a fixed vocabulary, the counter that looks up its ids.
    fixed: Vec<Option<Lexicon>>,
    /// The (column, table) pairs whose final ids are to be counted.
    counted_columns: Vec<(usize, usize)>,
    histograms: Pool<Histogram>,
}

/// One piece's own tag counters and id histograms, indexed by table.
#[derive(Default)]
pub(super) struct PieceCounters {
    tags: Vec<Option<Lexicon>>,
    id_counts: Vec<Mutex<Histogram>>,
}

impl<'a> SharedCounters<'a> {
    /// Creates counters sized for `bytes` of input.
    pub fn new(context: &'a Context, stint: &'a Stint, bytes: u64) -> Result<Self> {
        let (mut fixed, mut counted_columns) = (Vec::new(), Vec::new());
        for (table, (name, recipe)) in context.source.tables().into_iter().enumerate() {
            fixed.push(None);
            let Recipe::Fixed(recipe) = recipe else { continue };
            fixed[table] = recipe.lexicon(context.threads.current_num_threads())?;
            let columns =
                context.columns_using_table(name).into_iter().filter(|_| recipe.needs_histogram());
            counted_columns.extend(columns.map(|column| (column, table)));
        }
        let generations = Generations::new(context, stint, bytes);
        Ok(Self { generations, fixed, counted_columns, histograms: Pool::default() })
    }

    /// Parses one block. Returns its rows and the generation that assigned their provisional ids.
    /// The last two arguments are passed on in the [`ParseContext`].
    pub fn parse(
        &self,
        work: Work,
        piece_counters: &PieceCounters,
        counted: bool,
        holdouts: &[Share],
    ) -> Result<(Batch, usize)> {
        let (batch, generation) = self.generations.with_current(|generation| {
            let all = [&generation.lexicons, &self.fixed, &piece_counters.tags];
            let tables = 0..self.fixed.len();
            let lexicons = tables.filter_map(|table| all.iter().find_map(|by| by[table].as_ref()));
            let lexicons = &Vec::from_iter(lexicons);
            Ok(((work.parse)(Reading { lexicons, counted, shares: holdouts })?, generation.number))
        })?;
        let holdout_batches = batch.held.iter().zip(holdouts.iter().map(|holdout| holdout.counted));
        for (rows, counted) in [(&batch, counted)].into_iter().chain(holdout_batches) {
            for &(column, table) in &self.counted_columns {
                let Values::Int32(ids) = &rows.columns[column].values else { continue };
                self.histograms.with(|histogram| {
                    histogram.add_all(ids, counted);
                    lock(&piece_counters.id_counts[table]).add(histogram.drain());
                });
            }
        }
        Ok((batch, generation))
    }
}

impl PieceCounters {
    pub fn new(context: &Context) -> Self {
        let tables = context.source.tables();
        let tags = tables.iter().map(|(_, recipe)| matches!(recipe, Recipe::Tags(_)));
        Self {
            tags: tags.map(|is_of_tags| is_of_tags.then(|| Lexicon::single(0))).collect(),
            id_counts: tables.iter().map(|_| Mutex::default()).collect(),
        }
    }

    /// Returns the `id_counts` and `tags` of a [summary](crate::build::summary::PieceSummary).
    pub fn finish(self) -> (Vec<Vec<(u32, u64)>>, Vec<PackedWords>) {
        let ids = self.id_counts.iter().map(|histogram| lock(histogram).drain().collect());
        let pack = |lexicon: Lexicon| lexicon.finish().words().collect();
        (ids.collect(), self.tags.into_iter().map(|t| t.map(pack).unwrap_or_default()).collect())
    }
}
