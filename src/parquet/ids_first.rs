//! Encodes a shard's ids before its other columns are known.
//!
//! A Parquet footer finds each chunk by its offset. So a file can start with the `ids` chunks of all
//! its row groups, and get the other chunks later. That start of the file is its *prefix*.

use parquet::errors::Result;
use parquet::schema::types::ColumnDescPtr;
use serde::{Deserialize, Serialize};
use shardc_reader::format::Checksum;
use shardc_reader::format::layout::Array;
use shardc_reader::format::manifest::{Column, IDS, Type};

use super::checksums::BlockChecksums;
use super::chunk::{Chunk, Pages};
use super::{Schema, hybrid, mapped};
use crate::columns::mapped_column;

/// The ids of some rows, as a shard stores them.
#[derive(Debug, Default)]
pub(crate) struct IdBlock {
    pub bytes: Vec<u8>,
    pub lengths: Vec<u32>,
    highest: i32,
}

/// An encoded chunk of ids, for [`super::PrefixWriter::append`].
pub(crate) struct IdChunk<'a>(pub(super) Chunk<'a>);

/// What a shard has before its other columns are written.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Prefix {
    /// The file's name in its folder.
    pub name: String,
    pub bytes: usize,
    pub checksum: Checksum,
    pub(super) blocks: BlockChecksums,
    /// The chunk of each row group.
    pub(super) chunks: Vec<WrittenChunk>,
}

/// What the footer needs to know of a chunk in a prefix. Offsets are from the start of the file.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct WrittenChunk {
    pub start: usize,
    pub bytes: usize,
    pub checksum: Checksum,
    pub array: Array,
    /// The size of the dictionary page, or 0 if there is none.
    pub dictionary_bytes: usize,
    pub entries: usize,
}

pub(crate) struct IdEncoder {
    descriptor: ColumnDescPtr,
    /// The size of an id in bytes.
    width: usize,
}

impl IdEncoder {
    pub fn new(width: usize) -> Self {
        let column = Column { offsets: None, ..mapped_column(IDS, Type::Int32List) };
        Self { descriptor: Schema::new(vec![column]).parquet.column(0), width }
    }

    pub fn block(&self, ids: &[i32], lengths: Vec<u32>) -> IdBlock {
        let mut bytes = vec![0; ids.len() * self.width];
        let highest = mapped::narrow(ids, self.width, &mut bytes);
        IdBlock { bytes, lengths, highest }
    }

    /// Encodes the ids of one row group, without copying them.
    pub fn chunk<'a>(&self, blocks: &'a [IdBlock]) -> Result<IdChunk<'a>> {
        let lengths = Vec::from_iter(blocks.iter().flat_map(|block| &block.lengths).copied());
        let count = blocks.iter().map(|block| block.bytes.len() / self.width).sum();
        let mut pages = Pages { mapped_values: Some(count), ..Pages::default() };
        pages.entries = hybrid::list_levels(&mut pages.prefix, &lengths, count);
        pages.first_values = blocks.iter().map(|block| &block.bytes[..]).collect();
        if self.width < 4 && count > 0 {
            let entries = 0..=blocks.iter().map(|block| block.highest).fold(0, i32::max);
            let run = mapped::add_identity_dictionary(&mut pages, entries, self.width, count);
            pages.values = vec![0; run - count * self.width].into();
        }
        Chunk::from_pages(self.descriptor.clone(), pages).map(IdChunk)
    }
}
