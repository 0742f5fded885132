//! The header of llm.c's token files: 256 int32, of which the first three are a magic number, a
//! version and the number of ids.

use super::IdType;

pub(crate) const HEADER_BYTES: usize = 1024;
/// The magic number and the version for each type of id.
const VERSIONS: [(IdType, [i32; 2]); 2] =
    [(IdType::U16, [20240520, 1]), (IdType::U32, [20240801, 7])];

/// Returns whether a file that starts with these bytes has llm.c's magic number.
pub(crate) fn has_magic(start: &[u8]) -> bool {
    VERSIONS.iter().any(|(_, [magic, _])| start.starts_with(&magic.to_le_bytes()))
}

/// Checks the header at the `start` of a file with `size` bytes. Returns the type of its ids, or
/// what is wrong.
pub(crate) fn parse_header(start: &[u8], size: u64) -> Result<IdType, String> {
    let Some(header) = start.first_chunk::<HEADER_BYTES>() else {
        return Err(format!("it has {size} bytes, but llm.c's header alone has {HEADER_BYTES}"));
    };
    let [magic, version, ids] = [0, 1, 2].map(|at| i32::from_le_bytes(header.as_chunks().0[at]));
    let Some(&(id_type, _)) = VERSIONS.iter().find(|(_, known)| *known == [magic, version]) else {
        return Err(format!("its header has the magic number {magic} and the version {version}"));
    };
    let expected = HEADER_BYTES as i64 + i64::from(ids) * id_type.width() as i64;
    if ids < 0 || expected as u64 != size {
        return Err(format!("its header lists {ids} ids, or {expected} bytes, but it has {size}"));
    }
    Ok(id_type)
}

/// Returns the header of a file with so many `ids`, which are uint16 or uint32.
pub(crate) fn header(id_type: IdType, ids: i32) -> Vec<u8> {
    let [magic, version] = VERSIONS[usize::from(id_type != IdType::U16)].1;
    let mut header = [magic, version, ids].map(i32::to_le_bytes).concat();
    header.resize(HEADER_BYTES, 0);
    header
}
