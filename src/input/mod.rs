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
mod select;
mod sniff;
mod unpack;
mod whole;
mod wildcard;

use std::fmt;
use std::fs::File;
use std::path::PathBuf;

use encoding_rs::Encoding;

use crate::Result;
use crate::error::IoContext;

pub(crate) use blocks::{Block, Cutter, Segment};
pub(crate) use digest::Digest;
pub(crate) use discover::discover;
pub(crate) use fault::Fault;
pub(crate) use framing::{Framing, is_blank, is_space};
pub(crate) use select::{Filter, PassedOver, is_litter};
pub(crate) use unpack::{Part, Unpacker};
pub(crate) use whole::read_text;

/// A file to read: text, compressed text or an archive.
#[derive(Clone, Debug)]
pub(crate) struct Input {
    /// The number of its split.
    pub split: usize,
    pub origin: Origin,
    /// Where its bytes are. For a pipe, that is a copy.
    pub path: PathBuf,
    pub size: u64,
    /// What follows `::`, if only a part of an archive is wanted.
    pub member: Option<String>,
}

impl Input {
    fn open(&self) -> Result<File> {
        File::open(&self.path).cannot("read", self.origin.shown.as_ref())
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
}

impl Origin {
    fn member(&self, member: &str) -> Self {
        Self {
            name: format!("{}::{member}", self.name),
            shown: format!("{}::{member}", self.shown),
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
    let chunks = bytes.utf8_chunks();
    chunks.map(|chunk| format!("{}{}", chunk.valid(), chunk.invalid().escape_ascii())).collect()
}
