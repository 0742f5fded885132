//! What a dataset inherits from the one that it is exported or filtered from.

use std::path::Path;

use shardc_reader::format::lattice::KEYS;
use shardc_reader::format::manifest::{self, Manifest, REMOVED};
use shardc_reader::{Dataset, Part};

use crate::error::Result;
use crate::revision::{REVISION, VERSION};
use crate::storage::work::write_file;

/// Copies the tokenizer and the tables of `source` into the dataset at `folder`, and returns the
/// manifest to start from. Tables that hold the row numbers of `source` are left out.
pub(crate) fn inherit(source: &Dataset, folder: &Path) -> Result<Manifest> {
    let mut new = source.manifest().clone();
    new.builder_version = VERSION.into();
    new.builder_revision = REVISION;
    new.tables.remove(KEYS);
    if new.filter.take().is_some() {
        new.tables.remove(REMOVED);
    }
    for manifest::Table { file, columns, .. } in new.tables.values() {
        let table = source.source().shard(file, columns, &Part::Whole)?;
        table.check(file, columns)?;
        write_file(&folder.join(&file.path), table.bytes())?;
    }
    if let Some(tokenizer) = new.tokenizer() {
        let text = source.source().tokenizer(tokenizer)?;
        write_file(&folder.join(&tokenizer.path), text.as_bytes())?;
    }
    Ok(new)
}
