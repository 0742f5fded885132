//! Buckets: the order's windows of `bucket` positions, each sorted by length.

use std::ops::Range;

use super::order::windows;
use super::{Loader, State};
use crate::Result;
use crate::batch::Window;
use crate::view::Request;

impl Loader {
    /// Appends the examples at `positions` of the sorted order. The bucket must not be 0.
    pub(super) fn append_sorted(
        &self,
        positions: Range<usize>,
        window: &mut Window,
        examples: &mut Vec<usize>,
    ) -> Result<()> {
        for (number, positions, wanted) in windows(positions, self.start.bucket, self.view.len()) {
            if window.which != Some((self.identity, number)) {
                window.which = None;
                self.sort(positions, window)?;
                window.which = Some((self.identity, number));
            }
            examples.extend(window.sorted[wanted].iter().map(|&place| window.examples[place]));
        }
        Ok(())
    }

    pub(super) fn sort(&self, positions: Range<usize>, window: &mut Window) -> Result<()> {
        let Window { examples, lengths, sorted, .. } = window;
        let State { seed, epoch, remainder, .. } = self.start;
        let remainder = remainder.saturating_sub(positions.start);
        examples.clear();
        self.order.append(positions, examples);
        lengths.clear();
        let read = |ahead| self.view.0.lengths(Request { examples, seed, epoch, ahead }, lengths);
        self.view.about().gauge.watch(examples, read)?;
        sorted.clear();
        sorted.extend(0..examples.len());
        sorted.sort_unstable_by_key(|&place| (place >= remainder, lengths[place], place));
        Ok(())
    }
}
