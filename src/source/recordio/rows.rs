//! Appends RecordIO samples to column buffers, one row per sample.

use shardc_reader::format::manifest::Type;

use super::pickle::{self, Flat, Item};
use super::sample::{Payload, REWRITE, Sample, Value};
use super::shape::{Shape, odd};
use crate::cells::{Cells, Values};
use crate::input::Fault;
use crate::source::fields::Field;

pub(super) struct Rows<'a> {
    fields: &'a [Field],
    shapes: &'a [Shape],
    flat: Option<Flat>,
    pub cells: Vec<Cells>,
    count: usize,
    /// The number of values in each column after the last complete row.
    ends: Vec<usize>,
}

impl<'a> Rows<'a> {
    pub fn new(fields: &'a [Field], shapes: &'a [Shape], payload: Payload) -> Self {
        let ints = fields.iter().zip(shapes).map(|(field, shape)| match (field.column.ty, shape) {
            (Type::Int32, _) => Some((false, field.limit())),
            (Type::Int32List, Shape::List(..)) => Some((true, field.limit())),
            _ => None,
        });
        let flat = match payload {
            Payload::Pickles { spread } => {
                ints.collect::<Option<_>>().map(|fields| Flat { spread, fields })
            }
            _ => None,
        };
        let cells = fields.iter().map(|field| Cells::new(field.column.ty)).collect();
        Self { fields, shapes, flat, cells, count: 0, ends: vec![0; fields.len()] }
    }

    /// Tries to add the record in `bytes[..size]` through the fast path, and returns whether it
    /// did.
    #[inline(always)]
    pub fn push_flat(&mut self, bytes: &[u8], size: usize) -> bool {
        let Some(flat) = &self.flat else { return false };
        let is_pushed = flat.push(bytes, size, &mut self.cells).is_some();
        self.end_row(is_pushed);
        is_pushed
    }

    /// Commits the values appended since the last row if `is_kept`, or else rolls them back.
    #[inline(always)]
    fn end_row(&mut self, is_kept: bool) {
        if is_kept {
            self.count += 1;
            self.ends
                .iter_mut()
                .zip(&self.cells)
                .for_each(|(end, cells)| *end = cells.values.len());
        } else {
            self.roll_back();
        }
    }

    /// Appends `sample` as a row. On error, the buffers are rolled back.
    #[inline(always)]
    pub fn push(&mut self, sample: Sample) -> Result<(), Fault> {
        if sample.fields() != self.fields.len() {
            return Err(self.refuse(sample, other_shape()));
        }
        let mut budget = if let Sample::Pickled(machine, _) = sample { machine.budget } else { !0 };
        for number in 0..self.fields.len() {
            if let Err(fault) = self.push_field(number, sample.field(number, &mut 0), &mut budget) {
                return Err(self.refuse(sample, fault));
            }
        }
        self.end_row(true);
        Ok(())
    }

    #[inline(always)]
    fn push_field(&mut self, number: usize, value: Value, budget: &mut usize) -> Result<(), Fault> {
        let (field, cells) = (&self.fields[number], &mut self.cells[number]);
        let mut spend = |amount: usize| {
            *budget = budget.checked_sub(amount).ok_or_else(too_large)?;
            Ok(amount as u32)
        };
        let values = &mut cells.values;
        match (value, &self.shapes[number]) {
            (Value::Int(int), Shape::Number(_)) => field.extend_ints(values, [int].into_iter())?,
            (Value::Float(x), Shape::Number(_)) => field.extend_floats(values, [x].into_iter())?,
            (Value::List(_, items, _), Shape::List(..))
                if items.iter().all(|item| matches!(item, Item::Int(_))) =>
            {
                cells.lengths.push(spend(items.len())?);
                let int = |item: &Item| if let Item::Int(int) = *item { int } else { 0 };
                field.extend_ints(values, items.iter().map(int))?;
            }
            (value, shape) => push_other(field, shape, number, value, cells, &mut spend)?,
        }
        Ok(())
    }

    /// Rolls back the current row. Returns the error in the shape of `sample` if there is one, or
    /// else `error`.
    #[cold]
    fn refuse(&mut self, sample: Sample, fault: Fault) -> Fault {
        self.roll_back();
        Shape::widened(self.shapes, sample).err().unwrap_or(fault)
    }

    #[inline(never)]
    fn roll_back(&mut self) {
        for ((cells, shape), &end) in self.cells.iter_mut().zip(self.shapes).zip(&self.ends) {
            let strings: u32 = cells.strings.drain(self.count.min(cells.strings.len())..).sum();
            let is_texts = *shape == Shape::Texts;
            cells.lengths.truncate(if is_texts {
                cells.lengths.len() - strings as usize
            } else {
                self.count
            });
            cells.values.resize(end);
        }
    }
}

#[cold]
fn other_shape() -> Fault {
    Fault::malformed("the sample changes shape from that of the first ones", REWRITE)
}

#[cold]
fn too_large() -> Fault {
    Fault::malformed(format!("the pickle {}", pickle::too_large()), REWRITE)
}

/// Appends any value other than a number or a list of integers. Calls `spend` with each length, to
/// enforce the size limit.
#[inline(never)]
fn push_other(
    field: &Field,
    shape: &Shape,
    number: usize,
    value: Value,
    cells: &mut Cells,
    spend: &mut dyn FnMut(usize) -> Result<u32, Fault>,
) -> Result<(), Fault> {
    match (shape, Shape::of(value)) {
        (Shape::List(..), Ok(Shape::Texts)) | (_, Err(_)) => return Err(other_shape()),
        (_, Ok(own)) => shape.join(&own).ok_or_else(other_shape)?,
    };
    let mut push_string = |cells: &mut Cells, bytes: &[u8]| {
        if *shape != Shape::Bytes && str::from_utf8(bytes).is_err() {
            return Err(odd(number, "a string that is not UTF-8"));
        }
        cells.lengths.push(spend(bytes.len() + 1)? - 1);
        if let Values::Bytes(values) = &mut cells.values {
            values.extend_from_slice(bytes);
        }
        Ok(())
    };
    match value {
        Value::Bytes(bytes) | Value::Text(bytes) => push_string(cells, bytes),
        Value::List(machine, items, _) if *shape == Shape::Texts => {
            let row = cells.strings.len();
            cells.strings.push(0);
            items.iter().try_for_each(|&item| match item {
                Item::Bytes(span) | Item::Text(span) => {
                    push_string(cells, machine.bytes(span)).map(|()| cells.strings[row] += 1)
                }
                _ => unreachable!("the shape says that they are strings"),
            })
        }
        Value::List(_, items, _) => {
            cells.lengths.push(spend(items.len())?);
            items.iter().try_for_each(|&item| match item {
                Item::Int(int) => field.extend_ints(&mut cells.values, [int].into_iter()),
                Item::Float(x) => field.extend_floats(&mut cells.values, [x].into_iter()),
                _ => unreachable!("the shape says that they are numbers"),
            })
        }
        Value::Array(array, _) => {
            let length = spend(array.bytes.len() / array.number.bytes())?;
            cells.lengths.extend((!array.shape.is_empty()).then_some(length));
            array.number.extend(field, &mut cells.values, &array.in_order())
        }
        Value::Int(_) | Value::Float(_) | Value::Odd(_) => {
            unreachable!("no shape joins those here")
        }
    }
}
