//! Writes one Parquet file: row groups with aligned arrays, and a footer that records where the
//! arrays are.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parquet::basic::Encoding;
use parquet::file::metadata::{
    ColumnChunkMetaData, FileMetaData, KeyValue, ParquetMetaData, ParquetMetaDataWriter,
    RowGroupMetaData,
};
use parquet::schema::types::SchemaDescPtr;
use shardc_reader::format::layout::{self, Layout};
use shardc_reader::format::{Checksum, manifest};

use super::chunk::describe;
use super::ids_first::{Prefix, WrittenChunk};
use super::output::{Output, PrefixHasher};
use super::schema::{RowGroup, Schema};
use crate::error::{IoContext, Result};
use crate::storage::work::create_folder;
use crate::storage::{ReadAt, work};

/// The footer's `created_by`. It has the form that parquet-java parses, which otherwise warns about
/// every file.
const CREATED_BY: &str = concat!("shardc version ", env!("CARGO_PKG_VERSION"), " (build 0)");

/// The size below which a file gets no block checksums. A reader verifies its chunks at no greater
/// cost.
const SMALL_FILE: usize = 64 << 10;

/// Returns whether a file's footer says that some version of shardc wrote it.
pub(crate) fn is_written_by_shardc(path: &Path) -> bool {
    let read_end = |file: Arc<dyn ReadAt>| {
        // `created_by` is near the end: only three bytes for each column follow it.
        let size = file.size()?;
        let mut end = vec![0; size.min(1 << 20) as usize];
        let start = size - end.len() as u64;
        file.read_exact_at(&mut end, start).map(|()| end)
    };
    let end = work::open(path).and_then(read_end).unwrap_or_default();
    end.ends_with(b"PAR1") && memchr::memmem::rfind(&end, b"shardc version ").is_some()
}

/// Sets the column order of all `leaves` in a serialised footer to `TYPE_ORDER`. The `parquet`
/// crate gives floats a newer order, for which Polars 1 rejects the file. The order only affects
/// statistics, and floats have none.
fn force_type_order(footer: &mut [u8], leaves: usize) {
    /// In Thrift's compact form, field 1 of a union, which is an empty struct.
    const TYPE_ORDER: [u8; 3] = [0x1c, 0, 0];
    // The orders are the last field. The struct's stop byte, the footer's length and the magic
    // follow.
    let end = footer.len() - 9;
    footer[end - 3 * leaves..end].as_chunks_mut().0.fill(TYPE_ORDER);
}

/// Makes the offsets of a chunk's `leaf` count from the start of the file, given the chunk's `start`.
fn moved_to(
    start: usize,
    leaf: ColumnChunkMetaData,
) -> parquet::errors::Result<ColumnChunkMetaData> {
    let data = start as i64 + leaf.data_page_offset();
    let dictionary = leaf.dictionary_page_offset().map(|at| start as i64 + at);
    leaf.into_builder().set_data_page_offset(data).set_dictionary_page_offset(dictionary).build()
}

pub(crate) struct ShardWriter {
    path: PathBuf,
    relative: String,
    schema: SchemaDescPtr,
    /// The index of the mapped column `ids`, if there is one.
    ids: Option<usize>,
    output: Output,
    /// The chunks of the first column that the file has already, one for each row group.
    written_ids: Vec<WrittenChunk>,
    groups: Vec<RowGroupMetaData>,
    layout: Layout,
}

impl ShardWriter {
    /// Creates the file `relative` of the dataset in `folder`, and its subfolder if needed.
    pub fn create(folder: &Path, relative: &str, schema: &Schema) -> Result<Self> {
        let path = folder.join(relative);
        // `folder` itself is never created: if it is gone, this is a late task of a build that has
        // ended.
        if let Some((subfolder, _)) = relative.split_once('/') {
            create_folder(&folder.join(subfolder))?;
        }
        let output = Output::create(&path).io_context("write", &path)?;
        Ok(Self::new(path, relative, schema, output))
    }

    /// Goes on with a `prefix` that this process wrote in `folder`.
    pub fn reopen(
        folder: &Path,
        prefix: &Prefix,
        hasher: PrefixHasher,
        schema: &Schema,
    ) -> Result<Self> {
        let path = folder.join(&prefix.name);
        let output = Output::reopen(&path, prefix, hasher).io_context("write", &path)?;
        Ok(Self {
            written_ids: prefix.chunks.clone(),
            ..Self::new(path, &prefix.name, schema, output)
        })
    }

    /// Creates the file `name` in `folder`, with a copy of a `prefix` that is in `prefix_folder`.
    pub fn copy(
        folder: &Path,
        name: &str,
        (prefix_folder, prefix): (&Path, &Prefix),
        schema: &Schema,
    ) -> Result<Self> {
        let path = folder.join(name);
        let output = Output::copy(&path, prefix, prefix_folder)
            .io_context("copy", &prefix_folder.join(&prefix.name))?;
        Ok(Self { written_ids: prefix.chunks.clone(), ..Self::new(path, name, schema, output) })
    }

    fn new(path: PathBuf, relative: &str, schema: &Schema, output: Output) -> Self {
        Self {
            path,
            relative: relative.into(),
            schema: schema.parquet.clone(),
            ids: schema.columns().iter().position(|column| column.mapped && column.is_ids()),
            output,
            written_ids: Vec::new(),
            groups: Vec::new(),
            layout: Layout::default(),
        }
    }

    /// Appends a row group. After a prefix, it must come from [`Schema::encode_without_ids`].
    pub fn append(&mut self, group: RowGroup) -> Result<()> {
        self.write_group(group).io_context("write", &self.path)
    }

    /// Writes the footer, and syncs the file.
    pub fn finish(mut self) -> Result<manifest::File> {
        self.write_footer().io_context("write", &self.path)
    }

    fn write_group(&mut self, group: RowGroup) -> io::Result<()> {
        let mut columns = Vec::new();
        let mut chunks = Vec::new();
        if let Some(&written) = self.written_ids.get(self.groups.len()) {
            let WrittenChunk { start, bytes, checksum, array, dictionary_bytes, entries } = written;
            let encoding =
                if dictionary_bytes > 0 { Encoding::RLE_DICTIONARY } else { Encoding::PLAIN };
            let leaf = describe(self.schema.column(0), bytes, dictionary_bytes, entries, encoding);
            columns.push(moved_to(start, leaf.build()?)?);
            chunks.push(layout::Chunk { start, bytes, checksum, array: Some(array) });
        }
        for chunk in &group.chunks {
            let place = self.output.write_chunk(chunk)?;
            for leaf in &chunk.leaves {
                columns.push(moved_to(place.start, leaf.clone())?);
            }
            chunks.push(place);
        }
        let metadata = RowGroupMetaData::builder(self.schema.clone())
            .set_num_rows(group.rows as i64)
            .set_file_offset(chunks[0].start as i64)
            .set_total_byte_size(columns.iter().map(|leaf| leaf.uncompressed_size()).sum())
            .set_column_metadata(columns);
        self.groups.push(metadata.build()?);
        self.layout.row_groups.push(layout::RowGroup { rows: group.rows, chunks });
        Ok(())
    }

    fn write_footer(&mut self) -> io::Result<manifest::File> {
        let rows = self.layout.row_groups.iter().map(|group| group.rows).sum();
        let mut chunks = self.layout.row_groups.iter().flat_map(|group| &group.chunks);
        if self.output.position >= SMALL_FILE && chunks.any(|chunk| chunk.array.is_some()) {
            // Like the gaps between chunks, these bytes are never read by engines.
            self.layout.block_checksums = Some(self.output.position);
            let checksums = std::mem::take(&mut self.output.blocks).finish();
            self.output.write(&checksums)?;
        }
        let json = serde_json::to_string(&self.layout)?;
        let pairs = vec![KeyValue::new(layout::KEY.into(), json.clone())];
        let file = FileMetaData::new(
            1,
            rows as i64,
            Some(CREATED_BY.into()),
            Some(pairs),
            self.schema.clone(),
            None,
        );
        let metadata = ParquetMetaData::new(file, std::mem::take(&mut self.groups));
        let mut footer = Vec::new();
        ParquetMetaDataWriter::new(&mut footer, &metadata).finish()?;
        force_type_order(&mut footer, self.schema.num_columns());
        self.output.write(&footer)?;
        self.output.finish()?;

        let layout_start = memchr::memmem::rfind(&footer, json.as_bytes());
        Ok(manifest::File {
            path: self.relative.clone(),
            rows,
            ids: self.ids.and_then(|column| self.layout.count_values(column)),
            bytes: self.output.position as u64,
            checksum: self.output.checksum(),
            footer: manifest::Footer {
                bytes: footer.len(),
                checksum: Checksum::of(&footer),
                layout_start: layout_start.expect("Thrift stores a string as it is"),
                layout_bytes: json.len(),
            },
        })
    }
}
