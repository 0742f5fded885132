//! The class of each document: the folder that its file lies in, or a field of its record.

mod doubts;
mod layout;

use std::collections::{BTreeMap, BTreeSet};

use shardc_reader::format::manifest::LABEL;

use super::Findings;
use super::documents::Strings;
use super::value::{Value, ValueType};
use crate::cells::Cells;
use crate::input::{Fault, Found, Input};
use crate::printing::{counted, listed, quoted};
use crate::source::Reading;
use crate::vocab::{Recipe, TermList, Vocabulary};
use crate::{Error, Format, Options, Result};
pub(super) use layout::arrange;

const NAME_THEM: &str =
    "Name the classes to read with --labels, the dataset's first and in its order";
const GIVE_CLASSES: &str = "Give the folder or archive that holds a folder for each class, name the class's \
                            field with --label-field, or use compile text";

pub(super) struct Classes {
    pub field: String,
    pub recipe: Recipe,
    /// Those that have files, or that `--labels` names.
    expected: BTreeSet<String>,
    known: Known,
}

/// The classes that a field may hold.
enum Known {
    Any,
    /// Those of `--labels`. Other records are skipped.
    Listed,
    /// Those of the `--vocab`, and the first few for a message. Another is an error.
    Lent(BTreeSet<String>, String),
}

impl Classes {
    pub fn new(options: &Options, lent: Option<TermList>, found: &mut Found) -> Result<Self> {
        let mut splits_by_class: BTreeMap<&str, BTreeSet<usize>> = BTreeMap::new();
        for run in
            found.inputs.chunk_by(|a, b| (a.split, &a.origin.class) == (b.split, &b.origin.class))
        {
            if let Some(class) = &run[0].origin.class {
                splits_by_class.entry(class).or_default().insert(run[0].split);
            }
        }
        let mut expected =
            BTreeSet::from_iter(splits_by_class.keys().map(|&class| class.to_owned()));
        let (table, known) = match (&options.labels, lent) {
            (Some(listed), _) => {
                expected.extend(listed.iter().cloned());
                (Some(table_of(listed)), Known::Listed)
            }
            (None, Some(lent)) => {
                let classes = lent.iter().map(|(class, _)| String::from_utf8_lossy(class));
                let classes: Vec<String> = classes.map(Into::into).collect();
                let (shown, known) =
                    (listed(classes.iter().map(quoted)), BTreeSet::from_iter(classes));
                if let Some(new) = expected.difference(&known).next() {
                    return Err(Error::corpus(format!("{}. {NAME_THEM}", not_lent(new, &shown))));
                }
                (Some(lent), Known::Lent(known, shown))
            }
            (None, None) => (None, Known::Any),
        };
        let format = |input: &Input| options.format.or(input.origin.named_format());
        let is_plain =
            |input| format(input).map_or(!input.is_named, |format| format == Format::Text);
        let has_none = found.inputs.iter().all(is_plain);
        if table.is_none() && expected.is_empty() && has_none && !options.names_fields() {
            return Err(Error::input(
                &found.inputs[0].origin,
                format!("it lies in no class folder, and nor does any other file. {GIVE_CLASSES}"),
            ));
        }
        let note = uneven_note(&splits_by_class, &found.splits);
        found.notes.extend(note);
        Ok(Self {
            field: options.label_field.as_deref().unwrap_or(LABEL).into(),
            recipe: table
                .map_or_else(|| Recipe::classes(expected.clone()), |list| Recipe::tags(Some(list))),
            expected,
            known,
        })
    }

    /// The classes whose folders change how [`Self::of_value`] reads a field.
    pub fn manner(&self) -> Vec<&String> {
        self.expected.iter().filter(|class| class.ends_with(".0")).collect()
    }

    /// The class that a field says, which is empty for none. `None` if the record is to be skipped.
    pub fn of_value<'a>(
        &self,
        value: &'a Value,
        findings: &mut Findings,
    ) -> Result<Option<&'a str>, Fault> {
        let class = match value.ty {
            ValueType::Nested => {
                let cause = format!(
                    "the field {} is {}, not a class",
                    quoted(&self.field),
                    value.description()
                );
                return Err(Fault::malformed(
                    cause,
                    "Name a field with one class with --label-field",
                ));
            }
            _ if self.expected.contains(value.text.trim()) => value.text.trim(),
            // A column of integers turns into floats in pandas, if it has a gap.
            ValueType::Number | ValueType::Unknown => {
                let text = value.text.trim();
                text.strip_suffix(".0").filter(|whole| whole.parse::<i64>().is_ok()).unwrap_or(text)
            }
            _ => value.text.trim(),
        };
        match &self.known {
            _ if class.is_empty() => findings.unlabelled += 1,
            Known::Listed if !self.expected.contains(class) => {
                findings.leave_out(class);
                return Ok(None);
            }
            Known::Lent(known, shown) if !known.contains(class) => {
                return Err(Fault::fatal(not_lent(class, shown), NAME_THEM));
            }
            _ => {}
        }
        Ok(Some(class))
    }

    /// No class has the empty name, so that gets -1.
    pub fn cells(&self, Strings { text, spans }: &Strings, reading: Reading) -> Result<Cells> {
        let (lexicon, mut labels) = (&reading.lexicons[reading.lexicons.len() - 1], Vec::new());
        lexicon.intern(text.as_bytes(), spans, reading.counted, &mut labels)?;
        Ok(Cells::int32(labels))
    }

    pub fn finish(
        &self,
        table: &Vocabulary,
        findings: &Findings,
        notes: &mut Vec<String>,
    ) -> Result<()> {
        let classes: Vec<_> = table.listed().iter().map(|(class, _)| class).collect();
        match classes[..] {
            [] => return Err(Error::corpus(format!("no row has a class. {GIVE_CLASSES}"))),
            [only] => notes.push(format!("there is only one class, {}", quoted(only))),
            [b"-1", b"0", ..] if matches!(self.known, Known::Any) => notes.push(
                "\"-1\" is a class here, with id 0. If it stands for no class, name the others with --labels".into(),
            ),
            _ => {}
        }
        notes.extend(doubts::about_spelling(&classes));
        if let rows @ 1.. = findings.unlabelled {
            notes.push(format!("the label is -1 in {} without a class", counted(rows, "row")));
        }
        let (count, others) = &findings.left_out;
        let skipped = format!(
            "skipped {} whose class is not in --labels, such as {}",
            counted(*count, "record"),
            listed(others.iter().map(quoted))
        );
        notes.extend((*count > 0).then(|| skipped.clone()));

        let barren = self.expected.iter().filter(|class| !table.seen.contains(class.as_bytes()));
        let barren = listed(barren.map(quoted));
        let message = format!(
            "every document is blank or rejected in the class {barren}, if it has any. Name the other \
             classes with --labels, or store blank documents with --blank keep"
        );
        match (barren.is_empty(), &self.known) {
            (true, _) => {}
            (false, Known::Listed) if *count > 0 => {
                return Err(Error::corpus(format!(
                    "no row has the class {barren}; {skipped}. Check --labels"
                )));
            }
            (false, Known::Listed) => return Err(Error::corpus(message)),
            (false, _) => notes.push(message),
        }
        Ok(())
    }
}

fn table_of<'a>(classes: impl IntoIterator<Item = &'a String>) -> TermList {
    let mut table = TermList::default();
    classes.into_iter().for_each(|class| table.push(class.as_bytes(), 0));
    table.lacks_counts = true;
    table
}

fn not_lent(class: &str, known: &str) -> String {
    format!("the class {} has no id in the --vocab dataset, which has {known}", quoted(class))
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
