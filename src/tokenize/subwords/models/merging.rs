//! Applies a BPE model's merges to words. In each word, the pair of neighbours with the lowest rank
//! joins, the leftmost first, until no pair has a rank.
//!
//! Each merge waits for look-ups that depend on the merge before it. So many words take turns, one
//! merge each, and a word's look-ups load while the other words have their turn.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::hint::select_unpredictable;
use std::ops::Range;

use super::Token;
use super::merge_table::{Merge, MergeTable, NO_RANK, Pair};
use crate::tokenize::simd::{Classifier, Kernel, run_fastest};

/// The most tokens for which searching an array is used in place of a heap.
const SHORT: usize = u64::BITS as usize;
/// The number of words that take turns.
const TURNS: usize = u32::BITS as usize;

/// The words that wait to be merged, and the working memory for that.
#[derive(Debug, Default)]
pub(super) struct Merger {
    /// Each word's place among the tokens.
    pub words: Vec<Range<usize>>,
    states: Vec<Word>,
}

#[derive(Clone, Copy, Debug)]
struct Word {
    /// For each token, the rank of its merge with the next one, times [`SHORT`], plus its index.
    ranks: [u32; SHORT],
    /// For each token, the id that this merge gives.
    results: [u32; SHORT],
    /// The index of the word's first token.
    first: usize,
    /// Has a bit for each token that has not been merged into the one before it.
    left_over: u64,
    /// The index of the pair that merges next.
    best: usize,
    /// The two pairs that the last merge made: each one's index, ids and bucket.
    new_pairs: [(usize, Pair, usize); 2],
}

impl Merger {
    /// Merges the waiting words. A token that joins the one before it gets the id [`Token::MERGED`].
    pub fn merge(&mut self, table: &MergeTable, tokens: &mut [Token]) {
        let free = Word {
            ranks: [0; SHORT],
            results: [0; SHORT],
            first: 0,
            left_over: 0,
            best: 0,
            new_pairs: Default::default(),
        };
        self.states.resize(self.states.len().max(self.words.len().min(TURNS)), free);
        run_fastest(MergeKernel { merger: self, table, tokens });
        self.words.clear();
    }
}

struct MergeKernel<'a> {
    merger: &'a mut Merger,
    table: &'a MergeTable,
    tokens: &'a mut [Token],
}

impl Kernel for MergeKernel<'_> {
    #[inline(always)]
    fn run(self, _: impl Classifier) {
        let Self { merger: Merger { words, states }, table, tokens } = self;
        for words in words.chunks(TURNS) {
            // Has a bit for each word that may have merges left.
            let mut active = 0_u32;
            for (number, (place, word)) in words.iter().zip(&mut *states).enumerate() {
                if place.len() > SHORT {
                    merge_with_heap(table, &mut tokens[place.clone()]);
                } else if place.len() > 1 {
                    word.start(table, place.start, &tokens[place.clone()]);
                    active |= 1 << number;
                }
            }
            // Each step is a loop of its own, so that the processor can overlap it for several words.
            loop {
                for number in bits(active) {
                    active ^= u32::from(!states[number].find_best()) << number;
                }
                if active == 0 {
                    break;
                }
                for number in bits(active) {
                    states[number].merge_best(table, tokens);
                }
                for number in bits(active) {
                    states[number].look_up_new_pairs(table);
                }
            }
        }
    }
}

#[inline(always)]
fn bits(mut mask: u32) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lowest = (mask != 0).then(|| mask.trailing_zeros() as usize);
        mask &= mask.wrapping_sub(1);
        lowest
    })
}

impl Word {
    #[inline(always)]
    fn start(&mut self, table: &MergeTable, first: usize, tokens: &[Token]) {
        self.ranks = [u32::MAX; SHORT];
        (self.first, self.left_over) = (first, u64::MAX >> (SHORT - tokens.len()));
        for (at, neighbours) in tokens.windows(2).enumerate() {
            self.set(at, table.get_now(neighbours[0].id, neighbours[1].id));
        }
    }

    #[inline(always)]
    fn set(&mut self, at: usize, merge: Merge) {
        self.ranks[at % SHORT] = merge.rank * SHORT as u32 + at as u32;
        self.results[at % SHORT] = merge.id;
    }

    /// Returns false if no merge is left.
    #[inline(always)]
    fn find_best(&mut self) -> bool {
        let best = self.ranks.iter().copied().fold(u32::MAX, u32::min);
        self.best = best as usize % SHORT;
        best < NO_RANK * SHORT as u32
    }

    #[inline(always)]
    fn merge_best(&mut self, table: &MergeTable, tokens: &mut [Token]) {
        let tokens = &mut tokens[self.first..];
        let at = self.best % SHORT;
        let id = self.results[at];
        let right = (self.left_over & !1 << at).trailing_zeros() as usize % SHORT;
        self.left_over ^= 1 << right;

        // Nothing branches on whether there is a neighbour, as that cannot be predicted. Without one,
        // the pair has an id that never merges.
        let (before, after) = (self.left_over & !(!0 << at), self.left_over & !1 << at);
        let previous = (before | 1).ilog2() as usize;
        let next = after.trailing_zeros() as usize % SHORT;
        let neighbour =
            |mask: u64, at: usize| select_unpredictable(mask != 0, tokens[at].id, NO_RANK);
        let pairs =
            [Pair::new(neighbour(before, previous), id), Pair::new(id, neighbour(after, next))];
        self.new_pairs =
            [(previous, pairs[0], table.home(pairs[0])), (at, pairs[1], table.home(pairs[1]))];

        (tokens[at].id, tokens[at].end) = (id, tokens[right].end);
        tokens[right].id = Token::MERGED;
        self.ranks[right] = u32::MAX;
    }

    /// If the merged token is the first, both pairs have the index 0, and the second is the real one.
    #[inline(always)]
    fn look_up_new_pairs(&mut self, table: &MergeTable) {
        for (at, pair, home) in self.new_pairs {
            self.set(at, table.get(pair, home));
        }
    }
}

/// Merges one word of any length, in the way of [`Merger::merge`].
pub(super) fn merge_with_heap(table: &MergeTable, tokens: &mut [Token]) {
    let count = tokens.len() as u32;
    // Each token's neighbours. An index outside the slice means that there is none.
    let mut links = Vec::from_iter((0..count).map(|at| [at.wrapping_sub(1), at + 1]));
    let merge_at = |tokens: &[Token], links: &[[u32; 2]], at: u32| {
        let left = tokens.get(at as usize)?;
        let merge = table.get_now(left.id, tokens.get(links[at as usize][1] as usize)?.id);
        (merge.rank != NO_RANK).then_some(Reverse((merge.rank, at, merge.id)))
    };
    let mut heap = BinaryHeap::from_iter((0..count).filter_map(|at| merge_at(tokens, &links, at)));
    while let Some(best @ Reverse((_, at, id))) = heap.pop() {
        // An earlier merge may have changed the pair.
        if merge_at(tokens, &links, at) != Some(best) {
            continue;
        }
        let [previous, right] = links[at as usize];
        let next = std::mem::replace(&mut links[right as usize][1], count);
        links[at as usize][1] = next;
        if let Some(link) = links.get_mut(next as usize) {
            link[0] = at;
        }
        (tokens[at as usize].id, tokens[at as usize].end) = (id, tokens[right as usize].end);
        tokens[right as usize].id = Token::MERGED;
        heap.extend([previous, at].into_iter().filter_map(|at| merge_at(tokens, &links, at)));
    }
}
