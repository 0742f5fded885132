//! Writes all Parquet files, both shards and tables. `docs/format.md` describes the format.
//!
//! A [`Schema`] encodes row groups, on any thread. A [`ShardWriter`] appends them to a file, in
//! order.

pub(crate) mod arrow_reader;
mod checksums;
mod chunk;
mod hybrid;
pub(crate) mod mapped;
mod page;
mod passthrough;
pub(crate) mod plain;
mod schema;
mod shard;
pub(crate) mod table;

use std::fs::{self, File};
use std::io::Write;
use std::path::Path;

use crate::Result;
use crate::error::IoContext;

pub(crate) use passthrough::PassthroughColumn;
pub(crate) use schema::{Offsets, RowGroup, Schema};
pub(crate) use shard::{ShardWriter, is_written_by_shardc, make_folder};

/// The name of the table of input files, which every dataset has.
pub(crate) const INPUTS: &str = "inputs";
/// The path of the tokenizer within a dataset.
pub(crate) const TOKENIZER: &str = "tables/tokenizer.json";

/// Returns the path of a shard within its dataset.
pub(crate) fn shard_path(split: &str, number: usize) -> String {
    format!("{split}/part-{number:06}.parquet")
}

pub(crate) fn table_path(name: &str) -> String {
    format!("tables/{name}.parquet")
}

/// Writes and syncs a new file, creating its folder if needed.
pub(crate) fn write_file(path: &Path, bytes: &[u8]) -> Result<()> {
    path.parent().map_or(Ok(()), fs::create_dir_all).io_context("write", path)?;
    let write = |mut file: File| file.write_all(bytes).and_then(|()| file.sync_all());
    File::create_new(path).and_then(write).io_context("write", path)
}
