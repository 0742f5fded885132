//! The manifest's own checksum: its last key, whose value covers every byte before it.

use super::Checksum;

const KEY: &str = ",\n  \"checksum\": \"";

fn ending(body: &[u8]) -> String {
    format!("{}\"\n}}\n", Checksum::of(body))
}

/// `object` is JSON with at least one key.
pub(super) fn add(object: &str) -> String {
    let body = [object.strip_suffix('}').unwrap_or(object).trim_end(), KEY].concat();
    let ending = ending(body.as_bytes());
    body + &ending
}

pub(super) fn holds(file: &[u8]) -> bool {
    let (body, rest) = file.split_at(file.len().saturating_sub(ending(b"").len()));
    rest == ending(body).as_bytes()
}
