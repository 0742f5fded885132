//! A word as 16 bytes, and its hash.

use std::hash::{BuildHasher, RandomState};

use crate::tokenize::Span;

/// The longest word that a key holds whole.
const INLINE: usize = 15;

/// A word's first bytes, padded with zeros, then its length; 16 stands for any greater length.
#[derive(Clone, Copy, Debug)]
#[repr(align(8))]
pub(super) struct Key([u8; 16]);

/// For each length, the bytes that belong to the word.
static MASKS: [u128; INLINE + 2] = {
    let mut masks = [0; INLINE + 2];
    let mut length = 0;
    while length < masks.len() {
        masks[length] = (1 << (8 * if length < INLINE { length } else { INLINE })) - 1;
        length += 1;
    }
    masks
};

impl Key {
    /// The key of no word.
    pub const NONE: Self = Self([0xff; 16]);

    #[inline(always)]
    pub fn new(text: &[u8], [start, end]: Span) -> Self {
        let (start, length) = (start as usize, (end.wrapping_sub(start) as usize).min(INLINE + 1));
        let window = match text.get(start..start + 16).and_then(<[u8]>::first_chunk) {
            Some(window) => u128::from_le_bytes(*window),
            None => padded(&text[start..]),
        };
        Self((window & MASKS[length] | (length as u128) << 120).to_le_bytes())
    }

    /// In place of a long word's first bytes, where it is stored.
    pub fn stored_at(start: usize, length: u32) -> Self {
        Self((start as u128 | u128::from(length) << 64 | (INLINE as u128 + 1) << 120).to_le_bytes())
    }

    #[inline(always)]
    pub fn is_long(&self) -> bool {
        usize::from(self.0[INLINE]) > INLINE
    }

    /// The word of a short key, or of one from [`Self::stored_at`].
    #[inline]
    pub fn word<'a>(&'a self, stored: &'a [u8]) -> &'a [u8] {
        match self.is_long() {
            true => &stored[self.halves().0 as usize..][..self.halves().1 as u32 as usize],
            false => &self.0[..self.0[INLINE].into()],
        }
    }

    #[inline(always)]
    fn halves(&self) -> (u64, u64) {
        let bits = u128::from_le_bytes(self.0);
        (bits as u64, (bits >> 64) as u64)
    }
}

impl PartialEq for Key {
    /// Without a branch, as the outcome is hard to predict.
    #[inline(always)]
    fn eq(&self, other: &Self) -> bool {
        let ((a, b), (c, d)) = (self.halves(), other.halves());
        (a ^ c) | (b ^ d) == 0
    }
}

#[cold]
fn padded(rest: &[u8]) -> u128 {
    let mut window = [0; 16];
    window[..rest.len()].copy_from_slice(rest);
    u128::from_le_bytes(window)
}

/// Seeded anew for each build, so that no corpus can be made to collide. No output depends on it.
#[derive(Clone, Copy, Debug)]
pub(super) struct Hasher([u64; 2]);

impl Default for Hasher {
    fn default() -> Self {
        let state = RandomState::new();
        Self([state.hash_one(0), state.hash_one(1)])
    }
}

impl Hasher {
    /// One multiplication: good enough for a cache.
    #[inline(always)]
    pub fn quick(self, key: &Key) -> u64 {
        let (low, high) = key.halves();
        fold(low ^ self.0[0], high ^ self.0[1])
    }

    /// The hash of a word, which is only looked at if its key is long.
    #[inline(always)]
    pub fn full<'a>(self, key: &Key, word: impl FnOnce() -> &'a [u8]) -> u64 {
        let mixed = if key.is_long() { self.long(word()) } else { self.quick(key) };
        fold(mixed, 0x9e37_79b9_7f4a_7c15)
    }

    fn long(self, word: &[u8]) -> u64 {
        let windows = word.as_chunks().0.iter().chain(word.last_chunk());
        windows.fold(word.len() as u64, |hash, window| {
            let (low, high) = Key(*window).halves();
            fold(low ^ self.0[0], high ^ self.0[1] ^ hash)
        })
    }
}

#[inline(always)]
fn fold(a: u64, b: u64) -> u64 {
    let product = u128::from(a) * u128::from(b);
    product as u64 ^ (product >> 64) as u64
}
