//! What documents show beside their words: the types of kept fields, and what is worth a note.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::Quotes;
use crate::input::{Layout, Segment, Stream};

/// How many of the classes that were left out are remembered.
const EXAMPLES: usize = 5;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(in crate::source) struct Findings {
    /// For each kept field, a bit for each sort of value.
    sorts: Vec<u8>,
    /// The bytes that the tokenizer has no token for.
    pub(super) lacking: u64,
    /// The rows whose class is null or empty.
    pub(super) unlabelled: u64,
    /// The records that `--labels` leaves out, and the least of their classes.
    pub(super) left_out: (u64, BTreeSet<String>),
    /// The first file by name of which each is true.
    sights: BTreeMap<Sight, String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
enum Sight {
    Plain,
    Fields,
    Title,
    BareQuotes,
}

impl Findings {
    pub fn merge(&mut self, other: Self) {
        other.sorts.into_iter().enumerate().for_each(|(field, sorts)| self.add_sorts(field, sorts));
        self.lacking += other.lacking;
        self.unlabelled += other.unlabelled;
        self.left_out.0 += other.left_out.0;
        other.left_out.1.iter().for_each(|class| self.remember(class));
        other.sights.iter().for_each(|(&sight, file)| self.see(sight, file));
    }

    /// Those of the kept field with this number.
    pub(super) fn sorts(&self, field: usize) -> u8 {
        self.sorts.get(field).copied().unwrap_or(0)
    }

    #[inline]
    pub(super) fn add_sorts(&mut self, field: usize, sorts: u8) {
        if field >= self.sorts.len() {
            self.sorts.resize(field + 1, 0);
        }
        self.sorts[field] |= sorts;
    }

    pub(super) fn leave_out(&mut self, class: &str) {
        self.left_out.0 += 1;
        self.remember(class);
    }

    fn remember(&mut self, class: &str) {
        let classes = &mut self.left_out.1;
        if !classes.contains(class) && classes.insert(class.into()) && classes.len() > EXAMPLES {
            classes.pop_last();
        }
    }

    fn see(&mut self, sight: Sight, file: &str) {
        if self.sights.get(&sight).is_none_or(|first| file < first.as_str()) {
            self.sights.insert(sight, file.into());
        }
    }

    /// Takes note of the files that `segments` start. `is_columnar` if those are Parquet.
    pub(super) fn look_at(&mut self, segments: &[Segment], is_columnar: bool) {
        let firsts =
            segments.iter().filter(|segment| segment.starts_stream && !segment.range.is_empty());
        for Stream { origin, layout, .. } in firsts.map(|segment| &*segment.stream) {
            let header = if let Layout::Delimited(header) = layout { Some(header) } else { None };
            let is_plain = matches!(layout, Layout::Plain) && !is_columnar;
            let seen = [
                Some(if is_plain { Sight::Plain } else { Sight::Fields }),
                header.filter(|header| header.has_title).map(|_| Sight::Title),
                header
                    .filter(|h| h.is_guess && h.dialect.quotes == Quotes::None)
                    .map(|_| Sight::BareQuotes),
            ];
            seen.into_iter().flatten().for_each(|sight| self.see(sight, &origin.shown));
        }
    }

    pub(super) fn notes_on_files(&self) -> impl Iterator<Item = String> {
        let sights = &self.sights;
        let mixed = sights.get(&Sight::Plain).zip(sights.get(&Sight::Fields)).map(|(plain, other)| {
            format!(
                "{plain} was read as plain text, and {other} as records with fields. If one is no part \
                 of the corpus, choose files with --include"
            )
        });
        let title = sights.get(&Sight::Title);
        let title =
            title.map(|file| format!("the lines above a header were passed over, as in {file}"));
        let quotes = sights.get(&Sight::BareQuotes).map(|file| {
            format!("quotes were read as text, as in {file}. If they enclose fields, give --quotes double")
        });
        [mixed, title, quotes].into_iter().flatten()
    }
}
