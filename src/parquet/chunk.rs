//! A Parquet column chunk (one column of one row group), as encoded bytes and metadata.

use std::borrow::Cow;
use std::hash::Hasher;

use parquet::basic::{Compression, Encoding};
use parquet::errors::{ParquetError, Result};
use parquet::file::metadata::{ColumnChunkMetaData, ColumnChunkMetaDataBuilder};
use parquet::file::statistics::Statistics;
use parquet::schema::types::ColumnDescPtr;
use shardc_reader::format::Checksum;
use shardc_reader::format::layout::Array;

use super::page;

/// An encoded column chunk. All offsets are relative to its first byte.
#[derive(Debug)]
pub(super) struct Chunk<'a> {
    pub parts: Vec<Cow<'a, [u8]>>,
    /// The metadata of each Parquet leaf column. Only a passthrough column can have several.
    pub leaves: Vec<ColumnChunkMetaData>,
    pub checksum: Checksum,
    /// The position of the values that the reader maps, if the column is mapped.
    pub array: Option<Array>,
}

/// The pages of a chunk that shardc encodes itself: one data page, after an optional dictionary
/// page.
#[derive(Debug, Default)]
pub(super) struct Pages<'a> {
    /// The dictionary's number of entries, and their PLAIN encoding.
    pub dictionary: Option<(usize, Vec<u8>)>,
    /// The data page's `num_values`: one for each value, and one for each empty list.
    pub entries: usize,
    /// The bytes before the values in the data page, such as levels.
    pub prefix: Vec<u8>,
    /// Values that come before `values`, if they are in several buffers.
    pub first_values: Vec<&'a [u8]>,
    pub values: Cow<'a, [u8]>,
    /// The encoding of the values, unless they are PLAIN or dictionary indices.
    pub encoding: Option<Encoding>,
    /// The number of values, if the column is mapped.
    pub mapped_values: Option<usize>,
    pub statistics: Option<Statistics>,
}

impl<'a> Chunk<'a> {
    pub fn new(
        parts: Vec<Cow<'a, [u8]>>,
        leaves: Vec<ColumnChunkMetaData>,
        array: Option<Array>,
    ) -> Self {
        let mut hasher = twox_hash::XxHash3_64::new();
        parts.iter().for_each(|part| hasher.write(part));
        Self { parts, leaves, checksum: Checksum(hasher.finish()), array }
    }

    pub fn from_pages(descriptor: ColumnDescPtr, pages: Pages<'a>) -> Result<Self> {
        let Pages {
            dictionary,
            entries,
            prefix,
            first_values,
            values,
            encoding,
            mapped_values,
            statistics,
        } = pages;
        let value_bytes = first_values.iter().map(|part| part.len()).sum::<usize>() + values.len();
        let bytes = prefix.len() + value_bytes;
        if bytes.max(entries) > i32::MAX as usize - 1024 {
            let cause = "a row does not fit in Parquet's 2 GiB page. Use smaller rows; for text, \
                 see --rows";
            return Err(ParquetError::External(cause.into()));
        }

        let mut head = Vec::new();
        let mut encoding = encoding.unwrap_or(Encoding::PLAIN);
        if let Some((entries, dictionary)) = dictionary {
            page::dictionary_header(&mut head, dictionary.len(), entries);
            head.extend(dictionary);

            encoding = Encoding::RLE_DICTIONARY;
        }
        let data_start = head.len();
        page::data_header(&mut head, bytes, entries, encoding);
        let start = head.len() + prefix.len();
        let metadata = describe(descriptor, start + value_bytes, data_start, entries, encoding);
        let metadata = match statistics {
            Some(statistics) => metadata.set_statistics(statistics),
            None => metadata,
        };
        let array = mapped_values.map(|values| Array { start, values });
        let mut parts = vec![head.into(), prefix.into()];
        parts.extend(first_values.into_iter().map(Cow::from).chain([values]));
        Ok(Self::new(parts, vec![metadata.build()?], array))
    }
}

/// Describes an uncompressed chunk of `bytes` with one data page, after a dictionary page unless
/// `dictionary_bytes` is 0.
pub(super) fn describe(
    descriptor: ColumnDescPtr,
    bytes: usize,
    dictionary_bytes: usize,
    entries: usize,
    encoding: Encoding,
) -> ColumnChunkMetaDataBuilder {
    ColumnChunkMetaData::builder(descriptor)
        .set_encodings(vec![Encoding::PLAIN, Encoding::RLE, encoding])
        .set_compression(Compression::UNCOMPRESSED)
        .set_num_values(entries as i64)
        .set_dictionary_page_offset((dictionary_bytes > 0).then_some(0))
        .set_data_page_offset(dictionary_bytes as i64)
        .set_total_compressed_size(bytes as i64)
        .set_total_uncompressed_size(bytes as i64)
}
