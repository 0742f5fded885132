//! Records finished pieces beside their shards, so that a later build need not read them again.

use std::path::Path;

use super::WriteTask;
use crate::error::Result;
use crate::pipeline::attempt::{JOURNAL, JournalEntry, ScannedPiece, WrittenPiece};
use crate::pipeline::checkpoint::create_folder_in_bucket;
use crate::pipeline::context::Context;
use crate::pipeline::rejected;
use crate::storage::log::LogWriter;
use crate::storage::work;

/// A piece with more rejected records is read again by a later build, to keep the journal small.
const MAX_RECORDED_REJECTIONS: u64 = 10_000;

/// Writes a journal of `pieces` to `path`. It does not refer to their spilled rows.
pub(in crate::pipeline) fn write_journal<'a>(
    context: &Context,
    pieces: impl Iterator<Item = (&'a WriteTask, WrittenPiece)>,
    path: &Path,
) -> Result<()> {
    let journal = LogWriter::create(path.into())?;
    for (WriteTask { piece, scanned: entry, .. }, written) in pieces {
        let version_tags = piece.version_tags(context);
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

/// Records an uploaded piece in the bucket, for a build that goes on without this machine's files.
pub(super) fn record_in_bucket(
    context: &Context,
    task: &WriteTask,
    written: WrittenPiece,
) -> Result<()> {
    let folder = create_folder_in_bucket(&context.job.output)?;
    write_journal(context, [(task, written)].into_iter(), &folder.join(JOURNAL))
        .and_then(|()| work::publish(&folder, JOURNAL))
        .inspect_err(|_| work::forget(&folder))
}
