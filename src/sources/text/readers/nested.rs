//! Converts a list or a struct of an Arrow array to JSON, as it was before it was stored.

use arrow_array::Array;
use arrow_array::cast::AsArray;
use arrow_schema::{DataType, Field};

use super::columns::value_at;
use crate::formats::to_plain_array;
use crate::input::RecordError;
use crate::sources::text::value::ValueType;

/// Returns the JSON of the value at `row`. A struct has the keys of all rows, so its nulls are left out.
pub(super) fn to_json(
    array: &dyn Array,
    row: usize,
    mut replaced: Option<&mut u32>,
) -> Result<String, RecordError> {
    let unsupported = || {
        let cause = format!("a value is {}, which has no form in JSON", array.data_type());
        RecordError::fatal(cause, "Convert that field to text")
    };
    // Returns `None` for a null.
    let mut item = |items: &_, field: &Field, row: usize| -> Result<_, RecordError> {
        let expanded;
        let (items, row) = if let DataType::Dictionary(..) = field.data_type() {
            expanded = to_plain_array(&Array::slice(items, row, 1)).map_err(|_| unsupported())?;
            (&expanded, 0)
        } else {
            (items, row)
        };
        let value = value_at(items, row, replaced.as_deref_mut())?;
        Ok(match value.ty {
            ValueType::Null => None,
            // `datasets` stores objects whose keys differ as strings of this type.
            ValueType::String if field.extension_type_name() != Some("arrow.json") => {
                Some(quoted(&value.text))
            }
            _ => Some(value.text.into_owned()),
        })
    };
    let mut parts = Vec::new();
    let (items, field) = match array.data_type() {
        DataType::List(field) => (array.as_list::<i32>().value(row), field),
        DataType::LargeList(field) => (array.as_list::<i64>().value(row), field),
        DataType::FixedSizeList(field, _) => (array.as_fixed_size_list().value(row), field),
        DataType::Struct(fields) => {
            // A message may have facts that no template writes, such as its time.
            let is_message = fields.find("role").or(fields.find("from")).is_some();
            let columns = fields.iter().zip(array.as_struct().columns());
            for (field, column) in
                columns.filter(|(field, _)| !(is_message && field.data_type().is_temporal()))
            {
                let value = item(column, field, row)?;
                parts.extend(value.map(|value| format!("{}:{value}", quoted(field.name()))));
            }
            return Ok(format!("{{{}}}", parts.join(",")));
        }
        DataType::Map(..) => {
            let entries = array.as_map().value(row);
            for row in 0..entries.len() {
                let [key, value] =
                    [0, 1].map(|at| item(entries.column(at), &entries.fields()[at], row));
                parts.extend(key?.zip(value?).map(|(key, value)| format!("{key}:{value}")));
            }
            return Ok(format!("{{{}}}", parts.join(",")));
        }
        _ => return Err(unsupported()),
    };
    for row in 0..items.len() {
        parts.push(item(&items, field, row)?.unwrap_or_else(|| "null".into()));
    }
    Ok(format!("[{}]", parts.join(",")))
}

fn quoted(text: &str) -> String {
    serde_json::to_string(text).expect("any string has a form in JSON")
}
