//! Reads some consecutive rows of a split or of its view, with every column.

use std::ops::Range;

use shardc_reader::format::manifest::{self, Column, Type};
use shardc_reader::{Batch, Data, Dataset, Error, Form, Ids, Part, Shard, Value, View};

use crate::error::Result;
use crate::parquet::arrow_reader;

/// The names and values of one row's columns, in order.
pub(crate) type Row<'a> = [(&'a str, Cell<'a>)];

#[derive(Debug)]
pub(crate) enum Cell<'a> {
    Value(Value<'a>),
    /// A value of a plain column, which may be null or of any type.
    Json(serde_json::Value),
}

/// Calls `visit` with each of the `rows` that exist. Mapped columns come from the mapping, as a
/// trainer gets them, and plain ones from a Parquet reader.
pub(crate) fn head<E: From<crate::error::Error>>(
    dataset: &Dataset,
    split: &manifest::Split,
    rows: Range<usize>,
    mut visit: impl FnMut(&Row) -> Result<(), E>,
) -> Result<(), E> {
    let columns = &dataset.manifest().columns;
    // Returns the wanted rows among the `count` from `start`, numbered from `start`.
    let wanted = |start: usize, count: usize| {
        let clamp = |row: usize| row.saturating_sub(start).min(count);
        clamp(rows.start)..clamp(rows.end)
    };
    let mut shard_start = 0;
    for file in &split.shards {
        let in_shard = wanted(shard_start, file.rows);
        if !in_shard.is_empty() {
            let shard = dataset.shard(file, &Part::RowGroups(in_shard));
            let shard = shard.map_err(crate::error::Error::from)?;
            let mut group_start = 0;
            for (group, layout) in shard.layout().row_groups.iter().enumerate() {
                let rows = wanted(shard_start + group_start, layout.rows);
                head_of_group(&shard, columns, (group, group_start), rows, &mut visit)?;
                group_start += layout.rows;
            }
        }
        shard_start += file.rows;
    }
    Ok(())
}

/// Calls `visit` with some `rows` of the row group `group`, which starts at the shard's row
/// `group_start`. The rows are numbered within the group.
fn head_of_group<E: From<crate::error::Error>>(
    shard: &Shard,
    columns: &[Column],
    (group, group_start): (usize, usize),
    rows: Range<usize>,
    visit: &mut impl FnMut(&Row) -> Result<(), E>,
) -> Result<(), E> {
    if rows.is_empty() {
        return Ok(());
    }
    shard.check_plain_chunks(group, columns).map_err(crate::error::Error::from)?;
    let is_json =
        |column: &Column| matches!(column.ty, Type::String | Type::StringList | Type::Other);
    let plain = (0..columns.len()).filter(|&number| !columns[number].mapped);
    let (as_json, typed): (Vec<_>, Vec<_>) = plain.partition(|&number| is_json(&columns[number]));
    let json = arrow_reader::read_json(shard, group, rows.clone(), &as_json)?;
    let mut json = Vec::from_iter(json.into_iter().map(Vec::into_iter));
    let typed = arrow_reader::read_rows(shard, group, rows.clone(), &typed)?;
    let typed = typed
        .columns()
        .iter()
        .map(|array| arrow_reader::value_accessor(array))
        .collect::<Option<Vec<_>>>();
    let unknown =
        || crate::error::Error::from(Error::damaged(shard.path(), "a column has an unknown type"));
    let typed = typed.ok_or_else(unknown)?;
    for (position, row) in rows.enumerate() {
        let mut json = json.iter_mut();
        let mut typed = typed.iter();
        let cells = columns.iter().enumerate().map(|(number, column)| {
            let cell = if column.mapped {
                Some(Cell::Value(shard.get(number, group_start + row)?))
            } else if is_json(column) {
                json.next().and_then(Iterator::next).map(Cell::Json)
            } else {
                typed.next().map(|values| Cell::Value(values(position)))
            };
            Ok((&column.name[..], cell.ok_or_else(unknown)?))
        });
        visit(&cells.collect::<Result<Vec<_>>>()?)?;
    }
    Ok(())
}

/// Calls `visit` with each of the first `count` rows that the `examples` of `view` yield.
pub(crate) fn head_of_view<E: From<crate::error::Error>>(
    dataset: &Dataset,
    view: &View,
    [seed, epoch]: [u64; 2],
    examples: Range<usize>,
    mut count: usize,
    mut visit: impl FnMut(&Row) -> Result<(), E>,
) -> Result<(), E> {
    let mut batch = Batch::new();
    for example in examples {
        if count == 0 {
            break;
        }
        view.take(&[example], seed, epoch, &mut batch).map_err(crate::error::Error::from)?;
        for row in 0..batch.len().min(count) {
            let tensors = batch.tensors().iter().enumerate();
            let cells =
                tensors.filter(|(_, tensor)| tensor.form() != Form::Offsets).map(|(i, tensor)| {
                    let span = batch.span(i, row);
                    let is_scalar = tensor.form() == Form::Scalar;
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
