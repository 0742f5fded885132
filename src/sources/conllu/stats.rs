//! Finds the categories (`upos`) that each tag (`xpos`) occurs with in a treebank's counted splits.

use std::collections::{BTreeMap, HashSet};

use serde::{Deserialize, Serialize};

use crate::util::{join_truncated, pluralize, quote_excerpt};
use crate::vocab::Categories;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct TreebankStats {
    /// The categories of each tag, in order of first occurrence.
    categories: BTreeMap<String, Vec<String>>,
}

impl TreebankStats {
    pub fn merge(&mut self, later: Self) {
        for (tag, categories) in later.categories {
            let merged = self.categories.entry(tag).or_default();
            let new = Vec::from_iter(categories.into_iter().filter(|new| !merged.contains(new)));
            merged.extend(new);
        }
    }

    /// Records the distinct (tag, category) pairs of a block's words. No pairs may have been
    /// recorded before.
    pub(super) fn add_tag_pairs<'a>(&mut self, words: impl Iterator<Item = (&'a str, &'a str)>) {
        let mut seen = HashSet::new();
        for (tag, category) in words.filter(|&pair| seen.insert(pair)) {
            self.categories.entry(tag.into()).or_default().push(category.into());
        }
    }

    /// Returns the first category of each tag, and a note about the tags that have several.
    pub(super) fn first_categories(&self) -> (Categories, Option<String>) {
        let mut firsts = Categories::new();
        let mut conflicts = Vec::new();
        for (tag, categories) in &self.categories {
            firsts.extend(categories.first().map(|first| (tag.clone().into(), first.clone())));
            if categories.len() > 1 {
                let [tag, all] =
                    [quoted_field(tag), join_truncated(categories.iter().map(|c| quoted_field(c)))];
                conflicts.push(format!("{tag} ({all})"));
            }
        }
        let note = (!conflicts.is_empty()).then(|| {
            format!(
                "{} with more than one category: {}. The column upos keeps each word's category, \
                 but the table xpos lists only the first for each tag",
                pluralize(conflicts.len() as u64, "tag"),
                join_truncated(conflicts)
            )
        });
        (firsts, note)
    }
}

/// Quotes a field as the treebank writes it, with `_` for an empty one.
fn quoted_field(field: &str) -> String {
    quote_excerpt(if field.is_empty() { "_" } else { field })
}
