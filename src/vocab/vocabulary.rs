//! A finished vocabulary: what `tables/vocab.parquet` holds.

use std::collections::BTreeMap;

use shardc_reader::format::manifest::VOCAB;
use shardc_reader::{Dataset, Role, Shard};

use crate::Result;
use crate::cells::Cells;

#[derive(Clone, Debug)]
pub(crate) struct Vocabulary {
    /// Strings, in the order of their ids.
    pub terms: Cells,
    pub counts: Vec<u64>,
    pub specials: BTreeMap<Role, i32>,
}

impl Vocabulary {
    pub fn len(&self) -> usize {
        self.counts.len()
    }

    /// Copies the vocabulary of a dataset.
    pub fn of(dataset: &Dataset) -> Result<Self> {
        let vocab = dataset.vocab()?;
        let table = &dataset.manifest().tables[VOCAB];
        // Damage here would spread to the new dataset, under fresh checksums.
        let file = Shard::open(dataset.path(), &table.file, &table.columns)?;
        (0..file.layout().row_groups.len())
            .try_for_each(|i| file.check_row_group(i, &table.columns))?;
        let ids = (0..=i32::MAX).take(vocab.len());
        let terms = ids.clone().map(|id| vocab.term(id)).collect::<Result<Vec<_>, _>>()?;
        let counts = ids.map(|id| vocab.count(id)).collect::<Result<_, _>>()?;
        Ok(Self { terms: Cells::strings(terms), counts, specials: table.specials.clone() })
    }
}
