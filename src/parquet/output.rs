//! Writes the bytes of a Parquet file, and keeps their checksums.

use std::hash::Hasher;
use std::io::{self, BufWriter, Read, Write};
use std::path::Path;

use shardc_reader::format::Checksum;
use shardc_reader::format::layout::{self, ALIGNMENT, Array};
use twox_hash::XxHash3_64;

use super::checksums::BlockChecksums;
use super::chunk::Chunk;
use super::ids_first::{IdChunk, Prefix, WrittenChunk};
use crate::storage::Cursor;
use crate::storage::log::corrupt;
use crate::storage::work::{self, DatasetFile};

/// The size and alignment of each write. Linux can then cache and map the file in huge pages, which
/// speeds up random reads of a new dataset.
const HUGE_PAGE: usize = 2 << 20;

pub(super) struct Output {
    file: BufWriter<DatasetFile>,
    pub position: usize,
    hasher: XxHash3_64,
    pub blocks: BlockChecksums,
}

impl Output {
    fn new(file: DatasetFile) -> Self {
        let file = BufWriter::with_capacity(HUGE_PAGE, file);
        Self { file, position: 0, hasher: XxHash3_64::new(), blocks: BlockChecksums::default() }
    }

    /// Creates a file that starts with Parquet's magic bytes.
    pub fn create(path: &Path) -> io::Result<Self> {
        let mut output = Self::new(DatasetFile::create(path)?);
        output.write(b"PAR1").map(|()| output)
    }

    /// Goes on with the file at `path`, which is `prefix` as this process left it.
    pub fn reopen(
        path: &Path,
        prefix: &Prefix,
        PrefixHasher(hasher): PrefixHasher,
    ) -> io::Result<Self> {
        let (position, blocks) = (prefix.bytes, prefix.blocks.clone());
        Ok(Self { position, hasher, blocks, ..Self::new(DatasetFile::reopen(path)?) })
    }

    /// Creates a file that starts with a copy of the `prefix` in `folder`.
    pub fn copy(path: &Path, prefix: &Prefix, folder: &Path) -> io::Result<Self> {
        let mut output = Self::new(DatasetFile::create(path)?);
        let mut source = Cursor::new(work::open(&folder.join(&prefix.name))?);
        let mut buffer = vec![0; prefix.bytes.min(HUGE_PAGE)];
        while output.position < prefix.bytes {
            let step = &mut buffer[..HUGE_PAGE.min(prefix.bytes - output.position)];
            source.read_exact(step)?;
            output.write(step)?;
        }
        if output.checksum() == prefix.checksum { Ok(output) } else { Err(corrupt()) }
    }

    pub fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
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

    /// Writes `chunk` with its array aligned, and returns its place.
    pub fn write_chunk(&mut self, chunk: &Chunk) -> io::Result<layout::Chunk> {
        if let Some(array) = chunk.array {
            // Footers address chunks by offset, so engines never see this gap.
            let first_value = self.position + array.start;
            self.write(&[0; ALIGNMENT][..first_value.next_multiple_of(ALIGNMENT) - first_value])?;
        }
        let start = self.position;
        chunk.parts.iter().try_for_each(|part| self.write(part))?;
        let array = chunk.array.map(|array| Array { start: start + array.start, ..array });
        Ok(layout::Chunk { start, bytes: self.position - start, checksum: chunk.checksum, array })
    }

    pub fn checksum(&self) -> Checksum {
        Checksum(self.hasher.finish())
    }

    /// Returns once everything that was written is on disk or in its bucket.
    pub fn finish(&mut self) -> io::Result<()> {
        self.file.flush()?;
        self.file.get_mut().finish()
    }
}

/// Writes a shard's [`Prefix`].
pub(crate) struct PrefixWriter {
    name: String,
    output: Output,
    chunks: Vec<WrittenChunk>,
}

/// The state of a file's checksum after its prefix. It cannot be stored, so only the process that
/// wrote a prefix can append to it.
pub(crate) struct PrefixHasher(XxHash3_64);

impl PrefixWriter {
    pub fn create(folder: &Path, name: String) -> io::Result<Self> {
        Ok(Self { output: Output::create(&folder.join(&name))?, name, chunks: Vec::new() })
    }

    /// Appends the ids of the next row group.
    pub fn append(&mut self, IdChunk(chunk): &IdChunk) -> io::Result<()> {
        let layout::Chunk { start, bytes, checksum, array } = self.output.write_chunk(chunk)?;
        self.chunks.push(WrittenChunk {
            start,
            bytes,
            checksum,
            array: array.expect("ids are mapped"),
            dictionary_bytes: chunk.leaves[0].data_page_offset() as usize,
            entries: chunk.leaves[0].num_values() as usize,
        });
        Ok(())
    }

    /// Closes the file. It is synced when the shard is finished.
    pub fn close(self) -> io::Result<(Prefix, PrefixHasher)> {
        let Self { name, output, chunks } = self;
        let checksum = output.checksum();
        let Output { file, position, hasher, blocks } = output;
        file.into_inner()?.close()?;
        Ok((Prefix { name, bytes: position, checksum, blocks, chunks }, PrefixHasher(hasher)))
    }
}
