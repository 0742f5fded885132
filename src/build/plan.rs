//! Plan: cuts the input into pieces that can be compiled apart.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

use super::{BUILDER, Context, Identity};
use crate::Result;
use crate::input::{Origin, Part};
use crate::shelf::to_bytes;
use crate::source::Findings;

const LOT_BYTES: u64 = 2 << 20;
/// Opening a file takes about as long as compiling this much text.
const OPENING_BYTES: u64 = 1 << 10;

/// A run of small files, some ranges of a large one, or one large compressed file or archive.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Piece {
    /// A hash of all that shapes its rows, but for the bytes of its inputs.
    pub key: u128,
    pub split: usize,
    pub parts: Vec<Part>,
    /// Whether it is some ranges of one file, whose rows depend on no other bytes of that file than
    /// its key covers. It can then be used again although the rest of the file has changed.
    pub stands_alone: bool,
}

impl Piece {
    /// As they are stored.
    pub fn bytes(&self) -> u64 {
        self.parts.iter().map(|part| part.range.end - part.range.start).sum()
    }

    /// For each part, the mark of its input.
    pub fn marks(&self, context: &Context) -> Vec<Option<u64>> {
        self.parts.iter().map(|part| context.inputs[part.input].state.mark()).collect()
    }

    /// Its parts, in lots that threads read side by side.
    pub fn lots(&self) -> impl Iterator<Item = &[Part]> {
        let mut bytes = 0;
        self.parts.split_inclusive(move |part| {
            bytes += part.range.end - part.range.start + OPENING_BYTES;
            let is_full = bytes >= LOT_BYTES;
            if is_full {
                bytes = 0;
            }
            is_full
        })
    }
}

pub(super) fn key(value: &impl Serialize) -> u128 {
    twox_hash::XxHash3_128::oneshot(&to_bytes(value))
}

/// A hash of how any piece is read.
pub(super) fn manner(context: &Context, identity: &Identity) -> u128 {
    let (source, none) = (context.source, &Findings::default());
    let columns = format!("{:?}", (source.columns(none), source.foreign(none)));
    let options = identity.options.to_string();
    key(&(BUILDER, identity.kind, options, source.identity(), source.manner(), columns))
}

/// Goes by sizes, and reads only from each cut in a large file to the end of that record. A piece
/// never depends on the files after it.
pub(super) fn plan(context: &Context, manner: u128) -> Result<Vec<Piece>> {
    let size = context.options.shard_bytes();
    let mut pieces: Vec<Piece> = Vec::new();
    // What the last piece can still take, if it is a run of small files.
    let mut room = None;
    let mut layouts = Vec::new();
    for (number, input) in context.inputs.iter().enumerate() {
        let ranges = context.source.ranges(context.files(), number)?;
        let layout = (ranges.len() > 1).then(|| context.source.layout(context.files(), number));
        layouts.push(layout.transpose()?.flatten());
        let bytes = ranges.last().map_or(0, |last| last.end);
        let mut parts = ranges.into_iter().map(|range| Part { input: number, range }).peekable();
        match (pieces.last_mut(), &mut room) {
            (Some(last), Some(room)) if last.split == input.split && bytes <= *room => {
                last.parts.extend(parts);
                *room -= bytes;
            }
            _ => {
                while let Some(first) = parts.next() {
                    let (end, mut own) = (first.range.start + size, vec![first]);
                    own.extend(std::iter::from_fn(|| parts.next_if(|part| part.range.start < end)));
                    pieces.push(Piece {
                        key: 0,
                        split: input.split,
                        parts: own,
                        stands_alone: false,
                    });
                }
                room = size.checked_sub(bytes);
            }
        }
    }
    // A file may be given twice, and all pipes have one name.
    let mut seen = HashMap::<_, u32>::new();
    for piece in &mut pieces {
        piece.stands_alone = piece.parts.iter().all(|part| layouts[part.input].is_some());
        let parts = Vec::from_iter(piece.parts.iter().map(|Part { input, range }| {
            let (layout, input) = (&layouts[*input], &context.inputs[*input]);
            let Origin { class, has_success_marker, .. } = &input.origin;
            let size = (layout.is_none() || range.end == input.size).then_some(input.size);
            (input.label(), class, has_success_marker, input.is_named, size, range, layout)
        }));
        let own = key(&(manner, &context.splits[piece.split], parts));
        piece.key = key(&(own, seen.entry(own).and_modify(|times| *times += 1).or_default()));
    }
    Ok(pieces)
}
