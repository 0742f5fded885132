//! A NumPy array, or one sample's part of a tensor.

use std::borrow::Cow;

use crate::source::number::Number;

#[derive(Clone, Copy, Debug)]
pub(super) struct Array<'a> {
    pub number: Number,
    pub is_big_endian: bool,
    pub is_column_major: bool,
    /// Empty for one number. Its product is the count of those in `bytes`.
    pub shape: &'a [usize],
    pub bytes: &'a [u8],
}

impl<'a> Array<'a> {
    /// Its numbers as a little-endian array, with the last index running fastest.
    pub fn in_order(&self) -> Cow<'a, [u8]> {
        let (width, mut bytes) = (self.number.bytes(), Cow::from(self.bytes));
        if self.is_column_major && self.shape.len() > 1 {
            let stored = |mut place: usize| {
                self.shape.iter().rev().fold(0, |stored, &side| {
                    let index = place % side;
                    place /= side;
                    stored * side + index
                })
            };
            let numbers =
                (0..bytes.len() / width).map(|i| &self.bytes[stored(i) * width..][..width]);
            bytes = numbers.flatten().copied().collect();
        }
        if self.is_big_endian {
            bytes.to_mut().chunks_mut(width).for_each(<[u8]>::reverse);
        }
        bytes
    }
}

/// The bytes of an array, unless they are too many to count.
pub(super) fn byte_count(number: Number, shape: &[usize]) -> Option<usize> {
    shape.iter().try_fold(number.bytes(), |bytes, &side| bytes.checked_mul(side))
}
