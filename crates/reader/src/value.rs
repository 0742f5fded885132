//! What a row holds, borrowed from the mapping.

/// One row of one mapped column.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Value<'a> {
    /// An int32 or int64.
    Int(i64),
    /// A string.
    Text(&'a str),
    /// A list of int32.
    Ids(Ids<'a>),
}

/// A list of ids, in the width in which it is stored.
///
/// The width is the least that the vocabulary allows, and is the same throughout a dataset. Two
/// lists are equal if their ids are, whatever their widths.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Ids<'a> {
    /// From a vocabulary of at most 256 entries.
    U8(&'a [u8]),
    /// From a vocabulary of at most 65,536 entries.
    U16(&'a [u16]),
    /// From a larger vocabulary.
    I32(&'a [i32]),
}

impl<'a> Ids<'a> {
    /// The number of ids.
    #[inline]
    pub fn len(&self) -> usize {
        match self {
            Self::U8(ids) => ids.len(),
            Self::U16(ids) => ids.len(),
            Self::I32(ids) => ids.len(),
        }
    }

    /// Whether there are no ids.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The ids as `i32`, whatever their width.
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

    /// A copy of the ids as `i32`.
    pub fn to_vec(&self) -> Vec<i32> {
        self.iter().collect()
    }
}

impl PartialEq for Ids<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.iter().eq(other.iter())
    }
}

impl Eq for Ids<'_> {}
