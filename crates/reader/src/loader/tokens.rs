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
use crate::view::FillRequest;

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
        // An empty view has one empty window, which fails if the view has no lengths.
        for number in 0..self.view.len().div_ceil(self.token_window_size()).max(1) {
            for size in self.cut_window(number, &mut window)? {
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
        let size = self.token_window_size();
        let number = positions.start / size;
        if window.cache_key != Some((self.order_hash, number)) {
            window.cache_key = None;
            self.cut_window(number, window)?;
            window.cache_key = Some((self.order_hash, number));
        }
        examples
            .extend_from_slice(&window.output_order[positions.start % size..][..positions.len()]);
        Ok(())
    }

    fn token_window_size(&self) -> usize {
        if self.start.bucket == 0 { DEFAULT_WINDOW } else { self.start.bucket }
    }

    /// Puts the examples of the window `number` in their final order, and returns the size of each
    /// of its batches.
    fn cut_window(&self, number: usize, window: &mut BucketWindow) -> Result<Vec<usize>> {
        let BucketWindow { examples, lengths, sorted, output_order, .. } = window;
        let State { seed, epoch, shuffle, bucket, max_tokens, .. } = self.start;
        let first = number * self.token_window_size();
        let positions = first..self.view.len().min(first + self.token_window_size());
        for values in [&mut *examples, lengths, sorted, output_order] {
            values.clear();
            reserve(values, positions.len())?;
        }
        self.order.append(positions, examples);
        let read =
            |prefetch| self.view.0.widths(FillRequest { examples, seed, epoch, prefetch }, lengths);
        self.view.info().disk_read_detector.with_mode(examples, read, || ())?;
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
