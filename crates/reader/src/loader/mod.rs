//! Divides one epoch of a view into steps, and each step among the ranks.

mod blocks;
mod bucket;
mod builder;
mod fetch_ahead;
mod order;
mod state;
mod tokens;
mod version_1;

use std::ops::Range;
use std::sync::Arc;

use crate::Batch;
use crate::Error;
use crate::Result;
use crate::View;
use crate::format::Checksum;
use fetch_ahead::LastRequest;
use order::Order;

pub use builder::LoaderBuilder;
pub use order::Shuffle;
pub use state::State;

/// One rank's batches for one epoch, with random access to any step.
///
/// An epoch is a permutation of the view's examples that is computed position by position, and
/// never held in memory. A step takes the next `batch_size * world_size` positions, and each rank
/// takes its part of them. So ranks never overlap, and all take the same number of steps.
///
/// With [`max_tokens`](Self::with_max_tokens), the batches vary in size, and a step takes one for each
/// rank.
///
/// The last step is divided as evenly as possible. A rank that would get nothing gets one repeated
/// example, whose `index` is -1.
///
/// ```
/// # std::env::set_current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/stored/1"))?;
/// use shardc_reader::view::Ngram;
/// use shardc_reader::{Batch, Dataset, Loader};
///
/// let view = Dataset::open("text")?.split("train")?.view(Ngram::new(3))?;
/// let loader = Loader::builder(view.clone(), 8).seed(7).rank(1).world_size(4).build()?;
/// let mut batch = Batch::new();
/// for step in 0..2 {
///     loader.fill(step, &mut batch)?;
///     assert_eq!(batch.values::<i32>("ids")?.len(), 8 * 3);
/// }
/// let state = loader.state(2)?;
/// assert_eq!(state.position(), 2 * 8 * 4);
/// // The rest of the epoch, on other hardware.
/// let rest = Loader::builder(view, 16).world_size(2).resume(state).build()?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
pub struct Loader {
    /// The builder that this loader was built from.
    settings: LoaderBuilder,
    view: View,
    order: Order,
    /// A hash of everything that determines the order.
    order_hash: Checksum,
    /// The state before step 0.
    start: State,
    /// The number of positions in a full step, over all ranks.
    step_size: usize,
    /// With `max_tokens`, the position at which each remaining batch starts, and then the epoch's end.
    batch_starts: Option<Arc<[usize]>>,
    rank: usize,
    world_size: usize,
    drop_last: bool,
    last_request: Arc<LastRequest>,
}

impl Loader {
    /// Returns the number of steps, which is the same on every rank.
    pub fn len(&self) -> usize {
        let (left, per_step) = match &self.batch_starts {
            Some(starts) => (starts.len() - 1, self.world_size),
            None => (self.view.len() - self.start.position, self.step_size),
        };
        if self.drop_last { left / per_step } else { left.div_ceil(per_step) }
    }

    /// Returns whether there are no steps.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Fills `batch` with this rank's part of a step. Steps may be taken in any order, and by any
    /// number of threads.
    pub fn fill(&self, step: usize, batch: &mut Batch) -> Result<()> {
        batch.clear();
        if step >= self.len() {
            return Err(Error::out_of_range("step", step, self.len()));
        }
        let first = self.position(step);
        self.fetch_ahead(first..self.position(step + 1))?;
        let rank_positions = self.rank_positions(step);
        let positions =
            if rank_positions.is_empty() { first..first + 1 } else { rank_positions.clone() };
        let mut examples = std::mem::take(&mut batch.scratch.examples);
        examples.clear();
        crate::batch::reserve(&mut examples, positions.len())?;
        match self.start.bucket {
            _ if self.batch_starts.is_some() => {
                self.append_token_batch(positions, &mut batch.scratch.window, &mut examples)?
            }
            0 => self.order.append(positions, &mut examples),
            _ => self.append_bucketed(positions, &mut batch.scratch.window, &mut examples)?,
        }
        self.view.fill(self.start.draws(), &examples, batch)?;
        batch.scratch.examples = examples;
        if rank_positions.is_empty() {
            batch.mark_repeated();
        }
        Ok(())
    }

    /// Returns the loader's epoch.
    pub fn epoch(&self) -> u64 {
        self.start.epoch
    }

    /// Returns a loader with the same settings for `epoch`, from its start.
    ///
    /// For the loader's own epoch this returns a clone, so a resumed loader keeps its position.
    pub fn for_epoch(&self, epoch: u64) -> Result<Self> {
        if epoch == self.start.epoch {
            return Ok(self.clone());
        }
        self.settings.clone().with_order_settings_of(&self.start).epoch(epoch).build()
    }

    /// Returns the state after all ranks have taken `steps` of this loader's steps.
    pub fn state(&self, steps: usize) -> Result<State> {
        if steps > self.len() {
            return Err(Error::request(format!(
                "there is no state after {steps} steps: this loader has {}. Count steps from 0 \
                 for each loader, even for a resumed one",
                self.len()
            )));
        }
        Ok(State { position: self.position(steps), ..self.start.clone() })
    }

    /// Returns the position in the epoch at which `step` starts.
    fn position(&self, step: usize) -> usize {
        if let Some(starts) = &self.batch_starts {
            return starts[step.saturating_mul(self.world_size).min(starts.len() - 1)];
        }
        step.saturating_mul(self.step_size).saturating_add(self.start.position).min(self.view.len())
    }

    /// Returns this rank's positions in a step.
    fn rank_positions(&self, step: usize) -> Range<usize> {
        if let Some(starts) = &self.batch_starts {
            let start = |batch: usize| starts[batch.min(starts.len() - 1)];
            let batch = step * self.world_size + self.rank;
            return start(batch)..start(batch + 1);
        }
        let first = self.position(step);
        let end = self.position(step + 1);
        let each = (end - first) / self.world_size;
        let extra = (end - first) % self.world_size;
        let start = |rank: usize| first + rank * each + rank.min(extra);
        start(self.rank)..start(self.rank + 1)
    }
}
