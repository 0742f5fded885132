//! One object of JSON, of which only the fields that are asked for are parsed.

use std::borrow::Cow;
use std::cell::OnceCell;
use std::fmt;

use serde::de::{Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::super::value::{Value, ValueType};
use crate::input::objects::{self, Borrowed};
use crate::input::{Fault, NameIndex, find_name};
use crate::printing::quoted;

/// In an object with more fields, names are found through an index, unless only the text is wanted.
const FEW_FIELDS: usize = 32;

pub(super) struct Object<'a> {
    fields: Vec<(Cow<'a, str>, Field<'a>)>,
    /// The name of the field that is parsed at once.
    text: Option<&'a str>,
    index: OnceCell<NameIndex<'a>>,
    /// For each field, the object that it is, once a field inside any was asked for.
    inner: OnceCell<Vec<OnceCell<Option<Self>>>>,
}

enum Field<'a> {
    Json(&'a str),
    String(Cow<'a, str>),
}

impl<'a> Object<'a> {
    /// The field `text` is likely a long string, and so is not passed over first. `spare` holds the
    /// record if it has to be mended.
    pub fn new(record: &'a str, text: &'a str, spare: &'a mut String) -> Result<Self, Fault> {
        Self::parse(record, Some(text)).or_else(|_| Self::parse(record, None)).or_else(|error| {
            *spare = without_nan(record);
            Self::parse(spare, None).map_err(|_| broken(record, &error))
        })
    }

    fn parse(json: &'a str, text: Option<&'a str>) -> serde_json::Result<Self> {
        let mut parser = serde_json::Deserializer::from_str(json);
        let object = parser.deserialize_map(Self {
            fields: Vec::new(),
            text,
            index: OnceCell::new(),
            inner: OnceCell::new(),
        })?;
        parser.end().map(|()| object)
    }

    pub fn names(&self) -> impl Iterator<Item = &str> + Clone {
        self.fields.iter().map(|(name, _)| &name[..])
    }

    /// The field of this name; or else, for `A.B`, the field `B` of the field `A`. With `replaced`,
    /// half a surrogate pair becomes U+FFFD, and is counted there.
    pub fn get(&self, path: &str, replaced: Option<&mut u32>) -> Option<Result<Value<'_>, Fault>> {
        match self.own(path) {
            Some(Field::String(text)) => Some(Ok(Value::new(ValueType::String, &text[..]))),
            _ => Some(value(self.json(path)?, replaced)),
        }
    }

    /// The fields that are objects.
    pub fn children(&self) -> impl Iterator<Item = (&str, Self)> {
        self.fields.iter().filter_map(|(name, field)| match field {
            Field::Json(json) => Some((&name[..], Self::parse(json, None).ok()?)),
            Field::String(_) => None,
        })
    }

    /// The key of an array of objects, as `--records` takes it: one whose first object has the field
    /// `text` if there is one. It lies at most `depth` objects further in.
    pub fn array_of_records(&self, text: &str, depth: usize) -> Option<String> {
        let arrays = self.fields.iter().filter_map(|(name, field)| {
            let Field::Json(json) = field else { return None };
            let items = json.strip_prefix('[')?.trim_start();
            let first = objects::next(items.as_bytes()).filter(|first| first.start == 0)?;
            let has_text = Self::parse(&items[first], None).ok()?.own(text).is_some();
            Some(((has_text, json.len()), name.to_string()))
        });
        arrays.max().map(|(_, name)| name).or_else(|| {
            let inside = |(name, child): (&str, Self)| {
                Some(format!("{name}.{}", child.array_of_records(text, depth.checked_sub(1)?)?))
            };
            self.children().find_map(inside)
        })
    }

    fn position(&self, name: &str) -> Option<usize> {
        if self.fields.len() <= FEW_FIELDS || self.text == Some(name) {
            return find_name(self.names(), name);
        }
        let names = self.fields.iter().map(|(name, _)| name.clone());
        self.index.get_or_init(|| NameIndex::new(names)).find(name)
    }

    fn own(&self, name: &str) -> Option<&Field<'a>> {
        self.position(name).map(|at| &self.fields[at].1)
    }

    fn json(&self, path: &str) -> Option<&'a str> {
        let json =
            |at: usize| if let Field::Json(json) = self.fields[at].1 { Some(json) } else { None };
        self.position(path).and_then(json).or_else(|| {
            let (outer, inner) = path.split_once('.')?;
            let at = self.position(outer)?;
            let outer = json(at)?;
            if outer == "null" {
                return Some(outer);
            }
            let all =
                self.inner.get_or_init(|| self.fields.iter().map(|_| OnceCell::new()).collect());
            all[at].get_or_init(|| Self::parse(outer, None).ok()).as_ref()?.json(inner)
        })
    }
}

impl<'a> Visitor<'a> for Object<'a> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<M: MapAccess<'a>>(mut self, mut map: M) -> Result<Self, M::Error> {
        while let Some(Borrowed(name)) = map.next_key()? {
            let field = match self.text == Some(&name) {
                true => Field::String(map.next_value::<Borrowed>()?.0),
                false => Field::Json(map.next_value::<&RawValue>()?.get()),
            };
            self.fields.push((name, field));
        }
        Ok(self)
    }
}

fn broken(record: &str, error: &serde_json::Error) -> Fault {
    let said = error.to_string();
    let cause = objects::without_place(&said);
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

fn value<'a>(json: &'a str, replaced: Option<&mut u32>) -> Result<Value<'a>, Fault> {
    let (ty, text) = match json.as_bytes()[0] {
        b'"' => (ValueType::String, string(json, replaced)?),
        b'n' => return Ok(Value::NULL),
        b't' | b'f' => (ValueType::Bool, json.into()),
        b'[' | b'{' => (ValueType::Nested, json.into()),
        _ => (ValueType::Number, json.into()),
    };
    Ok(Value { ty, text })
}

fn string<'a>(json: &'a str, replaced: Option<&mut u32>) -> Result<Cow<'a, str>, Fault> {
    match (serde_json::from_str(json), replaced) {
        (Ok(Borrowed(text)), _) => Ok(text),
        (Err(_), Some(replaced)) => {
            let text = serde_json::Deserializer::from_str(json).deserialize_bytes(Lossy(replaced));
            text.map(Cow::Owned).map_err(|error| broken(json, &error))
        }
        (Err(_), None) => Err(Fault::malformed(
            "a \\u escape is half of a surrogate pair, which is no character",
            "Replace such halves with --lossy",
        )),
    }
}

/// Replaces the halves of surrogate pairs in a string, and counts them.
struct Lossy<'c>(&'c mut u32);

impl Visitor<'_> for Lossy<'_> {
    type Value = String;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a string")
    }

    /// These are WTF-8, in which a half takes three bytes and starts with ED.
    fn visit_bytes<E>(self, bytes: &[u8]) -> Result<String, E> {
        let mut text = String::new();
        for chunk in bytes.utf8_chunks() {
            text += chunk.valid();
            if chunk.invalid().starts_with(&[0xed]) {
                text.push(char::REPLACEMENT_CHARACTER);
                *self.0 += 1;
            }
        }
        Ok(text)
    }
}
