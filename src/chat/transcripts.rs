//! Finds the messages in texts that hold both a prompt and an answer.

use minijinja::Value;

use super::message::text_message;
use super::record::{ASSISTANT, USER};

pub(super) fn is_transcript(text: &str) -> bool {
    text.trim_start().starts_with("Human:") && text.contains("\n\nAssistant:")
}

/// Splits a text in the style of `Human: ...\n\nAssistant: ...` into messages.
pub(super) fn transcript(text: &str) -> Vec<Value> {
    let exchanges = text.trim_start()["Human:".len()..].split("\n\nHuman:");
    let turns = exchanges.flat_map(|exchange| {
        let roles = [USER].into_iter().chain(std::iter::repeat(ASSISTANT));
        roles.zip(exchange.split("\n\nAssistant:"))
    });
    turns.map(|(role, text)| text_message(role, text.trim())).collect()
}

/// Makes conversations of two `texts`, whose prompt is the words with which both start.
pub(super) fn split_at_shared_words(texts: [&str; 2]) -> [Vec<Value>; 2] {
    let pairs = texts[0].char_indices().zip(texts[1].chars());
    let shared = pairs.take_while(|((_, a), b)| a == b).filter(|(_, c)| c.is_whitespace());
    let end = shared.last().map_or(0, |((at, _), _)| at);
    texts.map(|text| {
        let prompt = (end > 0).then(|| text_message(USER, &text[..end]));
        prompt.into_iter().chain([text_message(ASSISTANT, &text[end..])]).collect()
    })
}
