//! Integers and strings, as a pickle spells them.

use super::{Refusal, Result};

/// A line of up to seven digits at the start of `head`: its value, and its bytes with the LF. This has
/// no branch on their number, which varies at random from id to id.
#[inline(always)]
pub(super) fn short_decimal(head: [u8; 8]) -> Option<(i64, usize)> {
    const EACH: u64 = u64::MAX / 0xff;
    let digits = u64::from_le_bytes(head) ^ (EACH * b'0' as u64);
    let not_digits = (digits.wrapping_add(EACH * 0x76) | digits) & (EACH * 0x80);
    let count = not_digits.trailing_zeros() as usize / 8;
    if count == 0 || head.get(count) != Some(&b'\n') {
        return None;
    }
    // The first digit is in the lowest byte. Join neighbours into pairs, fours and all eight.
    let digits = digits << (64 - 8 * count);
    let pairs = (digits.wrapping_mul(10 << 8 | 1) >> 8) & 0x00ff_00ff_00ff_00ff;
    let fours = (pairs.wrapping_mul(100 << 16 | 1) >> 16) & 0x0000_ffff_0000_ffff;
    Some(((fours.wrapping_mul(10_000 << 32 | 1) >> 32) as i64, count + 1))
}

pub(super) fn too_wide() -> Refusal {
    Refusal::Unsupported("has an integer that does not fit int64".into())
}

/// Python 2's long ends in `L`. The bools `00` and `01` read as their numbers.
#[inline(never)]
pub(super) fn decimal(line: &[u8]) -> Result<i64> {
    use std::num::IntErrorKind::{NegOverflow, PosOverflow};
    let digits = str::from_utf8(line.strip_suffix(b"L").unwrap_or(line));
    digits.or(Err(Refusal::Malformed))?.parse::<i64>().map_err(|error| match error.kind() {
        PosOverflow | NegOverflow => too_wide(),
        _ => Refusal::Malformed,
    })
}

/// Two's complement, little-endian, in as few bytes as it needs.
pub(super) fn long(bytes: &[u8]) -> Result<i64> {
    let mut wide = [if bytes.last().is_some_and(|&last| last >= 0x80) { 0xff } else { 0 }; 8];
    wide.get_mut(..bytes.len()).ok_or_else(too_wide)?.copy_from_slice(bytes);
    Ok(i64::from_le_bytes(wide))
}

fn take_hex(rest: &mut &[u8], digits: usize) -> Result<u32> {
    let digit = |value: u32, &byte| Some(value << 4 | char::from(byte).to_digit(16)?);
    rest.split_off(..digits).and_then(|hex| hex.iter().try_fold(0, digit)).ok_or(Refusal::Malformed)
}

/// Python 2's `repr` of a `str`.
pub(super) fn quoted(line: &[u8]) -> Result<Vec<u8>> {
    let mut rest = match line {
        [b'\'', inner @ .., b'\''] | [b'"', inner @ .., b'"'] => inner,
        _ => return Err(Refusal::Malformed),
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
            Some(_) => return Err(Refusal::Malformed),
        });
    }
    Ok(bytes)
}

/// The codec `raw-unicode-escape`: Latin-1, with `\uXXXX` and `\UXXXXXXXX`.
pub(super) fn unicode(mut rest: &[u8]) -> Result<String> {
    // Python 2 on some systems writes a code point above U+FFFF as two.
    let mut units = Vec::with_capacity(rest.len());
    while let Some(&byte) = rest.split_off_first() {
        match (byte == b'\\').then(|| rest.split_off_first()).flatten() {
            Some(b'u') => units.push(take_hex(&mut rest, 4)? as u16),
            Some(b'U') => {
                let c = char::from_u32(take_hex(&mut rest, 8)?).ok_or(Refusal::Malformed)?;
                units.extend_from_slice(c.encode_utf16(&mut [0; 2]));
            }
            next => units.extend([&byte].into_iter().chain(next).map(|&byte| u16::from(byte))),
        }
    }
    String::from_utf16(&units)
        .or(Err(Refusal::Unsupported("has a lone surrogate in a string".into())))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_short_way_to_a_decimal_agrees_with_the_long_one() {
        let mut random = fastrand::Rng::with_seed(0);
        for _ in 0..100_000 {
            let mut head = [0; 8].map(|_| random.u8(b'0'..=b'9'));
            head[random.usize(..8)] = random.u8(..);
            head[random.usize(..8)] = b'\n';
            let line = head.split(|&byte| byte == b'\n').next().unwrap();
            let expected = decimal(line).ok().filter(|_| line.iter().all(u8::is_ascii_digit));
            assert_eq!(short_decimal(head), expected.map(|number| (number, line.len() + 1)));
        }
    }
}
