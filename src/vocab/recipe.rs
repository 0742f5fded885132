//! Where a table's terms come from, and what becomes of other words.

use shardc_reader::Role;

use super::cut::Cut;
use super::lexicon::Census;
use super::recoder::DROPPED;
use super::vocabulary::LISTED;
use super::{Recoder, TermList, Vocabulary};
use crate::{Error, Oov, Options, Result};

#[derive(Debug)]
pub(crate) struct Recipe {
    terms: Terms,
    oov: Oov,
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
                    "the --vocab has no id for unknown words. Use --oov drop",
                ));
            }
            Some(list) => Terms::Imported(list),
            None => Terms::Counted(Cut::new(options)),
        };
        Ok(Self { terms, oov })
    }

    /// `rows` is the number of rows in which the census counted.
    pub fn apply(&self, census: Census, rows: u64) -> Result<(Vocabulary, Recoder)> {
        let (order, list) = match &self.terms {
            Terms::Counted(cut) => cut.apply(&census, rows)?,
            Terms::Imported(list) => (vec![LISTED; list.len()], list.clone()),
        };
        let vocabulary = Vocabulary { order, census, list };
        let unknown = vocabulary.specials().get(&Role::Unk).copied();
        let others = unknown.filter(|_| self.oov == Oov::Unk).unwrap_or(DROPPED);
        let mut final_ids = vec![others; vocabulary.census.absent() as usize + 1];
        for (id, provisional) in vocabulary.provisional_ids().enumerate() {
            final_ids[provisional as usize] = id as i32;
        }
        Ok((vocabulary, Recoder { final_ids, unknown, drops: others == DROPPED }))
    }
}
