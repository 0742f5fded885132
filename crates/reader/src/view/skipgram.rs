//! The view `skipgram`: word2vec's (target, context) pairs. An example's number is its target
//! word's position in the split.

use super::locator::{Locator, Rule};
use super::sampling::{Negatives, Subsampler};
use super::{About, Fill, Request, Skipgram};
use crate::batch::{Form, Piece, check_size, reserve};
use crate::random::{Key, Purpose};
use crate::value::{Id, any_width};
use crate::{Batch, Result, Split};

/// The most contexts that `keep_distinct` handles without sorting: enough for a radius of 8.
const FEW: usize = 16;

#[derive(Debug)]
pub(super) struct SkipgramView {
    about: About,
    split: Split,
    spec: Skipgram,
    locator: Locator,
    subsampler: Option<Subsampler>,
    negatives: Option<Negatives>,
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

impl Rule for Skipgram {
    #[inline(always)]
    fn examples(&self, len: usize) -> usize {
        len
    }

    fn margins(&self) -> (usize, usize) {
        (self.window, self.window)
    }
}

impl SkipgramView {
    pub fn new(split: Split, spec: Skipgram) -> Result<Self> {
        let vocab = split.vocab()?;
        let subsampler = (spec.subsample > 0.0).then(|| Subsampler::new(vocab, spec.subsample));
        let negatives = (spec.negatives > 0).then(|| Negatives::new(vocab));
        let depth = spec.paths.then(|| vocab.depth());
        let locator = Locator::new(&split, &spec)?;
        Ok(Self {
            about: About::new(&split, spec.clone(), locator.examples),
            subsampler: subsampler.transpose()?,
            negatives: negatives.transpose()?,
            depth: depth.transpose()?,
            split,
            spec,
            locator,
        })
    }

    #[inline]
    fn cut<T: Id>(&self, row: &[T], piece: &Piece, pairs: &mut Pairs) -> Result<()> {
        let Skipgram { window, min_window, unique, .. } = self.spec;
        let Pairs { targets, contexts, ends, .. } = pairs;
        let row_start = (piece.example - piece.skip) as u64;
        for (at, &target) in row.iter().enumerate().skip(piece.skip).take(piece.count) {
            let radius = pairs.radius.at(row_start + at as u64).below(window - min_window + 1);
            let (radius, first) = (min_window + radius, contexts.len());
            reserve(contexts, row.len().min(2 * radius))?;
            if let Some(subsampler) = &self.subsampler {
                let draw = |at: usize| pairs.subsample.at(row_start + at as u64);
                let kept =
                    |at: usize| Some(row[at].into()).filter(|&id| subsampler.keeps(id, draw(at)));
                if kept(at).is_some() {
                    contexts.extend((0..at).rev().filter_map(kept).take(radius));
                    contexts[first..].reverse();
                    contexts.extend((at + 1..row.len()).filter_map(kept).take(radius));
                }
            } else {
                let (from, to) = (at.saturating_sub(radius), (at + radius).min(row.len() - 1));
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

    fn add_negatives(&self, table: &Negatives, request: Request, batch: &mut Batch) -> Result<()> {
        let (width, pairs) = (self.spec.negatives, batch.rows_ended());
        let mut negatives = batch.filled(pairs, width, 0)?;
        let (key, mut start) = (Key::new(request.seed, request.epoch, Purpose::Negatives), 0);
        for (&example, &end) in request.examples.iter().zip(&batch.ends) {
            let (key, own) = (key.at(example as u64), &mut negatives[start * width..end * width]);
            own.iter_mut().zip(0..).for_each(|(slot, i)| *slot = table.draw(key.at(i)));
            start = end;
        }
        batch.push_words("negatives", Form::Fixed(width), negatives);
        Ok(())
    }

    fn add_paths(&self, depth: usize, targets: &[i32], batch: &mut Batch) -> Result<()> {
        let (vocab, pairs) = (self.split.vocab()?, batch.rows_ended());
        let mut paths = batch.filled(pairs, depth, -1_i32)?;
        let mut codes = batch.filled(pairs, depth, -1_i8)?;
        let mut start = 0;
        for (&target, &end) in targets.iter().zip(&batch.ends) {
            let (path, code) = (vocab.path(target)?, vocab.code(target)?);
            let (path, code) = (&path[..path.len().min(depth)], &code[..code.len().min(depth)]);
            for first in (start..end).map(|pair| pair * depth) {
                paths[first..][..path.len()].copy_from_slice(path);
                codes[first..][..code.len()].copy_from_slice(code);
            }
            start = end;
        }
        let mut mask = batch.with_room(codes.len())?;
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
    let (own, mut kept) = (&mut ids[first..], 0);
    if own.len() <= FEW {
        // An id's rank is the number of smaller ids, so duplicates share one. Unlike sorting,
        // counting has no branch to mispredict.
        let (mut all, mut sorted, mut places) = ([i32::MAX; FEW], [0; FEW], 0_u32);
        all[..own.len()].copy_from_slice(own);
        for &id in &*own {
            let place = all.iter().map(|&other| u32::from(other < id)).sum::<u32>();
            sorted[place as usize % FEW] = id;
            places |= 1 << place;
        }
        for (place, &id) in sorted.iter().enumerate().take(own.len()) {
            own[kept] = id;
            kept += (places >> place & 1) as usize;
        }
    } else {
        own.sort_unstable();
        for at in 0..own.len() {
            own[kept] = own[at];
            kept += usize::from(kept == 0 || own[kept] != own[kept - 1]);
        }
    }
    ids.truncate(first + kept);
}

impl Fill for SkipgramView {
    fn about(&self) -> &About {
        &self.about
    }

    fn fill(&self, request: Request, batch: &mut Batch) -> Result<()> {
        self.locator.locate(&self.split, &self.spec, request, &mut batch.scratch)?;
        reserve(&mut batch.ends, request.examples.len())?;
        let key = |purpose| Key::new(request.seed, request.epoch, purpose);
        let mut pairs = Pairs {
            radius: key(Purpose::Radius),
            subsample: key(Purpose::Subsample),
            targets: batch.with_room(request.examples.len())?,
            contexts: batch.buffer(),
            ends: &mut batch.ends,
        };
        for piece in &batch.scratch.pieces {
            any_width!(self.split.ids(piece.row)?, row => self.cut(row, piece, &mut pairs))?;
        }
        let Pairs { targets, contexts, .. } = pairs;
        let spread = batch.spread(targets.iter().copied())?;
        batch.push_words("target", Form::Scalar, spread);
        batch.push_words("context", Form::Scalar, contexts);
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
