//! Parses each input format of the text source into [`Documents`], and holds the helpers that the
//! formats share.

mod columns;
mod delimited;
mod fasttext;
mod json;
mod nested;
mod object;
mod plain;

use super::documents::Documents;
use super::labels::LabelShape;
use super::rules::RecordRules;
use super::value::{Value, ValueType};
use crate::chat::is_chat_field;
use crate::formats::{Block, RecordFormat, Segment};
use crate::input::{Origin, RecordError};
use crate::sources::text::rules::FieldRole;
use crate::util::{join_truncated, quote_excerpt, shell_quoted};

pub(crate) use columns::{ColumnarReader, is_scalar, missing_column_error};
pub(super) use object::json_value;

/// Adds the records of `block` to `documents`. If their text could stay in the block's buffer,
/// returns that text.
pub(super) fn read<'b>(
    rules: &RecordRules,
    block: &'b mut Block,
    documents: &mut Documents,
) -> Option<&'b str> {
    let is_plain = block
        .segments
        .iter()
        .all(|segment| matches!(segment.stream.record_format, RecordFormat::Plain));
    let has_label_folder = |segment: &Segment| {
        let mut classes = rules.labeler.iter();
        classes.any(|classes| segment.stream.origin.partition_value(&classes.field).is_some())
    };
    let has_one_label = rules.labeler.iter().all(|labeler| labeler.shape == LabelShape::One);
    if is_plain
        && rules.kept.is_empty()
        && has_one_label
        && !block.segments.iter().any(has_label_folder)
    {
        return Some(plain::read_in_place(rules, block, documents));
    }
    for segment in &block.segments {
        let text = &block.buffer[segment.range.clone()];
        let stream = &*segment.stream;
        documents.begin_segment(segment, memchr::memchr_iter(b'\n', text).count());
        match &stream.record_format {
            _ if segment.error.is_some() => {}
            RecordFormat::Plain | RecordFormat::Treebank { .. } | RecordFormat::Binary(_) => {
                plain::read(rules, stream, text, documents)
            }
            RecordFormat::FastText => fasttext::read(rules, stream, text, documents),
            RecordFormat::JsonLines => json::read_lines(rules, stream, text, documents),
            &RecordFormat::JsonObjects { is_array } => {
                json::read_objects(rules, segment, is_array, text, documents)
            }
            RecordFormat::Delimited(header) => {
                delimited::read(rules, stream, header, text, documents)
            }
        }
    }
    None
}

/// Returns the error for a record or file that has the fields `names`, but not `field`.
fn missing_field_error<'a>(
    (field, role): (&str, FieldRole),
    names: impl Iterator<Item = &'a str> + Clone,
) -> RecordError {
    let is_chat = names.clone().any(is_chat_field);
    let names = join_truncated(names.map(quote_excerpt));
    let names = if names.is_empty() { "none" } else { &names };
    let remedy = match role {
        FieldRole::Text if is_chat => {
            "For conversations, use `compile chat`, or else choose the text field with --field"
        }
        FieldRole::Text | FieldRole::Words => "Choose the text field with --field",
        FieldRole::Target => "Check --target-field",
        FieldRole::Chat => {
            "Name the chat's fields, as in --field dialog or --field question,answer. If the \
             file is one object that holds all records, add --records KEY"
        }
        FieldRole::Label => {
            "Choose the label field with --label-field or, for text without labels, use `compile \
             text`"
        }
        FieldRole::Kept => "Check --keep",
    };
    RecordError::malformed(
        format!("there is no field {}; it has {names}", quote_excerpt(field)),
        remedy,
    )
}

/// Fails for a chat record or file that has the fields `names`, but none that holds a dialogue.
fn check_chat_fields<'a>(
    rules: &RecordRules,
    has_field: impl FnMut(&String) -> bool,
    names: impl Iterator<Item = &'a str> + Clone,
) -> Result<(), RecordError> {
    match rules.content.key_fields() {
        all @ [first, ..] if !all.iter().any(has_field) => {
            Err(missing_field_error((first, FieldRole::Chat), names))
        }
        _ => Ok(()),
    }
}

/// Returns the value that a partition folder such as `lang=en` gives to a label or a kept field.
fn partition_value(origin: &Origin, (field, role): (&str, FieldRole)) -> Option<Value<'static>> {
    let value = origin
        .partition_value(field)
        .filter(|_| matches!(role, FieldRole::Label | FieldRole::Kept))?;
    Some(Value::new(ValueType::Untyped, value.into_owned()))
}

/// Returns the value to use for a column that a table lacks: a partition folder's value or, for the
/// label in an evaluation split and for a chat's fields, an absent value.
fn fallback_value(origin: &Origin, field: (&str, FieldRole)) -> Option<Value<'static>> {
    let may_lack = field.1 == FieldRole::Chat
        || field.1 == FieldRole::Label && origin.evaluation_split.is_some();
    partition_value(origin, field).or(may_lack.then(Value::default))
}

/// Records whether a table with the columns `names` has the label column. Does nothing if labels
/// are not read, or the file's folder gives its class.
fn observe_label_column<'a>(
    rules: &RecordRules,
    origin: &Origin,
    has_labels: bool,
    names: impl Iterator<Item = &'a str> + Clone,
    documents: &mut Documents,
) {
    let Some(classes) = rules.labeler.as_ref().filter(|_| origin.class.is_none()) else { return };
    let absence = || missing_field_error((&classes.field, FieldRole::Label), names.clone());
    // Count a header as two records, because a file of one record may lack the field.
    (0..2).for_each(|_| documents.stats.labels.observe_field(origin, has_labels, absence));
}

/// Returns the error for a file that both lies in a class folder and has the label field `field`.
fn label_conflict_error(field: &str) -> RecordError {
    RecordError::fatal(
        format!(
            "this file has a field {}, but the earlier files do not, and take their classes from \
             their folders",
            quote_excerpt(field)
        ),
        format!(
            "Add --label-field {} to take the classes from that field, or list the class folders \
             with --labels",
            shell_quoted(field)
        ),
    )
}
