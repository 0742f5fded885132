//! Which files are read, and into which splits.

use super::labels::{self, split_named};
use crate::input::{Input, Listing};
use crate::options::TRAIN;
use crate::source::Setting;
use crate::{Format, Kind, Options, Result};

/// What stands beside the data in a dataset from a hub, or in what Spark wrote.
const COMPANIONS: [&str; 6] =
    ["readme", "license", "dataset_info", "dataset_infos", "dataset_dict", "_success"];

pub(in crate::source) fn arrange(
    kind: Kind,
    mut listing: Listing,
    options: &Options,
    Setting { unpacker, scratch, loading, .. }: Setting,
) -> Result<Listing> {
    if kind == Kind::Labels {
        listing.open_archives(unpacker, scratch, loading)?;
    }
    let has_fields = |file: &Input| has_fields(file, options);
    let is_data = |file: &Input| has_fields(file) && !is_companion(file);
    for root in
        listing.roots.iter_mut().filter(|root| !root.is_file() && root.files.iter().any(is_data))
    {
        for file in root.files.extract_if(.., |file| is_companion(file)) {
            listing.passed_over.add(&file.origin, "it is about the data");
        }
    }
    if kind == Kind::Labels {
        listing = labels::arrange(listing, options)?;
    }
    let in_train =
        listing.roots.iter().filter(|root| root.split == TRAIN).flat_map(|root| &root.files);
    let in_train = in_train.filter(|file| file.origin.class.is_none() && has_fields(file));
    let mut named = in_train
        .filter_map(|file| Some((file, split_named(stem(file).split(['-', '_']).next()?)?)));
    if named.clone().any(|(_, split)| split == TRAIN)
        && let Some((file, split)) = named.find(|&(_, split)| split != TRAIN)
    {
        let file = &file.origin;
        let note = format!(
            "{file} goes to the split train. To keep it apart, write --split {split}={file}"
        );
        listing.notes.push(note);
    }
    Ok(listing)
}

/// Whether its name or `--format` says that its records have fields.
pub(super) fn has_fields(file: &Input, options: &Options) -> bool {
    options
        .given_format()
        .or_else(|| file.origin.named_format())
        .is_some_and(|format| format != Format::Text)
}

fn stem(file: &Input) -> &str {
    file.origin.file_name().split('.').next().unwrap_or_default()
}

fn is_companion(file: &Input) -> bool {
    COMPANIONS.iter().any(|name| name.eq_ignore_ascii_case(stem(file)))
        || file.origin.file_name() == "state.json"
}
