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
use crate::vocab::{Histogram, Lexicon, Packed, Recipe};

/// The word counters that all pieces share.
pub(super) struct Lexicons<'a> {
    pub generations: Generations<'a>,
    /// For each table with a fixed vocabulary, the counter that looks up its ids.
    fixed: Vec<Option<Lexicon>>,
    /// The (column, table) pairs whose final ids are to be counted.
    counted: Vec<(usize, usize)>,
    histograms: Pool<Histogram>,
}

/// One piece's own tag counters and id histograms, indexed by table.
#[derive(Default)]
pub(super) struct Own {
    tags: Vec<Option<Lexicon>>,
    ids: Vec<Mutex<Histogram>>,
}

impl<'a> Lexicons<'a> {
    /// Creates counters sized for `bytes` of input.
    pub fn new(context: &'a Context, stint: &'a Stint, bytes: u64) -> Result<Self> {
        let (mut fixed, mut counted) = (Vec::new(), Vec::new());
        for (table, (name, recipe)) in context.source.tables().into_iter().enumerate() {
            fixed.push(None);
            let Recipe::Fixed(recipe) = recipe else { continue };
            fixed[table] = recipe.lexicon(context.threads.current_num_threads())?;
            let columns = context.columns_of(name).into_iter().filter(|_| recipe.wants_ids());
            counted.extend(columns.map(|column| (column, table)));
        }
        let generations = Generations::new(context, stint, bytes);
        Ok(Self { generations, fixed, counted, histograms: Pool::default() })
    }

    /// Parses one block. Returns its rows and the generation that assigned their provisional ids.
    /// The last two arguments are passed on in the [`ParseContext`].
    pub fn parse(
        &self,
        work: Work,
        own: &Own,
        counted: bool,
        shares: &[Share],
    ) -> Result<(Batch, usize)> {
        let (batch, generation) = self.generations.lend(|generation| {
            let all = [&generation.lexicons, &self.fixed, &own.tags];
            let tables = 0..self.fixed.len();
            let lexicons = tables.filter_map(|table| all.iter().find_map(|by| by[table].as_ref()));
            let lexicons = &Vec::from_iter(lexicons);
            Ok(((work.parse)(Reading { lexicons, counted, shares })?, generation.number))
        })?;
        let held = batch.held.iter().zip(shares.iter().map(|share| share.counted));
        for (rows, counted) in [(&batch, counted)].into_iter().chain(held) {
            for &(column, table) in &self.counted {
                let Values::Int32(ids) = &rows.columns[column].values else { continue };
                self.histograms.with(|histogram| {
                    histogram.add_all(ids, counted);
                    lock(&own.ids[table]).add(histogram.drain());
                });
            }
        }
        Ok((batch, generation))
    }
}

impl Own {
    pub fn new(context: &Context) -> Self {
        let tables = context.source.tables();
        let tags = tables.iter().map(|(_, recipe)| matches!(recipe, Recipe::Tags(_)));
        Self {
            tags: tags.map(|is_of_tags| is_of_tags.then(|| Lexicon::single(0))).collect(),
            ids: tables.iter().map(|_| Mutex::default()).collect(),
        }
    }

    /// Returns the `id_counts` and `tags` of a [summary](crate::build::summary::PieceSummary).
    pub fn finish(self) -> (Vec<Vec<(u32, u64)>>, Vec<Packed>) {
        let ids = self.ids.iter().map(|histogram| lock(histogram).drain().collect());
        let pack = |lexicon: Lexicon| lexicon.finish().words().collect();
        (ids.collect(), self.tags.into_iter().map(|t| t.map(pack).unwrap_or_default()).collect())
    }
}
