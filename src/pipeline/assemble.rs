//! The assemble step: gathers the pieces' shards into a dataset folder, and makes its manifest.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use shardc_reader::format::folder::PIECES;
use shardc_reader::format::manifest::{self, Manifest};

use super::attempt::WrittenPiece;
use super::{Staging, output, ragged_labels};
use crate::error::{IoContext, Result};
use crate::parquet::{Schema, ShardWriter, shard_path};
use crate::pipeline::write::{WriteOutput, WriteTask, write_journal};
use crate::pipeline::write_plan::WritePlan;
use crate::pipeline::{Context, Totals};
use crate::revision::{REVISION, VERSION};
use crate::storage::dataset::{self, DiskCache};
use crate::storage::paths::resolve;
use crate::storage::work;
use crate::storage::work::create_folder;

/// The folders that a build fills.
pub(super) struct Folders {
    /// The folder that will become the output.
    pub dataset: PathBuf,
    /// The folder of the compiled rows. With `--view` it is temporary, and otherwise `dataset`.
    pub rows: PathBuf,
    /// A local folder for the shards that `--view` fetches from `rows`.
    cache: PathBuf,
}

impl Folders {
    pub fn create(context: &Context, staging: &mut Staging) -> Result<Self> {
        let dataset = staging.create_dataset_folder()?;
        let has_view = context.config.view.is_some();
        let rows = if has_view { context.job.scratch.join("rows") } else { dataset.clone() };
        create_folder(&rows)?;
        Ok(Self { dataset, rows, cache: staging.local_scratch().join("cache") })
    }
}

/// Moves the `written` shards into `folder`, which already has the `tables`. Returns the manifest.
pub(super) fn dataset(
    context: &Context,
    totals: &Totals,
    write_plan: &WritePlan,
    tasks: &[WriteTask],
    written: &[WriteOutput],
    tables: BTreeMap<String, manifest::Table>,
    folder: &Path,
) -> Result<Manifest> {
    context.progress.check_cancelled()?;
    let schema = write_plan.shard_schema(context).schema;
    let (splits, pieces) = move_shards(context, totals, tasks, written, &schema, folder)?;
    if tasks.len() > 1 && !context.has_counted_vocab() && context.claim.is_none() {
        write_journal(context, tasks.iter().zip(pieces), &folder.join(PIECES))?;
    }
    let mut manifest = Manifest {
        format: manifest::FORMAT.into(),
        format_version: manifest::FORMAT_VERSION,
        order_version: manifest::REQUIRED_ORDER_VERSION,
        builder_version: VERSION.into(),
        builder_revision: REVISION,
        required_features: Vec::new(),
        kind: context.fingerprinter.kind.into(),
        fingerprint: totals.fingerprint.clone(),
        data_fingerprint: totals.data_fingerprint.clone(),
        options: context.fingerprinter.options.clone(),
        view: None,
        filter: None,
        restores_export: context.description.restores_export,
        archive_folder: context.description.archive_folder.map(String::from),
        detected: totals.input_notes.detected.clone(),
        columns: schema.columns().to_vec(),
        splits,
        tables,
        is_altered: false,
    };
    let source = dataset::source(folder)?;
    manifest.columns = shardc_reader::describe_lists(&source, &manifest)?;
    ragged_labels::check(&source, &manifest)?;
    manifest.update_required_features();
    Ok(manifest)
}

/// With `--view`, exports that view of the rows into the dataset folder. Returns the manifest of
/// that folder.
pub(super) fn export_view(
    context: &Context,
    manifest: Manifest,
    folders: &Folders,
    notes: &mut Vec<String>,
) -> Result<Manifest> {
    let Some(export) = context.export_job() else { return Ok(manifest) };
    output::write_metadata(&folders.rows, &manifest, &[])?;
    // The path to any archives is relative to the output, which may not exist yet.
    let root = context.job.output.join(manifest.archive_folder.unwrap_or_default());
    let root = resolve(&root).io_context("find", &root)?;
    let cache = DiskCache::new(folders.cache.clone(), DiskCache::DEFAULT_LIMIT);
    let rows = dataset::open_with(&folders.rows, Some(&root), Some(cache))?;
    export.write(&rows, context.threads, context.progress, &folders.dataset, notes)
}

/// Moves the shards from their attempt folders into `folder`, and gives each split at least one.
/// Returns the splits, and each task's journal entry with the new paths.
fn move_shards(
    context: &Context,
    totals: &Totals,
    tasks: &[WriteTask],
    written: &[WriteOutput],
    schema: &Schema,
    folder: &Path,
) -> Result<(Vec<manifest::Split>, Vec<WrittenPiece>)> {
    let mut splits = Vec::new();
    for (name, &counts) in context.splits.iter().zip(&totals.counts) {
        create_folder(&folder.join(name))?;
        splits.push(manifest::Split { name: name.into(), counts, shards: Vec::new() });
    }
    let mut pieces = Vec::new();
    for (task, WriteOutput { entry, .. }) in tasks.iter().zip(written) {
        let mut piece = WrittenPiece::load(entry)?;
        let places = task.shards.iter().zip(&task.paths);
        for ((&(split, _), path), (file, tokens)) in places.zip(&mut piece.shards) {
            let split = &mut splits[split];
            let old = entry.folder().join(std::mem::replace(&mut file.path, path.clone()));
            if !context.uploads_shards() {
                // A checkpoint keeps its link to the shard, in case a later step fails.
                work::move_file(&old, &folder.join(path), context.keeps_checkpoint())
                    .io_context("find the build's output", &old)?;
            }
            split.counts += *tokens;
            split.shards.push(file.clone());
        }
        pieces.push(piece);
    }
    for split in splits.iter_mut().filter(|split| split.shards.is_empty()) {
        let path = shard_path(&split.name, 0);
        split.shards.push(ShardWriter::create(folder, &path, schema)?.finish()?);
    }
    Ok((splits, pieces))
}
