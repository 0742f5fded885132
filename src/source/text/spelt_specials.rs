//! Detects input whose records contain a tokenizer's special tokens, as rendered chats do.
//!
//! A stray `<|endoftext|>` in a crawl is just text. If most records contain a special token, the
//! user must choose whether to parse them.

use aho_corasick::{AhoCorasick, MatchKind};

use crate::printing::quoted;
use crate::{Error, Result};

/// The number of leading records that are checked.
const RECORDS: usize = 1000;

pub(super) struct SpeltSpecials {
    tokens: Vec<String>,
    searcher: AhoCorasick,
    seen: usize,
    spelling: usize,
    /// The index of the first token that was found.
    example: Option<usize>,
}

impl SpeltSpecials {
    /// Returns `None` if there are no `tokens` to look for.
    pub fn new(tokens: Vec<String>) -> Option<Self> {
        let searcher =
            AhoCorasick::builder().match_kind(MatchKind::LeftmostLongest).build(&tokens).ok()?;
        (!tokens.is_empty()).then_some(Self {
            tokens,
            searcher,
            seen: 0,
            spelling: 0,
            example: None,
        })
    }

    /// Checks the `texts` of the next records.
    pub fn add<'a>(&mut self, texts: impl Iterator<Item = &'a str>) {
        for text in texts.take(RECORDS - self.seen) {
            let found = self.searcher.find(text).map(|found| found.pattern().as_usize());
            self.seen += 1;
            self.spelling += usize::from(found.is_some());
            self.example = self.example.or(found);
        }
    }

    /// Returns whether further records could not change the result.
    pub fn is_decided(&self) -> bool {
        self.seen == RECORDS || 2 * (self.seen - self.spelling) >= RECORDS
    }

    /// Fails if most of the checked records contain a special token. `file` is the first input, for
    /// the message.
    pub fn check(&self, file: impl std::fmt::Display) -> Result<()> {
        let Some(example) = self.example.filter(|_| 2 * self.spelling > self.seen) else {
            return Ok(());
        };
        let message = format!(
            "{} of the first {} records spell a special token of the tokenizer, such as {}. Add \
             --parse-specials to give those their ids, as rendered chats need, or \
             --parse-specials=false to keep them as text",
            self.spelling,
            self.seen,
            quoted(&self.tokens[example])
        );
        Err(Error::input(file, message))
    }
}
