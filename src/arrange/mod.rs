//! Decides which files a build reads, and assigns each its split and its class. The rules are the
//! same for every kind of source, and for folders, globs, archives and lists of files.

mod archives;
mod class_folders;
mod data_files;
mod duplicates;
mod engine_output;
mod explicit_splits;
mod names;
mod numbered_shards;
mod saved_datasets;
mod split_rule;

use crate::Result;
use crate::input::{InputSet, Listing};
use crate::options::{Kind, Options};
use crate::sources::{SetupContext, lattice, table};

impl Kind {
    /// Turns the listing of all files that the arguments match into the inputs of a build.
    /// `options` need not be resolved.
    pub(crate) fn arrange(
        self,
        mut listing: Listing,
        options: &Options,
        setup: SetupContext,
    ) -> Result<InputSet> {
        let input_reader = setup.input_reader;
        if self == Self::Table {
            table::split_datasets(&mut listing)?;
        }
        archives::expand(self, &mut listing, setup.spooler())?;
        listing.merge_file_roots();

        engine_output::check(&mut listing, setup.tracker)?;
        saved_datasets::select(&mut listing, options, setup.tracker)?;
        data_files::select(self, &mut listing, options, &input_reader.filter)?;
        duplicates::check(&mut listing, options, input_reader)?;
        numbered_shards::check(self, &mut listing, options)?;

        explicit_splits::claim_files(&mut listing)?;
        if self == Self::Labels {
            class_folders::assign(&mut listing, options, input_reader)?;
        }
        split_rule::assign(self, &mut listing, options)?;

        match self {
            Self::Lattice => {
                data_files::check_kaldi_statistics(&listing)?;
                lattice::add_listed_files(&mut listing, options, setup)?;
            }
            Self::Recordio => numbered_shards::sort(&mut listing),
            Self::Table => listing.datasets = table::check_shards(&listing, setup.tracker)?,
            _ => {}
        }
        let mut input_set = listing.finish(options)?;
        input_set.resolve_listed_members(setup.spooler())?;
        Ok(input_set)
    }
}
