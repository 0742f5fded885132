//! Decodes a long JSON string about three times as fast as `serde_json`, which starts its search
//! anew after each escape.

use std::borrow::Cow;

use wide::u8x16;

const WINDOW: usize = 64;

/// Returns a mask of the quotes, backslashes and control characters in the first [`WINDOW`] bytes.
#[inline(always)]
fn special_bytes(bytes: &[u8]) -> u64 {
    let mut padded = [b' '; WINDOW];
    let window = bytes.first_chunk().unwrap_or_else(|| {
        padded[..bytes.len()].copy_from_slice(bytes);
        &padded
    });
    window.as_chunks().0.iter().rev().fold(0, |mask, &bytes| {
        let bytes = u8x16::new(bytes);
        let is = |byte| bytes.simd_eq(u8x16::splat(byte));
        let is_control = bytes.min(u8x16::splat(0x1f)).simd_eq(bytes);
        mask << 16 | u64::from((is(b'"') | is(b'\\') | is_control).to_bitmask())
    })
}

/// Decodes the string that `json` starts with. Returns it and the text after it, or `None` if it is
/// not a valid string. If it has escapes, `capacity` bytes are reserved for it.
pub(crate) fn split_string(json: &str, capacity: usize) -> Option<(Cow<'_, str>, &str)> {
    let json = json.strip_prefix('"')?;
    let bytes = json.as_bytes();
    let mut decoded = String::new();
    // The end of the last escape.
    let mut done = 0;
    for start in (0..bytes.len()).step_by(WINDOW) {
        let mut mask = special_bytes(&bytes[start..]);
        while mask != 0 {
            let at = start + mask.trailing_zeros() as usize;
            mask &= mask - 1;
            match bytes[at] {
                _ if at < done => {}
                b'\\' => {
                    decoded.reserve(if done == 0 { capacity } else { 0 });
                    decoded += &json[done..at];
                    let (c, length) = unescape(&bytes[at..])?;
                    decoded.push(c);
                    done = at + length;
                }
                b'"' if done == 0 => return Some((json[..at].into(), &json[at + 1..])),
                b'"' => return Some(((decoded + &json[done..at]).into(), &json[at + 1..])),
                _ => return None,
            }
        }
    }
    None
}

/// Returns the character of the escape that `bytes` starts with, and the escape's length.
#[inline(always)]
fn unescape(bytes: &[u8]) -> Option<(char, usize)> {
    let unit = |at: usize| {
        let [b'\\', b'u', digits @ ..] = bytes.get(at..at + 6)? else { return None };
        digits.iter().try_fold(0, |unit, &digit| Some(unit << 4 | char::from(digit).to_digit(16)?))
    };
    let c = match *bytes.get(1)? {
        b'n' => '\n',
        b't' => '\t',
        b'r' => '\r',
        b'b' => '\u{8}',
        b'f' => '\u{c}',
        byte @ (b'"' | b'\\' | b'/') => byte.into(),
        _ => {
            let first = unit(0)?;
            return char::from_u32(first).map(|c| (c, 6)).or_else(|| {
                let pair = char::decode_utf16([first as u16, unit(6)? as u16]).next()?;
                Some((pair.ok()?, 12))
            });
        }
    };
    Some((c, 2))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    proptest! {
        #![proptest_config(seeded(2000))]

        #[test]
        fn strings_are_those_of_serde_json(
            json in r#""(a{1,70}|é|\\[ntrbf"\\/]|\\u00[eE]9|\\ud83d\\ude00){0,12}(|\\|\\x|\\ud83d|\\ude00|\\u12|\\u\+123|\t|")a?"?,"#,
        ) {
            let mut strings = serde_json::Deserializer::from_str(&json).into_iter::<String>();
            let expected = strings.next().unwrap().ok();
            let expected = expected.map(|text| (text.into(), &json[strings.byte_offset()..]));
            prop_assert_eq!(split_string(&json, 0), expected);
        }
    }
}
