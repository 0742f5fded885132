//! Numbers the speakers of a corpus, or the states of its MLFs.

use std::collections::{BTreeSet, HashMap};

use serde::{Deserialize, Serialize};

use crate::vocab::TermList;

/// States that are numbers below this limit keep those numbers as their ids.
const MAX_NUMBERED: usize = 1 << 20;

/// Each term in the order of the ids, with its count.
#[derive(Serialize, Deserialize)]
pub(super) struct Terms(pub Vec<(String, u64)>);

impl Terms {
    /// Lists the `inherited` terms of a `--vocab` dataset, and then the other `names` in sorted order.
    pub fn new<'a>(inherited: Option<&TermList>, names: impl Iterator<Item = &'a str>) -> Self {
        let old = inherited.iter().flat_map(|list| list.iter());
        let mut terms =
            Vec::from_iter(old.map(|(term, _)| String::from_utf8_lossy(term).into_owned()));
        let mut names = BTreeSet::from_iter(names);
        terms.iter().for_each(|term| _ = names.remove(&term[..]));
        terms.extend(names.into_iter().map(String::from));
        Self(terms.into_iter().map(|term| (term, 0)).collect())
    }

    /// Lists 0, 1, 2 and so on up to the greatest of `names`, if all of them are such numbers.
    pub fn numbers<'a>(mut names: impl Iterator<Item = &'a str>) -> Option<Self> {
        let number = |name: &str| {
            name.parse().ok().filter(|n: &usize| *n < MAX_NUMBERED && n.to_string() == name)
        };
        let end = names.try_fold(0, |end, name| Some(end.max(number(name)? + 1)))?;
        Some(Self((0..end).map(|number| (number.to_string(), 0)).collect()))
    }

    pub fn ids(&self) -> HashMap<String, i32> {
        self.0.iter().map(|(term, _)| term.clone()).zip(0..).collect()
    }

    pub fn to_list(&self) -> TermList {
        let mut list = TermList::default();
        self.0.iter().for_each(|(term, count)| list.push(term.as_bytes(), *count));
        list
    }
}
