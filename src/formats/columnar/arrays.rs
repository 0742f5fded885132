//! Helpers that hide how an Arrow array is represented: dictionaries, time units, and the variants
//! of strings and binaries.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{TimestampMillisecondType, TimestampSecondType};
use arrow_array::{Array, ArrayRef, Int64Array, make_array};
use arrow_schema::{ArrowError, DataType, TimeUnit};

/// Returns the type that [`to_plain_array`] produces: for a dictionary, its value type.
/// Timestamps in seconds become milliseconds, because Parquet has no unit of seconds.
pub(crate) fn decoded_type(ty: &DataType) -> DataType {
    match ty {
        DataType::Dictionary(_, values) => decoded_type(values),
        DataType::Timestamp(TimeUnit::Second, zone) => {
            DataType::Timestamp(TimeUnit::Millisecond, zone.clone())
        }
        ty => ty.clone(),
    }
}

/// Expands a dictionary and converts timestamps in seconds, to give the type that [`decoded_type`]
/// returns.
pub(crate) fn to_plain_array(array: &ArrayRef) -> Result<ArrayRef, ArrowError> {
    match (array.as_any_dictionary_opt(), array.data_type()) {
        (Some(dictionary), _) => {
            to_plain_array(&arrow_select::take::take(dictionary.values(), dictionary.keys(), None)?)
        }
        (_, DataType::Timestamp(TimeUnit::Second, zone)) => {
            let overflow = || ArrowError::ArithmeticOverflow("a time is out of range".into());
            let seconds = array.as_primitive::<TimestampSecondType>();
            let scale = |time: i64| time.checked_mul(1000).ok_or_else(overflow);
            let millis = seconds.try_unary::<_, TimestampMillisecondType, _>(scale)?;
            Ok(Arc::new(millis.with_timezone_opt(zone.clone())))
        }
        _ => Ok(array.clone()),
    }
}

/// Returns the type with the finer unit, if both types are durations.
pub(crate) fn finer_duration(a: &DataType, b: &DataType) -> Option<DataType> {
    match (a, b) {
        (DataType::Duration(a), DataType::Duration(b)) => Some(DataType::Duration(*a.max(b))),
        _ => None,
    }
}

/// Converts durations to the unit of `wanted`, which must not be coarser, and returns any other
/// array unchanged. Parquet stores durations as plain integers, so all files must agree on one
/// unit.
pub(crate) fn cast_duration(array: &ArrayRef, wanted: &DataType) -> Result<ArrayRef, ArrowError> {
    let (&DataType::Duration(from), &DataType::Duration(to)) = (array.data_type(), wanted) else {
        return Ok(array.clone());
    };
    let factor = 1000_i64.pow(to as u32 - from as u32);
    let overflow = || ArrowError::ArithmeticOverflow("a duration is out of range".into());
    let ticks =
        Int64Array::from(array.to_data().into_builder().data_type(DataType::Int64).build()?);
    let scaled: Int64Array = ticks.try_unary(|n| n.checked_mul(factor).ok_or_else(overflow))?;
    Ok(make_array(scaled.into_data().into_builder().data_type(wanted.clone()).build()?))
}

/// Returns the bytes of the value at `row`. `array` must hold strings or binaries.
pub(crate) fn value_bytes(array: &dyn Array, row: usize) -> &[u8] {
    match array.data_type() {
        DataType::Binary => array.as_binary::<i32>().value(row),
        DataType::LargeBinary => array.as_binary::<i64>().value(row),
        DataType::BinaryView => array.as_binary_view().value(row),
        DataType::Utf8 => array.as_string::<i32>().value(row).as_bytes(),
        DataType::LargeUtf8 => array.as_string::<i64>().value(row).as_bytes(),
        DataType::Utf8View => array.as_string_view().value(row).as_bytes(),
        _ => array.as_fixed_size_binary().value(row),
    }
}
