//! Plan: cuts the input into pieces that can be compiled apart.

use super::Context;
use crate::Result;
use crate::input::Part;

const LOT_BYTES: u64 = 2 << 20;
/// Opening a file takes about as long as compiling this much text.
const OPENING_BYTES: u64 = 1 << 10;

/// A run of small files, some ranges of a large one, or one large compressed file or archive.
#[derive(Debug)]
pub(super) struct Piece {
    pub split: usize,
    pub parts: Vec<Part>,
}

impl Piece {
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

/// Goes by sizes, and reads only from each cut in a large file to the end of that record. A piece
/// never depends on the files after it.
pub(super) fn plan(context: &Context) -> Result<Vec<Piece>> {
    let size = context.options.shard_bytes();
    let mut pieces: Vec<Piece> = Vec::new();
    // What the last piece can still take, if it is a run of small files.
    let mut room = None;
    for (number, input) in context.inputs.iter().enumerate() {
        let ranges = context.source.ranges(context.files(), number)?;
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
                    pieces.push(Piece { split: input.split, parts: own });
                }
                room = size.checked_sub(bytes);
            }
        }
    }
    Ok(pieces)
}
