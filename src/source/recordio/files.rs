//! The order of numbered shards, and what their names give away.

use std::collections::{BTreeMap, BTreeSet};

use crate::Result;
use crate::input::{Input, Listing};
use crate::printing::{listed, quoted};
use crate::source::Setting;

/// The parts of `PREFIX-00012` or `PREFIX-00012.EXTENSION`.
fn numbered(file: &Input) -> Option<(&str, u64)> {
    let (prefix, rest) = file.origin.shown.rsplit_once('-')?;
    let digits =
        rest.split('.').next().filter(|digits| digits.len() >= 5 && !rest.contains('/'))?;
    Some((prefix, digits.parse().ok()?))
}

pub(in crate::source) fn arrange(mut listing: Listing, setting: Setting) -> Result<Listing> {
    listing.unpack(setting.unpacker, setting.scratch, setting.loading)?;
    for root in &mut listing.roots {
        // In byte order, shard 100000 would come before shard 99999.
        for run in root.files.chunk_by_mut(|a, b| numbered(a).unzip().0 == numbered(b).unzip().0) {
            run.sort_by_key(|file| numbered(file).unzip().1);
        }
        let sets: BTreeSet<_> =
            root.files.iter().filter_map(|file| Some(numbered(file)?.0)).collect();
        if sets.len() > 1 {
            listing.notes.push(format!(
                "{} holds several sets of shards, which all go to {}: {}. To part them, give each \
                 with --split NAME='PREFIX-*'",
                root.shown,
                root.split,
                listed(sets.iter().map(quoted))
            ));
        }
    }
    let mut sets: BTreeMap<&str, BTreeSet<u64>> = BTreeMap::new();
    for (prefix, number) in listing.roots.iter().flat_map(|root| &root.files).filter_map(numbered) {
        sets.entry(prefix).or_default().insert(number);
    }
    let gaps = sets.iter().filter_map(|(prefix, numbers)| {
        let (before, _) = numbers.iter().zip(numbers.iter().skip(1)).find(|(a, b)| *a + 1 < **b)?;
        Some(format!(
            "{prefix}-{:05} is not among the inputs, but shards around it are",
            before + 1
        ))
    });
    listing.notes.extend(gaps.collect::<Vec<_>>());
    Ok(listing)
}
