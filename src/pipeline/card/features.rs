//! Writes the part of the dataset card that makes `label` a `ClassLabel` in Hugging Face
//! `datasets`.

use std::path::Path;

use arrow_schema::{DataType, Field, TimeUnit};
use serde_json::{Value, json};
use shardc_reader::format::manifest::{LABEL, Manifest};
use shardc_reader::{Shard, Value as Cell};

use crate::error::Result;
use crate::parquet::arrow_reader;
use crate::util::is_terminal_control;

/// Renders the YAML key `dataset_info`, which must list every column. Returns an empty string if
/// the dataset has no classes, or has a column type that `datasets` cannot name.
pub(super) fn front_matter(folder: &Path, manifest: &Manifest) -> Result<String> {
    let is_class = |name: &str| {
        let mut columns = manifest.columns.iter();
        columns.any(|c| c.name == name && c.ty.is_number() && c.table.as_deref() == Some(LABEL))
    };
    let shard = manifest.splits.iter().flat_map(|split| &split.shards).next();
    let (Some(shard), Some(table), true) = (shard, manifest.tables.get(LABEL), is_class(LABEL))
    else {
        return Ok(String::new());
    };
    let classes = Shard::open(folder, &table.file, &table.columns)?;
    let term = table.columns.iter().take_while(|column| column.name != "term").count();
    let name = |id| Ok(if let Cell::Text(name) = classes.get(term, id)? { name } else { "" });
    let names = (0..table.file.rows).map(name).collect::<Result<Vec<_>>>()?;

    let schema =
        arrow_reader::open(&Shard::open(folder, shard, &manifest.columns)?)?.schema().clone();
    let line = |field: &Field| {
        let feature = if field.name() == LABEL {
            json!({"name": LABEL, "dtype": {"class_label": {"names": names}}})
        } else {
            named_feature(field)?
        };
        Some(format!("  - {}\n", as_yaml(feature)))
    };
    let lines: Option<String> = schema.fields().iter().map(|field| line(field)).collect();
    Ok(lines.map(|lines| format!("dataset_info:\n  features:\n{lines}")).unwrap_or_default())
}

/// Renders `value` as JSON that is also valid YAML, by escaping the characters that YAML forbids or
/// treats as line breaks.
fn as_yaml(mut value: Value) -> String {
    value.sort_all_objects();
    let escape = |c: char| {
        if is_terminal_control(c) || matches!(c, '\u{feff}' | '\u{fffe}' | '\u{ffff}' | '<') {
            format!("\\u{:04x}", u32::from(c))
        } else {
            c.into()
        }
    };
    value.to_string().chars().map(escape).collect()
}

fn named_feature(field: &Field) -> Option<Value> {
    let mut feature = feature(field.data_type())?;
    feature["name"] = field.name()[..].into();
    Some(feature)
}

fn feature(ty: &DataType) -> Option<Value> {
    let unit = |unit: &TimeUnit| match unit {
        TimeUnit::Second => "s",
        TimeUnit::Millisecond => "ms",
        TimeUnit::Microsecond => "us",
        TimeUnit::Nanosecond => "ns",
    };
    let name = match ty {
        DataType::List(item) => return Some(json!({"list": feature(item.data_type())?})),
        DataType::Struct(fields) => {
            let fields: Vec<_> =
                fields.iter().map(|field| named_feature(field)).collect::<Option<_>>()?;
            return Some(json!({"struct": fields}));
        }
        DataType::Utf8 => "string".into(),
        DataType::Boolean => "bool".into(),
        DataType::Null | DataType::Binary | DataType::Date32 => ty.to_string().to_lowercase(),
        _ if ty.is_integer() || ty.is_floating() => ty.to_string().to_lowercase(),
        DataType::Time32(time_unit) => format!("time32[{}]", unit(time_unit)),
        DataType::Time64(time_unit) => format!("time64[{}]", unit(time_unit)),
        DataType::Timestamp(time_unit, None) => format!("timestamp[{}]", unit(time_unit)),
        DataType::Timestamp(time_unit, Some(zone)) => {
            format!("timestamp[{}, tz={zone}]", unit(time_unit))
        }
        DataType::Decimal128(precision, scale) => format!("decimal128({precision}, {scale})"),
        DataType::Decimal256(precision, scale) => format!("decimal256({precision}, {scale})"),
        _ => return None,
    };
    Some(json!({"dtype": name}))
}
