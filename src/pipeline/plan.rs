//! The plan stage: divides the input into pieces that can be compiled independently.

use std::collections::HashMap;

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::cache::Fingerprinter;
use super::context::Context;
use crate::error::Result;
use crate::formats::Part;
use crate::input::Origin;
use crate::revision::BUILDER;
use crate::sources::{Description, InputRanges, ScanStats};
use crate::storage::log::to_bytes;

const READ_GROUP_BYTES: u64 = 2 << 20;
/// Opening a file takes about as long as compiling this much text.
const FILE_OPEN_COST: u64 = 1 << 10;

/// A run of small files, some ranges of a large one, or one large compressed file or archive.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Piece {
    /// A hash of everything that determines the piece's rows, except the bytes of its inputs.
    pub key: u128,
    pub split: usize,
    pub parts: Vec<Part>,
    /// Whether the piece is ranges of one file, whose rows depend only on those ranges and on what
    /// `key` covers. Such a piece can be reused even if the rest of the file has changed.
    pub is_self_contained: bool,
}

impl Piece {
    /// Returns the piece's size on disk, before unpacking.
    pub fn bytes(&self) -> u64 {
        self.parts.iter().map(|part| part.range.end - part.range.start).sum()
    }

    /// Returns the version tag of each part's input.
    pub fn version_tags(&self, context: &Context) -> Vec<Option<u64>> {
        self.parts.iter().map(|part| context.inputs[part.input].version.tag()).collect()
    }

    /// Groups the parts into read groups, which threads read in parallel.
    pub fn read_groups(&self) -> impl Iterator<Item = &[Part]> {
        let mut bytes = 0;
        self.parts.split_inclusive(move |part| {
            bytes += part.range.end - part.range.start + FILE_OPEN_COST;
            let is_full = bytes >= READ_GROUP_BYTES;
            if is_full {
                bytes = 0;
            }
            is_full
        })
    }
}

pub(super) fn hash_of(value: &impl Serialize) -> u128 {
    twox_hash::XxHash3_128::oneshot(&to_bytes(value))
}

/// Hashes the configuration that determines how every piece is read.
pub(super) fn config_hash(context: &Context) -> u128 {
    let Fingerprinter { kind, options } = context.fingerprinter;
    let Description { data_hash, reuse_key, .. } = &context.description;
    let schema = format!("{:?}", context.source.schema(&ScanStats::default()));
    hash_of(&(BUILDER, kind, options.to_string(), data_hash, reuse_key, schema))
}

/// Divides the inputs into pieces by size. Reads a large file only from each split point to the
/// next record boundary. A piece never depends on the files after it.
pub(super) fn plan(context: &Context) -> Result<Vec<Piece>> {
    let config_hash = config_hash(context);
    let size = context.config.shard_size;
    let mut pieces: Vec<Piece> = Vec::new();
    // The bytes left in the last piece, if it is a run of small files.
    let mut room = None;
    let mut formats = Vec::new();
    // In a bucket, each look at a file waits for a request.
    let ranges_of = |number| context.source.ranges(context.source_inputs(), number);
    let numbers = (0..context.inputs.len()).into_par_iter();
    let all_ranges: Vec<_> = context.threads.install(|| numbers.map(ranges_of).collect());
    for (number, (input, found)) in context.inputs.iter().zip(all_ranges).enumerate() {
        let InputRanges { ranges, format_key } = found?;
        formats.push(format_key);
        let bytes = ranges.last().map_or(0, |last| last.end);
        let mut parts = ranges.into_iter().map(|range| Part { input: number, range }).peekable();
        match (pieces.last_mut(), &mut room) {
            (Some(last), Some(room)) if last.split == input.split && bytes <= *room => {
                last.parts.extend(parts);
                *room -= bytes;
            }
            _ => {
                while let Some(first) = parts.next() {
                    let end = first.range.start + size;
                    let mut piece_parts = vec![first];
                    piece_parts.extend(std::iter::from_fn(|| {
                        parts.next_if(|part| part.range.start < end)
                    }));
                    pieces.push(Piece {
                        key: 0,
                        split: input.split,
                        parts: piece_parts,
                        is_self_contained: false,
                    });
                }
                room = size.checked_sub(bytes);
            }
        }
    }
    // Equal keys are numbered apart: a file may be given twice, and all pipes have the same name.
    let mut seen = HashMap::<_, u32>::new();
    for piece in &mut pieces {
        piece.is_self_contained = piece.parts.iter().all(|part| formats[part.input].is_some());
        let parts = Vec::from_iter(piece.parts.iter().map(|Part { input, range }| {
            let format = &formats[*input];
            let input = &context.inputs[*input];
            let Origin { class, has_success_marker, .. } = &input.origin;
            let size = (format.is_none() || range.end == input.size).then_some(input.size);
            (
                input.name_with_member(),
                class,
                has_success_marker,
                input.is_explicit,
                size,
                range,
                format,
            )
        }));
        let base_key = hash_of(&(config_hash, &context.splits[piece.split], parts));
        piece.key =
            hash_of(&(base_key, seen.entry(base_key).and_modify(|times| *times += 1).or_default()));
    }
    let parts = Vec::from_iter(pieces.iter().flat_map(|piece| &piece.parts));
    let check = || context.source.check_first_records(context.source_inputs(), &parts);
    context.threads.join(check, || context.source.prepare()).0?;
    Ok(pieces)
}
