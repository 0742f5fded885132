//! Implements `--stratify`: before the scan, reads the class and the hash of every record of `train`,
//! and chooses those that each holdout split takes.

use std::collections::HashMap;

use std::sync::Mutex;

use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use shardc_reader::format::Checksum;

use super::holdout::destination_of_hash;
use super::{Holdout, PartResult, SetupContext, Source, SourceInputs};
use crate::error::Result;
use crate::formats::Part;
use crate::input::OnRead;
use crate::options::TRAIN;
use crate::progress::Stage;
use crate::storage::log::{LogPosition, LogWriter, to_bytes};
use crate::util::lock;

/// The hash of each record's content, and that of its class.
#[derive(Default)]
pub(super) struct ClassHashes(Mutex<Vec<(u64, u64)>>);

impl ClassHashes {
    pub fn add<'a>(&self, records: impl Iterator<Item = (u64, &'a str)>) {
        let records =
            Vec::from_iter(records.map(|(hash, class)| (hash, Checksum::of(class.as_bytes()).0)));
        lock(&self.0).extend(records);
    }
}

/// The hash and the [destination](super::holdout::destination) of each record that is held out, sorted.
/// `None` if the records are not stratified.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Strata(Option<Vec<(u64, u32)>>);

impl Strata {
    /// `read` must add the records of a part of `source` to the `ClassHashes`.
    pub fn new(
        source: &impl Source,
        inputs: SourceInputs,
        splits: &[String],
        setup: SetupContext,
        read: impl Fn(&Part, OnRead, &ClassHashes) -> Vec<PartResult> + Sync,
    ) -> Result<Self> {
        if !inputs.config.text.is_stratified {
            return Ok(Self(None));
        } else if let Some(strata) = setup.broadcast {
            return strata.load();
        }
        let mut parts = Vec::new();
        for input in (0..inputs.all.len()).filter(|&at| splits[inputs.all[at].split] == TRAIN) {
            parts.extend(
                source.ranges(inputs, input)?.ranges.into_iter().map(|range| Part { input, range }),
            );
        }
        let progress = setup.progress;
        progress
            .start(Stage::Load, parts.iter().map(|part| part.range.end - part.range.start).sum());
        let hashes = ClassHashes::default();
        let read = |part| {
            read(part, &|bytes| progress.advance(bytes), &hashes).into_iter().find_map(Result::err)
        };
        parts.par_iter().find_map_first(read).map_or(Ok(()), Err)?;
        let shares = Vec::from_iter(inputs.config.input.holdout.iter().map(|&(_, share)| share));
        Ok(Self(Some(choose(std::mem::take(&mut lock(&hashes.0)), &shares))))
    }

    /// Returns the destination of a record of `train` whose content has this `hash`.
    pub fn destination(&self, holdouts: &[Holdout], hash: u64) -> usize {
        match &self.0 {
            Some(held_out) if !holdouts.is_empty() => held_out
                .binary_search_by_key(&hash, |&(hash, _)| hash)
                .map_or(0, |at| held_out[at].1 as usize),
            _ => destination_of_hash(holdouts, hash),
        }
    }

    /// Returns a hash of all that was chosen.
    pub fn reuse_key(&self) -> u64 {
        Checksum::of(&to_bytes(self)).0
    }

    pub fn broadcast(&self, log: &LogWriter) -> Result<Option<LogPosition>> {
        self.0.is_some().then(|| log.append(self)).transpose()
    }
}

/// Goes through the records from the lowest hash. Copies go together, to the first holdout that still
/// lacks rows of each of their classes.
fn choose(mut records: Vec<(u64, u64)>, shares: &[f64]) -> Vec<(u64, u32)> {
    records.par_sort_unstable();
    let mut sizes = HashMap::<_, f64>::new();
    records.iter().for_each(|&(_, class)| *sizes.entry(class).or_default() += 1.0);
    let quotas = |size: f64| {
        Vec::from_iter(shares.iter().map(|share| (share * size).round_ties_even() as u64))
    };
    let mut lacking =
        HashMap::<_, _>::from_iter(sizes.into_iter().map(|(class, size)| (class, quotas(size))));
    let mut held_out = Vec::new();
    for copies in records.chunk_by(|a, b| a.0 == b.0) {
        let has_room =
            |&holdout: &usize| copies.iter().all(|(_, class)| lacking[class][holdout] > 0);
        let Some(holdout) = (0..shares.len()).find(has_room) else { continue };
        for (_, class) in copies {
            let rows = &mut lacking.get_mut(class).expect("every class was counted")[holdout];
            *rows = rows.saturating_sub(1);
        }
        held_out.push((copies[0].0, holdout as u32 + 1));
    }
    held_out
}
