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
        let all = &split.schema().columns;
        let is_offsets = |name| all.iter().any(|other| other.offsets.as_ref() == Some(name));
        let mut columns = Vec::new();
        for (number, Column { name, ty, mapped, offsets, .. }) in all.iter().enumerate() {
            if *mapped && *ty == Type::String {
                let path = split.schema().folder.join(FILE_NAME);
                return Err(Error::Unsupported { path, needs: format!("batches of {name:?}") });
            } else if *mapped && !is_offsets(name) {
                columns.push((number, offsets.as_ref().map(|_| format!("{name}_offset"))));
            }
        }
        Ok(Self { about: About::new(&split, spec, split.len()), split, columns })
    }

    fn ask(&self, column: usize, request: Request) -> Result<()> {
        for &row in request.examples {
            let (array, row) = self.split.array(column, row)?;
            array.ask(row, request.ahead);
        }
        Ok(())
    }

    /// The values of a column, end to end, and their offsets if those are wanted. `append` copies
    /// one row's, if they have its type.
    fn gather<T: Element>(
        &self,
        column: usize,
        rows: &[usize],
        batch: &mut Batch,
        offsets: &mut Option<Vec<i64>>,
        append: impl Fn(Value, &mut Vec<T>),
    ) -> Result<Vec<T>> {
        let mut values = batch.buffer();
        for &row in rows {
            append(self.split.value(column, row)?, &mut values);
            if let Some(offsets) = offsets {
                offsets.push(values.len() as i64);
            }
        }
        Ok(values)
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
        for (number, offsets_name) in &self.columns {
            let column = &self.split.schema().columns[*number];
            let name = &column.name;
            let form = match column.ty {
                Type::Int32List | Type::Int8List => {
                    column.length().map_or(Form::Ragged, Form::Fixed)
                }
                _ => Form::Scalar,
            };
            let mut offsets = (form == Form::Ragged).then(|| batch.filled(1, 1, 0)).transpose()?;
            match column.ty {
                Type::Int8List => {
                    let values = self.gather(*number, rows, batch, &mut offsets, append_i8)?;
                    batch.push(name, form, values);
                }
                Type::Int64 => {
                    let values = self.gather(*number, rows, batch, &mut offsets, append_i64)?;
                    batch.push(name, form, values);
                }
                _ => {
                    let values = self.gather(*number, rows, batch, &mut offsets, append_i32)?;
                    let push = if column.holds_words() { Batch::push_words } else { Batch::push };
                    push(batch, name, form, values);
                }
            }
            if let (Some(name), Some(offsets)) = (offsets_name, offsets) {
                batch.push(name, Form::Offsets, offsets);
            }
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
