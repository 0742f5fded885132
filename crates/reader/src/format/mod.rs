//! The stored structures of `docs/format.md`, shared with the compiler.
//!
//! The files are a stable format. These Rust types are not a stable interface: the compiler
//! depends on this crate's exact version.

mod column;
pub mod folder;
pub mod lattice;
pub mod layout;
pub mod manifest;
mod manifest_checksum;
mod tokenizer;

use std::fmt;

use serde::{Deserialize, Serialize};

/// The XXH3 64-bit hash of some bytes, stored as 16 hexadecimal digits.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Checksum(pub u64);

impl Checksum {
    #[inline]
    pub fn of(bytes: &[u8]) -> Self {
        Self(twox_hash::XxHash3_64::oneshot(bytes))
    }

    /// Hashes the compact text of `json`. The value must contain no objects, because their keys
    /// have no fixed order.
    pub fn of_json(json: &serde_json::Value) -> Self {
        Self::of(json.to_string().as_bytes())
    }
}

impl fmt::Display for Checksum {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:016x}", self.0)
    }
}

impl From<Checksum> for String {
    fn from(checksum: Checksum) -> Self {
        checksum.to_string()
    }
}

impl TryFrom<String> for Checksum {
    type Error = std::num::ParseIntError;

    fn try_from(digits: String) -> Result<Self, Self::Error> {
        u64::from_str_radix(&digits, 16).map(Self)
    }
}
