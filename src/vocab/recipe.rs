//! Where a table's terms come from, and what becomes of other words.

use shardc_reader::Role;

use super::cut::Cut;
use super::lexicon::Census;
use super::recoder::DROPPED;
use super::{Recoder, Vocabulary};
use crate::{Error, Oov, Options, Result};

#[derive(Debug)]
pub(crate) struct Recipe {
    terms: Terms,
    oov: Oov,
}

#[derive(Debug)]
enum Terms {
    Counted(Cut),
    Imported(Vocabulary),
}

impl Recipe {
    /// The recipe of resolved options. `imported` is the vocabulary behind `--vocab`.
    pub fn new(options: &Options, imported: Option<Vocabulary>) -> Result<Self> {
        let oov = options.oov.unwrap_or_default();
        let terms = match imported {
            Some(vocabulary)
                if oov == Oov::Unk && !vocabulary.specials.contains_key(&Role::Unk) =>
            {
                return Err(Error::usage(
                    "the --vocab has no id for unknown words. Use --oov drop",
                ));
            }
            Some(vocabulary) => Terms::Imported(vocabulary),
            None => Terms::Counted(Cut::new(options)),
        };
        Ok(Self { terms, oov })
    }

    /// `rows` is the number of rows in which the census counted.
    pub fn apply(&self, census: &Census, rows: u64) -> Result<(Vocabulary, Recoder)> {
        let (vocabulary, provisional_ids) = match &self.terms {
            Terms::Counted(cut) => cut.apply(census, rows)?,
            Terms::Imported(vocabulary) => {
                let find = |span| census.get(&vocabulary.terms.values.bytes()[span]);
                let words = vocabulary.terms.spans().map(find);
                (vocabulary.clone(), words.map(|word| Some(word?.provisional as u32)).collect())
            }
        };
        let unknown = vocabulary.specials.get(&Role::Unk).copied();
        let others = unknown.filter(|_| self.oov == Oov::Unk).unwrap_or(DROPPED);
        let mut final_ids = vec![others; census.id_limit()];
        for (id, provisional) in provisional_ids.into_iter().enumerate() {
            if let Some(provisional) = provisional {
                final_ids[provisional as usize] = id as i32;
            }
        }
        Ok((vocabulary, Recoder { final_ids, unknown, drops: others == DROPPED }))
    }
}
