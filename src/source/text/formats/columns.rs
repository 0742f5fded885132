//! Parquet and Arrow: a record is a row.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, BooleanArray, downcast_integer_array, types};
use arrow_schema::{DataType, Field, Fields};

use super::super::value::{Value, ValueType};
use super::{Documents, Reader, lacking};
use crate::guard::guarded;
use crate::input::{Fault, find_name};
use crate::printing::quoted;
use crate::source::columnar::{self, File, Slice};
use crate::{Error, Result};

/// Where a file has the fields that are read.
#[derive(Clone)]
pub(in crate::source::text) struct Columns {
    /// The numbers of their columns, sorted.
    pub roots: Vec<usize>,
    /// For each field, its place among those, and then in each struct.
    paths: Arc<[Vec<usize>]>,
    /// Whether Hugging Face's datasets wrote the class as a `ClassLabel`, where -1 is none.
    has_class_ids: bool,
}

/// The way to a column; or else, for `A.B`, to the field `B` of the struct `A`. `flag` asks for it.
pub(in crate::source::text) fn find_field(
    file: &File,
    (name, flag): (&str, &str),
) -> Result<(Vec<usize>, DataType)> {
    fn find(fields: &Fields, path: &str) -> Option<(Vec<usize>, DataType)> {
        let own = |name| find_name(fields.iter().map(|field| &field.name()[..]), name);
        own(path).map(|at| (vec![at], columnar::decoded(fields[at].data_type()))).or_else(|| {
            let (outer, inner) = path.split_once('.')?;
            let at = own(outer)?;
            let DataType::Struct(fields) = fields[at].data_type() else { return None };
            find(fields, inner).map(|(way, ty)| ([&[at], &way[..]].concat(), ty))
        })
    }
    let schema = file.schema();
    let names = schema.fields().iter().map(|field: &Arc<Field>| &field.name()[..]);
    find(schema.fields(), name)
        .ok_or_else(|| lacking((name, flag), names).for_good().error(&file.input.origin, None))
}

fn is_text(ty: &DataType) -> bool {
    use DataType::*;
    matches!(ty, Null | Utf8 | LargeUtf8 | Utf8View | Binary | LargeBinary | BinaryView)
}

/// Whether a [`Value`] can hold it.
pub(in crate::source::text) fn is_scalar(ty: &DataType) -> bool {
    is_text(ty)
        || ty.is_integer()
        || matches!(ty, DataType::Boolean | DataType::Float32 | DataType::Float64)
}

impl Columns {
    pub fn new(reader: &Reader, file: &File) -> Result<Self> {
        let (mut paths, mut has_class_ids) = (Vec::new(), false);
        for (name, flag) in reader.fields(&file.stream()) {
            let (path, ty) = find_field(file, (name, flag))?;
            if flag == "--field" && !is_text(&ty) || flag == "--label-field" && !is_scalar(&ty) {
                let (name, what) = (quoted(name), if flag == "--field" { "text" } else { "class" });
                let message = format!(
                    "its column {name} is {ty}, which is no {what}. Name another with {flag}"
                );
                return Err(Error::input(&file.input.origin, message));
            }
            has_class_ids |= flag == "--label-field" && is_class_label(file, path[0]);
            paths.push(path);
        }
        let mut roots = Vec::from_iter(paths.iter().map(|path| path[0]));
        roots.sort_unstable();
        roots.dedup();
        paths.iter_mut().for_each(|path| path[0] = roots.partition_point(|&root| root < path[0]));
        Ok(Self { roots, paths: paths.into(), has_class_ids })
    }

    pub fn read(&self, reader: &Reader, slice: Slice, documents: &mut Documents) -> Result<()> {
        let Slice { batch, segment, bytes, .. } = slice;
        let arrays =
            self.paths.iter().map(|path| guarded(|| follow(batch.column(path[0]), &path[1..])));
        let mut arrays = arrays.collect::<Result<Vec<_>, _>>().map_err(|cause| {
            Error::input(&segment.stream.origin, format!("it is damaged: {cause}. Write it again"))
        })?;
        documents.begin(&segment, batch.num_rows());
        documents.bytes = bytes;
        let first_kept = arrays.len() - reader.kept.len();
        // A kept column that keeps its type is not read by value.
        let is_read =
            |at: usize| at.checked_sub(first_kept).is_none_or(|at| !reader.kept[at].is_typed());
        let (mut values, mut replaced) = (Vec::new(), 0);
        for row in 0..batch.num_rows() {
            values.clear();
            let read = arrays.iter().enumerate().try_for_each(|(at, array)| {
                let replaced = reader.is_lossy.then_some(&mut replaced);
                let own = if is_read(at) { value(array, row, replaced)? } else { Value::NULL };
                let is_none = self.has_class_ids && at == 1 && own.text == "-1";
                values.push(if is_none { Value::NULL } else { own });
                Ok(())
            });
            reader.add(documents, row as u32, read.map(|()| &values[..]));
        }
        documents.tally().segment.replaced = replaced;
        drop(values);
        documents.arrays = arrays.split_off(first_kept);
        Ok(())
    }
}

fn is_class_label(file: &File, column: usize) -> bool {
    let schema = file.schema();
    let described = schema
        .metadata()
        .get("huggingface")
        .and_then(|json| json.parse::<serde_json::Value>().ok());
    described.is_some_and(|all| {
        all["info"]["features"][schema.field(column).name()]["_type"] == "ClassLabel"
    })
}

/// The field at `path` inside `array`, which is null wherever a struct around it is.
fn follow(array: &ArrayRef, path: &[usize]) -> Result<ArrayRef, arrow_schema::ArrowError> {
    let Some((&first, rest)) = path.split_first() else { return columnar::decode(array) };
    let inner = array.as_struct().column(first);
    match array.nulls().filter(|_| !inner.data_type().is_null()) {
        Some(nulls) => {
            follow(&arrow_select::nullif::nullif(inner, &BooleanArray::from(!nulls.inner()))?, rest)
        }
        None => follow(inner, rest),
    }
}

/// `array` is of a scalar type. With `replaced`, bad bytes become U+FFFD, and are counted there.
fn value<'a>(
    array: &'a ArrayRef,
    row: usize,
    replaced: Option<&mut u32>,
) -> Result<Value<'a>, Fault> {
    let float = |is_nan: bool, text: String| {
        if is_nan { Value::NULL } else { Value::new(ValueType::Number, text) }
    };
    let array: &dyn Array = array;
    Ok(downcast_integer_array!(
        array => match array.is_null(row) {
            true => Value::NULL,
            false => Value::new(ValueType::Number, array.value(row).to_string()),
        },
        ty if ty.is_null() || array.is_null(row) => Value::NULL,
        DataType::Boolean => Value::new(ValueType::Bool, array.as_boolean().value(row).to_string()),
        DataType::Float32 => {
            let number = array.as_primitive::<types::Float32Type>().value(row);
            float(number.is_nan(), format!("{number:?}"))
        }
        DataType::Float64 => {
            let number = array.as_primitive::<types::Float64Type>().value(row);
            float(number.is_nan(), format!("{number:?}"))
        }
        _ => {
            let bytes = columnar::bytes(array, row);
            let text = match (simdutf8::compat::from_utf8(bytes), replaced) {
                (Ok(text), _) => text.into(),
                (Err(_), Some(replaced)) => {
                    *replaced += bytes.utf8_chunks().filter(|chunk| !chunk.invalid().is_empty()).count() as u32;
                    String::from_utf8_lossy(bytes)
                }
                (Err(error), None) => {
                    let cause = format!("a binary is not UTF-8 at byte {}", error.valid_up_to() + 1);
                    return Err(Fault::malformed(cause, "Replace bad bytes with --lossy"));
                }
            };
            Value::new(ValueType::String, text)
        }
    ))
}
