//! Builds a loader, and checks its settings against each other and against a saved state.

use std::fmt::Debug;

use serde_json::json;

use super::fetch_ahead::check_cache_size;
use super::tokens::DEFAULT_WINDOW;
use super::{Loader, Order, Shuffle, State};
use crate::Error;
use crate::Result;
use crate::View;
use crate::batch::{BucketWindow, check_size};
use crate::format::Checksum;
use crate::format::manifest::ORDER_VERSION;
use crate::view::setters;

const DEFAULT_BLOCK_SIZE: usize = 1024;
const DEFAULT_SHARDS_PER_WINDOW: usize = 4;
const MAX_BUCKET: usize = 1 << 24;

/// The settings of a [`Loader`].
#[derive(Clone, Debug)]
#[must_use]
pub struct LoaderBuilder {
    view: View,
    batch_size: usize,
    /// If this is set, `batch_size` is 1 and has no effect.
    max_tokens: Option<usize>,
    shuffle: Option<Shuffle>,
    block_size: Option<usize>,
    shards_per_window: Option<usize>,
    bucket: Option<usize>,
    seed: Option<u64>,
    epoch: Option<u64>,
    rank: Option<usize>,
    world_size: Option<usize>,
    drop_last: bool,
    resume: Option<State>,
}

impl Loader {
    /// Starts building a loader that gives each rank `batch_size` examples of `view` per step.
    pub fn builder(view: View, batch_size: usize) -> LoaderBuilder {
        LoaderBuilder {
            view,
            batch_size,
            max_tokens: None,
            shuffle: None,
            block_size: None,
            shards_per_window: None,
            bucket: None,
            seed: None,
            epoch: None,
            rank: None,
            world_size: None,
            drop_last: false,
            resume: None,
        }
    }

    /// Starts building a loader whose batches have as many examples as fit: their number times the
    /// longest of them is at most `max_tokens`.
    ///
    /// Building it reads the length of every example. If it shuffles, it groups the examples by length
    /// within a [`bucket`](LoaderBuilder::bucket) of 65,536 by default. Its state resumes with any world
    /// size, but only with the same `max_tokens`.
    pub fn with_max_tokens(view: View, max_tokens: usize) -> LoaderBuilder {
        LoaderBuilder { max_tokens: Some(max_tokens), ..Self::builder(view, 1) }
    }
}

impl LoaderBuilder {
    setters! {
        /// How the examples are ordered. Default: [`Shuffle::Full`], or [`Shuffle::Shard`] for a
        /// dataset at a URL.
        shuffle: Shuffle,
        /// The number of examples in a block of [`Shuffle::Block`]. Default: 1024.
        block_size: usize,
        /// The number of shards whose examples [`Shuffle::Shard`] mixes. Default: 4.
        shards_per_window: usize,
        /// Groups the examples in each window of this many positions by length, so that batches
        /// need less padding. The window is rounded up to whole steps. The default, 0, turns
        /// grouping off.
        bucket: usize,
        /// The seed, which with the epoch determines the order and the view's random choices.
        /// Default: 0.
        seed: u64,
        /// The epoch. Default: 0.
        epoch: u64,
        /// This loader's rank, from 0, which selects its part of each step. Default: 0.
        rank: usize,
        /// How many ranks share each step. Default: 1. If the environment has a `WORLD_SIZE` above
        /// 1, as under `torchrun`, set both this and `rank`, or set this to 1.
        world_size: usize,
        /// Leaves out a last step that is not full.
        drop_last: bool,
        /// Resumes a saved state, so that the loader gives only the rest of that epoch. The
        /// shuffle and its settings, the bucket, the seed and the epoch come from the state; setting a
        /// different value is an error.
        resume: State,
    }

    /// Builds the loader, or returns an error that says which setting to change.
    pub fn build(self) -> Result<Loader> {
        let (rank, world_size) = self.rank_and_world_size()?;
        let Self { batch_size, drop_last, .. } = self;
        let step_size = batch_size.saturating_mul(world_size);
        let start = self.initial_state(world_size)?;
        let view = match start.order_version {
            1 => self.view.for_order_version_1()?,
            _ => self.view.clone(),
        };
        let State { block_size, bucket, position, .. } = start;
        let sizes = [
            ("batch_size", batch_size),
            ("world_size", world_size),
            ("block_size", block_size),
            (
                "shards_per_window",
                if start.shuffle == Shuffle::Shard { start.shards_per_window } else { 1 },
            ),
            ("max_tokens", self.max_tokens.unwrap_or(1)),
        ];
        if let Some((name, _)) = sizes.iter().find(|(_, size)| *size == 0) {
            return Err(Error::request(format!("{name} is 0, but must be at least 1")));
        } else if rank >= world_size {
            return Err(Error::request(format!(
                "rank {rank} is out of range: a world_size of {world_size} has the ranks 0 to {}",
                world_size - 1
            )));
        } else if bucket > MAX_BUCKET {
            return Err(Error::request(format!(
                "bucket is {bucket}, but must be at most {MAX_BUCKET}"
            )));
        } else if start.order_version > 1
            && bucket > 0
            && start.max_tokens == 0
            && start.run_size.min(start.runs_per_step) == 0
        {
            return Err(Error::request(
                "the state has a bucket, but no run_size. Use an unmodified state from a loader",
            ));
        } else if start.shuffle != Shuffle::Shard
            && (self.shards_per_window.is_some() || start.shards_per_window > 0)
        {
            return Err(Error::request(
                "shards_per_window needs shuffle=\"shard\". Set that, or omit it",
            ));
        } else if start.shuffle == Shuffle::Shard && start.order_version == 1 {
            return Err(Error::request(
                "order version 1 has no shard shuffle. Use an unmodified state from a loader",
            ));
        } else if position > view.len() {
            return Err(Error::request(format!(
                "the state is at position {position}, but there are only {} examples. Use an \
                 unmodified state from a loader",
                view.len()
            )));
        }
        // Fail early if even one value for each example would exceed the limit of a batch.
        check_size(batch_size.min(view.len()), 1)?;
        check_cache_size(&view, &start)?;
        let identity = json!(State { position: 0, ..start.clone() }).to_string();
        let mut loader = Loader {
            settings: self,
            batch_starts: None,
            order: Order::new(&view, &start)?,
            last_request: Default::default(),
            order_hash: Checksum::of(identity.as_bytes()),
            step_size,
            view,
            start,
            rank,
            world_size,
            drop_last,
        };
        if loader.start.max_tokens > 0 {
            let starts = loader.token_batch_starts()?;
            let first = starts.binary_search(&position).map_err(|_| {
                Error::request(
                    "the state's position is inside a batch. Use an unmodified state from a loader",
                )
            })?;
            loader.batch_starts = Some(starts[first..].into());
        } else if bucket > 0 {
            // Fail early if the view has no lengths to sort by.
            loader.sort_window(0..0, &mut BucketWindow::default())?;
        }
        Ok(loader)
    }

    /// Returns the settings for a new epoch with the seed, shuffle, block size and bucket of
    /// `state`.
    pub(super) fn with_order_settings_of(self, state: &State) -> Self {
        let fresh = Self { resume: None, ..self }.seed(state.seed).shuffle(state.shuffle);
        let shards_per_window = Some(state.shards_per_window).filter(|&shards| shards > 0);
        Self { shards_per_window, ..fresh }.block_size(state.block_size).bucket(state.bucket)
    }

    /// Returns a hash of how the examples are divided among shards, if that shapes the order.
    fn shards_hash(&self, shuffle: Shuffle) -> Result<Option<Checksum>> {
        if shuffle != Shuffle::Shard {
            return Ok(None);
        }
        let hashes =
            self.view.sources().into_iter().map(|view| Ok(view.examples_by_shard()?.hash()));
        Ok(Some(Checksum::of_json(&json!(hashes.collect::<Result<Vec<_>>>()?))))
    }

    /// Returns the rank and the world size. Fails if they are unset in a job of several processes,
    /// where the defaults would give every process the same batches.
    fn rank_and_world_size(&self) -> Result<(usize, usize)> {
        let is_stated = matches!((self.rank, self.world_size), (Some(_), Some(_)) | (_, Some(1)));
        let processes = || std::env::var("WORLD_SIZE").ok()?.trim().parse::<usize>().ok();
        if !is_stated && let Some(processes @ 2..) = processes() {
            return Err(Error::request(format!(
                "WORLD_SIZE is {processes}, and without rank and world_size every process would \
                 get the same batches. Pass both to the loader. To read all examples in this \
                 process, pass rank 0 and world_size 1"
            )));
        }
        Ok((self.rank.unwrap_or(0), self.world_size.unwrap_or(1)))
    }

    fn initial_state(&self, world_size: usize) -> Result<State> {
        let fingerprint = self.view.fingerprint();
        let Some(state) = &self.resume else {
            let len = self.view.len();
            let in_last_step = len.checked_rem(self.batch_size.saturating_mul(world_size));
            let has_steps = self.max_tokens.is_none();
            let is_sorted = !has_steps && self.shuffle != Some(Shuffle::None);
            let bucket = self.bucket.unwrap_or(if is_sorted { DEFAULT_WINDOW } else { 0 });
            let default = if self.view.is_remote() { Shuffle::Shard } else { Shuffle::Full };
            let shuffle = self.shuffle.unwrap_or(default);
            return Ok(State {
                order_version: ORDER_VERSION,
                fingerprint,
                seed: self.seed.unwrap_or(0),
                epoch: self.epoch.unwrap_or(0),
                shuffle,
                shards_per_window: match shuffle {
                    Shuffle::Shard => self.shards_per_window.unwrap_or(DEFAULT_SHARDS_PER_WINDOW),
                    _ => 0,
                },
                shards: self.shards_hash(shuffle)?,
                block_size: self.block_size.unwrap_or(DEFAULT_BLOCK_SIZE),
                bucket,
                run_size: if bucket > 0 && has_steps { self.batch_size } else { 0 },
                runs_per_step: if bucket > 0 && has_steps { world_size } else { 0 },
                partial_step_start: len - in_last_step.filter(|_| has_steps).unwrap_or(0),
                position: 0,
                max_tokens: self.max_tokens.unwrap_or(0),
            });
        };
        if !(1..=ORDER_VERSION).contains(&state.order_version) {
            return Err(Error::request(format!(
                "the state has order version {}, and this reader supports up to {ORDER_VERSION}. \
                 Upgrade shardc",
                state.order_version
            )));
        }
        if state.fingerprint != fingerprint {
            return Err(Error::request(format!(
                "the state was saved with other data or another view: its fingerprint is {:?}, \
                 and this view's is {fingerprint:?}. Use the dataset, split and view that it was \
                 saved with, or start an epoch without resume",
                state.fingerprint
            )));
        }
        if self.max_tokens.unwrap_or(0) != state.max_tokens {
            let saved = match state.max_tokens {
                0 => "a batch_size".into(),
                tokens => format!("a max_tokens of {tokens}"),
            };
            return Err(Error::request(format!(
                "the state was saved with {saved}, which shapes the epoch's order. Resume with {saved}, \
                 or start an epoch without resume"
            )));
        }
        if state.shards != self.shards_hash(state.shuffle)? {
            return Err(Error::request(
                "the state was saved with the same rows in other shards, which shape the epoch's \
                 order. Use the dataset that it was saved with, or start an epoch without resume",
            ));
        }
        check_matches_state("shards_per_window", self.shards_per_window, state.shards_per_window)?;
        check_matches_state("seed", self.seed, state.seed)?;
        check_matches_state("epoch", self.epoch, state.epoch)?;
        check_matches_state("shuffle", self.shuffle, state.shuffle)?;
        check_matches_state("block_size", self.block_size, state.block_size)?;
        check_matches_state("bucket", self.bucket, state.bucket)?;
        Ok(state.clone())
    }
}

fn check_matches_state<T: PartialEq + Debug>(name: &str, given: Option<T>, saved: T) -> Result<()> {
    match given.filter(|given| *given != saved) {
        Some(given) => Err(Error::request(format!(
            "{name} is {given:?}, but the state was saved with {saved:?}. Omit {name}, or start \
             an epoch without resume"
        ))),
        None => Ok(()),
    }
}
