//! Imports the vocabulary and the other tables of an existing dataset.

use std::path::Path;

use shardc_reader::format::manifest::VOCAB;
use shardc_reader::{Dataset, Part, Vocab};

use crate::columns::GROUP_VALUES;
use crate::error::Result;
use crate::options::{Inherited, Options};
use crate::tokenize::SubwordTokenizer;
use crate::vocab::imported::{Imported, Tables};
use crate::vocab::term_list::TermList;
use crate::vocab::tree::{ListedPaths, TreePaths};
use crate::vocab::vectors::Vectors;

pub(super) fn read(path: &Path, given: &Options, scratch: &Path) -> Result<Imported> {
    let dataset = crate::storage::dataset::open(path)?;
    dataset.manifest().verify_checksum(path)?;
    let mut tables = Tables::new();
    for name in dataset.table_names() {
        let specials = dataset.manifest().tables[name].specials.clone();
        let list = copy(checked_table(&dataset, name)?, scratch)?;
        tables.insert(name.into(), list.with_specials(specials));
    }
    if let Some(words) = tables.get_mut(VOCAB) {
        words.tokenizer =
            SubwordTokenizer::from_dataset(&dataset, given.parse_specials)?.map(Into::into);
    }
    let options = Options::from_manifest(&dataset)?;
    let columns = dataset.manifest().columns.clone();
    let inherited =
        Inherited { options, has_roles: true, has_counts: true, ..Inherited::default() };
    Ok(Imported { tables, inherited: Some(inherited), columns, ..Imported::default() })
}

/// Opens a table and verifies its checksums. Once the table is copied, corruption could no longer
/// be detected.
pub(super) fn checked_table<'a>(dataset: &'a Dataset, name: &str) -> Result<&'a Vocab> {
    let vocab = dataset.table(name)?;
    let table = &dataset.manifest().tables[name];
    dataset
        .source()
        .shard(&table.file, &table.columns, &Part::Whole)?
        .check(&table.file, &table.columns)?;
    Ok(vocab)
}

fn copy(table: &Vocab, scratch: &Path) -> Result<TermList> {
    let mut list = TermList::default();
    let mut steps = ListedPaths::default();
    for id in table.ids() {
        let term = table.term(id)?.as_bytes();
        list.push(term, table.count(id)?);
        if table.has_tree() {
            steps.push(table.path(id)?, table.code(id)?);
        }
        if let Some(category) = table.category(id)? {
            list.categories.get_or_insert_default().insert(term.into(), category.into());
        }
    }
    list.tree = table.has_tree().then_some(TreePaths::Listed(steps));
    if let Some(width) = table.vector_size() {
        list.vectors = Some(copy_vectors(table, Vectors::new(width, scratch)?)?.into());
    }
    Ok(list)
}

/// Copies a table's vectors, without the zero vectors of specials that were appended to it.
fn copy_vectors(table: &Vocab, mut vectors: Vectors) -> Result<Vectors> {
    let end = table.len_without_added_specials()?;
    let mut numbers = Vec::new();
    for id in 0..end {
        numbers.extend_from_slice(table.vector(id)?);
        if numbers.len() >= GROUP_VALUES || id + 1 == end {
            vectors.append(&numbers)?;
            numbers.clear();
        }
    }
    Ok(vectors)
}
