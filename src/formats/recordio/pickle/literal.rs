//! Parses the integer and string literals of a pickle.

use super::{PickleError, Result};

pub(super) fn too_wide() -> PickleError {
    PickleError::Unsupported("has an integer that does not fit int64".into())
}

/// Parses a decimal integer. Python 2's `long` ends in `L`. The bools `00` and `01` become 0 and 1.
pub(super) fn decimal(line: &[u8]) -> Result<i64> {
    use std::num::IntErrorKind::{NegOverflow, PosOverflow};
    let digits = str::from_utf8(line.strip_suffix(b"L").unwrap_or(line));
    digits.or(Err(PickleError::Malformed))?.parse::<i64>().map_err(|error| match error.kind() {
        PosOverflow | NegOverflow => too_wide(),
        _ => PickleError::Malformed,
    })
}

/// Parses a variable-length, little-endian, two's complement integer.
pub(super) fn long(bytes: &[u8]) -> Result<i64> {
    let mut wide = [if bytes.last().is_some_and(|&last| last >= 0x80) { 0xff } else { 0 }; 8];
    wide.get_mut(..bytes.len()).ok_or_else(too_wide)?.copy_from_slice(bytes);
    Ok(i64::from_le_bytes(wide))
}

fn take_hex(rest: &mut &[u8], digits: usize) -> Result<u32> {
    let digit = |value: u32, &byte| Some(value << 4 | char::from(byte).to_digit(16)?);
    rest.split_off(..digits)
        .and_then(|hex| hex.iter().try_fold(0, digit))
        .ok_or(PickleError::Malformed)
}

/// Parses Python 2's `repr` of a `str`.
pub(super) fn quoted(line: &[u8]) -> Result<Vec<u8>> {
    let mut rest = match line {
        [b'\'', inner @ .., b'\''] | [b'"', inner @ .., b'"'] => inner,
        _ => return Err(PickleError::Malformed),
    };
    let mut bytes = Vec::with_capacity(rest.len());
    while let Some(&byte) = rest.split_off_first() {
        bytes.push(match (byte == b'\\').then(|| rest.split_off_first()) {
            None => byte,
            Some(Some(b'n')) => b'\n',
            Some(Some(b'r')) => b'\r',
            Some(Some(b't')) => b'\t',
            Some(Some(b'x')) => take_hex(&mut rest, 2)? as u8,
            Some(Some(&mark @ (b'\\' | b'\'' | b'"'))) => mark,
            Some(_) => return Err(PickleError::Malformed),
        });
    }
    Ok(bytes)
}

/// Decodes the codec `raw-unicode-escape`: Latin-1, with `\uXXXX` and `\UXXXXXXXX`.
pub(super) fn unicode(mut rest: &[u8]) -> Result<String> {
    // Some builds of Python 2 write a code point above U+FFFF as a surrogate pair.
    let mut units = Vec::with_capacity(rest.len());
    while let Some(&byte) = rest.split_off_first() {
        match (byte == b'\\').then(|| rest.split_off_first()).flatten() {
            Some(b'u') => units.push(take_hex(&mut rest, 4)? as u16),
            Some(b'U') => {
                let c = char::from_u32(take_hex(&mut rest, 8)?).ok_or(PickleError::Malformed)?;
                units.extend_from_slice(c.encode_utf16(&mut [0; 2]));
            }
            next => units.extend([&byte].into_iter().chain(next).map(|&byte| u16::from(byte))),
        }
    }
    String::from_utf16(&units)
        .or(Err(PickleError::Unsupported("has a lone surrogate in a string".into())))
}
