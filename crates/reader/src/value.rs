//! The types of a row's values, which are borrowed from the mapping.

use std::ops::Range;

/// One row of one mapped column.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Value<'a> {
    /// An int32 or int64.
    Int(i64),
    /// A float or double.
    Float(f64),
    /// A string.
    Text(&'a str),
    /// A binary, such as a lattice.
    Bytes(&'a [u8]),
    /// A list of int32.
    Ids(Ids<'a>),
    /// A list of int8: a mask or a code.
    Int8s(&'a [i8]),
    /// A list of float: a vector, or a tensor that an export stores.
    Floats(&'a [f32]),
    /// A list of int64.
    Int64s(&'a [i64]),
    /// A list of double.
    Doubles(&'a [f64]),
}

impl<'a> Value<'a> {
    /// Returns the stored bytes of a string, a binary or a list. A number has none.
    #[doc(hidden)]
    pub fn bytes(self) -> &'a [u8] {
        match self {
            Self::Int(_) | Self::Float(_) => &[],
            Self::Text(text) => text.as_bytes(),
            Self::Bytes(bytes) => bytes,
            Self::Ids(ids) => any_width!(ids, ids => bytemuck::cast_slice(ids)),
            Self::Int8s(values) => bytemuck::cast_slice(values),
            Self::Floats(values) => bytemuck::cast_slice(values),
            Self::Int64s(values) => bytemuck::cast_slice(values),
            Self::Doubles(values) => bytemuck::cast_slice(values),
        }
    }

    /// Returns the number of numbers or bytes in the value.
    #[doc(hidden)]
    #[inline]
    pub fn count(&self) -> usize {
        match self {
            Self::Int(_) | Self::Float(_) => 1,
            Self::Text(text) => text.len(),
            Self::Bytes(bytes) => bytes.len(),
            Self::Ids(ids) => ids.len(),
            Self::Int8s(values) => values.len(),
            Self::Floats(values) => values.len(),
            Self::Int64s(values) => values.len(),
            Self::Doubles(values) => values.len(),
        }
    }
}

/// A list of ids, in the width in which it is stored.
///
/// The width is the smallest that fits the column's table or, without a table, its values. It is
/// the same throughout a dataset. Two lists are equal if their ids are, whatever their widths.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Ids<'a> {
    /// Ids below 256.
    U8(&'a [u8]),
    /// Ids below 65,536.
    U16(&'a [u16]),
    /// Ids that need more than 16 bits, or may be negative.
    I32(&'a [i32]),
}

/// An id in one of the stored widths.
pub(crate) trait Id: Copy + Into<i32> {}
impl<T: Copy + Into<i32>> Id for T {}

/// Evaluates an expression on the slice in an [`Ids`], compiled once for each width.
macro_rules! any_width {
    ($ids:expr, $slice:ident => $body:expr) => {
        match $ids {
            $crate::Ids::U8($slice) => $body,
            $crate::Ids::U16($slice) => $body,
            $crate::Ids::I32($slice) => $body,
        }
    };
}
pub(crate) use any_width;

impl<'a> Ids<'a> {
    /// Returns the number of ids.
    #[inline]
    pub fn len(&self) -> usize {
        match self {
            Self::U8(ids) => ids.len(),
            Self::U16(ids) => ids.len(),
            Self::I32(ids) => ids.len(),
        }
    }

    /// Returns whether there are no ids.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Iterates over the ids as `i32`, whatever their width.
    #[inline]
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = i32> + Clone + use<'a> {
        // A chain folds each part in a loop of its own, so sums and copies vectorise.
        let (bytes, shorts, ints): (&[u8], &[u16], &[i32]) = match *self {
            Self::U8(ids) => (ids, &[], &[]),
            Self::U16(ids) => (&[], ids, &[]),
            Self::I32(ids) => (&[], &[], ids),
        };
        let bytes = bytes.iter().map(|&id| i32::from(id));
        bytes.chain(shorts.iter().map(|&id| i32::from(id))).chain(ints.iter().copied())
    }

    /// Returns a copy of the ids as `i32`.
    pub fn to_vec(&self) -> Vec<i32> {
        self.iter().collect()
    }

    /// Appends the ids to `out`.
    #[doc(hidden)]
    #[inline]
    pub fn append_to(self, out: &mut Vec<i32>) {
        fn widen(ids: &[impl Id], out: &mut Vec<i32>) {
            out.extend(ids.iter().map(|&id| id.into()));
        }
        any_width!(self, ids => widen(ids, out));
    }

    #[inline(always)]
    pub(crate) fn get(self, range: Range<usize>) -> Option<Self> {
        match self {
            Self::U8(ids) => ids.get(range).map(Self::U8),
            Self::U16(ids) => ids.get(range).map(Self::U16),
            Self::I32(ids) => ids.get(range).map(Self::I32),
        }
    }

    /// Copies as many of the first ids as fit, and returns their number.
    #[inline(always)]
    pub(crate) fn copy_to<T: From<i32>>(self, out: &mut [T]) -> usize {
        fn widen<T: From<i32>>(ids: &[impl Id], out: &mut [T]) {
            out.iter_mut().zip(ids).for_each(|(slot, &id)| *slot = T::from(id.into()));
        }
        any_width!(self, ids => widen(ids, out));
        self.len().min(out.len())
    }
}

impl PartialEq for Ids<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.iter().eq(other.iter())
    }
}

impl Eq for Ids<'_> {}
