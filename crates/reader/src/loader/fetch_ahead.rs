//! Asks for the shards that a loader will soon read, and checks that the cache can hold them.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashSet};
use std::ops::Range;
use std::sync::{Arc, Mutex};
use std::time::SystemTime;

use super::{Loader, Order, Shuffle, State};
use crate::Error;
use crate::Result;
use crate::View;
use crate::source::FetchRequest;
use crate::view::{ShardOrder, ShardPlace};

/// The last request of a loader and its clones, with a description of the windows that it was for.
#[derive(Debug, Default)]
pub(super) struct LastRequest(Mutex<(Vec<Stage>, Option<Arc<FetchRequest>>)>);

/// The key of an order, its current window, and whether the next may evict the previous.
type Stage = (Option<u64>, usize, bool);

fn stage(order: &ShardOrder, position: usize) -> Stage {
    let (window, positions) = order.window_at(position);
    // At first, a slower rank may still be reading the previous window.
    let may_evict = position - positions.start >= positions.len() / 4;
    (order.key.map(|key| key.0), window, may_evict)
}

impl Loader {
    /// Prepares for the steps after the one that takes `positions`.
    pub(super) fn fetch_ahead(&self, positions: Range<usize>) -> Result<()> {
        let shuffle = self.start.shuffle;
        let is_remote = self.view.is_remote();
        if !is_remote && shuffle != Shuffle::Shard {
            return Ok(());
        }
        let [start, end] = [positions.start, positions.end - 1].map(|position| -> Result<_> {
            let mut places = Vec::new();
            match &self.order {
                Order::Shard(order) => places.push((order.clone(), position)),
                _ if shuffle == Shuffle::Shard => {
                    self.view.0.shard_places(position, self.start.draws(), &mut places)?
                }
                Order::Natural if !self.view.is_mix() => {
                    places.push((self.view.shard_order(None, 1)?, position))
                }
                // Any other order reads all shards from its first steps on.
                _ => {
                    for view in self.view.sources().into_iter().filter(|view| !view.is_empty()) {
                        places.push((view.shard_order(None, usize::MAX)?, 0));
                    }
                }
            }
            Ok(places)
        });
        let (start, end) = (start?, end?);
        if shuffle == Shuffle::Shard {
            start
                .iter()
                .zip(&end)
                .for_each(|((order, from), (_, to))| read_ahead(order, *from..to + 1));
        }
        if is_remote {
            self.last_request.renew(&start);
        }
        Ok(())
    }
}

/// Reads the same share of the next window's local shards as `positions` are of their own window.
fn read_ahead(order: &ShardOrder, positions: Range<usize>) {
    let (window, all) = order.window_at(positions.start);
    for shard in order.shards_of(window + 1).filter(|shard| shard.remote().is_none()) {
        let bytes = |position: usize| {
            let done = position.clamp(all.start, all.end) - all.start;
            (u128::from(shard.file().bytes) * done as u128 / all.len() as u128) as usize
        };
        shard.read_ahead(bytes(positions.start)..bytes(positions.end));
    }
}

impl LastRequest {
    /// Requests the shards around these positions of some orders, unless that was the last request.
    fn renew(&self, places: &[ShardPlace]) {
        // Never waits: a process may fork while another thread holds the lock.
        let Ok(mut last) = self.0.try_lock() else { return };
        let stages = Vec::from_iter(places.iter().map(|(order, position)| stage(order, *position)));
        if stages == last.0 {
            return;
        }
        let windows = || places.iter().map(|(order, _)| order).zip(&stages);
        let current = windows().flat_map(|(order, &(_, window, _))| order.shards_of(window));
        // The first batch shares the network with no later one.
        let due = windows().filter(|(_, (.., may_evict))| *may_evict || last.1.is_some());
        let next = due.flat_map(|(order, &(_, window, _))| order.shards_of(window + 1));
        let files = current.chain(next).filter_map(|shard| Some((shard.remote()?, shard.file())));
        let files = Vec::from_iter(files);
        files.first().inspect(|(remote, _)| remote.release());
        let earlier = last.1.as_ref().filter(|_| stages.iter().all(|(.., may_evict)| !may_evict));
        let request = Arc::new(FetchRequest(earlier.map_or_else(SystemTime::now, |last| last.0)));
        files.iter().for_each(|(remote, file)| remote.keep(file));
        files.iter().for_each(|(remote, file)| remote.prefetch(file, Arc::downgrade(&request)));
        *last = (stages, Some(request));
    }
}

/// Fails if a cache is so small that the order of `state` would fetch its shards again and again.
pub(super) fn check_cache_size(view: &View, state: &State) -> Result<()> {
    let at_once = match state.shuffle {
        _ if !view.is_remote() => return Ok(()),
        Shuffle::Shard => state.shards_per_window.saturating_mul(2),
        Shuffle::None if !view.is_mix() => 1,
        _ => usize::MAX,
    };
    let sources = view.sources();
    let mut caches = BTreeMap::<_, HashSet<_>>::new();
    for source in &sources {
        let mut shards = Vec::from_iter(&source.examples_by_shard()?.shards);
        shards.sort_by_key(|shard| Reverse(shard.file().bytes));
        for shard in shards.into_iter().take(at_once) {
            let file = (shard.file().checksum.0, shard.file().bytes);
            let cache = shard.remote().and_then(|remote| remote.cache());
            cache.map(|cache| caches.entry(cache).or_default().insert(file));
        }
    }
    for ((folder, limit), files) in caches {
        let needed: u64 = files.iter().map(|(_, bytes)| bytes).sum();
        let each = if view.is_mix() { " for each source of the mix" } else { "" };
        let (what, remedy) = match at_once {
            _ if needed <= limit => continue,
            1 => ("the largest shard".into(), "compile with a smaller --shard-size"),
            usize::MAX => {
                ("all shards, as this order needs".into(), "start an epoch with shuffle=\"shard\"")
            }
            _ => (
                format!("two windows of {} shards{each}", state.shards_per_window),
                "lower shards_per_window",
            ),
        };
        return Err(Error::request(format!(
            "the cache {} is too small for {what}: cache_size is {limit} bytes, and they take \
             {needed}. Raise cache_size, or {remedy}",
            folder.display()
        )));
    }
    Ok(())
}
