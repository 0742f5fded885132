//! Implements `--keep`, which stores extra fields: as a mapped column if every record has a number
//! there, and else as a passthrough column.
//!
//! Parquet fields keep their type. JSON and CSV fields are spilled as text until all values have
//! been seen, and then get the narrowest type that holds them.

use std::str::FromStr;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{ArrowPrimitiveType, Float32Type, Float64Type, Int32Type, Int64Type};
use arrow_array::{
    ArrayRef, BooleanArray, Float64Array, Int64Array, LargeStringArray, UInt32Array,
};
use arrow_schema::DataType;
use rayon::prelude::*;
use shardc_reader::SOURCE_ROW;
use shardc_reader::format::manifest::{Column, Type};

use super::documents::{Documents, StringColumn};
use super::readers::is_scalar;
use super::stats::TextStats;
use super::value::{Value, ValueType};
use crate::columns::{ColumnBuffer, Values, mapped_column};
use crate::error::{Error, Result};
use crate::formats::{ColumnarFile, FieldFinder, cast_duration, finer_duration};
use crate::input::Input;
use crate::options::InputConfig;
use crate::parquet::PassthroughColumn;
use crate::sources::text::readers::missing_column_error;
use crate::sources::text::rules::FieldRole;
use crate::util::{catch_panic, quote_excerpt};

// Bit flags for the value types seen in a field.
const NULL: u8 = 1;
const BOOL: u8 = 2;
/// An integer that a double holds exactly.
const SMALL_INT: u8 = 4;
const LARGE_INT: u8 = 8;
const FLOAT: u8 = 16;
const STRING: u8 = 32;
const ABSENT: u8 = 64;

/// The prefix of each non-null value that is spilled as text. A null is the empty string.
const VALUE_PREFIX: &str = "=";

/// Names that views compute, so that a batch could not have a kept field under them.
const BATCH_NAMES: [&str; 5] = ["index", "length", "mask", SOURCE_ROW, "target_mask"];
/// The number of buffers that [`KeptField::number_buffers`] returns.
pub(super) const NUMBER_BUFFERS: usize = 2;

/// A field named by `--keep`.
#[derive(Debug)]
pub(super) struct KeptField {
    /// The field's index among the `--keep` fields.
    index: usize,
    name: String,
    pub field: String,
    /// The field's Arrow type, if all inputs are Parquet or Arrow and agree on it.
    typed: Option<(PassthroughColumn, DataType)>,
}

impl KeptField {
    /// Returns the `--keep` fields. `is_columnar` is parallel to `inputs`.
    pub fn from_config(
        config: &InputConfig,
        inputs: &[Input],
        is_columnar: &[bool],
    ) -> Result<Vec<Self>> {
        let columnar =
            inputs.iter().zip(is_columnar).filter(|(_, is)| **is && !config.keep.is_empty());
        let columnar: Vec<_> = columnar.map(|(input, _)| input).collect();
        // A field that comes from a partition folder such as `lang=en` has the type `None`.
        let types = |input: &&Input| -> Result<Vec<Option<DataType>>> {
            let file = ColumnarFile::open(input)?;
            let mut finder = FieldFinder::new(&file);
            let of_field = |(_, field): &(String, String)| match finder
                .find(field)
                .ok_or_else(|| missing_column_error(&file, (field, FieldRole::Kept)))
            {
                Err(_) if input.origin.partition_value(field).is_some() => Ok(None),
                found => found.map(|(_, ty)| Some(ty)),
            };
            config.keep.iter().map(of_field).collect()
        };
        let types: Vec<_> = columnar.par_iter().map(types).collect();
        let types = types.into_iter().collect::<Result<Vec<_>>>()?;
        let kept = config.keep.iter().enumerate().map(|(index, (name, field))| {
            let file_types = columnar.iter().zip(&types);
            let file_types = Vec::from_iter(
                file_types.filter_map(|(&input, types)| Some((input, types[index].as_ref()?))),
            );
            let is_in_all = file_types.len() == inputs.len();
            let typed = common_type(name, file_types, is_in_all)?;
            Ok(Self { index, name: name.into(), field: field.into(), typed })
        });
        kept.collect()
    }

    /// Fails if one of the dataset's other `columns` has this field's name.
    pub fn check_name(&self, columns: &[Column]) -> Result<()> {
        let Self { name, field, .. } = self;
        let mut taken =
            columns.iter().flat_map(|column| column.offsets.iter().chain([&column.name]));
        if taken.any(|other| other.eq_ignore_ascii_case(name)) {
            return Err(Error::usage(format!(
                "--keep cannot store a column {name:?}: the dataset already has a column with that \
                 name. Rename it, as in --keep my_{name}={field}"
            )));
        }
        Ok(())
    }

    pub fn is_typed(&self) -> bool {
        self.typed.is_some()
    }

    /// Appends one row's value to `pending` as text, and records its type. Does nothing if the
    /// field is typed.
    pub fn push(
        &self,
        Value { ty, text }: &Value,
        pending: &mut StringColumn,
        stats: &mut TextStats,
    ) {
        let seen = match ty {
            _ if self.is_typed() => return,
            ValueType::Absent => ABSENT,
            ValueType::Null => NULL,
            ValueType::Bool => BOOL,
            ValueType::Number => classify_number(text),
            ValueType::String | ValueType::Nested => STRING,
            ValueType::Untyped if text.is_empty() => NULL,
            ValueType::Untyped if parse_bool(text).is_some() => BOOL,
            // JSON's number syntax leaves values such as `007` and `+1` as strings.
            ValueType::Untyped if text.trim().parse::<serde_json::Number>().is_ok() => {
                classify_number(text.trim())
            }
            ValueType::Untyped => STRING,
        };
        stats.add_seen_types(self.index, seen);
        pending.push(&if seen & !(NULL | ABSENT) != 0 { [VALUE_PREFIX, text] } else { ["", ""] });
    }

    /// Returns the field's values as integers and as floats, for the case that it becomes a mapped
    /// column. A buffer is empty if the values do not fit it.
    pub fn number_buffers(&self, documents: &mut Documents) -> [ColumnBuffer; NUMBER_BUFFERS] {
        fn parsed<T: FromStr>(column: &StringColumn) -> Vec<T> {
            let parse = |row| column.get(row).strip_prefix(VALUE_PREFIX)?.trim().parse().ok();
            (0..column.spans.len()).map(parse).collect::<Option<_>>().unwrap_or_default()
        }
        fn taken<T: ArrowPrimitiveType>(array: &ArrayRef, rows: &[u32]) -> Vec<T::Native> {
            let Some(array) = array.as_primitive_opt::<T>() else { return Vec::new() };
            rows.iter().map(|&row| array.value(row as usize)).collect()
        }
        let Documents { kept, kept_arrays, lines, stats, .. } = documents;
        let buffers = match kept_arrays.get(self.index).filter(|_| self.is_typed()) {
            None => [
                Values::Int64(parsed(&kept[self.index])),
                Values::Float64(parsed(&kept[self.index])),
            ],
            Some(array) => {
                let nulls = array.logical_nulls();
                if nulls.is_some_and(|nulls| lines.iter().any(|&row| nulls.is_null(row as usize))) {
                    stats.add_seen_types(self.index, NULL);
                }
                match array.data_type() {
                    DataType::Int32 | DataType::Float32 => [
                        Values::Int32(taken::<Int32Type>(array, lines)),
                        Values::Float32(taken::<Float32Type>(array, lines)),
                    ],
                    _ => [
                        Values::Int64(taken::<Int64Type>(array, lines)),
                        Values::Float64(taken::<Float64Type>(array, lines)),
                    ],
                }
            }
        };
        buffers.map(ColumnBuffer::from_values)
    }

    /// If every record has a number in the field, returns its mapped column, and which of its
    /// [number buffers](Self::number_buffers) fills that.
    pub fn number_column(&self, stats: &TextStats) -> Option<(Column, usize)> {
        let (ty, buffer) = match self.data_type(stats) {
            _ if stats.seen_types(self.index) & (NULL | ABSENT) != 0 => return None,
            _ if BATCH_NAMES.contains(&&self.name[..]) => return None,
            DataType::Int32 => (Type::Int32, 0),
            DataType::Int64 => (Type::Int64, 0),
            DataType::Float32 => (Type::Float, 1),
            DataType::Float64 => (Type::Double, 1),
            _ => return None,
        };
        Some((mapped_column(&self.name, ty), buffer))
    }

    /// Returns the field's column for the spill: typed values if the type is known, or else text.
    pub fn take_buffer(&self, documents: &mut Documents) -> Result<ColumnBuffer> {
        let Some((passthrough, ty)) = &self.typed else {
            let StringColumn { text, spans } = std::mem::take(&mut documents.kept[self.index]);
            let lengths = spans.iter().map(|[start, end]| end - start).collect();
            return Ok(ColumnBuffer {
                values: Values::Bytes(text.into()),
                lengths,
                ..ColumnBuffer::new(Type::String)
            });
        };
        let rows = UInt32Array::from(documents.lines.clone());
        let taken = || arrow_select::take::take(&documents.kept_arrays[self.index], &rows, None);
        catch_panic(|| passthrough.encode_block(&cast_duration(&taken()?, ty)?))
            .map_err(|cause| self.write_error(&cause))
    }

    /// Fails if no row has the field.
    pub fn check(&self, stats: &TextStats) -> Result<()> {
        if self.is_typed() || stats.seen_types(self.index) & !ABSENT != 0 {
            Ok(())
        } else {
            Err(Error::corpus(format!(
                "no record has the field {}. Check --keep",
                quote_excerpt(&self.field)
            )))
        }
    }

    fn data_type(&self, stats: &TextStats) -> DataType {
        let seen = stats.seen_types(self.index) & !(NULL | ABSENT);
        let only = |types: u8| seen != 0 && seen & !types == 0;
        match &self.typed {
            Some((_, ty)) => ty.clone(),
            None if only(BOOL) => DataType::Boolean,
            None if only(SMALL_INT | LARGE_INT) => DataType::Int64,
            None if only(SMALL_INT | FLOAT) => DataType::Float64,
            None => DataType::LargeUtf8,
        }
    }

    pub fn plain_column(&self, stats: &TextStats) -> Column {
        Column::plain(
            &self.name,
            if self.data_type(stats).is_string() { Type::String } else { Type::Other },
        )
    }

    pub fn passthrough(&self, stats: &TextStats) -> PassthroughColumn {
        PassthroughColumn::new(&self.name, &self.data_type(stats)).expect("Parquet has this type")
    }

    /// Converts the values that were spilled as text to the field's final type.
    pub fn convert_to_final_type(
        &self,
        stats: &TextStats,
        buffer: &mut ColumnBuffer,
    ) -> Result<()> {
        if self.is_typed() {
            return Ok(());
        }
        let bytes = buffer.values.bytes();
        let texts = buffer
            .spans()
            .map(|span| str::from_utf8(&bytes[span]).ok()?.strip_prefix(VALUE_PREFIX));
        let array: ArrayRef = match self.data_type(stats) {
            DataType::Boolean => {
                Arc::new(BooleanArray::from(Vec::from_iter(texts.map(|text| parse_bool(text?)))))
            }
            DataType::Int64 => {
                Arc::new(Int64Array::from_iter(texts.map(|text| text?.trim().parse().ok())))
            }
            DataType::Float64 => {
                Arc::new(Float64Array::from_iter(texts.map(|text| text?.trim().parse().ok())))
            }
            _ => Arc::new(LargeStringArray::from_iter(texts)),
        };
        *buffer = catch_panic(|| self.passthrough(stats).encode_block(&array))
            .map_err(|cause| self.write_error(&cause))?;
        Ok(())
    }

    fn write_error(&self, cause: &str) -> Error {
        Error::corpus(format!(
            "the field {} cannot be stored: {cause}. Remove it from --keep",
            quote_excerpt(&self.field)
        ))
    }
}

/// Returns the type that the column has in all `files`, if they agree and `is_in_all_inputs`.
/// Otherwise returns `None` for scalar types, and fails for the rest.
fn common_type(
    name: &str,
    mut files: Vec<(&Input, &DataType)>,
    is_in_all_inputs: bool,
) -> Result<Option<(PassthroughColumn, DataType)>> {
    // If a file has only nulls in a column, its writer may not have known the type.
    files.retain(|(_, ty)| !ty.is_null());
    let passthrough = |ty: &DataType| catch_panic(|| PassthroughColumn::new(name, ty)).ok();
    let types = files.iter().map(|&(_, ty)| ty.clone());
    let first = types.reduce(|first, ty| finer_duration(&first, &ty).unwrap_or(first));
    let first = first.and_then(|ty| Some((passthrough(&ty)?, ty)));
    let agree = |(first, first_type): &(PassthroughColumn, DataType)| {
        let fits = |ty| {
            passthrough(ty).as_ref() == Some(first) || finer_duration(first_type, ty).is_some()
        };
        files.iter().all(|(_, ty)| fits(ty))
    };
    match (
        first.filter(|first| is_in_all_inputs && agree(first)),
        files.iter().find(|(_, ty)| !is_scalar(ty)),
    ) {
        (None, Some((input, ty))) => {
            let other = files.iter().find(|(_, other)| other != ty);
            let other = other.map(|(input, ty)| format!(" In {} it is {ty}.", input.origin));
            let message = format!(
                "the column {} is {ty} here, which can be kept only if every input is Parquet and \
                 has that type.{} Convert the other inputs, or remove the column from --keep",
                quote_excerpt(name),
                other.unwrap_or_default()
            );
            Err(Error::input(&input.origin, message))
        }
        (typed, _) => Ok(typed),
    }
}

fn parse_bool(text: &str) -> Option<bool> {
    [false, true]
        .into_iter()
        .zip(["false", "true"])
        .find(|(_, word)| word.eq_ignore_ascii_case(text.trim()))
        .map(|b| b.0)
}

/// Returns the type flag for a numeric literal. An integer beyond int64 stays a string.
fn classify_number(text: &str) -> u8 {
    match text.parse::<i64>() {
        Ok(number) if number.unsigned_abs() <= 1 << 53 => SMALL_INT,
        Ok(_) => LARGE_INT,
        Err(_) if text.trim_start_matches('-').bytes().all(|byte| byte.is_ascii_digit()) => STRING,
        Err(_) => FLOAT,
    }
}
