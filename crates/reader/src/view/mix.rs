//! A view that draws from other views in set proportions.

use std::mem::take;
use std::ops::Range;
use std::sync::OnceLock;

use serde_json::json;

use super::{Draws, Fill, FillRequest, Measure, Origin, ShardPlace, View, ViewInfo};
use crate::Batch;
use crate::Error;
use crate::Result;
use crate::Tensor;
use crate::batch::{Form, Pick, SOURCE_ROW, reserve};
use crate::format::Checksum;
use crate::format::manifest::{ORDER_VERSION, VOCAB};
use crate::mapping::DiskReadDetector;
use crate::random::{Key, Permutation, Purpose};
use crate::split::nested_depth;

/// Returns a view of `length` examples drawn from `sources` in proportion to their weights.
///
/// A fixed schedule spreads the sources evenly over the examples. Each source is read in its own
/// shuffled order, and reshuffled once it is used up. A loader preserves those orders, so no
/// example repeats before its whole source has been read. Each epoch continues where the previous
/// one ended, so after any epoch the examples of a source have appeared equally often, give or take
/// one.
///
/// The views must have the same columns, and the same term and role for each id.
///
/// ```
/// # std::env::set_current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/stored/1"))?;
/// use shardc_reader::view::Padded;
///
/// let data = shardc_reader::Dataset::open("text")?;
/// let padded = |name| data.split(name)?.view(Padded::new());
/// let mixed = shardc_reader::mix([(padded("train")?, 0.7), (padded("valid")?, 0.3)], 1000)?;
/// assert_eq!(mixed.len(), 1000);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn mix(sources: impl IntoIterator<Item = (View, f64)>, length: usize) -> Result<View> {
    let mut sources: Vec<_> = sources.into_iter().collect();
    check_sources(&sources)?;
    sources.retain(|&(_, weight)| weight > 0.0);
    let (sources, weights): (Vec<_>, Vec<_>) = sources.into_iter().unzip();
    if sources.is_empty()
        || !(1..=isize::MAX as usize).contains(&length)
        || !weights.iter().sum::<f64>().is_finite()
    {
        return Err(Error::request(
            "mix needs a length of at least 1 and below 2^63, and weights with a finite sum above \
             0",
        ));
    }
    let mut shares = vec![0; sources.len()];
    split_shares(&weights, &mut shares);
    Mix::view(sources, shares, length, ORDER_VERSION)
}

/// Returns a batch of `view` with no examples, to inspect its columns.
fn empty_batch(view: &View) -> Result<Batch> {
    let mut batch = Batch::new();
    view.take(&[], 0, 0, &mut batch).map(|()| batch)
}

fn check_sources(sources: &[(View, f64)]) -> Result<()> {
    let columns = |view: &View| -> Result<_> {
        let mut batch = empty_batch(view)?;
        batch.remove(SOURCE_ROW);
        let signatures: Vec<_> = batch.tensors().iter().map(Tensor::signature).collect();
        Ok((signatures.join(", "), batch))
    };
    let Some((first, _)) = sources.first() else { return Ok(()) };
    let (expected, batch) = columns(first)?;
    let table_names =
        || [VOCAB].into_iter().chain(batch.tensors().iter().filter_map(Tensor::table));
    let has_paths = batch.tensor("path").is_ok();
    for (number, (view, weight)) in sources.iter().enumerate() {
        let (found, view_columns) = columns(view)?;
        let pad = |tensor: &Tensor| {
            if let Form::Padded(_, pad) = tensor.form() { pad.to_bits() } else { 0 }
        };
        let mut pairs = batch.tensors().iter().zip(view_columns.tensors());
        let cause = if !(0.0..f64::INFINITY).contains(weight) {
            format!("its weight is {weight}, but must be 0 or more")
        } else if view.is_empty() && *weight > 0.0 {
            "it has no examples. Remove it from the mix".into()
        } else if found != expected {
            format!(
                "it has the columns {found}, but the first view has {expected}. Use the same kind \
                 of view for all, on datasets that were compiled in the same way"
            )
        } else if batch.is_padded_left != view_columns.is_padded_left {
            "it and the first view pad on different sides. Use the same side in both".into()
        } else if let Some(table) =
            first.info().tables.difference(&view.info().tables, table_names(), has_paths)?
        {
            format!("it and the first view each have their own {table}")
        } else if let Some((tensor, _)) =
            pairs.find(|(first, view_columns)| pad(first) != pad(view_columns))
        {
            format!(
                "it and the first view pad {:?} with different values. Use the same pad value in \
                 both",
                tensor.name()
            )
        } else {
            continue;
        };
        return Err(Error::request(format!("cannot mix view {number} (from 0): {cause}")));
    }
    Ok(())
}

/// Builds the schedule's binary tree by halving the sources recursively. At each split,
/// `shares[middle]` is set to the first half's fraction of the weight, scaled by 2^64.
fn split_shares(weights: &[f64], shares: &mut [u64]) {
    let middle = weights.len() / 2;
    if middle > 0 {
        let fraction = weights[..middle].iter().sum::<f64>() / weights.iter().sum::<f64>();
        split_shares(&weights[..middle], &mut shares[..middle]);
        split_shares(&weights[middle..], &mut shares[middle..]);
        shares[middle] = (fraction * 18_446_744_073_709_551_616.0) as u64;
    }
}

#[derive(Debug)]
pub(super) struct Mix {
    info: ViewInfo,
    sources: Vec<View>,
    shares: Vec<u64>,
    order_version: u32,
    /// Whether the mix omits the column `source_row`, because some source lacks it.
    drops_source_row: bool,
}

impl Mix {
    pub fn view(
        sources: Vec<View>,
        shares: Vec<u64>,
        length: usize,
        order_version: u32,
    ) -> Result<View> {
        let fingerprints: Vec<_> = sources.iter().map(|source| source.info().fingerprint).collect();
        let info = ViewInfo {
            len: length,
            left_out: sources.iter().map(|source| source.left_out()).sum(),
            truncated_rows: OnceLock::new(),
            packed_ids: 0,
            origin: Origin::Mix(sources.clone(), shares.clone()),
            depth: nested_depth(sources.iter().map(|source| source.info().depth))?,
            fingerprint: Checksum::of_json(&json!(["mix", fingerprints, shares, length])),
            tables: sources[0].info().tables.clone(),
            shard_orders: Default::default(),
            disk_read_detector: DiskReadDetector::default(),
        };
        let mut drops_source_row = false;
        for source in &sources {
            drops_source_row |= empty_batch(source)?.tensor(SOURCE_ROW).is_err();
        }
        Ok(View::new(Self { info, sources, shares, order_version, drops_source_row }))
    }

    /// Returns an example's source, the number of completed passes over that source, and the
    /// example's position in the current pass.
    fn draw(&self, example: usize, epoch: u64) -> (usize, u64, usize) {
        let examples_before = epoch.wrapping_mul(self.info.len as u64);
        let (source, draw) = self.schedule(examples_before.wrapping_add(example as u64));
        let len = self.sources[source].len() as u64;
        (source, draw / len, (draw % len) as usize)
    }

    /// Returns the source of draw number `draw`, and the number of earlier draws from that source.
    fn schedule(&self, mut draw: u64) -> (usize, u64) {
        let mut sources = 0..self.sources.len();
        while sources.len() > 1 {
            let middle = sources.start + sources.len() / 2;
            let before = self.first_half(middle, draw.into());
            if self.first_half(middle, u128::from(draw) + 1) > before {
                (sources.end, draw) = (middle, before);
            } else {
                (sources.start, draw) = (middle, draw - before);
            }
        }
        (sources.start, draw)
    }

    /// Appends how many of the first `draws` draws go to each of `sources`.
    fn count_draws(&self, sources: Range<usize>, draws: u64, counts: &mut Vec<u64>) {
        if sources.len() == 1 {
            return counts.push(draws);
        }
        let middle = sources.start + sources.len() / 2;
        let first_half = self.first_half(middle, draws.into());
        self.count_draws(sources.start..middle, first_half, counts);
        self.count_draws(middle..sources.end, draws - first_half, counts);
    }

    /// Returns how many of some `draws` go to the sources before `middle`.
    fn first_half(&self, middle: usize, draws: u128) -> u64 {
        ((draws * u128::from(self.shares[middle]) + (1 << 63)) >> 64) as u64
    }

    /// Returns the key of one pass through a source, and whether the source shuffles itself.
    fn pass_key(&self, source: usize, seed: u64, pass: u64) -> (Key, bool) {
        // A nested mix shuffles its own sources, and keeps one seed across passes.
        let is_in_order = self.sources[source].is_mix() && self.order_version > 1;
        let key = Key::new(seed, if is_in_order { 0 } else { pass }, Purpose::Mix);
        (key.derive(source as u64), is_in_order)
    }

    /// Fills `picks` and groups them by source and pass. Calls `visit` for each group, with the
    /// source view, its draws and examples, and the group's picks.
    fn for_each_pass(
        &self,
        request: FillRequest,
        picks: &mut Vec<Pick>,
        examples: &mut Vec<usize>,
        mut visit: impl FnMut(&View, Draws, &[usize], &mut [Pick]) -> Result<()>,
    ) -> Result<()> {
        let length = self.info.len as u64;
        let end = request.epoch.checked_add(1).and_then(|epochs| epochs.checked_mul(length));
        end.ok_or_else(|| Error::request("a mix has at most 2^64 draws. Lower the epoch"))?;
        picks.clear();
        reserve(picks, request.examples.len())?;
        picks.extend(request.examples.iter().enumerate().map(|(slot, &example)| {
            let (source, pass, position) = self.draw(example, request.epoch);
            Pick { slot, source, pass, position, part: (0, 0) }
        }));
        picks.sort_unstable_by_key(|pick| (pick.source, pick.pass));
        for picks in picks.chunk_by_mut(|a, b| (a.source, a.pass) == (b.source, b.pass)) {
            let Pick { source, pass, .. } = picks[0];
            let view = &self.sources[picks[0].source];
            let (key, is_in_order) = self.pass_key(source, request.seed, pass);
            examples.clear();
            reserve(examples, picks.len())?;
            examples.extend(picks.iter().map(|pick| pick.position));
            let shards_per_window = request.shards_per_window;
            match shards_per_window {
                _ if is_in_order => {}
                0 => Permutation::new(view.len(), key).apply(examples),
                _ => view.shard_order(Some(key), shards_per_window)?.apply(examples),
            }
            visit(view, Draws { seed: key.0, epoch: pass, shards_per_window }, examples, picks)?;
        }
        Ok(())
    }
}

impl Fill for Mix {
    fn info(&self) -> &ViewInfo {
        &self.info
    }

    fn fill(&self, request: FillRequest, batch: &mut Batch) -> Result<()> {
        let scratch = &mut batch.scratch;
        let mut picks = take(&mut scratch.picks);
        let mut parts = take(&mut scratch.parts);
        // Part 0 is empty. It provides the columns even if the request has no examples.
        parts.resize_with(parts.len().max(1), Batch::new);
        self.sources[0].take(&[], 0, 0, &mut parts[0])?;
        let mut used = 1;
        self.for_each_pass(
            request,
            &mut picks,
            &mut scratch.drawn,
            |view, draws, examples, picks| {
                parts.resize_with(parts.len().max(used + 1), Batch::new);
                view.fill(draws, examples, &mut parts[used])?;
                picks
                    .iter_mut()
                    .enumerate()
                    .for_each(|(position, pick)| pick.part = (used, position));
                used += 1;
                Ok(())
            },
        )?;
        picks.sort_unstable_by_key(|pick| pick.slot);
        if self.drops_source_row {
            parts[..used].iter_mut().for_each(|part| part.remove(SOURCE_ROW));
        }
        batch.merge(&parts[..used], picks.iter().map(|pick| pick.part))?;
        (batch.scratch.picks, batch.scratch.parts) = (picks, parts);
        Ok(())
    }

    fn shard_places(
        &self,
        example: usize,
        draws: Draws,
        places: &mut Vec<ShardPlace>,
    ) -> Result<()> {
        let before = draws.epoch.wrapping_mul(self.info.len as u64).wrapping_add(example as u64);
        let mut counts = Vec::new();
        self.count_draws(0..self.sources.len(), before, &mut counts);
        for (source, (view, count)) in self.sources.iter().zip(counts).enumerate() {
            let (pass, position) =
                (count / view.len() as u64, (count % view.len() as u64) as usize);
            match self.pass_key(source, draws.seed, pass) {
                (Key(seed), true) => {
                    view.0.shard_places(position, Draws { seed, epoch: pass, ..draws }, places)?
                }
                (key, false) => {
                    places.push((view.shard_order(Some(key), draws.shards_per_window)?, position))
                }
            }
        }
        Ok(())
    }

    fn source_of(&self, example: usize, epoch: u64) -> u64 {
        let (source, pass, position) = self.draw(example, epoch);
        Key(self.sources[source].0.source_of(position, pass)).derive(source as u64).0
    }

    fn lengths(&self, request: FillRequest, lengths: &mut Vec<usize>) -> Result<()> {
        self.measure(request, lengths, Measure::Lengths)
    }

    fn widths(&self, request: FillRequest, widths: &mut Vec<usize>) -> Result<()> {
        self.measure(request, widths, Measure::Widths)
    }
}

impl Mix {
    /// Appends what `measure` gives for each example in its source.
    fn measure(
        &self,
        request: FillRequest,
        lengths: &mut Vec<usize>,
        measure: Measure,
    ) -> Result<()> {
        let draws = Draws { seed: 0, epoch: 0, shards_per_window: 0 };
        self.sources[0].measure(measure, draws, &[], lengths)?;
        let first = lengths.len();
        let mut of_source = Vec::new();
        lengths.resize(first + request.examples.len(), 0);
        self.for_each_pass(
            request,
            &mut Vec::new(),
            &mut Vec::new(),
            |view, draws, examples, picks| {
                of_source.clear();
                view.measure(measure, draws, examples, &mut of_source)?;
                picks
                    .iter()
                    .zip(&of_source)
                    .for_each(|(pick, &length)| lengths[first + pick.slot] = length);
                Ok(())
            },
        )
    }
}
