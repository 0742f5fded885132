//! Refuses a label column that has one label per id in at least 90% of the rows, but not in all.
//!
//! Views would treat such a column as an independent sequence, and so misalign it with the ids in
//! every row.

use shardc_reader::format::manifest::{Column, Manifest};
use shardc_reader::{Part, Source};

use crate::error::{Error, Result};
use crate::util::{pluralize, quote_excerpt};

/// Checks the shards at `source`. `describe_lists` must already have filled in the manifest's
/// columns.
pub(super) fn check(source: &Source, manifest: &Manifest) -> Result<()> {
    let columns = &manifest.columns;
    let Some(ids) = columns.iter().position(|column| column.mapped && column.is_ids()) else {
        return Ok(());
    };
    // Labels and heads are the lists that are padded with a negative number.
    let may_be_misaligned = |column: &Column| {
        column.pad.is_some_and(|pad| pad < 0) && column.along.is_none() && column.is_ragged()
    };
    for (list, column) in columns.iter().enumerate().filter(|(_, column)| may_be_misaligned(column))
    {
        let mut rows = 0_u64;
        let mut differing = 0_u64;
        let mut first = None;
        for split in &manifest.splits {
            let mut rows_before = 0;
            for file in &split.shards {
                let shard = source.shard(file, columns, &Part::Offsets)?;
                for row in 0..file.rows {
                    let lengths = [shard.value_len(list, row)?, shard.value_len(ids, row)?];
                    if lengths[0] != lengths[1] {
                        differing += 1;
                        first.get_or_insert((&split.name, rows_before + row, lengths));
                    }
                }
                rows_before += file.rows;
            }
            rows += rows_before as u64;
        }
        if let Some((split, row, [label_count, id_count])) =
            first.filter(|_| 10 * differing <= rows)
        {
            let message = format!(
                "row {row} (counted from 0) has {id_count} ids and {label_count} in the column \
                 {}, although those lengths are equal in all but {} of {}. Correct or drop the \
                 rows that differ. If the column is a separate sequence, rename it, as in \
                 --columns ids,target={}",
                quote_excerpt(&column.name),
                differing,
                pluralize(rows, "row"),
                column.name
            );
            return Err(Error::input(format!("the split {split}"), message));
        }
    }
    Ok(())
}
