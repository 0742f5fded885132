//! Plan, count, merge and encode, one after the other.

use std::fs;
use std::path::Path;

use shardc_reader::format::folder::PIECES;
use shardc_reader::format::manifest::{self, Manifest};

use super::count::Chore;
use super::crew::Crew;
use super::earlier::Checkpoint;
use super::encode::{self, Delivery, WriteTask};
use super::ledger::Ledger;
use super::plan::Piece;
use super::stint::{JournalEntry, ScannedPiece, WrittenPiece};
use super::{Context, Fingerprinter, REVISION, VERSION, merge, rejected, tables};
use crate::Result;
use crate::error::IoContext;
use crate::input::PassedOver;
use crate::shelf::{Place, Shelf};
use crate::write::{self, Schema, ShardWriter};

/// A piece with more rejected records is read again by a later build, to keep the journal small.
const MAX_RECORDED_REJECTIONS: u64 = 10_000;

pub(super) struct Compiled {
    pub manifest: Manifest,
    pub passed_over: PassedOver,
    /// The pieces that were not read.
    pub reused: usize,
}

/// Writes the shards and tables into `folder`.
pub(super) fn compile(
    context: &Context,
    identity: &Fingerprinter,
    crew: &dyn Crew,
    (pieces, mut earlier): (Vec<Piece>, Checkpoint),
    folder: &Path,
    notes: &mut Vec<String>,
) -> Result<Compiled> {
    let chore = |piece: Piece| Chore { checkpoint: earlier.scanned.remove(&piece.key), piece };
    let chores = Vec::from_iter(pieces.into_iter().map(chore));
    let mut harvest = crew.scan(&chores)?;
    let (entries, are_earlier): (Vec<_>, Vec<_>) = harvest.entries.drain(..).unzip();
    let ledger = Ledger::new(context, chores.iter().map(|chore| &chore.piece), entries.iter())?;
    notes.extend(ledger.notes(context));
    let (vocabularies, codebook) = merge::merge(context, crew, &ledger, harvest, notes)?;

    let data_fingerprint = identity.data_fingerprint(context, &ledger.digests);
    let fingerprint = identity.fingerprint(&data_fingerprint);
    let pieces = chores.into_iter().map(|chore| chore.piece);
    let mut orders = encode::write_tasks(context, pieces, &ledger, &codebook, &fingerprint);
    orders.iter_mut().for_each(|order| order.checkpoint = earlier.written.remove(&order.key));
    let (deliveries, tables) = std::thread::scope(|scope| {
        let tables = scope.spawn(|| tables::write(context, &ledger, vocabularies, folder));
        let deliveries = crew.write(&codebook, &orders);
        (deliveries, tables.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
    });
    let (deliveries, tables, schema) =
        (deliveries?, tables?, codebook.shard_schema(context).schema);
    context.meter.check_cancelled()?;

    let (splits, encoded) = gather(context, &ledger, &orders, &deliveries, &schema, folder)?;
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
        detected: ledger.input_notes.detected,
        columns: schema.columns().to_vec(),
        splits,
        tables,
        is_altered: false,
    };
    manifest.columns = shardc_reader::describe_lists(folder, &manifest)?;
    super::ragged_labels::check(folder, &manifest)?;
    manifest.update_required_features();
    let reused = deliveries.iter().zip(are_earlier).filter(|(made, is)| *is && !made.was_rescanned);
    Ok(Compiled { manifest, reused: reused.count(), passed_over: ledger.input_notes.passed_over })
}

/// Moves the shards from their stints into `folder`, and gives each split at least one. Returns the
/// splits, and each order's entry with the new paths.
fn gather(
    context: &Context,
    ledger: &Ledger,
    orders: &[WriteTask],
    deliveries: &[Delivery],
    schema: &Schema,
    folder: &Path,
) -> Result<(Vec<manifest::Split>, Vec<WrittenPiece>)> {
    let (mut splits, mut all) = (Vec::new(), Vec::new());
    for (name, &counts) in context.splits.iter().zip(&ledger.counts) {
        write::make_folder(&folder.join(name))?;
        splits.push(manifest::Split { name: name.into(), counts, shards: Vec::new() });
    }
    for (order, Delivery { entry, .. }) in orders.iter().zip(deliveries) {
        let mut encoded = WrittenPiece::load(entry)?;
        for (&(split, _), (file, tokens)) in order.shards.iter().zip(&mut encoded.shards) {
            let (split, old) = (&mut splits[split], entry.folder().join(&file.path));
            file.path = write::shard_path(&split.name, split.shards.len());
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
        let path = write::shard_path(&split.name, 0);
        split.shards.push(ShardWriter::create(folder, &path, schema)?.finish()?);
    }
    Ok((splits, all))
}

/// Leaves a journal in the dataset, by which a later build can take over its shards.
fn record(
    context: &Context,
    orders: &[WriteTask],
    counted: &[Place],
    encoded: Vec<WrittenPiece>,
    folder: &Path,
) -> Result<()> {
    let journal = Shelf::create(folder.join(PIECES))?;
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
