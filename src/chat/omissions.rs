//! Finds the parts of a conversation that its template silently leaves out, by rendering it again with
//! a tag in each part that is at risk.

use std::collections::HashSet;

use minijinja::Value;
use minijinja::value::ValueKind;
use serde::{Deserialize, Serialize};

use super::message::{self, TOOL_CALLS, field, with_field};
use super::record::{ASSISTANT, CONTENT, Conversation, ROLE, USER};
use super::template::Template;
use crate::input::RecordError;
use crate::util::{pluralize, quote_excerpt};

/// A tag is a number between two of these. Letters pass through any quoting unchanged.
const TAG: &str = "zqx";
const END_OF_REASONING: &str = "</think>";

/// The numbers of conversations that have lost a part which some templates omit by design.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Omissions {
    reasoning: u64,
    tools: u64,
}

impl Omissions {
    pub fn merge(&mut self, other: Self) {
        self.reasoning += other.reasoning;
        self.tools += other.tools;
    }

    pub fn notes(self) -> impl Iterator<Item = String> {
        let all = [
            (self.reasoning, "the reasoning of the last answer"),
            (self.tools, "the list of tools"),
        ];
        all.into_iter().filter(|&(count, _)| count > 0).map(|(count, part)| {
            format!(
                "the chat template leaves out {part} in {}. To train on it, pass a template that \
                 writes it to --template",
                pluralize(count, "conversation")
            )
        })
    }
}

enum Part {
    /// The message with this index, which is neither the user's nor the assistant's.
    Message(usize),
    /// A tool call of the message with this index.
    Call(usize),
    Reasoning,
    Tools,
}

/// Fails if the template leaves out a tool call or a whole message. Returns what else it leaves out.
pub(super) fn check(
    template: &Template,
    conversation: &Conversation,
) -> Result<Omissions, RecordError> {
    let mut parts = Vec::new();
    let tagged = tag_parts(conversation, &mut parts);
    let mut omissions = Omissions::default();
    // A template may reject the tags, as one that looks up each tool by its name would.
    let Some(Ok(rendered)) = (!parts.is_empty()).then(|| template.render(&tagged, false)) else {
        return Ok(omissions);
    };
    let found: HashSet<usize> =
        rendered.text.split(TAG).filter_map(|text| text.parse().ok()).collect();
    for (_, part) in parts.into_iter().enumerate().filter(|(tag, _)| !found.contains(tag)) {
        match part {
            Part::Reasoning => omissions.reasoning = 1,
            Part::Tools => omissions.tools = 1,
            Part::Call(at) => return Err(omitted(format!("the tool call of message {}", at + 1))),
            Part::Message(at) => {
                let role = field(&conversation.messages[at], ROLE).unwrap_or_default().to_string();
                return Err(omitted(format!(
                    "message {}, whose role is {}",
                    at + 1,
                    quote_excerpt(role)
                )));
            }
        }
    }
    Ok(omissions)
}

/// Returns `conversation` with tags. Appends each tagged part to `parts`, in the order of their tags.
fn tag_parts(conversation: &Conversation, parts: &mut Vec<Part>) -> Conversation {
    let mut tag = |part| {
        parts.push(part);
        format!("{TAG}{}{TAG}", parts.len() - 1)
    };
    let mut tagged = conversation.clone();
    let last = tagged.messages.len() - 1;
    for (at, message) in tagged.messages.iter_mut().enumerate() {
        let text = message::texts(message).next();
        let text = text.as_ref().and_then(Value::as_str);
        if message::has_role(message, ASSISTANT) {
            for (key, calls) in [TOOL_CALLS, "function_call"].map(|key| (key, field(message, key)))
            {
                if let Some(calls) = calls {
                    *message =
                        with_field(message, key, rename(&calls, &mut || tag(Part::Call(at))));
                }
            }
            let text = text.filter(|_| at == last).unwrap_or_default();
            if at == last && field(message, "reasoning_content").is_some_and(|text| text.is_true())
            {
                let reasoning = Value::from(tag(Part::Reasoning));
                for key in message::REASONING {
                    *message = with_field(message, key, reasoning.clone());
                }
            } else if text.contains(END_OF_REASONING) {
                *message = with_text(
                    message,
                    &text.replacen(END_OF_REASONING, &(tag(Part::Reasoning) + END_OF_REASONING), 1),
                );
            }
        } else if let Some(text) =
            text.filter(|text| !text.trim().is_empty() && !message::has_role(message, USER))
        {
            *message = with_text(message, &[text, &tag(Part::Message(at))].concat());
        } else if let Some(result) =
            field(message, CONTENT).filter(|result| text.is_none() && result.is_true())
        {
            // A tool's result may be an object or a list.
            let tagged = match result.kind() {
                ValueKind::Map => with_field(&result, "result", tag(Part::Message(at)).into()),
                ValueKind::Seq => {
                    vec![Value::from_pairs([("result", tag(Part::Message(at)))])].into()
                }
                _ => continue,
            };
            *message = with_field(message, CONTENT, tagged);
        }
    }
    if tagged.tools.is_true() {
        let tools_tag = tag(Part::Tools);
        tagged.tools = rename(&tagged.tools, &mut || tools_tag.clone());
    }
    tagged
}

/// Returns `message` with `text` as its content, which is a list of parts if it was one.
fn with_text(message: &Value, text: &str) -> Value {
    let has_parts = field(message, CONTENT).is_some_and(|content| content.kind() == ValueKind::Seq);
    let message = with_field(message, CONTENT, text.into());
    if has_parts { message::with_parts(&message) } else { message }
}

/// Gives a new name to each of the `functions` that has one.
fn rename(functions: &Value, name: &mut dyn FnMut() -> String) -> Value {
    message::map_functions(functions, &mut |function| match field(function, "name") {
        Some(_) => with_field(function, "name", name().into()),
        None => function.clone(),
    })
}

fn omitted(part: String) -> RecordError {
    RecordError::malformed(
        format!("the chat template leaves out {part}"),
        "Change that message, or pass a template that writes it to --template",
    )
}
