//! Writes the part of the dataset card that makes `label` a `ClassLabel` in Hugging Face
//! `datasets`.

use arrow_schema::{DataType, Field};
use shardc_reader::format::manifest::{LABEL, Manifest};
use shardc_reader::{Part, Source, Value as Cell};

use crate::error::Result;
use crate::parquet::arrow_reader;
use crate::util::is_terminal_control;

/// Renders the YAML key `dataset_info`, which must list every column. Returns an empty string if
/// the dataset has no classes, or has a column type that `datasets` cannot name.
pub(super) fn front_matter(source: &Source, manifest: &Manifest) -> Result<String> {
    let is_class = |name: &str| {
        let mut columns = manifest.columns.iter();
        columns.any(|c| c.name == name && c.ty.is_number() && c.table.as_deref() == Some(LABEL))
    };
    let shard = manifest.splits.iter().flat_map(|split| &split.shards).next();
    let (Some(shard), Some(table), true) = (shard, manifest.tables.get(LABEL), is_class(LABEL))
    else {
        return Ok(String::new());
    };
    let classes = source.shard(&table.file, &table.columns, &Part::Whole)?;
    let term = table.columns.iter().take_while(|column| column.name != "term").count();
    let name = |id| Ok(if let Cell::Text(name) = classes.get(term, id)? { name } else { "" });
    let names = (0..table.file.rows).map(name).collect::<Result<Vec<_>>>()?;

    let schema = arrow_reader::open(&*source.shard(shard, &manifest.columns, &Part::Footer)?)?
        .schema()
        .clone();
    let mut yaml = "dataset_info:\n  features:\n".to_owned();
    for field in schema.fields() {
        if field.name() == LABEL {
            yaml += "  - name: label\n    dtype:\n      class_label:\n        names:\n";
            yaml.extend(names.iter().map(|name| format!("        - {}\n", quoted(name))));
        } else if let Some(feature) = named_feature(field, "  ") {
            yaml += &feature;
        } else {
            return Ok(String::new());
        }
    }
    Ok(yaml)
}

/// Renders `text` as a YAML string. Escapes the characters that YAML forbids or treats as line
/// breaks, and the start of an HTML tag, as some viewers show front matter as Markdown.
fn quoted(text: &str) -> String {
    let json = serde_json::Value::from(text).to_string();
    let escape = |(at, c): (usize, char)| {
        let starts_tag = c == '<'
            && json[at + 1..].starts_with(|c: char| c.is_alphabetic() || "/!?".contains(c));
        if starts_tag || is_terminal_control(c) || matches!(c, '\u{feff}' | '\u{fffe}' | '\u{ffff}')
        {
            format!("\\u{:04x}", u32::from(c))
        } else {
            c.into()
        }
    };
    json.char_indices().map(escape).collect()
}

/// Renders a list item with the name and type of `field`.
fn named_feature(field: &Field, indent: &str) -> Option<String> {
    let ty = feature(field.data_type(), &format!("{indent}  "))?;
    Some(format!("{indent}- name: {}\n{ty}", quoted(field.name())))
}

/// Renders the key that describes `ty`, or returns `None` if `datasets` has no such type.
fn feature(ty: &DataType, indent: &str) -> Option<String> {
    use DataType::*;
    let name = match ty {
        List(item) => {
            return Some(format!(
                "{indent}list:\n{}",
                feature(item.data_type(), &format!("{indent}  "))?
            ));
        }
        Struct(fields) => {
            let fields = fields.iter().map(|field| named_feature(field, indent));
            return Some(format!("{indent}struct:\n{}", fields.collect::<Option<String>>()?));
        }
        Float32 => "float32".into(),
        Float64 => "float64".into(),
        Null => quoted("null"),
        Timestamp(_, Some(_)) => quoted(&arrow_reader::type_name(ty)),
        Utf8 | Boolean | Binary | Date32 | Float16 | Time32(_) | Time64(_) | Timestamp(..)
        | Decimal128(..) | Decimal256(..) => arrow_reader::type_name(ty),
        _ if ty.is_integer() => arrow_reader::type_name(ty),
        _ => return None,
    };
    Some(format!("{indent}dtype: {name}\n"))
}
