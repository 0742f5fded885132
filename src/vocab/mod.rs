//! From the words of a corpus to their ids.
//!
//! While the text is read, a [`Lexicon`] counts each distinct word and gives it a provisional id.
//! A [`Recipe`] then makes the [`Vocabulary`], and a [`Recoder`] from provisional ids to final ones.

mod cache;
mod cut;
mod files;
mod key;
mod lexicon;
mod partition;
mod recipe;
mod recoder;
mod term_list;
mod tree;
mod vocabulary;

pub(crate) use files::import;
pub use files::{VocabFormat, save_vocab};
pub(crate) use lexicon::Lexicon;
pub(crate) use recipe::Recipe;
pub(crate) use recoder::Recoder;
pub(crate) use term_list::TermList;
use tree::Paths;
pub(crate) use vocabulary::Vocabulary;
