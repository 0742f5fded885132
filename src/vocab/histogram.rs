//! Counts how often each id occurs.

/// A count for each id, or none for an id that does not occur.
#[derive(Debug, Default)]
pub(crate) struct Histogram(Vec<Option<u64>>);

impl Histogram {
    /// Adds `counts`. A count of 0 records that the id occurs only in splits that are not counted.
    pub fn add(&mut self, counts: impl IntoIterator<Item = (u32, u64)>) {
        for (id, count) in counts {
            self.0.resize(self.0.len().max(id as usize + 1), None);
            *self.0[id as usize].get_or_insert(0) += count;
        }
    }

    /// Returns the count of `id`: `None` if it does not occur, and 0 if only uncounted splits have
    /// it.
    pub fn get(&self, id: usize) -> Option<u64> {
        self.0.get(id).copied().flatten()
    }

    /// Yields each id that occurs, with its count.
    pub fn iter(&self) -> impl Iterator<Item = (u32, u64)> {
        (0..).zip(&self.0).filter_map(|(id, &count)| Some((id, count?)))
    }
}

/// Counts the ids of rows on one thread.
#[derive(Debug, Default)]
pub(crate) struct IdCounter {
    /// For each id, four small counts that take turns, so that in a run of one id no increment
    /// waits for the one before it.
    small: Vec<[u8; 4]>,
    /// For each id, what has overflowed from those.
    large: Vec<u64>,
}

impl IdCounter {
    /// Counts `ids`, which are below `id_count`. Skips negative ids, which mean no id.
    pub fn add(&mut self, ids: &[i32], id_count: usize) {
        if self.small.is_empty() {
            *self = Self { small: vec![[0; 4]; id_count], large: vec![0; id_count] };
        }
        let (small, large) = (&mut self.small[..], &mut self.large[..]);
        let mut add = |turn: usize, id: i32| {
            if let Some(counts) = small.get_mut(id as u32 as usize) {
                counts[turn] = counts[turn].wrapping_add(1);
                if counts[turn] == 0 {
                    large[id as usize] += 256;
                }
            }
        };
        let (fours, rest) = ids.as_chunks::<4>();
        fours.iter().for_each(|ids| (0..4).for_each(|turn| add(turn, ids[turn])));
        rest.iter().for_each(|&id| add(0, id));
    }

    /// Yields each id that occurs, with its count.
    pub fn counts(&self) -> impl Iterator<Item = (u32, u64)> {
        let sum =
            |(small, large): (&[u8; 4], &u64)| large + small.map(u64::from).iter().sum::<u64>();
        (0..).zip(self.small.iter().zip(&self.large).map(sum)).filter(|&(_, count)| count > 0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn counts_go_past_the_small_counters() {
        let ids = Vec::from_iter((0..5003).map(|i| [3, 3, -1, 3, 0][i % 5]));
        let mut counter = IdCounter::default();
        counter.add(&ids, 5);
        assert_eq!(Vec::from_iter(counter.counts()), [(0, 1000), (3, 3002)]);
    }
}
