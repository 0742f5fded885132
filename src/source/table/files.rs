//! Which files of a folder are the table.

use super::datasets::{by_split, check_shards};
use crate::input::{Input, Listing, Root};
use crate::source::{Setting, columnar, engines};
use crate::{Error, Format, Result};

pub(in crate::source) fn arrange(mut listing: Listing, setting: Setting) -> Result<Listing> {
    let mut roots = Vec::new();
    for root in std::mem::take(&mut listing.roots) {
        roots.extend(by_split(root)?);
    }
    listing.roots = roots;
    listing.unpack(setting.unpacker, setting.scratch, setting.loading)?;
    for root in listing.roots.iter_mut().filter(|root| !root.is_file()) {
        engines::sift(root, &mut listing.passed_over)?;
        let mut kept = Vec::new();
        for file in std::mem::take(&mut root.files) {
            match why_not(root, &file)? {
                Some(why) => listing.passed_over.add(&file.origin, why),
                None => kept.push(file),
            }
        }
        if kept.is_empty() {
            let message = "it holds no Parquet or Arrow file. Check the path";
            return Err(Error::input(&root.shown, message));
        }
        root.files = kept;
    }
    listing.datasets = check_shards(&listing, setting.watch)?;
    Ok(listing)
}

/// Why a file that was found in a folder is no part of the table.
fn why_not(root: &Root, file: &Input) -> Result<Option<&'static str>> {
    let path = root.path_of(file);
    if path.ends_with("tables/inputs.parquet") {
        let message = "it holds a dataset. Give that one's own folder, unpacked if need be";
        return Err(Error::input(&root.shown, message));
    }
    let is_named_so = file.origin.named_format() == Some(Format::Parquet);
    Ok(match path.split('/').any(|part| part.starts_with('_') && !part.contains('=')) {
        true => Some("its name starts with _"),
        // One that is named as a table and is none is damaged, which reading it will say.
        false if is_named_so || columnar::Format::of(file)?.is_some() => None,
        false => Some("neither Parquet nor Arrow"),
    })
}
