//! Length bucketing: groups the examples in each window of the epoch's order by length.
//!
//! A window is sorted and divided into *runs* of one batch each. Adjacent runs form a step, so that
//! no rank waits long for another. The steps are shuffled, and the ranks take turns at getting a
//! step's longer runs.

use std::ops::Range;

use super::{Loader, Shuffle, State};
use crate::Result;
use crate::batch::{BucketWindow, reserve};
use crate::random::{Key, Permutation, Purpose};
use crate::view::Measure;

impl Loader {
    /// Appends the examples at the `wanted` positions of the bucketed order. The bucket size must not be 0.
    pub(super) fn append_bucketed(
        &self,
        mut wanted: Range<usize>,
        window: &mut BucketWindow,
        examples: &mut Vec<usize>,
    ) -> Result<()> {
        while !wanted.is_empty() {
            let (number, positions) = self.bucket_window(wanted.start);
            if window.cache_key != Some((self.order_hash, number)) {
                window.cache_key = None;
                self.sort_window(positions.clone(), window)?;
                self.shuffle_steps(
                    number,
                    self.start.partial_step_start.saturating_sub(positions.start),
                    window,
                )?;
                window.cache_key = Some((self.order_hash, number));
            }
            let count = wanted.end.min(positions.end) - wanted.start;
            examples
                .extend_from_slice(&window.output_order[wanted.start - positions.start..][..count]);
            wanted.start += count;
        }
        Ok(())
    }

    /// Returns the number and the positions of the bucket that has `position`.
    pub(super) fn bucket_window(&self, position: usize) -> (usize, Range<usize>) {
        let step = self.bucket_step_size();
        let size = self.start.bucket.div_ceil(step).saturating_mul(step);
        self.order.sorting_window(position, [size, step, self.view.len()])
    }

    /// Returns the number of positions in one step, with the batch size and world size that the
    /// epoch began with. Returns 1 for order version 1, which has no runs.
    fn bucket_step_size(&self) -> usize {
        self.start.run_size.saturating_mul(self.start.runs_per_step).max(1)
    }

    /// Finds the examples at `positions`, and sorts them by length.
    pub(super) fn sort_window(
        &self,
        positions: Range<usize>,
        window: &mut BucketWindow,
    ) -> Result<()> {
        let BucketWindow { examples, lengths, sorted, .. } = window;
        let State { partial_step_start, order_version, .. } = self.start;
        let partial_step_start = partial_step_start.saturating_sub(positions.start);
        for values in [&mut *examples, lengths, sorted] {
            values.clear();
            reserve(values, positions.len())?;
        }
        self.order.append(positions, examples);
        self.view.measure(Measure::Lengths, self.start.draws(), examples, lengths)?;
        sorted.extend(0..examples.len());
        // With several ranks, leave a partial last step unsorted, or the highest rank would get
        // its longest rows.
        let sorts_by_length =
            |slot| slot < partial_step_start || order_version == 1 || self.start.runs_per_step == 1;
        sorted.sort_unstable_by_key(|&slot| {
            (
                slot >= partial_step_start,
                if sorts_by_length(slot) { lengths[slot] } else { 0 },
                slot,
            )
        });
        Ok(())
    }

    /// Puts the sorted window `number` in its final order. Positions from `partial_step_start` on stay last.
    fn shuffle_steps(
        &self,
        number: usize,
        partial_step_start: usize,
        window: &mut BucketWindow,
    ) -> Result<()> {
        let BucketWindow { examples, sorted, output_order, .. } = window;
        let State { seed, epoch, shuffle, run_size, runs_per_step, order_version, .. } = self.start;
        output_order.clear();
        reserve(output_order, sorted.len())?;
        let step_size = self.bucket_step_size();
        let steps =
            if order_version == 1 { 0 } else { partial_step_start.min(sorted.len()) / step_size };
        let key = Key::new(seed, epoch, Purpose::Buckets);
        let mut order = Vec::from_iter(0..steps);
        if shuffle != Shuffle::None {
            Permutation::new(steps, key.derive(0).derive(number as u64)).apply(&mut order);
        }
        for step in order {
            // Rotate the step's runs among the ranks. Over `runs_per_step` windows, each rank gets
            // each of this step's runs once.
            let mut rotation = [number % runs_per_step];
            if runs_per_step > 1 {
                let key = key.derive(1).derive((number / runs_per_step) as u64).derive(step as u64);
                Permutation::new(runs_per_step, key).apply(&mut rotation);
            }
            let (head, tail) =
                sorted[step * step_size..][..step_size].split_at(rotation[0] * run_size);
            output_order.extend(tail.iter().chain(head).map(|&slot| examples[slot]));
        }
        output_order.extend(sorted[steps * step_size..].iter().map(|&slot| examples[slot]));
        Ok(())
    }
}
