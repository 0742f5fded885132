//! The version of the compiler, as far as it determines the bytes of a dataset.

pub(crate) const VERSION: &str = env!("CARGO_PKG_VERSION");

/// Raise this whenever the same input and options give other bytes than before, so that a dataset
/// from an earlier revision is not called up to date. `tests/product/revision.rs` fails until then.
pub(crate) const REVISION: u32 = 8;

/// Identifies the compiler in fingerprints.
pub(crate) const BUILDER: (&str, u32) = (VERSION, REVISION);

/// Hashes `json` into the 32 hexadecimal digits of a fingerprint.
pub(crate) fn fingerprint_of(json: &serde_json::Value) -> String {
    format!("{:032x}", twox_hash::XxHash3_128::oneshot(json.to_string().as_bytes()))
}
