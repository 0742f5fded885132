//! Finds a field or a column by its name.
//!
//! The last exact match wins. Without one, a name matches if it differs only in case, surrounding
//! white space or a byte-order mark, provided that no other name does.

use std::borrow::Cow;
use std::cell::OnceCell;
use std::collections::HashMap;

fn folded(name: &str) -> impl Iterator<Item = char> {
    name.trim().trim_start_matches('\u{feff}').chars().flat_map(char::to_lowercase)
}

/// Returns the index of `wanted` in `names`: the last exact match, or else the only loose match.
pub(crate) fn find_name<'a>(
    names: impl Iterator<Item = &'a str> + Clone,
    wanted: &str,
) -> Option<usize> {
    let names = names.enumerate();
    let exact = names.clone().filter(|(_, name)| *name == wanted).last();
    let mut similar = names.filter(|(_, name)| folded(name).eq(folded(wanted)));
    exact.or_else(|| similar.next().filter(|_| similar.next().is_none())).map(|(at, _)| at)
}

/// An index that gives the results of [`find_name`] in constant time, for many look-ups.
pub(crate) struct NameIndex<'a> {
    /// The last index of each name, and its number of occurrences.
    exact: HashMap<Cow<'a, str>, (usize, usize)>,
    /// The index of each folded name, or `None` if several names fold to it.
    similar: OnceCell<HashMap<String, Option<usize>>>,
}

impl<'a> NameIndex<'a> {
    pub fn new(names: impl Iterator<Item = impl Into<Cow<'a, str>>>) -> Self {
        let mut exact = HashMap::with_capacity(names.size_hint().0);
        for (at, name) in names.enumerate() {
            let (last, count) = exact.entry(name.into()).or_default();
            *last = at;
            *count += 1;
        }
        Self { exact, similar: OnceCell::new() }
    }

    pub fn find(&self, wanted: &str) -> Option<usize> {
        let fold_all = || {
            let mut similar = HashMap::new();
            for (name, &(at, count)) in &self.exact {
                let entry = similar.entry(folded(name).collect()).and_modify(|other| *other = None);
                entry.or_insert((count == 1).then_some(at));
            }
            similar
        };
        let similar =
            || *self.similar.get_or_init(fold_all).get(&String::from_iter(folded(wanted)))?;
        self.exact.get(wanted).map(|&(at, _)| at).or_else(similar)
    }

    /// Returns how often exactly this name occurs.
    pub fn count(&self, name: &str) -> usize {
        self.exact.get(name).map_or(0, |&(_, count)| count)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_index_agrees_with_the_search() {
        let names = ["a", "B ", "c", "C", "a", "\u{feff}d", "E", "E", " c"];
        let index = NameIndex::new(names.into_iter());
        for wanted in ["a", "A", "b", "c", "C", "c ", "d", "e", "E", "f"] {
            assert_eq!(index.find(wanted), find_name(names.into_iter(), wanted), "{wanted}");
        }
        assert_eq!(["a", "b", "e"].map(|name| index.find(name)), [Some(4), Some(1), None]);
    }
}
