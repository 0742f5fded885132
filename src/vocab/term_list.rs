//! An in-memory list of terms that do not come from counting the text: specials, or an imported
//! vocabulary.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::Hasher;
use std::sync::Arc;

use shardc_reader::Role;
use shardc_reader::format::Checksum;

use super::tree::TreePaths;
use super::vectors::Vectors;
use crate::error::{Error, Result};
use crate::tokenize::SubwordTokenizer;
use crate::util::{join_truncated, quote_excerpt};

/// The category of each tag.
pub(crate) type Categories = BTreeMap<Vec<u8>, String>;

#[derive(Clone, Debug, Default)]
pub(crate) struct TermList {
    text: Vec<u8>,
    /// The length and count of each term.
    entries: Vec<(usize, u64)>,
    /// Whether the counts are still to be taken from the text, as a word list has none.
    pub lacks_counts: bool,
    /// The id of each role in the whole vocabulary.
    pub specials: BTreeMap<Role, i32>,
    pub tree: Option<TreePaths>,
    pub vectors: Option<Arc<Vectors>>,
    pub categories: Option<Categories>,
    /// The tokenizer whose tokens these are.
    pub tokenizer: Option<Arc<SubwordTokenizer>>,
}

impl TermList {
    /// Makes a list of `classes`, whose counts are still to be taken.
    pub fn from_classes(classes: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Self {
        let mut list = Self { lacks_counts: true, ..Self::default() };
        classes.into_iter().for_each(|class| list.push(class.as_ref(), 0));
        list
    }

    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn push(&mut self, term: &[u8], count: u64) {
        self.text.extend_from_slice(term);
        self.entries.push((term.len(), count));
    }

    pub fn iter(&self) -> impl Iterator<Item = (&[u8], u64)> {
        let mut rest = &self.text[..];
        self.entries
            .iter()
            .filter_map(move |&(length, count)| Some((rest.split_off(..length)?, count)))
    }

    pub fn set_counts(&mut self, counts: Vec<u64>) {
        self.entries.iter_mut().zip(counts).for_each(|(entry, count)| entry.1 = count);
    }

    pub(super) fn with_specials(self, specials: BTreeMap<Role, i32>) -> Self {
        Self { specials, ..self }
    }

    /// Returns the id of `term`, or its last id if it is repeated.
    pub fn position(&self, term: &str) -> Option<usize> {
        let ids = self.iter().enumerate().filter(|(_, (other, _))| *other == term.as_bytes());
        ids.last().map(|(id, _)| id)
    }

    /// Returns each role with its term.
    pub fn special_terms(&self) -> Vec<(Role, String)> {
        let term = |id: i32| Some(String::from_utf8_lossy(self.iter().nth(id as usize)?.0).into());
        self.specials.iter().filter_map(|(&role, &id)| Some((role, term(id)?))).collect()
    }

    /// Gives each role its term's id. Appends the terms that are missing, and returns them.
    pub fn add_specials<'a>(&mut self, specials: &'a [(Role, String)]) -> Result<Vec<&'a str>> {
        if self.tokenizer.is_some() {
            return self.reassign_roles(specials).map(|()| Vec::new());
        }
        let mut added = Vec::new();
        for (role, term) in specials {
            let id = self.position(term).unwrap_or(self.len());
            if *self.specials.entry(*role).or_insert(id as i32) != id as i32 || term.is_empty() {
                return Err(Error::usage(format!(
                    "--special {role}={term} would change a special token of the --vocab dataset, \
                     whose ids are fixed. Remove that option"
                )));
            }
            if id == self.len() {
                self.push(term.as_bytes(), 0);
                added.push(&term[..]);
            }
        }
        Ok(added)
    }

    /// Reassigns roles among a tokenizer's tokens. A tokenizer is never extended, and its ids do
    /// not depend on the roles.
    fn reassign_roles(&mut self, specials: &[(Role, String)]) -> Result<()> {
        for (role, term) in specials {
            match self.position(term) {
                _ if term.is_empty() => self.specials.remove(role),
                Some(id) => self.specials.insert(*role, id as i32),
                None => {
                    let current =
                        BTreeSet::from_iter(self.special_terms().into_iter().map(|s| s.1));
                    let such = (!current.is_empty()).then(|| {
                        format!(", such as {}", join_truncated(current.iter().map(quote_excerpt)))
                    });
                    return Err(Error::usage(format!(
                        "--special {role}={term} is not a token of the tokenizer, and shardc \
                         cannot add one. Choose one of its own tokens{}",
                        such.unwrap_or_default()
                    )));
                }
            };
        }
        Ok(())
    }

    /// Hashes the list's content, so that the result does not depend on how a file was saved.
    pub fn checksum(&self) -> Checksum {
        let mut hasher = twox_hash::XxHash3_64::new();
        hasher.write(&[self.lacks_counts.into(), self.tree.is_some().into()]);
        let vectors = self.vectors.as_ref().map(|vectors| (vectors.width(), vectors.checksum()));
        let categories = self.categories.as_ref().map(Vec::from_iter);
        hasher.write(serde_json::json!([vectors, categories]).to_string().as_bytes());
        self.tokenizer.iter().for_each(|tokenizer| hasher.write(tokenizer.json.as_bytes()));
        let mut path = Vec::new();
        let mut code = Vec::new();
        for (id, (term, count)) in self.iter().enumerate() {
            let depth = self.tree.as_ref().map_or(0, |tree| tree.append(id, &mut path, &mut code));
            hasher.write(bytemuck::cast_slice(&[term.len() as u64, count, depth as u64]));
            hasher.write(term);
            hasher.write(bytemuck::cast_slice(&path));
            hasher.write(bytemuck::cast_slice(&code));
            path.clear();
            code.clear();
        }
        Checksum(hasher.finish())
    }
}
