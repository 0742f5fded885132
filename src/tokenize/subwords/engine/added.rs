//! Finds a tokenizer's added tokens in a text. They get their ids without the model.

use std::ops::Range;

use aho_corasick::{AhoCorasick, MatchKind};
use tokenizers::AddedVocabulary;

use super::char_table::CharTable;
use crate::tokenize::subwords::library::{by_id, is_word_char};

/// The added tokens that are matched before normalizing, or those that are matched after.
#[derive(Default)]
pub(super) struct AddedTokens {
    /// `None` if no token could be found.
    searcher: Option<AhoCorasick>,
    tokens: Vec<AddedToken>,
    /// Which characters are part of a word, if some token must be a whole one.
    word_chars: Option<CharTable<bool>>,
}

struct AddedToken {
    id: u32,
    /// Whether this is a special token that stays text. It still hides tokens that overlap it.
    is_ignored: bool,
    /// Whether the token is found only as a whole word.
    is_whole_word: bool,
    /// Whether the token takes in the white space before it, and that after it.
    strips_left: bool,
    strips_right: bool,
}

/// A part of a text, by its bytes.
pub(in crate::tokenize::subwords) enum Part {
    /// Text between added tokens.
    Text(Range<usize>),
    /// An added token, with the white space that it takes in.
    Token(u32, Range<usize>),
}

impl AddedTokens {
    /// The error names a token that the engine cannot run.
    pub fn new(added: &AddedVocabulary, is_normalized: bool) -> Result<Self, String> {
        let mut patterns = Vec::new();
        let mut tokens = Vec::new();
        for (id, token) in by_id(added) {
            let is_ignored =
                added.get_encode_special_tokens() && added.is_special_token(&token.content);
            if token.normalized != is_normalized {
                continue;
            }
            // For a normalized token, this is its normalized spelling.
            let pattern = added.simple_id_to_token(id).unwrap_or_default();
            if pattern.is_empty() {
                return Err(format!("added token {:?}", token.content));
            }
            patterns.push(pattern);
            let (strips_left, strips_right) = (token.lstrip, token.rstrip);
            tokens.push(AddedToken {
                id,
                is_ignored,
                is_whole_word: token.single_word,
                strips_left,
                strips_right,
            });
        }
        if tokens.iter().all(|token| token.is_ignored) {
            return Ok(Self::default());
        }
        let searcher =
            AhoCorasick::builder().match_kind(MatchKind::LeftmostLongest).build(patterns);
        let word_chars =
            tokens.iter().any(|token| token.is_whole_word).then(|| CharTable::new(is_word_char));
        Ok(Self { searcher: Some(searcher.map_err(|_| "many added tokens")?), tokens, word_chars })
    }

    pub fn is_empty(&self) -> bool {
        self.searcher.is_none()
    }

    /// Calls `emit` with the parts of `text` in order. No part is empty.
    pub fn split(&self, text: &str, mut emit: impl FnMut(Part)) {
        let mut done = 0;
        for found in self.searcher.iter().flat_map(|searcher| searcher.find_iter(text)) {
            let token = &self.tokens[found.pattern()];
            let (mut start, mut end) = (found.start(), found.end());
            let is_in_word = |word_chars: &CharTable<bool>| {
                let mut neighbours =
                    text[..start].chars().next_back().into_iter().chain(text[end..].chars().next());
                token.is_whole_word && neighbours.any(|c| word_chars.get(c))
            };
            if token.is_ignored || self.word_chars.as_ref().is_some_and(is_in_word) {
                continue;
            }
            if token.strips_left {
                start = done + text[done..start.max(done)].trim_end().len();
            }
            if token.strips_right {
                end = text.len() - text[end..].trim_start().len();
            }
            if done < start {
                emit(Part::Text(done..start));
            }
            if start < end {
                emit(Part::Token(token.id, start..end));
            }
            done = end;
        }
        if done < text.len() {
            emit(Part::Text(done..text.len()));
        }
    }
}
