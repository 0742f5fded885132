//! One vocabulary from counts that were taken apart: on several machines, in several builds, or as
//! memory ran out. No step holds more than a share of the words.
//!
//! 1. Each lexicon becomes a [`Pile`], in which a word's hash decides its partition.
//! 2. [`sift`] adds up some partitions of all piles. It cuts their words, and sorts those that stay.
//! 3. [`rank`] merges those lists into the vocabulary.
//! 4. The [`Ranking`] then gives the final ids for any one lexicon.

mod pile;
mod rank;
mod scroll;
mod sift;

pub(crate) use pile::{Parcel, Pile, PileWriter, Share, shares};
pub(crate) use rank::{Ranking, rank};
pub(super) use scroll::Scroll;
pub(crate) use sift::{Sifted, sift};
