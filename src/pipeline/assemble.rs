//! The assemble step: gathers the pieces' shards into a dataset folder, and makes its manifest.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use shardc_reader::Dataset;
use shardc_reader::format::folder::PIECES;
use shardc_reader::format::manifest::{self, Manifest};

use super::attempt::{JournalEntry, ScannedPiece, WrittenPiece};
use super::{Staging, output, ragged_labels, rejected};
use crate::error::{IoContext, Result};
use crate::parquet::{Schema, ShardWriter, shard_path};
use crate::pipeline::write::{WriteOutput, WriteTask};
use crate::pipeline::write_plan::WritePlan;
use crate::pipeline::{Context, Totals};
use crate::revision::{REVISION, VERSION};
use crate::storage::log::LogWriter;
use crate::storage::paths::resolve;
use crate::storage::work;
use crate::storage::work::create_folder;

/// A piece with more rejected records is read again by a later build, to keep the journal small.
const MAX_RECORDED_REJECTIONS: u64 = 10_000;

/// The folders that a build fills.
pub(super) struct Folders {
    /// The folder that will become the output.
    pub dataset: PathBuf,
    /// The folder of the compiled rows. With `--view` it is temporary, and otherwise `dataset`.
    pub rows: PathBuf,
}

impl Folders {
    pub fn create(context: &Context, staging: &mut Staging) -> Result<Self> {
        let dataset = staging.create_dataset_folder()?;
        let has_view = context.config.view.is_some();
        let rows = if has_view { context.job.scratch.join("rows") } else { dataset.clone() };
        create_folder(&rows)?;
        Ok(Self { dataset, rows })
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
    if tasks.len() > 1 && !context.has_counted_vocab() {
        write_journal(context, totals, tasks, pieces, folder)?;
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
        restores_export: context.description.restores_export,
        archive_folder: context.description.archive_folder.map(String::from),
        detected: totals.input_notes.detected.clone(),
        columns: schema.columns().to_vec(),
        splits,
        tables,
        is_altered: false,
    };
    manifest.columns = shardc_reader::describe_lists(folder, &manifest)?;
    ragged_labels::check(folder, &manifest)?;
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
    let rows = Dataset::open_with_root(&folders.rows, root)?;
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
        for (&(split, _), (file, tokens)) in task.shards.iter().zip(&mut piece.shards) {
            let split = &mut splits[split];
            let old = entry.folder().join(&file.path);
            file.path = shard_path(&split.name, split.shards.len());
            let new = folder.join(&file.path);
            // A checkpoint keeps its link to the shard, in case a later step fails.
            work::move_file(&old, &new, context.keeps_checkpoint())
                .io_context("find the build's output", &old)?;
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

/// Writes a journal into the dataset, by which a later build can reuse its shards.
fn write_journal(
    context: &Context,
    totals: &Totals,
    tasks: &[WriteTask],
    pieces: Vec<WrittenPiece>,
    folder: &Path,
) -> Result<()> {
    let journal = LogWriter::create(folder.join(PIECES))?;
    for ((task, (entry, _)), written) in tasks.iter().zip(&totals.entries).zip(pieces) {
        let version_tags = task.piece.version_tags(context);
        let mut scanned =
            ScannedPiece { version_tags, layout_offset: None, ..ScannedPiece::load(entry)? };
        let rejections: u64 = scanned.summary.counts.iter().map(|counts| counts.rejected).sum();
        if rejections <= MAX_RECORDED_REJECTIONS {
            rejected::copy(&mut scanned.summary.rejected, entry, &journal)?;
            journal.append(&JournalEntry::Scanned(scanned.into()))?;
            journal.append(&JournalEntry::Written(written))?;
        }
    }
    Ok(())
}
