//! Decides which files a build reads, and assigns each its split and its class. The rules are the
//! same for every kind of source, and for folders, globs, archives and lists of files.

mod archives;
mod class_folders;
mod copies;
mod data_files;
mod engines;
mod explicit_splits;
mod names;
mod numbered_shards;
mod saved_datasets;
mod split_rule;

use super::{Setting, lattice, table};
use crate::input::{Found, Listing};
use crate::{Kind, Options, Result};

impl Kind {
    /// Turns the listing of all files that the arguments match into the inputs of a build.
    /// `options` need not be resolved.
    pub(crate) fn arrange(
        self,
        mut listing: Listing,
        options: &Options,
        setting: Setting,
    ) -> Result<Found> {
        let unpacker = setting.unpacker;
        if self == Self::Table {
            table::split_datasets(&mut listing)?;
        }
        archives::expand(self, &mut listing, setting.spooler())?;
        listing.merge_file_roots();

        engines::check(&mut listing, setting.watch)?;
        saved_datasets::select(&mut listing, options, setting.watch)?;
        data_files::select(self, &mut listing, options, &unpacker.filter)?;
        copies::check(&mut listing, options, unpacker)?;
        numbered_shards::check(self, &mut listing, options)?;

        explicit_splits::claim_files(&mut listing)?;
        if self == Self::Labels {
            class_folders::assign(&mut listing, options, unpacker)?;
        }
        split_rule::assign(self, &mut listing, options)?;

        match self {
            Self::Lattice => {
                data_files::check_kaldi_statistics(&listing)?;
                lattice::add_listed_files(&mut listing, options, setting)?;
            }
            Self::Recordio => numbered_shards::sort(&mut listing),
            Self::Table => listing.datasets = table::check_shards(&listing, setting.watch)?,
            _ => {}
        }
        let mut found = listing.finish(options)?;
        found.resolve_listed_members(setting.spooler())?;
        Ok(found)
    }
}
