//! The category (`upos`) that each tag (`xpos`) is first seen with.

use std::collections::{BTreeMap, HashMap};
use std::sync::Mutex;

use crate::memory::lock;
use crate::printing::{counted, listed, quoted};
use crate::vocab::Categories;

/// Where a word is: the order of its block, and its number there.
type Place = ((usize, usize), usize);

/// For each tag, where each of its categories is first seen.
#[derive(Debug, Default)]
pub(super) struct Pairs(Mutex<BTreeMap<String, BTreeMap<String, Place>>>);

impl Pairs {
    /// Adds the tags and categories of a block's words.
    pub fn add<'a>(&self, order: (usize, usize), words: impl Iterator<Item = (&'a str, &'a str)>) {
        let mut firsts = HashMap::new();
        words.enumerate().for_each(|(number, pair)| _ = firsts.entry(pair).or_insert(number));
        let mut all = lock(&self.0);
        for ((tag, category), number) in firsts {
            let place = (order, number);
            let first = all.entry(tag.into()).or_default().entry(category.into()).or_insert(place);
            *first = place.min(*first);
        }
    }

    /// Each tag's first category, and a note on the tags that have more.
    pub fn finish(&self) -> (Categories, Option<String>) {
        let (mut firsts, mut conflicts) = (Categories::new(), Vec::new());
        for (tag, places) in lock(&self.0).iter() {
            let mut categories: Vec<_> = places.keys().collect();
            categories.sort_by_key(|&category| places[category]);
            firsts.insert(tag.clone().into(), categories[0].clone());
            if categories.len() > 1 {
                let [tag, all] = [shown(tag), listed(categories.iter().map(|c| shown(c)))];
                conflicts.push(format!("{tag} ({all})"));
            }
        }
        let note = (!conflicts.is_empty()).then(|| {
            format!(
                "{} with more than one category: {}. Each word keeps its own in upos, and the table \
                 xpos has one for each tag",
                counted(conflicts.len() as u64, "tag"),
                listed(conflicts)
            )
        });
        (firsts, note)
    }
}

/// As the treebank has it.
fn shown(field: &str) -> String {
    quoted(if field.is_empty() { "_" } else { field })
}
