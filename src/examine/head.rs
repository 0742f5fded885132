//! The first rows of a split or of its view, with every column.

use shardc_reader::format::manifest::{self, Column, Type};
use shardc_reader::{Batch, Data, Dataset, Error, Form, Ids, Shard, Value, View};

use crate::Result;
use crate::stock;

/// The names and values of one row's columns, in order.
pub(crate) type Row<'a> = [(&'a str, Cell<'a>)];

#[derive(Debug)]
pub(crate) enum Cell<'a> {
    Value(Value<'a>),
    /// Of a plain column that may be null, or of any type.
    Json(serde_json::Value),
}

/// Calls `visit` with each of the first `count` rows. Mapped columns come from the mapping, as a
/// trainer gets them, and plain ones from a Parquet reader.
pub(crate) fn head<E: From<crate::Error>>(
    dataset: &Dataset,
    split: &manifest::Split,
    mut count: usize,
    mut visit: impl FnMut(&Row) -> Result<(), E>,
) -> Result<(), E> {
    let columns = &dataset.manifest().columns;
    for file in &split.shards {
        let shard = Shard::open(dataset.path(), file, columns).map_err(crate::Error::from)?;
        let as_json = |(number, column): (usize, &Column)| {
            let is_odd = matches!(column.ty, Type::String | Type::StringList | Type::Other);
            (is_odd && !column.mapped).then(|| stock::json(&shard, number))
        };
        let mut json = columns.iter().enumerate().map(as_json).collect::<Vec<_>>();
        let mut row = 0;
        for group in 0..shard.layout().row_groups.len() {
            for batch in stock::batches(&shard, group, columns, stock::BATCH_ROWS)? {
                let batch = batch?;
                let decoded: Vec<_> =
                    batch.columns().iter().map(|array| stock::values(array)).collect();
                let unknown = || Error::damaged(shard.path(), "a column has an unknown type");
                for i in 0..batch.num_rows().min(count) {
                    let cells = columns.iter().zip(&mut json).enumerate().map(
                        |(number, (column, json))| {
                            let cell = match json {
                                _ if column.mapped => Cell::Value(shard.get(number, row + i)?),
                                Some(next) => Cell::Json(next()),
                                None => {
                                    Cell::Value(decoded[number].as_ref().ok_or_else(unknown)?(i))
                                }
                            };
                            Ok((&column.name[..], cell))
                        },
                    );
                    visit(&cells.collect::<Result<Vec<_>>>()?)?;
                }
                row += batch.num_rows();
                count = count.saturating_sub(batch.num_rows());
                if count == 0 {
                    return Ok(());
                }
            }
        }
    }
    Ok(())
}

/// Calls `visit` with each of the first `count` rows that `view` yields.
pub(crate) fn head_of_view<E: From<crate::Error>>(
    dataset: &Dataset,
    view: &View,
    [seed, epoch]: [u64; 2],
    mut count: usize,
    mut visit: impl FnMut(&Row) -> Result<(), E>,
) -> Result<(), E> {
    let mut batch = Batch::new();
    for example in 0..view.len() {
        if count == 0 {
            break;
        }
        view.take(&[example], seed, epoch, &mut batch).map_err(crate::Error::from)?;
        for row in 0..batch.len().min(count) {
            let tensors = batch.tensors().iter().enumerate();
            let cells =
                tensors.filter(|(_, tensor)| tensor.form() != Form::Offsets).map(|(i, tensor)| {
                    let (span, is_scalar) = (batch.span(i, row), tensor.form() == Form::Scalar);
                    let value = match tensor.data() {
                        Data::I32(values) if is_scalar => Value::Int(values[row].into()),
                        Data::I64(values) if is_scalar => Value::Int(values[row]),
                        Data::F32(values) if is_scalar => Value::Float(values[row].into()),
                        Data::F64(values) if is_scalar => Value::Float(values[row]),
                        Data::I32(values) => Value::Ids(Ids::I32(&values[span])),
                        Data::I64(values) => Value::Int64s(&values[span]),
                        Data::F64(values) => Value::Doubles(&values[span]),
                        Data::U8(values) => match str::from_utf8(&values[span.clone()]) {
                            Ok(text) if dataset.manifest().is_text(tensor.name()) => {
                                Value::Text(text)
                            }
                            _ => Value::Bytes(&values[span]),
                        },
                        Data::F32(values) => Value::Floats(&values[span]),
                        Data::I8(values) => Value::Int8s(&values[span]),
                        Data::Bool(values) => Value::Int8s(bytemuck::cast_slice(&values[span])),
                        _ => unreachable!("no view has a column such as {}", tensor.name()),
                    };
                    (tensor.name(), Cell::Value(value))
                });
            visit(&cells.collect::<Vec<_>>())?;
        }
        count = count.saturating_sub(batch.len());
    }
    Ok(())
}
