//! Converts messages to the forms that a template writes correctly. For example, Qwen3's template
//! writes nothing for a content that is a list of parts.

use minijinja::Value;
use minijinja::value::ValueKind;

use super::message::{self, TOOL_CALLS, field, parse_json, with_field, with_parts};
use super::record::{CONTENT, Conversation};
use super::samples::{self, PRINTED_ARGUMENTS, TEXTS};
use super::template::{RenderError, Template};

pub(super) struct Forms {
    /// Whether the template writes a content that is a string, and one that is a list of parts.
    takes_strings: bool,
    takes_parts: bool,
    /// Whether the arguments of a tool call must be an object, and not a string of JSON.
    needs_argument_objects: bool,
}

impl Forms {
    /// Fails only for what no record could avoid, such as a loop without end.
    pub fn learn(template: &Template) -> Result<Self, RenderError> {
        let render = |conversation: &Conversation| match template.render(conversation, false) {
            Err(RenderError::Rejected(_)) => Ok(None),
            rendered => rendered.map(|rendered| Some(rendered.text)),
        };
        let has_texts = |text: &String| TEXTS.iter().all(|wanted| text.contains(wanted));
        let plain = samples::plain(4);
        let strings = render(&plain)?.filter(has_texts);
        let parts = render(&Conversation::new(plain.messages.iter().map(with_parts).collect()))?;
        // A template for strings may print a list as Python does, or as JSON.
        let is_quoted =
            |text: &str| ["'", "\""].iter().any(|quote| text.contains(&[TEXTS[0], quote].concat()));
        let takes_parts = parts.is_some_and(|text| has_texts(&text) && !is_quoted(&text));
        let takes_strings = strings.is_some() || !takes_parts;
        let forms = Self { takes_strings, takes_parts, needs_argument_objects: false };

        let [with_object, with_string] = [true, false]
            .map(|has_object| render(&forms.adapt(samples::with_tool(has_object))).ok().flatten());
        let takes_objects =
            with_object.as_ref().is_some_and(|text| !text.contains(PRINTED_ARGUMENTS));
        Ok(Self { needs_argument_objects: takes_objects && with_object != with_string, ..forms })
    }

    /// Converts each message's content and tool calls to a form that the template writes.
    pub fn adapt(&self, mut conversation: Conversation) -> Conversation {
        for message in &mut conversation.messages {
            if self.needs_argument_objects
                && let Some(calls) = field(message, TOOL_CALLS)
            {
                *message = with_field(message, TOOL_CALLS, with_parsed_arguments(&calls));
            }
            match field(message, CONTENT) {
                Some(text) if !self.takes_strings && text.as_str().is_some() => {
                    *message = with_parts(message)
                }
                Some(parts) if !self.takes_parts && is_text_parts(&parts) => {
                    let text = String::from_iter(message::texts(message).map(|t| t.to_string()));
                    *message = with_field(message, CONTENT, text.into());
                }
                _ => {}
            }
        }
        conversation
    }
}

/// Parses the arguments of tool `calls` that are strings of JSON, as in OpenAI's files.
fn with_parsed_arguments(calls: &Value) -> Value {
    message::map_functions(calls, &mut |call| match field(call, "arguments")
        .and_then(|json| parse_json(json.as_str()?).ok())
    {
        Some(object) if object.kind() == ValueKind::Map => with_field(call, "arguments", object),
        _ => call.clone(),
    })
}

fn is_text_parts(content: &Value) -> bool {
    let parts = content.try_iter().ok().filter(|_| content.as_str().is_none());
    parts.is_some_and(|mut parts| parts.all(|part| field(&part, "text").is_some()))
}
