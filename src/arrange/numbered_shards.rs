//! Sorts input files that are numbered shards of one set, and detects missing numbers.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use crate::error::{Error, Result};
use crate::input::{Convention, Input, Listing};
use crate::options::{InputConfig, TRAIN};
use crate::storage;
use crate::util::{join_truncated, quote_excerpt};

/// A parsed shard name, such as `train-00002-of-00004.parquet` or Paddle's `imdb-00002`.
pub(super) struct ShardName<'a> {
    /// The path before the `-` and the number.
    pub prefix: &'a str,
    digits: &'a str,
    number: u64,
    pub total: Option<u64>,
}

impl<'a> ShardName<'a> {
    pub fn parse(file: &'a Input) -> Option<Self> {
        let shown = &file.origin.display_name;
        if !file.origin.file_name().contains('-') {
            return None;
        }
        let leading_digits = |text: &'a str| text.split(|c: char| !c.is_ascii_digit()).next();
        let (before, total) =
            match shown.rsplit_once("-of-").filter(|(_, rest)| !rest.contains('/')) {
                Some((before, rest)) => (before, Some(leading_digits(rest)?.parse().ok()?)),
                None => (&shown[..], None),
            };
        let (prefix, rest) = before.rsplit_once('-').filter(|(_, rest)| !rest.contains('/'))?;
        let digits = rest.split('.').next().filter(|digits| digits.len() >= 5)?;
        Some(Self { prefix, digits, number: digits.parse().ok()?, total })
    }
}

/// Rejects a gap in the shard numbers, unless the user chose the shards. Adds a note if a set has
/// fewer shards than its names say.
pub(super) fn check(
    convention: Convention,
    listing: &mut Listing,
    config: &InputConfig,
) -> Result<()> {
    let is_picked = |file: &Input| {
        file.listed.is_exact_path
            || !config.include.is_empty()
            || listing.argument_of(file).text.contains(['[', '?'])
    };
    let mut sets = BTreeMap::<_, BTreeMap<_, _>>::new();
    for (file, shard) in listing.files().filter_map(|file| Some((file, ShardName::parse(file)?))) {
        if shard.total.is_some() || convention == Convention::RecordIo {
            sets.entry((shard.prefix, shard.total))
                .or_default()
                .insert(shard.number, (file, shard.digits));
        }
    }
    let mut notes = Vec::new();
    for ((prefix, total), shards) in sets {
        let gap = shards
            .iter()
            .zip(shards.keys().skip(1))
            .find(|&((number, _), next)| number + 1 < *next);
        if let Some(((number, (file, digits)), _)) = gap {
            let rest = &file.origin.display_name[prefix.len() + 1 + digits.len()..];
            let missing = format!("{prefix}-{:0width$}{rest}", number + 1, width = digits.len());
            if !is_picked(file) && !storage::exists(Path::new(&missing)) {
                let message = "this shard is missing from a numbered series. Download it or, to \
                     read the other shards without it, add --include '*'";
                return Err(Error::input(missing, message));
            }
        }
        if let Some(total) = total.filter(|&total| (shards.len() as u64) < total) {
            notes.push(format!(
                "the input has {} of the {total} shards named {prefix}-*",
                shards.len()
            ));
        }
    }
    listing.notes.extend(notes);
    Ok(())
}

/// Sorts RecordIO shards by number. In byte order, 100000 would come before 99999.
pub(super) fn sort(listing: &mut Listing) {
    fn prefix(file: &Input) -> Option<&str> {
        ShardName::parse(file).map(|shard| shard.prefix)
    }
    for root in listing.roots.iter_mut().filter(|root| root.is_container()) {
        for run in root.files.chunk_by_mut(|a, b| prefix(a) == prefix(b)) {
            run.sort_by_key(|file| ShardName::parse(file).map(|shard| shard.number));
        }
        let sets = BTreeSet::from_iter(root.files.iter().filter_map(prefix));
        if sets.len() > 1 {
            let split = root.split.as_deref().unwrap_or(TRAIN);
            let sets = join_truncated(sets.iter().map(quote_excerpt));
            listing.notes.push(format!("the split {split} joins several sets of shards: {sets}"));
        }
    }
}
