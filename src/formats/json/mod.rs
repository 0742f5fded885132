//! Finds where JSON objects and strings end without parsing them, and holds helpers that the JSON
//! parsers share.

mod nested_array;
mod string;

use std::borrow::Cow;
use std::ops::Range;

use serde_json::{Map, Value};

use super::Peeked;
use crate::input::find_name;

pub(crate) use nested_array::NestedArrayReader;
pub(crate) use string::split_string;

/// A JSON string that is borrowed from the input unless it has escapes.
#[derive(PartialEq, Eq, Hash, serde::Deserialize)]
pub(crate) struct JsonStr<'a>(#[serde(borrow)] pub Cow<'a, str>);

/// Strips the line and column from a `serde_json` error message.
pub(crate) fn without_position(error: &str) -> &str {
    error.rsplit_once(" at line ").map_or(error, |(cause, _)| cause)
}

/// Returns whether `head` starts with a JSON object, alone or in an array. If `field` is given and
/// `head` holds the whole object, the object must be valid and have that field.
pub(crate) fn starts_with_object(head: &str, field: Option<&str>) -> bool {
    let head = head.trim_start();
    let object = head.strip_prefix('[').unwrap_or(head).trim_start();
    if !object.strip_prefix('{').is_some_and(|rest| rest.trim_start().starts_with('"')) {
        return false;
    }
    let Some(span) = next_object(object.as_bytes()) else {
        return field.is_none() || !head.ends_with('\n');
    };
    let has = |field, keys: &Map<_, _>| find_name(keys.keys().map(String::as_str), field).is_some();
    match serde_json::from_str(&object[span]) {
        Ok(Value::Object(keys)) => field.is_none_or(|field| has(field, &keys)),
        // Invalid JSON: a NaN, for example, or a broken record that should be reported.
        _ => field.is_none(),
    }
}

/// Returns what the complete objects in `text` show of `field`.
pub(crate) fn peek_field(mut text: &[u8], field: &str) -> Peeked {
    fn find<'a>(object: &'a Value, path: &str) -> Option<&'a Value> {
        let keys = object.as_object()?;
        let get = |name| keys.values().nth(find_name(keys.keys().map(String::as_str), name)?);
        get(path).or_else(|| {
            let (outer, inner) = path.split_once('.')?;
            find(get(outer)?, inner)
        })
    }
    let all = std::iter::from_fn(|| {
        let span = next_object(text)?;
        let object = serde_json::from_slice(&text[span.clone()]).unwrap_or_default();
        text = &text[span.end..];
        Some(find(&object, field).map_or(Peeked::Absent, |value| {
            if value.is_array() { Peeked::List } else { Peeked::Other }
        }))
    });
    all.max().unwrap_or(Peeked::Absent)
}

/// Returns the range of the first object, or `None` if `text` has no complete one.
pub(crate) fn next_object(text: &[u8]) -> Option<Range<usize>> {
    let start = memchr::memchr(b'{', text)?;
    let mut at = start;
    let mut depth = 0_usize;
    loop {
        at += memchr::memchr3(b'{', b'}', b'"', &text[at..])? + 1;
        match text[at - 1] {
            b'{' => depth += 1,
            b'}' if depth == 1 => return Some(start..at),
            b'}' => depth -= 1,
            _ => at = string_end(text, at)?,
        }
    }
}

/// Returns the position after the closing quote of the string that is open at `at`.
pub(crate) fn string_end(text: &[u8], mut at: usize) -> Option<usize> {
    loop {
        at += memchr::memchr2(b'"', b'\\', text.get(at..)?)? + 1;
        if text[at - 1] == b'"' {
            return Some(at);
        }
        at += 1;
    }
}

/// Returns the end of the last complete object.
pub(crate) fn last_boundary(text: &[u8]) -> Option<usize> {
    let mut end = 0;
    while let Some(span) = next_object(&text[end..]) {
        end += span.end;
    }
    (end > 0).then_some(end)
}
