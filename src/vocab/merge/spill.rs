//! Spills a word counter's words to disk, in hash partitions that are the same in every process.
//!
//! The file starts with a [`Boundary`] for each partition, and one for the end of the file.

use std::io::{BufWriter, Write};
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use shardc_reader::format::Checksum;

use crate::error::{IoContext, Result};
use crate::storage::log::{absolute, corrupt};
use crate::storage::{ReadAt, work};
use crate::vocab::packed::{PackedWords, Word};

const PARTITIONS: usize = 4096;
/// A header entry: the number of words before a partition, its byte offset in the file, and the
/// checksum of the previous partition.
type Boundary = [u64; 3];
const HEADER_BYTES: usize = (PARTITIONS + 1) * size_of::<Boundary>();

/// A handle to a file of spilled word counts.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct CountSpill {
    #[serde(with = "absolute")]
    path: PathBuf,
    pub words: u64,
    /// The size of the packed words, without the header.
    pub bytes: u64,
    /// One more than the highest provisional id in the spill.
    pub(super) id_limit: usize,
}

/// A range of hash partitions: the unit of work of the reduce step.
pub(crate) type PartitionRange = Range<usize>;

/// The words that one spill has in one partition range.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct ShuffleBlock {
    /// The index of the spill among its table's spills.
    pub(super) count_spill: usize,
    pub count: u64,
    pub(super) words: PackedWords,
}

pub(crate) struct CountSpillWriter {
    partitions: Vec<(u64, PackedWords)>,
    id_limit: usize,
}

impl CountSpillWriter {
    pub fn new() -> Self {
        Self { partitions: vec![Default::default(); PARTITIONS], id_limit: 0 }
    }

    #[inline]
    pub fn push(&mut self, word: Word) {
        let (count, words) = &mut self.partitions[Checksum::of(word.bytes).0 as usize % PARTITIONS];
        words.push(word);
        *count += 1;
        self.id_limit = self.id_limit.max(word.provisional as usize + 1);
    }

    pub fn finish(self, path: PathBuf) -> Result<CountSpill> {
        let mut bounds = vec![[0, HEADER_BYTES as u64, 0]];
        for (count, words) in &self.partitions {
            let [before, start, _] = bounds[bounds.len() - 1];
            bounds.push([before + count, start + words.0.len() as u64, Checksum::of(&words.0).0]);
        }
        let write = |file| {
            let mut file = BufWriter::with_capacity(1 << 20, file);
            file.write_all(bytemuck::cast_slice(&bounds))?;
            self.partitions.iter().try_for_each(|(_, words)| file.write_all(&words.0))?;
            file.flush()
        };
        work::create(&path).and_then(write).io_context("write", &path)?;
        let [words, end, _] = bounds[PARTITIONS];
        Ok(CountSpill { path, words, bytes: end - HEADER_BYTES as u64, id_limit: self.id_limit })
    }
}

impl CountSpill {
    /// Reads and verifies the words in a partition range. `number` is this spill's index among its
    /// table's spills.
    pub fn read_block(&self, number: usize, range: &PartitionRange) -> Result<ShuffleBlock> {
        let read = |file: Arc<dyn ReadAt>| {
            let mut bounds = vec![Boundary::default(); range.len() + 1];
            let at = (range.start * size_of::<Boundary>()) as u64;
            file.read_exact_at(bytemuck::cast_slice_mut(&mut bounds), at)?;
            let [before, start, _] = bounds[0];
            let [after, end, _] = bounds[range.len()];
            if !bounds.is_sorted_by_key(|bound| bound[1]) || end > file.size()? {
                return Err(corrupt());
            }
            let mut words = PackedWords(vec![0; (end - start) as usize]);
            file.read_exact_at(&mut words.0, start)?;
            let is_valid = |pair: &[Boundary]| {
                let [from, to] = [0, 1].map(|i| (pair[i][1] - start) as usize);
                Checksum::of(&words.0[from..to]).0 == pair[1][2]
            };
            if bounds.windows(2).all(is_valid) {
                Ok(ShuffleBlock { count_spill: number, count: after.saturating_sub(before), words })
            } else {
                Err(corrupt())
            }
        };
        work::open(&self.path).and_then(read).io_context("read", &self.path)
    }

    fn read_header(&self) -> Result<Vec<Boundary>> {
        let mut bounds = vec![Boundary::default(); PARTITIONS + 1];
        let read =
            |file: Arc<dyn ReadAt>| file.read_exact_at(bytemuck::cast_slice_mut(&mut bounds), 0);
        work::open(&self.path).and_then(read).io_context("read", &self.path).map(|()| bounds)
    }
}

/// Groups the partitions into ranges that each need at most `bytes` of memory to reduce. A
/// partition that needs more gets a range to itself.
pub(crate) fn partition_ranges<'a>(
    count_spills: impl Iterator<Item = &'a CountSpill>,
    bytes: u64,
) -> Result<Vec<PartitionRange>> {
    // Prefix sums of the memory that the partitions need.
    let mut sizes = vec![0; PARTITIONS + 1];
    for count_spill in count_spills {
        for (size, [words, end, _]) in sizes.iter_mut().zip(count_spill.read_header()?) {
            *size += words * crate::vocab::WORD_BYTES as u64 + 2 * end;
        }
    }
    let mut partition_ranges = Vec::new();
    let mut start = 0;
    while start < PARTITIONS {
        let fitting = sizes[start + 1..].partition_point(|&size| size <= sizes[start] + bytes);
        partition_ranges.push(start..start + fitting.max(1));
        start += fitting.max(1);
    }
    Ok(partition_ranges)
}
