//! What the labels of all records show: whether they are numbers, and which files lack them.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::numbers::Number;
use crate::input::{Fault, Origin};
use crate::printing::quoted;
use crate::{Error, Result};

/// How many of the classes that were left out are remembered.
const EXAMPLES: usize = 5;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(in crate::source::text) struct Findings {
    /// The rows whose label is missing, null or empty.
    pub(super) unlabelled: u64,
    /// The records that `--labels` leaves out, and the least of their classes.
    pub(super) left_out: (u64, BTreeSet<String>),
    pub(super) first_fraction: Option<String>,
    /// The first label that a float cannot hold.
    first_word: Option<String>,
    /// The first and the last file, either of which may go on in another block; and between those, for
    /// each split, the first that has the label field and the first that lacks it.
    files: Vec<FieldUse>,
}

/// Whether any record of one file has the label field.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct FieldUse {
    file: String,
    evaluation_split: Option<String>,
    /// If no record has the field, the error that this may be.
    absence: Option<String>,
    /// Whether it is too small a part of the data for a missing field to mean anything: one record, or
    /// one of Spark's parts, whose JSON leaves nulls out.
    is_excused: bool,
}

impl Findings {
    pub fn merge(&mut self, later: Self) {
        self.unlabelled += later.unlabelled;
        self.left_out.0 += later.left_out.0;
        later.left_out.1.iter().for_each(|class| self.remember(class));
        self.first_fraction = self.first_fraction.take().or(later.first_fraction);
        self.first_word = self.first_word.take().or(later.first_word);
        later.files.into_iter().for_each(|file| self.add_file(file));
    }

    pub fn file_names(&mut self) -> impl Iterator<Item = &mut String> {
        self.files.iter_mut().map(|file| &mut file.file)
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

    pub(super) fn see_label(&mut self, label: &str, number: Number) {
        if matches!(number, Number::Fraction(_) | Number::WithComma) {
            self.first_fraction.get_or_insert_with(|| quoted(label));
        }
        if !number.fits() {
            self.first_word.get_or_insert_with(|| quoted(label));
        }
    }

    /// Notes whether a record of `origin` has the label field. `absence` gives the fault if it has not.
    pub fn see_field(&mut self, origin: &Origin, has_field: bool, absence: impl FnOnce() -> Fault) {
        match self.files.last_mut().filter(|last| last.file == origin.shown) {
            Some(last) if has_field => last.absence = None,
            Some(last) => last.is_excused = origin.is_sparks(),
            None => self.add_file(FieldUse {
                file: origin.shown.clone(),
                evaluation_split: origin.evaluation_split.as_deref().map(String::from),
                absence: (!has_field).then(|| absence().for_good().message()),
                is_excused: true,
            }),
        }
    }

    fn add_file(&mut self, next: FieldUse) {
        match &mut self.files[..] {
            [.., last] if last.file == next.file => {
                last.is_excused &= next.is_excused;
                last.absence.take_if(|_| next.absence.is_none());
                return;
            }
            [_, between @ .., last]
                if last.is_doubtless() || between.iter().any(|other| other.is_like(last)) =>
            {
                self.files.pop();
            }
            _ => {}
        }
        self.files.push(next);
    }

    /// Refuses a file without the label field, unless its whole split is without it and not for training.
    pub(super) fn check_field(&self, field: &str) -> Result<()> {
        let labelled = || self.files.iter().filter(|file| file.absence.is_none());
        for FieldUse { file, evaluation_split: split, absence, is_excused } in &self.files {
            let Some(absence) = absence else { continue };
            let other = labelled().find(|other| other.evaluation_split == *split);
            let message = match (split, other) {
                (None, None) => absence.clone(),
                (_, Some(other)) if !is_excused => {
                    format!("{} has the field {}, but here {absence}", other.file, quoted(field))
                }
                _ => continue,
            };
            return Err(Error::input(file, message));
        }
        Ok(())
    }

    /// Refuses fractions among words.
    pub(super) fn check_numbers(&self) -> Result<()> {
        let (Some(fraction), Some(word)) = (&self.first_fraction, &self.first_word) else {
            return Ok(());
        };
        let cause = match fraction == word {
            true => format!("the label {word} may be a number with a decimal comma"),
            false => format!("the labels include the number {fraction} and the text {word}"),
        };
        Err(Error::corpus(format!(
            "{cause}. Write numbers with a decimal point, or add --label-type class to make each label a \
             class, or --label-type number --on-error skip to reject those that are no numbers"
        )))
    }
}

impl FieldUse {
    fn is_doubtless(&self) -> bool {
        self.absence.is_some() && self.is_excused
    }

    fn is_like(&self, other: &Self) -> bool {
        (&self.evaluation_split, self.absence.is_some())
            == (&other.evaluation_split, other.absence.is_some())
    }
}
