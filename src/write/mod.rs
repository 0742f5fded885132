//! Writes all Parquet files, both shards and tables. `docs/format.md` describes the format.
//!
//! A [`Schema`] encodes row groups, on any thread. A [`ShardWriter`] appends them to a file, in
//! order.

mod checksums;
mod chunk;
mod foreign;
mod hybrid;
mod mapped;
mod page;
mod plain;
mod schema;
mod shard;
mod table;
mod writeback;

use std::fs::{self, File};
use std::io::Write;
use std::path::Path;

use shardc_reader::format::manifest::{Column, Type};

use crate::Result;
use crate::error::IoContext;
pub(crate) use foreign::Foreign;
pub(crate) use schema::{Offsets, RowGroup, Schema};
pub(crate) use shard::{ShardWriter, is_written_by_shardc, make_folder};
pub(crate) use table::{TableWriter, table};

/// The name of the table of input files, which every dataset has.
pub(crate) const INPUTS: &str = "inputs";
/// The path of the tokenizer within a dataset.
pub(crate) const TOKENIZER: &str = "tables/tokenizer.json";

/// Declares a column that the reader maps into memory.
pub(crate) fn mapped(name: &str, ty: Type) -> Column {
    let offsets = (!ty.is_number()).then(|| format!("{name}_offset"));
    Column { mapped: true, width: ty.width(), offsets, ..plain(name, ty) }
}

/// Declares a mapped column that holds ids of `table`.
pub(crate) fn coded(name: &str, ty: Type, table: &str) -> Column {
    Column { table: Some(table.into()), ..mapped(name, ty) }
}

/// Declares a plain column: one that the reader does not map, and only Parquet engines read.
pub(crate) fn plain(name: &str, ty: Type) -> Column {
    Column::plain(name, ty)
}

/// Returns the bytes that an id needs in a table of `ids` entries.
pub(crate) fn id_width(ids: usize) -> usize {
    match ids {
        ..=0x100 => 1,
        0x101..=0x1_0000 => 2,
        _ => 4,
    }
}

/// Returns the path of a shard within its dataset.
pub(crate) fn shard_path(split: &str, number: usize) -> String {
    format!("{split}/part-{number:06}.parquet")
}

pub(crate) fn table_path(name: &str) -> String {
    format!("tables/{name}.parquet")
}

/// Writes and syncs a new file, creating its folder if needed.
pub(crate) fn file(path: &Path, bytes: &[u8]) -> Result<()> {
    path.parent().map_or(Ok(()), fs::create_dir_all).io_context("write", path)?;
    let write = |mut file: File| file.write_all(bytes).and_then(|()| file.sync_all());
    File::create_new(path).and_then(write).io_context("write", path)
}
