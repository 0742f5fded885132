//! Recognises the token files of other trainers among the inputs of `compile table`.

use std::collections::HashSet;

use super::names::extension;
use crate::error::{Error, IoContext, Result};
use crate::formats::ColumnarFormat;
use crate::input::{FileTracker, Input, Listing};
use crate::options::{Format, InputConfig};
use crate::storage;

/// Returns whether the inputs are token files: `--format` says so, or there is a `.bin` or `.idx`
/// file and no table.
pub(crate) fn are_token_files<'a>(
    files: impl Iterator<Item = &'a Input> + Clone,
    config: &InputConfig,
) -> Result<bool> {
    if let Some(format) = config.format {
        return Ok(format.holds_tokens());
    } else if !files.clone().any(|file| ["bin", "idx"].contains(&&extension(file)[..])) {
        return Ok(false);
    }
    for file in files.filter(|file| file.listed.error.is_none()) {
        let is_named_so = file.origin.format_from_extension() == Some(Format::Parquet);
        if is_named_so || ColumnarFormat::detect(file)?.is_some() {
            return Ok(false);
        }
    }
    Ok(true)
}

/// Leaves only the files of ids in the listing. Megatron's `.idx` file stands for its `.bin` file.
pub(super) fn select(listing: &mut Listing, tracker: &FileTracker) -> Result<()> {
    let paths = listing.files().filter(|file| extension(file) == "bin");
    let listed: HashSet<_> = paths.map(|file| file.origin.display_name.clone()).collect();
    for root in &mut listing.roots {
        let mut files = Vec::new();
        for file in std::mem::take(&mut root.files) {
            match &extension(&file)[..] {
                "idx" if file.is_copy() => return Err(packed_error(&file)),
                "idx" if listed.contains(&as_bin(&file.origin.display_name)) => {}
                "idx" => files.push(ids_of(file, tracker)?),
                other if other == "bin" || file.is_explicit => files.push(file),
                _ => listing.skipped_files.add(&file.origin, "not a .bin file"),
            }
        }
        root.files = files;
    }
    listing.roots.retain(|root| !root.files.is_empty());
    if listing.roots.is_empty() {
        let message = "the input contains no .bin file. Check the path, or name the files";
        return Err(Error::input(&listing.arguments[0].text, message));
    }
    Ok(())
}

fn as_bin(index_name: &str) -> String {
    format!("{}.bin", index_name.rsplit_once('.').map_or(index_name, |(stem, _)| stem))
}

/// Returns the `.bin` file that belongs to an `index`, to be listed in its place.
fn ids_of(index: Input, tracker: &FileTracker) -> Result<Input> {
    let path = index.path.with_extension("bin");
    tracker.track(&path);
    let found = storage::stat(&path).io_context("read the ids that the index describes", &path)?;
    let mut file = Input { path, size: found.size, version: found.version, ..index };
    file.origin.name = as_bin(&file.origin.name);
    file.origin.display_name = as_bin(&file.origin.display_name);
    file.listed.file_id = found.version.file_id();
    Ok(file)
}

fn packed_error(index: &Input) -> Error {
    let message = "Megatron's files cannot be read from an archive or while compressed. Unpack the \
         .idx and .bin files into one folder";
    Error::input(&index.origin, message)
}
