//! Reads documents from CSV and TSV, one per record.

use super::super::value::{Value, ValueType};
use super::{Documents, Reader, lacking, see_label_column, stand_in, two_labels};
use crate::Quotes;
use crate::input::{Dialect, Fault, Field, Header, MAX_FIELDS, NameIndex, Record, Stream};
use crate::printing::counted;

const AS_TEXT: &str = "Add --quotes none if quotes are plain text in this file, or mend the quotes";
const AMBIGUOUS: &str =
    "Add --quotes none to keep the quotes as text, or --quotes double to take them off";

pub(super) fn read(
    reader: &Reader,
    stream: &Stream,
    header: &Header,
    mut rest: &[u8],
    documents: &mut Documents,
) {
    let places = match places(reader, stream, header) {
        Ok(places) => places,
        Err(fault) => return reader.add(documents, 0, Err(fault.for_good())),
    };
    let has_labels =
        !matches!(places.get(1), Some(Place::Outside(Value { ty: ValueType::Absent, .. })));
    see_label_column(
        reader,
        &stream.origin,
        has_labels,
        header.names.iter().map(String::as_str),
        documents,
    );
    let columns = places
        .iter()
        .filter_map(|place| if let Place::Column(at) = place { Some(*at) } else { None });
    let columns = Vec::from_iter(columns);
    let (dialect, mut record, mut values, mut line) =
        (header.dialect, Record::default(), Vec::new(), 0);
    while !rest.is_empty() {
        let Some(length) = dialect.read(rest, &mut record) else {
            let cause = "a quote opens in this record, and the file ends before it closes";
            return reader.add(documents, line, Err(Fault::fatal(cause, AS_TEXT)));
        };
        let bytes;
        (bytes, rest) = rest.split_at(length);
        let lines = memchr::memchr_iter(b'\n', bytes).count() as u32;
        match Fault::check(bytes, stream.encoding) {
            Err((below, fault)) => reader.add(documents, line + below, Err(fault)),
            Ok(text) if is_no_record(header, &record, text) => documents.tally().skipped += 1,
            Ok(text) => {
                let checked = check(header, &record, bytes, lines, &columns).map(|()| {
                    values.clear();
                    values.extend(places.iter().map(|place| match place {
                        // A record may omit trailing columns that have no name.
                        Place::Column(at) => {
                            let value =
                                record.fields.get(*at).map(|field| dialect.value(text, field));
                            Value::new(ValueType::Unknown, value.unwrap_or_default())
                        }
                        Place::Outside(value) => Value::new(value.ty, &*value.text),
                    }));
                    &values[..]
                });
                reader.add(documents, line, checked);
            }
        }
        line += lines;
    }
}

/// Where a field's value comes from.
enum Place {
    Column(usize),
    /// The same value for every record.
    Outside(Value<'static>),
}

/// Returns the source of each field, in the order of [`RecordRules::fields`].
fn places(reader: &Reader, stream: &Stream, header: &Header) -> Result<Vec<Place>, Fault> {
    if let Some(field) = reader.rival_field(stream).filter(|field| header.column(field).is_some()) {
        return Err(two_labels(field));
    }
    let names = header.names.iter().map(String::as_str);
    let index = NameIndex::new(names.clone());
    let place = |field: (&str, &str)| {
        let Some(column) = index.find(field.0).or_else(|| header.numbered(field.0)) else {
            return stand_in(&stream.origin, field)
                .map(Place::Outside)
                .ok_or_else(|| lacking(field, names.clone()));
        };
        match index.count(&header.names[column]) {
            1 => Ok(Place::Column(column)),
            _ if field.0.parse::<usize>().is_ok() => Ok(Place::Column(column)),
            _ => Err(Fault::fatal(format!("it has two columns {:?}", field.0), "Rename one")),
        }
    };
    reader
        .fields(stream)
        .into_iter()
        .map(place)
        .map(|at| at.map_err(|f| f.at("in the header above")))
        .collect()
}

/// Returns whether `record` is a blank line, a spreadsheet's empty row, or a repeated header, as in
/// concatenated files.
fn is_no_record(header: &Header, record: &Record, text: &str) -> bool {
    let said = record.fields.iter().map(|field| text[field.range.clone()].trim_matches('"'));
    let may_be_header =
        header.has_names() && header.names.len() > 1 && header.fits(record, text.as_bytes());
    let is_empty_text = header.names.len() == 1 && record.fields[0].is_quoted;
    record.is_blank_from(0, text.as_bytes()) && !is_empty_text && !record.has_stray_quote
        || may_be_header && said.zip(&header.names).all(|(said, name)| said == name)
}

/// Validates the quoting and field count of `record`, which was parsed from `text` and spans
/// `lines` lines. `columns` are the indexes of the columns in use.
fn check(
    header: &Header,
    record: &Record,
    text: &[u8],
    lines: u32,
    columns: &[usize],
) -> Result<(), Fault> {
    let has_quotes = record.fields.iter().any(|field| field.is_quoted);
    let is_in_doubt = has_quotes && !header.knows_quotes;
    let fault = if record.has_stray_quote || has_quotes && !header.fits(record, text) && is_in_doubt
    {
        let cause = if record.has_stray_quote {
            "more follows a closing quote in its field"
        } else {
            "quotes join fields or lines, and the record then has the wrong number of fields"
        };
        Fault::malformed(cause, remedy_for_quotes(header, text))
    } else if !header.fits(record, text) {
        let fields = match record.fields.len() {
            count @ ..MAX_FIELDS => counted(count as u64, "field"),
            _ => "over a million fields".into(),
        };
        let cause =
            format!("the record has {fields}, and the file's first has {}", header.names.len());
        Fault::malformed(cause, "Put quotes around a field that holds the delimiter or a line end")
    } else if is_in_doubt && !header.dialect.needs_quotes(record, text, header.names.len()) {
        let is_enclosed = |field: &Field| field.is_quoted && !field.range.is_empty();
        if lines == 1 && !columns.iter().filter_map(|&at| record.fields.get(at)).any(is_enclosed) {
            return Ok(());
        }
        Fault::fatal("the quotes in this record may be text, or may enclose a field", AMBIGUOUS)
    } else {
        return Ok(());
    };
    // After a quoting error that spans lines, the start of the next record is unknown, so the error
    // is fatal.
    Err(if lines > 1 || is_in_doubt { fault.for_good() } else { fault })
}

/// Returns advice that names a quoting style under which `text` starts with a valid record, if
/// there is one.
fn remedy_for_quotes(header: &Header, text: &[u8]) -> &'static str {
    let is_sound = |quotes| {
        let mut record = Record::default();
        let length = Dialect { quotes, ..header.dialect }.read(text, &mut record);
        length.is_some() && !record.has_stray_quote && header.fits(&record, text)
    };
    if is_sound(Quotes::Backslash) {
        "Add --quotes backslash if a backslash escapes quotes in this file, or mend the quotes"
    } else if is_sound(Quotes::Double) {
        "Add --quotes double if quotes are doubled in this file, or mend the quotes"
    } else {
        AS_TEXT
    }
}
