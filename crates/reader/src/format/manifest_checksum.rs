//! Writes and verifies the manifest's own checksum. The checksum is the last key, and covers every
//! byte before its value.

use super::Checksum;

const KEY: &str = ",\n  \"checksum\": \"";

fn ending(body: &[u8]) -> String {
    format!("{}\"\n}}\n", Checksum::of(body))
}

/// Adds the checksum as the last key of `object`, which must be a JSON object with at least one
/// key.
pub(super) fn append(object: &str) -> String {
    let body = [object.strip_suffix('}').unwrap_or(object).trim_end(), KEY].concat();
    let ending = ending(body.as_bytes());
    body + &ending
}

pub(super) fn is_valid(file: &[u8]) -> bool {
    let (body, rest) = file.split_at(file.len().saturating_sub(ending(b"").len()));
    rest == ending(body).as_bytes()
}
