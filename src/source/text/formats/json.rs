//! JSON: a record is an object.

use super::super::value::{Value, ValueType};
use super::object::Object;
use super::{Documents, Reader, lacking};
use crate::input::{Fault, Stream, is_blank, objects};
use crate::printing::{listed, quoted};

pub(super) fn read_lines(reader: &Reader, stream: &Stream, text: &[u8], documents: &mut Documents) {
    let (fields, mut start) = (reader.fields(stream), 0);
    for (line, end) in (0..).zip(memchr::memchr_iter(b'\n', text)) {
        // A byte-order mark stays behind where files were joined.
        let record = &text[std::mem::replace(&mut start, end + 1)..end];
        let record = record.strip_prefix("\u{feff}".as_bytes()).unwrap_or(record);
        match Fault::check(record, stream.encoding) {
            Ok(_) if is_blank(record) => documents.tally().skipped += 1,
            Ok(record) => add(reader, &fields, record, line, documents, |fault| fault),
            Err((_, fault)) => reader.add(documents, line, Err(fault)),
        }
    }
}

pub(super) fn read_objects(
    reader: &Reader,
    stream: &Stream,
    mut rest: &[u8],
    documents: &mut Documents,
) {
    let (fields, mut line) = (reader.fields(stream), 0);
    let lines = |text: &[u8]| memchr::memchr_iter(b'\n', text).count() as u32;
    loop {
        let gap = rest.iter().take_while(|byte| b",[] \t\n".contains(byte)).count();
        line += lines(&rest[..gap]);
        rest = &rest[gap..];
        let Some(span) = objects::next(rest).filter(|span| span.start == 0) else {
            if !rest.is_empty() {
                let cause =
                    format!("{} is no whole object of JSON", quoted(&rest[..rest.len().min(200)]));
                reader.add(
                    documents,
                    line,
                    Err(Fault::fatal(cause, "Mend it, or fetch the file again")),
                );
            }
            return;
        };
        let record;
        (record, rest) = rest.split_at(span.end);
        match Fault::check(record, stream.encoding) {
            // Where one is broken, its end may have been misplaced.
            Ok(record) => add(reader, &fields, record, line, documents, Fault::for_good),
            Err((below, fault)) => reader.add(documents, line + below, Err(fault)),
        }
        line += lines(record);
    }
}

fn add(
    reader: &Reader,
    fields: &[(&str, &str)],
    record: &str,
    line: u32,
    documents: &mut Documents,
    if_broken: fn(Fault) -> Fault,
) {
    let (mut spare, mut replaced) = (String::new(), 0);
    let object = Object::new(record, fields[0].0, &mut spare).map_err(if_broken);
    let values = object.as_ref().map_err(Fault::clone).and_then(|object| {
        let value = |&(name, flag): &(&str, &str)| {
            match object.get(name, reader.is_lossy.then_some(&mut replaced)) {
                Some(Ok(Value { ty: ValueType::Null, .. })) if flag == "--field" => {
                    let (name, names) = (quoted(name), listed(object.names().map(quoted)));
                    let cause = format!("the field {name} is null; the record has {names}");
                    Err(Fault::malformed(cause, "Name the text's field with --field"))
                }
                Some(value) => value,
                // Some writers leave out a field that is null.
                None if flag == "--keep" => Ok(Value::default()),
                None => Err(lacking((name, flag), object.names())),
            }
        };
        fields.iter().map(value).collect::<Result<Vec<_>, _>>()
    });
    documents.tally().segment.replaced += replaced;
    reader.add(documents, line, values.as_deref().map_err(Fault::clone));
}
