//! Batches of up to `max_tokens`: their number of rows times their longest row stays within it.
//!
//! Each window of the epoch's order is sorted by length and cut into batches, and those are
//! shuffled. None of that depends on the world size. The ranks take the batches in turn.

use std::ops::Range;

use super::{Loader, Shuffle, State};
use crate::Error;
use crate::Result;
use crate::batch::{BucketWindow, reserve};
use crate::random::{Key, Permutation, Purpose};
use crate::view::Measure;

/// The default size of a window, and its size if the examples are not sorted.
pub(super) const DEFAULT_WINDOW: usize = 1 << 16;
/// Every example's length is read when a loader is built, so an epoch must not be endless.
const MAX_EXAMPLES: usize = u32::MAX as usize;

impl Loader {
    /// Returns the position at which each batch starts, and then the end of the epoch.
    pub(super) fn token_batch_starts(&self) -> Result<Vec<usize>> {
        if self.view.len() > MAX_EXAMPLES {
            let message =
                format!("max_tokens works for up to {MAX_EXAMPLES} examples. Use batch_size");
            return Err(Error::request(message));
        }
        let mut starts = vec![0];
        let mut window = BucketWindow::default();
        // Fail early if the view has no lengths, even if it is empty.
        self.cut_window((0, 0..0), &mut window)?;
        while let Some(&position) = starts.last().filter(|&&start| start < self.view.len()) {
            for size in self.cut_window(self.token_window(position), &mut window)? {
                starts.push(starts[starts.len() - 1] + size);
            }
        }
        Ok(starts)
    }

    /// Appends the examples at `positions`, which must lie in one batch.
    pub(super) fn append_token_batch(
        &self,
        positions: Range<usize>,
        window: &mut BucketWindow,
        examples: &mut Vec<usize>,
    ) -> Result<()> {
        let (number, all) = self.token_window(positions.start);
        if window.cache_key != Some((self.order_hash, number)) {
            window.cache_key = None;
            self.cut_window((number, all.clone()), window)?;
            window.cache_key = Some((self.order_hash, number));
        }
        examples.extend_from_slice(
            &window.output_order[positions.start - all.start..][..positions.len()],
        );
        Ok(())
    }

    /// Returns the number and the positions of the window that has `position`.
    fn token_window(&self, position: usize) -> (usize, Range<usize>) {
        let size = if self.start.bucket == 0 { DEFAULT_WINDOW } else { self.start.bucket };
        self.order.sorting_window(position, [size, 1, self.view.len()])
    }

    /// Puts the examples of a window in their final order, and returns the size of each
    /// of its batches.
    fn cut_window(
        &self,
        (number, positions): (usize, Range<usize>),
        window: &mut BucketWindow,
    ) -> Result<Vec<usize>> {
        let BucketWindow { examples, lengths, sorted, output_order, .. } = window;
        let State { seed, epoch, shuffle, bucket, max_tokens, .. } = self.start;
        for values in [&mut *examples, lengths, sorted, output_order] {
            values.clear();
            reserve(values, positions.len())?;
        }
        self.order.append(positions, examples);
        self.view.measure(Measure::Widths, self.start.draws(), examples, lengths)?;
        sorted.extend(0..examples.len());
        if bucket > 0 {
            sorted.sort_by_key(|&slot| lengths[slot]);
        }
        let mut batches: Vec<Range<usize>> = Vec::new();
        let mut widest = 0;
        for (at, &slot) in sorted.iter().enumerate() {
            let width = lengths[slot].max(1);
            if width > max_tokens {
                return Err(Error::request(format!(
                    "example {} has {width} tokens, but max_tokens is {max_tokens}. Raise \
                     max_tokens, or cut the rows with the view's max_len",
                    examples[slot]
                )));
            }
            widest = widest.max(width);
            match batches.last_mut() {
                Some(last) if last.len() < max_tokens / widest => last.end += 1,
                _ => {
                    batches.push(at..at + 1);
                    widest = width;
                }
            }
        }
        let mut order = Vec::from_iter(0..batches.len());
        if shuffle != Shuffle::None && bucket > 0 {
            let key = Key::new(seed, epoch, Purpose::Buckets).derive(2).derive(number as u64);
            Permutation::new(batches.len(), key).apply(&mut order);
        }
        let slots = order.iter().flat_map(|&batch| &sorted[batches[batch].clone()]);
        output_order.extend(slots.map(|&slot| examples[slot]));
        Ok(order.iter().map(|&batch| batches[batch].len()).collect())
    }
}
