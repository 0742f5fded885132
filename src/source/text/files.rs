//! Which files are read, and into which splits.

use super::labels;
use crate::input::{Input, Listing};
use crate::source::{Setting, engines, splits};
use crate::{Kind, Options, Result};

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
    let is_data = |file: &Input| file.has_fields(options) && !is_companion(file);
    for root in listing.roots.iter_mut().filter(|root| !root.is_file() && !root.files.is_empty()) {
        engines::sift(root, &mut listing.passed_over)?;
        if !root.files.iter().any(is_data) {
            continue;
        }
        // Beside class folders, such a file would be no document either.
        let is_loose =
            |file: &Input| !file.has_fields(options) && !root.path_of(file).contains('/');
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
    let note = splits::doubt(&listing);
    listing.notes.extend(note);
    Ok(listing)
}

fn stem(file: &Input) -> &str {
    file.origin.file_name().split('.').next().unwrap_or_default()
}

fn is_companion(file: &Input) -> bool {
    COMPANIONS.iter().any(|name| name.eq_ignore_ascii_case(stem(file)))
        || file.origin.file_name() == "state.json"
}
