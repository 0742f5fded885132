//! Turns the fields of a record into conversations, for each shape that chat data comes in.

use minijinja::Value;
use minijinja::value::ValueKind;

use super::message::{self, entries, field, parse_json, text_message};
use super::transcripts::{is_transcript, split_at_shared_words, transcript};
use crate::input::RecordError;
use crate::util::quote_excerpt;

pub(super) const ROLE: &str = "role";
pub(super) const CONTENT: &str = "content";
pub(super) const SYSTEM: &str = "system";
pub(super) const USER: &str = "user";
pub(super) const ASSISTANT: &str = "assistant";
pub(super) const TOOL: &str = "tool";

/// The fields that a record may have.
pub(crate) const FIELDS: [&str; 20] = [
    "messages",
    "conversations",
    "conversation",
    "instruction",
    "prompt",
    "chosen",
    "rejected",
    "completion",
    "output",
    "response",
    "input",
    "context",
    "question",
    "history",
    SYSTEM,
    "system_prompt",
    "label",
    "tools",
    "functions",
    "chat_template_kwargs",
];
/// The first of [`FIELDS`] that is not part of the dialogue. `--field` replaces those before it.
pub(crate) const FIRST_SETTING: usize = 14;

/// Returns whether a field with this name suggests that its records are chats.
pub(crate) fn is_chat_field(name: &str) -> bool {
    ["messages", "conversations", "completion", "chosen"].contains(&name)
}

/// Returns the fields that `--field` names, by how many it names.
pub(crate) fn named_fields(count: usize) -> Option<&'static [&'static str]> {
    let all: [&[&str]; 3] =
        [&["messages"], &["prompt", "completion"], &["prompt", "chosen", "rejected"]];
    all.get(count.checked_sub(1)?).copied()
}

/// The value of a record's field.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Field<'a> {
    Text(&'a str),
    Json(&'a str),
}

/// What a template is rendered with.
#[derive(Clone, Debug)]
pub(super) struct Conversation {
    pub messages: Vec<Value>,
    /// The number of leading messages that are the prompt. No answer among them is trained on.
    pub prompt_len: usize,
    /// A list of JSON schemas, or none.
    pub tools: Value,
    /// Further variables of the template, such as `enable_thinking`.
    pub variables: Vec<(Value, Value)>,
    /// The size of the record, which sets the template's limits.
    pub record_bytes: usize,
}

impl Conversation {
    pub fn new(messages: Vec<Value>) -> Self {
        Self { messages, prompt_len: 0, tools: ().into(), variables: Vec::new(), record_bytes: 0 }
    }

    /// Appends the text of the prompt or, if the record has none, of the messages before the last answer.
    pub fn prompt_text(&self, text: &mut String) {
        let last = self.messages.iter().rposition(|message| message::has_role(message, ASSISTANT));
        let end = if self.prompt_len > 0 { self.prompt_len } else { last.unwrap_or(usize::MAX) };
        for message in self.messages.iter().take(end) {
            message::texts(message)
                .for_each(|part| text.extend([part.as_str().unwrap_or(""), " "]));
        }
    }
}

pub(crate) struct Record<'a> {
    /// The fields that are not null, by their names in [`FIELDS`].
    pub fields: Vec<(&'static str, Field<'a>)>,
    /// Whether the record also has a field that is null or that nothing reads.
    pub has_other_fields: bool,
}

impl<'a> Record<'a> {
    /// Returns the record's conversation. For a preference record, returns the conversation with the
    /// chosen answer, and that with the rejected one.
    pub(super) fn conversations(
        &self,
        is_preference: bool,
    ) -> Result<Vec<Conversation>, RecordError> {
        let mut prompt = self.prompt(is_preference)?;
        let answers = match (self.get("chosen"), self.get("rejected")) {
            (Some(chosen), Some(rejected)) if is_preference => {
                self.preference([("chosen", chosen), ("rejected", rejected)], &mut prompt)?
            }
            (chosen, _) if is_preference => {
                let name = if chosen.is_none() { "chosen" } else { "rejected" };
                return Err(
                    missing(name).with_location("this input has preference records, but here")
                );
            }
            (Some(_), Some(_)) => {
                return Err(RecordError::malformed(
                    "the record has a chosen and a rejected answer, but the first records do not",
                    "Compile the preference records apart, with --field prompt,chosen,rejected",
                ));
            }
            _ => match self.dialogue()? {
                Some(messages) => vec![messages],
                None if prompt.is_empty() => return Err(missing("messages")),
                None => {
                    let answer = self.first_of(&["completion", "output", "response"]);
                    if matches!(
                        self.get("label"),
                        Some(Field::Json("false") | Field::Text("false" | "False"))
                    ) {
                        return Err(RecordError::malformed(
                            "the record's label is false, which marks its answer as a bad one",
                            "Remove such records or, for a loss such as KTO's, add --keep label",
                        ));
                    }
                    let has_prompt = self.get("prompt").is_some();
                    let (name, answer) = answer
                        .ok_or_else(|| missing(if has_prompt { "completion" } else { "output" }))?;
                    vec![messages(name, answer, ASSISTANT)?]
                }
            },
        };
        let system = self
            .text(SYSTEM)?
            .or(self.text("system_prompt")?)
            .filter(|text| !text.trim().is_empty());
        let has_system = |all: &[Value]| all.first().is_some_and(|m| message::has_role(m, SYSTEM));
        let system = system.filter(|_| !has_system(&prompt) && !has_system(&answers[0]));
        let system = system.map(|text| text_message(SYSTEM, text));
        let prompt = Vec::from_iter(system.into_iter().chain(prompt.iter().cloned()));
        let has_prompt = prompt.iter().any(|message| !message::has_role(message, SYSTEM));
        let shared = Conversation {
            prompt_len: if has_prompt { prompt.len() } else { 0 },
            tools: self.tools()?,
            variables: self.variables()?,
            record_bytes: self.bytes(),
            messages: Vec::new(),
        };
        let with_answer = |mut answer: Vec<Value>| {
            answer.splice(..0, prompt.iter().cloned());
            Conversation { messages: answer, ..shared.clone() }
        };
        Ok(answers.into_iter().map(with_answer).collect())
    }

    pub(super) fn bytes(&self) -> usize {
        self.fields.iter().map(|(_, Field::Text(text) | Field::Json(text))| text.len()).sum()
    }

    fn get(&self, name: &str) -> Option<Field<'a>> {
        self.fields.iter().find(|(other, _)| *other == name).map(|&(_, value)| value)
    }

    fn first_of(&self, names: &[&'static str]) -> Option<(&'static str, Field<'a>)> {
        names.iter().find_map(|&name| Some((name, self.get(name)?)))
    }

    fn text(&self, name: &str) -> Result<Option<&'a str>, RecordError> {
        match self.get(name) {
            Some(Field::Json(json)) if json.starts_with(['[', '{']) => Err(not_a(name, "text")),
            Some(Field::Text(text) | Field::Json(text)) => Ok(Some(text)),
            None => Ok(None),
        }
    }

    /// Returns a field that is JSON, or text with JSON in it, as CSV must store it.
    fn json(&self, name: &str) -> Result<Option<Value>, RecordError> {
        match self.get(name) {
            Some(Field::Text(json) | Field::Json(json)) if !json.trim().is_empty() => {
                Ok(Some(parse_json(json).map_err(|e| in_field(name, e))?).filter(|v| !v.is_none()))
            }
            _ => Ok(None),
        }
    }

    /// Returns the messages of a field that holds a whole dialogue.
    fn dialogue(&self) -> Result<Option<Vec<Value>>, RecordError> {
        let Some((name, _)) = self.first_of(&FIELDS[..3]) else { return Ok(None) };
        let Some(all) = self.json(name)? else { return Ok(None) };
        message::parse_list(&all).map(Some).map_err(|error| in_field(name, error))
    }

    /// Returns the messages that the record's answer follows. There are none if it has no such field.
    fn prompt(&self, is_preference: bool) -> Result<Vec<Value>, RecordError> {
        if !is_preference && self.first_of(&FIELDS[..3]).is_some() {
            return Ok(Vec::new());
        }
        let mut prompt = Vec::new();
        for pair in self.json("history")?.iter().flat_map(Value::try_iter).flatten() {
            let turn =
                |(at, role)| Some(text_message(role, pair.get_item_by_index(at).ok()?.as_str()?));
            let turns =
                [(0, USER), (1, ASSISTANT)].into_iter().map(turn).collect::<Option<Vec<_>>>();
            prompt.extend(turns.ok_or_else(|| not_a("history", "a list of pairs of texts"))?);
        }
        // Alpaca's records may also have a `prompt`, which is their instruction in a fixed wording.
        let is_alpaca = self.get("instruction").is_some() && self.get("completion").is_none();
        match self.get("prompt").filter(|_| !is_alpaca) {
            Some(Field::Text(text)) if is_transcript(text) => {
                prompt.extend(transcript(text.trim_end().trim_end_matches("\n\nAssistant:")));
            }
            Some(Field::Text(text)) => {
                let lacking = self
                    .text("input")?
                    .or(self.text("context")?)
                    .filter(|input| !text.contains(input.trim()));
                prompt.push(text_message(
                    USER,
                    &Vec::from_iter([text].into_iter().chain(lacking)).join("\n\n"),
                ));
            }
            Some(given) => prompt.extend(messages("prompt", given, USER)?),
            None => {
                let parts = [
                    self.text("instruction")?.or(self.text("question")?),
                    self.text("input")?,
                    self.text("context")?,
                ];
                let parts =
                    Vec::from_iter(parts.into_iter().flatten().filter(|p| !p.trim().is_empty()));
                prompt.extend((!parts.is_empty()).then(|| text_message(USER, &parts.join("\n\n"))));
            }
        }
        Ok(prompt)
    }

    /// Returns the messages of `both` answers. Sets `prompt` to the messages before them.
    fn preference(
        &self,
        both: [(&str, Field); 2],
        prompt: &mut Vec<Value>,
    ) -> Result<Vec<Vec<Value>>, RecordError> {
        let [chosen, rejected] = both.map(|(name, answer)| messages(name, answer, ASSISTANT));
        let mut answers = [chosen?, rejected?];
        let starts_with_answer =
            |all: &Vec<Value>| all.first().is_none_or(|m| message::has_role(m, ASSISTANT));
        if answers.iter().all(starts_with_answer) {
            if prompt.is_empty() {
                *prompt = self.dialogue()?.unwrap_or_default();
            }
            if !prompt.is_empty() {
                return Ok(answers.into());
            } else if let [(_, Field::Text(chosen)), (_, Field::Text(rejected))] = both {
                if is_transcript(chosen) && is_transcript(rejected) {
                    answers = [chosen, rejected].map(transcript);
                } else if !self.has_other_fields {
                    // Otherwise the prompt is more likely in one of those.
                    answers = split_at_shared_words([chosen, rejected]);
                }
            }
        }
        // Each answer is a whole conversation, and the prompt is what they share.
        let [chosen, rejected] = &answers;
        let longest = chosen.len().min(rejected.len()).saturating_sub(1);
        let shared = (0..longest).take_while(|&at| chosen[at] == rejected[at]).count();
        if shared == 0 {
            return Err(RecordError::malformed(
                "the chosen and the rejected answer do not follow the same prompt",
                "Correct the record, or name the prompt's field, as in --field query,chosen,rejected",
            ));
        }
        *prompt = chosen[..shared].to_vec();
        Ok(answers.map(|mut all| all.split_off(shared)).into())
    }

    fn tools(&self) -> Result<Value, RecordError> {
        let Some((name, _)) = self.first_of(&["tools", "functions"]) else { return Ok(().into()) };
        let Some(tools) = self.json(name)? else { return Ok(().into()) };
        let items = message::objects(&tools).map_err(|error| in_field(name, error))?;
        Ok(items.into())
    }

    fn variables(&self) -> Result<Vec<(Value, Value)>, RecordError> {
        const NAME: &str = "chat_template_kwargs";
        match self.json(NAME)? {
            Some(all) if all.kind() == ValueKind::Map => Ok(entries(&all).collect()),
            Some(_) => Err(not_a(NAME, "an object")),
            None => Ok(Vec::new()),
        }
    }
}

/// Returns the messages of a field. A text is one message with this `role`.
fn messages(name: &str, value: Field, role: &str) -> Result<Vec<Value>, RecordError> {
    let parsed = match value {
        Field::Json(json) if json.starts_with(['[', '{']) => parse_json(json),
        Field::Text(text) | Field::Json(text) => return Ok(vec![text_message(role, text)]),
    };
    let as_list = |one: Value| {
        if field(&one, ROLE).or(field(&one, "from")).is_some() { vec![one].into() } else { one }
    };
    parsed.and_then(|all| message::parse_list(&as_list(all))).map_err(|e| in_field(name, e))
}

fn missing(name: &str) -> RecordError {
    RecordError::malformed(
        format!("the field {} is missing or null", quote_excerpt(name)),
        "Correct the record, or name its fields, as in --field question,answer",
    )
}

fn not_a(name: &str, expected: &str) -> RecordError {
    let cause = format!("the field {} is not {expected}", quote_excerpt(name));
    RecordError::malformed(cause, "Correct the record")
}

fn in_field(name: &str, error: RecordError) -> RecordError {
    error.with_location(format!("in the field {}", quote_excerpt(name)))
}
