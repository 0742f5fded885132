//! Arrow's arrays, whatever form they have in memory.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{TimestampMillisecondType, TimestampSecondType};
use arrow_array::{Array, ArrayRef};
use arrow_schema::{ArrowError, DataType, TimeUnit};

/// The type of the values, however they are coded; and one that Parquet has for it.
pub(crate) fn decoded(ty: &DataType) -> DataType {
    match ty {
        DataType::Dictionary(_, values) => decoded(values),
        DataType::Timestamp(TimeUnit::Second, zone) => {
            DataType::Timestamp(TimeUnit::Millisecond, zone.clone())
        }
        ty => ty.clone(),
    }
}

/// With the type that [`decoded`] gives.
pub(crate) fn decode(array: &ArrayRef) -> Result<ArrayRef, ArrowError> {
    match (array.as_any_dictionary_opt(), array.data_type()) {
        (Some(coded), _) => decode(&arrow_select::take::take(coded.values(), coded.keys(), None)?),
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

/// `array` is of strings or binaries.
pub(crate) fn bytes(array: &dyn Array, row: usize) -> &[u8] {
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
