//! A view that draws from other views in set proportions.

use std::mem::take;

use serde_json::json;

use super::{About, Fill, Request, View};
use crate::batch::Pick;
use crate::format::Checksum;
use crate::format::manifest::VOCAB;
use crate::mapping::Gauge;
use crate::random::{Key, Permutation, Purpose};
use crate::split::deeper;
use crate::{Batch, Error, Result, Tensor};

/// A view of `length` examples that come from `sources`, in proportion to their weights.
///
/// A fixed schedule spreads the sources evenly over the examples. Each source is read in a shuffled
/// order of its own, and in another once it is used up. The next epoch goes on where this one
/// ended, so after any epoch the examples of a source have come equally often, give or take one.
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
    check(&sources)?;
    sources.retain(|&(_, weight)| weight > 0.0);
    let (sources, weights): (Vec<_>, Vec<_>) = sources.into_iter().unzip();
    if sources.is_empty()
        || !(1..=isize::MAX as usize).contains(&length)
        || !weights.iter().sum::<f64>().is_finite()
    {
        return Err(Error::request(
            "mix needs a length of at least 1 and below 2^63, and weights with a finite sum above 0",
        ));
    }
    let mut shares = vec![0; sources.len()];
    split_shares(&weights, &mut shares);
    let fingerprints: Vec<_> = sources.iter().map(|source| source.about().fingerprint).collect();
    let about = About {
        len: length,
        left_out: sources.iter().map(|source| source.left_out()).sum(),
        depth: deeper(sources.iter().map(|source| source.about().depth))?,
        fingerprint: Checksum::of_json(&json!(["mix", fingerprints, shares, length])),
        tables: sources[0].about().tables.clone(),
        gauge: Gauge::default(),
    };
    Ok(View::new(Mix { about, sources, shares }))
}

fn check(sources: &[(View, f64)]) -> Result<()> {
    let columns = |view: &View| -> Result<_> {
        let mut batch = Batch::new();
        view.take(&[], 0, 0, &mut batch)?;
        let signatures: Vec<_> = batch.tensors().iter().map(Tensor::signature).collect();
        Ok((signatures.join(", "), batch))
    };
    let Some((first, _)) = sources.first() else { return Ok(()) };
    let (expected, batch) = columns(first)?;
    let coded = || [VOCAB].into_iter().chain(batch.tensors().iter().filter_map(Tensor::table));
    let has_paths = batch.tensor("path").is_ok();
    for (number, (view, weight)) in sources.iter().enumerate() {
        let (found, _) = columns(view)?;
        let cause = if !(0.0..f64::INFINITY).contains(weight) {
            format!("its weight is {weight}. Give it one of 0 or more")
        } else if view.is_empty() && *weight > 0.0 {
            "it has no examples. Leave it out".into()
        } else if found != expected {
            format!(
                "it has the columns {found}, but the first has {expected}. Use one view for all"
            )
        } else if let Some(table) =
            first.about().tables.difference(&view.about().tables, coded(), has_paths)?
        {
            format!("it and the first each have their own {table}")
        } else {
            continue;
        };
        return Err(Error::request(format!("cannot mix view {number} (from 0): {cause}")));
    }
    Ok(())
}

/// Halves the sources again and again. Where the second half starts, `shares` gets the first
/// half's part of their weight, out of 2^64.
fn split_shares(weights: &[f64], shares: &mut [u64]) {
    let middle = weights.len() / 2;
    if middle > 0 {
        let share = weights[..middle].iter().sum::<f64>() / weights.iter().sum::<f64>();
        split_shares(&weights[..middle], &mut shares[..middle]);
        split_shares(&weights[middle..], &mut shares[middle..]);
        shares[middle] = (share * 18_446_744_073_709_551_616.0) as u64;
    }
}

#[derive(Debug)]
struct Mix {
    about: About,
    sources: Vec<View>,
    shares: Vec<u64>,
}

impl Mix {
    /// The source of the draw with this number, and how many draws that source had before.
    fn schedule(&self, mut draw: u64) -> (usize, u64) {
        let mut sources = 0..self.sources.len();
        while sources.len() > 1 {
            let middle = sources.start + sources.len() / 2;
            let share = u128::from(self.shares[middle]);
            let first_half = |draws: u128| ((draws * share + (1 << 63)) >> 64) as u64;
            let before = first_half(draw.into());
            if first_half(u128::from(draw) + 1) > before {
                (sources.end, draw) = (middle, before);
            } else {
                (sources.start, draw) = (middle, draw - before);
            }
        }
        (sources.start, draw)
    }

    /// Fills `picks`, and calls `visit` with each pass of a source that has any: its view, what to
    /// read there, and its picks.
    fn by_pass(
        &self,
        request: Request,
        picks: &mut Vec<Pick>,
        examples: &mut Vec<usize>,
        mut visit: impl FnMut(&View, Request, &mut [Pick]) -> Result<()>,
    ) -> Result<()> {
        let length = self.about.len as u64;
        let end = request.epoch.checked_add(1).and_then(|epochs| epochs.checked_mul(length));
        let end =
            end.ok_or_else(|| Error::request("a mix has at most 2^64 draws. Lower the epoch"))?;
        picks.clear();
        picks.extend(request.examples.iter().enumerate().map(|(slot, &example)| {
            let (source, draw) = self.schedule(end - length + example as u64);
            let len = self.sources[source].len() as u64;
            Pick { slot, source, pass: draw / len, position: (draw % len) as usize, part: (0, 0) }
        }));
        picks.sort_unstable_by_key(|pick| (pick.source, pick.pass));
        for picks in picks.chunk_by_mut(|a, b| (a.source, a.pass) == (b.source, b.pass)) {
            let (Pick { source, pass, .. }, view) = (picks[0], &self.sources[picks[0].source]);
            let key = Key::new(request.seed, pass, Purpose::Mix).at(source as u64);
            let permutation = Permutation::new(view.len(), key);
            examples.clear();
            examples.extend(picks.iter().map(|pick| pick.position));
            permutation.apply(examples);
            visit(view, Request { examples, seed: key.0, epoch: pass, ..request }, picks)?;
        }
        Ok(())
    }
}

impl Fill for Mix {
    fn about(&self) -> &About {
        &self.about
    }

    fn fill(&self, request: Request, batch: &mut Batch) -> Result<()> {
        let scratch = &mut batch.scratch;
        let (mut picks, mut parts) = (take(&mut scratch.picks), take(&mut scratch.parts));
        // This part has no examples, and gives the columns even if no other does.
        parts.resize_with(parts.len().max(1), Batch::new);
        self.sources[0].take(&[], 0, 0, &mut parts[0])?;
        let mut used = 1;
        self.by_pass(request, &mut picks, &mut scratch.drawn, |view, request, picks| {
            parts.resize_with(parts.len().max(used + 1), Batch::new);
            view.take(request.examples, request.seed, request.epoch, &mut parts[used])?;
            picks.iter_mut().enumerate().for_each(|(place, pick)| pick.part = (used, place));
            used += 1;
            Ok(())
        })?;
        picks.sort_unstable_by_key(|pick| pick.slot);
        batch.merge(&parts[..used], picks.iter().map(|pick| pick.part))?;
        (batch.scratch.picks, batch.scratch.parts) = (picks, parts);
        Ok(())
    }

    fn lengths(&self, request: Request, lengths: &mut Vec<usize>) -> Result<()> {
        self.sources[0].0.lengths(Request { examples: &[], ..request }, lengths)?;
        let (first, mut own) = (lengths.len(), Vec::new());
        lengths.resize(first + request.examples.len(), 0);
        self.by_pass(request, &mut Vec::new(), &mut Vec::new(), |view, request, picks| {
            own.clear();
            view.0.lengths(request, &mut own)?;
            picks.iter().zip(&own).for_each(|(pick, &length)| lengths[first + pick.slot] = length);
            Ok(())
        })
    }
}
