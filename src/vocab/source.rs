//! Says where a table's terms come from: counted words, a fixed vocabulary, or tags.

use std::collections::BTreeSet;

use shardc_reader::Role;

use super::fixed::FixedVocab;
use super::pruning::Pruning;
use super::tags::Tags;
use super::term_list::TermList;
use crate::error::{Error, Result};
use crate::options::{Tree, VocabConfig};

#[derive(Debug)]
pub(crate) enum VocabSource {
    /// The words of the text, which may be more than memory holds.
    Counted(Pruning),
    /// Words whose ids are known before the text is read.
    Fixed(Box<FixedVocab>),
    /// A few tags or classes.
    Tags(Tags),
}

impl VocabSource {
    /// Chooses the source for a table of words. `options` must be resolved.
    pub fn words(config: &VocabConfig, imported: Option<TermList>) -> Result<Self> {
        let drops_unknown = config.drops_unknown;
        match imported {
            Some(list) if !drops_unknown && !list.specials.contains_key(&Role::Unk) => {
                Err(Error::usage(
                    "the --vocab has no id for unknown words. Add one with --special unk='<unk>', or \
                 compile text with --oov drop",
                ))
            }
            Some(list) => Ok(Self::Fixed(
                FixedVocab { list, tree: config.tree, needs_lookup: true, drops_unknown }.into(),
            )),
            None => Ok(Self::Counted(Pruning::for_words(config))),
        }
    }

    /// Makes a fixed table for a source that yields final ids itself, without a word counter.
    pub fn with_final_ids(list: TermList, tree: Tree) -> Self {
        Self::Fixed(FixedVocab { list, tree, needs_lookup: false, drops_unknown: false }.into())
    }

    /// Makes a table of a few tags or classes: those of `list`, or else all that are counted.
    pub fn tags(list: Option<TermList>) -> Self {
        Self::Tags(list.map_or(Tags::Counted, |list| Tags::Listed(list.into())))
    }

    /// Makes a table of classes: the names of `folders`, plus the classes found in label fields.
    pub fn classes(folders: BTreeSet<String>) -> Self {
        Self::Tags(Tags::Sorted(folders))
    }

    /// Returns the table's terms, if no id changes or is dropped after a row is read.
    pub fn final_terms(&self) -> Option<&TermList> {
        match self {
            Self::Fixed(fixed) if !fixed.drops_unknown => Some(fixed.terms()),
            _ => None,
        }
    }

    /// Returns whether words that the table lacks are dropped from their rows.
    pub fn drops_unknown(&self) -> bool {
        match self {
            Self::Counted(pruning) => pruning.drops_unknown,
            Self::Fixed(fixed) => fixed.drops_unknown,
            Self::Tags(_) => false,
        }
    }
}
