//! WordPiece, BERT's model: takes the longest token again and again.

use super::trie::{LazyTrie, ROOT};
use super::{Token, no_unknown};

pub(in crate::tokenize::subwords) struct WordPiece {
    pub(super) trie: LazyTrie,
    /// What a token starts with if it continues a word, such as `##`.
    pub(super) prefix: String,
    /// A word with more characters than this is unknown.
    pub(super) max_chars: usize,
    pub(super) unknown: Option<u32>,
}

impl WordPiece {
    pub(super) fn encode(
        &self,
        word: &str,
        at: usize,
        tokens: &mut Vec<Token>,
    ) -> Result<(), String> {
        let before = tokens.len();
        let is_too_long = word.len() > self.max_chars && word.chars().count() > self.max_chars;
        if is_too_long || self.split(word.as_bytes(), at, tokens).is_none() {
            tokens.truncate(before);
            tokens.push(Token::new(self.unknown.ok_or_else(no_unknown)?, at..at + word.len()));
        }
        Ok(())
    }

    /// Returns `None` if no token fits some part of the word.
    fn split(&self, word: &[u8], at: usize, tokens: &mut Vec<Token>) -> Option<()> {
        let trie = self.trie.get();
        let continuing = trie.node(self.prefix.as_bytes());
        let mut start = 0;
        while start < word.len() {
            let mut longest = None;
            let node = if start == 0 { ROOT } else { continuing? };
            trie.for_each_prefix(node, &word[start..], |length, id| longest = Some((length, id)));
            let (length, id) = longest?;
            tokens.push(Token::new(id, at + start..at + start + length));
            start += length;
        }
        Some(())
    }
}
