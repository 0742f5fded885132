//! Statistics gathered about labels during the scan: whether they are numbers, and which files lack
//! them.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::lists::ListStats;
use super::numbers::ParsedNumber;
use crate::error::{Error, Result};
use crate::input::{Origin, RecordError};
use crate::util::quote_excerpt;

/// The maximum number of excluded classes that are remembered for messages.
const EXAMPLES: usize = 5;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct LabelStats {
    /// The number of rows whose label is missing, null or empty.
    pub(super) unlabelled: u64,
    /// The number of records that `--labels` excludes, and the first few of their classes in sorted
    /// order.
    pub(super) excluded: (u64, BTreeSet<String>),
    pub(super) lists: ListStats,
    pub(super) first_fraction: Option<String>,
    /// The first label that a float cannot hold.
    first_non_number: Option<String>,
    /// A sample of the files: the first and the last, either of which may continue in another
    /// block, and between them, for each split, the first that has the label field and the first
    /// that lacks it.
    files: Vec<FieldPresence>,
}

/// Whether any record of one file has the label field.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct FieldPresence {
    file: String,
    evaluation_split: Option<String>,
    /// The error message to use if the missing field proves to be an error. `None` if some record
    /// has the field.
    missing_error: Option<String>,
    /// Whether a missing field proves nothing: the file has one record, or is a Spark part file,
    /// whose JSON omits nulls.
    may_omit_field: bool,
}

impl LabelStats {
    pub fn merge(&mut self, later: Self) {
        self.unlabelled += later.unlabelled;
        self.lists.merge(later.lists);
        self.excluded.0 += later.excluded.0;
        later.excluded.1.iter().for_each(|class| self.add_excluded_example(class));
        self.first_fraction = self.first_fraction.take().or(later.first_fraction);
        self.first_non_number = self.first_non_number.take().or(later.first_non_number);
        later.files.into_iter().for_each(|file| self.add_file(file));
    }

    pub fn file_names(&mut self) -> impl Iterator<Item = &mut String> {
        self.files.iter_mut().map(|file| &mut file.file)
    }

    pub(super) fn add_excluded(&mut self, class: &str) {
        self.excluded.0 += 1;
        self.add_excluded_example(class);
    }

    fn add_excluded_example(&mut self, class: &str) {
        let classes = &mut self.excluded.1;
        if !classes.contains(class) && classes.insert(class.into()) && classes.len() > EXAMPLES {
            classes.pop_last();
        }
    }

    pub(super) fn observe_label(&mut self, label: &str, number: ParsedNumber) {
        if matches!(number, ParsedNumber::Fraction(_) | ParsedNumber::WithComma) {
            self.first_fraction.get_or_insert_with(|| quote_excerpt(label));
        }
        if !number.fits_float() {
            self.first_non_number.get_or_insert_with(|| quote_excerpt(label));
        }
    }

    /// Records whether a record of `origin` has the label field. `missing_error` builds the error
    /// for the case that it does not.
    pub fn observe_field(
        &mut self,
        origin: &Origin,
        has_field: bool,
        missing_error: impl FnOnce() -> RecordError,
    ) {
        match self.files.last_mut().filter(|last| last.file == origin.display_name) {
            Some(last) if has_field => last.missing_error = None,
            Some(last) => last.may_omit_field = origin.is_spark_output(),
            None => self.add_file(FieldPresence {
                file: origin.display_name.clone(),
                evaluation_split: origin.evaluation_split.as_deref().map(String::from),
                missing_error: (!has_field).then(|| missing_error().into_fatal().message()),
                may_omit_field: true,
            }),
        }
    }

    fn add_file(&mut self, next: FieldPresence) {
        match &mut self.files[..] {
            [.., last] if last.file == next.file => {
                last.may_omit_field &= next.may_omit_field;
                last.missing_error.take_if(|_| next.missing_error.is_none());
                return;
            }
            [_, between @ .., last]
                if last.is_inconclusive()
                    || between.iter().any(|other| other.has_same_split_and_presence(last)) =>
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
        let labelled = || self.files.iter().filter(|file| file.missing_error.is_none());
        for FieldPresence { file, evaluation_split: split, missing_error, may_omit_field } in
            &self.files
        {
            let Some(missing_error) = missing_error else { continue };
            let other = labelled().find(|other| other.evaluation_split == *split);
            let message = match (split, other) {
                (None, None) => missing_error.clone(),
                (_, Some(other)) if !may_omit_field => {
                    format!(
                        "{} has the field {}, but here {missing_error}",
                        other.file,
                        quote_excerpt(field)
                    )
                }
                _ => continue,
            };
            return Err(Error::input(file, message));
        }
        Ok(())
    }

    /// Fails if the labels mix fractions with text.
    pub(super) fn check_numbers(&self) -> Result<()> {
        let (Some(fraction), Some(word)) = (&self.first_fraction, &self.first_non_number) else {
            return Ok(());
        };
        let cause = if fraction == word {
            format!("the label {word} may be a number with a decimal comma")
        } else {
            format!("the labels include the number {fraction} and the text {word}")
        };
        Err(Error::corpus(format!(
            "{cause}. Write numbers with a decimal point, or add --label-type class to treat each \
             label as a class, or --label-type number --on-error skip to reject the labels that \
             are not numbers"
        )))
    }
}

impl FieldPresence {
    fn is_inconclusive(&self) -> bool {
        self.missing_error.is_some() && self.may_omit_field
    }

    fn has_same_split_and_presence(&self, other: &Self) -> bool {
        (&self.evaluation_split, self.missing_error.is_some())
            == (&other.evaluation_split, other.missing_error.is_some())
    }
}
