//! Bytes in: from paths, through compression, archives and encodings, to blocks of records.
//!
//! Whatever a file was saved as, a source sees it as UTF-8 with LF line ends and no byte-order mark.

mod archive;
mod blocks;
mod decode;
mod digest;
mod discover;
mod fault;
mod framing;
mod layers;
mod listing;
mod lossy;
mod select;
mod sniff;
mod spool;
mod stored;
mod unpack;
mod walk;
mod whole;
mod wildcard;

use std::fmt;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::sync::Arc;

use encoding_rs::Encoding;

use crate::Result;
use crate::error::IoContext;

pub(crate) use blocks::{Block, Cutter, Segment};
pub(crate) use digest::Digest;
pub(crate) use discover::discover;
pub(crate) use fault::{Fault, sound_text};
pub(crate) use framing::{Framing, is_blank, is_space};
pub(crate) use layers::Peeled;
pub(crate) use listing::{Found, Listing, Root};
pub(crate) use select::{Filter, PassedOver, is_litter};
use stored::Stored;
pub(crate) use unpack::{Part, Unpacker};
pub(crate) use whole::{read_one, read_text};

/// Shows how far the reading of one file has come, before a build proper.
pub(crate) trait Loading: Sync {
    /// Of a file of this many bytes, or 0 if that is not known.
    fn begin(&self, size: u64);
    fn advance(&self, bytes: u64);
}

/// A file to read: text, compressed text or an archive.
#[derive(Clone, Debug, Default)]
pub(crate) struct Input {
    /// The number of its split.
    pub split: usize,
    pub origin: Origin,
    /// Where its bytes are. For a pipe, that is a copy.
    pub path: PathBuf,
    pub size: u64,
    /// What follows `::`, if only a part of an archive is wanted.
    pub member: Option<String>,
    /// If it is a member that was copied out of its archive, where it starts in `path`.
    spooled_at: Option<u64>,
}

impl Input {
    /// A whole file, shown by its path.
    fn new(name: String, path: PathBuf, size: u64) -> Self {
        let shown = name_from_bytes(path.as_os_str().as_bytes());
        Self { origin: Origin { name, shown, class: None }, path, size, ..Self::default() }
    }

    fn open(&self, range: Range<u64>) -> Result<Stored> {
        Stored::open(self, range).cannot("read", self.origin.shown.as_ref())
    }

    /// Its name, with the wanted member.
    pub fn label(&self) -> String {
        match &self.member {
            Some(member) => self.origin.member(member).name,
            None => self.origin.name.clone(),
        }
    }
}

/// What a file or an archive's member is called.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Origin {
    /// In the dataset: relative to the inputs' common folder.
    pub name: String,
    /// In messages: as the user gave it.
    pub shown: String,
    /// What its place among the inputs says of all its records.
    pub class: Option<Arc<str>>,
}

impl Origin {
    fn member(&self, member: &str) -> Self {
        Self {
            name: format!("{}::{member}", self.name),
            shown: format!("{}::{member}", self.shown),
            class: self.class.clone(),
        }
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.shown)
    }
}

/// One file or member, while it is read.
#[derive(Debug)]
pub(crate) struct Stream {
    pub origin: Origin,
    /// What its bytes were decoded from.
    pub encoding: &'static Encoding,
}

/// A file name as text. Bytes that are not UTF-8 become `\xNN`, so that names stay distinct.
fn name_from_bytes(bytes: &[u8]) -> String {
    if let Ok(name) = std::str::from_utf8(bytes) {
        return name.into();
    }
    let chunks = bytes.utf8_chunks();
    chunks.map(|chunk| format!("{}{}", chunk.valid(), chunk.invalid().escape_ascii())).collect()
}
