//! Writes Parquet's RLE/bit-packed hybrid encoding, for levels and dictionary indices.

pub(super) fn varint(out: &mut Vec<u8>, mut value: usize) {
    while value >= 0x80 {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8);
}

/// Writes an RLE run of `count` copies of `value`, which is given as the little-endian bytes that
/// its bit width needs.
pub(super) fn rle_run(out: &mut Vec<u8>, count: usize, value: &[u8]) {
    if count > 0 {
        varint(out, count << 1);
        out.extend_from_slice(value);
    }
}

/// Writes the header of `count` bit-packed values. The caller writes the values, padded to a
/// multiple of eight.
pub(super) fn packed_header(out: &mut Vec<u8>, count: usize) {
    varint(out, count.div_ceil(8) << 1 | 1);
}

/// Writes the repetition and definition levels of lists, each with a length prefix. Returns the
/// number of level entries: one for each value, and one for each empty row.
pub(super) fn list_levels(out: &mut Vec<u8>, lengths: &[u32], values: usize) -> usize {
    let empty = lengths.iter().filter(|&&length| length == 0).count();
    let entries = values + empty;
    // Repetition is 0 where a row starts. Runs take about five bytes a row, packing a bit an entry.
    with_length_prefix(out, |out| {
        if entries / 8 > lengths.len() * 5 {
            for &length in lengths {
                rle_run(out, 1, &[0]);
                rle_run(out, (length as usize).saturating_sub(1), &[1]);
            }
            return;
        }
        packed_header(out, entries);
        let start = out.len();
        out.resize(start + entries.div_ceil(8), 0xff);
        let bits = &mut out[start..];
        let mut entry = 0;
        for &length in lengths {
            bits[entry / 8] &= !(1 << (entry % 8));
            entry += length.max(1) as usize;
        }
    });
    // Definition is 0 for an empty row.
    with_length_prefix(out, |out| {
        if empty == 0 {
            return rle_run(out, values, &[1]);
        }
        for rows in lengths.chunk_by(|a, b| (*a == 0) == (*b == 0)) {
            match rows[0] {
                0 => rle_run(out, rows.len(), &[0]),
                _ => rle_run(out, rows.iter().map(|&length| length as usize).sum(), &[1]),
            }
        }
    });
    entries
}

fn with_length_prefix(out: &mut Vec<u8>, write: impl FnOnce(&mut Vec<u8>)) {
    let start = out.len();
    out.extend([0; 4]);
    write(out);
    let length = (out.len() - start - 4) as u32;
    out[start..start + 4].copy_from_slice(&length.to_le_bytes());
}
