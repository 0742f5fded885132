//! Builds one vocabulary from partial counts: those of several machines, of several builds, or
//! spilled when memory ran out. No step holds all words in memory.
//!
//! 1. Each word counter is written to a [`CountSpill`], partitioned by the words' hashes.
//! 2. [`reduce()`] sums a range of partitions over all spills, prunes the words and sorts the rest.
//! 3. [`rank()`] merges those sorted runs into the vocabulary.
//! 4. The [`Ranking`](rank::Ranking) then maps any one counter's provisional ids to final ids.

pub(crate) mod rank;
mod reduce;
mod sorted_run;
mod spill;

pub(crate) use rank::rank;
pub(crate) use reduce::{ReducedRange, reduce};
pub(crate) use sorted_run::SortedRun;
pub(crate) use spill::{
    CountSpill, CountSpillWriter, PartitionRange, ShuffleBlock, partition_ranges,
};
