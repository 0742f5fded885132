//! Writes ids to their shards during the scan, if a tokenizer or a fixed vocabulary makes them
//! final. They become each file's [prefix](Prefix). The write stage appends the other columns, which
//! depend on the whole input.
//!
//! Blocks finish in any order, so a block's ids are held until its row group is complete.

use std::io;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use shardc_reader::Role;
use shardc_reader::format::manifest::Counts;

use crate::columns::{ColumnBuffer, Values, count_unknown, id_width};
use crate::error::{IoContext, Result};
use crate::parquet::{IdBlock, IdEncoder, Prefix, PrefixWriter};
use crate::pipeline::attempt::spill::{self, Extent};
use crate::pipeline::attempt::{AttemptDir, ShardLayout};
use crate::pipeline::context::Context;
use crate::util::{Sequencer, lock};

/// The memory for held ids, for each thread. It runs out only if a block waits long for the ones
/// before it, as the second of two xz files does. Such ids wait in the spill.
const HELD_BYTES: usize = 16 << 20;

pub(super) struct IdWriter<'a> {
    attempt: &'a AttemptDir,
    encoder: IdEncoder,
    unknown_id: Option<i32>,
    held_bytes: AtomicUsize,
    max_held_bytes: usize,
}

/// The ids of one block.
#[derive(Debug)]
pub(super) struct HeldIds {
    block: IdBlock,
    /// Where the block's bytes are, if they are not in memory.
    spilled: Option<Extent>,
}

/// The ids of one row group, with the shard that they go to.
pub(super) struct IdGroup {
    file: Arc<Sequencer<PrefixFile>>,
    /// The group's index in its shard.
    number: usize,
    blocks: Vec<HeldIds>,
    is_last: bool,
}

#[derive(Default)]
enum PrefixFile {
    /// Not created yet or, after the first turn, failed.
    #[default]
    Missing,
    Open(Box<PrefixWriter>),
    Closed(Prefix),
}

/// Collects the ids of one piece into row groups.
#[derive(Default)]
pub(super) struct IdGroups {
    /// The file of each shard.
    files: Vec<Arc<Sequencer<PrefixFile>>>,
    /// The row group that is being filled, for each destination that has rows.
    open: Vec<(usize, IdGroup)>,
    /// The row groups that are ready for [`IdWriter::write`].
    pub complete: Vec<IdGroup>,
}

impl<'a> IdWriter<'a> {
    /// Returns `None` if the source's ids are not final.
    pub fn new(context: &Context, attempt: &'a AttemptDir) -> Option<Self> {
        let terms = context.description.final_ids?;
        Some(Self {
            attempt,
            encoder: IdEncoder::new(id_width(terms.len())),
            unknown_id: terms.specials.get(&Role::Unk).copied(),
            held_bytes: AtomicUsize::new(0),
            max_held_bytes: (HELD_BYTES * context.threads.current_num_threads())
                .min(context.job.memory as usize),
        })
    }

    /// Takes the ids out of `column`, and leaves their lengths. Also returns their token counts.
    pub fn hold(&self, column: &mut ColumnBuffer) -> Result<(HeldIds, Counts)> {
        let values = std::mem::replace(&mut column.values, Values::Int32(Vec::new()));
        let ids: &[i32] = bytemuck::cast_slice(values.bytes());
        let unknown = count_unknown(ids, self.unknown_id);
        let counts = Counts { tokens: ids.len() as u64, unknown, ..Counts::default() };
        let mut block = self.encoder.block(ids, column.lengths.clone());
        let mut spilled = None;
        if self.held_bytes.load(Relaxed) < self.max_held_bytes {
            self.held_bytes.fetch_add(block.bytes.len(), Relaxed);
        } else {
            let values = Values::Bytes(std::mem::take(&mut block.bytes));
            spilled = Some(self.attempt.spill.append(&ColumnBuffer::from_values(values))?);
        }
        Ok((HeldIds { block, spilled }, counts))
    }

    /// Appends `groups` to their shards, each after the groups before it, which other threads may
    /// have. Nothing here uses the thread pool, as a task that it picked up could wait for these.
    pub fn write(&self, groups: Vec<IdGroup>) -> Result<()> {
        let mut unwritten = Unwritten(groups.iter().map(|group| group.file.clone()).collect());
        groups.into_iter().try_for_each(|group| self.write_group(group))?;
        unwritten.0.clear();
        Ok(())
    }

    fn write_group(&self, IdGroup { file, number, blocks, is_last }: IdGroup) -> Result<()> {
        let folder = &self.attempt.folder;
        let blocks = blocks.into_iter().map(|ids| self.release(ids)).collect::<Result<Vec<_>>>()?;
        let chunk = self.encoder.chunk(&blocks).io_context("write", folder)?;
        let append = |file: &mut PrefixFile| -> io::Result<()> {
            let mut writer = match std::mem::take(file) {
                PrefixFile::Open(writer) => writer,
                _ if number == 0 => {
                    PrefixWriter::create(folder, self.attempt.new_prefix_name())?.into()
                }
                // An earlier turn failed, and its thread reports the error.
                _ => return Ok(()),
            };
            writer.append(&chunk)?;
            *file = if is_last {
                let (prefix, hasher) = writer.close()?;
                lock(&self.attempt.prefixes).insert(prefix.name.clone(), hasher);
                PrefixFile::Closed(prefix)
            } else {
                PrefixFile::Open(writer)
            };
            Ok(())
        };
        file.run_in_turn(number, append).unwrap_or(Ok(())).io_context("write", folder)
    }

    /// Returns the block of `ids`, from the spill if it is there.
    fn release(&self, HeldIds { mut block, spilled }: HeldIds) -> Result<IdBlock> {
        self.held_bytes.fetch_sub(block.bytes.len(), Relaxed);
        if let Some(extent) = spilled {
            block.bytes = spill::read_bytes(&self.attempt.folder, &extent)?;
        }
        Ok(block)
    }
}

/// Releases the threads that wait for these groups, after an error or a panic.
struct Unwritten(Vec<Arc<Sequencer<PrefixFile>>>);

impl Drop for Unwritten {
    fn drop(&mut self) {
        self.0.iter().for_each(|file| file.abandon());
    }
}

impl IdGroups {
    /// Adds the ids of the block that was just added to `shard`.
    pub fn add(&mut self, shard: &ShardLayout, ids: HeldIds) {
        let number = shard.groups.len() - 1;
        if shard.groups[number].blocks.len() == 1 {
            let previous = self.open.iter().position(|(of, _)| *of == shard.destination);
            let previous = previous.map(|at| self.open.swap_remove(at).1);
            let file = match &previous {
                Some(previous) if number > 0 => previous.file.clone(),
                _ => {
                    let file = Arc::new(Sequencer::new(PrefixFile::Missing));
                    self.files.push(file.clone());
                    file
                }
            };
            self.complete.extend(previous.map(|group| IdGroup { is_last: number == 0, ..group }));
            let group = IdGroup { file, number, blocks: Vec::new(), is_last: true };
            self.open.push((shard.destination, group));
        }
        let open = self.open.iter_mut().find(|(of, _)| *of == shard.destination);
        open.expect("the group's first block opened it").1.blocks.push(ids);
    }

    /// Writes the last row groups, and gives each of the piece's `shards` its prefix. All other
    /// groups must have been written.
    pub fn finish(self, writer: &IdWriter, shards: &mut [ShardLayout]) -> Result<()> {
        writer.write(self.open.into_iter().map(|(_, group)| group).collect())?;
        for (shard, file) in shards.iter_mut().zip(self.files) {
            let Some(PrefixFile::Closed(prefix)) = Arc::into_inner(file).map(Sequencer::into_inner)
            else {
                unreachable!("every group was written without an error");
            };
            shard.prefix = Some(prefix);
        }
        Ok(())
    }
}
