//! Statistics gathered about labels during the scan: whether they are numbers, and which files lack
//! them.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::numbers::Number;
use crate::input::{Fault, Origin};
use crate::printing::quoted;
use crate::{Error, Result};

/// The maximum number of excluded classes that are remembered for messages.
const EXAMPLES: usize = 5;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(in crate::source::text) struct Findings {
    /// The number of rows whose label is missing, null or empty.
    pub(super) unlabelled: u64,
    /// The number of records that `--labels` excludes, and the first few of their classes in sorted
    /// order.
    pub(super) left_out: (u64, BTreeSet<String>),
    pub(super) first_fraction: Option<String>,
    /// The first label that a float cannot hold.
    first_word: Option<String>,
    /// A sample of the files: the first and the last, either of which may continue in another
    /// block, and between them, for each split, the first that has the label field and the first
    /// that lacks it.
    files: Vec<FieldUse>,
}

/// Whether any record of one file has the label field.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct FieldUse {
    file: String,
    evaluation_split: Option<String>,
    /// The error message to use if the missing field proves to be an error. `None` if some record
    /// has the field.
    absence: Option<String>,
    /// Whether a missing field proves nothing: the file has one record, or is a Spark part file,
    /// whose JSON omits nulls.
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

    /// Records whether a record of `origin` has the label field. `missing_error` builds the error
    /// for the case that it does not.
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

    /// Fails on a file without the label field, unless its whole split lacks the field and is not
    /// for training.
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

    /// Fails if the labels mix fractions with text.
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
