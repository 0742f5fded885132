//! Detects input whose records contain a tokenizer's special tokens, as rendered chats do.
//!
//! A stray `<|endoftext|>` in a crawl is just text. If most records contain a special token, the
//! user must choose whether to parse them.

use aho_corasick::{AhoCorasick, MatchKind};

use crate::error::{Error, Result};
use crate::util::quote_excerpt;

/// The number of leading records that are checked.
const CHECKED_RECORDS: usize = 1000;

pub(super) struct SpecialTokenDetector {
    tokens: Vec<String>,
    searcher: AhoCorasick,
    seen: usize,
    matched: usize,
    /// The index of the first token that was found.
    example: Option<usize>,
}

impl SpecialTokenDetector {
    /// Returns `None` if there are no `tokens` to look for.
    pub fn new(tokens: Vec<String>) -> Option<Self> {
        let searcher =
            AhoCorasick::builder().match_kind(MatchKind::LeftmostLongest).build(&tokens).ok()?;
        (!tokens.is_empty()).then_some(Self {
            tokens,
            searcher,
            seen: 0,
            matched: 0,
            example: None,
        })
    }

    /// Checks the `texts` of the next records.
    pub fn add<'a>(&mut self, texts: impl Iterator<Item = &'a str>) {
        for text in texts.take(CHECKED_RECORDS - self.seen) {
            let found = self.searcher.find(text).map(|found| found.pattern().as_usize());
            self.seen += 1;
            self.matched += usize::from(found.is_some());
            self.example = self.example.or(found);
        }
    }

    /// Returns whether further records could not change the result.
    pub fn is_decided(&self) -> bool {
        self.seen == CHECKED_RECORDS || 2 * (self.seen - self.matched) >= CHECKED_RECORDS
    }

    /// Fails if most of the checked records contain a special token. `file` is the first input, for
    /// the message.
    pub fn check(&self, file: impl std::fmt::Display) -> Result<()> {
        let Some(example) = self.example.filter(|_| 2 * self.matched > self.seen) else {
            return Ok(());
        };
        let message = format!(
            "{} of the first {} records contain a special token of the tokenizer, such as {}. Add \
             --parse-specials to encode them as special tokens, as rendered chats need, or \
             --parse-specials=false to encode them as ordinary text",
            self.matched,
            self.seen,
            quote_excerpt(&self.tokens[example])
        );
        Err(Error::input(file, message))
    }
}
