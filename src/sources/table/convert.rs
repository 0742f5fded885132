//! Converts an Arrow array to a column buffer.

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, OffsetSizeTrait};
use arrow_schema::DataType;

use super::columns::{StoredAs, number_of};
use crate::columns::ColumnBuffer;
use crate::formats::{cast_duration, to_plain_array, value_bytes};
use crate::input::RecordError;
use crate::sources::fields::Field;
use crate::util::{MAX_RECORD, catch_panic, quote_excerpt};

/// Converts all rows of `array`. Fails if any row cannot be stored.
pub(super) fn to_buffer(
    field: &Field,
    stored_as: &StoredAs,
    array: &ArrayRef,
) -> Result<ColumnBuffer, RecordError> {
    let has = |what: &str| format!("the column {} has {what}", quote_excerpt(&field.column.name));
    let unwritable = |cause| {
        RecordError::fatal(
            has(&format!("values that cannot be stored: {cause}")),
            "Choose the other columns with --columns",
        )
    };
    let no_nulls = |array: &dyn Array, what| match array.logical_null_count() {
        0 => Ok(()),
        _ => Err(RecordError::malformed(
            has(what),
            "Fill or drop the nulls first, or choose other columns with --columns",
        )),
    };
    let mut array = catch_panic(|| to_plain_array(array)).map_err(unwritable)?;
    if let StoredAs::Passthrough(passthrough, _) = stored_as {
        let convert = || passthrough.encode_block(&cast_duration(&array, passthrough.data_type())?);
        return catch_panic(convert).map_err(unwritable);
    }
    no_nulls(&array, "a null")?;
    let too_long = || RecordError::malformed(has("a value larger than 1 GiB"), "Split it");
    if matches!(stored_as, StoredAs::Bytes(_)) {
        let values = (0..array.len()).map(|row| value_bytes(&array, row));
        let is_too_long = values.clone().any(|value| value.len() > MAX_RECORD);
        return if is_too_long { Err(too_long()) } else { Ok(ColumnBuffer::strings(values)) };
    }
    let mut buffer = ColumnBuffer::new(field.column.ty);
    let mut lengths = None::<Vec<usize>>;
    while let Some((items, item_counts)) = flatten_list(&array) {
        no_nulls(&items, "a null in a list")?;
        // Nested lists are mapped only if they have a fixed size.
        let scaled = |outer: Vec<usize>| {
            outer.iter().map(|n| n * item_counts.first().unwrap_or(&0)).collect()
        };
        (array, lengths) = (items, Some(lengths.map(scaled).unwrap_or(item_counts)));
    }
    let number = number_of(array.data_type()).expect("a mapped column is binary, or of numbers");
    for length in lengths.into_iter().flatten() {
        if length % field.column.step() > 0 {
            let cause =
                has(&format!("{length} values, which are not frames of {}", field.column.step()));
            return Err(RecordError::malformed(
                cause,
                "Cut the list at a frame's end, or rename the column with --columns",
            ));
        }
        let fits = length * field.column.ty.width().unwrap_or(0) <= MAX_RECORD;
        buffer.lengths.push(fits.then_some(length as u32).ok_or_else(too_long)?);
    }
    match array.as_boolean_opt() {
        Some(flags) => {
            field.extend_ints(
                &mut buffer.values,
                Vec::from_iter(flags.values()).into_iter().map(i64::from),
            )?;
        }
        None => {
            let data = array.to_data();
            let width = number.byte_width();
            let bytes = &data.buffers()[0][data.offset() * width..][..data.len() * width];
            field.extend_from_bytes(&mut buffer.values, number, bytes)?;
        }
    }
    Ok(buffer)
}

/// If `array` holds lists, returns their flattened items and the length of each list.
fn flatten_list(array: &ArrayRef) -> Option<(ArrayRef, Vec<usize>)> {
    fn by_offsets<O: OffsetSizeTrait>(array: &ArrayRef) -> (ArrayRef, Vec<usize>) {
        let lists = array.as_list::<O>();
        let [start, end] = [0, lists.len()].map(|row| lists.offsets()[row].as_usize());
        (lists.values().slice(start, end - start), lists.offsets().lengths().collect())
    }
    match *array.data_type() {
        DataType::List(_) => Some(by_offsets::<i32>(array)),
        DataType::LargeList(_) => Some(by_offsets::<i64>(array)),
        DataType::FixedSizeList(_, size) => {
            let items = array.as_fixed_size_list().values().slice(0, array.len() * size as usize);
            Some((items, vec![size as usize; array.len()]))
        }
        _ => None,
    }
}
