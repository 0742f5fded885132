//! Reads documents from JSON Lines, JSON arrays and concatenated JSON objects, one per object.

use super::object::LazyObject;
use super::{check_chat_fields, label_conflict_error, missing_field_error, partition_value};
use crate::chat::is_chat_field;
use crate::formats::{Segment, Stream, is_blank, json};
use crate::input::RecordError;
use crate::sources::text::documents::Documents;
use crate::sources::text::rules::{FieldRole, RecordRules};
use crate::sources::text::value::{Value, ValueType};
use crate::util::{join_truncated, quote_excerpt, shell_quoted};

pub(super) fn read_lines(
    rules: &RecordRules,
    stream: &Stream,
    text: &[u8],
    documents: &mut Documents,
) {
    let fields = rules.fields(stream);
    let mut start = 0;
    for (line, end) in (0..).zip(memchr::memchr_iter(b'\n', text)) {
        let record = &text[std::mem::replace(&mut start, end + 1)..end];
        match RecordError::validate_text(record, stream.encoding) {
            Ok(_) if is_blank(record) => documents.segment_count().skipped += 1,
            Ok(record) => {
                add_object(rules, stream, &fields, record, line, documents, |error| error)
            }
            Err((_, error)) => rules.add(documents, line, Err(error)),
        }
    }
}

/// Reads the objects of `segment`, whose text is `rest`. They are the items of an array if
/// `is_array`.
pub(super) fn read_objects(
    rules: &RecordRules,
    segment: &Segment,
    is_array: bool,
    mut rest: &[u8],
    documents: &mut Documents,
) {
    let stream = &*segment.stream;
    let fields = rules.fields(stream);
    let mut line = 0;
    let mut is_first = segment.starts_stream;
    let lines = |text: &[u8]| memchr::memchr_iter(b'\n', text).count() as u32;
    loop {
        let gap;
        (gap, rest) = rest.split_at(rest.iter().take_while(|b| b",[] \t\r\n".contains(b)).count());
        line += lines(gap);
        let separators = gap.iter().filter(|byte| !byte.is_ascii_whitespace());
        let due = match (is_array, std::mem::take(&mut is_first), rest.is_empty()) {
            (false, ..) => "",
            (true, true, true) => "[]",
            (true, true, false) => "[",
            (true, false, true) => "]",
            (true, false, false) => ",",
        };
        // A block ends after an object. If the file is truncated there, a separate segment reports
        // the error.
        if rest.is_empty() && separators.clone().all(|&mark| mark == b',') && is_array {
            return;
        }
        let cause = match json::next_object(rest).filter(|span| span.start == 0) {
            None if !rest.is_empty() => Err(format!(
                "{} is not a complete JSON object",
                quote_excerpt(&rest[..rest.len().min(200)])
            )),
            _ if !separators.eq(due.as_bytes()) => Err(format!(
                "the JSON is invalid: it has {} between records, where {} was expected",
                quote_excerpt(gap.trim_ascii()),
                if due.is_empty() { "nothing".into() } else { quote_excerpt(due) }
            )),
            span => Ok(span),
        };
        let span = match cause {
            Ok(Some(span)) => span,
            Ok(None) => return,
            Err(cause) => {
                let error = RecordError::fatal(cause, "Correct the file, or download it again");
                return rules.add(documents, line, Err(error));
            }
        };
        let record;
        (record, rest) = rest.split_at(span.end);
        match RecordError::validate_text(record, stream.encoding) {
            // The end of a malformed object may have been misjudged, so a syntax error is fatal.
            Ok(record) => {
                add_object(rules, stream, &fields, record, line, documents, RecordError::into_fatal)
            }
            Err((line_offset, error)) => rules.add(documents, line + line_offset, Err(error)),
        }
        line += lines(record);
    }
}

/// Parses one object and adds it to `documents`. `on_syntax_error` is applied to the error if
/// `record` is not a valid object.
fn add_object(
    rules: &RecordRules,
    stream: &Stream,
    fields: &[(&str, FieldRole)],
    record: &str,
    line: u32,
    documents: &mut Documents,
    on_syntax_error: fn(RecordError) -> RecordError,
) {
    let mut spare = String::new();
    // Only a string is worth decoding at once.
    let text_field = if fields[0].1 == FieldRole::Words { "" } else { fields[0].0 };
    let mut replaced = 0;
    let object = LazyObject::new(record, text_field, &mut spare).map_err(on_syntax_error);
    let values = object.as_ref().map_err(RecordError::clone).and_then(|object| {
        let value = |&(name, role): &(&str, FieldRole)| {
            match object.get(name, rules.is_lossy.then_some(&mut replaced)) {
                Some(Ok(Value { ty: ValueType::Null, .. })) if role.is_text() => {
                    let name = quote_excerpt(name);
                    let names = join_truncated(object.names().map(quote_excerpt));
                    let cause = format!("the field {name} is null; the record has {names}");
                    Err(RecordError::malformed(
                        cause,
                        format!("Correct the record, or choose another field with {}", role.flag()),
                    ))
                }
                Some(value) => value,
                None if matches!(role, FieldRole::Text | FieldRole::Words) => {
                    Err(missing_text_error(name, object.names(), stream))
                }
                None if role == FieldRole::Target => {
                    Err(missing_field_error((name, role), object.names()))
                }
                // Some writers leave out a field that is null.
                None => Ok(partition_value(&stream.origin, (name, role)).unwrap_or_default()),
            }
        };
        documents.field_count = object.names().count();
        check_chat_fields(rules, |name| object.get(name, None).is_some(), object.names())?;
        let values = fields.iter().map(value).collect::<Result<Vec<_>, _>>()?;
        if let Some(&label) = fields.get(1).filter(|(_, role)| *role == FieldRole::Label) {
            let has_label = values[1].ty != ValueType::Absent;
            documents.stats.labels.observe_field(&stream.origin, has_label, || {
                missing_field_error(label, object.names())
            });
        }
        match rules
            .conflicting_label_field(stream)
            .filter(|field| object.get(field, None).is_some())
        {
            Some(field) => Err(label_conflict_error(field)),
            None => Ok(values),
        }
    });
    let has_text = fields[0].1 != FieldRole::Text
        || values.as_ref().is_ok_and(|values| values[0].ty == ValueType::String);
    let many =
        object.as_ref().ok().filter(|_| !has_text).and_then(|o| container_error(o, fields[0].0));
    let values = many.map_or(values, Err);
    documents.segment_count().segment.replaced += replaced;
    rules.add(documents, line, values.as_deref().map_err(RecordError::clone));
}

/// Returns an error if `object` is not a record but a container of records, such as a whole pandas
/// table. `field` is the name of the text field.
fn container_error(object: &LazyObject, field: &str) -> Option<RecordError> {
    let text = object.get(field, None).and_then(Result::ok);
    if let Some(path) = object.array_of_records(field, 2).filter(|_| text.is_none()) {
        let cause = format!(
            "there is no field {}, but {} holds records",
            quote_excerpt(field),
            quote_excerpt(&path)
        );
        return Some(RecordError::malformed(
            cause,
            format!(
                "Add --records {} to read those{}",
                shell_quoted(&path),
                if is_chat_field(&path) {
                    " or, for conversations, use `compile chat`"
                } else {
                    ""
                }
            ),
        ));
    }
    let has = |key| object.names().any(|name| name == key);
    let is_by_row = || {
        object.children().next().is_some_and(|(name, row)| {
            name.parse::<u64>().is_ok() && row.get(field, None).is_some()
        })
    };
    let is_frame = match text {
        Some(Value { ty: ValueType::Nested, text }) => text.starts_with('{'),
        Some(_) => false,
        None => has("columns") && has("data") || is_by_row(),
    };
    is_frame.then(|| {
        RecordError::malformed(
            format!(
                "the field {} is not text, and the object looks like a whole table",
                quote_excerpt(field)
            ),
            "If pandas wrote it, write it again with to_json(orient=\"records\"). For the field B \
             inside A, use --field A.B",
        )
    })
}

/// Returns the error for an object with the fields `names`, but not the text's `field`.
fn missing_text_error<'a>(
    field: &str,
    names: impl Iterator<Item = &'a str> + Clone,
    stream: &Stream,
) -> RecordError {
    let mut error = missing_field_error((field, FieldRole::Text), names);
    // Without an extension, the file was taken for JSON by its content alone.
    if let RecordError::Malformed { remedy, .. } = &mut error
        && stream.origin.format_from_extension().is_none()
    {
        *remedy = "Choose the text field with --field or, for plain text, add --format text".into();
    }
    error
}
