//! The parts of Python that chat templates rely on, where `minijinja` lacks them or differs.

use std::fmt::Write;

use minijinja::value::{Kwargs, Rest, ValueKind};
use minijinja::{Environment, Error, ErrorKind, State, Value};
use minijinja_contrib::pycompat;

use super::message::entries;
use super::recorder::Recorder;

/// The deepest nesting of lists and objects that is written.
const MAX_DEPTH: usize = 200;

const LINE_ENDS: [char; 10] =
    ['\n', '\r', '\x0b', '\x0c', '\x1c', '\x1d', '\x1e', '\u{85}', '\u{2028}', '\u{2029}'];

pub(super) fn add_to(environment: &mut Environment) {
    environment.set_unknown_method_callback(|state, value, method, arguments| {
        match (value.as_str(), method, arguments) {
            (Some(text), "strip", []) => return Ok(text.trim_matches(is_space).into()),
            (Some(text), "lstrip", []) => return Ok(text.trim_start_matches(is_space).into()),
            (Some(text), "rstrip", []) => return Ok(text.trim_end_matches(is_space).into()),
            (Some(text), "split", []) => {
                return Ok(text.split(is_space).filter(|word| !word.is_empty()).collect());
            }
            (Some(text), "splitlines", []) => {
                return Ok(text.replace("\r\n", "\n").split_terminator(LINE_ENDS).collect());
            }
            _ => {}
        }
        let result = pycompat::unknown_method_callback(state, value, method, arguments)?;
        if let ("replace", [_, new, ..]) = (method, arguments) {
            Recorder::note_replacement(state, value, new, &result);
        }
        Ok(result)
    });
    for (filter, method) in [("replace", "replace"), ("trim", "strip")] {
        environment.add_filter(
            filter,
            move |state: &mut State, value: &Value, arguments: Rest<Value>| {
                str(state, value)?.call_method(state, method, &arguments)
            },
        );
    }
    environment.add_filter("tojson", tojson);
    environment.add_filter("string", |state: &State, value: &Value| str(state, value));
    environment.set_formatter(|output, state, value| {
        let text = str(state, value)?;
        Ok(output.write_str(text.as_str().unwrap_or_default())?)
    });
    environment.add_test("iterable", |value: &Value| !value.is_none() && value.try_iter().is_ok());
    environment.add_test("sequence", |value: &Value| {
        matches!(
            value.kind(),
            ValueKind::Undefined | ValueKind::String | ValueKind::Seq | ValueKind::Map
        )
    });
    environment.add_test("number", |value: &Value| {
        matches!(value.kind(), ValueKind::Bool | ValueKind::Number)
    });
}

/// Python counts four more control characters as white space than Unicode does.
fn is_space(c: char) -> bool {
    c.is_whitespace() || ('\x1c'..='\x1f').contains(&c)
}

/// Converts a value to a string as Python's `str` does.
fn str(state: &State, value: &Value) -> Result<Value, Error> {
    Ok(match value.kind() {
        ValueKind::String => value.clone(),
        ValueKind::Number | ValueKind::Map | ValueKind::Seq if !value.is_tuple() => {
            let separators = [", ", ": "].map(String::from);
            let mut text = String::new();
            Style { is_repr: true, separators, ..Style::default() }
                .write(state, value, 0, &mut text)?;
            text.into()
        }
        _ => value.to_string().into(),
    })
}

/// The arguments of Python's `json.dumps`.
#[derive(Default)]
struct Style {
    /// Whether to write Python's `repr` instead of JSON.
    is_repr: bool,
    ensure_ascii: bool,
    indent: Option<String>,
    sort_keys: bool,
    /// What follows an item, and what follows a key.
    separators: [String; 2],
}

/// Writes JSON as `json.dumps` does. Jinja's own filter would escape HTML.
fn tojson(
    state: &State,
    value: &Value,
    ensure_ascii: Option<Value>,
    kwargs: Kwargs,
) -> Result<String, Error> {
    let argument = |name| kwargs.get::<Option<Value>>(name);
    let indent = argument("indent")?.map(|indent| match indent.as_usize() {
        Some(spaces) => " ".repeat(spaces.min(1024)),
        None => indent.to_string(),
    });
    let separators = kwargs.get::<Option<Vec<String>>>("separators")?;
    let separators = match separators {
        Some(both) => both.try_into().map_err(|_| invalid("separators needs two strings"))?,
        None => [if indent.is_some() { "," } else { ", " }, ": "].map(String::from),
    };
    let style = Style {
        ensure_ascii: ensure_ascii.or(argument("ensure_ascii")?).is_some_and(|is| is.is_true()),
        sort_keys: argument("sort_keys")?.is_some_and(|is| is.is_true()),
        indent,
        separators,
        is_repr: false,
    };
    kwargs.assert_all_used()?;
    let mut json = String::new();
    style.write(state, value, 0, &mut json)?;
    Ok(json)
}

impl Style {
    fn write(
        &self,
        state: &State,
        value: &Value,
        depth: usize,
        json: &mut String,
    ) -> Result<(), Error> {
        let [open, close] = match value.kind() {
            _ if depth > MAX_DEPTH => return Err(invalid("a value is nested too deeply")),
            ValueKind::Map => ['{', '}'],
            ValueKind::Seq | ValueKind::Iterable => ['[', ']'],
            _ => {
                let text = self.scalar(value)?;
                json.push_str(&text);
                return state.consume_fuel(1 + text.len() as u64 / 64);
            }
        };
        let mut items = Vec::from_iter(value.try_iter()?);
        if open == '{' && self.sort_keys {
            items.sort();
        }
        let line_start =
            |depth| self.indent.iter().map(move |step| "\n".to_owned() + &step.repeat(depth));
        json.push(open);
        for (number, item) in items.iter().enumerate() {
            let before = json.len();
            json.push_str(if number > 0 { &self.separators[0] } else { "" });
            json.extend(line_start(depth + 1));
            let item = if open == '{' {
                let key = if item.as_str().is_some() || self.is_repr {
                    item
                } else {
                    &self.scalar(item)?.into()
                };
                json.extend([&self.scalar(key)?[..], &self.separators[1]]);
                &value.get_item(item)?
            } else {
                item
            };
            state.consume_fuel(1 + (json.len() - before) as u64 / 64)?;
            self.write(state, item, depth + 1, json)?;
        }
        json.extend(line_start(depth).filter(|_| !items.is_empty()));
        json.push(close);
        Ok(())
    }

    fn scalar(&self, value: &Value) -> Result<String, Error> {
        Ok(match value.kind() {
            kind if self.is_repr && kind != ValueKind::Number => format!("{value:?}"),
            ValueKind::None => "null".into(),
            ValueKind::Bool => value.is_true().to_string(),
            ValueKind::Number if value.is_integer() => value.to_string(),
            ValueKind::Number => float_repr(f64::try_from(value.clone())?),
            ValueKind::String => {
                let json = serde_json::Value::from(value.as_str()).to_string();
                if self.ensure_ascii { escape_non_ascii(&json) } else { json }
            }
            kind => return Err(invalid(format!("tojson cannot write a value that is {kind}"))),
        })
    }
}

fn escape_non_ascii(json: &str) -> String {
    let mut escaped = String::new();
    for unit in json.encode_utf16() {
        match u8::try_from(unit) {
            Ok(byte @ ..0x7f) => escaped.push(byte.into()),
            _ => _ = write!(escaped, "\\u{unit:04x}"),
        }
    }
    escaped
}

/// Fails if `text` has a float of `value` in a spelling that is not Python's. That happens if a template
/// joins it to a string with `~`, which shardc cannot change.
pub(super) fn check_floats(value: &Value, text: &str) -> Result<(), String> {
    match value.kind() {
        ValueKind::Map => entries(value).try_for_each(|(_, item)| check_floats(&item, text)),
        ValueKind::Seq => {
            value.try_iter().into_iter().flatten().try_for_each(|item| check_floats(&item, text))
        }
        ValueKind::Number if !value.is_integer() => {
            let python = f64::try_from(value.clone()).map(float_repr).unwrap_or_default();
            let is_misspelt = python.contains('e')
                && text.contains(&value.to_string())
                && !text.contains(&python);
            if is_misspelt { Err(python) } else { Ok(()) }
        }
        _ => Ok(()),
    }
}

/// Writes a float as Python does, such as `1.0`, `1e-05` and `1e+16`.
fn float_repr(number: f64) -> String {
    // Rust switches to an exponent at the same magnitudes, but omits its sign and its padding.
    let text = format!("{number:?}").replace("inf", "Infinity");
    match text.split_once('e').map(|(digits, exponent)| (digits, exponent.parse::<i32>())) {
        Some((digits, Ok(exponent))) => format!("{digits}e{exponent:+03}"),
        _ => text,
    }
}

fn invalid(cause: impl Into<String>) -> Error {
    Error::new(ErrorKind::InvalidOperation, cause.into())
}
