//! The backends that run a build's stages: this process's threads, or a cluster's executors.

use std::sync::Mutex;

use super::Context;
use super::codebook::Codebook;
use super::count::{self, Chore, Harvest};
use super::encode::{self, Delivery, Order};
use super::stint::Stint;
use super::turns::share_out;
use crate::Result;
use crate::memory::lock;
use crate::shelf::Shelf;
use crate::vocab::merge::{self, Pile, Share, Sifted};

pub(super) trait Crew {
    /// Returns how many tasks the backend runs at once.
    fn hands(&self) -> usize;

    fn count(&self, chores: &[Chore]) -> Result<Harvest>;

    /// Adds up one table's spilled word counts. Returns a result for each partition range, in any
    /// order.
    fn sift(&self, table: usize, piles: &[Pile], shares: &[Share]) -> Result<Vec<Sifted>>;

    /// Writes the shards. Returns an output for each task.
    fn encode(&self, codebook: &Codebook, orders: &[Order]) -> Result<Vec<Delivery>>;
}

pub(super) struct Threads<'a> {
    context: &'a Context<'a>,
    stint: Stint,
}

impl<'a> Threads<'a> {
    pub fn new(context: &'a Context) -> Result<Self> {
        Ok(Self { context, stint: Stint::new(context)? })
    }
}

impl Crew for Threads<'_> {
    fn hands(&self) -> usize {
        self.context.threads.current_num_threads()
    }

    fn count(&self, chores: &[Chore]) -> Result<Harvest> {
        count::count(self.context, &self.stint, chores, true)
    }

    fn sift(&self, table: usize, piles: &[Pile], shares: &[Share]) -> Result<Vec<Sifted>> {
        let Context { threads, meter, scratch, .. } = self.context;
        let shelf = Shelf::create(scratch.join(format!("sifted-{table}")))?;
        let (cut, all) = (self.context.cut(table), Mutex::new(Vec::new()));
        let sift = |share: usize, _: &mut ()| {
            let parcels = piles.iter().enumerate().map(|(number, pile)| {
                let parcel = pile.parcel(number, &shares[share])?;
                meter.advance(parcel.count).map(|()| parcel)
            });
            let sifted = merge::sift(cut, parcels, &shelf)?;
            lock(&all).push(sifted);
            crate::machine::release_freed_memory();
            Ok(true)
        };
        share_out(threads, shares.len(), || (), sift)?;
        Ok(std::mem::take(&mut lock(&all)))
    }

    fn encode(&self, codebook: &Codebook, orders: &[Order]) -> Result<Vec<Delivery>> {
        encode::encode(self.context, &self.stint, codebook, orders)
    }
}
