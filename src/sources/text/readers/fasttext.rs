//! Reads documents from fastText's format: a line each, in which some words are classes.

use super::partition_value;
use crate::formats::Stream;
use crate::input::RecordError;
use crate::sources::text::documents::Documents;
use crate::sources::text::rules::{FieldRole, RecordRules};
use crate::sources::text::value::{Value, ValueType};

const PREFIX: &str = "__label__";

pub(super) fn read(rules: &RecordRules, stream: &Stream, text: &[u8], documents: &mut Documents) {
    let fields = rules.fields(stream);
    for (number, line) in (0..).zip(text.split_inclusive(|&byte| byte == b'\n')) {
        match RecordError::validate_text(line, stream.encoding) {
            Ok(line) => {
                let (text, classes) = split(line);
                let value = |&(name, role): &(&str, FieldRole)| match role {
                    FieldRole::Text => Value::new(ValueType::String, text.trim_ascii()),
                    FieldRole::Label => {
                        Value::new(ValueType::Nested, serde_json::json!(classes).to_string())
                    }
                    _ => partition_value(&stream.origin, (name, role)).unwrap_or_default(),
                };
                rules.add(documents, number, Ok(&Vec::from_iter(fields.iter().map(value))));
            }
            Err((_, error)) => rules.add(documents, number, Err(error)),
        }
    }
}

/// Returns the text of `line` without its classes, which may be anywhere in it, and those classes.
fn split(line: &str) -> (String, Vec<&str>) {
    let (mut text, mut classes) = (String::with_capacity(line.len()), Vec::new());
    for word in line.split_inclusive(char::is_whitespace) {
        match word.strip_prefix(PREFIX) {
            Some(class) => classes.push(class.trim_end()),
            None => text += word,
        }
    }
    (text, classes)
}
