//! The merges of a BPE model, and the loop that applies them: it joins the pair of neighbours with
//! the lowest rank, the leftmost first, until no pair has a rank.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::hash::{BuildHasher, RandomState};

use hashbrown::HashTable;

use super::Token;
use crate::formats::json::JsonStr;
use crate::tokenize::subwords::vocab::{MAX_IDS, ModelVocab};

/// The rank of a pair that does not merge.
const NO_RANK: u32 = MAX_IDS;
/// The most tokens for which searching an array is used in place of a heap.
const SHORT: usize = u64::BITS as usize;

pub(super) struct Merges {
    /// Each pair of ids that merges, with its rank.
    ranks: HashTable<[u32; 3]>,
    multiplier: u64,
    /// For each rank, the id that the pair becomes.
    results: Vec<u32>,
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

impl Merges {
    /// Ranks `merges` in their order. A repeated pair has its last rank.
    pub fn new(merges: &[[u32; 3]]) -> Self {
        let multiplier = RandomState::new().hash_one(0) | 1;
        let mut ranks = HashTable::with_capacity(merges.len());
        for (rank, &[left, right, _]) in (0..).zip(merges) {
            let hash = |&[left, right, _]: &[u32; 3]| hash(multiplier, left, right);
            let entry = [left, right, rank];
            ranks.entry(hash(&entry), |known| known[..2] == entry[..2], hash).insert(entry);
        }
        Self { ranks, multiplier, results: merges.iter().map(|merge| merge[2]).collect() }
    }

    #[inline(always)]
    pub fn rank(&self, left: u32, right: u32) -> u32 {
        let is_pair = |entry: &[u32; 3]| (entry[0] == left) & (entry[1] == right);
        self.ranks.find(hash(self.multiplier, left, right), is_pair).map_or(NO_RANK, |e| e[2])
    }

    /// Merges `tokens`, which are not empty. Returns how many are left at the start of the slice.
    /// `first_rank` gives the rank of the tokens at `i` and `i + 1` before any merge.
    #[inline]
    pub fn apply(
        &self,
        tokens: &mut [Token],
        first_rank: impl Fn(&[Token], usize) -> u32,
    ) -> usize {
        if tokens.len() > SHORT {
            return self.apply_with_heap(tokens);
        }
        // For each token: the rank of its merge with the next one, and its index in the low bits.
        let mut pairs = [NO_RANK * SHORT as u32; SHORT];
        let pair = |rank: u32, at: usize| rank * SHORT as u32 + at as u32;
        let pairs = &mut pairs[..tokens.len()];
        (0..tokens.len() - 1).for_each(|at| pairs[at] = pair(first_rank(tokens, at), at));
        // Has a bit for each token that has not been merged into the one before it.
        let mut left_over = u64::MAX >> (SHORT - tokens.len());
        loop {
            let best = pairs.iter().copied().fold(u32::MAX, u32::min) as usize;
            let Some(&id) = self.results.get(best / SHORT) else { break };
            let at = best % SHORT;
            let right = (left_over & (!1 << at)).trailing_zeros() as usize;
            left_over ^= 1 << right;
            tokens[at] = Token { id, end: tokens[right].end, ..tokens[at] };
            pairs[right] = pair(NO_RANK, right);
            let next = tokens.get((left_over & (!1 << at)).trailing_zeros() as usize);
            pairs[at] = pair(next.map_or(NO_RANK, |next| self.rank(id, next.id)), at);
            if let Some(previous) = (left_over & !(!0 << at)).checked_ilog2() {
                let previous = previous as usize;
                pairs[previous] = pair(self.rank(tokens[previous].id, id), previous);
            }
        }
        let count = left_over.count_ones() as usize;
        for at in 0..count {
            tokens[at] = tokens[left_over.trailing_zeros() as usize];
            left_over &= left_over - 1;
        }
        count
    }

    fn apply_with_heap(&self, tokens: &mut [Token]) -> usize {
        let count = tokens.len() as u32;
        // Each token's neighbours. An index outside the slice means that there is none.
        let mut links = Vec::from_iter((0..count).map(|at| [at.wrapping_sub(1), at + 1]));
        let rank_at = |tokens: &[Token], links: &[[u32; 2]], at: u32| {
            let left = tokens.get(at as usize)?;
            let right = tokens.get(links[at as usize][1] as usize)?;
            let rank = self.rank(left.id, right.id);
            (rank != NO_RANK).then_some(Reverse((rank, at)))
        };
        let mut heap =
            BinaryHeap::from_iter((0..count).filter_map(|at| rank_at(tokens, &links, at)));
        while let Some(best @ Reverse((rank, at))) = heap.pop() {
            // An earlier merge may have changed the pair.
            if rank_at(tokens, &links, at) != Some(best) {
                continue;
            }
            let [previous, right] = links[at as usize];
            let next = std::mem::replace(&mut links[right as usize][1], count);
            links[at as usize][1] = next;
            if let Some(link) = links.get_mut(next as usize) {
                link[0] = at;
            }
            tokens[at as usize].id = self.results[rank as usize];
            tokens[at as usize].end = tokens[right as usize].end;
            heap.extend([previous, at].into_iter().filter_map(|at| rank_at(tokens, &links, at)));
        }
        let mut left_over = 0;
        let mut at = 0;
        while at < tokens.len() {
            tokens[left_over] = tokens[at];
            left_over += 1;
            at = links[at][1] as usize;
        }
        left_over
    }
}

#[inline(always)]
fn hash(multiplier: u64, left: u32, right: u32) -> u64 {
    let product = (u64::from(left) << 32 | u64::from(right)).wrapping_mul(multiplier);
    product ^ product >> 32
}
