//! Parses CNTK's formats: TOC lines and the layout of a lattice. Also has CNTK's hash of a key.

use super::cursor::{Cursor, Result, invalid};
use crate::input::RecordError;
use crate::util::quote_excerpt;

const MAGIC: &[u8; 4] = b"LAT ";
const REMEDY: &str = "Write the line as KEY=ARCHIVE[OFFSET]";

/// Whether `head`, the start of a file, is that of a lattice archive.
pub(crate) fn is_archive(head: &[u8]) -> bool {
    head.starts_with(MAGIC) && head.get(5..8) == Some(&[0; 3])
}

/// Parses a `KEY=ARCHIVE[OFFSET]` line. The offset has its own result, so that a line with a bad
/// offset still gives its path.
pub(crate) fn parse_toc_line(
    line: &str,
) -> std::result::Result<(&str, &str, OffsetResult), RecordError> {
    let missing =
        |mark| RecordError::malformed(format!("{} has no {mark}", quote_excerpt(line)), REMEDY);
    let (key, rest) = line.split_once('=').ok_or_else(|| missing("= sign"))?;
    let (path, rest) = rest.split_once('[').ok_or_else(|| missing("opening bracket"))?;
    let offset =
        rest.split_once(']').ok_or_else(|| missing("closing bracket")).and_then(|(digits, _)| {
            let offset = digits.trim().parse().ok().filter(|_| !digits.contains('+'));
            let cause =
                || format!("the offset {} is not a number of up to 64 bits", quote_excerpt(digits));
            offset.ok_or_else(|| RecordError::malformed(cause(), REMEDY))
        });
    Ok((key, path, if key.is_empty() { Err(missing("key")) } else { offset }))
}

pub(crate) type OffsetResult = std::result::Result<u64, RecordError>;

/// Returns the size of the lattice at the start of `bytes`.
pub(crate) fn lattice_size(bytes: &[u8]) -> Result<usize> {
    let mut cursor = Cursor::new(bytes);
    if cursor.read_array()? != *MAGIC {
        return invalid("no lattice starts there");
    }
    let (tags, edge_bytes) = match i32::from_le_bytes(cursor.read_array()?) {
        1 => (["NODE", "EDGE", "ALIG"], 16),
        2 => (["NODS", "EDGS", "ALNS"], 8),
        version => return invalid(format!("the lattice has the unknown version {version}")),
    };
    let nodes = cursor.read_count("nodes")?;
    let edges = cursor.read_count("edges")?;
    cursor.skip(16, 1);
    let frames = u32::from_le_bytes(cursor.read_array()?);
    cursor.skip(4, 1);

    read_section_header(&mut cursor, tags[0], Some(nodes))?;
    let last_time =
        cursor.read_slice(2 * nodes)?.last_chunk().map(|&time| u16::from_le_bytes(time));
    if let Some(time) = last_time.filter(|&time| u32::from(time) != frames) {
        return invalid(format!("the lattice has {frames} frames, but its last node is at {time}"));
    }
    read_section_header(&mut cursor, tags[1], Some(edges))?;
    cursor.skip(edges, edge_bytes);
    let tokens = read_section_header(&mut cursor, tags[2], None)?;
    cursor.skip(tokens, 4);
    expect_tag(&mut cursor, "END ").map(|()| cursor.position)
}

fn expect_tag(cursor: &mut Cursor, tag: &str) -> Result<()> {
    if cursor.read_array::<4>()? == tag.as_bytes() {
        Ok(())
    } else {
        invalid(format!("the lattice lacks its tag {tag:?}, {} bytes in", cursor.position - 4))
    }
}

/// Reads the tag `name`, and returns the item count after it.
fn read_section_header(cursor: &mut Cursor, name: &str, expected: Option<usize>) -> Result<usize> {
    expect_tag(cursor, name)?;
    let count = cursor.read_count("items")?;
    match expected.filter(|&expected| expected != count) {
        Some(expected) => {
            invalid(format!("the lattice's {name} has {count} items, not {expected}"))
        }
        None => Ok(count),
    }
}

/// Returns CNTK's hash of `key`. Bytes are sign-extended, because `char` is signed where CNTK runs.
pub(crate) fn hash_key(key: &str) -> u64 {
    key.bytes().fold(5381, |hash_key, byte| hash_key.wrapping_mul(33) ^ byte as i8 as u64)
}
