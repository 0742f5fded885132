//! The merges of a BPE model: which pairs of tokens join, in which order, and into what.

use std::hash::{BuildHasher, RandomState};

use shardc_reader::prefetch;

use crate::formats::json::JsonStr;
use crate::tokenize::subwords::vocab::{MAX_IDS, ModelVocab};

/// The rank of a pair that does not merge.
pub(super) const NO_RANK: u32 = MAX_IDS;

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
    multiplier: u64,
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

/// Parses a model's merges into the ids of the left token, the right token and their result.
/// `prefix` is what a token starts with if it continues a word.
pub(super) fn parse(json: &str, vocab: &ModelVocab, prefix: &str) -> Result<Vec<[u32; 3]>, String> {
    let id = |token: &str| {
        vocab
            .id(token)
            .ok_or_else(|| format!("its merges need the token {token:?}, which it lacks"))
    };
    let mut joined = String::new();
    let mut merge = |left: &str, right: &str| {
        joined.clear();
        joined.extend([left, right.get(prefix.len()..).unwrap_or_default()]);
        Ok([id(left)?, id(right)?, id(&joined)?])
    };
    // A merge is `["a", "b"]`, or `"a b"` in older files.
    let merges: Result<Vec<_>, String> = match serde_json::from_str::<Vec<[JsonStr; 2]>>(json) {
        Ok(pairs) => pairs.iter().map(|[left, right]| merge(&left.0, &right.0)).collect(),
        Err(_) => {
            let invalid = || "its merges are not pairs of tokens".to_owned();
            let lines: Vec<JsonStr> = serde_json::from_str(json).map_err(|_| invalid())?;
            let lines = lines.iter().filter(|line| !line.0.starts_with("#version"));
            let pairs = lines.map(|line| line.0.split_once(' ').filter(|(_, b)| !b.contains(' ')));
            pairs.map(|pair| pair.ok_or_else(invalid).and_then(|(a, b)| merge(a, b))).collect()
        }
    };
    match merges? {
        merges if merges.len() > NO_RANK as usize => Err(format!("it has over {NO_RANK} merges")),
        merges => Ok(merges),
    }
}

impl MergeTable {
    /// Ranks `merges` in their order. A repeated pair has its last rank.
    pub fn new(merges: &[[u32; 3]]) -> Self {
        let free = Bucket { pairs: [Pair::FREE; 4], merges: [Merge { rank: NO_RANK, id: 0 }; 4] };
        let multiplier = RandomState::new().hash_one(0) | 1;
        let mut table = Self { buckets: vec![free; merges.len() * 2 / 3 + 1], multiplier };
        for (rank, &[left, right, id]) in (0..).zip(merges) {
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
        let product = pair.0.wrapping_mul(self.multiplier);
        let hash = (product ^ product >> 32).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let index = (((hash >> 32) * self.buckets.len() as u64) >> 32) as usize;
        prefetch(self.buckets.as_ptr().wrapping_add(index));
        index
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
