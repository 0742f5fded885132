//! The backends that run a build's stages: this process's threads, or a cluster's executors.

use std::sync::Mutex;

use super::Context;
use super::codebook::Codebook;
use super::count::{self, Chore, Harvest};
use super::encode::{self, Delivery, WriteTask};
use super::stint::Stint;
use super::turns::for_each_in_order;
use crate::Result;
use crate::memory::lock;
use crate::shelf::Shelf;
use crate::vocab::merge::{self, Pile, Share, Sifted};

pub(super) trait Crew {
    /// Returns how many tasks the backend runs at once.
    fn parallelism(&self) -> usize;

    fn scan(&self, chores: &[Chore]) -> Result<Harvest>;

    /// Adds up one table's spilled word counts. Returns a result for each partition range, in any
    /// order.
    fn sift(&self, table: usize, piles: &[Pile], ranges: &[Share]) -> Result<Vec<Sifted>>;

    /// Writes the shards. Returns an output for each task.
    fn write(&self, codebook: &Codebook, tasks: &[WriteTask]) -> Result<Vec<Delivery>>;
}

pub(super) struct LocalBackend<'a> {
    context: &'a Context<'a>,
    stint: Stint,
}

impl<'a> LocalBackend<'a> {
    pub fn new(context: &'a Context) -> Result<Self> {
        Ok(Self { context, stint: Stint::new(context)? })
    }
}

impl Crew for LocalBackend<'_> {
    fn parallelism(&self) -> usize {
        self.context.threads.current_num_threads()
    }

    fn scan(&self, chores: &[Chore]) -> Result<Harvest> {
        count::scan(self.context, &self.stint, chores, true)
    }

    fn sift(&self, table: usize, piles: &[Pile], ranges: &[Share]) -> Result<Vec<Sifted>> {
        let Context { threads, meter, scratch, .. } = self.context;
        let shelf = Shelf::create(scratch.join(format!("sifted-{table}")))?;
        let (pruning, all) = (self.context.pruning(table), Mutex::new(Vec::new()));
        let sift = |range_index: usize, _: &mut ()| {
            let parcels = piles.iter().enumerate().map(|(number, pile)| {
                let parcel = pile.read_block(number, &ranges[range_index])?;
                meter.advance(parcel.count).map(|()| parcel)
            });
            let sifted = merge::sift(pruning, parcels, &shelf)?;
            lock(&all).push(sifted);
            crate::machine::release_freed_memory();
            Ok(true)
        };
        for_each_in_order(threads, ranges.len(), || (), sift)?;
        Ok(std::mem::take(&mut lock(&all)))
    }

    fn write(&self, codebook: &Codebook, tasks: &[WriteTask]) -> Result<Vec<Delivery>> {
        encode::write(self.context, &self.stint, codebook, tasks)
    }
}
