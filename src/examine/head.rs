//! The first rows of a split, with every column.

use shardc_reader::format::manifest;
use shardc_reader::{Dataset, Error, Shard, Value};

use super::stock;
use crate::Result;

/// The names and values of one row's columns, in order.
pub(crate) type Row<'a> = [(&'a str, Value<'a>)];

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
        let mut row = 0;
        for group in 0..shard.layout().row_groups.len() {
            for batch in stock::batches(&shard, group, columns)? {
                let batch = batch?;
                let decoded: Option<Vec<_>> =
                    batch.columns().iter().map(|array| stock::values(array)).collect();
                let unknown = || {
                    crate::Error::from(Error::damaged(shard.path(), "a column has an unknown type"))
                };
                let decoded = decoded.ok_or_else(unknown)?;
                for i in 0..batch.num_rows().min(count) {
                    let cells = columns.iter().zip(&decoded).enumerate().map(
                        |(number, (column, decoded))| {
                            let value = if column.mapped {
                                shard.get(number, row + i)?
                            } else {
                                decoded(i)
                            };
                            Ok((&column.name[..], value))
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
