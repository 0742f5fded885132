//! Reads documents from Parquet and Arrow files, one per row.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, BooleanArray, NullArray, downcast_integer_array, types};
use arrow_schema::{DataType, SchemaRef};
use shardc_reader::format::manifest::IGNORED_LABEL;

use super::nested::to_json;
use super::{
    check_chat_fields, fallback_value, label_conflict_error, missing_field_error,
    observe_label_column,
};
use crate::error::{Error, Result};
use crate::formats::{ColumnarFile, FieldFinder, to_plain_array, value_bytes};
use crate::input::RecordError;
use crate::sources::columnar::ArrowSlice;
use crate::sources::text::documents::Documents;
use crate::sources::text::rules::{FieldRole, RecordRules};
use crate::sources::text::value::{Value, ValueType};
use crate::util::{catch_panic, quote_excerpt};

/// Reads the text, label and `--keep` fields from the columns of one file.
#[derive(Clone)]
pub(crate) struct ColumnarReader {
    /// The sorted indexes of the top-level columns to read.
    pub projection: Vec<usize>,
    /// The source of each field, in the order of [`RecordRules::fields`].
    sources: Arc<[FieldSource]>,
    /// The class names, if the label column is a `ClassLabel`. In such a column, -1 means no class.
    class_names: Option<Arc<[String]>>,
    schema: SchemaRef,
}

/// Where a field's value comes from.
enum FieldSource {
    /// The path to a column: an index into the projected columns, then one into each nested struct.
    Column(Vec<usize>),
    /// The same value for every row.
    Constant(Value<'static>),
}

fn is_text(ty: &DataType) -> bool {
    use DataType::*;
    matches!(ty, Null | Utf8 | LargeUtf8 | Utf8View | Binary | LargeBinary | BinaryView)
}

/// Returns whether a [`Value`] can hold a value of type `ty`.
pub(crate) fn is_scalar(ty: &DataType) -> bool {
    is_text(ty)
        || ty.is_integer()
        || matches!(ty, DataType::Boolean | DataType::Float32 | DataType::Float64)
}

impl ColumnarReader {
    pub fn new(rules: &RecordRules, file: &ColumnarFile) -> Result<Self> {
        let origin = &file.input.origin;
        let stream = file.stream();
        let mut finder = FieldFinder::new(file);
        if let Some(field) =
            rules.conflicting_label_field(&stream).filter(|&field| finder.find(field).is_some())
        {
            return Err(label_conflict_error(field).to_error(origin, None));
        }
        let schema = file.schema();
        let names = schema.fields().iter().map(|field| &field.name()[..]);
        check_chat_fields(rules, |name| finder.find(name).is_some(), names)
            .map_err(|error| error.into_fatal().to_error(origin, None))?;
        let mut sources = Vec::new();
        let mut projection = Vec::new();
        let mut class_names = None;
        for (name, role) in rules.fields(&stream) {
            let Some((path, ty)) = finder.find(name) else {
                let value = fallback_value(origin, (name, role));
                sources.push(FieldSource::Constant(
                    value.ok_or_else(|| missing_column_error(file, (name, role)))?,
                ));
                continue;
            };
            if role.is_text() && !is_text(&ty) && !(role == FieldRole::Words && ty.is_list())
                || role == FieldRole::Label && !is_scalar(&ty) && !ty.is_list()
            {
                let name = quote_excerpt(name);
                let what = if role.is_text() { "text" } else { "a class" };
                let message = format!(
                    "the column {name} is {ty}, not {what}. Choose another column with {}",
                    role.flag()
                );
                return Err(Error::input(&file.input.origin, message));
            }
            if role == FieldRole::Label {
                class_names = file.class_names(name);
            }
            projection.push(path[0]);
            sources.push(FieldSource::Column(path));
        }
        projection.sort_unstable();
        projection.dedup();
        for source in &mut sources {
            if let FieldSource::Column(path) = source {
                path[0] = projection.partition_point(|&root| root < path[0]);
            }
        }
        Ok(Self {
            projection,
            sources: sources.into(),
            class_names: class_names.map(Into::into),
            schema,
        })
    }

    /// Maps a `ClassLabel` id, or each in a list, to its class name. Returns any other label unchanged.
    fn resolve_label<'a>(
        &'a self,
        rules: &RecordRules,
        label: Value<'a>,
    ) -> Result<Value<'a>, RecordError> {
        let Some(names) = &self.class_names else { return Ok(label) };
        let reads_names =
            !names.is_empty() && rules.labeler.as_ref().is_some_and(|classes| classes.reads_names);
        let name = |id: i64| {
            usize::try_from(id).ok().and_then(|id| names.get(id)).ok_or_else(|| {
                let cause =
                    format!("the label is {id}, but its ClassLabel has {} names", names.len());
                RecordError::malformed(cause, "Save the dataset again with the right names")
            })
        };
        match label.ty {
            ValueType::Number if label.text == "-1" => Ok(Value::NULL),
            ValueType::Number if reads_names => {
                Ok(Value::new(ValueType::String, name(label.text.parse().unwrap_or(i64::MAX))?))
            }
            ValueType::Nested if reads_names => {
                let Ok(ids) = serde_json::from_str::<Vec<Option<i64>>>(&label.text) else {
                    return Ok(label);
                };
                let is_class = |id: &i64| ![-1, IGNORED_LABEL.into()].contains(id);
                let names = ids.into_iter().map(|id| id.filter(is_class).map(name).transpose());
                let names = names.collect::<Result<Vec<_>, _>>()?;
                Ok(Value::new(
                    ValueType::Nested,
                    serde_json::to_string(&names).expect("it has only strings"),
                ))
            }
            _ => Ok(label),
        }
    }

    pub fn read(
        &self,
        rules: &RecordRules,
        slice: ArrowSlice,
        documents: &mut Documents,
    ) -> Result<()> {
        let ArrowSlice { batch, segment, bytes, .. } = slice;
        let arrays = self.sources.iter().map(|source| match source {
            FieldSource::Column(path) => {
                catch_panic(|| nested_field(batch.column(path[0]), &path[1..]))
            }
            FieldSource::Constant(_) => Ok(Arc::new(NullArray::new(batch.num_rows())) as ArrayRef),
        });
        let mut arrays = arrays.collect::<Result<Vec<_>, _>>().map_err(|cause| {
            Error::input(
                &segment.stream.origin,
                format!("the file is damaged: {cause}. Write it again"),
            )
        })?;
        documents.begin_segment(&segment, batch.num_rows());
        documents.bytes = bytes;
        documents.field_count = self.schema.fields().len();
        let has_labels = !matches!(
            self.sources.get(1),
            Some(FieldSource::Constant(Value { ty: ValueType::Absent, .. }))
        );
        let names = self.schema.fields().iter().map(|field| &field.name()[..]);
        observe_label_column(rules, &segment.stream.origin, has_labels, names, documents);
        let first_kept = arrays.len() - rules.kept.len();
        // A `--keep` column that retains its Arrow type is copied as an array, not value by value.
        let is_read =
            |at: usize| at.checked_sub(first_kept).is_none_or(|at| !rules.kept[at].is_typed());
        let mut values = Vec::new();
        let mut replaced = 0;
        for row in 0..batch.num_rows() {
            values.clear();
            let read = arrays.iter().enumerate().try_for_each(|(at, array)| {
                let replaced = rules.is_lossy.then_some(&mut replaced);
                let field_value = match &self.sources[at] {
                    FieldSource::Constant(value) => Value::new(value.ty, &*value.text),
                    FieldSource::Column(_) if is_read(at) => value_at(array, row, replaced)?,
                    FieldSource::Column(_) => Value::NULL,
                };
                values.push(if at == 1 {
                    self.resolve_label(rules, field_value)?
                } else {
                    field_value
                });
                Ok(())
            });
            rules.add(documents, row as u32, read.map(|()| &values[..]));
        }
        documents.segment_count().segment.replaced = replaced;
        drop(values);
        documents.kept_arrays = arrays.split_off(first_kept);
        Ok(())
    }
}

/// Returns the struct field at `path` inside `array`. It is null wherever an enclosing struct is
/// null.
fn nested_field(array: &ArrayRef, path: &[usize]) -> Result<ArrayRef, arrow_schema::ArrowError> {
    let Some((&first, rest)) = path.split_first() else { return to_plain_array(array) };
    let inner = array.as_struct().column(first);
    match array.nulls().filter(|_| !inner.data_type().is_null()) {
        Some(nulls) => nested_field(
            &arrow_select::nullif::nullif(inner, &BooleanArray::from(!nulls.inner()))?,
            rest,
        ),
        None => nested_field(inner, rest),
    }
}

/// Returns the value at `row` of `array`. If `replaced` is given, invalid UTF-8 becomes
/// U+FFFD and is counted there.
pub(super) fn value_at<'a>(
    array: &'a dyn Array,
    row: usize,
    replaced: Option<&mut u32>,
) -> Result<Value<'a>, RecordError> {
    let float = |is_nan: bool, text: String| {
        if is_nan { Value::NULL } else { Value::new(ValueType::Number, text) }
    };

    Ok(downcast_integer_array!(
        array => if array.is_null(row) { Value::NULL } else { Value::new(ValueType::Number, array.value(row).to_string()) },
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
        ty if ty.is_nested() => Value::new(ValueType::Nested, to_json(array, row, replaced)?),
        ty if !is_text(ty) => {
            let cause = format!("a value is {ty}, which has no form in JSON");
            return Err(RecordError::fatal(cause, "Convert that field to text"));
        }
        _ => {
            let bytes = value_bytes(array, row);
            let text = match (simdutf8::compat::from_utf8(bytes), replaced) {
                (Ok(text), _) => text.into(),
                (Err(_), Some(replaced)) => {
                    *replaced += bytes.utf8_chunks().filter(|chunk| !chunk.invalid().is_empty()).count() as u32;
                    String::from_utf8_lossy(bytes)
                }
                (Err(error), None) => {
                    let cause = format!("a binary value is not UTF-8 at byte {}", error.valid_up_to() + 1);
                    return Err(RecordError::malformed(cause, "Replace bad bytes with --lossy"));
                }
            };
            Value::new(ValueType::String, text)
        }
    ))
}

/// Returns the error for a `file` that has no column for `field`.
pub(crate) fn missing_column_error(file: &ColumnarFile, field: (&str, FieldRole)) -> Error {
    let schema = file.schema();
    let names = schema.fields().iter().map(|field| &field.name()[..]);
    missing_field_error(field, names).into_fatal().to_error(&file.input.origin, None)
}
