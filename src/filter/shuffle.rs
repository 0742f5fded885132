//! Moves records from the tasks of one step to the partitions of the next, in blocks of bytes.
//!
//! On one machine the blocks wait in a file. On a cluster its scheduler moves them.

use std::path::PathBuf;
use std::sync::Mutex;

use indicatif::HumanBytes;

use super::plan::Plan;
use crate::error::{Error, Result};
use crate::storage::log::{LogReader, LogWriter};
use crate::storage::work::discard_file;
use crate::util::lock;

/// An index of blocks of this size is never refused.
const SMALL_INDEX_BYTES: u64 = 16 << 20;

/// The blocks of one partition, in the order of the tasks that sent them.
pub(super) type Blocks<'a> = &'a mut dyn Iterator<Item = Result<Vec<u8>>>;

/// Collects the records that one task sends, and passes them on in blocks.
pub(super) struct Sender<'a> {
    buffers: Vec<Vec<u8>>,
    bytes: usize,
    max_bytes: usize,
    /// Takes a partition's index and a block of whole records.
    send_block: &'a mut dyn FnMut(usize, Vec<u8>) -> Result<()>,
}

impl Sender<'_> {
    /// Runs `task`, which sends records to so many `partitions`.
    pub fn run(
        plan: &Plan,
        partitions: usize,
        send_block: &mut dyn FnMut(usize, Vec<u8>) -> Result<()>,
        task: impl FnOnce(&mut Sender) -> Result<()>,
    ) -> Result<()> {
        let buffers = vec![Vec::new(); partitions];
        let mut sender = Sender { buffers, bytes: 0, max_bytes: plan.task_bytes / 4, send_block };
        task(&mut sender)?;
        sender.flush()
    }

    #[inline]
    pub fn send(&mut self, partition: usize, record: &[u8]) -> Result<()> {
        self.buffers[partition].extend_from_slice(record);
        self.bytes += record.len();
        if self.bytes > self.max_bytes { self.flush() } else { Ok(()) }
    }

    fn flush(&mut self) -> Result<()> {
        self.bytes = 0;
        let full = self.buffers.iter_mut().enumerate().filter(|(_, buffer)| !buffer.is_empty());
        full.into_iter().try_for_each(|(to, buffer)| (self.send_block)(to, std::mem::take(buffer)))
    }
}

/// The partitions of one shuffle, in a file that is removed when they are dropped.
pub(super) struct PartitionFile {
    log: LogWriter,
    /// For each partition, the sending task and the offset of each block.
    blocks: Vec<Mutex<Vec<(usize, u64)>>>,
}

impl PartitionFile {
    /// Fails if the positions of all blocks would not fit in the memory of `plan`.
    pub fn check_memory(plan: &Plan) -> Result<()> {
        let partitions = plan.key_partitions.max(plan.ranges.len());
        let blocks = (plan.ranges.len() * partitions).min(plan.rows() * 64);
        if (blocks * size_of::<(usize, u64)>()) as u64 <= SMALL_INDEX_BYTES.max(plan.memory / 8) {
            return Ok(());
        }
        Err(Error::corpus(format!(
            "{} of memory cannot hold the list of partitions for {} rows. Raise --memory, or use \
             shardc.spark.filter",
            HumanBytes(plan.memory),
            plan.rows()
        )))
    }

    pub fn create(path: PathBuf, partitions: usize) -> Result<Self> {
        let blocks = (0..partitions).map(|_| Mutex::default()).collect();
        Ok(Self { log: LogWriter::create(path)?, blocks })
    }

    pub fn partitions(&self) -> usize {
        self.blocks.len()
    }

    pub fn append(&self, task: usize, partition: usize, block: &[u8]) -> Result<()> {
        let offset = self.log.append_bytes(block)?;
        lock(&self.blocks[partition]).push((task, offset));
        Ok(())
    }

    /// Returns the [`Blocks`] of a partition, which can be read once.
    pub fn take(&self, partition: usize) -> Result<impl Iterator<Item = Result<Vec<u8>>> + use<>> {
        let mut blocks = std::mem::take(&mut *lock(&self.blocks[partition]));
        blocks.sort_unstable();
        let reader = LogReader::open(self.log.path())?;
        Ok(blocks.into_iter().map(move |(_, offset)| reader.read_bytes(offset)))
    }
}

impl Drop for PartitionFile {
    fn drop(&mut self) {
        discard_file(self.log.path());
    }
}
