//! The vocabulary of a tokenizer's model: its tokens and their ids, in both directions.

use std::collections::HashMap;
use std::fmt;
use std::hash::{BuildHasher, RandomState};
use std::ops::Range;
use std::path::{Path, PathBuf};

use hashbrown::HashTable;
use serde::de::{Deserializer, Error, MapAccess, SeqAccess, Visitor};
use tokenizers::models::wordlevel::WordLevelTrainer;
use twox_hash::XxHash3_64;

use crate::formats::json::JsonStr;

/// The limit on ids. The vocabulary table has a row for every id, even an unused one.
pub(super) const MAX_IDS: u32 = 1 << 24;

#[derive(Default)]
pub(super) struct ModelVocab {
    /// All tokens, end to end.
    text: String,
    /// For each id, the place of its token in `text`.
    by_id: Vec<Option<Range<usize>>>,
    /// Each token's place in `text`, and its id. A token that the file repeats has its last id.
    by_token: HashTable<(Range<usize>, u32)>,
    seed: u64,
    /// The score of each id, in a Unigram model.
    pub scores: Vec<f64>,
}

impl ModelVocab {
    /// Parses an object from token to id, or Unigram's array of `[token, score]`.
    pub fn parse(json: &str) -> serde_json::Result<Self> {
        let empty = Self { seed: RandomState::new().hash_one(0), ..Self::default() };
        serde_json::Deserializer::from_str(json).deserialize_any(empty)
    }

    pub fn insert(&mut self, token: &str, id: u32) -> Result<(), String> {
        if id >= MAX_IDS {
            return Err(format!("its id {id} is beyond the limit of {MAX_IDS}"));
        }
        let place = self.text.len()..self.text.len() + token.len();
        self.text += token;
        self.by_id.resize(self.by_id.len().max(id as usize + 1), None);
        self.by_id[id as usize] = Some(place.clone());
        let Self { text, by_token, seed, .. } = self;
        let hash = |token: &str| XxHash3_64::oneshot_with_seed(*seed, token.as_bytes());
        let is_same = |(known, _): &(Range<usize>, u32)| text[known.clone()] == *token;
        by_token
            .entry(hash(token), is_same, |(known, _)| hash(&text[known.clone()]))
            .insert((place, id));
        Ok(())
    }

    pub fn id(&self, token: &str) -> Option<u32> {
        let hash = XxHash3_64::oneshot_with_seed(self.seed, token.as_bytes());
        let text = self.text.as_bytes();
        let found = self.by_token.find(hash, |(known, _)| text[known.clone()] == *token.as_bytes());
        found.map(|&(_, id)| id)
    }

    pub fn token(&self, id: u32) -> Option<&str> {
        Some(&self.text[self.by_id.get(id as usize)?.clone()?])
    }

    /// Returns one more than the highest id.
    pub fn id_count(&self) -> u32 {
        self.by_id.len() as u32
    }

    /// Iterates over the tokens and their ids, in no particular order.
    pub fn iter(&self) -> impl Iterator<Item = (&str, u32)> {
        self.by_token.iter().map(|(place, id)| (&self.text[place.clone()], *id))
    }

    /// Returns the ids of `<0x00>` to `<0xFF>`, with which a model spells a character that it lacks.
    pub fn byte_tokens(&self) -> Vec<Option<u32>> {
        (0..=u8::MAX).map(|byte| self.id(&format!("<0x{byte:02X}>"))).collect()
    }
}

impl<'a> Visitor<'a> for ModelVocab {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a vocabulary")
    }

    fn visit_map<M: MapAccess<'a>>(mut self, mut map: M) -> Result<Self, M::Error> {
        while let Some((JsonStr(token), id)) = map.next_entry()? {
            self.insert(&token, id).map_err(M::Error::custom)?;
        }
        Ok(self)
    }

    fn visit_seq<S: SeqAccess<'a>>(mut self, mut items: S) -> Result<Self, S::Error> {
        while let Some((JsonStr(token), score)) = items.next_element()? {
            self.insert(&token, self.scores.len() as u32).map_err(S::Error::custom)?;
            self.scores.push(score);
        }
        Ok(self)
    }
}

/// Lets the library give ids to added tokens. It calls only the look-ups for that.
impl tokenizers::Model for ModelVocab {
    type Trainer = WordLevelTrainer;

    fn token_to_id(&self, token: &str) -> Option<u32> {
        self.id(token)
    }

    fn id_to_token(&self, id: u32) -> Option<String> {
        self.token(id).map(String::from)
    }

    fn get_vocab(&self) -> HashMap<String, u32> {
        self.iter().map(|(token, id)| (token.into(), id)).collect()
    }

    fn get_vocab_size(&self) -> usize {
        self.by_token.len().max(self.scores.len())
    }

    fn tokenize(&self, _: &str) -> tokenizers::Result<Vec<tokenizers::Token>> {
        Err("a vocabulary alone cannot tokenize".into())
    }

    fn save(&self, _: &Path, _: Option<&str>) -> tokenizers::Result<Vec<PathBuf>> {
        Err("a vocabulary alone cannot be saved".into())
    }

    fn get_trainer(&self) -> Self::Trainer {
        WordLevelTrainer::default()
    }
}
