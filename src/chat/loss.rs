//! Chooses the spans of a rendered conversation that a model is trained on.

use std::ops::Range;

use minijinja::Value;

use super::layout::Layout;
use super::message::{self, TOOL_CALLS, field};
use super::record::{ASSISTANT, Conversation, ROLE, SYSTEM, TOOL, USER};
use super::template::{Rendered, Template};
use crate::input::RecordError;
use crate::options::Loss;
use crate::util::quote_excerpt;

const USE_TAGS: &str = "Mark the answers with {% generation %} and {% endgeneration %} in a \
    copy of the template, and pass that to --template, or train on all text with --loss all";

/// Returns the spans to train on, in order.
pub(super) fn trained_spans(
    loss: Loss,
    (template, layout): (&Template, &Layout),
    conversation: &Conversation,
    rendered: &Rendered,
) -> Result<Vec<Range<usize>>, RecordError> {
    if loss == Loss::All {
        return Ok(std::iter::once(0..rendered.text.len()).collect());
    }
    let is_trained = trained_answers(loss, conversation)?;
    let uncertain = |reason: &str| {
        let cause =
            format!("the assistant's answers cannot be found in the template's output: {reason}");
        RecordError::malformed(cause, USE_TAGS)
    };
    let recording = &rendered.recording;
    if !template.has_generation_tags {
        check_roles(template, &conversation.messages)?;
        let answers = layout.answers(rendered, &conversation.messages).map_err(uncertain)?;
        let trained = answers.into_iter().zip(is_trained).filter(|&(_, is_trained)| is_trained);
        return Ok(trained.flat_map(|(spans, _)| spans).filter(|span| !span.is_empty()).collect());
    } else if recording.has_lost_generation {
        return Err(uncertain("a generation block is inside a macro or an assignment"));
    } else if !is_trained.contains(&false) {
        return Ok(recording.generations.clone());
    }
    let mut turns = Vec::from_iter(recording.turns.iter().filter(|part| part.turn.is_assistant));
    turns.dedup_by_key(|part| part.turn);
    if turns.len() != is_trained.len() {
        return Err(uncertain("it does not write each in one pass of a loop"));
    }
    // A generation block belongs to the last answer that starts before it ends.
    let is_wanted = |span: &Range<usize>| {
        is_trained[turns.partition_point(|part| part.bytes.start < span.end).saturating_sub(1)]
    };
    Ok(recording.generations.iter().filter(|span| is_wanted(span)).cloned().collect())
}

/// Fails for a role that is neither common nor known to the template. It may be the assistant's.
fn check_roles(template: &Template, messages: &[Value]) -> Result<(), RecordError> {
    const COMMON: [&str; 7] = [USER, ASSISTANT, SYSTEM, TOOL, "developer", "function", "ipython"];
    let is_unknown = |role: &str| !COMMON.contains(&role) && !template.has_literal(role);
    let mut roles = messages.iter().filter_map(|message| field(message, ROLE));
    match roles.find(|role| role.as_str().is_some_and(is_unknown)) {
        Some(role) => Err(RecordError::malformed(
            format!(
                "a message has the role {}, which may or may not be the model's",
                quote_excerpt(role.to_string())
            ),
            "Use system, user, assistant or tool, or train on all text with --loss all",
        )),
        None => Ok(()),
    }
}

/// Returns, for each of the assistant's messages, whether it is trained on.
fn trained_answers(loss: Loss, conversation: &Conversation) -> Result<Vec<bool>, RecordError> {
    let Conversation { messages, prompt_len, .. } = conversation;
    let answers = messages.iter().enumerate().filter(|(_, m)| message::has_role(m, ASSISTANT));
    let last = answers.clone().next_back().map(|(at, _)| at);
    let mut has_text = false;
    let is_trained = Vec::from_iter(answers.map(|(at, answer)| {
        // In OpenAI's format, the weight 0 excludes an answer.
        let has_weight = field(answer, "weight").is_none_or(|weight| weight.is_true());
        let is_trained =
            at >= *prompt_len && has_weight && (loss != Loss::Last || Some(at) == last);
        has_text |= is_trained && !is_blank(answer);
        is_trained
    }));
    match last {
        _ if has_text => Ok(is_trained),
        None => Err(nothing_to_train_on("no message has the role \"assistant\"")),
        Some(_) if is_trained.contains(&true) => Err(nothing_to_train_on("the answer is empty")),
        Some(_) => Err(nothing_to_train_on("every answer is in the prompt, or has the weight 0")),
    }
}

fn is_blank(answer: &Value) -> bool {
    let has = |key| field(answer, key).is_some_and(|value| value.is_true());
    message::texts(answer).all(|text| text.as_str().is_some_and(|text| text.trim().is_empty()))
        && ![TOOL_CALLS, "function_call", "reasoning_content"].into_iter().any(has)
}

pub(super) fn nothing_to_train_on(reason: &str) -> RecordError {
    RecordError::malformed(format!("there is nothing to train on: {reason}"), "Correct the record")
}
