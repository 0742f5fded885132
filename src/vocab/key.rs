//! The hash table's key, which holds a word in 24 bytes, and its hash functions.

use std::hash::{BuildHasher, RandomState};

use crate::tokenize::Span;

const BYTES: usize = 24;
/// The length of the longest word that fits in a key. Longer words are called long.
const INLINE: usize = BYTES - 1;

/// A word's first 23 bytes, padded with zeros, then its length; 24 stands for any greater length.
///
/// With a count or an id beside it, a key fills half a cache line.
#[derive(Clone, Copy, Debug)]
pub(super) struct Key([u64; 3]);

/// For each length: three masks that select the word's bytes, then the length shifted into the last
/// byte.
static MASKS: [[u64; 4]; BYTES + 1] = {
    let mut masks = [[0; 4]; BYTES + 1];
    let mut length = 1;
    while length <= BYTES {
        masks[length] = masks[length - 1];
        if length <= INLINE {
            masks[length][(length - 1) / 8] |= 0xff << ((length - 1) % 8 * 8);
        }
        masks[length][3] = (length as u64) << 56;
        length += 1;
    }
    masks
};

impl Key {
    /// A key that equals no word's key.
    pub const NONE: Self = Self([u64::MAX; 3]);

    #[inline(always)]
    pub fn new(text: &[u8], [start, end]: Span) -> Self {
        let mask = &MASKS[end.wrapping_sub(start).min(BYTES as u32) as usize];
        let start = start as usize;
        let masked = |[a, b, c]: [u64; 3]| Self([a & mask[0], b & mask[1], c & mask[2] | mask[3]]);
        match text.get(start..start + BYTES) {
            Some(window) => masked(bytemuck::pod_read_unaligned(window)),
            None => masked(padded(&text[start..])),
        }
    }

    /// Makes the key of a long word, which holds the word's position in separate storage instead of
    /// its first bytes.
    pub fn stored_at(start: usize, length: usize) -> Self {
        Self([start as u64, length as u64, (BYTES as u64) << 56])
    }

    #[inline(always)]
    pub fn is_long(&self) -> bool {
        self.length() > INLINE
    }

    /// Returns the word of a short key, or of a key from [`Self::stored_at`].
    #[inline(always)]
    pub fn word<'a>(&'a self, stored: &'a [u8]) -> &'a [u8] {
        if self.is_long() {
            &stored[self.0[0] as usize..][..self.0[1] as usize]
        } else {
            &bytemuck::bytes_of(&self.0)[..self.length()]
        }
    }

    /// Returns a weak hash for the cache, where a collision only costs a miss.
    #[inline(always)]
    pub fn quick_hash(&self) -> u16 {
        ((self.0[0] ^ self.0[1].rotate_left(29)).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 48) as u16
    }

    #[inline(always)]
    fn length(&self) -> usize {
        (self.0[2] >> 56) as usize
    }
}

impl PartialEq for Key {
    /// Compares without a branch, as the outcome is hard to predict.
    #[inline(always)]
    fn eq(&self, other: &Self) -> bool {
        (self.0[0] ^ other.0[0]) | (self.0[1] ^ other.0[1]) | (self.0[2] ^ other.0[2]) == 0
    }
}

#[cold]
fn padded(rest: &[u8]) -> [u64; 3] {
    let mut window = [0; BYTES];
    window[..rest.len()].copy_from_slice(rest);
    bytemuck::cast(window)
}

/// The word table's hash function. It is seeded anew for each build, so that no corpus can be
/// crafted to collide. No output depends on the seed.
#[derive(Clone, Copy, Debug)]
pub(super) struct Hasher([u64; 4]);

impl Default for Hasher {
    fn default() -> Self {
        let state = RandomState::new();
        Self(std::array::from_fn(|i| state.hash_one(i)))
    }
}

impl Hasher {
    /// Hashes a word. Calls `word` only if the key is long.
    #[inline(always)]
    pub fn hash<'a>(&self, key: &Key, word: impl FnOnce() -> &'a [u8]) -> u64 {
        if key.is_long() { self.hash_long(word()) } else { self.mix(0, key.0) }
    }

    #[inline(always)]
    fn mix(&self, hash: u64, [a, b, c]: [u64; 3]) -> u64 {
        fold(fold(a ^ self.0[0], b ^ self.0[1] ^ hash) ^ self.0[2], c ^ self.0[3])
    }

    fn hash_long(&self, word: &[u8]) -> u64 {
        let windows = word.as_chunks::<BYTES>().0.iter().chain(word.last_chunk());
        windows.fold(word.len() as u64, |hash, window| self.mix(hash, bytemuck::cast(*window)))
    }
}

#[inline(always)]
fn fold(a: u64, b: u64) -> u64 {
    let product = u128::from(a) * u128::from(b);
    product as u64 ^ (product >> 64) as u64
}
