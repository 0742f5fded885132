//! Writes one Parquet file: row groups with aligned arrays, and a footer that records where the
//! arrays are.

use std::fs::File;
use std::hash::Hasher;
use std::io::{self, BufWriter, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use parquet::file::metadata::{
    FileMetaData, KeyValue, ParquetMetaData, ParquetMetaDataWriter, RowGroupMetaData,
};
use parquet::schema::types::SchemaDescPtr;
use shardc_reader::format::layout::{self, ALIGNMENT, Array, Layout};
use shardc_reader::format::{Checksum, manifest};

use super::checksums::BlockChecksums;
use super::schema::{RowGroup, Schema};
use crate::error::{IoContext, Result};
use crate::storage::work;
use crate::storage::work::{SyncedFile, create_folder};

/// The footer's `created_by`. It has the form that parquet-java parses, which otherwise warns about
/// every file.
const CREATED_BY: &str = concat!("shardc version ", env!("CARGO_PKG_VERSION"), " (build 0)");

/// The size and alignment of each write. Linux can then cache and map the file in huge pages, which
/// speeds up random reads of a new dataset.
const HUGE_PAGE: usize = 2 << 20;

/// The size below which a file gets no block checksums. A reader verifies its chunks at no greater
/// cost.
const SMALL_FILE: usize = 64 << 10;

/// Returns whether a file's footer says that some version of shardc wrote it.
pub(crate) fn is_written_by_shardc(path: &Path) -> bool {
    let read_end = |mut file: File| {
        // `created_by` is near the end: only three bytes for each column follow it.
        file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(1 << 20)))?;
        let mut end = Vec::new();
        file.read_to_end(&mut end).map(|_| end)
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

pub(crate) struct ShardWriter {
    path: PathBuf,
    relative: String,
    schema: SchemaDescPtr,
    file: BufWriter<SyncedFile>,
    position: usize,

    hasher: twox_hash::XxHash3_64,
    blocks: BlockChecksums,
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
        let mut writer = Self {
            file: BufWriter::with_capacity(
                HUGE_PAGE,
                SyncedFile::create(&path).io_context("write", &path)?,
            ),
            path,
            relative: relative.into(),
            schema: schema.parquet.clone(),
            position: 0,

            hasher: twox_hash::XxHash3_64::new(),
            blocks: BlockChecksums::default(),
            groups: Vec::new(),
            layout: Layout::default(),
        };
        writer.write(b"PAR1").io_context("write", &writer.path)?;
        Ok(writer)
    }

    pub fn append(&mut self, group: RowGroup) -> Result<()> {
        self.write_group(group).io_context("write", &self.path)
    }

    /// Writes the footer, and syncs the file.
    pub fn finish(mut self) -> Result<manifest::File> {
        self.write_footer().io_context("write", &self.path)
    }

    fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        // Writes in page-aligned steps, which also lets syncing start before a very long row is
        // fully written.
        let (first, rest) = bytes.split_at(bytes.len().min(HUGE_PAGE - self.position % HUGE_PAGE));
        for step in [first].into_iter().chain(rest.chunks(HUGE_PAGE)) {
            self.file.write_all(step)?;
            self.hasher.write(step);
            self.blocks.add(step);
            self.position += step.len();
        }
        Ok(())
    }

    fn write_group(&mut self, group: RowGroup) -> io::Result<()> {
        let mut columns = Vec::new();
        let mut chunks = Vec::new();
        for chunk in &group.chunks {
            if let Some(array) = chunk.array {
                // Footers address chunks by offset, so engines never see this gap.
                let first_value = self.position + array.start;
                self.write(
                    &[0; ALIGNMENT][..first_value.next_multiple_of(ALIGNMENT) - first_value],
                )?;
            }
            let start = self.position;
            chunk.parts.iter().try_for_each(|part| self.write(part))?;
            for leaf in &chunk.leaves {
                let data = start as i64 + leaf.data_page_offset();
                let dictionary = leaf.dictionary_page_offset().map(|at| start as i64 + at);
                let leaf = leaf.clone().into_builder().set_data_page_offset(data);
                columns.push(leaf.set_dictionary_page_offset(dictionary).build()?);
            }
            let array = chunk.array.map(|array| Array { start: start + array.start, ..array });
            chunks.push(layout::Chunk {
                start,
                bytes: self.position - start,
                checksum: chunk.checksum,
                array,
            });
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
        if self.position >= SMALL_FILE && chunks.any(|chunk| chunk.array.is_some()) {
            // Like the gaps between chunks, these bytes are never read by engines.
            self.layout.block_checksums = Some(self.position);
            let checksums = std::mem::take(&mut self.blocks).finish();
            self.write(&checksums)?;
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
        self.write(&footer)?;
        self.file.flush()?;
        self.file.get_mut().sync()?;

        let layout_start = memchr::memmem::rfind(&footer, json.as_bytes());
        Ok(manifest::File {
            path: self.relative.clone(),
            rows,
            bytes: self.position as u64,
            checksum: Checksum(self.hasher.finish()),
            footer: manifest::Footer {
                bytes: footer.len(),
                checksum: Checksum::of(&footer),
                layout_start: layout_start.expect("Thrift stores a string as it is"),
                layout_bytes: json.len(),
            },
        })
    }
}
