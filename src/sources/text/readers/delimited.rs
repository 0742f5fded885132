//! Reads documents from CSV and TSV, one per record.

use super::{
    check_chat_fields, fallback_value, label_conflict_error, missing_field_error,
    observe_label_column,
};
use crate::formats::{Dialect, Field, Header, MAX_FIELDS, Record, Stream};
use crate::input::{NameIndex, RecordError};
use crate::options::Quotes;
use crate::sources::text::documents::Documents;
use crate::sources::text::rules::{FieldRole, RecordRules};
use crate::sources::text::value::{Value, ValueType};
use crate::util::pluralize;

const NO_QUOTES_REMEDY: &str =
    "Add --quotes none if quotes are plain text in this file, or correct the quotes";
const AMBIGUOUS_QUOTES_REMEDY: &str =
    "Add --quotes none to keep the quotes as text, or --quotes double to remove them";

pub(super) fn read(
    rules: &RecordRules,
    stream: &Stream,
    header: &Header,
    mut rest: &[u8],
    documents: &mut Documents,
) {
    let sources = match field_sources(rules, stream, header) {
        Ok(sources) => sources,
        Err(error) => return rules.add(documents, 0, Err(error.into_fatal())),
    };
    let has_labels =
        !matches!(sources.get(1), Some(FieldSource::Constant(Value { ty: ValueType::Absent, .. })));
    observe_label_column(
        rules,
        &stream.origin,
        has_labels,
        header.names.iter().map(String::as_str),
        documents,
    );
    let columns = sources
        .iter()
        .filter_map(|source| if let FieldSource::Column(at) = source { Some(*at) } else { None });
    let columns = Vec::from_iter(columns);
    documents.field_count = header.names.len();
    let dialect = header.dialect;
    let mut record = Record::default();
    let mut values = Vec::new();
    let mut line = 0;
    while !rest.is_empty() {
        let Some(length) = dialect.read(rest, &mut record) else {
            let cause = "a quote opens in this record, and the file ends before it closes";
            return rules.add(documents, line, Err(RecordError::fatal(cause, NO_QUOTES_REMEDY)));
        };
        let bytes;
        (bytes, rest) = rest.split_at(length);
        let lines = memchr::memchr_iter(b'\n', bytes).count() as u32;
        match RecordError::validate_text(bytes, stream.encoding) {
            Err((line_offset, error)) => rules.add(documents, line + line_offset, Err(error)),
            Ok(text) if should_skip(header, &record, text) => {
                documents.segment_count().skipped += 1
            }
            Ok(text) => {
                let checked = validate_record(header, &record, bytes, lines, &columns).map(|()| {
                    values.clear();
                    values.extend(sources.iter().map(|source| match source {
                        // A record may omit trailing columns that have no name.
                        FieldSource::Column(at) => {
                            let value =
                                record.fields.get(*at).map(|field| dialect.value(text, field));
                            Value::new(ValueType::Untyped, value.unwrap_or_default())
                        }
                        FieldSource::Constant(value) => Value::new(value.ty, &*value.text),
                    }));
                    &values[..]
                });
                rules.add(documents, line, checked);
            }
        }
        line += lines;
    }
}

/// Where a field's value comes from.
enum FieldSource {
    Column(usize),
    /// The same value for every record.
    Constant(Value<'static>),
}

/// Returns the source of each field, in the order of [`RecordRules::fields`].
fn field_sources(
    rules: &RecordRules,
    stream: &Stream,
    header: &Header,
) -> Result<Vec<FieldSource>, RecordError> {
    if let Some(field) =
        rules.conflicting_label_field(stream).filter(|field| header.column(field).is_some())
    {
        return Err(label_conflict_error(field));
    }
    let names = header.names.iter().map(String::as_str);
    let index = NameIndex::new(names.clone());
    check_chat_fields(rules, |name| header.column(name).is_some(), names.clone())?;
    let source = |field: (&str, FieldRole)| {
        let Some(column) = index.find(field.0).or_else(|| header.column_by_number(field.0)) else {
            return fallback_value(&stream.origin, field).map(FieldSource::Constant).ok_or_else(
                || match field.0.parse::<usize>() {
                    Ok(number) => RecordError::fatal(
                        format!(
                            "there is no column {number}: the file has {}, counted from 1",
                            header.names.len()
                        ),
                        format!("Check {}", field.1.flag()),
                    ),
                    Err(_) => missing_field_error(field, names.clone())
                        .with_location("in the file's header"),
                },
            );
        };
        match index.count(&header.names[column]) {
            1 => Ok(FieldSource::Column(column)),
            _ if field.0.parse::<usize>().is_ok() => Ok(FieldSource::Column(column)),
            _ => Err(RecordError::fatal(
                format!("the file has two columns called {:?}", field.0),
                "Rename one",
            )),
        }
    };
    rules.fields(stream).into_iter().map(source).collect()
}

/// Returns whether `record` is a blank line, a spreadsheet's empty row, or a repeated header, as in
/// concatenated files.
fn should_skip(header: &Header, record: &Record, text: &str) -> bool {
    let values = record.fields.iter().map(|field| text[field.range.clone()].trim_matches('"'));
    let may_be_header =
        header.has_names() && header.names.len() > 1 && header.fits(record, text.as_bytes());
    let is_empty_text = header.names.len() == 1 && record.fields[0].is_quoted;
    record.is_blank_from(0, text.as_bytes()) && !is_empty_text && !record.has_stray_quote
        || may_be_header && values.zip(&header.names).all(|(values, name)| values == name)
}

/// Validates the quoting and field count of `record`, which was parsed from `text` and spans
/// `lines` lines. `columns` are the indexes of the columns in use.
fn validate_record(
    header: &Header,
    record: &Record,
    text: &[u8],
    lines: u32,
    columns: &[usize],
) -> Result<(), RecordError> {
    let has_quotes = record.fields.iter().any(|field| field.is_quoted);
    let is_ambiguous = has_quotes && !header.knows_quotes;
    let error = if record.has_stray_quote
        || has_quotes && !header.fits(record, text) && is_ambiguous
    {
        let cause = if record.has_stray_quote {
            "a field has text after its closing quote"
        } else {
            "a quoted field spans several fields or lines, which gives the record the wrong \
             number of fields"
        };
        RecordError::malformed(cause, remedy_for_quotes(header, text))
    } else if !header.fits(record, text) {
        let fields = match record.fields.len() {
            count @ ..MAX_FIELDS => pluralize(count as u64, "field"),
            _ => "more than a million fields".into(),
        };
        let cause =
            format!("the record has {fields}, but the first record has {}", header.names.len());
        RecordError::malformed(
            cause,
            if record.fields.len() < header.names.len() {
                "Add the missing fields, or put quotes around a field that contains a line end"
            } else {
                "Put quotes around any field that contains the delimiter"
            },
        )
    } else if is_ambiguous && !header.dialect.needs_quotes(record, text, header.names.len()) {
        let is_enclosed = |field: &Field| field.is_quoted && !field.range.is_empty();
        if lines == 1 && !columns.iter().filter_map(|&at| record.fields.get(at)).any(is_enclosed) {
            return Ok(());
        }
        RecordError::fatal(
            "the quotes in this record may be text, or may enclose a field",
            AMBIGUOUS_QUOTES_REMEDY,
        )
    } else {
        return Ok(());
    };
    // After a quoting error that spans lines, the start of the next record is unknown, so the error
    // is fatal.
    Err(if lines > 1 || is_ambiguous { error.into_fatal() } else { error })
}

/// Returns advice that names a quoting style under which `text` starts with a valid record, if
/// there is one.
fn remedy_for_quotes(header: &Header, text: &[u8]) -> &'static str {
    let is_valid = |quotes| {
        let mut record = Record::default();
        let length = Dialect { quotes, ..header.dialect }.read(text, &mut record);
        length.is_some() && !record.has_stray_quote && header.fits(&record, text)
    };
    if is_valid(Quotes::Backslash) {
        "Add --quotes backslash if a backslash escapes quotes in this file, or correct the quotes"
    } else if is_valid(Quotes::Double) {
        "Add --quotes double if quotes are doubled in this file, or correct the quotes"
    } else {
        NO_QUOTES_REMEDY
    }
}
