//! Completes a filtered dataset: moves its shards into place, and indexes its keys.

use std::collections::BTreeMap;
use std::path::Path;

use shardc_reader::format::lattice::{KEY, KEYS, Probe};
use shardc_reader::format::manifest::{self, Counts, Table};
use shardc_reader::{Dataset, Part};

use super::copy::ShardTask;
use super::worker::WrittenShard;
use crate::error::{IoContext, Result};
use crate::parquet::table::write_table;
use crate::sources::{ExtraTable, key_table};
use crate::storage::work;

/// Moves the `written` shards into `folder`, and returns the splits in the order of the source's.
pub(super) fn splits(
    source: &Dataset,
    tasks: &[ShardTask],
    written: Vec<WrittenShard>,
    folder: &Path,
) -> Result<Vec<manifest::Split>> {
    let mut splits = BTreeMap::new();
    for (task, shard) in tasks.iter().zip(written) {
        let manifest::Split { name, counts, .. } = &source.manifest().splits[task.split];
        // Every row counts as skipped until a shard has it.
        let Counts { read, rejected, dropped, replaced, .. } = *counts;
        let skipped = read - rejected;
        let counts = Counts { read, skipped, rejected, dropped, replaced, ..Counts::default() };
        let empty = manifest::Split { name: name.clone(), counts, shards: Vec::new() };
        let split = splits.entry(task.split).or_insert(empty);
        split.counts += shard.counts;
        split.counts.skipped -= shard.counts.rows;
        work::create_folder(&folder.join(name))?;
        for file in shard.files.iter().filter(|_| shard.folder != folder) {
            let old = shard.folder.join(&file.path);
            work::move_file(&old, &folder.join(&file.path), false)
                .io_context("find the filter's output", &old)?;
        }
        split.shards.extend(shard.files);
    }
    Ok(splits.into_values().collect())
}

/// Writes the index of the keys of the rows that stay, if `source` has such an index.
pub(super) fn keys(source: &Dataset, tasks: &[ShardTask], folder: &Path) -> Result<Option<Table>> {
    let old = source.manifest();
    let key_column = old.columns.iter().position(|column| column.name == KEY);
    let Some(column) = key_column.filter(|_| old.tables.contains_key(KEYS)) else {
        return Ok(None);
    };
    let mut keys = BTreeMap::<_, Vec<_>>::new();
    for task in tasks {
        let keys = keys.entry(task.split).or_default();
        for (file, removed) in task.files(old) {
            let shard = source.shard(file, &Part::Whole)?;
            for row in removed.missing(0..file.rows) {
                keys.push(Probe::of_bytes(shard.get(column, row)?.bytes()));
            }
        }
    }
    let ExtraTable { name, columns, groups } = key_table(keys.values().map(|k| k.iter().copied()));
    write_table(folder, name, columns, groups).map(Some)
}
