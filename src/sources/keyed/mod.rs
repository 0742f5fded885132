//! Finds the records of Kaldi's and CNTK's files, each by its key. Lattices and speech are read
//! through the [`Catalog`] of those records.

mod archives;
mod catalog;
mod entries;
mod file_type;
mod key_index;
mod lists;
mod locate;
mod measure;
mod numbering;
mod reader;

pub(super) use catalog::{Catalog, Duplicates};
pub(super) use entries::{Entries, InputFormat, Record, name_in_errors};
pub(crate) use key_index::key_table;
pub(super) use lists::add_listed_files;
pub(super) use measure::prefetch_bytes;
pub(super) use reader::{ArchivePosition, ArchiveReader};
