//! From the words of a corpus to their ids.
//!
//! While the text is read, a [`Lexicon`] counts each distinct word and gives it a provisional id.
//! A [`Cut`] then makes the [`Vocabulary`], and a [`Recoder`] from provisional ids to final ones. Words
//! that are not all in one lexicon go through [`merge`].

mod cache;
mod cut;
mod files;
mod fixed;
mod histogram;
mod imported;
mod key;
mod lexicon;
pub(crate) mod merge;
mod packed;
mod partition;
mod recipe;
mod recoder;
mod table;
mod tags;
mod term_list;
mod tree;
mod vectors;
mod vocabulary;

use shardc_reader::Role;

pub(crate) use cut::Cut;
pub use files::{VocabFormat, save_vocab};
pub(crate) use files::{files, import, save};
pub(crate) use histogram::Histogram;
pub(crate) use imported::{Imported, Tables};
pub(crate) use lexicon::{Census, Lexicon};
pub(crate) use packed::{Packed, Word};
pub(crate) use partition::WORD_BYTES;
pub(crate) use recipe::Recipe;
use recoder::id_of_others;
pub(crate) use recoder::{Recoder, drop_missing};
pub(crate) use tags::TagIds;
pub(crate) use term_list::{Categories, TermList};
use tree::Paths;
use vectors::Vectors;
pub(crate) use vocabulary::Vocabulary;

// The tables of a treebank, beside the vocabulary.
pub(crate) const LOWER: &str = "lower";
pub(crate) const UPOS: &str = "upos";
pub(crate) const XPOS: &str = "xpos";
pub(crate) const DEPREL: &str = "deprel";
pub(crate) const CHAR: &str = "char";

/// They follow the tags of a table, as SyntaxNet's ids for an unknown tag and for none do.
const TAG_SPECIALS: [(Role, &str); 2] = [(Role::Unk, "<unk>"), (Role::Pad, "<pad>")];
