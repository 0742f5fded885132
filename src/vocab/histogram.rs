//! Counts how often each id occurs.

/// A count for each id. Adding and draining take time in proportion to the ids that occur, not to
/// the vocabulary's size.
#[derive(Debug, Default)]
pub(crate) struct Histogram {
    /// For each id: twice its count, plus 1 if it occurs at all.
    slots: Vec<u64>,
    /// The ids that occur, in the first `distinct` items.
    order: Vec<u32>,
    distinct: usize,
}

impl Histogram {
    /// Records that `ids` occur, and counts them if `counted`. Skips negative ids, which mean no
    /// id.
    pub fn add_all(&mut self, ids: &[i32], counted: bool) {
        self.make_room(ids.iter().copied().fold(0, i32::max) as usize);
        ids.iter().filter(|&&id| id >= 0).for_each(|&id| self.record(id as u32, counted.into()));
    }

    pub fn add(&mut self, counts: impl IntoIterator<Item = (u32, u64)>) {
        for (id, count) in counts {
            self.make_room(id as usize);
            self.record(id, count);
        }
    }

    /// Returns the count of `id`: `None` if it does not occur, and 0 if only uncounted splits have
    /// it.
    pub fn get(&self, id: usize) -> Option<u64> {
        self.slots.get(id).filter(|&&slot| slot != 0).map(|slot| slot >> 1)
    }

    /// Yields each id that occurs, with its count, and empties the histogram. The iterator must be
    /// fully consumed.
    pub fn drain(&mut self) -> impl Iterator<Item = (u32, u64)> {
        let ids = self.order[..std::mem::take(&mut self.distinct)].iter();
        ids.map(|&id| (id, std::mem::take(&mut self.slots[id as usize]) >> 1))
    }

    #[inline]
    fn make_room(&mut self, id: usize) {
        if id >= self.slots.len() {
            self.slots.resize(id + 1, 0);
            self.order.resize(id + 2, 0);
        }
    }

    /// Adds `count` to `id`, without an unpredictable branch on whether the id is new.
    #[inline(always)]
    fn record(&mut self, id: u32, count: u64) {
        let slot = &mut self.slots[id as usize];
        self.order[self.distinct] = id;
        self.distinct += usize::from(*slot == 0);
        *slot = (*slot | 1) + 2 * count;
    }
}
