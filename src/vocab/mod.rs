//! Turns the words of a corpus into ids.
//!
//! During the scan, a [`WordCounter`] counts each distinct word and gives it a provisional id.
//! [`Pruning`] then makes the [`Vocabulary`], and a [`Recoder`] from provisional ids to final ones.
//! Counts that are spread over several counters go through [`merge`].

mod cache;
mod counter;
mod files;
mod fixed;
mod histogram;
mod imported;
mod key;
pub(crate) mod merge;
mod packed;
mod partition;
mod pruning;
mod recoder;
mod source;
mod table;
mod tags;
mod term_list;
mod tree;
mod vectors;
mod vocabulary;

use shardc_reader::Role;

pub(crate) use counter::{WordCounter, WordCounts};
pub(crate) use files::{ROLE_KEYS, import, import_paths, model_folder};
pub use files::{VocabFormat, save, save_vocab};
pub(crate) use histogram::{Histogram, IdCounter};
pub(crate) use imported::{Imported, Tables};
pub(crate) use packed::{PackedWords, Word};
pub(crate) use partition::WORD_BYTES;
pub(crate) use pruning::Pruning;
pub(crate) use recoder::{Recoder, drop_missing};
pub(crate) use source::VocabSource;
pub(crate) use tags::TagIds;
pub(crate) use term_list::{Categories, TermList};
pub(crate) use vocabulary::Vocabulary;

// The names of a treebank's tables, other than the vocabulary.
pub(crate) const LOWER: &str = "lower";
pub(crate) const UPOS: &str = "upos";
pub(crate) const XPOS: &str = "xpos";
pub(crate) const DEPREL: &str = "deprel";
pub(crate) const CHAR: &str = "char";

/// The specials of a table of tags. They follow the tags, as SyntaxNet's ids for an unknown tag and
/// for no tag do.
pub(crate) const TAG_SPECIALS: [(Role, &str); 2] = [(Role::Unk, "<unk>"), (Role::Pad, "<pad>")];
