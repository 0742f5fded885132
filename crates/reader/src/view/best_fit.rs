//! Packs items into bins by best fit decreasing: from the largest item to the smallest, each goes to
//! the fullest bin that has room for it.

use std::collections::BTreeMap;

use crate::Result;
use crate::batch::{refill, reserve};

/// The items of each bin. The bins are in the order of their first items.
#[derive(Default)]
pub(super) struct Bins {
    /// The numbers of all packed items, bin by bin, and rising within each.
    items: Vec<u32>,
    /// The end of each bin in `items`.
    ends: Vec<u32>,
}

impl Bins {
    /// Packs fewer than 2^32 items into bins of `capacity`.
    ///
    /// `for_each_size` is called twice, and must give each item's size in order. The sizes are not
    /// kept, which halves the memory. An item of size 0 is in no bin.
    pub fn pack(
        capacity: usize,
        mut for_each_size: impl FnMut(&mut dyn FnMut(usize)) -> Result<()>,
    ) -> Result<Self> {
        let mut counts = vec![0_u32];
        for_each_size(&mut |size| {
            counts.resize(counts.len().max(size + 1), 0);
            counts[size] += 1;
        })?;
        let (bins_by_rank, mut loads) = assign(capacity, &counts)?;

        // Each size's count becomes the rank of its next item.
        let mut rank = 0;
        for count in counts.iter_mut().rev() {
            rank += std::mem::replace(count, rank);
        }
        let mut bins = Self::default();
        refill(&mut bins.items, bins_by_rank.len(), 0)?;
        reserve(&mut bins.ends, loads.len())?;
        // Once a bin has its place in `items`, its load becomes the position of its next item.
        let mut has_place = vec![false; loads.len()];
        let mut item = 0;
        for_each_size(&mut |size| {
            if size > 0 {
                let bin = bins_by_rank[counts[size] as usize] as usize;
                counts[size] += 1;
                if !std::mem::replace(&mut has_place[bin], true) {
                    let start = bins.ends.last().map_or(0, |&end| end);
                    bins.ends.push(start + std::mem::replace(&mut loads[bin], start));
                }
                bins.items[loads[bin] as usize] = item;
                loads[bin] += 1;
            }
            item += 1;
        })?;
        Ok(bins)
    }

    pub fn len(&self) -> usize {
        self.ends.len()
    }

    pub fn items(&self, bin: usize) -> &[u32] {
        let start = bin.checked_sub(1).map_or(0, |before| self.ends[before]);
        &self.items[start as usize..self.ends[bin] as usize]
    }
}

/// Returns the bin of each item, from the largest to the smallest, and each bin's number of items.
/// `counts` has the number of items of each size.
fn assign(capacity: usize, counts: &[u32]) -> Result<(Vec<u32>, Vec<u32>)> {
    let mut bins_by_rank = Vec::new();
    reserve(&mut bins_by_rank, counts[1..].iter().map(|&count| count as usize).sum())?;
    let mut loads = Vec::new();
    let mut bins_by_room = BTreeMap::<usize, Vec<u32>>::new();
    let smallest = (1..counts.len()).find(|&size| counts[size] > 0).unwrap_or(1);
    for size in (1..counts.len()).rev() {
        let mut left = counts[size] as usize;
        while left > 0 {
            let best = bins_by_room.range_mut(size..).next();
            let (room, bin) =
                match best.and_then(|(&room, bins)| Some((room, bins.pop()?, bins.is_empty()))) {
                    Some((room, bin, was_last)) => {
                        if was_last {
                            bins_by_room.remove(&room);
                        }
                        (room, bin)
                    }
                    None => {
                        loads.push(0);
                        (capacity, loads.len() as u32 - 1)
                    }
                };
            // The best bin for one item stays the best for the next of that size, while it has room.
            let taken = left.min(room / size);
            bins_by_rank.resize(bins_by_rank.len() + taken, bin);
            loads[bin as usize] += taken as u32;
            left -= taken;
            if room - taken * size >= smallest {
                bins_by_room.entry(room - taken * size).or_default().push(bin);
            }
        }
    }
    Ok((bins_by_rank, loads))
}

impl Bins {
    /// Returns the number of bins whose first item is below `item`.
    pub fn count_before(&self, item: usize) -> usize {
        let starts_before = |start: u32| (self.items[start as usize] as usize) < item;
        match self.ends.split_last() {
            Some((_, ends)) if starts_before(0) => {
                1 + ends.partition_point(|&end| starts_before(end))
            }
            _ => 0,
        }
    }
}
