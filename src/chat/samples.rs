//! The made-up conversations with which a template is tried before any record.

use minijinja::Value;

use super::message::{TOOL_CALLS, parse_json, text_message, with_field};
use super::record::{ASSISTANT, Conversation, TOOL, USER};

/// The texts of the messages, from the user and the assistant in turn.
pub(super) const TEXTS: [&str; 4] = ["Question1", "Answer1", "Question2", "Answer2"];
pub(super) const TOOL_RESULT: &str = "Result1";
/// The arguments of the tool call, as Python prints them.
pub(super) const PRINTED_ARGUMENTS: &str = "{'a': 1}";
const TOOLS: &str = r#"[{"type": "function", "function": {"name": "add", "description": "Adds.",
    "parameters": {"type": "object", "properties": {"a": {"type": "integer", "description": "A."}},
    "required": ["a"]}}}]"#;
const CALLS: &str = r#"[{"id": "call00001", "type": "function",
    "function": {"name": "add", "arguments": ARGUMENTS}}]"#;

/// Returns a conversation of the first `count` [`TEXTS`].
pub(super) fn plain(count: usize) -> Conversation {
    let roles = [USER, ASSISTANT].into_iter().cycle();
    let messages = roles.zip(TEXTS).take(count).map(|(role, text)| text_message(role, text));
    Conversation::new(messages.collect())
}

/// Returns a question, a tool call, its result and an answer. The call's arguments are an object, or
/// else a string of JSON.
pub(super) fn with_tool(has_object: bool) -> Conversation {
    let json = |json: &str| -> Value { parse_json(json).expect("it is a constant") };
    let arguments = if has_object { r#"{"a": 1}"# } else { r#""{\"a\": 1}""# };
    let calls = json(&CALLS.replace("ARGUMENTS", arguments));
    let call = with_field(&text_message(ASSISTANT, ""), TOOL_CALLS, calls);
    let result = with_field(&text_message(TOOL, TOOL_RESULT), "tool_call_id", "call00001".into());
    let mut conversation = Conversation { tools: json(TOOLS), ..plain(2) };
    conversation.messages.splice(1..1, [call, with_field(&result, "name", "add".into())]);
    conversation
}
