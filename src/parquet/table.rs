//! Writes a Parquet file in `tables/`, on one thread.

use std::path::{Path, PathBuf};

use shardc_reader::format::manifest::{Column, Table};

use super::schema::{Offsets, Schema};
use super::shard::ShardWriter;
use super::table_path;
use crate::columns::ColumnBuffer;
use crate::error::{IoContext, Result};

pub(crate) struct TableWriter {
    path: PathBuf,
    schema: Schema,
    offsets: Offsets,
    writer: ShardWriter,
}

impl TableWriter {
    /// Creates `tables/NAME.parquet` in the dataset in `folder`.
    pub fn create(folder: &Path, name: &str, columns: Vec<Column>) -> Result<Self> {
        let schema = Schema::new(columns);
        let path = table_path(name);
        let writer = ShardWriter::create(folder, &path, &schema)?;
        Ok(Self { path: folder.join(path), offsets: schema.initial_offsets(), schema, writer })
    }

    /// Adds a row group.
    pub fn append(&mut self, rows: usize, buffers: &[ColumnBuffer]) -> Result<()> {
        let starts = self.offsets.advance(buffers);
        self.writer
            .append(self.schema.encode(rows, buffers, &starts).io_context("write", &self.path)?)
    }

    pub fn finish(self) -> Result<Table> {
        let file = self.writer.finish()?;
        let columns = self.schema.columns().to_vec();
        Ok(Table { file, columns, specials: Default::default(), tokenizer: None })
    }
}

/// Writes a whole table. Each item of `groups` is one row group: its number of rows, and its column
/// buffers.
pub(crate) fn write_table(
    folder: &Path,
    name: &str,
    columns: Vec<Column>,
    mut groups: impl Iterator<Item = (usize, Vec<ColumnBuffer>)>,
) -> Result<Table> {
    let mut writer = TableWriter::create(folder, name, columns)?;
    groups.try_for_each(|(rows, buffers)| writer.append(rows, &buffers))?;
    writer.finish()
}
