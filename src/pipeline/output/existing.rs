//! Checks whether whatever is at the output path may be replaced.

use std::collections::HashSet;
use std::path::Path;

use shardc_reader::format::folder::{PIECES, STAMP};
use shardc_reader::format::manifest::{self, Manifest};

use crate::error::{Error, IoContext, Result};
use crate::parquet::{INPUTS, TOKENIZER, is_written_by_shardc, table_path};
use crate::pipeline::card;
use crate::storage::{self, FileKind};

/// Returns true if `output` holds a dataset and nothing else, and false if it is vacant. Fails
/// otherwise.
pub(crate) fn is_occupied(output: &Path, given: &Path) -> Result<bool> {
    let refuse = |cause: &str| {
        let remedy = "Choose a new or empty folder for -o, or empty this one";
        Error::output(given, format!("{cause}, so shardc will not replace it. {remedy}"))
    };
    if storage::url::is_url(output) {
        return super::claim::is_occupied(output);
    } else if storage::is_file(output) {
        return Err(refuse("it is a file"));
    } else if storage::is_vacant(output).io_context("list", given)? {
        return Ok(false);
    }
    let manifest = match Manifest::read(output) {
        Ok(manifest) => Some(manifest),
        Err(shardc_reader::Error::NotADataset { .. }) => {
            return Err(refuse("it is neither empty nor a shardc dataset"));
        }
        Err(shardc_reader::Error::Damaged { .. }) => None,
        Err(error) => return Err(error.into()),
    };
    if manifest.is_none() && !is_written_by_shardc(&output.join(table_path(INPUTS))) {
        return Err(refuse("its manifest.json is damaged or was written by another program"));
    }
    // Without a usable list of files in the manifest, each file must be recognisable as shardc's.
    let is_damaged = manifest.as_ref().is_none_or(|manifest| {
        manifest.is_altered && !manifest.paths().all(|path| storage::exists(&output.join(path)))
    });
    let files = manifest.iter().flat_map(Manifest::paths);
    let files = files.chain([manifest::FILE_NAME, card::FILE_NAME, STAMP, PIECES]);
    let files = files.chain(is_damaged.then_some(TOKENIZER));
    let ours: HashSet<&Path> = files.flat_map(|file| Path::new(file).ancestors()).collect();
    for entry in storage::list_tree(output) {
        let (path, info) = entry.io_context("list", given)?;
        let relative = path.strip_prefix(output).unwrap_or(&path);
        let is_ours = ours.contains(relative)
            || is_damaged && (info.kind == FileKind::Folder || is_written_by_shardc(&path));
        // Finder leaves this file in every folder that it shows.
        if !is_ours && !path.ends_with(".DS_Store") {
            let name = relative.display();
            return Err(refuse(&format!("it contains {name}, which is not part of the dataset")));
        }
    }
    Ok(true)
}
