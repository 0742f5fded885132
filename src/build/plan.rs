//! Plan: cuts the input into pieces that can be compiled apart.

use super::Context;
use crate::Result;
use crate::input::Part;

const LOT_BYTES: u64 = 2 << 20;
/// Opening a file takes about as long as compiling this much text.
const OPENING_BYTES: u64 = 1 << 10;

/// A run of small files, a range of a plain file, or one large compressed file or archive.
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
        let part = |range| Part { input: number, range };
        let piece = |range| Piece { split: input.split, parts: vec![part(range)] };
        if input.size > size {
            let ranges = context.unpacker.ranges(input, context.source.framing(), size)?;
            pieces.extend(ranges.into_iter().map(piece));
            room = None;
            continue;
        }
        match (pieces.last_mut(), &mut room) {
            (Some(last), Some(room)) if last.split == input.split && input.size <= *room => {
                last.parts.push(part(0..input.size));
                *room -= input.size;
            }
            _ => {
                pieces.push(piece(0..input.size));
                room = Some(size - input.size);
            }
        }
    }
    Ok(pieces)
}
