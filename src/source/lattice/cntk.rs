//! Parses CNTK's formats: TOC lines and the layout of a lattice. Also has CNTK's hash of a key.

use super::extent::{Result, Walk, bad};
use crate::input::Fault;
use crate::printing::quoted;

const MAGIC: &[u8; 4] = b"LAT ";
const MEND: &str = "Write it as KEY=ARCHIVE[OFFSET]";

/// Whether `head`, the start of a file, is that of a lattice archive.
pub(super) fn is_archive(head: &[u8]) -> bool {
    head.starts_with(MAGIC) && head.get(5..8) == Some(&[0; 3])
}

/// Parses a `KEY=ARCHIVE[OFFSET]` line. The offset has its own result, so that a line with a bad
/// offset still gives its path.
pub(super) fn entry(line: &str) -> std::result::Result<(&str, &str, Parsed), Fault> {
    let lacks = |mark| Fault::malformed(format!("{} has no {mark}", quoted(line)), MEND);
    let (key, rest) = line.split_once('=').ok_or_else(|| lacks("= sign"))?;
    let (path, rest) = rest.split_once('[').ok_or_else(|| lacks("opening bracket"))?;
    let offset =
        rest.split_once(']').ok_or_else(|| lacks("closing bracket")).and_then(|(digits, _)| {
            let offset = digits.trim().parse().ok().filter(|_| !digits.contains('+'));
            let cause =
                || format!("the offset {} is not a number of up to 64 bits", quoted(digits));
            offset.ok_or_else(|| Fault::malformed(cause(), MEND))
        });
    Ok((key, path, if key.is_empty() { Err(lacks("key")) } else { offset }))
}

pub(super) type Parsed = std::result::Result<u64, Fault>;

/// Returns the size of the lattice at the start of `bytes`.
pub(super) fn size(bytes: &[u8]) -> Result<usize> {
    let mut walk = Walk::new(bytes);
    if walk.take()? != *MAGIC {
        return bad("no lattice starts there");
    }
    let (tags, edge_bytes) = match i32::from_le_bytes(walk.take()?) {
        1 => (["NODE", "EDGE", "ALIG"], 16),
        2 => (["NODS", "EDGS", "ALNS"], 8),
        version => return bad(format!("the lattice has the unknown version {version}")),
    };
    let (nodes, edges) = (walk.count("nodes")?, walk.count("edges")?);
    walk.skip(16, 1);
    let frames = u32::from_le_bytes(walk.take()?);
    walk.skip(4, 1);

    section(&mut walk, tags[0], Some(nodes))?;
    let last_time = walk.slice(2 * nodes)?.last_chunk().map(|&time| u16::from_le_bytes(time));
    if let Some(time) = last_time.filter(|&time| u32::from(time) != frames) {
        return bad(format!("the lattice has {frames} frames, but its last node is at {time}"));
    }
    section(&mut walk, tags[1], Some(edges))?;
    walk.skip(edges, edge_bytes);
    let tokens = section(&mut walk, tags[2], None)?;
    walk.skip(tokens, 4);
    tag(&mut walk, "END ").map(|()| walk.at)
}

fn tag(walk: &mut Walk, tag: &str) -> Result<()> {
    match walk.take::<4>()? == tag.as_bytes() {
        true => Ok(()),
        false => bad(format!("the lattice lacks its tag {tag:?}, {} bytes in", walk.at - 4)),
    }
}

/// Reads the tag `name`, and returns the item count after it.
fn section(walk: &mut Walk, name: &str, expected: Option<usize>) -> Result<usize> {
    tag(walk, name)?;
    let count = walk.count("items")?;
    match expected.filter(|&expected| expected != count) {
        Some(expected) => bad(format!("the lattice's {name} has {count} items, not {expected}")),
        None => Ok(count),
    }
}

/// Returns CNTK's hash of `key`. Bytes are sign-extended, because `char` is signed where CNTK runs.
pub(super) fn hash(key: &str) -> u64 {
    key.bytes().fold(5381, |hash, byte| hash.wrapping_mul(33) ^ byte as i8 as u64)
}
