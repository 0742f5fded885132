//! `--holdout`: the split that a record of `train` goes to.

use std::borrow::Cow;

use crate::options::TRAIN;
use crate::tokenize::normalize;
use crate::{Error, Normalizer, Options, Result};

/// A split that takes some of the records of a block.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Share {
    pub split: usize,
    /// Whether its words count towards the tables.
    pub counted: bool,
    /// It takes the hashes below this that no earlier share takes.
    end: u64,
}

impl Share {
    /// For each of `splits`, the shares that leave it.
    pub fn all(options: &Options, splits: &[String]) -> Vec<Vec<Self>> {
        let shares = options.holdout.iter().scan(0.0, |total, (name, share)| {
            *total += share;
            let split = splits.iter().position(|other| other == name)?;
            Some(Self {
                split,
                counted: options.counts(name),
                end: (*total * 2_f64.powi(64)) as u64,
            })
        });
        splits.iter().map(|name| shares.clone().filter(|_| name == TRAIN).collect()).collect()
    }

    /// Refuses a holdout from nothing.
    pub fn check(options: &Options, splits: &[String]) -> Result<()> {
        match options.holdout.is_empty() || splits.iter().any(|name| name == TRAIN) {
            true => Ok(()),
            false => Err(Error::usage(
                "--holdout takes from the split train, and there is none. Add one",
            )),
        }
    }
}

/// 0 if the record with this text stays in its split, or else the number of its share, from 1.
///
/// The hash is of the text after `steps`, trimmed, with each run of white space as one space. So
/// `Item 7` and `item  7` go to one split if `steps` makes them lower case.
pub(super) fn destination(shares: &[Share], steps: &[Normalizer], text: &str) -> usize {
    let mut text = Cow::from(text);
    if !steps.is_empty() {
        normalize(steps, text.to_mut(), 0);
    }
    let mut words = text.split_whitespace();
    let mut key = String::with_capacity(text.len());
    key.extend(words.next());
    key.extend(words.flat_map(|word| [" ", word]));
    destination_of_hash(shares, twox_hash::XxHash3_64::oneshot(key.as_bytes()))
}

/// The same for a record with this `hash`.
pub(super) fn destination_of_hash(shares: &[Share], hash: u64) -> usize {
    shares.iter().position(|share| hash < share.end).map_or(0, |at| at + 1)
}
