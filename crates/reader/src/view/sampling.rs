//! word2vec's subsampling and negative sampling, both driven by the vocabulary's counts.
//!
//! The tables use only sums, products, quotients and square roots, whose rounding IEEE 754 fixes,
//! so they are the same on every machine.

use std::fmt;

use crate::Error;
use crate::Result;
use crate::Vocab;
use crate::random::Key;

/// Probability 1, on the scale of a 32-bit draw.
const ONE: f64 = (1_u64 << 32) as f64;

/// Drops frequent words at random. Holds, for each id, the greatest 32-bit draw that keeps it.
pub(super) struct Subsampler(Vec<u32>);

impl Subsampler {
    pub fn new(vocab: &Vocab, threshold: f64) -> Result<Self> {
        let counts: Vec<u64> = vocab.ids().map(|id| vocab.count(id)).collect::<Result<_>>()?;
        let total: f64 = counts.iter().map(|&count| count as f64).sum();
        let keep = |&count: &u64| {
            let ratio = threshold * total / count as f64;
            if count == 0 { u32::MAX } else { ((ratio.sqrt() + ratio) * ONE) as u32 }
        };
        Ok(Self(counts.iter().map(keep).collect()))
    }

    #[inline(always)]
    pub fn keeps(&self, id: i32, draw: Key) -> bool {
        self.0.get(id as usize).is_none_or(|&limit| (draw.0 >> 32) as u32 <= limit)
    }
}

/// Draws words in proportion to count^0.75, in constant time, by Walker's alias method.
pub(super) struct NegativeSampler(Vec<AliasEntry>);

#[derive(Clone, Copy)]
struct AliasEntry {
    /// A 32-bit draw below this limit selects `ids[0]`, and any other `ids[1]`.
    limit: u32,
    ids: [i32; 2],
}

impl NegativeSampler {
    pub fn new(vocab: &Vocab) -> Result<Self> {
        let mut entries = Vec::new();
        let mut weights = Vec::new();
        for id in vocab.ids().filter(|&id| !vocab.is_special(id)) {
            let root = (vocab.count(id)? as f64).sqrt();
            if root > 0.0 {
                entries.push(AliasEntry { limit: u32::MAX, ids: [id, id] });
                weights.push(root * root.sqrt());
            }
        }
        if entries.is_empty() {
            return Err(Error::request(
                "negatives are sampled by word count, but every count in the vocabulary is 0. \
                 Omit negatives, or compile with a vocabulary that matches the text",
            ));
        }
        let scale = entries.len() as f64 / weights.iter().sum::<f64>();
        weights.iter_mut().for_each(|weight| *weight *= scale);
        let (mut light, mut heavy): (Vec<_>, Vec<_>) =
            (0..entries.len()).partition(|&entry| weights[entry] < 1.0);
        while let (Some(small), Some(&large)) = (light.pop(), heavy.last()) {
            entries[small].limit = (weights[small] * ONE) as u32;
            entries[small].ids[1] = entries[large].ids[0];
            weights[large] = (weights[large] + weights[small]) - 1.0;
            if weights[large] < 1.0 {
                light.extend(heavy.pop());
            }
        }
        Ok(Self(entries))
    }

    #[inline(always)]
    pub fn draw(&self, draw: Key) -> i32 {
        let entry = &self.0[draw.below(self.0.len())];
        entry.ids[usize::from(draw.0 as u32 >= entry.limit)]
    }
}

impl fmt::Debug for Subsampler {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Subsampler").finish_non_exhaustive()
    }
}

impl fmt::Debug for NegativeSampler {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Negatives").finish_non_exhaustive()
    }
}
