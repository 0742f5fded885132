//! One column of one row group, as bytes with their description.

use std::hash::Hasher;
use std::io::{self, Write};

use bytes::Bytes;
use parquet::basic::{Compression, Encoding};
use parquet::column::page::{CompressedPage, Page, PageWriter};
use parquet::errors::{ParquetError, Result};
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::statistics::Statistics;
use parquet::file::writer::{SerializedPageWriter, TrackedWrite};
use parquet::schema::types::ColumnDescPtr;
use shardc_reader::format::Checksum;
use shardc_reader::format::layout::Array;

/// All positions count from the chunk's first byte.
#[derive(Debug)]
pub(super) struct Chunk {
    pub parts: Vec<Bytes>,
    pub metadata: ColumnChunkMetaData,
    pub checksum: Checksum,
    /// Present if the column is mapped.
    pub array: Option<Array>,
}

/// The pages of a chunk that is encoded here: one data page, perhaps behind a dictionary.
#[derive(Debug, Default)]
pub(super) struct Pages {
    /// The number of entries, and their plain encoding.
    pub dictionary: Option<(usize, Vec<u8>)>,
    /// The data page's values, and one for each empty list.
    pub entries: usize,
    pub body: Vec<u8>,
    /// Counted from the start of `body`.
    pub array: Option<Array>,
    pub statistics: Option<Statistics>,
}

impl Chunk {
    pub fn new(parts: Vec<Bytes>, metadata: ColumnChunkMetaData, array: Option<Array>) -> Self {
        let mut hasher = twox_hash::XxHash3_64::new();
        parts.iter().for_each(|part| hasher.write(part));
        Self { parts, metadata, checksum: Checksum(hasher.finish()), array }
    }

    pub fn from_pages(descriptor: ColumnDescPtr, pages: Pages) -> Result<Self> {
        let Pages { dictionary, entries, body, array, statistics } = pages;
        if body.len().max(entries) > i32::MAX as usize - 1024 {
            let cause =
                "a row does not fit in Parquet's 2 GiB page. Choose a smaller unit with --rows";
            return Err(ParquetError::External(cause.into()));
        }
        let mut metadata = ColumnChunkMetaData::builder(descriptor);
        let mut parts = Vec::new();
        let mut encoding = Encoding::PLAIN;
        if let Some((entries, buffer)) = dictionary {
            let (buf, num_values) = (buffer.into(), entries as u32);
            parts.extend(serialize(Page::DictionaryPage {
                buf,
                num_values,
                encoding,
                is_sorted: false,
            })?);
            metadata = metadata.set_dictionary_page_offset(Some(0));
            encoding = Encoding::RLE_DICTIONARY;
        }
        let data_start = parts.iter().map(Bytes::len).sum::<usize>();
        let [header, body] = serialize(Page::DataPage {
            buf: body.into(),
            num_values: entries as u32,
            encoding,
            def_level_encoding: Encoding::RLE,
            rep_level_encoding: Encoding::RLE,
            statistics: None,
        })?;
        let body_start = data_start + header.len();
        let size = (body_start + body.len()) as i64;
        parts.extend([header, body]);
        if let Some(statistics) = statistics {
            metadata = metadata.set_statistics(statistics);
        }
        let metadata = metadata
            .set_encodings(vec![Encoding::PLAIN, Encoding::RLE, encoding])
            .set_compression(Compression::UNCOMPRESSED)
            .set_num_values(entries as i64)
            .set_data_page_offset(data_start as i64)
            .set_total_compressed_size(size)
            .set_total_uncompressed_size(size)
            .build()?;
        let array = array.map(|array| Array { start: body_start + array.start, ..array });
        Ok(Self::new(parts, metadata, array))
    }
}

/// A page's header and its body, which is not copied.
fn serialize(page: Page) -> Result<[Bytes; 2]> {
    let body = page.buffer().clone();
    let mut sink = TrackedWrite::new(Head(Vec::new()));
    SerializedPageWriter::new(&mut sink).write_page(CompressedPage::new(page, body.len()))?;
    let header_bytes = sink.bytes_written() - body.len();
    Ok([Bytes::copy_from_slice(&sink.into_inner()?.0[..header_bytes]), body])
}

/// Keeps the first bytes written to it: more than any page header without statistics has.
struct Head(Vec<u8>);

impl Write for Head {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.extend(bytes.iter().take(128 - self.0.len()));
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
