//! Parses a tokenizer.json. Its vocabulary and merges are nearly all of it, so they do not become
//! generic JSON values, and are parsed side by side.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;

use serde::de::{Deserialize, Deserializer, Error, MapAccess, Visitor};
use serde_json::Value;
use serde_json::value::RawValue;

use super::vocab::ModelVocab;
use crate::formats::json::{JsonStr, without_position};
use crate::util::join;

type Parts<'a> = BTreeMap<String, &'a RawValue>;

/// The two tokens of a merge.
pub(super) type TokenPair<'a> = [Cow<'a, str>; 2];

pub(super) struct TokenizerFile<'a> {
    /// The whole file, without the model's `vocab` and `merges`.
    pub settings: Value,
    pub vocab: ModelVocab,
    pub merges: Option<Vec<TokenPair<'a>>>,
}

/// The fields of the file, and those of its model.
#[derive(Default)]
struct Outline<'a>(Parts<'a>, Option<Parts<'a>>);

impl<'a> TokenizerFile<'a> {
    pub fn parse(json: &'a str) -> Result<Self, String> {
        let (settings, vocab, merges) = split(json).map_err(|cause| cause.to_string())?;
        let (vocab, merges) = join(|| ModelVocab::parse(vocab), || merges.map(parse_merges));
        // The error's line and column count from the start of the vocabulary, not of the file.
        let vocab = vocab.map_err(|cause| without_position(&cause.to_string()).to_owned())?;
        let merges = merges.map(|merges| merges.ok_or("its merges are not pairs of tokens"));
        Ok(Self { settings, vocab, merges: merges.transpose()? })
    }
}

/// Returns the file's settings, and the JSON text of its vocabulary and merges.
fn split(json: &str) -> serde_json::Result<(Value, &str, Option<&str>)> {
    let Outline(parts, model) = serde_json::from_str(json)?;
    let mut model = model.ok_or_else(|| serde_json::Error::missing_field("model"))?;
    let vocab = model.remove("vocab").ok_or_else(|| serde_json::Error::missing_field("vocab"))?;
    let merges = model.remove("merges").map(RawValue::get);
    let mut settings = serde_json::to_value(parts)?;
    settings["model"] = serde_json::to_value(model)?;
    Ok((settings, vocab.get(), merges))
}

impl<'a> Deserialize<'a> for Outline<'a> {
    fn deserialize<D: Deserializer<'a>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self::default())
    }
}

impl<'a> Visitor<'a> for Outline<'a> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<M: MapAccess<'a>>(mut self, mut map: M) -> Result<Self, M::Error> {
        while let Some(key) = map.next_key::<String>()? {
            match &key[..] {
                "model" => self.1 = Some(map.next_value()?),
                _ => _ = self.0.insert(key, map.next_value()?),
            }
        }
        Ok(self)
    }
}

/// A merge is `["a", "b"]`, or `"a b"` in older files.
fn parse_merges(json: &str) -> Option<Vec<TokenPair<'_>>> {
    if let Ok(pairs) = serde_json::from_str::<Vec<[JsonStr; 2]>>(json) {
        return Some(pairs.into_iter().map(|pair| pair.map(|token| token.0)).collect());
    }
    fn tokens(line: &str) -> Option<[&str; 2]> {
        line.split_once(' ').filter(|(_, right)| !right.contains(' ')).map(Into::into)
    }
    let lines: Vec<JsonStr> = serde_json::from_str(json).ok()?;
    let lines = lines.into_iter().filter(|line| !line.0.starts_with("#version"));
    let pair = |JsonStr(line)| match line {
        Cow::Borrowed(line) => Some(tokens(line)?.map(Cow::from)),
        Cow::Owned(line) => Some(tokens(&line)?.map(|token| token.to_owned().into())),
    };
    lines.map(pair).collect()
}

/// Returns the steps of a normalizer, pre-tokenizer or post-processor in order, with sequences
/// flattened. `key` is the field in which a sequence lists its steps.
pub(super) fn steps<'a>(step: &'a Value, key: &str) -> Vec<&'a Value> {
    match step[key].as_array() {
        Some(inner) => inner.iter().flat_map(|step| steps(step, key)).collect(),
        None if step.is_null() => Vec::new(),
        None => vec![step],
    }
}
