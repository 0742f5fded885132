//! Reads a dataset's `inputs` table, which lists the files that it was compiled from.

use std::path::Path;

use shardc_reader::format::manifest::{self, Manifest, Table};
use shardc_reader::{Error, Part, Value};

use crate::error::Result;
use crate::input::Digest;
use crate::parquet::{INPUTS, arrow_reader};
use crate::storage::dataset;

/// A row of the `inputs` table.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct RecordedInput {
    pub name: String,
    pub digest: Digest,
    pub split: String,
}

/// Reads the `inputs` table of the dataset in `folder`.
pub(super) fn read_inputs(folder: &Path, manifest: &Manifest) -> Result<Vec<RecordedInput>> {
    let missing_table =
        || Error::damaged(&folder.join(manifest::FILE_NAME), "it has no table of inputs");
    let Table { file, columns, .. } = manifest.tables.get(INPUTS).ok_or_else(missing_table)?;
    let shard = dataset::source(folder)?.shard(file, columns, &Part::Whole)?;
    let mut inputs = Vec::new();
    for group in 0..shard.layout().row_groups.len() {
        for batch in arrow_reader::read_batches(&shard, group, columns, arrow_reader::BATCH_ROWS)? {
            let batch = batch?;
            let columns = Vec::from_iter(
                batch.columns().iter().filter_map(|c| arrow_reader::value_accessor(c)),
            );
            for row in 0..batch.num_rows() {
                use Value::{Int, Text};
                let values = Vec::from_iter(columns.iter().map(|column| column(row)));
                let [Text(name), Int(size), Int(crc), Text(split)] = values[..] else {
                    return Err(missing_table().into());
                };
                let digest = Digest { size: size as u64, crc: crc as u64 };
                inputs.push(RecordedInput { name: name.into(), digest, split: split.into() });
            }
        }
    }
    Ok(inputs)
}
