//! The parts of a tokenizer that Hugging Face's `tokenizers` loads and runs: its added tokens,
//! normalizer, pre-tokenizer and decoder.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashSet};
use std::ops::Range;

use serde::de::DeserializeOwned;
use serde_json::Value;
use tokenizers::pre_tokenizers::whitespace::Whitespace;
use tokenizers::{
    AddedToken, AddedVocabulary, Decoder, DecoderWrapper, NormalizerWrapper, OffsetReferential,
    OffsetType, PreTokenizedString, PreTokenizer, PreTokenizerWrapper,
};

use super::engine::Engine;
use super::models::{Model, Output, Token};
use super::vocab::ModelVocab;
use crate::formats::json::without_position;

pub(super) struct Library {
    pub added: AddedVocabulary,
    /// The added tokens that are searched for in text. See [`without_twins`].
    pub searched: AddedVocabulary,
    normalizer: Option<NormalizerWrapper>,
    pre_tokenizer: Option<PreTokenizerWrapper>,
    decoder: Option<DecoderWrapper>,
}

/// Loads one of the library's types. Some of them need to borrow from JSON text.
pub(super) fn load<T: DeserializeOwned>(part: &Value) -> Result<T, String> {
    serde_json::from_str(&part.to_string()).map_err(|e| without_position(&e.to_string()).into())
}

impl Library {
    /// `file` is a tokenizer.json of version 1.0.
    pub fn new(file: &Value, vocab: &ModelVocab, parse_specials: bool) -> Result<Self, String> {
        let normalizer: Option<NormalizerWrapper> = load(&file["normalizer"])?;
        let tokens: Option<Vec<AddedToken>> = load(&file["added_tokens"])?;
        let mut added = AddedVocabulary::new();
        added
            .add_tokens(tokens.into_iter().flatten(), vocab, normalizer.as_ref())
            .map_err(|cause| cause.to_string())?;
        let mut searched = without_twins(&added, normalizer.as_ref())?;
        searched.set_encode_special_tokens(!parse_specials);
        let pre_tokenizer = load(&file["pre_tokenizer"])?;
        Ok(Self { added, searched, normalizer, pre_tokenizer, decoder: load(&file["decoder"])? })
    }

    /// Returns the added tokens by id.
    pub fn added_tokens(&self) -> BTreeMap<u32, &AddedToken> {
        by_id(&self.added)
    }

    pub fn id(&self, token: &str, vocab: &ModelVocab) -> Option<u32> {
        self.added.token_to_id(token, vocab)
    }

    pub fn token(&self, id: u32, vocab: &ModelVocab) -> Option<String> {
        self.added.simple_id_to_token(id).or_else(|| vocab.token(id).map(String::from))
    }

    pub fn decode(&self, ids: &[u32], vocab: &ModelVocab) -> tokenizers::Result<String> {
        let tokens = Vec::from_iter(ids.iter().filter_map(|&id| self.token(id, vocab)));
        match &self.decoder {
            Some(decoder) => decoder.decode(tokens),
            None => Ok(tokens.join(" ")),
        }
    }

    /// Finds the added tokens of `text`, and normalizes the parts between them.
    pub fn split(&self, text: &str) -> PreTokenizedString {
        self.searched.extract_and_normalize(self.normalizer.as_ref(), text)
    }

    /// Encodes the `parts` of a text. Calls `emit` with each token's id and its bytes in that text.
    /// Returns how many characters were dropped.
    pub fn encode(
        &self,
        mut parts: PreTokenizedString,
        engine: Option<&Engine>,
        model: &Model,
        mut emit: impl FnMut(i32, Range<usize>),
    ) -> tokenizers::Result<usize> {
        if let Some(step) = self.pre_tokenizer.as_ref().filter(|_| engine.is_none()) {
            step.pre_tokenize(&mut parts)?;
        }
        let output = RefCell::new(Output::default());
        parts.tokenize(|part| {
            let output = &mut *output.borrow_mut();
            if let Some(engine) = engine {
                let is_first = part.offsets_original().0 == 0;
                engine.encode_normalized(model, part.get(), is_first, output)?;
            } else {
                model.encode(part.get(), 0, output)?;
                model.finish(output);
            }
            let tokens =
                output.tokens.drain(..).filter(|token| token.id != Token::MERGED).map(|token| {
                    let bytes = (token.start as usize, token.end as usize);
                    tokenizers::Token::new(token.id, String::new(), bytes)
                });
            Ok(tokens.collect())
        })?;
        let encoding = parts.into_encoding(None, 0, OffsetType::Byte)?;
        let tokens = encoding.get_ids().iter().zip(encoding.get_offsets());
        tokens.for_each(|(&id, &(start, end))| emit(id as i32, start..end));
        Ok(output.into_inner().dropped)
    }
}

pub(super) fn by_id(added: &AddedVocabulary) -> BTreeMap<u32, &AddedToken> {
    added.get_added_tokens_decoder().iter().map(|(&id, token)| (id, token)).collect()
}

/// Returns `added` without each token that is normalized to the same text as one with a lower id, as
/// `Covid` and `COVID` are in an uncased model. The crate would choose among those at random.
fn without_twins(
    added: &AddedVocabulary,
    normalizer: Option<&NormalizerWrapper>,
) -> Result<AddedVocabulary, String> {
    let mut texts = HashSet::new();
    let mut tokens = by_id(added);
    tokens.retain(|&id, token| !token.normalized || texts.insert(added.simple_id_to_token(id)));
    // A token that the model has keeps that id, so a model of these tokens preserves their ids.
    let mut ids = ModelVocab::default();
    tokens.iter().try_for_each(|(&id, token)| ids.insert(&token.content, id))?;
    let mut distinct = AddedVocabulary::new();
    distinct
        .add_tokens(tokens.into_values().cloned(), &ids, normalizer)
        .map_err(|cause| cause.to_string())?;
    Ok(distinct)
}

/// Returns the number of parts into which `step` splits `text`.
pub(super) fn count_parts(step: &impl PreTokenizer, text: String) -> usize {
    let mut text = PreTokenizedString::from(text);
    step.pre_tokenize(&mut text).expect("only a user's regular expression can fail");
    text.get_splits(OffsetReferential::Original, OffsetType::None).len()
}

/// Returns whether the crate's `\w` matches `c`.
pub(super) fn is_word_char(c: char) -> bool {
    count_parts(&Whitespace, format!("a{c}a")) == 1
}
