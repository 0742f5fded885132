//! Parses and decompresses the chunks of the two container formats called RecordIO: that of
//! Paddle's Go library, and that of Paddle Fluid.

use std::io::{self, Read};

use crc_fast::CrcAlgorithm::{Crc32Iscsi, Crc32IsoHdlc};

use crate::util::MAX_RECORD;

pub(crate) const MAGIC: [u8; 4] = 0x0102_0304_u32.to_le_bytes();
pub(crate) const HEADER_BYTES: usize = 20;
const GZIP: u32 = 2;

#[derive(Clone, Copy, Debug)]
pub(crate) struct ChunkHeader {
    pub is_fluid: bool,
    pub records: u32,
    pub body_bytes: u32,
    checksum: u32,
    compressor: u32,
}

impl ChunkHeader {
    pub fn parse(bytes: &[u8; HEADER_BYTES]) -> Result<Self, String> {
        let words: [[u8; 4]; 5] = bytemuck::cast(*bytes);
        let [_, a, b, c, d] = words.map(u32::from_le_bytes);
        // The fourth word is Fluid's compressor code, or Go's body size, which is never that small.
        let is_fluid = c <= GZIP && (c, d) != (0, 0);
        let header = if is_fluid {
            Self { is_fluid, records: a, checksum: b, compressor: c, body_bytes: d }
        } else {
            Self { is_fluid, checksum: a, compressor: b, body_bytes: c, records: d }
        };
        if words[0] != MAGIC {
            Err("no chunk starts here".into())
        } else if header.compressor > GZIP {
            Err("the chunk's header names an unknown compressor".into())
        } else {
            Ok(header)
        }
    }

    /// Verifies the checksum of the chunk's `body`, and appends its length-prefixed records to
    /// `out`.
    pub fn unpack(&self, body: &[u8], out: &mut Vec<u8>) -> Result<(), String> {
        if crc_fast::checksum(Crc32IsoHdlc, body) != u64::from(self.checksum) {
            return Err("the chunk does not match its checksum".into());
        }
        let limit = out.len() + MAX_RECORD;
        match self.compressor {
            0 => out.extend_from_slice(body),
            GZIP => {
                let mut plain = flate2::bufread::MultiGzDecoder::new(body).take(MAX_RECORD as u64);
                plain
                    .read_to_end(out)
                    .map_err(|error| format!("the chunk's gzip data is invalid: {error}"))?;
            }
            _ => decompress_snappy(body, self.is_fluid, out, limit)
                .map_err(|error| format!("the chunk's snappy data is invalid: {error}"))?,
        }
        if out.len() < limit {
            Ok(())
        } else {
            Err(format!("the chunk unpacks to more than the limit of {} GiB", MAX_RECORD >> 30))
        }
    }
}

/// Removes the first length-prefixed record from `records` and returns it.
#[inline]
pub(crate) fn next_record<'a>(records: &mut &'a [u8]) -> Option<&'a [u8]> {
    let (length, rest) = records.split_first_chunk()?;
    let record;
    (record, *records) = rest.split_at_checked(u32::from_le_bytes(*length) as usize)?;
    Some(record)
}

/// A Snappy block, in either Fluid's framing or the standard one.
struct SnappyBlock<'a> {
    is_compressed: bool,
    masked_crc: u32,
    data: &'a [u8],
}

/// Takes the next block in Fluid's framing from `body`. Returns `Some(None)` for the stream
/// identifier, and `None` if the block is malformed.
fn fluid_block<'a>(body: &mut &'a [u8]) -> Option<Option<SnappyBlock<'a>>> {
    let head: [u8; 7] = body.split_off(..7)?.try_into().ok()?;
    let [flag @ (0 | 1), high, low, crc @ ..] = head else {
        return (&head == b"snappy\0").then_some(None);
    };
    let data = body.split_off(..u16::from_be_bytes([high, low]).into())?;
    Some(Some(SnappyBlock { is_compressed: flag == 1, masked_crc: u32::from_be_bytes(crc), data }))
}

/// Takes the next block in the standard framing from `body`. Returns `Some(None)` for a block
/// without data, and `None` if the block is malformed.
fn standard_block<'a>(body: &mut &'a [u8]) -> Option<Option<SnappyBlock<'a>>> {
    let head = u32::from_le_bytes(body.split_off(..4)?.try_into().ok()?);
    let ty = head as u8;
    let block = body.split_off(..(head >> 8) as usize)?;
    if ty >= 0x80 {
        return Some(None);
    }
    let (crc, data) = block.split_first_chunk().filter(|_| ty <= 1)?;
    Some(Some(SnappyBlock { is_compressed: ty == 0, masked_crc: u32::from_le_bytes(*crc), data }))
}

/// Decompresses a Snappy stream into `out`, and stops once `out` has at least `limit` bytes.
fn decompress_snappy(
    mut body: &[u8],
    is_fluid: bool,
    out: &mut Vec<u8>,
    limit: usize,
) -> io::Result<()> {
    let next = if is_fluid { fluid_block } else { standard_block };
    while !body.is_empty() && out.len() < limit {
        let block = next(&mut body).ok_or_else(|| io::Error::other("a block has a bad header"))?;
        let Some(SnappyBlock { is_compressed, masked_crc, data }) = block else { continue };
        let start = out.len();
        if is_compressed {
            let bytes = snap::raw::decompress_len(data)?;
            if bytes > 1 << 16 {
                return Err(io::Error::other("a block is larger than 64 KiB"));
            }
            out.resize(start + bytes, 0);
            snap::raw::Decoder::new().decompress(data, &mut out[start..])?;
        } else {
            out.extend_from_slice(data);
        }
        let crc = crc_fast::checksum(Crc32Iscsi, &out[start..]) as u32;
        if crc.rotate_right(15).wrapping_add(0xa282_ead8) != masked_crc {
            return Err(io::Error::other("a block does not match its checksum"));
        }
    }
    Ok(())
}
