//! CSV and TSV.

use super::super::value::{Value, ValueType};
use super::{Documents, Reader, lacking};
use crate::input::{Fault, Header, MAX_FIELDS, Record, Stream, find_name};
use crate::printing::counted;

const QUOTES: &str = "Mend the quotes, or say how they are written with --quotes";

pub(super) fn read(
    reader: &Reader,
    stream: &Stream,
    header: &Header,
    mut rest: &[u8],
    documents: &mut Documents,
) {
    let columns = match columns(reader, stream, header) {
        Ok(columns) => columns,
        Err(fault) => return reader.add(documents, 0, Err(fault.for_good())),
    };
    let (dialect, mut record, mut values, mut line) =
        (header.dialect, Record::default(), Vec::new(), 0);
    while !rest.is_empty() {
        let Some(length) = dialect.read(rest, &mut record) else {
            let cause = "a quote opens in this record, and the file ends before it closes";
            return reader.add(documents, line, Err(Fault::fatal(cause, QUOTES)));
        };
        let bytes;
        (bytes, rest) = rest.split_at(length);
        let lines = memchr::memchr_iter(b'\n', bytes).count() as u32;
        match Fault::check(bytes, stream.encoding) {
            Err((below, fault)) => reader.add(documents, line + below, Err(fault)),
            Ok(text) if is_no_record(header, &record, text) => documents.tally().skipped += 1,
            Ok(text) => {
                let checked = check(header, &record, bytes, lines).map(|()| {
                    let fields = columns.iter().map(|&column| &record.fields[column]);
                    values.clear();
                    values.extend(
                        fields.map(|f| Value::new(ValueType::Unknown, dialect.value(text, f))),
                    );
                    &values[..]
                });
                reader.add(documents, line, checked);
            }
        }
        line += lines;
    }
}

/// The place of each field that is read.
fn columns(reader: &Reader, stream: &Stream, header: &Header) -> Result<Vec<usize>, Fault> {
    let names = header.names.iter().map(String::as_str);
    let place = |field: (&str, &str)| {
        let column =
            find_name(names.clone(), field.0).ok_or_else(|| lacking(field, names.clone()))?;
        match names.clone().filter(|&name| name == header.names[column]).count() {
            1 => Ok(column),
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

/// Whether it is a blank line, a spreadsheet's empty row, or the header again, as where files were joined.
fn is_no_record(header: &Header, record: &Record, text: &str) -> bool {
    let said = record.fields.iter().map(|field| &text[field.range.clone()]);
    let is_name = |(said, name): (&str, &String)| {
        said.trim_start_matches('\u{feff}').trim_matches('"') == name
    };
    let is_header = header.lines > 0
        && header.names.len() > 1
        && record.fits(text.as_bytes(), header.names.len());
    let is_empty_text = header.names.len() == 1 && record.fields[0].is_quoted;
    record.is_blank(text.as_bytes()) && !is_empty_text && !record.has_stray_quote
        || is_header && said.zip(&header.names).all(is_name)
}

/// Once a quote has gone wrong over several lines, there is no telling where the next record starts.
fn check(header: &Header, record: &Record, text: &[u8], lines: u32) -> Result<(), Fault> {
    let columns = header.names.len();
    let fault = if record.has_stray_quote {
        Fault::malformed("more follows a closing quote in its field", QUOTES)
    } else if header.is_guess && header.dialect.joins_lines(text, columns) {
        Fault::malformed("quotes join lines that are each a whole record", QUOTES)
    } else if !record.fits(text, columns) {
        let fields = match record.fields.len() {
            count @ ..MAX_FIELDS => counted(count as u64, "field"),
            _ => "over a million fields".into(),
        };
        let cause = format!("the record has {fields}, and the file's first has {columns}");
        Fault::malformed(cause, "Put quotes around a field that holds the delimiter or a line end")
    } else {
        return Ok(());
    };
    Err(if lines > 1 { fault.for_good() } else { fault })
}
