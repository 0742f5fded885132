//! From the words of a corpus to their ids.
//!
//! While the text is read, a [`Lexicon`] counts each distinct word and gives it a provisional id.
//! A [`Recipe`] then makes the [`Vocabulary`], and a [`Recoder`] from provisional ids to final ones.

mod cache;
mod cut;
mod files;
mod imported;
mod key;
mod lexicon;
mod partition;
mod recipe;
mod recoder;
mod table;
mod term_list;
mod tree;
mod vectors;
mod vocabulary;

use shardc_reader::Role;

pub use files::{VocabFormat, save_vocab};
pub(crate) use files::{files, import};
pub(crate) use imported::{Imported, Tables};
pub(crate) use lexicon::Lexicon;
pub(crate) use recipe::Recipe;
pub(crate) use recoder::Recoder;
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
