//! Random numbers and permutations that are pure functions of a key.
//!
//! They are implemented here rather than taken from a library because they must never change: they
//! define the orders in `docs/order.md`.

use std::sync::Arc;

/// What a stream of random numbers is used for. Each use has its own stream, so that none is
/// correlated with another.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Purpose {
    Shuffle = 0,
    Radius = 1,
    Subsample = 2,
    Negatives = 3,
    Mix = 4,
    Buckets = 5,
}

/// A random number, and the seed of a wyrand sequence of further ones.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Key(pub u64);

impl Key {
    pub fn new(seed: u64, epoch: u64, purpose: Purpose) -> Self {
        Self(0).derive(seed).derive(epoch).derive(purpose as u64)
    }

    /// Derives the key at index `number` of this key's sequence.
    #[inline(always)]
    pub fn derive(self, number: u64) -> Self {
        let state = self.0.wrapping_add(number.wrapping_add(1).wrapping_mul(0x2d35_8dcc_aa6c_78a5));
        let product = u128::from(state) * u128::from(state ^ 0x8bb8_4b93_962e_acc9);
        Self(product as u64 ^ (product >> 64) as u64)
    }

    /// Returns the random number scaled to `0..bound`.
    #[inline(always)]
    pub fn below(self, bound: usize) -> usize {
        ((u128::from(self.0) * bound as u128) >> 64) as usize
    }
}

/// The length below which a permutation uses `SMALL_ROUNDS`. Short permutations need more rounds to
/// mix, because each round has few inputs.
const SMALL: usize = 1 << 12;
const SMALL_ROUNDS: usize = 12;
const ROUNDS: usize = 3;
/// The maximum size of the table of precomputed steps. Each step then fits in 16 bits.
const MAX_STEPS: usize = 1 << 16;

/// A permutation of `0..len`: a Feistel network on a grid that is barely larger than `len`, applied
/// again until the result is below `len`.
#[derive(Clone, Debug)]
pub(crate) struct Permutation {
    len: usize,
    /// The precomputed steps of each round: one for each column, then one for each row.
    steps: Option<Arc<[u16]>>,
    /// The base-2 logarithm of the number of columns in the grid.
    bits: u32,
    rows: usize,
    rounds: usize,
    keys: [[Key; 2]; SMALL_ROUNDS],
}

impl Permutation {
    pub fn new(len: usize, key: Key) -> Self {
        let bits = len.max(16).ilog2() / 2;
        Self {
            len,
            steps: None,
            bits,
            rows: len.max(16).div_ceil(1 << bits),
            rounds: if len < SMALL { SMALL_ROUNDS } else { ROUNDS },
            keys: std::array::from_fn(|round| {
                [0, 1].map(|half| key.derive(2 * round as u64 + half))
            }),
        }
    }

    /// Precomputes each round's steps, if they are few enough to stay in the CPU cache. The
    /// permutation does not change.
    pub fn with_lookup_tables(mut self) -> Self {
        let columns = 1 << self.bits;
        if self.rounds * (self.rows + columns) <= MAX_STEPS {
            let of_round = |round| {
                let this = &self;
                let down = (0..columns).map(move |column| this.down(round, column));
                down.chain((0..this.rows).map(move |row| this.across(round, row)))
            };
            self.steps =
                Some((0..self.rounds).flat_map(of_round).map(|step| step as u16).collect());
        }
        self
    }

    /// Replaces each position, which must be below `len`, with its permuted value.
    pub fn apply(&self, positions: &mut [usize]) {
        let columns = 1 << self.bits;
        let per_round = self.rows + (1 << self.bits);
        match self.steps.as_deref() {
            Some(steps) => self.apply_with(
                positions,
                |round, column| steps[round * per_round + column].into(),
                |round, row| steps[round * per_round + columns + row].into(),
            ),
            None => self.apply_with(
                positions,
                |r, column| self.down(r, column),
                |r, row| self.across(r, row),
            ),
        }
    }

    /// Returns the step that `round` adds to the row, given the column.
    #[inline(always)]
    fn down(&self, round: usize, column: usize) -> usize {
        self.keys[round][0].derive(column as u64).below(self.rows)
    }

    /// Returns the step that `round` adds to the column, given the row. Only the low bits matter.
    #[inline(always)]
    fn across(&self, round: usize, row: usize) -> usize {
        self.keys[round][1].derive(row as u64).0 as usize
    }

    #[inline(always)]
    fn apply_with(&self, positions: &mut [usize], down: impl Step, across: impl Step) {
        // Process four positions at a time, because each is one long chain of dependent
        // instructions.
        let (fours, rest) = positions.as_chunks_mut::<4>();
        fours.iter_mut().for_each(|four| *four = self.network(*four, down, across));
        rest.iter_mut().for_each(|at| [*at] = self.network([*at], down, across));
        for position in positions {
            while *position >= self.len {
                [*position] = self.network([*position], down, across);
            }
        }
    }

    #[inline(always)]
    fn network<const N: usize>(
        &self,
        positions: [usize; N],
        down: impl Step,
        across: impl Step,
    ) -> [usize; N] {
        let mask = (1 << self.bits) - 1;
        let mut cells = positions.map(|position| (position >> self.bits, position & mask));
        for round in 0..self.rounds {
            for (row, column) in &mut cells {
                *row += down(round, *column);
                *row = (*row).min(row.wrapping_sub(self.rows));
            }
            for (row, column) in &mut cells {
                *column = column.wrapping_add(across(round, *row)) & mask;
            }
        }
        cells.map(|(row, column)| row << self.bits | column)
    }
}

/// A function from a round and a column or row to the step that the round adds.
trait Step: Fn(usize, usize) -> usize + Copy {}
impl<F: Fn(usize, usize) -> usize + Copy> Step for F {}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use super::*;

    impl Permutation {
        fn get(&self, mut position: usize) -> usize {
            self.apply(std::slice::from_mut(&mut position));
            position
        }
    }

    fn order(len: usize, seed: u64) -> impl Iterator<Item = usize> {
        let permutation = Permutation::new(len, Key::new(seed, 0, Purpose::Shuffle));
        (0..len).map(move |position| permutation.get(position))
    }

    /// Asserts that Pearson's statistic against `cells` equally likely outcomes is within five
    /// standard deviations of its mean.
    #[track_caller]
    fn assert_uniform(outcomes: impl Iterator<Item = usize>, cells: usize, what: &str) {
        let mut counts = HashMap::new();
        outcomes.for_each(|outcome| *counts.entry(outcome).or_insert(0.0) += 1.0);
        let total: f64 = counts.values().sum();
        let statistic = counts.values().map(|n| n * n).sum::<f64>() * cells as f64 / total - total;
        let freedom = (cells - 1) as f64;
        assert!(statistic < freedom + 5.0 * (2.0 * freedom).sqrt(), "{what}: {statistic}");
    }

    #[test]
    fn tables_give_the_same_order_up_to_their_limit() {
        for (len, has_tables) in
            [(0, true), (5, true), (4097, true), (111_000_000, true), (1 << 27, false)]
        {
            let plain = Permutation::new(len, Key(7));
            let fast = plain.clone().with_lookup_tables();
            assert_eq!(fast.steps.is_some(), has_tables, "{len}");
            assert!((0..len).step_by(len / 5000 + 1).all(|at| plain.get(at) == fast.get(at)));
        }
    }

    #[test]
    fn a_key_gives_the_sequence_of_another_implementation_of_wyrand() {
        let mut other = fastrand::Rng::with_seed(1_234_567);
        assert!((0..100).all(|number| Key(1_234_567).derive(number).0 == other.u64(..)));
    }

    #[test]
    fn every_length_gives_a_permutation() {
        for len in (0..300).chain([4095, 4096, 4097, 65_537]) {
            let mut sorted: Vec<_> = order(len, len as u64).collect();
            sorted.sort();
            assert!(sorted.into_iter().eq(0..len), "{len}");
        }
        for len in [(1 << 40) + 1, usize::MAX] {
            assert!(order(len, 0).take(100).all(|example| example < len && example > 1 << 20));
        }
    }

    #[test]
    fn all_orders_of_a_few_examples_are_equally_likely() {
        for (len, orders) in [(2, 2), (3, 6), (4, 24), (5, 120), (6, 720)] {
            let number = |seed| order(len, seed).fold(0, |number, example| number * len + example);
            assert_uniform((0..10_000).map(number), orders, &format!("{len}"));
        }
    }

    #[test]
    fn neighbours_land_anywhere_and_at_any_distance_at_awkward_lengths() {
        for len in [7, 16, 17, 31, 33, 101, 257, 4095, 4096, 4097, 8191] {
            // Positions that share a row of the grid, and positions that share a column.
            for other in [1, 1 << (len.max(16_usize).ilog2() / 2)] {
                let pair = |seed| {
                    let permutation = Permutation::new(len, Key::new(seed, 0, Purpose::Shuffle));
                    (permutation.get(0), permutation.get(other))
                };
                let pairs: Vec<_> = (0..20_000).map(pair).collect();
                assert_uniform(pairs.iter().map(|pair| pair.0), len, &format!("place in {len}"));
                let distances = pairs.iter().map(|(a, b)| (a + len - b) % len);
                assert_uniform(distances, len - 1, &format!("distance in {len}"));
            }
        }
    }

    #[test]
    fn one_order_shows_no_pattern_between_a_position_its_example_and_the_next() {
        for len in [4097, 65_536, 100_003] {
            let examples: Vec<_> = order(len, 1).collect();
            let cell = |a: usize, b: usize| a * 16 / len * 16 + b * 16 / len;
            assert_uniform((0..len).map(|i| cell(i, examples[i])), 256, "position");
            assert_uniform(examples.windows(2).map(|w| cell(w[0], w[1])), 256, "next");
            assert_uniform((0..len).map(|i| i % 16 * 16 + examples[i] % 16), 256, "low bits");
        }
    }
}
