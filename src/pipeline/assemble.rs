//! Plan, count, merge and encode, one after the other.

use std::fs;
use std::path::Path;

use shardc_reader::format::folder::PIECES;
use shardc_reader::format::manifest::{self, Manifest};

use super::attempt::{JournalEntry, ScannedPiece, WrittenPiece};
use super::backend::Backend;
use super::cache::Fingerprinter;
use super::checkpoint::Checkpoint;
use super::context::Context;
use super::plan::Piece;
use super::scan::ScanTask;
use super::totals::Totals;
use super::write::{self, WriteOutput, WriteTask};
use super::{REVISION, VERSION, rejected, tables, vocabularies};
use crate::Result;
use crate::error::IoContext;
use crate::input::SkippedFiles;
use crate::parquet::{Schema, ShardWriter, make_folder, shard_path};
use crate::storage::log::{LogPosition, LogWriter};

/// A piece with more rejected records is read again by a later build, to keep the journal small.
const MAX_RECORDED_REJECTIONS: u64 = 10_000;

pub(super) struct Compiled {
    pub manifest: Manifest,
    pub skipped_files: SkippedFiles,
    /// The pieces that were not read.
    pub reused: usize,
}

/// Writes the shards and tables into `folder`.
pub(super) fn compile(
    context: &Context,
    identity: &Fingerprinter,
    backend: &dyn Backend,
    (pieces, mut earlier): (Vec<Piece>, Checkpoint),
    folder: &Path,
    notes: &mut Vec<String>,
) -> Result<Compiled> {
    let scan_task =
        |piece: Piece| ScanTask { checkpoint: earlier.scanned.remove(&piece.key), piece };
    let scan_tasks = Vec::from_iter(pieces.into_iter().map(scan_task));
    let mut scan_output = backend.scan(&scan_tasks)?;
    let (entries, are_earlier): (Vec<_>, Vec<_>) = scan_output.entries.drain(..).unzip();
    let totals =
        Totals::new(context, scan_tasks.iter().map(|scan_task| &scan_task.piece), entries.iter())?;
    notes.extend(totals.notes(context));
    let (vocabularies, write_plan) =
        vocabularies::merge(context, backend, &totals, scan_output, notes)?;

    let data_fingerprint = identity.data_fingerprint(context, &totals.digests);
    let fingerprint = identity.fingerprint(&data_fingerprint);
    let pieces = scan_tasks.into_iter().map(|scan_task| scan_task.piece);
    let mut orders = write::write_tasks(context, pieces, &totals, &write_plan, &fingerprint);
    orders.iter_mut().for_each(|order| order.checkpoint = earlier.written.remove(&order.key));
    let (write_outputs, tables) = std::thread::scope(|scope| {
        let tables = scope.spawn(|| tables::write(context, &totals, vocabularies, folder));
        let write_outputs = backend.write(&write_plan, &orders);
        (write_outputs, tables.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
    });
    let (write_outputs, tables, schema) =
        (write_outputs?, tables?, write_plan.shard_schema(context).schema);
    context.progress.check_cancelled()?;

    let (splits, encoded) = gather(context, &totals, &orders, &write_outputs, &schema, folder)?;
    if orders.len() > 1 && !context.has_counted_vocab() {
        record(context, &orders, &entries, encoded, folder)?;
    }
    let mut manifest = Manifest {
        format: manifest::FORMAT.into(),
        format_version: manifest::FORMAT_VERSION,
        order_version: manifest::REQUIRED_ORDER_VERSION,
        builder_version: VERSION.into(),
        builder_revision: REVISION,
        required_features: Vec::new(),
        kind: identity.kind.into(),
        fingerprint,
        data_fingerprint,
        options: identity.options.clone(),
        view: None,
        restores_export: context.source.restores_export(),
        archive_folder: context.source.archive_folder().map(String::from),
        detected: totals.input_notes.detected,
        columns: schema.columns().to_vec(),
        splits,
        tables,
        is_altered: false,
    };
    manifest.columns = shardc_reader::describe_lists(folder, &manifest)?;
    super::ragged_labels::check(folder, &manifest)?;
    manifest.update_required_features();
    let reused =
        write_outputs.iter().zip(are_earlier).filter(|(made, is)| *is && !made.was_rescanned);
    Ok(Compiled {
        manifest,
        reused: reused.count(),
        skipped_files: totals.input_notes.skipped_files,
    })
}

/// Moves the shards from their stints into `folder`, and gives each split at least one. Returns the
/// splits, and each order's entry with the new paths.
fn gather(
    context: &Context,
    totals: &Totals,
    orders: &[WriteTask],
    write_outputs: &[WriteOutput],
    schema: &Schema,
    folder: &Path,
) -> Result<(Vec<manifest::Split>, Vec<WrittenPiece>)> {
    let (mut splits, mut all) = (Vec::new(), Vec::new());
    for (name, &counts) in context.splits.iter().zip(&totals.counts) {
        make_folder(&folder.join(name))?;
        splits.push(manifest::Split { name: name.into(), counts, shards: Vec::new() });
    }
    for (order, WriteOutput { entry, .. }) in orders.iter().zip(write_outputs) {
        let mut encoded = WrittenPiece::load(entry)?;
        for (&(split, _), (file, tokens)) in order.shards.iter().zip(&mut encoded.shards) {
            let (split, old) = (&mut splits[split], entry.folder().join(&file.path));
            file.path = shard_path(&split.name, split.shards.len());
            let new = folder.join(&file.path);
            // A kept stint goes on holding the shard, in case a later step fails.
            if !context.keeps_checkpoint() || fs::hard_link(&old, &new).is_err() {
                fs::rename(&old, new).io_context("find what the build wrote", &old)?;
            }
            split.counts += *tokens;
            split.shards.push(file.clone());
        }
        all.push(encoded);
    }
    for split in splits.iter_mut().filter(|split| split.shards.is_empty()) {
        let path = shard_path(&split.name, 0);
        split.shards.push(ShardWriter::create(folder, &path, schema)?.finish()?);
    }
    Ok((splits, all))
}

/// Leaves a journal in the dataset, by which a later build can take over its shards.
fn record(
    context: &Context,
    orders: &[WriteTask],
    counted: &[LogPosition],
    encoded: Vec<WrittenPiece>,
    folder: &Path,
) -> Result<()> {
    let journal = LogWriter::create(folder.join(PIECES))?;
    for ((order, entry), encoded) in orders.iter().zip(counted).zip(encoded) {
        let version_tags = order.piece.version_tags(context);
        let mut counted =
            ScannedPiece { version_tags, layout_offset: None, ..ScannedPiece::load(entry)? };
        if counted.summary.counts.iter().map(|counts| counts.rejected).sum::<u64>()
            > MAX_RECORDED_REJECTIONS
        {
            continue;
        }
        rejected::copy(&mut counted.summary.rejected, entry, &journal)?;
        journal.append(&JournalEntry::Scanned(counted.into()))?;
        journal.append(&JournalEntry::Written(encoded))?;
    }
    Ok(())
}
