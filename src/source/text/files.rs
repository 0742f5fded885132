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
    let is_data = |file: &Input| has_fields(file, options) && !is_companion(file);
    for root in
        listing.roots.iter_mut().filter(|root| !root.is_file() && root.files.iter().any(is_data))
    {
        // Beside class folders, such a file would be no document either.
        let is_loose =
            |file: &Input| !has_fields(file, options) && !root.path_of(file).contains('/');
        let is_about = |file: &Input| is_companion(file) || kind == Kind::Labels && is_loose(file);
        let is_about = Vec::from_iter(root.files.iter().map(is_about));
        let mut is_about = is_about.into_iter();
        for file in root.files.extract_if(.., |_| is_about.next() == Some(true)) {
            listing.passed_over.add(&file.origin, "it is about the data");
        }
    }
    if kind == Kind::Labels {
        listing = labels::arrange(listing, options)?;
    }
    let note = doubt_about_splits(&listing, options);
    listing.notes.extend(note);
    Ok(listing)
}

/// Files of records for training and for testing, by their names or folders, may all go to `train`.
fn doubt_about_splits(listing: &Listing, options: &Options) -> Option<String> {
    let roots = listing.roots.iter().filter(|root| root.split == TRAIN);
    let files = roots.flat_map(|root| root.files.iter().map(move |file| (root, file)));
    let files = files.filter(|(_, file)| file.origin.class.is_none() && has_fields(file, options));
    let mut named = files.filter_map(|(root, file)| {
        let folders = root.path_of(file).rsplit('/').skip(1);
        Some((
            &file.origin,
            stem(file).split(['-', '_']).take(1).chain(folders).find_map(split_named)?,
        ))
    });
    named.clone().find(|&(_, split)| split == TRAIN)?;
    let (file, split) = named.find(|&(_, split)| split != TRAIN)?;
    Some(format!("{file} goes to the split train. To keep it apart, write --split {split}={file}"))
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
