//! The values of one column over some rows: what sources produce and the writer stores.

use std::ops::Range;

use shardc_reader::format::manifest::{Column, Counts, Type};

use crate::memory::resize;

/// About this many values make a row group: the size at which engines need least memory.
pub(crate) const GROUP_VALUES: usize = 1 << 20;

/// A [foreign](crate::write::Foreign) column keeps its pages in these fields instead.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Cells {
    pub values: Values,
    /// The numbers in each list, or the bytes in each string. Empty for a number.
    pub lengths: Vec<u32>,
    /// For a list of strings, how many each row has.
    pub strings: Vec<u32>,
    /// For a plain string, how many rows in a run each string fills. Empty means one each.
    pub repeats: Vec<u32>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Values {
    Int8(Vec<i8>),
    Int32(Vec<i32>),
    Int64(Vec<i64>),
    Float32(Vec<f32>),
    Float64(Vec<f64>),
    Bytes(Vec<u8>),
}

impl Cells {
    pub fn new(ty: Type) -> Self {
        Self::of(match ty {
            Type::Int32 | Type::Int32List => Values::Int32(Vec::new()),
            Type::Int8List => Values::Int8(Vec::new()),
            Type::Int64 | Type::Int64List => Values::Int64(Vec::new()),
            Type::Float | Type::FloatList => Values::Float32(Vec::new()),
            Type::Double | Type::DoubleList => Values::Float64(Vec::new()),
            Type::String | Type::StringList | Type::Binary | Type::Other => {
                Values::Bytes(Vec::new())
            }
        })
    }

    fn of(values: Values) -> Self {
        Self { values, lengths: Vec::new(), strings: Vec::new(), repeats: Vec::new() }
    }

    pub fn int32(values: impl IntoIterator<Item = i32>) -> Self {
        Self::of(Values::Int32(values.into_iter().collect()))
    }

    pub fn int64(values: impl IntoIterator<Item = i64>) -> Self {
        Self::of(Values::Int64(values.into_iter().collect()))
    }

    pub fn float32(values: Vec<f32>) -> Self {
        Self::of(Values::Float32(values))
    }

    pub fn lists(values: Vec<i32>, lengths: Vec<u32>) -> Self {
        Self { lengths, ..Self::of(Values::Int32(values)) }
    }

    pub fn float_lists(values: Vec<f32>, lengths: Vec<u32>) -> Self {
        Self { lengths, ..Self::of(Values::Float32(values)) }
    }

    pub fn int8_lists(values: Vec<i8>, lengths: Vec<u32>) -> Self {
        Self { lengths, ..Self::of(Values::Int8(values)) }
    }

    pub fn strings<S: AsRef<[u8]>>(strings: impl IntoIterator<Item = S>) -> Self {
        let (mut bytes, mut lengths) = (Vec::new(), Vec::new());
        for string in strings {
            bytes.extend_from_slice(string.as_ref());
            lengths.push(string.as_ref().len() as u32);
        }
        Self { lengths, ..Self::of(Values::Bytes(bytes)) }
    }

    /// Makes a column of int64 hold `count` numbers from `first` up.
    pub fn count_from(&mut self, first: i64, count: usize) {
        if let Values::Int64(numbers) = &mut self.values {
            numbers.clear();
            numbers.extend(first..first + count as i64);
        }
    }

    /// How much of a row group's [`GROUP_VALUES`] they take.
    pub fn weight(&self) -> usize {
        match &self.values {
            Values::Bytes(bytes) => self.lengths.len().max(bytes.len() / 8),
            numbers => numbers.len(),
        }
    }

    /// What they add to a split's counts as rows of `column`, in whose table `unknown` has that role.
    pub fn tokens(&self, column: &Column, unknown: Option<i32>) -> Counts {
        let (Values::Int32(ids), true) = (&self.values, column.holds_words()) else {
            return Counts::default();
        };
        let count = |unknown| ids.iter().map(|&id| u32::from(id == unknown)).sum::<u32>();
        let empty = self.lengths.iter().filter(|&&length| length == 0);
        Counts {
            tokens: ids.len() as u64,
            unknown: unknown.map_or(0, count).into(),
            empty: if column.is_ids() { empty.count() as u64 } else { 0 },
            ..Counts::default()
        }
    }

    /// The values of each list or string, as ranges.
    pub fn spans(&self) -> impl Iterator<Item = Range<usize>> {
        let mut end = 0;
        self.lengths.iter().map(move |&length| {
            end += length as usize;
            end - length as usize..end
        })
    }
}

/// Evaluates an expression on the vector in a [`Values`], whatever its type.
macro_rules! any_type {
    ($all:expr, $values:ident => $body:expr) => {
        match $all {
            Values::Int8($values) => $body,
            Values::Int32($values) => $body,
            Values::Int64($values) => $body,
            Values::Float32($values) => $body,
            Values::Float64($values) => $body,
            Values::Bytes($values) => $body,
        }
    };
}

impl Values {
    #[inline]
    pub fn len(&self) -> usize {
        any_type!(self, values => values.len())
    }

    /// The bytes of one value.
    pub fn width(&self) -> usize {
        fn width<T>(_: &[T]) -> usize {
            size_of::<T>()
        }
        any_type!(self, values => width(values))
    }

    pub fn resize(&mut self, len: usize) {
        any_type!(self, values => resize(values, len))
    }

    /// The values as a little-endian array.
    pub fn bytes(&self) -> &[u8] {
        any_type!(self, values => bytemuck::cast_slice(values))
    }

    pub fn bytes_mut(&mut self) -> &mut [u8] {
        any_type!(self, values => bytemuck::cast_slice_mut(values))
    }
}
