//! The view `rows`.

use super::{About, Fill, Request, Rows};
use crate::batch::{Element, Form};
use crate::format::manifest::{Column, FILE_NAME, Type};
use crate::{Batch, Error, Result, Split, Value};

#[derive(Debug)]
pub(super) struct RowsView {
    about: About,
    split: Split,
    /// The mapped columns that are not offsets: each one's number, and the name of its offsets in a
    /// batch if its rows vary in length.
    columns: Vec<(usize, Option<String>)>,
}

impl RowsView {
    pub fn new(split: Split, spec: Rows) -> Result<Self> {
        let mut columns = Vec::new();
        for (number, Column { name, ty, offsets, .. }) in split.schema().values() {
            if *ty == Type::String {
                let path = split.schema().folder.join(FILE_NAME);
                return Err(Error::Unsupported { path, needs: format!("batches of {name:?}") });
            }
            columns.push((number, offsets.as_ref().map(|_| format!("{name}_offset"))));
        }
        Ok(Self { about: About::new(&split, spec, split.len()), split, columns })
    }

    fn ask(&self, column: usize, request: Request) -> Result<()> {
        self.split.ask(column, request.examples, request.ahead)
    }
}

impl Fill for RowsView {
    fn about(&self) -> &About {
        &self.about
    }

    fn fill(&self, request: Request, batch: &mut Batch) -> Result<()> {
        let rows = request.examples;
        self.columns.iter().try_for_each(|&(number, _)| self.ask(number, request))?;
        for &(number, _) in self.columns.iter().filter(|(_, offsets)| offsets.is_some()) {
            for &row in rows {
                match self.split.value(number, row)? {
                    Value::Ids(ids) => ids.ask(0..usize::MAX, request.ahead),
                    Value::Int8s(values) => request.ahead.ask(values),
                    _ => {}
                }
            }
        }
        for (number, offsets) in &self.columns {
            push_column(&self.split, *number, offsets.as_deref(), rows, batch)?;
        }
        Ok(())
    }

    fn lengths(&self, request: Request, lengths: &mut Vec<usize>) -> Result<()> {
        let ragged = self.columns.iter().find(|(_, offsets)| offsets.is_some());
        let &(column, _) = ragged.ok_or_else(super::one_length)?;
        self.ask(column, request)?;
        for &row in request.examples {
            lengths.push(match self.split.value(column, row)? {
                Value::Ids(ids) => ids.len(),
                Value::Int8s(values) => values.len(),
                _ => 1,
            });
        }
        Ok(())
    }
}

/// Adds a column as it is stored. If its rows vary in length, `offsets` names their offsets.
pub(super) fn push_column(
    split: &Split,
    number: usize,
    offsets: Option<&str>,
    rows: &[usize],
    batch: &mut Batch,
) -> Result<()> {
    let wanted = Wanted { split, number, offsets, rows };
    match split.schema().columns[number].ty {
        Type::Int8List => wanted.push(batch, append_i8),
        Type::Int64 => wanted.push(batch, append_i64),
        Type::FloatList => wanted.push(batch, append_f32),
        _ => wanted.push(batch, append_i32),
    }
}

struct Wanted<'a> {
    split: &'a Split,
    number: usize,
    offsets: Option<&'a str>,
    rows: &'a [usize],
}

impl Wanted<'_> {
    /// `append` copies one row's values, if they have its type.
    fn push<T: Element>(
        &self,
        batch: &mut Batch,
        append: impl Fn(Value, &mut Vec<T>),
    ) -> Result<()> {
        let column = &self.split.schema().columns[self.number];
        let form = match (column.shape.as_deref(), column.length()) {
            _ if matches!(column.ty, Type::Int32 | Type::Int64) => Form::Scalar,
            (Some(&[lines, width]), _) => Form::Matrix(lines, width),
            (_, length) => length.map_or(Form::Ragged, Form::Fixed),
        };
        let mut values = batch.buffer();
        let mut ends = (form == Form::Ragged).then(|| batch.filled(1, 1, 0_i64)).transpose()?;
        for &row in self.rows {
            append(self.split.value(self.number, row)?, &mut values);
            ends.iter_mut().for_each(|ends| ends.push(values.len() as i64));
        }
        batch.push(&column.name, form, values);
        batch.code_last(column.table.as_deref());
        if let (Some(name), Some(ends)) = (self.offsets, ends) {
            batch.push(name, Form::Offsets, ends);
        }
        Ok(())
    }
}

fn append_f32(value: Value, out: &mut Vec<f32>) {
    if let Value::Floats(values) = value {
        out.extend_from_slice(values);
    }
}

fn append_i8(value: Value, out: &mut Vec<i8>) {
    if let Value::Int8s(values) = value {
        out.extend_from_slice(values);
    }
}

fn append_i32(value: Value, out: &mut Vec<i32>) {
    match value {
        Value::Ids(ids) => out.extend(ids.iter()),
        Value::Int(number) => out.push(number as i32),
        _ => {}
    }
}

fn append_i64(value: Value, out: &mut Vec<i64>) {
    if let Value::Int(number) = value {
        out.push(number);
    }
}
