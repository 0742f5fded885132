//! Label directories: text, with the folder that each file lies in as the class of its rows.

mod doubts;
mod layout;

use std::collections::{BTreeMap, BTreeSet, HashSet};

use shardc_reader::format::manifest::{Column, LABEL, Type};

use super::text::Text;
use super::{Batch, Reading, Textual};
use crate::cells::Cells;
use crate::input::{Block, Found, Framing};
use crate::printing::{listed, quoted};
use crate::vocab::{Recipe, Tables, TermList, Vocabulary};
use crate::{Error, Options, Result, write};
pub(super) use layout::arrange;

pub(super) struct Labels {
    text: Text,
    recipe: Recipe,
    /// The classes that have files.
    classes: BTreeSet<String>,
    are_listed: bool,
}

impl Labels {
    pub fn new(options: &Options, mut imported: Tables, found: &mut Found) -> Result<Self> {
        let mut splits_by_class: BTreeMap<&str, BTreeSet<usize>> = BTreeMap::new();
        for run in
            found.inputs.chunk_by(|a, b| (a.split, &a.origin.class) == (b.split, &b.origin.class))
        {
            if let Some(class) = &run[0].origin.class {
                splits_by_class.entry(class).or_default().insert(run[0].split);
            }
        }
        let classes: BTreeSet<String> = splits_by_class.keys().map(|&class| class.into()).collect();
        let table = match (&options.labels, imported.remove(LABEL)) {
            (Some(listed), _) => table_of(listed),
            (None, Some(lent)) => check_lent(lent, &classes)?,
            (None, None) if classes.is_empty() => {
                return Err(Error::input(
                    &found.inputs[0].origin,
                    "it lies in no class folder, and nor does any other file. Give the folder or \
                     archive that holds a folder for each class, or use compile text",
                ));
            }
            (None, None) => table_of(&classes),
        };
        let note = uneven_note(&splits_by_class, &found.splits);
        found.notes.extend(note);
        if let Some(only) = classes.first().filter(|_| table.len() == 1) {
            found.notes.push(format!("there is only one class, {}", quoted(only)));
        }
        let (text, recipe) = (Text::new(options, imported)?, Recipe::tags(Some(table)));
        Ok(Self { text, recipe, classes, are_listed: options.labels.is_some() })
    }
}

fn table_of<'a>(classes: impl IntoIterator<Item = &'a String>) -> TermList {
    let mut table = TermList::default();
    classes.into_iter().for_each(|class| table.push(class.as_bytes(), 0));
    table.lacks_counts = true;
    table
}

fn check_lent(lent: TermList, classes: &BTreeSet<String>) -> Result<TermList> {
    let known = || lent.iter().map(|(class, _)| class);
    let lookup: HashSet<_> = known().collect();
    match classes.iter().find(|class| !lookup.contains(class.as_bytes())) {
        None => Ok(lent),
        Some(new) => Err(Error::corpus(format!(
            "the class {} has no id in the --vocab dataset, which has {}. Name the classes to read \
             with --labels, those first and in that order",
            quoted(new),
            listed(known().map(quoted))
        ))),
    }
}

/// Names the classes that some split with classes lacks: such a folder is often no class at all.
fn uneven_note(by_class: &BTreeMap<&str, BTreeSet<usize>>, splits: &[String]) -> Option<String> {
    let labelled: BTreeSet<usize> = by_class.values().flatten().copied().collect();
    let gaps: Vec<_> = by_class
        .iter()
        .filter(|(_, own)| **own != labelled)
        .map(|(class, own)| {
            let missing: Vec<_> =
                labelled.difference(own).map(|&split| &splits[split][..]).collect();
            format!("{} is not in {}", quoted(class), missing.join(" or "))
        })
        .collect();
    let common: Vec<_> =
        by_class.iter().filter(|(_, own)| **own == labelled).map(|(c, _)| *c).collect();
    let example = match common.len() {
        1..=20 => format!(", as in --labels {}", common.join(",")),
        _ => " with --labels".into(),
    };
    (!gaps.is_empty()).then(|| {
        format!(
            "not every split has every class: {}. If a folder is no class, name the others{example}",
            listed(gaps)
        )
    })
}

impl Textual for Labels {
    fn columns(&self) -> Vec<Column> {
        [self.text.columns(), vec![write::coded(LABEL, Type::Int32, LABEL)]].concat()
    }

    fn tables(&self) -> Vec<(&'static str, &Recipe)> {
        [self.text.tables(), vec![(LABEL, &self.recipe)]].concat()
    }

    fn framing(&self) -> Framing {
        self.text.framing()
    }

    fn parse(&self, block: &mut Block, reading: Reading) -> Result<Batch> {
        let mut batch = self.text.parse(block, reading)?;
        let (mut names, mut spans, mut labels) = (String::new(), Vec::new(), Vec::new());
        for (segment, tally) in block.segments.iter().zip(&batch.tallies) {
            let start = names.len() as u32;
            // No folder has the empty name, so it gets -1.
            names += segment.stream.origin.class.as_deref().unwrap_or("");
            spans.extend(std::iter::repeat_n([start, names.len() as u32], tally.rows as usize));
        }
        reading.lexicons[1].intern(names.as_bytes(), &spans, reading.counted, &mut labels)?;
        batch.columns.push(Cells::int32(labels));
        Ok(batch)
    }

    fn finish(&self, tables: &mut Vec<(&str, Vocabulary)>, notes: &mut Vec<String>) -> Result<()> {
        let seen: HashSet<&[u8]> = tables[1].1.seen().map(|(class, _)| class).collect();
        let barren = self.classes.iter().filter(|class| !seen.contains(class.as_bytes()));
        let barren = listed(barren.map(quoted));
        let message = format!(
            "every file is blank or rejected in the class {barren}. Name the other classes with \
             --labels, or store blank documents with --blank keep"
        );
        match (barren.is_empty(), self.are_listed) {
            (true, _) => {}
            (false, true) => return Err(Error::corpus(message)),
            (false, false) => notes.push(message),
        }
        Ok(())
    }
}
