//! The keys and values of the caches: a chunk of text in 16 bytes, and its ids in another 16.

use std::ops::Range;

use wide::{i32x8, u16x8, u64x2};

/// The number of bytes that are read from the start of a chunk, whatever its length. A chunk of
/// this length or more is *long*.
pub(super) const KEY_BYTES: usize = 16;

/// A chunk's bytes padded with zeros, with its length in the last byte. The second word is thus
/// never less than 2^56.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Key(pub [u64; 2]);

/// Up to seven ids of 16 bits or four of 24, with their number in the last byte. If that byte is
/// [`INDIRECT`], the first word is a range of something else.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Value(pub [u64; 2]);

const INDIRECT: u64 = 0xff << 56;

/// For each length of a chunk: the mask that selects its bytes, and the length in the last byte.
static MASKS: [[[u64; 2]; 2]; KEY_BYTES + 1] = {
    let mut masks = [[[0; 2]; 2]; KEY_BYTES + 1];
    let mut length = 0;
    while length <= KEY_BYTES {
        let mask = (1_u128 << (8 * (length % KEY_BYTES))) - 1;
        masks[length] = [[mask as u64, (mask >> 64) as u64], [0, (length as u64) << 56]];
        length += 1;
    }
    masks
};

impl Key {
    /// Returns the key of the chunk at `start..end`. `text` has [`KEY_BYTES`] bytes from `start`.
    /// All long chunks get the same key, which no cache has.
    #[inline(always)]
    pub fn new(text: &[u8], start: u32, end: u32) -> Self {
        let [mask, length] = MASKS[end.wrapping_sub(start).min(KEY_BYTES as u32) as usize];
        let bytes: u64x2 =
            bytemuck::pod_read_unaligned(&text[start as usize..start as usize + KEY_BYTES]);
        Self((bytes & u64x2::new(mask) | u64x2::new(length)).to_array())
    }

    /// Returns whether this is the key that [`Self::new`] gives all long chunks.
    #[inline(always)]
    pub fn is_long(self) -> bool {
        self.0[1] >> 56 == KEY_BYTES as u64
    }

    /// Returns the key of a long chunk in the shared cache.
    pub fn long(hash: u64, length: usize) -> Self {
        Self([hash, 0xff << 56 | length as u64])
    }

    /// Returns a weak hash for a thread's own cache, where a collision only costs a miss.
    #[inline(always)]
    pub fn quick_hash(self) -> u64 {
        (self.0[0] ^ self.0[1].rotate_left(29)).wrapping_mul(0x9e37_79b9_7f4a_7c15)
    }

    /// Compares without a branch, as the outcome is hard to predict.
    #[inline(always)]
    pub fn differs_from(self, other: Self) -> bool {
        (self.0[0] ^ other.0[0]) | (self.0[1] ^ other.0[1]) != 0
    }
}

impl Value {
    /// Returns `None` if there are too many ids. `is_wide` if ids may need more than 16 bits.
    #[inline]
    pub fn of_ids(ids: &[i32], is_wide: bool) -> Option<Self> {
        let (width, room) = if is_wide { (32, 4) } else { (16, 7) };
        (ids.len() <= room).then(|| {
            let bits = ids.iter().rev().fold(0, |bits, &id| bits << width | id as u128);
            Self([bits as u64, (bits >> 64) as u64 | (ids.len() as u64) << 56])
        })
    }

    #[inline(always)]
    pub fn indirect(range: Range<usize>) -> Self {
        Self([(range.end as u64) << 32 | range.start as u64, INDIRECT])
    }

    /// Returns the range of an indirect value.
    #[inline(always)]
    pub fn range(&self) -> Option<Range<usize>> {
        (self.0[1] >= INDIRECT).then_some(self.0[0] as u32 as usize..(self.0[0] >> 32) as usize)
    }

    /// Returns the ids of a value that is not indirect, followed by filler, and their number.
    #[inline(always)]
    pub fn ids(&self, is_wide: bool) -> ([i32; 8], usize) {
        let ids = match is_wide {
            true => bytemuck::cast::<_, i32x8>([self.0, [0; 2]]) & i32x8::splat(0xff_ffff),
            false => i32x8::from_u16x8(bytemuck::cast::<_, u16x8>(self.0)),
        };
        (ids.to_array(), (self.0[1] >> 56) as usize)
    }
}
