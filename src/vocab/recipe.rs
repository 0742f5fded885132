//! Where a table's terms come from, and what becomes of other words.

use rayon::prelude::*;
use shardc_reader::Role;

use super::cut::Cut;
use super::files::quoted;
use super::lexicon::Census;
use super::recoder::DROPPED;
use super::vocabulary::LISTED;
use super::{Paths, Recoder, TermList, Vocabulary};
use crate::input::is_space;
use crate::{Error, Oov, Options, Result, Tree};

#[derive(Debug)]
pub(crate) struct Recipe {
    terms: Terms,
    oov: Oov,
    tree: Tree,
}

#[derive(Debug)]
enum Terms {
    Counted(Cut),
    Imported(TermList),
}

impl Recipe {
    /// The recipe of resolved options. `imported` is the vocabulary behind `--vocab`.
    pub fn new(options: &Options, imported: Option<TermList>) -> Result<Self> {
        let oov = options.oov.unwrap_or_default();
        let terms = match imported {
            Some(list) if oov == Oov::Unk && !list.specials.contains_key(&Role::Unk) => {
                return Err(Error::usage(
                    "the --vocab has no id for unknown words. Use --oov drop, or add one with --special unk='<unk>'",
                ));
            }
            Some(list) => Terms::Imported(list),
            None => Terms::Counted(Cut::new(options)),
        };
        Ok(Self { terms, oov, tree: options.tree.unwrap_or_default() })
    }

    /// `rows` is the number of rows in which the census counted.
    pub fn apply(&self, census: Census, rows: u64) -> Result<(Vocabulary, Recoder)> {
        let (order, list) = match &self.terms {
            Terms::Counted(cut) => cut.apply(&census, rows)?,
            Terms::Imported(list) => (vec![LISTED; list.len()], list.clone()),
        };
        let mut vocabulary = Vocabulary { order, census, list };
        if vocabulary.list.lacks_counts {
            self.count(&mut vocabulary)?;
        }
        if self.tree != Tree::None && vocabulary.tree().is_none() {
            let counts: Vec<u64> = vocabulary.entries().map(|(_, count)| count).collect();
            vocabulary.list.tree = Some(Paths::build(&counts, self.tree)?);
        }
        let unknown = vocabulary.specials().get(&Role::Unk).copied();
        let others = unknown.filter(|_| self.oov == Oov::Unk).unwrap_or(DROPPED);
        let mut final_ids = vec![others; vocabulary.census.absent() as usize + 1];
        for (id, provisional) in vocabulary.provisional_ids().enumerate() {
            final_ids[provisional as usize] = id as i32;
        }
        Ok((vocabulary, Recoder { final_ids, unknown, drops: others == DROPPED }))
    }

    /// Gives a word list the counts of the text.
    fn count(&self, Vocabulary { census, list, .. }: &mut Vocabulary) -> Result<()> {
        let mut counts: Vec<u64> = list.iter().map(|(term, _)| census.get(term).count).collect();
        // Such as a corpus or word vectors, whose lines would each be one term.
        if let Some((first, _)) =
            list.iter().next().filter(|(term, _)| term.iter().any(|&b| is_space(b)))
            && (0..).zip(&counts).all(|(id, &n)| n == 0 || list.specials.values().any(|&s| s == id))
        {
            return Err(Error::corpus(format!(
                "no line of the --vocab is a word of the text; the first is {}. Give it one word a \
                 line, or a word and its count",
                quoted(&String::from_utf8_lossy(first))
            )));
        }
        if let (Some(&unknown), Oov::Unk) = (list.specials.get(&Role::Unk), self.oov) {
            let all: u64 =
                census.partitions().map(|words| words.map(|w| w.count).sum::<u64>()).sum();
            let others = all - counts.iter().sum::<u64>();
            counts[unknown as usize] += others;
        }
        list.set_counts(counts);
        Ok(())
    }
}
