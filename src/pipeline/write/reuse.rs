//! Reuses the shards that an earlier build wrote for a piece.

use std::fs::{self, File};
use std::hash::Hasher;
use std::io::{self, BufRead, BufReader};
use std::path::Path;

use shardc_reader::format::{folder, manifest};

use super::WriteTask;
use super::shards::file_name;
use crate::Result;
use crate::pipeline::attempt::{AttemptDir, JournalEntry, WrittenPiece};
use crate::pipeline::context::Context;
use crate::storage::log::{LogPosition, corrupt};

/// Links the task's old shards into the attempt folder, and returns their new journal entry.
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
        let old = checkpoint.folder().join(&file.path);
        file.path = format!("old-{}", file_name(number, shard));
        let new = attempt.folder.join(&file.path);
        if link_or_copy(&old, &new).and_then(|()| verify_checksum(&new, file)).is_err() {
            return Ok(None);
        }
    }
    attempt.journal.append(&JournalEntry::Written(written)).map(Some)
}

/// Hard-links `old` to `new`, or copies it if that fails. Dataset files are never modified, so two
/// datasets can share one.
fn link_or_copy(old: &Path, new: &Path) -> io::Result<()> {
    let old = old.canonicalize()?;
    let mut file = folder::open(&old)?;
    fs::hard_link(&old, new).or_else(|_| {
        let mut copy = File::create_new(new)?;
        io::copy(&mut file, &mut copy).and_then(|_| copy.sync_all())
    })
}

fn verify_checksum(path: &Path, file: &manifest::File) -> io::Result<()> {
    let mut reader = BufReader::with_capacity(1 << 18, File::open(path)?);
    let mut hasher = twox_hash::XxHash3_64::new();
    while let bytes @ [_, ..] = reader.fill_buf()? {
        hasher.write(bytes);
        let read = bytes.len();
        reader.consume(read);
    }
    if hasher.finish() == file.checksum.0 { Ok(()) } else { Err(corrupt()) }
}
