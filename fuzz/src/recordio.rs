//! Gets a fuzzer's bytes past RecordIO's checksums.

use crc_fast::CrcAlgorithm::Crc32IsoHdlc;

const HEADER_BYTES: usize = 20;

fn crc(body: &[u8]) -> u32 {
    crc_fast::checksum(Crc32IsoHdlc, body) as u32
}

/// Builds one uncompressed chunk, with a record for each part of `bytes`.
pub fn chunk(bytes: &[u8]) -> Vec<u8> {
    let record = |part: &[u8]| [&(part.len() as u32).to_le_bytes(), part].concat();
    let records: Vec<_> = crate::parts(bytes).map(record).collect();
    let body = records.concat();
    let header = [0x0102_0304, crc(&body), 0, body.len() as u32, records.len() as u32];
    [header.map(u32::to_le_bytes).concat(), body].concat()
}

/// Returns a copy of the file in which each complete chunk has the correct checksum.
pub fn repair_checksums(bytes: &[u8]) -> Vec<u8> {
    let mut bytes = bytes.to_vec();
    let mut start = 0;
    while let Some(header) = bytes.get(start..start + HEADER_BYTES) {
        let word = |i: usize| u32::from_le_bytes(header.as_chunks().0[i]) as usize;
        // The fields' positions differ between Fluid's header and Go's.
        let (place, size) = if word(3) <= 2 { (8, word(4)) } else { (4, word(3)) };
        let Some(body) = bytes[start + HEADER_BYTES..].get(..size) else { break };
        let checksum = crc(body).to_le_bytes();
        bytes[start + place..][..4].copy_from_slice(&checksum);
        start += HEADER_BYTES + size;
    }
    bytes
}
