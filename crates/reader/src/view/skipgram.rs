//! word2vec's views: `skipgram` has a row for each pair of a word and a neighbour, and `cbow` a row
//! for each word with all its neighbours. An example's number is its word's position in the split.

use super::locator::{ExampleRule, Locator, examples_before};
use super::mask::mask;
use super::sampling::{NegativeSampler, Subsampler};
use super::{Cbow, Fill, FillRequest, Skipgram, Spec, ViewInfo};
use crate::Batch;
use crate::Result;
use crate::Role;
use crate::Split;
use crate::batch::{ExampleRun, Form, check_size, reserve};
use crate::random::{Key, Purpose};
use crate::value::{Id, any_width};

/// The most contexts that `keep_distinct` handles without sorting: enough for a radius of 8.
const MAX_SMALL_SORT: usize = 16;

#[derive(Debug)]
pub(super) struct SkipgramView {
    info: ViewInfo,
    spec: Skipgram,
    is_cbow: bool,
    locator: Locator,
    subsampler: Option<Subsampler>,
    negatives: Option<NegativeSampler>,
    /// The length of the longest path in the Huffman tree, if paths were requested.
    depth: Option<usize>,
}

/// The (target, context) pairs of a batch that is being filled.
struct Pairs<'a> {
    radius: Key,
    subsample: Key,
    /// The target word of each example.
    targets: Vec<i32>,
    contexts: Vec<i32>,
    ends: &'a mut Vec<usize>,
}

impl ExampleRule for Skipgram {
    #[inline(always)]
    fn example_count(&self, len: usize) -> usize {
        len
    }

    fn context_size(&self) -> (usize, usize) {
        (self.window, self.window)
    }
}

impl SkipgramView {
    pub fn new(split: Split, spec: Skipgram, is_cbow: bool) -> Result<Self> {
        let vocab = split.vocab()?;
        let subsampler = (spec.subsample > 0.0).then(|| Subsampler::new(vocab, spec.subsample));
        let negatives = (spec.negatives > 0).then(|| NegativeSampler::new(vocab));
        let depth = spec.paths.then(|| vocab.depth());
        let locator = Locator::new(&split, &spec)?;
        let named: Spec = if is_cbow { Cbow(spec.clone()).into() } else { spec.clone().into() };
        Ok(Self {
            is_cbow,
            info: ViewInfo::new(&split, named, locator.examples),
            subsampler: subsampler.transpose()?,
            negatives: negatives.transpose()?,
            depth: depth.transpose()?,
            spec,
            locator,
        })
    }

    #[inline]
    fn append_pairs<T: Id>(&self, row: &[T], run: &ExampleRun, pairs: &mut Pairs) -> Result<()> {
        let Skipgram { window, min_window, unique, .. } = self.spec;
        let Pairs { targets, contexts, ends, .. } = pairs;
        let row_start = (run.example - run.skip) as u64;
        for (at, &target) in row.iter().enumerate().skip(run.skip).take(run.count) {
            let radius = pairs.radius.derive(row_start + at as u64).below(window - min_window + 1);
            let radius = min_window + radius;
            let first = contexts.len();
            reserve(contexts, row.len().min(2 * radius))?;
            if let Some(subsampler) = &self.subsampler {
                let draw = |at: usize| pairs.subsample.derive(row_start + at as u64);
                let kept =
                    |at: usize| Some(row[at].into()).filter(|&id| subsampler.keeps(id, draw(at)));
                if kept(at).is_some() {
                    contexts.extend((0..at).rev().filter_map(kept).take(radius));
                    contexts[first..].reverse();
                    contexts.extend((at + 1..row.len()).filter_map(kept).take(radius));
                }
            } else {
                let from = at.saturating_sub(radius);
                let to = (at + radius).min(row.len() - 1);
                contexts.extend((from..to).map(|i| row[i + usize::from(i >= at)].into()));
            }
            if unique {
                keep_distinct(contexts, first);
            }
            targets.push(target.into());
            ends.push(check_size(contexts.len(), 1)?);
        }
        Ok(())
    }

    /// Adds the columns of `cbow`. `batch.row_ends` has the end of each example's `contexts`, and
    /// then gets the end of its rows.
    fn push_windows(&self, targets: &[i32], contexts: &[i32], batch: &mut Batch) -> Result<()> {
        let width = 2 * self.spec.window;
        let mut lengths = std::mem::take(&mut batch.scratch.counts);
        lengths.clear();
        reserve(&mut lengths, targets.len())?;
        let mut start = 0;
        for end in &mut batch.row_ends {
            lengths.extend((*end > start).then(|| *end - start));
            start = std::mem::replace(end, lengths.len());
        }
        let mut windows =
            batch.filled(lengths.len(), width, self.info.split().marker(Role::Pad))?;
        let mut rest = contexts;
        for (window, &length) in windows.chunks_exact_mut(width).zip(&lengths) {
            window[..length].copy_from_slice(&rest[..length]);
            rest = &rest[length..];
        }
        let spread = batch.repeat_per_row(targets.iter().copied())?;
        batch.push_vocab_ids("target", Form::Scalar, spread);
        batch.push_vocab_ids("context", Form::Fixed(width), windows);
        let mask = mask(batch, lengths.iter().copied(), width)?;
        batch.push("context_mask", Form::Fixed(width), mask);
        batch.scratch.counts = lengths;
        Ok(())
    }

    fn add_negatives(
        &self,
        table: &NegativeSampler,
        request: FillRequest,
        batch: &mut Batch,
    ) -> Result<()> {
        let width = self.spec.negatives;
        let pairs = batch.rows_so_far();
        let mut negatives = batch.filled(pairs, width, 0)?;
        let key = Key::new(request.seed, request.epoch, Purpose::Negatives);
        let mut start = 0;
        for (&example, &end) in request.examples.iter().zip(&batch.row_ends) {
            let key = key.derive(example as u64);
            let slice = &mut negatives[start * width..end * width];
            slice.iter_mut().zip(0..).for_each(|(slot, i)| *slot = table.draw(key.derive(i)));
            start = end;
        }
        batch.push_vocab_ids("negatives", Form::Fixed(width), negatives);
        Ok(())
    }

    fn add_paths(&self, depth: usize, targets: &[i32], batch: &mut Batch) -> Result<()> {
        let vocab = self.info.split().vocab()?;
        let pairs = batch.rows_so_far();
        let mut paths = batch.filled(pairs, depth, -1_i32)?;
        let mut codes = batch.filled(pairs, depth, -1_i8)?;
        let mut start = 0;
        for (&target, &end) in targets.iter().zip(&batch.row_ends) {
            let path = vocab.path(target)?;
            let code = vocab.code(target)?;
            let path = &path[..path.len().min(depth)];
            let code = &code[..code.len().min(depth)];
            for first in (start..end).map(|pair| pair * depth) {
                paths[first..][..path.len()].copy_from_slice(path);
                codes[first..][..code.len()].copy_from_slice(code);
            }
            start = end;
        }
        let mut mask = batch.buffer_with_capacity(codes.len())?;
        mask.extend(codes.iter().map(|&code| code >= 0));
        batch.push("path", Form::Fixed(depth), paths);
        batch.push("code", Form::Fixed(depth), codes);
        batch.push("mask", Form::Fixed(depth), mask);
        Ok(())
    }
}

/// Sorts `ids[first..]` and removes its duplicates.
#[inline]
fn keep_distinct(ids: &mut Vec<i32>, first: usize) {
    let slice = &mut ids[first..];
    let mut kept = 0;
    if slice.len() <= MAX_SMALL_SORT {
        // An id's rank is the number of smaller ids, so duplicates share one. Unlike sorting,
        // counting has no branch to mispredict.
        let mut all = [i32::MAX; MAX_SMALL_SORT];
        let mut sorted = [0; MAX_SMALL_SORT];
        let mut places = 0_u32;
        all[..slice.len()].copy_from_slice(slice);
        for &id in &*slice {
            let position = all.iter().map(|&other| u32::from(other < id)).sum::<u32>();
            sorted[position as usize % MAX_SMALL_SORT] = id;
            places |= 1 << position;
        }
        for (position, &id) in sorted.iter().enumerate().take(slice.len()) {
            slice[kept] = id;
            kept += (places >> position & 1) as usize;
        }
    } else {
        slice.sort_unstable();
        for at in 0..slice.len() {
            slice[kept] = slice[at];
            kept += usize::from(kept == 0 || slice[kept] != slice[kept - 1]);
        }
    }
    ids.truncate(first + kept);
}

impl Fill for SkipgramView {
    fn info(&self) -> &ViewInfo {
        &self.info
    }

    fn examples_before(&self, rows: &[usize]) -> Result<Vec<Vec<usize>>> {
        Ok(vec![examples_before(self.info.split(), &self.spec, rows)?])
    }

    fn fill(&self, request: FillRequest, batch: &mut Batch) -> Result<()> {
        self.locator.locate(&self.spec, request, &mut batch.scratch)?;
        reserve(&mut batch.row_ends, request.examples.len())?;
        let key = |purpose| Key::new(request.seed, request.epoch, purpose);
        let mut pairs = Pairs {
            radius: key(Purpose::Radius),
            subsample: key(Purpose::Subsample),
            targets: batch.buffer_with_capacity(request.examples.len())?,
            contexts: batch.buffer(),
            ends: &mut batch.row_ends,
        };
        for run in &batch.scratch.example_runs {
            any_width!(request.split.ids(run.row)?, row => self.append_pairs(row, run, &mut pairs))?;
        }
        let Pairs { targets, contexts, .. } = pairs;
        if self.is_cbow {
            self.push_windows(&targets, &contexts, batch)?;
            batch.recycle(contexts);
        } else {
            let spread = batch.repeat_per_row(targets.iter().copied())?;
            batch.push_vocab_ids("target", Form::Scalar, spread);
            batch.push_vocab_ids("context", Form::Scalar, contexts);
        }
        if let Some(table) = &self.negatives {
            self.add_negatives(table, request, batch)?;
        }
        if let Some(depth) = self.depth {
            self.add_paths(depth, &targets, batch)?;
        }
        batch.recycle(targets);
        Ok(())
    }
}
