//! The tables that map the ids in a dataset's columns to terms.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::Error;
use crate::Result;
use crate::Vocab;
use crate::format::lattice::ARCHIVE;
use crate::format::manifest::{Manifest, VOCAB};
use crate::source::Source;

#[derive(Clone, Debug)]
pub(crate) struct TermTables(BTreeMap<String, Arc<Vocab>>);

impl TermTables {
    pub fn new(source: &Source, manifest: &Manifest) -> Result<Self> {
        let columns = &manifest.columns;
        let tables = manifest.tables.iter().filter(|&(name, table)| {
            name == VOCAB
                || columns.iter().any(|column| column.table.as_ref() == Some(name))
                || table.columns.iter().any(|column| column.name == "term")
        });
        let tables =
            tables.map(|(name, table)| Ok((name.clone(), Arc::new(Vocab::new(source, table)?))));
        tables.collect::<Result<_>>().map(Self)
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(String::as_str)
    }

    pub fn find(&self, name: &str) -> Option<&Arc<Vocab>> {
        self.0.get(name)
    }

    pub fn get(&self, name: &str) -> Result<&Arc<Vocab>> {
        self.find(name).ok_or_else(|| Error::not_found("table", name, self.names()))
    }

    /// Compares the tables `names` with those of `other`. If an id has a different term or role, or
    /// with `tree` a different path, returns a message that names the table and suggests a fix.
    pub fn difference<'a>(
        &self,
        other: &Self,
        names: impl Iterator<Item = &'a str>,
        tree: bool,
    ) -> Result<Option<String>> {
        for name in names {
            let agree = match (self.find(name), other.find(name)) {
                (Some(a), Some(b)) => {
                    a.is_compatible_with(b, tree && a.has_tree() && b.has_tree())?
                }
                (a, b) => a.is_none() && b.is_none(),
            };
            if !agree {
                const REMEDY: &str = "Compile one dataset with the other as its --vocab";
                return Ok(Some(match name {
                    VOCAB => format!("vocabulary. {REMEDY}"),
                    ARCHIVE => "archives. Compile all lattices into one dataset".into(),
                    _ => format!("table {name}. {REMEDY}"),
                }));
            }
        }
        Ok(None)
    }
}
