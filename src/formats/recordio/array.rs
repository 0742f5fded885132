//! A borrowed n-dimensional array: a NumPy array, or one sample's slice of a tensor.

use std::borrow::Cow;

use crate::formats::number::NumberType;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Array<'a> {
    pub dtype: NumberType,
    pub is_big_endian: bool,
    pub is_column_major: bool,
    /// The dimensions, empty for a scalar. Their product is the number of elements in `bytes`.
    pub shape: &'a [usize],
    pub bytes: &'a [u8],
}

impl<'a> Array<'a> {
    /// Returns the elements as little-endian bytes in row-major order.
    pub fn to_row_major_le(self) -> Cow<'a, [u8]> {
        let width = self.dtype.byte_width();
        let mut bytes = Cow::from(self.bytes);
        if self.is_column_major && self.shape.len() > 1 {
            let stored = |mut position: usize| {
                self.shape.iter().rev().fold(0, |stored, &side| {
                    let index = position % side;
                    position /= side;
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

/// Returns the size of an array in bytes, or `None` on overflow.
pub(crate) fn byte_count(number: NumberType, shape: &[usize]) -> Option<usize> {
    shape.iter().try_fold(number.byte_width(), |bytes, &side| bytes.checked_mul(side))
}
