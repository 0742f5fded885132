//! [`ColumnBuffer`]: the values of one column for a range of rows. Sources produce these buffers,
//! and the writer stores them.

use std::ops::Range;

use shardc_reader::Value;
use shardc_reader::format::manifest::{Column, Counts, Type};

use crate::util::resize;

/// The target number of values in a row group: the size at which query engines need the least
/// memory.
pub(crate) const GROUP_VALUES: usize = 1 << 20;

/// The values of one column for a range of rows, stored flat.
///
/// A [passthrough](crate::parquet::PassthroughColumn) column reuses these fields for its encoded
/// pages.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct ColumnBuffer {
    pub values: Values,
    /// The number of items in each list, or of bytes in each string. Empty for a scalar column.
    pub lengths: Vec<u32>,
    /// For a column of string lists, the number of strings in each row.
    pub string_counts: Vec<u32>,
    /// For a plain string column, the number of consecutive rows that each string fills. Empty
    /// means one row each.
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

impl ColumnBuffer {
    pub fn new(ty: Type) -> Self {
        Self::from_values(match ty {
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

    pub fn from_values(values: Values) -> Self {
        Self { values, lengths: Vec::new(), string_counts: Vec::new(), repeats: Vec::new() }
    }

    pub fn int32(values: impl IntoIterator<Item = i32>) -> Self {
        Self::from_values(Values::Int32(values.into_iter().collect()))
    }

    pub fn int64(values: impl IntoIterator<Item = i64>) -> Self {
        Self::from_values(Values::Int64(values.into_iter().collect()))
    }

    pub fn float32(values: Vec<f32>) -> Self {
        Self::from_values(Values::Float32(values))
    }

    pub fn lists(values: Vec<i32>, lengths: Vec<u32>) -> Self {
        Self { lengths, ..Self::from_values(Values::Int32(values)) }
    }

    pub fn float_lists(values: Vec<f32>, lengths: Vec<u32>) -> Self {
        Self { lengths, ..Self::from_values(Values::Float32(values)) }
    }

    pub fn int8_lists(values: Vec<i8>, lengths: Vec<u32>) -> Self {
        Self { lengths, ..Self::from_values(Values::Int8(values)) }
    }

    pub fn strings<S: AsRef<[u8]>>(strings: impl IntoIterator<Item = S>) -> Self {
        let mut bytes = Vec::new();
        let mut lengths = Vec::new();
        for string in strings {
            bytes.extend_from_slice(string.as_ref());
            lengths.push(string.as_ref().len() as u32);
        }
        Self { lengths, ..Self::from_values(Values::Bytes(bytes)) }
    }

    pub fn clear(&mut self) {
        self.values.resize(0);
        self.lengths.clear();
        self.string_counts.clear();
        self.repeats.clear();
    }

    /// Appends a row, which must have the type of this buffer's column.
    #[inline]
    pub fn push(&mut self, value: Value) {
        match (value, &mut self.values) {
            (Value::Int(number), Values::Int32(all)) => return all.push(number as i32),
            (Value::Int(number), Values::Int64(all)) => return all.push(number),
            (Value::Float(number), Values::Float32(all)) => return all.push(number as f32),
            (Value::Float(number), Values::Float64(all)) => return all.push(number),
            (Value::Ids(ids), Values::Int32(all)) => ids.append_to(all),
            (Value::Int8s(list), Values::Int8(all)) => all.extend_from_slice(list),
            (Value::Int64s(list), Values::Int64(all)) => all.extend_from_slice(list),
            (Value::Floats(list), Values::Float32(all)) => all.extend_from_slice(list),
            (Value::Doubles(list), Values::Float64(all)) => all.extend_from_slice(list),
            (Value::Text(_) | Value::Bytes(_), Values::Bytes(all)) => all.extend(value.bytes()),
            _ => unreachable!("the value has another type than its column"),
        }
        self.lengths.push(value.count() as u32);
    }

    /// Appends the encoded pages of another block of a passthrough column.
    pub fn append_pages(&mut self, block: Self) {
        block.spans().for_each(|span| self.push(Value::Bytes(&block.values.bytes()[span])));
        self.string_counts.extend(block.string_counts);
    }

    /// Replaces the values of an int64 column with `first..first + count`.
    pub fn set_sequence(&mut self, first: i64, count: usize) {
        if let Values::Int64(numbers) = &mut self.values {
            numbers.clear();
            numbers.extend(first..first + count as i64);
        }
    }

    /// Returns how much this buffer counts towards a row group's [`GROUP_VALUES`].
    pub fn weight(&self) -> usize {
        match &self.values {
            Values::Bytes(bytes) => self.lengths.len().max(bytes.len() / 8),
            numbers => numbers.len(),
        }
    }

    /// Counts the tokens, unknown tokens and empty rows in this buffer, if `column` holds words.
    /// `unknown` is the id of the unknown word in the column's table.
    pub fn token_counts(&self, column: &Column, unknown: Option<i32>) -> Counts {
        let (Values::Int32(ids), true) = (&self.values, column.holds_words()) else {
            return Counts::default();
        };

        let empty = self.lengths.iter().filter(|&&length| length == 0);
        Counts {
            tokens: ids.len() as u64,
            unknown: count_unknown(ids, unknown),
            empty: if column.is_ids() { empty.count() as u64 } else { 0 },
            ..Counts::default()
        }
    }

    /// Returns the range of each list or string in `values`.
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

    /// Returns the size of one value in bytes.
    pub fn width(&self) -> usize {
        fn width<T>(_: &[T]) -> usize {
            size_of::<T>()
        }
        any_type!(self, values => width(values))
    }

    pub fn resize(&mut self, len: usize) {
        any_type!(self, values => resize(values, len))
    }

    /// Returns the values as little-endian bytes.
    pub fn bytes(&self) -> &[u8] {
        any_type!(self, values => bytemuck::cast_slice(values))
    }

    pub fn bytes_mut(&mut self) -> &mut [u8] {
        any_type!(self, values => bytemuck::cast_slice_mut(values))
    }
}

/// Returns how many of `ids` are the `unknown` id, if there is one.
pub(crate) fn count_unknown(ids: &[i32], unknown: Option<i32>) -> u64 {
    let count = |unknown| ids.iter().map(|&id| u32::from(id == unknown)).sum::<u32>();
    unknown.map_or(0, count).into()
}

/// Declares a column that the reader maps into memory.
pub(crate) fn mapped_column(name: &str, ty: Type) -> Column {
    let offsets = (!ty.is_number()).then(|| format!("{name}_offset"));
    Column { mapped: true, width: ty.width(), offsets, ..Column::plain(name, ty) }
}

/// Declares a mapped column that holds ids of `table`.
pub(crate) fn coded_column(name: &str, ty: Type, table: &str) -> Column {
    Column { table: Some(table.into()), ..mapped_column(name, ty) }
}

/// Returns the bytes that an id needs in a table of `ids` entries.
pub(crate) fn id_width(ids: usize) -> usize {
    match ids {
        ..=0x100 => 1,
        0x101..=0x1_0000 => 2,
        _ => 4,
    }
}
