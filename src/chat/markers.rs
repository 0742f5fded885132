//! Keeps the markers that a record spells, such as `<|im_end|>`, from becoming tokens.
//!
//! Before a conversation is rendered, the first character of each such marker is swapped for a
//! private-use character. The tokenizer finds the markers that remain, which are the template's, and
//! then swaps the characters back.

use std::collections::HashSet;

use aho_corasick::{AhoCorasick, MatchKind};
use minijinja::Value;
use minijinja::value::ValueKind;

use super::message::entries;
use super::record::Conversation;

/// The first placeholder. They fill Unicode's last plane, which is for private use.
const FIRST_PLACEHOLDER: u32 = 0x10_0000;
/// The byte with which every placeholder starts in UTF-8.
const PLACEHOLDER_BYTE: u8 = 0xf4;

pub(super) struct Markers {
    searcher: AhoCorasick,
    /// Every start of a marker that is not the whole of it.
    prefixes: HashSet<String>,
    longest: usize,
    /// For each byte, whether a marker starts with it.
    is_first_byte: [bool; 256],
}

/// The characters that were swapped in one conversation, in the order of their placeholders.
#[derive(Debug, Default)]
pub(super) struct Placeholders {
    originals: Vec<char>,
    /// The first marker that was found.
    pub example: String,
}

impl Placeholders {
    /// Returns the character that `placeholder` stands for, if it is one.
    pub fn restore(&self, placeholder: char) -> Option<char> {
        self.originals.get(u32::from(placeholder).checked_sub(FIRST_PLACEHOLDER)? as usize).copied()
    }

    pub fn restore_all(&self, text: &str) -> String {
        text.chars().map(|c| self.restore(c).unwrap_or(c)).collect()
    }

    /// Past 256 different characters this returns a wrong one, which makes the caller's comparison
    /// of the two renderings fail.
    fn swap(&mut self, original: char) -> char {
        let known = self.originals.iter().position(|&other| other == original);
        if known.is_none() && self.originals.len() < 256 {
            self.originals.push(original);
        }
        let number = known.unwrap_or(self.originals.len() - 1) as u32;
        char::from_u32(FIRST_PLACEHOLDER + number).expect("it is in the last plane")
    }
}

impl Markers {
    pub fn new(markers: &[&str]) -> Result<Self, String> {
        let searcher = AhoCorasick::builder().match_kind(MatchKind::Standard).build(markers);
        let mut is_first_byte = [false; 256];
        let mut prefixes = HashSet::new();
        for marker in markers {
            marker.bytes().take(1).for_each(|byte| is_first_byte[usize::from(byte)] = true);
            prefixes.extend(marker.char_indices().skip(1).map(|(end, _)| marker[..end].to_owned()));
        }
        let longest = markers.iter().map(|marker| marker.len()).max().unwrap_or(0);
        let searcher = searcher.map_err(|cause| cause.to_string())?;
        Ok(Self { searcher, prefixes, longest, is_first_byte })
    }

    /// Returns `conversation` with placeholders, or `None` if it spells no marker.
    pub fn escape(&self, conversation: &Conversation) -> Option<(Conversation, Placeholders)> {
        let Conversation { messages, tools, variables, .. } = conversation;
        let variable_values = variables.iter().map(|(_, value)| value);
        messages.iter().chain([tools]).chain(variable_values).find(|v| self.is_spelt_in(v))?;
        let mut placeholders = Placeholders::default();
        let mut escape = |value: &Value| self.escape_value(value, &mut placeholders);
        let escaped = Conversation {
            messages: messages.iter().map(&mut escape).collect(),
            tools: escape(tools),
            variables: variables
                .iter()
                .map(|(name, value)| (name.clone(), escape(value)))
                .collect(),
            ..*conversation
        };
        Some((escaped, placeholders))
    }

    /// Returns whether deleting parts of the first text has made new markers in the second.
    pub fn are_joined_by(&self, deletion: &[Value; 2]) -> bool {
        let count = |text: &Value| self.find(text.as_str().unwrap_or_default()).count();
        count(&deletion[1]) > count(&deletion[0])
    }

    /// Returns how many markers `text` spells.
    pub fn count(&self, text: &str) -> usize {
        self.searcher.find_iter(text).count()
    }

    /// Returns where each marker in `text` starts and ends. The start of a marker counts too if it
    /// ends the text, because a template may join two texts.
    fn find<'a>(&'a self, text: &'a str) -> impl Iterator<Item = (usize, usize)> {
        let whole = self.searcher.find_overlapping_iter(text).map(|m| (m.start(), m.end()));
        let end = text.trim_end().len();
        let partial = (end.saturating_sub(self.longest)..end).filter(move |&at| {
            self.is_first_byte[usize::from(text.as_bytes()[at])]
                && self.prefixes.contains(&text[at..end])
        });
        whole.chain(partial.map(move |at| (at, end)))
    }

    fn is_spelt_in(&self, value: &Value) -> bool {
        match value.kind() {
            ValueKind::Map => {
                entries(value).any(|(k, v)| self.is_spelt_in(&k) || self.is_spelt_in(&v))
            }
            ValueKind::Seq => value.try_iter().into_iter().flatten().any(|v| self.is_spelt_in(&v)),
            _ => value.as_str().is_some_and(|text| self.find(text).next().is_some()),
        }
    }

    fn escape_value(&self, value: &Value, placeholders: &mut Placeholders) -> Value {
        let mut escape = |value: &Value| self.escape_value(value, placeholders);
        match (value.kind(), value.as_str()) {
            (ValueKind::Map, _) => {
                Value::from_pairs(entries(value).map(|(k, v)| (escape(&k), escape(&v))))
            }
            (ValueKind::Seq, _) => {
                value.try_iter().into_iter().flatten().map(|v| escape(&v)).collect()
            }
            (_, Some(text)) => {
                let mut starts = HashSet::new();
                for (start, end) in self.find(text) {
                    starts.insert(start);
                    if placeholders.example.is_empty() {
                        placeholders.example = text[start..end].into();
                    }
                }
                let is_swapped =
                    |at| starts.contains(&at) || text.as_bytes()[at] == PLACEHOLDER_BYTE;
                let swap = |(at, c)| if is_swapped(at) { placeholders.swap(c) } else { c };
                String::from_iter(text.char_indices().map(swap)).into()
            }
            _ => value.clone(),
        }
    }
}
