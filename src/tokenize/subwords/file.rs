//! Parses a tokenizer.json, but leaves its vocabulary and merges as raw JSON text for the model to
//! read. They are nearly all of the file.

use std::collections::BTreeMap;

use serde_json::Value;
use serde_json::value::RawValue;

type Parts<'a> = BTreeMap<String, &'a RawValue>;

pub(super) struct TokenizerFile<'a> {
    /// The whole file, without the model's `vocab` and `merges`.
    pub settings: Value,
    pub vocab: &'a str,
    pub merges: Option<&'a str>,
}

impl<'a> TokenizerFile<'a> {
    pub fn parse(json: &'a str) -> serde_json::Result<Self> {
        let lacks = |part| <serde_json::Error as serde::de::Error>::missing_field(part);
        let mut parts: Parts = serde_json::from_str(json)?;
        let model = parts.remove("model").ok_or_else(|| lacks("model"))?;
        let mut model: Parts = serde_json::from_str(model.get())?;
        let vocab = model.remove("vocab").ok_or_else(|| lacks("vocab"))?.get();
        let merges = model.remove("merges").map(RawValue::get);
        let mut settings = serde_json::to_value(parts)?;
        settings["model"] = serde_json::to_value(model)?;
        Ok(Self { settings, vocab, merges })
    }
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
