//! A vocabulary whose ids are known before the text is read. The text adds at most their counts.

use super::counter::WordCounter;
use super::histogram::Histogram;
use super::recoder::id_for_unknown_words;
use super::term_list::TermList;
use super::vocabulary::Vocabulary;
use crate::error::{Error, Result};
use crate::formats::is_space;
use crate::options::Tree;
use crate::util::quote_excerpt;

#[derive(Debug)]
pub(crate) struct FixedVocab {
    pub(super) list: TermList,
    pub(super) tree: Tree,
    /// Whether the source yields words to look up, rather than final ids.
    pub(super) needs_lookup: bool,
    /// Whether words without an id are dropped from their rows (`--oov drop`).
    pub(super) drops_unknown: bool,
}

impl FixedVocab {
    /// Returns the counter in which the source looks up its words, or `None` if it yields final
    /// ids.
    pub fn counter(&self, threads: usize) -> Result<Option<WordCounter>> {
        let Self { list, drops_unknown, .. } = self;
        // With `--oov drop`, a special without a vector is dropped like any other word without one.
        let words =
            list.vectors.as_ref().filter(|_| *drops_unknown).map_or(usize::MAX, |v| v.rows());
        let terms = list.iter().take(words).map(|(term, _)| term);
        self.needs_lookup
            .then(|| WordCounter::fixed(threads, terms, id_for_unknown_words(list, *drops_unknown)))
            .transpose()
    }

    pub fn terms(&self) -> &TermList {
        &self.list
    }

    /// Returns whether [`Self::apply`] needs a histogram of the ids in the rows.
    pub fn needs_histogram(&self) -> bool {
        self.list.lacks_counts || self.list.tokenizer.is_some()
    }

    pub fn apply(&self, ids: &Histogram) -> Result<Vocabulary> {
        let mut list = self.list.clone();
        if list.lacks_counts {
            let counts = Vec::from_iter((0..list.len()).map(|id| ids.get(id).unwrap_or(0)));
            self.check(&counts)?;
            list.set_counts(counts);
        }
        let specials = list.special_terms().into_iter();
        let seen = specials.filter(|(role, _)| ids.get(list.specials[role] as usize).is_some());
        let seen = seen.map(|(_, term)| term.into()).collect();
        Vocabulary { seen, ..list.into() }.with_tree(self.tree)
    }

    /// Rejects a file such as a corpus or word vectors that was read as a word list, with each
    /// whole line as a term.
    fn check(&self, counts: &[u64]) -> Result<()> {
        let list = &self.list;
        if let Some((first, _)) =
            list.iter().next().filter(|(term, _)| term.iter().any(|&b| is_space(b)))
            && (self.needs_lookup && list.vectors.is_none())
            && (0..).zip(counts).all(|(id, &n)| n == 0 || list.specials.values().any(|&s| s == id))
        {
            return Err(Error::corpus(format!(
                "no line of the --vocab matches a word of the text; its first line is {}. The \
                 file must have one word per line, or a word and its count. For word vectors, use \
                 --embeddings",
                quote_excerpt(first)
            )));
        }
        Ok(())
    }
}
