//! Parses a JSON object lazily: only the fields that are requested are decoded.

use std::borrow::Cow;
use std::cell::OnceCell;
use std::fmt;

use serde::de::{Deserialize, Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use crate::formats::json::{self, JsonStr};
use crate::input::{NameIndex, RecordError, find_name};
use crate::sources::text::value::{Value, ValueType};
use crate::util::quote_excerpt;

/// Above this number of fields, names other than the text field's are looked up through an index.
const MAX_LINEAR_FIELDS: usize = 32;

pub(super) struct LazyObject<'a> {
    fields: Vec<(Cow<'a, str>, Field<'a>)>,
    /// The name of the text field, which is decoded eagerly.
    text_field: Option<&'a str>,
    index: OnceCell<NameIndex<'a>>,
    /// A cache of the nested objects, with a slot per field. Allocated at the first nested lookup.
    nested: OnceCell<Vec<OnceCell<Option<Self>>>>,
}

enum Field<'a> {
    Json(&'a str),
    String(Cow<'a, str>),
}

impl<'a> LazyObject<'a> {
    /// Parses `record`. `text_field` is likely a long string, so it is decoded in the first pass
    /// instead of being scanned twice. `spare` holds the repaired record if it contains `NaN` or
    /// `Infinity`.
    pub fn new(
        record: &'a str,
        text_field: &'a str,
        spare: &'a mut String,
    ) -> Result<Self, RecordError> {
        if let Some(object) = Self::parse_with_text(record, text_field) {
            return Ok(object);
        }
        Self::parse(record).or_else(|error| {
            *spare = without_nan(record);
            Self::parse(spare).map_err(|_| syntax_error(record, &error))
        })
    }

    fn empty(text_field: Option<&'a str>) -> Self {
        Self { fields: Vec::new(), text_field, index: OnceCell::new(), nested: OnceCell::new() }
    }

    /// Returns `None` unless `json` is a valid object that has fields, and whose `text_field` is a string.
    fn parse_with_text(json: &'a str, text_field: &'a str) -> Option<Self> {
        let trim = |json: &'a str| json.trim_start_matches([' ', '\t', '\n', '\r']);
        let mut object = Self::empty(Some(text_field));
        let mut rest = trim(json).strip_prefix('{')?;
        loop {
            let (name, after) = json::split_string(trim(rest), 0)?;
            let value = trim(trim(after).strip_prefix(':')?);
            let (field, after) = if name == text_field {
                json::split_string(value, value.len())
                    .map(|(text, after)| (Field::String(text), after))?
            } else {
                let raw = <&RawValue>::deserialize(&mut serde_json::Deserializer::from_str(value))
                    .ok()?
                    .get();
                (Field::Json(raw), &value[raw.len()..])
            };
            object.fields.push((name, field));
            match trim(after).split_at_checked(1)? {
                (",", after) => rest = after,
                ("}", after) => return trim(after).is_empty().then_some(object),
                _ => return None,
            }
        }
    }

    fn parse(json: &'a str) -> serde_json::Result<Self> {
        let mut parser = serde_json::Deserializer::from_str(json);
        let object = parser.deserialize_map(Self::empty(None))?;
        parser.end().map(|()| object)
    }

    pub fn names(&self) -> impl Iterator<Item = &str> + Clone {
        self.fields.iter().map(|(name, _)| &name[..])
    }

    /// Returns the field named `path` or else, for `A.B`, the field `B` of the field `A`. If
    /// `replaced` is given, a lone surrogate becomes U+FFFD and is counted there.
    pub fn get(
        &self,
        path: &str,
        replaced: Option<&mut u32>,
    ) -> Option<Result<Value<'_>, RecordError>> {
        match self.top_level_field(path) {
            Some(Field::String(text)) => Some(Ok(Value::new(ValueType::String, &text[..]))),
            _ => Some(json_value(self.json(path)?, replaced)),
        }
    }

    /// Returns the fields that are objects.
    pub fn children(&self) -> impl Iterator<Item = (&str, Self)> {
        self.fields.iter().filter_map(|(name, field)| match field {
            Field::Json(json) => Some((&name[..], Self::parse(json).ok()?)),
            Field::String(_) => None,
        })
    }

    /// Returns the key of an array of objects, in the form that `--records` takes. Prefers an array
    /// whose first object has `text_field`, and descends at most `depth` levels.
    pub fn array_of_records(&self, text_field: &str, depth: usize) -> Option<String> {
        let arrays = self.fields.iter().filter_map(|(name, field)| {
            let Field::Json(json) = field else { return None };
            let items = json.strip_prefix('[')?.trim_start();
            let first = json::next_object(items.as_bytes()).filter(|first| first.start == 0)?;
            let has_text = Self::parse(&items[first]).ok()?.top_level_field(text_field).is_some();
            Some(((has_text, json.len()), name.to_string()))
        });
        arrays.max().map(|(_, name)| name).or_else(|| {
            let inside = |(name, child): (&str, Self)| {
                Some(format!(
                    "{name}.{}",
                    child.array_of_records(text_field, depth.checked_sub(1)?)?
                ))
            };
            self.children().find_map(inside)
        })
    }

    fn position(&self, name: &str) -> Option<usize> {
        if self.fields.len() <= MAX_LINEAR_FIELDS || self.text_field == Some(name) {
            return find_name(self.names(), name);
        }
        let names = self.fields.iter().map(|(name, _)| name.clone());
        self.index.get_or_init(|| NameIndex::new(names)).find(name)
    }

    fn top_level_field(&self, name: &str) -> Option<&Field<'a>> {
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
                self.nested.get_or_init(|| self.fields.iter().map(|_| OnceCell::new()).collect());
            all[at].get_or_init(|| Self::parse(outer).ok()).as_ref()?.json(inner)
        })
    }
}

impl<'a> Visitor<'a> for LazyObject<'a> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<M: MapAccess<'a>>(mut self, mut map: M) -> Result<Self, M::Error> {
        while let Some(JsonStr(name)) = map.next_key()? {
            self.fields.push((name, Field::Json(map.next_value::<&RawValue>()?.get())));
        }
        Ok(self)
    }
}

fn syntax_error(record: &str, error: &serde_json::Error) -> RecordError {
    let message = error.to_string();
    let cause = json::without_position(&message);
    let cause = if error.is_data() {
        format!("{} is not a JSON object", quote_excerpt(record))
    } else {
        format!("the JSON is invalid at byte {}: {cause}", error.column())
    };
    RecordError::malformed(
        cause,
        "Write each record as one object per line, or read plain text with --format text",
    )
}

/// Replaces Python's `NaN` and `Infinity`, which are not JSON, with `null` and `1e999`.
fn without_nan(mut rest: &str) -> String {
    let mut repaired = String::new();
    while !rest.is_empty() {
        let opening = rest.find('"').unwrap_or(rest.len());
        let end = json::string_end(rest.as_bytes(), opening + 1).unwrap_or(rest.len());
        repaired += &rest[..opening].replace("NaN", "null").replace("Infinity", "1e999");
        repaired += &rest[opening..end];
        rest = &rest[end..];
    }
    repaired
}

/// Converts valid JSON. If `replaced` is given, a lone surrogate becomes U+FFFD and is counted there.
pub(in crate::sources::text) fn json_value<'a>(
    json: &'a str,
    replaced: Option<&mut u32>,
) -> Result<Value<'a>, RecordError> {
    let (ty, text) = match json.as_bytes()[0] {
        b'"' => (ValueType::String, string(json, replaced)?),
        b'n' => return Ok(Value::NULL),
        b't' | b'f' => (ValueType::Bool, json.into()),
        b'[' | b'{' => match replaced {
            Some(replaced) => (ValueType::Nested, without_lone_surrogates(json, replaced)?.into()),
            None => (ValueType::Nested, json.into()),
        },
        _ => (ValueType::Number, json.into()),
    };
    Ok(Value { ty, text })
}

/// Replaces the lone surrogates in the strings of a list or an object with U+FFFD, and counts them.
fn without_lone_surrogates(mut rest: &str, replaced: &mut u32) -> Result<String, RecordError> {
    let mut repaired = String::new();
    while let Some(opening) = rest.find('"') {
        let end = json::string_end(rest.as_bytes(), opening + 1).unwrap_or(rest.len());
        let before = *replaced;
        let text = string(&rest[opening..end], Some(replaced))?;
        if *replaced == before {
            repaired += &rest[..end];
        } else {
            repaired.extend([&rest[..opening], &serde_json::Value::from(text).to_string()]);
        }
        rest = &rest[end..];
    }
    Ok(repaired + rest)
}

fn string<'a>(json: &'a str, replaced: Option<&mut u32>) -> Result<Cow<'a, str>, RecordError> {
    match (serde_json::from_str(json), replaced) {
        (Ok(JsonStr(text)), _) => Ok(text),
        (Err(_), Some(replaced)) => {
            let text = serde_json::Deserializer::from_str(json).deserialize_bytes(Lossy(replaced));
            text.map(Cow::Owned).map_err(|error| syntax_error(json, &error))
        }
        (Err(_), None) => Err(RecordError::malformed(
            "a \\u escape is half of a surrogate pair, which is not a character",
            "Replace such escapes with --lossy",
        )),
    }
}

/// A string visitor that replaces lone surrogates with U+FFFD, and counts them.
struct Lossy<'c>(&'c mut u32);

impl Visitor<'_> for Lossy<'_> {
    type Value = String;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a string")
    }

    /// Decodes WTF-8, in which a lone surrogate takes three bytes and starts with 0xED.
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_escaped_name_does_not_reserve_room_for_the_rest_of_its_record() {
        let record = format!(r#"{{"caf\u00e9": 1, "text": "{}"}}"#, "a".repeat(10_000));
        let object = LazyObject::parse_with_text(&record, "text").unwrap();
        let Cow::Owned(name) = &object.fields[0].0 else { panic!("the name has an escape") };
        assert!(name == "café" && name.capacity() < 100);
    }
}
