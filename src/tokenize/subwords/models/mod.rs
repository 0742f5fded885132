//! The four kinds of model, which turn one pre-token into ids as those of `tokenizers` 0.23 do.
//!
//! They differ from the library's in one way: a caller can *hide* tokens, which then never appear
//! in a result. Special tokens are hidden so that text cannot forge them.

mod bpe;
mod merge_table;
mod merging;
mod trie;
mod unigram;
mod word_piece;

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;

use serde::Deserialize;
use serde_json::Value;

use super::file::TokenPair;
use super::vocab::ModelVocab;
use unigram::Unigram;
use word_piece::WordPiece;

pub(super) use bpe::Bpe;

/// A token's id, and the bytes of the text that it stands for.
#[derive(Clone, Copy, Debug)]
pub(super) struct Token {
    pub id: u32,
    pub start: u32,
    pub end: u32,
}

impl Token {
    /// The id of a token that has become part of the one before it.
    pub const MERGED: u32 = u32::MAX;

    pub fn new(id: u32, bytes: Range<usize>) -> Self {
        Self { id, start: bytes.start as u32, end: bytes.end as u32 }
    }
}

/// What a model appends to, and its working memory.
#[derive(Debug, Default)]
pub(super) struct Output {
    /// Complete only after [`Model::finish`]. Readers must skip [`Token::MERGED`].
    pub tokens: Vec<Token>,
    /// The number of characters that got no token, because the model has no unknown token.
    pub dropped: usize,
    spelling: String,
    merger: merging::Merger,
    paths: Vec<unigram::BestPath>,
}

pub(super) enum Model {
    Bpe(Box<Bpe>),
    Unigram(Unigram),
    WordPiece(WordPiece),
    WordLevel { vocab: Arc<ModelVocab>, unknown: Option<u32>, hidden: BTreeSet<u32> },
}

/// The fields of a tokenizer.json's `model`, for all kinds of model.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Settings {
    #[serde(rename = "type")]
    kind: Option<String>,
    unk_token: Option<String>,
    unk_id: Option<u32>,
    continuing_subword_prefix: Option<String>,
    end_of_word_suffix: Option<String>,
    max_input_chars_per_word: Option<usize>,
    fuse_unk: Option<bool>,
    byte_fallback: Option<bool>,
    ignore_merges: Option<bool>,
}

impl Model {
    pub fn new(
        settings: &Value,
        merges: Option<&[TokenPair]>,
        vocab: Arc<ModelVocab>,
        hidden: BTreeSet<u32>,
    ) -> Result<Self, String> {
        let settings = Settings::deserialize(settings).map_err(|e| e.to_string())?;

        let has_scores = !vocab.scores.is_empty();
        // Old files do not name their kind.
        let kind = settings.kind.as_deref().unwrap_or(match settings.max_input_chars_per_word {
            _ if has_scores => "Unigram",
            _ if merges.is_some() => "BPE",
            Some(_) => "WordPiece",
            None => "WordLevel",
        });
        let unknown = settings.unk_token.as_deref().map(|token| vocab.id(token));
        let invalid = || Err(format!("its model is not a valid {kind} model"));
        match (kind, has_scores, merges, unknown) {
            ("BPE", false, Some(merges), _) => {
                Ok(Self::Bpe(Bpe::new(&settings, vocab, merges, hidden)?.into()))
            }
            ("Unigram", true, ..) => Ok(Self::Unigram(Unigram::new(&settings, vocab, hidden)?)),
            ("WordPiece", false, _, Some(unknown)) => {
                match (&settings.continuing_subword_prefix, settings.max_input_chars_per_word) {
                    (Some(prefix), Some(max_chars)) => Ok(Self::WordPiece(WordPiece {
                        trie: trie::LazyTrie::new(vocab, hidden),
                        prefix: prefix.clone(),
                        max_chars,
                        unknown,
                    })),
                    _ => invalid(),
                }
            }
            ("WordLevel", false, _, Some(unknown)) => {
                Ok(Self::WordLevel { vocab, unknown, hidden })
            }
            _ => invalid(),
        }
    }

    /// Builds the tables that only encoding needs. The first [`Self::encode`] does so otherwise.
    pub fn prepare(&self) {
        match self {
            Self::Unigram(Unigram { trie, .. }) | Self::WordPiece(WordPiece { trie, .. }) => {
                trie.get();
            }
            Self::Bpe(_) | Self::WordLevel { .. } => {}
        }
    }

    /// Completes the tokens of all words since the last call. That is faster for many at once.
    pub fn finish(&self, output: &mut Output) {
        if let Self::Bpe(model) = self {
            output.merger.merge(&model.merges, &mut output.tokens);
        }
    }

    /// Appends the tokens of `word`, which is not empty and starts at byte `at` of its text.
    pub fn encode(&self, word: &str, at: usize, output: &mut Output) -> Result<(), String> {
        match self {
            Self::Bpe(model) => model.encode(word, at, output),
            Self::Unigram(model) => model.encode(word, at, output),
            Self::WordPiece(model) => model.encode(word, at, &mut output.tokens),
            Self::WordLevel { vocab, unknown, hidden } => {
                let id = vocab.id(word).filter(|id| !hidden.contains(id)).or(*unknown);
                output.tokens.push(Token::new(id.ok_or_else(no_unknown)?, at..at + word.len()));
                Ok(())
            }
        }
    }
}

fn no_unknown() -> String {
    "the text needs an unknown token, and the vocabulary has none".into()
}
