//! Finds the pieces that earlier builds of the same output finished.
//!
//! Their journals are in the folders left by interrupted builds, and in the dataset itself.

mod dirs;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::ops::Range;
use std::path::{Path, PathBuf};

use rayon::prelude::*;
use shardc_reader::format::folder::PIECES;
use shardc_reader::format::manifest::Manifest;

use super::attempt::{JournalEntry, WrittenPiece, find_journals};
use super::context::Context;
use super::plan::Piece;
use crate::error::Result;
use crate::formats::Part;
use crate::input::Digest;
use crate::pipeline::scan::ScanTask;
use crate::pipeline::{CacheCheck, CachedDataset, Staging};
use crate::progress::Stage;
use crate::storage::log::{LogPosition, LogReader, from_bytes};

pub(crate) use dirs::{CheckpointDirs, checkpoint_note, create_folder_in_bucket};

#[derive(Default)]
pub(super) struct Checkpoint {
    /// The scan entries whose input bytes are unchanged, by piece key.
    scanned: HashMap<u128, LogPosition>,
    /// The write entries, by task key.
    pub written: HashMap<u128, LogPosition>,
}

/// The entries of one journal that concern this build's pieces.
#[derive(Default)]
struct JournalIndex<'a> {
    /// The scan entries, by piece index.
    scanned: BTreeMap<usize, ScanEntry<'a>>,
    written: Vec<(u128, LogPosition)>,
}

struct ScanEntry<'a> {
    piece: &'a Piece,
    entry: LogPosition,
    /// For each part: its recorded digest, and whether its input may have changed since.
    parts: Vec<(Digest, bool)>,
}

impl Checkpoint {
    /// Finds the work that can be reused, and creates the folder for this build's attempts.
    pub fn open(
        context: &Context,
        pieces: &[Piece],
        staging: &mut Staging,
        cache: &CacheCheck,
    ) -> Result<(Self, PathBuf)> {
        if context.job.given.force {
            staging.checkpoints.discard();
        }
        let old = cache.cached.as_ref().and_then(CachedDataset::folder_and_manifest);
        let old = old.filter(|_| context.claim.is_none());
        let checkpoint = Self::find(context, pieces, &staging.checkpoints.previous, old)?;
        // A checkpoint has a cost, and a single piece of the usual size is quickly done again.
        let is_worth_keeping = pieces.len() > 1
            || pieces.iter().any(|piece| piece.bytes() > context.config.shard_size);
        Ok((checkpoint, staging.create_attempts_dir(is_worth_keeping, cache.invocation.args_hash)?))
    }

    /// Returns a scan task for each piece.
    pub fn scan_tasks(&self, pieces: &[Piece]) -> Vec<ScanTask> {
        let task = |piece: &Piece| ScanTask {
            piece: piece.clone(),
            checkpoint: self.scanned.get(&piece.key).cloned(),
        };
        pieces.iter().map(task).collect()
    }

    /// Searches the folders of interrupted builds and the `old` dataset for reusable work.
    fn find(
        context: &Context,
        pieces: &[Piece],
        checkpoint_dirs: &[PathBuf],
        old: Option<(&Path, &Manifest)>,
    ) -> Result<Self> {
        let keys = pieces.iter().enumerate().map(|(number, piece)| (piece.key, (number, piece)));
        let keys = keys.collect();
        let mut journals = Vec::new();
        if let Some((folder, manifest)) = old {
            let paths = HashSet::<&str>::from_iter(manifest.paths());
            let is_allowed = |path: &str| paths.contains(path);
            journals.push(JournalIndex::read(context, &folder.join(PIECES), &keys, is_allowed));
        }
        // An uploaded shard has its final name, which is checked when it is reused.
        let is_allowed = |path: &str| path.contains('/') == context.uploads_shards();
        for journal in checkpoint_dirs.iter().flat_map(|folder| find_journals(folder)) {
            journals.push(JournalIndex::read(context, &journal, &keys, is_allowed));
        }

        let touched =
            Vec::from_iter(journals.iter().map(|journal| journal.touched_inputs(context)));
        let digests = digest_inputs(context, touched.iter().flat_map(HashMap::keys))?;
        let ranges = journals.iter().flat_map(|journal| journal.scanned.values());
        let ranges = ranges
            .filter(|scan_entry| scan_entry.piece.is_self_contained && scan_entry.is_touched());
        let ranges = digest_ranges(context, ranges.flat_map(|scan_entry| &scan_entry.piece.parts))?;
        let mut checkpoint = Self::default();
        // The dataset's journal comes first. The first write entry wins, as the dataset's shards
        // are the most reliable. The last scan entry wins, as only the other journals have spilled
        // rows.
        for (JournalIndex { scanned, written }, touched) in journals.into_iter().zip(touched) {
            let is_same = |input| touched.get(&input).is_some_and(|old| *old == digests[&input]);
            for ScanEntry { piece, entry, parts } in scanned.into_values() {
                let is_unchanged =
                    |(part, (digest, is_touched)): (&Part, (Digest, bool))| match piece
                        .is_self_contained
                    {
                        _ if !is_touched => true,
                        true => ranges.get(&(part.input, part.range.clone())) == Some(&digest),
                        false => is_same(part.input),
                    };
                if piece.parts.iter().zip(parts).all(is_unchanged) {
                    checkpoint.scanned.insert(piece.key, entry);
                }
            }
            for (task_key, entry) in written {
                checkpoint.written.entry(task_key).or_insert(entry);
            }
        }

        Ok(checkpoint)
    }
}

/// Hashes each of `inputs` once.
fn digest_inputs<'a>(
    context: &Context,
    inputs: impl Iterator<Item = &'a usize>,
) -> Result<HashMap<usize, Digest>> {
    let inputs = HashSet::<usize>::from_iter(inputs.copied());
    let progress = context.progress;
    if !inputs.is_empty() {
        progress
            .start(Stage::Check, inputs.iter().map(|&number| context.inputs[number].size).sum());
    }
    let digest = |&number: &usize| Ok((number, context.digest(number)?));
    context.threads.install(|| inputs.par_iter().map(digest).collect())
}

/// Hashes each of `parts` once. The result is keyed by input and byte range.
fn digest_ranges<'a>(
    context: &Context,
    parts: impl Iterator<Item = &'a Part>,
) -> Result<HashMap<(usize, Range<u64>), Digest>> {
    let parts = HashSet::<_>::from_iter(parts.map(|part| (part.input, part.range.clone())));
    let progress = context.progress;
    if !parts.is_empty() {
        progress.start(Stage::Check, parts.iter().map(|(_, range)| range.end - range.start).sum());
    }
    let digest = |(input, range): (usize, Range<u64>)| {
        let digest = Digest::of_range(&context.inputs[input], &range, &|n| progress.advance(n))?;
        Ok(((input, range), digest))
    };
    context.threads.install(|| parts.into_par_iter().map(digest).collect())
}

impl ScanEntry<'_> {
    fn is_touched(&self) -> bool {
        self.parts.iter().any(|&(_, is_touched)| is_touched)
    }
}

impl<'a> JournalIndex<'a> {
    /// Reads the journal at `path`, or nothing if it is unreadable. `pieces` maps keys to indices
    /// and pieces. Ignores a write entry if a shard's path fails `is_allowed`.
    fn read(
        context: &Context,
        path: &Path,
        pieces: &HashMap<u128, (usize, &'a Piece)>,
        is_allowed: impl Fn(&str) -> bool,
    ) -> Self {
        let mut journal = Self::default();
        for (range, bytes) in LogReader::open(path).iter().flat_map(LogReader::items) {
            let entry = LogPosition { log: path.into(), offset: range.start };
            match from_bytes(&bytes, path) {
                Ok(JournalEntry::Scanned(scanned)) if scanned.summary.failure.is_none() => {
                    let Some(&(number, piece)) = pieces.get(&scanned.piece_key) else { continue };
                    let version_tags =
                        piece.version_tags(context).into_iter().zip(scanned.version_tags);
                    let touched = version_tags.map(|(new, old)| new.is_none() || new != old);
                    let parts = scanned.summary.digests.into_iter().zip(touched).collect();
                    journal.scanned.insert(number, ScanEntry { piece, entry, parts });
                }
                Ok(JournalEntry::Written(WrittenPiece { piece_key, task_key, shards }))
                    if pieces.contains_key(&piece_key)
                        && shards.iter().all(|(f, _)| is_allowed(&f.path)) =>
                {
                    journal.written.push((task_key, entry));
                }
                _ => {}
            }
        }
        journal
    }

    /// Returns the inputs that may have changed, with their recorded digests.
    ///
    /// Includes only inputs that the journal covers completely, and whose pieces are not
    /// [self-contained](Piece::is_self_contained).
    fn touched_inputs(&self, context: &Context) -> HashMap<usize, Digest> {
        let mut inputs = HashMap::<usize, Digest>::new();
        for ScanEntry { piece, parts, .. } in
            self.scanned.values().filter(|a| !a.piece.is_self_contained)
        {
            for (part, &(digest, _)) in piece.parts.iter().zip(parts).filter(|(_, part)| part.1) {
                inputs.entry(part.input).or_default().append(digest);
            }
        }
        inputs.retain(|&number, digest| digest.size == context.inputs[number].size);
        inputs
    }
}
