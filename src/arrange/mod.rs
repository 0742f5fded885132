//! Decides which files a build reads, and assigns each its split and its class. The rules are the
//! same for every kind of source, and for folders, globs, archives and lists of files.

mod archives;
mod class_folders;
mod data_files;
mod datasets;
mod duplicates;
mod engine_output;
mod explicit_splits;
mod names;
mod numbered_shards;
mod saved_datasets;
mod split_rule;
mod token_files;

use crate::decode::Spooler;
use crate::error::Result;
use crate::formats::InputReader;
use crate::input::{Convention, FileTracker, Listing};

pub(crate) use token_files::are_token_files;

/// Narrows a listing of all files that the arguments match to the inputs of a build, and gives each
/// its split and its class.
pub(crate) fn arrange(
    listing: &mut Listing,
    reader: &InputReader,
    spooler: Spooler,
    tracker: &FileTracker,
) -> Result<()> {
    let config = &reader.config;
    let convention = reader.convention;
    if convention == Convention::Tables {
        datasets::split_datasets(listing)?;
    }
    archives::expand(convention, listing, spooler)?;
    listing.merge_file_roots();
    engine_output::check(listing, tracker)?;
    saved_datasets::select(listing, config, tracker)?;
    if convention == Convention::Tables && are_token_files(listing.files(), config)? {
        token_files::select(listing, tracker)?;
    } else {
        data_files::select(convention, listing, config, &reader.unpacker.filter)?;
    }
    duplicates::check(listing, config, &reader.unpacker)?;
    numbered_shards::check(convention, listing, config)?;
    explicit_splits::assign(listing)?;
    if convention == Convention::ClassFolders {
        class_folders::assign(listing, config, reader)?;
    }
    split_rule::assign(convention, listing, config)?;
    match convention {
        Convention::Corpus | Convention::ClassFolders if config.include.is_empty() => {
            data_files::check_scripts(listing)?
        }
        Convention::Lattices | Convention::Speech => data_files::check_kaldi_statistics(listing)?,
        Convention::RecordIo => numbered_shards::sort(listing),
        Convention::Tables => listing.datasets = datasets::check_shards(listing, tracker)?,
        _ => {}
    }
    Ok(())
}
