//! Finds the bytes of a shard that a read needs, so that a remote shard need not be fetched whole.

use std::ops::Range;

use crate::format::layout::{BLOCK_BYTES, Chunk, Layout, block_checksum};
use crate::format::manifest::{Column, offsets_columns};

/// Ranges that are closer than this are fetched as one.
const MAX_GAP: usize = 4 * BLOCK_BYTES;

/// What is read of a shard.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Part {
    /// Every byte.
    Whole,
    /// The footer, which has the layout and Parquet's schema.
    Footer,
    /// The length of each row, and the small mapped columns, such as `label`.
    Offsets,
    /// Every column of the row groups that hold these rows.
    RowGroups(Range<usize>),
    /// What a packed window of this many ids reads, if it runs on from the previous shard.
    Start(usize),
}

/// Whole blocks of a shard that has a checksum for each block.
#[derive(Debug)]
pub struct Blocks {
    /// The byte ranges, in order. The last one has the checksums of all blocks.
    pub ranges: Vec<Range<usize>>,
}

fn bytes_of(chunk: &Chunk) -> Range<usize> {
    chunk.start..chunk.start.saturating_add(chunk.bytes)
}

/// Returns the bytes of the first `count` values of a mapped chunk, if each has `width` bytes.
fn first_values(chunk: &Chunk, count: usize, width: usize) -> Option<Range<usize>> {
    let start = chunk.array?.start;
    Some(start..bytes_of(chunk).end.min(start.saturating_add(count.saturating_mul(width))))
}

impl Part {
    /// Returns the blocks that this part reads, besides the footer. Returns `None` if the file can
    /// only be checked whole.
    pub fn blocks(&self, layout: &Layout, columns: &[Column]) -> Option<Blocks> {
        let checksums = layout.block_checksums?;
        let mut wanted = self.ranges(layout, columns)?;
        wanted.sort_by_key(|range| range.start);
        let mut ranges = Vec::<Range<usize>>::new();
        for Range { start, end } in wanted.into_iter().filter(|range| !range.is_empty()) {
            let start = (start - start % BLOCK_BYTES).min(checksums);
            let end = end.min(checksums).next_multiple_of(BLOCK_BYTES).min(checksums);
            match ranges.last_mut() {
                Some(last) if start <= last.end + MAX_GAP => last.end = last.end.max(end),
                _ => ranges.push(start..end),
            }
        }
        ranges.push(checksums..checksums + 4 * checksums.div_ceil(BLOCK_BYTES));
        Some(Blocks { ranges })
    }

    fn ranges(&self, layout: &Layout, columns: &[Column]) -> Option<Vec<Range<usize>>> {
        let mut ranges = Vec::new();
        match self {
            Self::Whole => return None,
            Self::Footer => {}
            Self::Offsets => {
                let chunks = layout.row_groups.iter().flat_map(|g| g.chunks.iter().zip(columns));
                let small =
                    chunks.filter(|(_, c)| c.mapped && (c.ty.is_number() || c.is_class_set()));
                ranges.extend(small.map(|(chunk, _)| bytes_of(chunk)));
            }
            Self::RowGroups(rows) => {
                let mut start = 0;
                for group in &layout.row_groups {
                    if start < rows.end && rows.start < start + group.rows {
                        ranges.extend(group.chunks.iter().map(bytes_of));
                    }
                    start += group.rows;
                }
            }
            &Self::Start(mut left) => {
                let ids = columns.iter().position(|column| column.mapped && column.is_ids())?;
                let offsets = offsets_columns(columns);
                // A row takes at least one place of a window, unless the view adds no end marker.
                let rows = if columns[ids].markers.end { usize::MAX } else { left + 1 };
                for group in &layout.row_groups {
                    for (number, column) in columns.iter().enumerate() {
                        if number == ids || column.along.as_ref() == Some(&columns[ids].name) {
                            let width = column.width? * column.step();
                            ranges.push(first_values(group.chunks.get(number)?, left, width)?);
                            let starts = offsets[number].and_then(|at| group.chunks.get(at));
                            ranges.extend(starts.and_then(|chunk| first_values(chunk, rows, 8)));
                        }
                    }
                    // The window may end with the markers of rows that follow its last id.
                    match left.checked_sub(group.chunks.get(ids)?.array?.values) {
                        Some(rest) => left = rest,
                        None => break,
                    }
                }
            }
        }
        Some(ranges)
    }
}

impl Blocks {
    /// Returns whether `bytes`, which are those of all ranges in order, match their checksums.
    pub fn are_valid(&self, bytes: &[u8]) -> bool {
        let Some((table, ranges)) = self.ranges.split_last() else { return false };
        if bytes.len() != self.ranges.iter().map(Range::len).sum::<usize>() {
            return false;
        }
        let (mut rest, checksums) = bytes.split_at(bytes.len() - table.len());
        let checksums = checksums.as_chunks::<4>().0;
        ranges.iter().all(|range| {
            let blocks = rest.split_off(..range.len()).unwrap_or_default().chunks(BLOCK_BYTES);
            let stored = &checksums[range.start / BLOCK_BYTES..];
            blocks.zip(stored).all(|(block, &stored)| block_checksum(block) == stored)
        })
    }
}
