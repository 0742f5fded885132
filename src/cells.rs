//! The values of one column over some rows: what sources produce and the writer stores.

use std::ops::Range;

use shardc_reader::format::manifest::Type;

use crate::memory::resize;

/// About this many values make a row group: the size at which engines need least memory.
pub(crate) const GROUP_VALUES: usize = 1 << 20;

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
    Bytes(Vec<u8>),
}

impl Cells {
    pub fn new(ty: Type) -> Self {
        Self::of(match ty {
            Type::Int32 | Type::Int32List => Values::Int32(Vec::new()),
            Type::Int8List => Values::Int8(Vec::new()),
            Type::Int64 => Values::Int64(Vec::new()),
            Type::FloatList => Values::Float32(Vec::new()),
            Type::String | Type::StringList => Values::Bytes(Vec::new()),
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

    /// How much of a row group's [`GROUP_VALUES`] they take.
    pub fn weight(&self) -> usize {
        match &self.values {
            Values::Bytes(bytes) => self.lengths.len().max(bytes.len() / 8),
            numbers => numbers.len(),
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

impl Values {
    pub fn len(&self) -> usize {
        match self {
            Self::Int8(values) => values.len(),
            Self::Int32(values) => values.len(),
            Self::Int64(values) => values.len(),
            Self::Float32(values) => values.len(),
            Self::Bytes(values) => values.len(),
        }
    }

    pub fn resize(&mut self, len: usize) {
        match self {
            Self::Int8(values) => resize(values, len),
            Self::Int32(values) => resize(values, len),
            Self::Int64(values) => resize(values, len),
            Self::Float32(values) => resize(values, len),
            Self::Bytes(values) => resize(values, len),
        }
    }

    /// The values as a little-endian array.
    pub fn bytes(&self) -> &[u8] {
        match self {
            Self::Int8(values) => bytemuck::cast_slice(values),
            Self::Int32(values) => bytemuck::cast_slice(values),
            Self::Int64(values) => bytemuck::cast_slice(values),
            Self::Float32(values) => bytemuck::cast_slice(values),
            Self::Bytes(values) => values,
        }
    }

    pub fn bytes_mut(&mut self) -> &mut [u8] {
        match self {
            Self::Int8(values) => bytemuck::cast_slice_mut(values),
            Self::Int32(values) => bytemuck::cast_slice_mut(values),
            Self::Int64(values) => bytemuck::cast_slice_mut(values),
            Self::Float32(values) => bytemuck::cast_slice_mut(values),
            Self::Bytes(values) => values,
        }
    }
}
