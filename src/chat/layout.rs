//! Learns how a template lays out a conversation, by rendering a few made-up ones. With that it finds
//! the text of the assistant's answers in any rendering.

use std::cmp::Reverse;
use std::ops::Range;

use minijinja::Value;
use minijinja::value::ValueKind;

use super::message::{self, TOOL_CALLS, field, parse_json, text_message, with_field, with_parts};
use super::record::{ASSISTANT, CONTENT, Conversation, TOOL, USER};
use super::template::{RenderError, Rendered, Template};

/// The texts of the made-up conversation, from the user and the assistant in turn.
const TEXTS: [&str; 4] = ["Question1", "Answer1", "Question2", "Answer2"];
const TOOL_RESULT: &str = "Result1";
const TOOLS: &str = r#"[{"type": "function", "function": {"name": "add", "description": "Adds.",
    "parameters": {"type": "object", "properties": {"a": {"type": "integer", "description": "A."}},
    "required": ["a"]}}}]"#;
const CALLS: &str = r#"[{"id": "call00001", "type": "function",
    "function": {"name": "add", "arguments": {"a": 1}}}]"#;

pub(super) struct Layout {
    /// Whether the template writes a content that is a string, and one that is a list of parts.
    takes_strings: bool,
    takes_parts: bool,
    /// Whether the arguments of a tool call must be an object, and not a string of JSON.
    needs_argument_objects: bool,
    /// The texts with which the assistant's turn may start before the answer.
    headers: Vec<String>,
    /// The same for an answer that follows a tool's result.
    headers_after_tool: Vec<String>,
    /// If the template has no end marker, the marker that starts the user's turn, and that which
    /// starts a tool's. A model ends its answer by writing one of those.
    next_turn_markers: Vec<String>,
    eos_token: Option<String>,
    /// Why the answers cannot be found, if they cannot.
    doubt: Option<&'static str>,
    /// Whether the answers can be told from a tool's results.
    separates_tools: bool,
    /// The end marker of an answer, and the text from there to the next answer.
    pub delimiters: Vec<String>,
}

/// The text of one answer. It has several spans if a tool's result is written inside it.
pub(super) type Answer = Vec<Range<usize>>;

impl Layout {
    /// Fails only for what no record could avoid, such as a loop without end.
    pub fn learn(template: &Template, eos_token: Option<&str>) -> Result<Self, RenderError> {
        let mut layout = Self {
            takes_strings: true,
            takes_parts: false,
            needs_argument_objects: false,
            headers: Vec::new(),
            headers_after_tool: Vec::new(),
            next_turn_markers: Vec::new(),
            eos_token: eos_token.map(String::from),
            doubt: None,
            separates_tools: false,
            delimiters: Vec::new(),
        };
        let render =
            |messages: Vec<Value>| match template.render(&Conversation::new(messages), false) {
                Err(RenderError::Rejected(_)) => Ok(None),
                rendered => rendered.map(Some),
            };
        let has_texts = |rendered: &Rendered| TEXTS.iter().all(|text| rendered.text.contains(text));
        let strings = render(plain_messages(4))?.filter(has_texts);
        let parts = render(plain_messages(4).iter().map(with_parts).collect())?.filter(has_texts);
        // A template for strings may print a list as Python does.
        let parts = parts.filter(|rendered| {
            !rendered.text.contains(&format!("{}'", TEXTS[0]))
                && !rendered.text.contains(&format!("{}\"", TEXTS[0]))
        });
        layout.takes_parts = parts.is_some();
        layout.takes_strings = strings.is_some() || parts.is_none();
        layout.doubt = match strings.or(parts) {
            Some(rendered) => layout.learn_turns(template, &rendered).err(),
            None => Some("it does not render a plain conversation of a user and an assistant"),
        };
        layout.learn_tools(template);
        Ok(layout)
    }

    /// Converts each message's content and tool calls to a form that the template writes.
    pub fn adapt(&self, messages: &mut [Value]) {
        for message in messages {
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
    }

    /// Returns whether the template writes nothing after the last answer that tells a model to stop.
    pub fn lacks_end_marker(&self) -> bool {
        !self.next_turn_markers.is_empty()
    }

    /// Returns each of the assistant's answers in `rendered`, or the reason why they are uncertain.
    pub fn answers(
        &self,
        rendered: &Rendered,
        messages: &[Value],
    ) -> Result<Vec<Answer>, &'static str> {
        if let Some(doubt) = self.doubt {
            return Err(doubt);
        } else if !self.separates_tools && messages.iter().any(|m| message::has_role(m, TOOL)) {
            return Err("it does not keep a tool's result apart from them");
        }
        self.find_answers(rendered, messages)
    }

    fn find_answers(
        &self,
        rendered: &Rendered,
        messages: &[Value],
    ) -> Result<Vec<Answer>, &'static str> {
        const MISCOUNTED: &str = "it joins, repeats or omits some of them";
        let Rendered { text, recording } = rendered;
        let mut positions =
            (0..messages.len()).filter(|&at| message::has_role(&messages[at], ASSISTANT));
        let mut answers: Vec<Answer> = Vec::new();
        let mut previous = None;
        for part in recording.turns.iter().filter(|part| part.turn.is_assistant) {
            let Range { mut start, mut end } = part.bytes;
            if previous.replace(part.turn) != Some(part.turn) {
                let before = messages[..positions.next().ok_or(MISCOUNTED)?].last();
                let follows_tool = before.is_some_and(|message| message::has_role(message, TOOL));
                let headers =
                    self.headers_after_tool.iter().filter(|_| follows_tool).chain(&self.headers);
                let turn = &text[start..end];
                let header_end = if before.is_some() {
                    headers.filter(|&header| turn.starts_with(header)).map(String::len).max()
                } else {
                    // The first turn may begin with a start token, or with a default system message.
                    let places = headers.filter(|header| !header.is_empty());
                    let places = places
                        .filter_map(|header| Some((turn.find(header)?, Reverse(header.len()))));
                    places.min().map(|(at, Reverse(len))| at + len)
                };
                start +=
                    header_end.ok_or("one of them does not start with the generation prompt")?;
                // In an empty `<think>\n\n</think>`, the second line end is one token with the prompt's.
                start += usize::from(
                    text[..start].ends_with(">\n") && text[start..end].starts_with("\n</"),
                );
                answers.push(Vec::new());
            }
            let rest = &text[end..];
            if self.eos_token.as_deref() == Some(rest.trim()) {
                end = text.len();
            } else if let Some(marker) =
                self.next_turn_markers.iter().find(|&m| rest.starts_with(m))
            {
                end += marker.len();
            }
            answers.last_mut().expect("the turn has begun").push(start..end);
        }
        if positions.next().is_none() { Ok(answers) } else { Err(MISCOUNTED) }
    }

    /// Learns the header and the end of the assistant's turns from the `plain` conversation.
    fn learn_turns(&mut self, template: &Template, plain: &Rendered) -> Result<(), &'static str> {
        const UNCLEAR: &str = "it does not write one message after the other, in a loop";
        let mut exchange = Conversation::new(plain_messages(2));
        self.adapt(&mut exchange.messages);
        self.headers = last_headers(template, &exchange).ok_or(UNCLEAR)?;
        let answers = self.find_answers(plain, &plain_messages(4))?;
        let [[first], [second]] = Vec::from_iter(answers.iter().map(|a| &a[..]))[..] else {
            return Err(UNCLEAR);
        };
        let text = &plain.text;
        let parts = [0..first.start, first.clone(), first.end..second.start, second.clone()];
        let parts = parts.map(|part| text.get(part).unwrap_or_default());
        let is_in_place =
            |(at, wanted)| (0..4).all(|part| parts[part].contains(wanted) == (part == at));
        if !TEXTS.into_iter().enumerate().all(is_in_place) {
            return Err(UNCLEAR);
        }
        let end_marker = parts[1].rsplit(TEXTS[1]).next().unwrap_or_default();
        if end_marker.trim().is_empty() {
            self.next_turn_markers.extend(leading_tag(parts[2]));
        }
        self.delimiters = [end_marker, parts[2]].map(String::from).into();
        Ok(())
    }

    fn learn_tools(&mut self, template: &Template) {
        let json = |json: &str| parse_json(json).expect("it is a constant");
        let mut messages = plain_messages(2);
        let call = with_field(&text_message(ASSISTANT, ""), TOOL_CALLS, json(CALLS));
        let result =
            with_field(&text_message(TOOL, TOOL_RESULT), "tool_call_id", "call00001".into());
        messages.splice(1..1, [call, with_field(&result, "name", "add".into())]);
        self.adapt(&mut messages);
        let conversation = Conversation { tools: json(TOOLS), ..Conversation::new(messages) };
        // If the template rejects this conversation, each record is judged by its own turns.
        self.separates_tools = true;
        let Ok(rendered) = template.render(&conversation, false) else { return };
        let mut with_string = conversation.clone();
        let calls = json(&CALLS.replace(r#"{"a": 1}"#, r#""{\"a\": 1}""#));
        with_string.messages[1] = with_field(&conversation.messages[1], TOOL_CALLS, calls);
        let same =
            template.render(&with_string, false).is_ok_and(|other| other.text == rendered.text);
        // A template for strings may print an object as Python does.
        self.needs_argument_objects = !same && !rendered.text.contains("{'a': 1}");
        self.headers_after_tool = last_headers(template, &conversation).unwrap_or_default();
        let spans =
            self.find_answers(&rendered, &conversation.messages).unwrap_or_default().concat();
        self.separates_tools =
            !spans.iter().any(|span| rendered.text[span.clone()].contains(TOOL_RESULT));
        if let Some(call) = spans.first().filter(|_| self.lacks_end_marker()) {
            self.next_turn_markers.extend(leading_tag(&rendered.text[call.end..]));
        }
    }
}

/// Returns the texts with which the turn of the last message may start, which is the first answer of
/// [`TEXTS`]. That is the generation prompt, or a start of it.
fn last_headers(template: &Template, conversation: &Conversation) -> Option<Vec<String>> {
    let whole = template.render(conversation, false).ok()?;
    let turn = whole.recording.turns.iter().rfind(|part| part.turn.is_assistant)?;
    let (before, turn) = whole.text.split_at(turn.bytes.start);
    let before_answer = &turn[..turn.find(TEXTS[1])?];
    let mut prompt = conversation.clone();
    prompt.messages.pop();
    let [with, without] =
        [true, false].map(|adds| template.render(&prompt, adds).ok().map(|r| r.text));
    let header = match with.as_ref()?.strip_prefix(before) {
        Some(generation_prompt) if with != without => generation_prompt,
        _ => before_answer.trim_end_matches(' '),
    };
    // A generation prompt may end in tags, such as `<think>`, that stored answers lack.
    let ends = [header.len()].into_iter().chain(header.rmatch_indices('<').map(|(at, _)| at));
    let may_be_empty = header.is_empty() || before_answer.trim().is_empty();
    // What the user's turn starts with too, such as `<|start|>`, is not the whole header.
    let question = whole
        .recording
        .turns
        .iter()
        .map(|part| &whole.text[part.bytes.clone()])
        .find(|turn| turn.contains(TEXTS[0]));
    let is_shared = |end: usize| {
        end < header.len() && question.is_some_and(|turn| turn.starts_with(&header[..end]))
    };
    Some(
        ends.filter(|&end| if end == 0 { may_be_empty } else { !is_shared(end) })
            .map(|end| header[..end].into())
            .collect(),
    )
}

fn plain_messages(count: usize) -> Vec<Value> {
    let roles = [USER, ASSISTANT].into_iter().cycle();
    roles.zip(TEXTS).take(count).map(|(role, text)| text_message(role, text)).collect()
}

/// Parses the arguments of tool `calls` that are strings of JSON, as in OpenAI's files.
fn with_parsed_arguments(calls: &Value) -> Value {
    let arguments = field(calls, "arguments").and_then(|json| parse_json(json.as_str()?).ok());
    match (calls.kind(), field(calls, "function"), arguments) {
        (ValueKind::Seq, ..) => calls
            .try_iter()
            .into_iter()
            .flatten()
            .map(|call| with_parsed_arguments(&call))
            .collect(),
        (_, Some(inner), _) => with_field(calls, "function", with_parsed_arguments(&inner)),
        (.., Some(arguments)) if arguments.kind() == ValueKind::Map => {
            with_field(calls, "arguments", arguments)
        }
        _ => calls.clone(),
    }
}

fn is_text_parts(content: &Value) -> bool {
    let parts = content.try_iter().ok().filter(|_| content.as_str().is_none());
    parts.is_some_and(|mut parts| parts.all(|part| field(&part, "text").is_some()))
}

/// Returns the marker with which `text` starts, such as `<|user|>`.
fn leading_tag(text: &str) -> Option<String> {
    text.starts_with('<').then(|| text.split_inclusive('>').next().map(String::from))?
}
