//! Writes all Parquet files, both shards and tables. `docs/format.md` describes the format.
//!
//! A [`Schema`] encodes row groups, on any thread. A [`ShardWriter`] appends them to a file, in
//! order.

pub(crate) mod arrow_reader;
mod checksums;
mod chunk;
mod hybrid;
mod ids_first;
pub(crate) mod mapped;
mod output;
mod page;
mod passthrough;
pub(crate) mod plain;
mod schema;
mod shard;
mod split_writer;
pub(crate) mod table;

pub(crate) use ids_first::{IdBlock, IdEncoder, Prefix};
pub(crate) use output::{PrefixHasher, PrefixWriter};
pub(crate) use passthrough::PassthroughColumn;
pub(crate) use schema::{Offsets, RowGroup, Schema};
pub(crate) use shard::{ShardWriter, is_written_by_shardc};
pub(crate) use split_writer::SplitWriter;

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
