//! Parses a tokenizer.json but leaves its vocabulary and merges as raw JSON text. Parsing and
//! re-serialising those two would take as long as loading the engine.

use std::borrow::Cow;
use std::collections::BTreeMap;

use serde_json::value::RawValue;
use serde_json::{Value, json};

type Parts<'a> = BTreeMap<String, &'a RawValue>;

#[derive(Clone)]
pub(super) struct TokenizerFile<'a> {
    /// The whole file, but with empty values for the model's `vocab` and `merges`.
    pub settings: Value,
    pub vocab: Cow<'a, str>,
    pub merges: Option<Cow<'a, str>>,
}

impl<'a> TokenizerFile<'a> {
    pub fn parse(json: &'a str) -> serde_json::Result<Self> {
        let lacks = |part| <serde_json::Error as serde::de::Error>::missing_field(part);
        let mut parts: Parts = serde_json::from_str(json)?;
        let model = parts.remove("model").ok_or_else(|| lacks("model"))?;
        let mut model: Parts = serde_json::from_str(model.get())?;
        let vocab = model.remove("vocab").ok_or_else(|| lacks("vocab"))?.get();
        let merges = model.remove("merges").map(|merges| merges.get().into());
        let mut settings = serde_json::to_value(parts)?;
        settings["model"] = serde_json::to_value(model)?;
        settings["model"]["vocab"] = if vocab.starts_with('[') { json!([]) } else { json!({}) };
        if merges.is_some() {
            settings["model"]["merges"] = json!([]);
        }
        Ok(Self { settings, vocab: vocab.into(), merges })
    }

    pub fn into_json(mut self) -> String {
        let fields = |object: &Value, but: &[&str]| -> String {
            let fields = object.as_object().into_iter().flatten();
            let fields = fields.filter(|(key, _)| !but.contains(&&key[..]));
            fields.map(|(key, value)| format!("{}:{value},", json!(key))).collect()
        };
        let model = fields(&self.settings["model"].take(), &["vocab", "merges"]);
        let merges = self.merges.map(|merges| format!("\"merges\":{merges},")).unwrap_or_default();
        let others = fields(&self.settings, &["model"]);
        let vocab = self.vocab;
        format!("{{{others}\"model\":{{{model}{merges}\"vocab\":{vocab}}}}}")
    }
}
