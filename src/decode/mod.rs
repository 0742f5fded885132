//! Stored bytes to text: takes off compression, archives and text encodings.
//!
//! However a text file was saved, later layers see UTF-8 with LF line ends and no byte-order mark.

mod archive;
mod compression;
mod encoding;
mod expansion_limit;
mod file_type;
mod layers;
mod line_ends;
mod members;
mod spool;
#[cfg(test)]
mod tests;
mod unpacker;
mod whole_file;

pub(crate) use file_type::{FileType, by_signature, is_columnar};
pub(crate) use layers::{LayerReader, UnpackedFile};
pub(crate) use line_ends::{LineEndNormalizer, TextKind};
pub(crate) use members::ArchiveAccess;
pub(crate) use spool::Spooler;
pub(crate) use unpacker::{FIRST_MEMBERS, Unpacker};
pub(crate) use whole_file::{decode_text, read_one, read_text};
