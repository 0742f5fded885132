//! The merges of a BPE model: which pairs of tokens join, in which order, and into what.

use shardc_reader::prefetch;

use crate::tokenize::subwords::file::TokenPair;
use crate::tokenize::subwords::vocab::{MAX_IDS, ModelVocab};

/// The rank of a pair that does not merge.
pub(super) const NO_RANK: u32 = MAX_IDS;

const SMALL_IDS: usize = 320;
const NO_MERGE: Merge = Merge { rank: NO_RANK, id: 0 };

/// Two ids, the left one in the high half.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Pair(u64);

/// A pair's place in the order of merges, and the id that it becomes.
#[derive(Clone, Copy)]
pub(super) struct Merge {
    pub rank: u32,
    pub id: u32,
}

/// A hash table in which nearly every look-up reads one cache line, and needs no branch on whether
/// the pair is there.
pub(super) struct MergeTable {
    buckets: Vec<Bucket>,
    /// The merge of each pair of ids below [`SMALL_IDS`], which is where single bytes usually are.
    small: Vec<[Merge; SMALL_IDS]>,
}

/// Four entries, filled in order. What does not fit goes to the next bucket.
#[derive(Clone, Copy)]
#[repr(align(64))]
struct Bucket {
    pairs: [Pair; 4],
    merges: [Merge; 4],
}

impl Pair {
    const FREE: Self = Self(u64::MAX);

    #[inline(always)]
    pub fn new(left: u32, right: u32) -> Self {
        Self(u64::from(left) << 32 | u64::from(right))
    }
}

/// Returns the ids of each merge's left token, right token and result. `prefix` is what a token
/// starts with if it continues a word.
pub(super) fn merge_ids(
    merges: &[TokenPair],
    vocab: &ModelVocab,
    prefix: &str,
) -> Result<Vec<[u32; 3]>, String> {
    if merges.len() > NO_RANK as usize {
        return Err(format!("it has over {NO_RANK} merges"));
    }
    let id = |token: &str| {
        vocab
            .id(token)
            .ok_or_else(|| format!("its merges need the token {token:?}, which it lacks"))
    };
    let mut joined = String::new();
    let ids = |[left, right]: &TokenPair| {
        joined.clear();
        joined.extend([left, right.get(prefix.len()..).unwrap_or_default()]);
        Ok([id(left)?, id(right)?, id(&joined)?])
    };
    merges.iter().map(ids).collect()
}

impl MergeTable {
    /// Ranks `merges` in their order. A repeated pair has its last rank.
    pub fn new(merges: &[[u32; 3]]) -> Self {
        let free = Bucket { pairs: [Pair::FREE; 4], merges: [NO_MERGE; 4] };
        let small = vec![[NO_MERGE; SMALL_IDS]; SMALL_IDS];
        let mut table = Self { buckets: vec![free; merges.len() * 2 / 3 + 1], small };
        for (rank, &[left, right, id]) in (0..).zip(merges) {
            if (left.max(right) as usize) < SMALL_IDS {
                table.small[left as usize][right as usize] = Merge { rank, id };
            }
            let pair = Pair::new(left, right);
            let mut index = table.home(pair);
            loop {
                let Bucket { pairs, merges } = &mut table.buckets[index];
                if let Some(at) = pairs.iter().position(|&it| it == pair || it == Pair::FREE) {
                    (pairs[at], merges[at]) = (pair, Merge { rank, id });
                    break;
                }
                index = (index + 1) % table.buckets.len();
            }
        }
        table
    }

    /// Returns the index of the first bucket in which `pair` may be, and starts to load it.
    #[inline(always)]
    pub fn home(&self, pair: Pair) -> usize {
        let hash = pair.0.wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let index = (((hash >> 32) * self.buckets.len() as u64) >> 32) as usize;
        prefetch(self.buckets.as_ptr().wrapping_add(index));
        index
    }

    /// Returns the merge of two ids at once, without [`Self::home`] first.
    #[inline(always)]
    pub fn get_now(&self, left: u32, right: u32) -> Merge {
        match self.small.get(left as usize).and_then(|row| row.get(right as usize)) {
            Some(&merge) => merge,
            None => self.get(Pair::new(left, right), self.home(Pair::new(left, right))),
        }
    }

    /// Returns the merge of `pair`, which has [`NO_RANK`] if there is none.
    #[inline(always)]
    pub fn get(&self, pair: Pair, mut index: usize) -> Merge {
        loop {
            let Bucket { pairs, merges } = &self.buckets[index];
            // The last entry is the answer unless another is: it has the pair, or else it is free.
            let at = (0..3).fold(3, |at, i| at - (3 - i) * usize::from(pairs[i] == pair)) % 4;
            if (pairs[at].0 ^ pair.0).min(!pairs[at].0) == 0 {
                return merges[at];
            }
            index = (index + 1) % self.buckets.len();
        }
    }
}
