//! Length bucketing: groups the examples in each window of the epoch's order by length.
//!
//! A window is sorted and divided into *runs* of one batch each. Adjacent runs form a step, so that
//! no rank waits long for another. The steps are shuffled, and the ranks take turns at getting a
//! step's longer runs.

use std::ops::Range;

use super::order::windows;
use super::{Loader, Shuffle, State};
use crate::Result;
use crate::batch::{Window, reserve};
use crate::random::{Key, Permutation, Purpose};
use crate::view::Request;

impl Loader {
    /// Appends the examples at `positions` of the bucketed order. The bucket size must not be 0.
    pub(super) fn append_bucketed(
        &self,
        positions: Range<usize>,
        window: &mut Window,
        examples: &mut Vec<usize>,
    ) -> Result<()> {
        let size =
            self.start.bucket.div_ceil(self.step_of_runs()).saturating_mul(self.step_of_runs());
        for (number, positions, wanted) in windows(positions, size, self.view.len()) {
            if window.which != Some((self.identity, number)) {
                window.which = None;
                self.sort(positions.clone(), window)?;
                self.deal(number, self.start.remainder.saturating_sub(positions.start), window)?;
                window.which = Some((self.identity, number));
            }
            examples.extend_from_slice(&window.dealt[wanted]);
        }
        Ok(())
    }

    /// Returns the number of positions in one step, with the batch size and world size that the
    /// epoch began with. Returns 1 for order version 1, which has no runs.
    fn step_of_runs(&self) -> usize {
        self.start.run_size.saturating_mul(self.start.runs_per_step).max(1)
    }

    /// Finds the examples at `positions`, and sorts them by length.
    pub(super) fn sort(&self, positions: Range<usize>, window: &mut Window) -> Result<()> {
        let Window { examples, lengths, sorted, .. } = window;
        let State { seed, epoch, remainder, order_version, .. } = self.start;
        let remainder = remainder.saturating_sub(positions.start);
        for values in [&mut *examples, lengths, sorted] {
            values.clear();
            reserve(values, positions.len())?;
        }
        self.order.append(positions, examples);
        let read = |ahead| self.view.0.lengths(Request { examples, seed, epoch, ahead }, lengths);
        self.view.about().gauge.watch(examples, read)?;
        sorted.extend(0..examples.len());
        // Do not sort a partial last step: that would give its longest rows to the highest rank.
        let is_sorted =
            |place| place < remainder || order_version == 1 || self.start.runs_per_step == 1;
        sorted.sort_unstable_by_key(|&place| {
            (place >= remainder, if is_sorted(place) { lengths[place] } else { 0 }, place)
        });
        Ok(())
    }

    /// Puts the sorted window `number` in its final order. Positions from `remainder` on stay last.
    fn deal(&self, number: usize, remainder: usize, window: &mut Window) -> Result<()> {
        let Window { examples, sorted, dealt, .. } = window;
        let State { seed, epoch, shuffle, run_size, runs_per_step, order_version, .. } = self.start;
        dealt.clear();
        reserve(dealt, sorted.len())?;
        let step_size = self.step_of_runs();
        let steps = if order_version == 1 { 0 } else { remainder.min(sorted.len()) / step_size };
        let key = Key::new(seed, epoch, Purpose::Buckets);
        let mut order = Vec::from_iter(0..steps);
        if shuffle != Shuffle::None {
            Permutation::new(steps, key.at(0).at(number as u64)).apply(&mut order);
        }
        for step in order {
            // Over `runs_per_step` windows, each rank gets each of this step's runs once.
            let mut turn = [number % runs_per_step];
            if runs_per_step > 1 {
                let key = key.at(1).at((number / runs_per_step) as u64).at(step as u64);
                Permutation::new(runs_per_step, key).apply(&mut turn);
            }
            let (last, first) =
                sorted[step * step_size..][..step_size].split_at(turn[0] * run_size);
            dealt.extend(first.iter().chain(last).map(|&place| examples[place]));
        }
        dealt.extend(sorted[steps * step_size..].iter().map(|&place| examples[place]));
        Ok(())
    }
}
