//! Parses messages into the form that `transformers` gives to a template.

use minijinja::Value;
use minijinja::value::ValueKind;

use super::record::{ASSISTANT, CONTENT, ROLE, SYSTEM, TOOL, USER};
use crate::formats::json::without_position;
use crate::input::RecordError;
use crate::util::quote_excerpt;

pub(super) const TOOL_CALLS: &str = "tool_calls";
/// The keys that a message's reasoning may have. Templates read the first two.
pub(super) const REASONING: [&str; 3] = ["reasoning_content", "thinking", "reasoning"];
/// The names that each role goes by, as in ShareGPT's `from`.
const SPEAKERS: [(&str, &[&str]); 4] = [
    (USER, &["human", USER]),
    (ASSISTANT, &["gpt", ASSISTANT, "chatgpt", "bard", "bing", "bot", "model"]),
    (SYSTEM, &[SYSTEM]),
    (TOOL, &[TOOL, "observation", "function_response"]),
];

pub(super) fn parse_json(json: &str) -> Result<Value, RecordError> {
    serde_json::from_str(json).map_err(|error| {
        let cause = without_position(&error.to_string()).to_owned();
        let remedy = if cause.contains("hex escape") {
            "Replace such escapes with --lossy"
        } else if json.starts_with("[{'") {
            "Python has printed a list there. Save the records as JSON Lines or Parquet"
        } else {
            "Correct the record"
        };
        RecordError::malformed(
            format!("{} is not valid JSON: {cause}", quote_excerpt(json)),
            remedy,
        )
    })
}

/// Returns the value of `key`, if `object` has it and it is not null.
pub(super) fn field(object: &Value, key: &str) -> Option<Value> {
    object.get_attr(key).ok().filter(|value| !value.is_undefined() && !value.is_none())
}

pub(super) fn entries(object: &Value) -> impl Iterator<Item = (Value, Value)> {
    object.as_object().and_then(|object| object.try_iter_pairs()).into_iter().flatten()
}

pub(super) fn has_role(message: &Value, role: &str) -> bool {
    field(message, ROLE).is_some_and(|found| found.as_str() == Some(role))
}

pub(super) fn text_message(role: &str, text: &str) -> Value {
    Value::from_pairs([(ROLE, role), (CONTENT, text)])
}

/// Returns the message's content if that is a string, or else the text of each of its parts.
pub(super) fn texts(message: &Value) -> impl Iterator<Item = Value> {
    let content = field(message, CONTENT);
    let (text, parts) = match content {
        Some(parts) if parts.kind() == ValueKind::Seq => (None, parts.try_iter().ok()),
        text => (text, None),
    };
    text.into_iter().chain(parts.into_iter().flatten().filter_map(|part| field(&part, "text")))
}

/// Returns `message` with another value for `key`.
pub(super) fn with_field(message: &Value, key: &str, value: Value) -> Value {
    Value::from_pairs(entries(message).chain([(key.into(), value)]))
}

/// Returns `message` with its content as a list of text parts.
pub(super) fn with_parts(message: &Value) -> Value {
    let part = |text| Value::from_pairs([("type", "text".into()), ("text", text)]);
    with_field(message, CONTENT, texts(message).map(part).collect())
}

/// Applies `change` to each function in tool calls or a list of tools. A function may be wrapped as
/// `{"function": ...}`.
pub(super) fn map_functions(value: &Value, change: &mut dyn FnMut(&Value) -> Value) -> Value {
    match (value.kind(), field(value, "function")) {
        (ValueKind::Seq, _) => value
            .try_iter()
            .into_iter()
            .flatten()
            .map(|item| map_functions(&item, change))
            .collect(),
        (_, Some(inner)) => with_field(value, "function", map_functions(&inner, change)),
        _ => change(value),
    }
}

/// Returns the items of a list of objects. An item may be a string of JSON, as `datasets` stores
/// objects whose keys differ.
pub(super) fn objects(list: &Value) -> Result<Vec<Value>, RecordError> {
    let not_objects =
        || invalid(format!("{} is not a list of objects", quote_excerpt(list.to_string())));
    let items = list.try_iter().ok().filter(|_| list.kind() == ValueKind::Seq);
    let object = |item: Value| {
        let item = item.as_str().and_then(|json| parse_json(json).ok()).unwrap_or(item);
        if item.kind() == ValueKind::Map { Ok(item) } else { Err(not_objects()) }
    };
    items.ok_or_else(not_objects)?.map(object).collect()
}

/// Parses a list of messages, each with `role` and `content`, or with ShareGPT's `from` and `value`.
pub(super) fn parse_list(list: &Value) -> Result<Vec<Value>, RecordError> {
    let numbered = |(message, number): (Value, usize)| {
        parse(message).map_err(|error| error.with_location(format!("message {number}")))
    };
    objects(list)?.into_iter().zip(1..).map(numbered).collect()
}

fn parse(mut message: Value) -> Result<Value, RecordError> {
    if field(&message, ROLE).is_none() {
        message = from_sharegpt(&message)?;
    }
    if entries(&message).any(|(_, value)| value.is_none()) {
        message = Value::from_pairs(entries(&message).filter(|(_, value)| !value.is_none()));
    }
    let role = field(&message, ROLE).unwrap_or_default();
    let role = role.as_str().ok_or_else(|| invalid("its role is not text"))?;
    // A template may have a role of its own for tools, such as `observation`, so that is kept.
    let is_alias =
        |usual: &&str| *usual != role && (*usual != TOOL || role.trim().eq_ignore_ascii_case(TOOL));
    if let Some(usual) = role_of(role).filter(is_alias) {
        message = with_field(&message, ROLE, usual.into());
    }
    let is_switch = |weight: Value| {
        [0, 1].map(Value::from).contains(&weight) || weight.kind() == ValueKind::Bool
    };
    if !field(&message, "weight").is_none_or(is_switch) {
        return Err(invalid("its weight is neither 0 nor 1"));
    }
    let reasoning = REASONING.iter().find_map(|key| field(&message, key));
    match field(&message, CONTENT) {
        Some(parts) if parts.kind() == ValueKind::Seq && !has_role(&message, TOOL) => {
            check_parts(&parts)?
        }
        // A tool's result may be any JSON.
        Some(content) if content.as_str().is_some() || has_role(&message, TOOL) => {}
        Some(_) => return Err(invalid("its content is not text")),
        None if reasoning.is_some()
            || entries(&message).any(|(key, _)| {
                key.as_str().is_some_and(|key| key.starts_with("tool_") || key == "function_call")
            }) => {}
        None => return Err(invalid("its content is missing or null")),
    }
    if let Some(reasoning) = reasoning {
        let thinking = [(REASONING[1].into(), reasoning.clone())];
        let all = thinking.into_iter().chain(entries(&message));
        message = Value::from_pairs(all.chain([(REASONING[0].into(), reasoning)]));
    }
    Ok(message)
}

/// Fails for a part without text, such as an image. A template would drop it, or the whole content.
fn check_parts(parts: &Value) -> Result<(), RecordError> {
    match parts.try_iter().into_iter().flatten().find(|part| field(part, "text").is_none()) {
        Some(part) => Err(RecordError::malformed(
            format!(
                "its content has the part {}, and shardc reads only text",
                quote_excerpt(field(&part, "type").unwrap_or(part).to_string())
            ),
            "Remove that part, or move it to the message's tool_calls or reasoning_content",
        )),
        None => Ok(()),
    }
}

fn role_of(speaker: &str) -> Option<&'static str> {
    let is_named = |name: &&str| name.eq_ignore_ascii_case(speaker.trim());
    SPEAKERS.iter().find(|(_, names)| names.iter().any(is_named)).map(|&(role, _)| role)
}

fn from_sharegpt(message: &Value) -> Result<Value, RecordError> {
    let speaker = field(message, "from").map(|speaker| speaker.to_string().to_lowercase());
    let speaker = speaker.ok_or_else(|| invalid("it has neither \"role\" nor \"from\""))?;
    let is_call = speaker == "function_call";
    let role = role_of(&speaker).or(is_call.then_some(ASSISTANT)).ok_or_else(|| {
        let cause = format!("it is from {}, which is no known speaker", quote_excerpt(&speaker));
        RecordError::malformed(cause, "Use human, gpt, system or tool")
    })?;
    let text = field(message, "value");
    let mut fields = vec![(ROLE.into(), Value::from(role))];
    match text.as_ref().and_then(Value::as_str).filter(|_| is_call) {
        Some(json) => {
            let calls = parse_json(json)?;
            let calls = if calls.kind() == ValueKind::Map { vec![calls] } else { objects(&calls)? };
            let wrap = |call| Value::from_pairs([("type", "function".into()), ("function", call)]);
            fields.push((CONTENT.into(), "".into()));
            fields.push((TOOL_CALLS.into(), calls.into_iter().map(wrap).collect()));
        }
        None => fields.extend(text.map(|text| (CONTENT.into(), text))),
    }
    let others = entries(message)
        .filter(|(key, value)| !value.is_none() && !matches!(key.as_str(), Some("from" | "value")));
    Ok(Value::from_pairs(fields.into_iter().chain(others)))
}

fn invalid(cause: impl Into<String>) -> RecordError {
    RecordError::malformed(cause, "Correct the record")
}
