//! Reads every byte of a dataset, and checks it against the manifest and an independent Parquet
//! reader.

use std::collections::HashSet;

use rayon::prelude::*;
use shardc_reader::format::lattice::KEYS;
use shardc_reader::format::manifest::{self, Column, Counts, LABEL, ROW, SPEECH};
use shardc_reader::{Dataset, Error, Ids, Part, Role, Shard, Split, Value};

use crate::error::{IoContext, Result};
use crate::parquet::arrow_reader;
use crate::storage;

/// Checks a dataset in full, on all cores, and returns the first error.
///
/// The manifest, every shard and table, and the tokenizer must match their checksums. Every mapped
/// value must equal what the `arrow` Parquet reader decodes, and every id must be in its table. The
/// manifest's counts of rows and tokens must be correct, and the folders of the splits and tables
/// must hold no other files. Every lattice and utterance must be found by its key, and a lattice
/// that was left in its archive must be unchanged there.
pub fn verify(dataset: &Dataset) -> Result<()> {
    // What is checked is the stored dataset, and not a cache of it.
    let dataset = &storage::dataset::with_cache(dataset, None)?;
    let manifest = dataset.manifest();
    manifest.verify_checksum(dataset.path())?;
    // Check the file on disk too: the dataset may have been opened long ago.
    storage::dataset::read_manifest(dataset.path())?.verify_checksum(dataset.path())?;
    for table in manifest.tables.values() {
        check_file(dataset, &table.file, &table.columns, None)?;
    }
    manifest.tokenizer().map(|tokenizer| dataset.source().tokenizer(tokenizer)).transpose()?;
    for split in &manifest.splits {
        let files: Vec<_> =
            split.shards.iter().zip(first_rows(split.shards.iter().map(|f| f.rows))).collect();
        let found = sum(files
            .par_iter()
            .map(|&(file, first)| check_file(dataset, file, &manifest.columns, Some(first))))?;
        let Counts { tokens, unknown, empty, .. } = split.counts;
        if (found.tokens, found.unknown, found.empty) != (tokens, unknown, empty) {
            let cause = format!("its counts for {:?} do not match the shards", split.name);
            return Err(Error::damaged(&dataset.path().join(manifest::FILE_NAME), cause).into());
        }
        check_folder(dataset, &split.name)?;
    }
    check_folder(dataset, "tables")?;
    match manifest.tables.get(KEYS) {
        Some(keys) => dataset.splits().iter().try_for_each(|s| check_records(dataset, keys, s)),
        None => Ok(()),
    }
}

fn check_records(dataset: &Dataset, keys: &manifest::Table, split: &Split) -> Result<()> {
    let check = |split: &Split, row| {
        if dataset.kind() != SPEECH {
            split.record(row)?;
        }
        let lost = || format!("the index does not find row {row} of {}", split.name());
        let found = split.find(split.key(row)?)?.filter(|&found| found == row);
        found.ok_or_else(|| Error::damaged(&dataset.path().join(&keys.file.path), lost()))
    };
    let shards = dataset.manifest().splits.iter().filter(|entry| entry.name == split.name());
    let sizes = Vec::from_iter(shards.flat_map(|entry| &entry.shards).map(|file| file.rows));
    first_rows(sizes.iter().copied()).zip(&sizes).try_for_each(|(first, rows)| {
        // One remote shard is on disk at a time, and is fetched before the threads ask for it.
        let split = split.reopen();
        (*rows > 0).then(|| split.key(first)).transpose()?;
        let error =
            (first..first + rows).into_par_iter().find_map_first(|row| check(&split, row).err());
        error.map_or(Ok(()), |error| Err(error.into()))
    })
}

/// Compares two values. Floats are compared by their bits, as NaN does not equal itself.
fn is_same(a: Value, b: Value) -> bool {
    fn bits<T: bytemuck::Pod>(values: &[T]) -> &[u8] {
        bytemuck::cast_slice(values)
    }
    match (a, b) {
        (Value::Float(a), Value::Float(b)) => a.to_bits() == b.to_bits(),
        (Value::Floats(a), Value::Floats(b)) => bits(a) == bits(b),
        (Value::Doubles(a), Value::Doubles(b)) => bits(a) == bits(b),
        _ => a == b,
    }
}

fn first_rows(lengths: impl Iterator<Item = usize>) -> impl Iterator<Item = usize> {
    lengths.scan(0, |next, rows| Some(std::mem::replace(next, *next + rows)))
}

/// Returns the sum of `results`, or the first error in their order.
fn sum(results: impl ParallelIterator<Item = Result<Counts>>) -> Result<Counts> {
    let mut total = Counts::default();
    for counts in results.collect::<Vec<_>>() {
        total += counts?;
    }
    Ok(total)
}

/// Fails if a folder has a file that the manifest does not list. Query engines read every file in a
/// split's folder, so a stray one would change their results.
fn check_folder(dataset: &Dataset, name: &str) -> Result<()> {
    let folder = dataset.path().join(name);
    if storage::url::is_web(&folder) {
        return Ok(());
    }
    storage::bucket::Watch::start();
    let expected: HashSet<_> = dataset.manifest().paths().map(|p| dataset.path().join(p)).collect();
    for entry in storage::list(&folder).io_context("list", &folder)? {
        let path = entry.io_context("list", &folder)?;
        if !expected.contains(&path) {
            let message = "this file is not part of the dataset, but engines such as Spark may \
                 read it as a shard. Move it elsewhere";
            return Err(crate::error::Error::output(&path, message));
        }
    }
    Ok(())
}

fn check_file(
    dataset: &Dataset,
    file: &manifest::File,
    columns: &[Column],
    first_row: Option<usize>,
) -> Result<Counts> {
    let shard = dataset.source().shard(file, columns, &Part::Whole)?;
    let rows = shard.layout().row_groups.iter().map(|group| group.rows);
    let groups: Vec<_> = first_rows(rows).enumerate().collect();
    let check = FileChecker { dataset, shard: &shard, columns, first_row };
    let (counts, checked) = rayon::join(
        || sum(groups.par_iter().map(|&(group, start)| check.check_row_group(group, start))),
        || shard.check(file, columns),
    );
    let counts = counts?;
    checked?;
    Ok(counts)
}

struct FileChecker<'a> {
    dataset: &'a Dataset,
    shard: &'a Shard,
    columns: &'a [Column],
    /// For a shard, the number of its first row in its split.
    first_row: Option<usize>,
}

impl FileChecker<'_> {
    fn check_row_group(&self, group: usize, mut start: usize) -> Result<Counts> {
        let end = start + self.shard.layout().row_groups[group].rows;
        let mut counts = Counts::default();
        for batch in
            arrow_reader::read_batches(self.shard, group, self.columns, arrow_reader::BATCH_ROWS)?
        {
            let batch = batch?;
            let is_checked =
                |column: &Column| column.mapped || column.holds_words() || column.name == ROW;
            let arrays = batch.columns().iter().enumerate();
            for (number, array) in arrays.filter(|&(number, _)| is_checked(&self.columns[number])) {
                let decoded = arrow_reader::value_accessor(array)
                    .ok_or_else(|| self.column_error(number, start, "has an unknown type"))?;
                self.check_column(number, start, (0..array.len()).map(decoded), &mut counts)?;
            }
            start += batch.num_rows();
        }
        if start != end {
            return Err(Error::damaged(
                self.shard.path(),
                format!("row group {group} does not have the listed number of rows"),
            )
            .into());
        }
        Ok(counts)
    }

    fn check_column<'v>(
        &self,
        number: usize,
        start: usize,
        decoded: impl Iterator<Item = Value<'v>>,
        counts: &mut Counts,
    ) -> Result<()> {
        let column = &self.columns[number];
        let tables = &self.dataset.manifest().tables;
        let limit =
            column.table.as_ref().map(|name| tables.get(name).map_or(0, |table| table.file.rows));
        let column_table = column.table.as_ref().and_then(|name| tables.get(name));
        let unknown = column_table.and_then(|table| table.specials.get(&Role::Unk)).copied();
        let first_row = self.first_row.filter(|_| column.name == ROW);
        let gap = column.gap();
        let is_ids = column.is_ids();
        let holds_words = column.holds_words();
        for (row, value) in (start..).zip(decoded) {
            if column.mapped && !is_same(self.shard.get(number, row)?, value) {
                return Err(self.column_error(
                    number,
                    row,
                    "differs between shardc's reader and a standard Parquet reader",
                ));
            }
            if first_row.is_some_and(|first| value != Value::Int((first + row) as i64)) {
                return Err(self.column_error(number, row, "is not the row's number in its split"));
            }
            let single;
            let ids = match value {
                Value::Ids(ids) => ids,
                Value::Int(-1) if column.table.as_deref() == Some(LABEL) => continue,
                Value::Int(id) if limit.is_some() => {
                    single = [i32::try_from(id).unwrap_or(-1)];
                    Ids::I32(&single)
                }
                _ => continue,
            };
            let is_bad = |id, limit| (id as usize >= limit) & (Some(id) != gap);
            if limit.is_some_and(|limit| ids.iter().fold(false, |bad, id| bad | is_bad(id, limit)))
            {
                return Err(self.column_error(number, row, "has an id that is not in its table"));
            }
            if holds_words {
                counts.tokens += ids.len() as u64;
                counts.unknown += ids.iter().filter(|&id| Some(id) == unknown).count() as u64;
                counts.empty += u64::from(is_ids && ids.is_empty());
            }
        }
        Ok(())
    }

    fn column_error(&self, column: usize, row: usize, what: &str) -> crate::error::Error {
        let name = &self.columns[column].name;
        Error::damaged(self.shard.path(), format!("in row {row}, column {name:?} {what}")).into()
    }
}
