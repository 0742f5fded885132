//! JSON: a record is an object.

use std::borrow::Cow;
use std::fmt;

use serde::de::{Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::super::value::{Value, ValueType};
use super::{Documents, Reader, lacking};
use crate::input::{Fault, Stream, find_name, is_blank, objects};
use crate::printing::quoted;

pub(super) fn read_lines(reader: &Reader, stream: &Stream, text: &[u8], documents: &mut Documents) {
    let (fields, mut start) = (reader.fields(stream), 0);
    for (line, end) in (0..).zip(memchr::memchr_iter(b'\n', text)) {
        // A byte-order mark stays behind where files were joined.
        let record = &text[std::mem::replace(&mut start, end + 1)..end];
        let record = record.strip_prefix("\u{feff}".as_bytes()).unwrap_or(record);
        match Fault::check(record, stream.encoding) {
            Ok(_) if is_blank(record) => documents.tally().skipped += 1,
            Ok(record) => add(reader, &fields, record, line, documents),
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
            Ok(record) => add(reader, &fields, record, line, documents),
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
) {
    let mended;
    let object = match Object::parse(record) {
        Ok(object) => Ok(object),
        Err(error) => {
            mended = without_nan(record);
            Object::parse(&mended).map_err(|_| broken(record, &error))
        }
    };
    let mut replaced = 0;
    let values = object.and_then(|object| {
        let value = |&field: &(&str, &str)| match object.find(field.0) {
            Some(raw) => value(raw, reader.is_lossy.then_some(&mut replaced)),
            // Some writers leave out a field that is null.
            None if field.1 == "--keep" => Ok(Value::default()),
            None => Err(lacking(field, object.names())),
        };
        let values = fields.iter().map(value).collect::<Result<Vec<_>, _>>()?;
        match values[0].ty {
            ValueType::Null => {
                let names = crate::printing::listed(object.names().map(quoted));
                let cause =
                    format!("the field {} is null; the record has {names}", quoted(fields[0].0));
                Err(Fault::malformed(cause, "Name the text's field with --field"))
            }
            _ => Ok(values),
        }
    });
    documents.tally().segment.replaced += replaced;
    reader.add(documents, line, values.as_deref().map_err(Fault::clone));
}

fn broken(record: &str, error: &serde_json::Error) -> Fault {
    let said = error.to_string();
    let cause = said.rsplit_once(" at line ").map_or(&said[..], |(cause, _)| cause);
    let cause = match error.is_data() {
        true => format!("{} is no JSON object", quoted(record)),
        false => format!("the JSON is broken at byte {}: {cause}", error.column()),
    };
    Fault::malformed(
        cause,
        "Write each record as one object on a line, read plain text with --format text",
    )
}

/// Python writes `NaN` and `Infinity`, which JSON lacks. These become null and a number beyond all.
fn without_nan(mut rest: &str) -> String {
    let mut mended = String::new();
    while !rest.is_empty() {
        let opening = rest.find('"').unwrap_or(rest.len());
        let end = objects::string_end(rest.as_bytes(), opening + 1).unwrap_or(rest.len());
        mended += &rest[..opening].replace("NaN", "null").replace("Infinity", "1e999");
        mended += &rest[opening..end];
        rest = &rest[end..];
    }
    mended
}

/// With `replaced`, half a surrogate pair becomes U+FFFD, and is counted there.
fn value<'a>(raw: &'a str, replaced: Option<&mut u32>) -> Result<Value<'a>, Fault> {
    let ty = match raw.as_bytes()[0] {
        b'"' => ValueType::String,
        b'n' => return Ok(Value::NULL),
        b't' | b'f' => ValueType::Bool,
        b'[' | b'{' => ValueType::Nested,
        _ => ValueType::Number,
    };
    if ty != ValueType::String {
        return Ok(Value::new(ty, raw));
    }
    let mut parser = serde_json::Deserializer::from_str(raw);
    match (parser.deserialize_str(Text(None)), replaced) {
        (Ok(text), _) => Ok(Value::new(ty, text)),
        (Err(_), replaced @ Some(_)) => {
            let text = serde_json::Deserializer::from_str(raw).deserialize_bytes(Text(replaced));
            text.map(|text| Value::new(ty, text)).map_err(|error| broken(raw, &error))
        }
        (Err(_), None) => Err(Fault::malformed(
            "a \\u escape is half of a surrogate pair, which is no character",
            "Replace such halves with --lossy",
        )),
    }
}

/// The fields of an object, with their values unparsed.
struct Object<'a>(Vec<(Cow<'a, str>, &'a str)>);

impl<'a> Object<'a> {
    fn parse(json: &'a str) -> serde_json::Result<Self> {
        let mut parser = serde_json::Deserializer::from_str(json);
        let object = parser.deserialize_map(Self(Vec::new()))?;
        parser.end().map(|()| object)
    }

    fn names(&self) -> impl Iterator<Item = &str> + Clone {
        self.0.iter().map(|(name, _)| &name[..])
    }

    /// The field of this name; or else, for `A.B`, the field `B` of the field `A`.
    fn find(&self, path: &str) -> Option<&'a str> {
        let own = |name| find_name(self.names(), name).map(|at| self.0[at].1);
        own(path).or_else(|| {
            let (outer, inner) = path.split_once('.')?;
            let outer = own(outer)?;
            if outer == "null" { Some(outer) } else { Self::parse(outer).ok()?.find(inner) }
        })
    }
}

impl<'a> Visitor<'a> for Object<'a> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<M: MapAccess<'a>>(mut self, mut map: M) -> Result<Self, M::Error> {
        #[derive(serde::Deserialize)]
        struct Name<'a>(#[serde(borrow)] Cow<'a, str>);

        while let Some((Name(name), value)) = map.next_entry::<_, &RawValue>()? {
            self.0.push((name, value.get()));
        }
        Ok(self)
    }
}

/// A string, and the count of its halves of surrogate pairs.
struct Text<'c>(Option<&'c mut u32>);

impl<'a> Visitor<'a> for Text<'_> {
    type Value = Cow<'a, str>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a string")
    }

    fn visit_borrowed_str<E>(self, text: &'a str) -> Result<Self::Value, E> {
        Ok(text.into())
    }

    fn visit_str<E>(self, text: &str) -> Result<Self::Value, E> {
        Ok(text.to_owned().into())
    }

    /// These are WTF-8, in which a half takes three bytes and starts with ED.
    fn visit_bytes<E>(self, bytes: &[u8]) -> Result<Self::Value, E> {
        let (mut text, mut halves) = (String::new(), 0);
        for chunk in bytes.utf8_chunks() {
            text += chunk.valid();
            if chunk.invalid().starts_with(&[0xed]) {
                text.push(char::REPLACEMENT_CHARACTER);
                halves += 1;
            }
        }
        self.0.into_iter().for_each(|count| *count += halves);
        Ok(text.into())
    }
}
