//! Where a table's terms come from, and what becomes of other words.

use std::collections::BTreeSet;

use shardc_reader::Role;

use super::cut::Cut;
use super::lexicon::Census;
use super::recoder::NO_ID;
use super::vocabulary::LISTED;
use super::{Lexicon, Recoder, TermList, Vocabulary};
use crate::input::is_space;
use crate::printing::quoted;
use crate::{Error, Oov, Options, Result, Tree};

#[derive(Debug)]
pub(crate) struct Recipe {
    terms: Terms,
    /// Unless it is a table of words, what it lacks gets its unknown id, or else -1.
    oov: Option<Oov>,
    tree: Tree,
}

#[derive(Debug)]
enum Terms {
    Counted(Cut),
    Listed(Box<TermList>),
    /// These, and all others that any split has.
    Sorted(BTreeSet<String>),
}

impl Recipe {
    /// A table of words, under resolved options.
    pub fn words(options: &Options, imported: Option<TermList>) -> Result<Self> {
        let oov = options.oov.unwrap_or_default();
        let terms = match imported {
            Some(list) if oov == Oov::Unk && !list.specials.contains_key(&Role::Unk) => {
                return Err(Error::usage(
                    "the --vocab has no id for unknown words. Add one with --special unk='<unk>', \
                     or compile text with --oov drop",
                ));
            }
            Some(list) => Terms::Listed(list.into()),
            None => Terms::Counted(Cut::of_words(options)),
        };
        Ok(Self { terms, oov: Some(oov), tree: options.tree.unwrap_or_default() })
    }

    /// A table of a few tags or classes: those of `list`, or else all that are counted.
    pub fn tags(list: Option<TermList>) -> Self {
        let terms =
            list.map_or_else(|| Terms::Counted(Cut::of_tags()), |l| Terms::Listed(l.into()));
        Self { terms, oov: None, tree: Tree::None }
    }

    /// A table of the classes that have folders, and of those that fields hold.
    pub fn classes(folders: BTreeSet<String>) -> Self {
        Self { terms: Terms::Sorted(folders), oov: None, tree: Tree::None }
    }

    /// An empty lexicon, for this many threads and bytes of input.
    pub fn lexicon(&self, threads: usize, bytes: u64) -> Lexicon {
        Lexicon::new(threads, if self.oov.is_some() { bytes } else { 0 })
    }

    /// `rows` is the number of rows in which the census counted.
    pub fn apply(&self, census: Census, rows: u64) -> Result<(Vocabulary, Recoder)> {
        let (order, list) = match &self.terms {
            Terms::Counted(cut) => cut.apply(&census, rows)?,
            Terms::Listed(list) => (vec![LISTED; list.len()], TermList::clone(list)),
            Terms::Sorted(folders) => {
                let list = sorted(folders, &census);
                (vec![LISTED; list.len()], list)
            }
        };
        let mut vocabulary = Vocabulary { order, census, list };
        let (unknown, drops) =
            (vocabulary.specials().get(&Role::Unk).copied(), self.oov == Some(Oov::Drop));
        let others = unknown.filter(|_| !drops).unwrap_or(NO_ID);
        let mut final_ids = vec![others; vocabulary.census.absent() as usize + 1];
        // A special without a vector is no more a word than any other token without one.
        let words =
            vocabulary.list.vectors.as_ref().filter(|_| drops).map(|vectors| vectors.rows());
        // Of the ids that a word has in a file of vectors, the last counts.
        for (id, word) in vocabulary.provisional_ids().enumerate().take(words.unwrap_or(usize::MAX))
        {
            final_ids[word as usize] = id as i32;
        }
        if vocabulary.list.lacks_counts {
            self.count(&mut vocabulary, &final_ids)?;
        }
        Ok((vocabulary.with_tree(self.tree)?, Recoder { final_ids, drops }))
    }

    /// Gives a list the counts of the text.
    fn count(&self, vocabulary: &mut Vocabulary, final_ids: &[i32]) -> Result<()> {
        let Vocabulary { census, list, .. } = vocabulary;
        let mut counts = vec![0; list.len()];
        for word in census.words() {
            if let Ok(id) = usize::try_from(final_ids[word.provisional as usize]) {
                counts[id] += word.count;
            }
        }
        // Such as a corpus or word vectors, whose lines would each be one term.
        if let Some((first, _)) =
            list.iter().next().filter(|(term, _)| term.iter().any(|&b| is_space(b)))
            && (self.oov.is_some() && list.vectors.is_none())
            && (0..).zip(&counts).all(|(id, &n)| n == 0 || list.specials.values().any(|&s| s == id))
        {
            return Err(Error::corpus(format!(
                "no line of the --vocab is a word of the text; the first is {}. Give it one word a \
                 line, or a word and its count. For word vectors, use --embeddings",
                quoted(first)
            )));
        }
        list.set_counts(counts);
        Ok(())
    }
}

/// By their bytes. Numbers from fields go by value, so that the classes 0 to 11 keep those ids.
fn sorted(folders: &BTreeSet<String>, census: &Census) -> TermList {
    let seen = census.words().map(|word| word.bytes).filter(|class| !class.is_empty());
    let mut classes =
        Vec::from_iter(BTreeSet::from_iter(seen.chain(folders.iter().map(String::as_bytes))));
    let value =
        |class: &[u8]| str::from_utf8(class).ok()?.parse::<f64>().ok().filter(|n| n.is_finite());
    if folders.is_empty() && classes.iter().all(|class| value(class).is_some()) {
        classes.sort_by(|a, b| value(a).unwrap_or(0.0).total_cmp(&value(b).unwrap_or(0.0)));
    }
    let mut list = TermList::default();
    classes.into_iter().for_each(|class| list.push(class, 0));
    list.lacks_counts = true;
    list
}
