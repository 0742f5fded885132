//! Learns how a template lays out a conversation, by rendering a few made-up ones. With that it finds
//! the text of the assistant's answers in any rendering.

use std::cmp::Reverse;
use std::ops::Range;

use minijinja::Value;

use super::forms::Forms;
use super::message;
use super::record::{ASSISTANT, Conversation, TOOL};
use super::samples::{self, TEXTS, TOOL_RESULT};
use super::template::{RenderError, Rendered, Template};

pub(super) struct Layout {
    pub forms: Forms,
    /// The texts with which the assistant's turn may start before the answer.
    headers: Vec<String>,
    /// The texts with which that turn may start after a tool's result.
    headers_after_tool: Vec<String>,
    /// Whether the template writes something after an answer that tells a model to stop.
    pub has_end_marker: bool,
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
            forms: Forms::learn(template)?,
            has_end_marker: true,
            headers: Vec::new(),
            headers_after_tool: Vec::new(),
            next_turn_markers: Vec::new(),
            eos_token: eos_token.map(String::from),
            doubt: None,
            separates_tools: false,
            delimiters: Vec::new(),
        };
        layout.doubt = layout.learn_turns(template).err();
        layout.learn_tools(template);
        Ok(layout)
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

    /// Learns the header and the end of the assistant's turns.
    fn learn_turns(&mut self, template: &Template) -> Result<(), &'static str> {
        const UNCLEAR: &str = "it does not write one message after the other, in a loop";
        let [exchange, conversation] = [2, 4].map(|count| self.forms.adapt(samples::plain(count)));
        let plain = template.render(&conversation, false);
        let plain =
            plain.map_err(|_| "it rejects a plain conversation of a user and an assistant")?;
        self.headers = last_headers(template, &exchange).ok_or(UNCLEAR)?;
        let answers = self.find_answers(&plain, &conversation.messages)?;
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
        self.has_end_marker = !end_marker.trim().is_empty();
        if !self.has_end_marker {
            self.next_turn_markers.extend(leading_tag(parts[2]));
        }
        self.delimiters = [end_marker, parts[2]].map(String::from).into();
        Ok(())
    }

    fn learn_tools(&mut self, template: &Template) {
        let conversation = self.forms.adapt(samples::with_tool(true));
        // If the template rejects this conversation, each record is judged by its own turns.
        self.separates_tools = true;
        let Ok(rendered) = template.render(&conversation, false) else { return };
        self.headers_after_tool = last_headers(template, &conversation).unwrap_or_default();
        let spans =
            self.find_answers(&rendered, &conversation.messages).unwrap_or_default().concat();
        self.separates_tools =
            !spans.iter().any(|span| rendered.text[span.clone()].contains(TOOL_RESULT));
        if let Some(call) = spans.first().filter(|_| !self.has_end_marker) {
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

/// Returns the marker with which `text` starts, such as `<|user|>`.
fn leading_tag(text: &str) -> Option<String> {
    text.starts_with('<').then(|| text.split_inclusive('>').next().map(String::from))?
}
