//! Runs a tokenizer.json with Hugging Face's `tokenizers`.
//!
//! Two versions of that crate serve as engines. The stable engine reads every file. The fast
//! engine, a release candidate, is up to fifty times as fast, but refuses some files and misreads
//! others. So it is used only if it agrees with the stable engine on a set of probe texts, and any
//! text that it cannot encode falls back to the stable engine.

mod classic;
mod dropped;
mod fast;
mod file;
mod roles;

use std::collections::BTreeMap;
use std::fmt;

use shardc_reader::format::manifest::Template;
use shardc_reader::{Dataset, Role};

use crate::formats::json::without_position;
use crate::util::catch_panic;
use fast::FastEngine;
use file::TokenizerFile;

/// The limit on ids. The vocabulary table has a row for every id, even an unused one.
const MAX_IDS: u32 = 1 << 24;

/// A loaded tokenizer.json.
pub(crate) struct SubwordTokenizer {
    /// The text of the tokenizer.json.
    pub json: String,
    pub template: Template,
    /// The id of each role (unknown, start, end, pad), going by the tokenizer.json alone.
    pub roles: BTreeMap<Role, i32>,
    /// Notes about this tokenizer to show to the user.
    pub notes: Vec<String>,
    stable: tokenizers::Tokenizer,
    fast: Option<FastEngine>,
    is_byte_level: bool,
    /// Whether some character has no token, and the model has no unknown token to give it.
    may_drop: bool,
}

impl fmt::Debug for SubwordTokenizer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Subwords").field("roles", &self.roles).finish_non_exhaustive()
    }
}

impl SubwordTokenizer {
    /// Loads the tokenizer that a dataset stores, if any. `parse_specials` overrides the dataset's
    /// setting.
    pub fn from_dataset(
        dataset: &Dataset,
        parse_specials: Option<bool>,
    ) -> crate::error::Result<Option<Self>> {
        let Some(stored) = dataset.manifest().tokenizer() else { return Ok(None) };
        let damaged =
            |cause| shardc_reader::Error::damaged(&dataset.path().join(&stored.path), cause);
        let parse_specials = parse_specials.unwrap_or(dataset.manifest().has_parsed_specials());
        Ok(Some(Self::new(stored.read(dataset.path())?, parse_specials).map_err(damaged)?))
    }

    /// Loads a tokenizer.json. With `parse_specials`, a special token that appears in a text gets
    /// its special id. The error is the cause, to be put in a message.
    pub fn new(json: String, parse_specials: bool) -> Result<Self, String> {
        let mut file = TokenizerFile::parse(&json).map_err(|cause| cause.to_string())?;
        let template = roles::template(&file.settings)?;
        let original = file.settings.clone();
        let mut notes = Vec::new();
        if original["model"]["dropout"].as_f64().is_some_and(|dropout| dropout > 0.0) {
            notes.push(
                "the --tokenizer's dropout is turned off, so that builds are repeatable".into(),
            );
        }
        catch_panic(|| classic::convert(&mut file.settings))?;
        let (fast, stable) = rayon::join(
            || catch_panic(|| FastEngine::new(file.clone(), parse_specials)),
            || catch_panic(|| file.clone().into_json().parse::<tokenizers::Tokenizer>()),
        );
        // The error's line and column refer to the rewritten JSON, not to the user's file.
        let mut stable = stable.map_err(|cause| without_position(&cause).to_owned())?;
        stable.set_encode_special_tokens(!parse_specials);
        if let Some(id) = template.ids().find(|&id| stable.id_to_token(id as u32).is_none()) {
            return Err(format!("its post_processor adds the id {id}, which no token has"));
        }
        let roles = roles::find(&stable, &template, &original);
        let is_byte_level = dropped::is_byte_level(&file.settings);
        let may_drop = dropped::may_drop(&stable, is_byte_level);
        let mut subwords =
            Self { json, template, roles, notes, stable, fast: None, is_byte_level, may_drop };
        match fast.and_then(|fast| subwords.verify_fast_engine(fast)) {
            Ok(fast) => subwords.fast = Some(fast),
            Err(why) => subwords.notes.push(format!(
                "this --tokenizer runs many times slower than most, because the fast engine does \
                 not support it: {why}"
            )),
        }
        Ok(subwords)
    }

    /// Returns `fast` if it gives the same ids as the stable engine on the probe texts.
    fn verify_fast_engine(&self, fast: FastEngine) -> Result<FastEngine, String> {
        let added = BTreeMap::from_iter(self.stable.get_added_tokens_decoder());
        for text in fast::probe_texts(added.values()) {
            let mut actual = Vec::new();
            let mut expected = Vec::new();
            // Either engine may fail on a text, for example if there is no unknown token.
            let Ok(()) = self.encode_with_stable(&text, &mut expected) else { continue };
            if fast.encode(&text, &mut actual)? == 0 && actual != expected {
                return Err("the engine gave different ids on a test text".into());
            }
        }
        Ok(fast)
    }

    /// Returns the id of `token`, if it has one.
    pub fn id(&self, token: &str) -> Option<i32> {
        self.stable.token_to_id(token).map(|id| id as i32)
    }

    /// Returns the special tokens, except the model's unknown token, which a corpus may contain in
    /// place of rare words.
    pub fn specials(&self) -> Vec<String> {
        let unknown = self.roles.get(&Role::Unk).map(|&id| id as u32);
        let added = BTreeMap::from_iter(self.stable.get_added_tokens_decoder()).into_iter();
        let specials = added.filter(|(id, token)| token.special && Some(*id) != unknown);
        specials.map(|(_, token)| token.content).filter(|token| !token.trim().is_empty()).collect()
    }

    /// Returns the token of each id, with an empty string for an unused id.
    pub fn terms(&self) -> Result<Vec<String>, String> {
        match self.stable.get_vocab(true).into_values().max() {
            None => Err("it has no tokens".into()),
            Some(last @ MAX_IDS..) => {
                Err(format!("its id {last} is beyond the limit of {MAX_IDS}"))
            }
            Some(last) => {
                Ok((0..=last).map(|id| self.stable.id_to_token(id).unwrap_or_default()).collect())
            }
        }
    }

    /// Appends the ids of `text`, without the template's start and end tokens. Returns how many
    /// characters (bytes, for a byte-level model) were dropped for lack of a token.
    pub fn encode(&self, text: &str, ids: &mut Vec<i32>) -> Result<usize, String> {
        match self.fast.as_ref().map(|fast| fast.encode(text, ids)) {
            // The fast engine detects a byte without a token, but not a character without one.
            Some(Ok(0)) if self.is_byte_level => return Ok(0),
            Some(Ok(0)) => {}
            _ => self.encode_with_stable(text, ids)?,
        }
        if self.may_drop { catch_panic(|| dropped::count(&self.stable, text)) } else { Ok(0) }
    }

    fn encode_with_stable(&self, text: &str, ids: &mut Vec<i32>) -> Result<(), String> {
        let encoding = catch_panic(|| self.stable.encode_fast(text, false))?;
        ids.extend(encoding.get_ids().iter().map(|&id| id as i32));
        Ok(())
    }

    /// Turns ids back into text, including special tokens.
    pub fn decode(&self, ids: &[i32]) -> Result<String, String> {
        catch_panic(|| self.stable.decode(bytemuck::cast_slice(ids), false))
    }
}
