//! Implements `--holdout`: assigns each record of `train` to a split by a hash of its content.

use std::borrow::Cow;

use crate::error::{Error, Result};
use crate::options::{Config, InputConfig, Normalizer, TRAIN};
use crate::tokenize::normalize;

/// A split that receives a fraction of the records of `train`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Holdout {
    pub split: usize,
    /// Whether the split's words count towards the tables.
    pub counted: bool,
    /// The exclusive end of the split's hash range, which starts where the previous holdout's ends.
    hash_end: u64,
}

impl Holdout {
    /// Returns, for each of `splits`, the holdouts taken from it. Only `train` has any.
    pub fn per_split(config: &Config, splits: &[String]) -> Vec<Vec<Self>> {
        let holdouts = config.input.holdout.iter().scan(0.0, |total, (name, fraction)| {
            *total += fraction;
            let split = splits.iter().position(|other| other == name)?;
            Some(Self {
                split,
                counted: config.vocab.counts_split(name),
                hash_end: (*total * 2_f64.powi(64)) as u64,
            })
        });
        splits.iter().map(|name| holdouts.clone().filter(|_| name == TRAIN).collect()).collect()
    }

    /// Fails if `--holdout` is given but there is no `train` split.
    pub fn check(config: &InputConfig, splits: &[String]) -> Result<()> {
        if config.holdout.is_empty() || splits.iter().any(|name| name == TRAIN) {
            Ok(())
        } else {
            Err(Error::usage(
                "--holdout moves rows out of the split train, but there is no such split. Add one",
            ))
        }
    }
}

/// Returns the destination of the record with this text: 0 if it stays in its split, or else the
/// 1-based index of its holdout.
pub(super) fn destination(holdouts: &[Holdout], steps: &[Normalizer], text: &str) -> usize {
    destination_of_hash(holdouts, text_hash(steps, text))
}

/// Hashes `text` once it is normalized by `steps` and trimmed, and its runs of white space are
/// collapsed. So `Item 7` and `item  7` go to the same split if `steps` lower-cases them.
pub(super) fn text_hash(steps: &[Normalizer], text: &str) -> u64 {
    let mut text = Cow::from(text);
    if !steps.is_empty() {
        normalize(steps, text.to_mut(), 0);
    }
    let mut words = text.split_whitespace();
    let mut key = String::with_capacity(text.len());
    key.extend(words.next());
    key.extend(words.flat_map(|word| [" ", word]));
    twox_hash::XxHash3_64::oneshot(key.as_bytes())
}

/// Returns the [`destination`] of a record whose content has this `hash`.
pub(super) fn destination_of_hash(holdouts: &[Holdout], hash: u64) -> usize {
    holdouts.iter().position(|holdout| hash < holdout.hash_end).map_or(0, |at| at + 1)
}
