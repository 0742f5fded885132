//! Assigns each document its label, from the folder that its file is in or from a field of its
//! record. A label is a class, a number, several classes, or a tag for each word.

mod lists;
mod numbers;
mod stats;
mod table;

use std::collections::{BTreeSet, HashMap};

use shardc_reader::format::manifest::{Column, LABEL, Type};
use unicode_normalization::UnicodeNormalization;

use super::content::SAMPLED_INPUTS;
use super::documents::StringColumn;
use super::value::{Value, ValueType};
use crate::columns::{ColumnBuffer, coded_column, mapped_column};
use crate::error::{Error, Result};
use crate::formats::{InputReader, Peeked};
use crate::input::{Input, InputSet, Origin, RecordError};
use crate::options::{Config, Format, LabelType, training_splits};
use crate::sources::ParseContext;
use crate::tokenize::Span;
use crate::util::{join_truncated, pluralize, quote_excerpt, shell_quoted};
use crate::vocab::{Imported, VocabSource, Vocabulary};
use numbers::ParsedNumber;
use table::{AllowedClasses, ClassTable};

pub(crate) use stats::LabelStats;

const GIVE_CLASSES: &str = "Pass a folder or archive with one folder per class, or choose the \
     label field with --label-field. For lines with __label__, add --format fasttext. For text \
     without labels, use `compile text`";

/// How many labels a record has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum LabelShape {
    One,
    /// Any number of classes.
    Several,
    /// A tag for each word of a list.
    PerWord,
}

impl LabelShape {
    /// Decides the shape from the options, the `--vocab` dataset's columns, and the first records.
    pub fn detect(
        config: &Config,
        inherited: &[Column],
        inputs: &[Input],
        reader: &InputReader,
    ) -> Self {
        let is_list = |field| {
            let records = inputs.iter().filter(|input| input.origin.class.is_none());
            records
                .take(SAMPLED_INPUTS)
                .any(|input| reader.peek_field(input, field) == Peeked::List)
        };
        if is_list(config.input.text_field()) {
            Self::PerWord
        } else if config.text.label_separator.is_some()
            || config.input.format == Some(Format::Fasttext)
            || inherited.iter().any(Column::is_class_set)
            || is_list(config.input.label_field.as_deref().unwrap_or(LABEL))
        {
            Self::Several
        } else {
            Self::One
        }
    }
}

/// The rules for reading labels, resolved from the options and the inputs.
pub(super) struct Labeler {
    pub field: String,
    pub shape: LabelShape,
    separator: Option<String>,
    is_stratified: bool,
    pub vocab_source: VocabSource,
    /// Whether a Hugging Face `ClassLabel` is read as class names, rather than as numbers.
    pub reads_names: bool,
    /// The classes that have a folder or are named by `--labels`.
    expected: BTreeSet<String>,
    /// The classes of the `--vocab` dataset, which need not have a row here.
    inherited: BTreeSet<String>,
    allowed: AllowedClasses,
    /// Whether labels are classes or numbers. `None` if that is inferred from the labels.
    label_type: Option<LabelType>,
    /// Whether `--label-type` was given, which turns off the checks for near-duplicate classes and
    /// missing-value markers.
    has_explicit_type: bool,
    /// The splits in which a file may lack the label field.
    evaluation_splits: Vec<String>,
}

impl Labeler {
    /// Resolves the label rules, and marks the inputs in evaluation splits, which may lack labels.
    /// `is_columnar` is parallel to the inputs.
    pub fn new(
        config: &Config,
        imported: &mut Imported,
        input_set: &mut InputSet,
        is_columnar: &[bool],
        shape: LabelShape,
    ) -> Result<Self> {
        let field = config.input.label_field.as_deref().unwrap_or(LABEL);
        let folders = input_set.inputs.iter().filter_map(|input| input.origin.class.as_deref());
        let folders = BTreeSet::from_iter(folders.filter(|class| !class.is_empty()));
        let mut expected = BTreeSet::from_iter(folders.into_iter().map(String::from));

        let inherits_number_type =
            imported.columns.iter().any(|c| c.name == LABEL && c.ty == Type::Float);
        let inherited_type =
            (inherits_number_type && config.input.labels.is_none()).then_some(LabelType::Number);
        let given_type = match config.text.label_type.or(inherited_type) {
            given if shape == LabelShape::One => given,
            Some(LabelType::Number) => {
                return Err(Error::usage(
                    "a record has several labels, and those can only be classes. Remove --label-type, or \
                     use `compile table` for lists of numbers",
                ));
            }
            _ => Some(LabelType::Class),
        };
        let ClassTable { list, allowed, reads_names, inherited } = if given_type
            == Some(LabelType::Number)
        {
            if let Some(folder) =
                expected.iter().find(|class| !ParsedNumber::parse(class).fits_float())
            {
                let cause = format!("the folder name {} is not a number", quote_excerpt(folder));
                return Err(Error::corpus(format!(
                    "{cause}. Add --label-type class to read it as a class"
                )));
            }
            ClassTable::default()
        } else {
            let columnar = input_set.inputs.iter().zip(is_columnar).filter(|(_, is)| **is);
            let columnar =
                columnar.map(|(input, _)| input).filter(|input| input.origin.class.is_none());
            let declared = table::declared_names(columnar.collect(), field)?;
            ClassTable::new(config, imported.tables.remove(LABEL), declared, &expected)?
        };
        expected.extend(config.input.labels.iter().flatten().cloned());

        let is_plain = |input: &Input| {
            let format = config.input.format.or(input.origin.format_from_extension());
            format.map_or(!input.is_explicit && !input.origin.is_spark_output(), |format| {
                !format.has_fields()
            }) && input.origin.partition_value(field).is_none()
        };
        let is_unset = list.is_none() && inherited_type.is_none() && expected.is_empty();
        if is_unset && !config.input.specifies_fields && input_set.inputs.iter().all(is_plain) {
            let origin = &input_set.inputs[0].origin;
            let message = match origin.partitions().last() {
                Some((key, _)) => format!(
                    "a folder named KEY=VALUE is a field, not a class. To use that field as the \
                     label, add --label-field {}",
                    shell_quoted(&key)
                ),
                None => {
                    format!("neither this file nor any other is in a class folder. {GIVE_CLASSES}")
                }
            };
            return Err(Error::input(origin, message));
        }

        let training = training_splits(&input_set.splits);
        let evaluation_splits = Vec::from_iter(
            input_set.splits.iter().filter(|&name| !training.contains(name)).cloned(),
        );
        let shared = Vec::from_iter(
            input_set
                .splits
                .iter()
                .map(|name| evaluation_splits.contains(name).then(|| name[..].into())),
        );
        for input in &mut input_set.inputs {
            input.origin.evaluation_split = shared[input.split].clone();
        }
        Ok(Self {
            field: field.into(),
            shape,
            separator: config.text.label_separator.clone(),
            is_stratified: config.text.is_stratified,
            label_type: given_type
                .or((list.is_some() || !expected.is_empty()).then_some(LabelType::Class)),
            vocab_source: list.map_or_else(
                || VocabSource::classes(expected.clone()),
                |list| VocabSource::tags(Some(list)),
            ),
            has_explicit_type: config.text.label_type.is_some(),
            reads_names,
            expected,
            inherited,
            allowed,
            evaluation_splits,
        })
    }

    /// Describes the state, derived from all inputs, that affects how any one input is read.
    pub fn reuse_key(&self) -> String {
        let float_like = Vec::from_iter(self.expected.iter().filter(|class| class.contains(".0")));
        format!(
            "{:?}",
            (
                float_like,
                self.shape,
                self.label_type,
                self.reads_names,
                &self.allowed,
                &self.evaluation_splits
            )
        )
    }

    /// Returns whether a label field is ignored in files in class folders, because `--labels` names
    /// the classes.
    pub fn prefers_folders(&self) -> bool {
        matches!(self.allowed, AllowedClasses::Listed)
    }

    /// Returns whether the labels may turn out to be numbers. If so, each block also stores them as
    /// floats.
    pub fn may_be_numbers(&self) -> bool {
        self.label_type != Some(LabelType::Class)
    }

    pub fn are_numbers(&self, stats: &LabelStats) -> bool {
        self.label_type.map_or(stats.first_fraction.is_some(), |ty| ty == LabelType::Number)
    }

    /// Returns the column `label`. Tags of words are among the content's columns instead.
    pub fn column(&self, stats: &LabelStats) -> Option<Column> {
        match self.shape {
            LabelShape::One if self.are_numbers(stats) => Some(mapped_column(LABEL, Type::Float)),
            LabelShape::One => Some(coded_column(LABEL, Type::Int32, LABEL)),
            LabelShape::Several => Some(coded_column(LABEL, Type::Int32List, LABEL)),
            LabelShape::PerWord => None,
        }
    }

    /// Appends the label of a record of `origin` to `labels`. `value` is its label field, unless its
    /// folder gives its class. Returns false if the record is to be skipped.
    pub fn push(
        &self,
        value: Option<&Value>,
        text: &str,
        origin: &Origin,
        labels: &mut StringColumn,
        stats: &mut LabelStats,
    ) -> Result<bool, RecordError> {
        let of_folder = origin.class.as_deref().unwrap_or("");
        match value {
            None if self.shape == LabelShape::One => labels.push(&[of_folder]),
            Some(value) if self.shape == LabelShape::One => match self.parse_label(value, stats)? {
                Some(class) => labels.push(&[class]),
                None => return Ok(false),
            },
            _ => {
                let of_folder = Value::new(ValueType::String, of_folder);
                labels.push(&[&self.parse_list(
                    value.unwrap_or(&of_folder),
                    text,
                    origin,
                    stats,
                )?])
            }
        }
        Ok(true)
    }

    /// Returns the label in a field's `value`, or `""` for no label. Returns `None` if the record
    /// is to be skipped.
    fn parse_label<'a>(
        &'a self,
        value: &'a Value,
        stats: &mut LabelStats,
    ) -> Result<Option<&'a str>, RecordError> {
        let text = value.text.trim();
        let class = match value.ty {
            ValueType::Nested => {
                let cause = format!(
                    "the field {} is {}, not a class",
                    quote_excerpt(&self.field),
                    value.description()
                );
                return Err(RecordError::malformed(
                    cause,
                    "Set --label-field to a field that holds a class, or a list of classes in every record",
                ));
            }
            _ if text.starts_with('[')
                && !self.has_explicit_type
                && !self.expected.contains(text) =>
            {
                lists::refuse_printed_list(text).map(|()| text)?
            }
            _ if self.expected.contains(text) => text,
            // pandas turns an integer column into floats if it has a missing value.
            ValueType::Number | ValueType::Untyped => numbers::without_zero_fraction(text),
            _ => text,
        };
        match &self.allowed {
            _ if class.is_empty() => {}
            AllowedClasses::Any
                if self.label_type == Some(LabelType::Number)
                    && !ParsedNumber::parse(class).fits_float() =>
            {
                let cause = format!(
                    "the label {} is not a number that fits in a float",
                    quote_excerpt(class)
                );
                return Err(RecordError::malformed(
                    cause,
                    "Correct the label, or read the labels as classes with --label-type class",
                ));
            }
            AllowedClasses::Listed if !self.expected.contains(class) => {
                stats.add_excluded(class);
                return Ok(None);
            }
            AllowedClasses::Fixed(fixed) if !fixed.classes.contains(class) => {
                let named = class.parse().ok().and_then(|id: usize| fixed.by_number.get(id));
                let named = named.map(String::as_str).or((class == "-1").then_some(""));
                return named.map(Some).ok_or_else(|| fixed.unknown_class_error(class));
            }
            _ => {}
        }
        Ok(Some(class))
    }

    /// Returns the class ids of `labels` and, if they [may be numbers](Self::may_be_numbers), their
    /// float values. No class has an empty name, so an empty label gets the id -1.
    pub fn to_buffers(
        &self,
        labels: &StringColumn,
        parse_context: ParseContext,
        stats: &mut LabelStats,
    ) -> Result<(ColumnBuffer, Option<ColumnBuffer>)> {
        if self.shape == LabelShape::Several {
            let (ids, lengths) = self.to_lists(labels, parse_context)?;
            return Ok((ColumnBuffer::lists(ids, lengths), None));
        }
        let StringColumn { text, spans } = labels;
        let mut spans = spans.clone();
        let mut values = Vec::new();
        stats.unlabelled += spans.iter().filter(|[start, end]| start == end).count() as u64;
        for span in spans.iter_mut().filter(|_| self.may_be_numbers()) {
            let label = &text[span[0] as usize..span[1] as usize];
            let number = ParsedNumber::parse(label);
            stats.observe_label(label, number);
            values.push(number.value());
            // Do not intern numeric labels: there may be one per row, and they get no table.
            if self.are_numbers(stats) {
                *span = Span::default();
            }
        }
        let counter = &parse_context.counters[parse_context.counters.len() - 1];
        let mut ids = Vec::new();
        counter.intern(text.as_bytes(), &spans, parse_context.counted, &mut ids)?;
        Ok((ColumnBuffer::int32(ids), self.may_be_numbers().then(|| ColumnBuffer::float32(values))))
    }

    /// Fails if the labels are ambiguous, and adds notes such as the number of rows without a
    /// label.
    pub fn finish(
        &self,
        table: &Vocabulary,
        stats: &LabelStats,
        notes: &mut Vec<String>,
    ) -> Result<()> {
        stats.check_field(&self.field)?;
        let missing = |label| {
            let rows = pluralize(stats.unlabelled, "row");
            (stats.unlabelled > 0).then(|| {
                format!(
                    "the label is {label} in {rows} without a label. Exclude such \
                     rows from the loss"
                )
            })
        };
        if self.are_numbers(stats) && self.is_stratified {
            return Err(Error::corpus(
                "--stratify needs classes, but the labels are numbers. Remove it, or add --label-type \
                 class",
            ));
        } else if self.are_numbers(stats) {
            notes.extend(missing("NaN"));
            return stats.check_numbers();
        }
        let classes: Vec<_> = table.term_list().iter().map(|(class, _)| class).collect();
        match classes[..] {
            [] => return Err(Error::corpus(format!("no row has a class. {GIVE_CLASSES}"))),
            [only] => notes.push(format!("there is only one class, {}", quote_excerpt(only))),
            _ => {}
        }
        if matches!(self.allowed, AllowedClasses::Any) && !self.has_explicit_type {
            check_near_duplicates(&classes)?;
            check_missing_value_markers(&classes)?;
            if self.expected.is_empty() {
                match self.shape {
                    LabelShape::One => lists::check_joined_classes(&classes)?,
                    LabelShape::PerWord => lists::check_numbered_tags(&classes)?,
                    LabelShape::Several => {}
                }
            }
        }
        if self.shape == LabelShape::Several && !self.has_explicit_type {
            stats.lists.check(&classes, &self.field)?;
        }
        notes.extend(match self.shape {
            LabelShape::One => missing("-1"),
            LabelShape::PerWord => missing("-100 for every word"),
            LabelShape::Several => (stats.unlabelled > 0).then(|| {
                format!(
                    "no class is given for {}. In a batch, the label of such a row is all zeros",
                    pluralize(stats.unlabelled, "row")
                )
            }),
        });
        if table.seen.contains(&b"-1"[..]) && !classes.contains(&&b"-1"[..]) {
            notes.push(
                "the label -1 occurs in no training split, so it is treated as a missing label"
                    .into(),
            );
        }
        self.check_expected(table, stats, notes)
    }

    /// Reports the records that `--labels` excluded, and the expected classes that have no row.
    fn check_expected(
        &self,
        table: &Vocabulary,
        stats: &LabelStats,
        notes: &mut Vec<String>,
    ) -> Result<()> {
        let (count, others) = &stats.excluded;
        let skipped = format!(
            "skipped {} whose class is not in --labels, such as {}",
            pluralize(*count, if self.shape == LabelShape::One { "record" } else { "label" }),
            join_truncated(others.iter().map(quote_excerpt))
        );
        notes.extend((*count > 0).then(|| skipped.clone()));

        let barren = self.expected.iter().filter(|class| !table.seen.contains(class.as_bytes()));
        let barren = barren.filter(|&class| !self.inherited.contains(class));
        let barren = join_truncated(barren.map(quote_excerpt));
        let message = format!(
            "no row has the class {barren}. List only the other classes with --labels or, if its \
             documents are all blank, add --blank keep"
        );
        match (barren.is_empty(), &self.allowed) {
            (true, _) => {}
            (false, AllowedClasses::Listed) if *count > 0 => {
                return Err(Error::corpus(format!(
                    "no row has the class {barren}; {skipped}. Check --labels"
                )));
            }
            (false, AllowedClasses::Listed) if self.shape == LabelShape::One => {
                return Err(Error::corpus(message));
            }
            (false, _) => notes.push(message),
        }
        Ok(())
    }
}

/// Fails on classes such as `pos` and `Pos.`, which are probably meant to be the same.
fn check_near_duplicates(classes: &[&[u8]]) -> Result<()> {
    let mut by_letters = HashMap::new();
    for class in classes {
        let plain = String::from_iter(String::from_utf8_lossy(class).nfkc()).to_lowercase();
        if let Some(first) = by_letters.insert(plain.trim_end_matches('.').to_owned(), class) {
            return Err(Error::corpus(format!(
                "the labels {} and {} look like the same class. Use one spelling or, if they are \
                 different classes, add --label-type class",
                quote_excerpt(first),
                quote_excerpt(class)
            )));
        }
    }
    Ok(())
}

/// Fails if integer labels are mixed only with `NA` and the like, which probably mean missing
/// values.
fn check_missing_value_markers(classes: &[&[u8]]) -> Result<()> {
    let classes = classes.iter().map(|class| String::from_utf8_lossy(class));
    let (numbers, words): (Vec<_>, Vec<_>) =
        classes.partition(|class| class.parse::<i64>().is_ok());
    let is_mark = |word: &str| {
        ["na", "n/a", "nan", "null", "none"].iter().any(|mark| mark.eq_ignore_ascii_case(word))
    };
    if numbers.len() < 2 || words.is_empty() || !words.iter().all(|word| is_mark(word)) {
        return Ok(());
    }
    Err(Error::corpus(format!(
        "the labels are numbers except for {}, which may mean that a label is missing. Add \
         --labels={} to skip those records, or --label-type class to treat it as a class",
        quote_excerpt(&*words[0]),
        numbers.join(",")
    )))
}
