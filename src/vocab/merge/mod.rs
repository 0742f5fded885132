//! Builds one vocabulary from partial counts: those of several machines, of several builds, or
//! spilled when memory ran out. No step holds all words in memory.
//!
//! 1. Each word counter is written to a [`CountSpill`], partitioned by the words' hashes.
//! 2. [`reduce()`] sums a range of partitions over all spills, prunes the words and sorts the rest.
//! 3. [`rank()`] merges those sorted runs into the vocabulary.
//! 4. The [`Ranking`] then maps any one counter's provisional ids to final ids.

mod pile;
mod rank;
mod scroll;
mod sift;

pub(crate) use pile::{Parcel, Pile, PileWriter, Share, partition_ranges};
pub(crate) use rank::{Ranking, rank};
pub(super) use scroll::Scroll;
pub(crate) use sift::{Sifted, sift};
