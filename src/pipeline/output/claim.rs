//! Lets builds share an output in a bucket, which has no locks and cannot swap folders.
//!
//! The first build claims the output by creating its stamp, with a hash of all that determines the
//! dataset. Builds with that claim write the same bytes, so they may run at once. Any other is
//! refused.

use std::collections::HashMap;
use std::io::ErrorKind;
use std::path::Path;

use shardc_reader::format::folder::STAMP;
use shardc_reader::format::manifest::{self, Manifest};

use crate::error::{Error, IoContext, Result};
use crate::pipeline::Stamp;
use crate::storage::bucket::{self, WORK};
use crate::storage::dataset::read_manifest;
use crate::storage::work;

/// Returns the size of each object in `output` that is not a work file.
pub(super) fn list(output: &Path) -> Result<HashMap<String, u64>> {
    let objects = bucket::list_objects(output).io_context("list", output)?;
    Ok(objects.into_iter().filter(|(name, _)| !Path::new(name).starts_with(WORK)).collect())
}

/// Returns true if `output` holds a dataset, and false if it is empty or unfinished. Fails if it
/// holds anything else.
pub(super) fn is_occupied(output: &Path) -> Result<bool> {
    let refuse = |cause: &str| {
        Err(Error::output(output, format!("{cause}. Choose a new or empty prefix for -o")))
    };
    let objects = list(output)?;
    let has_manifest = objects.contains_key(manifest::FILE_NAME);
    let is_foreign = || {
        !has_manifest
            || matches!(read_manifest(output), Err(shardc_reader::Error::NotADataset { .. }))
    };
    match objects.keys().min() {
        Some(name) if !objects.contains_key(STAMP) && is_foreign() => {
            refuse(&format!("it is neither empty nor a shardc dataset, as it has {name:?}"))
        }
        // Some stores answer for a folder as for an empty object.
        None if bucket::object_size(output).is_ok_and(|size| size > 0) => {
            refuse("there is an object with this name")
        }
        _ => Ok(has_manifest),
    }
}

/// Claims `output`, unless it has this claim already. Fails if it has another.
pub(super) fn take(output: &Path, is_occupied: bool, claim: &str) -> Result<()> {
    const OTHER: &str = "other inputs, other options or another version of shardc";
    let path = output.join(STAMP);
    let own = serde_json::to_vec(&Stamp::claimed(claim)).io_context("write", &path)?;
    // Another build may create or withdraw its claim between any two requests.
    for _ in 0..5 {
        let found = match bucket::read(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound && !is_occupied => {
                match bucket::write(&path, &own, false) {
                    Err(error) if error.kind() == ErrorKind::AlreadyExists => continue,
                    created => return created.io_context("write", &path),
                }
            }
            Err(error) if error.kind() == ErrorKind::NotFound => break,
            found => found.io_context("read", &path)?,
        };
        if serde_json::from_slice::<Stamp>(&found)
            .is_ok_and(|stamp| stamp.claim.as_deref() == Some(claim))
        {
            return Ok(());
        }
    }
    let cause = match is_occupied {
        true => format!("it holds a dataset from {OTHER}"),
        false => format!("a build with {OTHER} has begun to write here"),
    };
    let message = format!(
        "{cause}, and shardc never replaces what is in a bucket. Choose another -o, or delete \
         that build's files under {}/",
        output.display()
    );
    Err(Error::output(output, message))
}

/// Fails unless `output` still has this claim, or can be given it again. A build that failed may
/// have withdrawn it.
pub(in crate::pipeline) fn renew(output: &Path, claim: &str) -> Result<()> {
    take(output, false, claim)
}

/// Frees `output` for another build, unless it has a shard or another claim by now.
pub(super) fn withdraw(output: &Path, claim: &str) {
    let Ok(objects) = list(output) else { return };
    let is_table = |name: &&String| name.starts_with("tables/");
    if objects.keys().all(|name| name == STAMP || is_table(&name)) && renew(output, claim).is_ok() {
        objects.keys().filter(is_table).for_each(|name| work::discard_file(&output.join(name)));
        work::discard_file(&output.join(STAMP));
    }
}

/// Fails if a listing of `output` lacks a file of `manifest`, or has it with another size.
pub(in crate::pipeline) fn check_listed(output: &Path, manifest: &Manifest) -> Result<()> {
    let objects = list(output)?;
    let sizes =
        HashMap::<_, _>::from_iter(manifest.files().map(|(file, _)| (&file.path[..], file.bytes)));
    for path in manifest.paths() {
        let cause = match (objects.get(path), sizes.get(path)) {
            (None, _) => "the file is missing".into(),
            (Some(found), Some(size)) if found != size => {
                format!("it has {found} bytes, not {size}")
            }
            _ => continue,
        };
        return Err(shardc_reader::Error::damaged(&output.join(path), cause).into());
    }
    Ok(())
}
