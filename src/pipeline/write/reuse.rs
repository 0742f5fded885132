//! Reuses the shards that an earlier build wrote for a piece.

use super::WriteTask;
use super::shards::file_name;
use crate::error::Result;
use crate::pipeline::attempt::{AttemptDir, JournalEntry, WrittenPiece};
use crate::pipeline::context::Context;
use crate::storage::log::LogPosition;
use crate::storage::{bucket, work};

/// Links the task's old shards into the attempt folder unless they are uploaded, and returns their new journal entry.
/// Returns `None` if there are none or one is damaged. `number` is the task's index.
pub(super) fn reuse_shards(
    context: &Context,
    attempt: &AttemptDir,
    number: usize,
    task: &WriteTask,
) -> Result<Option<LogPosition>> {
    let Some(checkpoint) = &task.checkpoint else { return Ok(None) };
    context.progress.advance(task.piece.bytes())?;
    let Ok(mut written) = WrittenPiece::load(checkpoint) else { return Ok(None) };
    for (shard, (file, _)) in written.shards.iter_mut().enumerate() {
        if context.uploads_shards() {
            // Whichever build uploaded an object of this name had the same claim.
            let size = bucket::object_size(&context.rows_dir.join(&file.path));
            if task.paths.get(shard) == Some(&file.path)
                && size.is_ok_and(|size| size == file.bytes)
            {
                continue;
            }
            return Ok(None);
        }
        let old = checkpoint.folder().join(&file.path);
        file.path = format!("old-{}", file_name(number, shard));
        let new = attempt.folder.join(&file.path);
        if work::link_or_copy(&old, &new)
            .and_then(|()| work::verify_start(&new, u64::MAX, file.checksum))
            .is_err()
        {
            return Ok(None);
        }
    }
    attempt.journal.append(&JournalEntry::Written(written)).map(Some)
}
