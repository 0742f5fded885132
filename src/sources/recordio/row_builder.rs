//! Appends RecordIO samples to column buffers, one row per sample.

use shardc_reader::format::manifest::Type;

use super::shape::{Shape, unsupported_field};
use crate::columns::{ColumnBuffer, Values};
use crate::formats::{FastPath, Item, Payload, REWRITE_REMEDY, Sample, Value, pickle};
use crate::input::RecordError;
use crate::sources::fields::Field;

pub(super) struct RowBuilder<'a> {
    fields: &'a [Field],
    shapes: &'a [Shape],
    fast_path: Option<FastPath>,
    pub buffers: Vec<ColumnBuffer>,
    row_count: usize,
    /// The number of values in each column after the last complete row.
    ends: Vec<usize>,
}

impl<'a> RowBuilder<'a> {
    pub fn new(fields: &'a [Field], shapes: &'a [Shape], payload: Payload) -> Self {
        let ints = fields.iter().zip(shapes).map(|(field, shape)| match (field.column.ty, shape) {
            (Type::Int32, _) => Some((false, field.max_i32())),
            (Type::Int32List, Shape::List(..)) => Some((true, field.max_i32())),
            _ => None,
        });
        let fast_path = match payload {
            Payload::Pickles { is_multi_field } => {
                ints.collect::<Option<_>>().map(|fields| FastPath { is_multi_field, fields })
            }
            _ => None,
        };
        let buffers = fields.iter().map(|field| ColumnBuffer::new(field.column.ty)).collect();
        Self { fields, shapes, fast_path, buffers, row_count: 0, ends: vec![0; fields.len()] }
    }

    /// Tries to add the record in `bytes[..size]` through the fast path, and returns whether it
    /// did.
    #[inline(always)]
    pub fn try_push_fast(&mut self, bytes: &[u8], size: usize) -> bool {
        let Some(fast_path) = &self.fast_path else { return false };
        let is_pushed = fast_path.push(bytes, size, &mut self.buffers).is_some();
        self.end_row(is_pushed);
        is_pushed
    }

    /// Commits the values appended since the last row if `is_kept`, or else rolls them back.
    #[inline(always)]
    fn end_row(&mut self, is_kept: bool) {
        if is_kept {
            self.row_count += 1;
            self.ends
                .iter_mut()
                .zip(&self.buffers)
                .for_each(|(end, buffer)| *end = buffer.values.len());
        } else {
            self.roll_back();
        }
    }

    /// Appends `sample` as a row. On error, the buffers are rolled back.
    #[inline(always)]
    pub fn push(&mut self, sample: Sample) -> Result<(), RecordError> {
        if sample.field_count() != self.fields.len() {
            return Err(self.reject(sample, shape_mismatch()));
        }
        let mut budget =
            if let Sample::Pickled(unpickler, _) = sample { unpickler.budget } else { !0 };
        for number in 0..self.fields.len() {
            if let Err(error) = self.push_field(number, sample.field(number, &mut 0), &mut budget) {
                return Err(self.reject(sample, error));
            }
        }
        self.end_row(true);
        Ok(())
    }

    #[inline(always)]
    fn push_field(
        &mut self,
        number: usize,
        value: Value,
        budget: &mut usize,
    ) -> Result<(), RecordError> {
        let field = &self.fields[number];
        let buffer = &mut self.buffers[number];
        let mut spend = |amount: usize| {
            *budget = budget.checked_sub(amount).ok_or_else(too_large)?;
            Ok(amount as u32)
        };
        let values = &mut buffer.values;
        match (value, &self.shapes[number]) {
            (Value::Int(int), Shape::Number(_)) => field.extend_ints(values, [int].into_iter())?,
            (Value::Float(x), Shape::Number(_)) => field.extend_floats(values, [x].into_iter())?,
            (Value::List(_, items, _), Shape::List(..))
                if items.iter().all(|item| matches!(item, Item::Int(_))) =>
            {
                buffer.lengths.push(spend(items.len())?);
                let int = |item: &Item| if let Item::Int(int) = *item { int } else { 0 };
                field.extend_ints(values, items.iter().map(int))?;
            }
            (value, shape) => push_other(field, shape, number, value, buffer, &mut spend)?,
        }
        Ok(())
    }

    /// Rolls back the current row. Returns the error in the shape of `sample` if there is one, or
    /// else `error`.
    #[cold]
    fn reject(&mut self, sample: Sample, error: RecordError) -> RecordError {
        self.roll_back();
        Shape::widened(self.shapes, sample).err().unwrap_or(error)
    }

    #[inline(never)]
    fn roll_back(&mut self) {
        for ((buffer, shape), &end) in self.buffers.iter_mut().zip(self.shapes).zip(&self.ends) {
            let strings: u32 =
                buffer.string_counts.drain(self.row_count.min(buffer.string_counts.len())..).sum();
            let is_texts = *shape == Shape::TextList;
            buffer.lengths.truncate(if is_texts {
                buffer.lengths.len() - strings as usize
            } else {
                self.row_count
            });
            buffer.values.resize(end);
        }
    }
}

#[cold]
fn shape_mismatch() -> RecordError {
    RecordError::malformed(
        "the sample's shape differs from that of the first samples",
        REWRITE_REMEDY,
    )
}

#[cold]
fn too_large() -> RecordError {
    RecordError::malformed(format!("the pickle {}", pickle::too_large()), REWRITE_REMEDY)
}

/// Appends any value other than a number or a list of integers. Calls `spend` with each length, to
/// enforce the size limit.
#[inline(never)]
fn push_other(
    field: &Field,
    shape: &Shape,
    number: usize,
    value: Value,
    buffer: &mut ColumnBuffer,
    spend: &mut dyn FnMut(usize) -> Result<u32, RecordError>,
) -> Result<(), RecordError> {
    match (shape, Shape::of(value)) {
        (Shape::List(..), Ok(Shape::TextList)) | (_, Err(_)) => return Err(shape_mismatch()),
        (_, Ok(actual)) => shape.merge(&actual).ok_or_else(shape_mismatch)?,
    };
    let mut push_string = |buffer: &mut ColumnBuffer, bytes: &[u8]| {
        if *shape != Shape::Bytes && str::from_utf8(bytes).is_err() {
            return Err(unsupported_field(number, "a string that is not UTF-8"));
        }
        buffer.lengths.push(spend(bytes.len() + 1)? - 1);
        if let Values::Bytes(values) = &mut buffer.values {
            values.extend_from_slice(bytes);
        }
        Ok(())
    };
    match value {
        Value::Bytes(bytes) | Value::Text(bytes) => push_string(buffer, bytes),
        Value::List(unpickler, items, _) if *shape == Shape::TextList => {
            let row = buffer.string_counts.len();
            buffer.string_counts.push(0);
            items.iter().try_for_each(|&item| match item {
                Item::Bytes(span) | Item::Text(span) => push_string(buffer, unpickler.bytes(span))
                    .map(|()| buffer.string_counts[row] += 1),
                _ => unreachable!("the shape says that they are strings"),
            })
        }
        Value::List(_, items, _) => {
            buffer.lengths.push(spend(items.len())?);
            items.iter().try_for_each(|&item| match item {
                Item::Int(int) => field.extend_ints(&mut buffer.values, [int].into_iter()),
                Item::Float(x) => field.extend_floats(&mut buffer.values, [x].into_iter()),
                _ => unreachable!("the shape says that they are numbers"),
            })
        }
        Value::Array(array, _) => {
            let length = spend(array.bytes.len() / array.dtype.byte_width())?;
            buffer.lengths.extend((!array.shape.is_empty()).then_some(length));
            field.extend_from_bytes(&mut buffer.values, array.dtype, &array.to_row_major_le())
        }
        Value::Int(_) | Value::Float(_) | Value::Unsupported(_) => {
            unreachable!("no shape joins those here")
        }
    }
}
