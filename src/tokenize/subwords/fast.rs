//! Wraps the fast engine (the release candidate of `tokenizers`), and rewrites the files that it
//! would otherwise refuse.

use std::borrow::Cow;
use std::collections::HashMap;
use std::ops::Range;

use serde_json::{Value, json};
use tokenizers::AddedToken;
use tokenizers_next::pipeline::{EncodeOptions, Override, PipelineToken, PipelineTokenizer};
use tokenizers_next::utils::byte_level::BYTES_CHAR_LOOKUP;

use super::classic::{depends_on_syntax, for_each_step_object};
use super::file::TokenizerFile;
use crate::formats::json::JsonStr;
use crate::util::{Pool, catch_panic};

const PROBE_TEXTS: [&str; 8] = [
    "The ship's 1,204 crates WEREN'T counted; we'll see... (again)?!",
    "  two  spaces,\ttab\n\nline\r\nend \n   indented\u{a0}no-break\u{2003}em\u{200b}zero  ",
    "fn main() {\n    let x_1 = 0xFF00 + 3.14159e-10; // done\n}\n",
    "Ünï cafe\u{301} ﬁne İstanbul ΟΔΟΣ Привет ½ ①",
    "中文，日本語のテキスト。한국어 ภาษาไทย हिन्दी العربية",
    "👩\u{200d}👩\u{200d}👧 🇳🇴 👍🏽 ▁x ##y",
    "\nx",
    " ",
];
/// The number of special tokens, and of other added tokens, that the probe texts include.
const PROBED_TOKENS: usize = 100;

/// Returns the texts on which the two engines must agree.
pub(super) fn probe_texts<'a>(
    added: impl Iterator<Item = &'a AddedToken>,
) -> impl Iterator<Item = String> {
    let (specials, others): (Vec<_>, Vec<_>) = added.partition(|token| token.special);
    let tokens =
        [specials, others].into_iter().flat_map(|sort| sort.into_iter().take(PROBED_TOKENS));
    // Puts each token beside words, beside itself and beside the previous token.
    let in_context = tokens.scan("", |before, AddedToken { content: t, .. }| {
        let other = std::mem::replace(before, t);
        Some(format!("{t}a {t} b{t}c  {t}{t} {other}{t} {t}{other}"))
    });
    PROBE_TEXTS.into_iter().map(String::from).chain(in_context)
}

pub(super) struct FastEngine {
    pipeline: PipelineTokenizer,
    options: EncodeOptions,
    /// Placeholder ids for bytes that have no token. The ids of added tokens are shifted up to make
    /// room, and `encode` shifts them back.
    placeholders: Range<u32>,
    buffers: Pool<Vec<PipelineToken>>,
}

impl FastEngine {
    /// Loads `file`, which must be in the classic form. The error says why the engine cannot take
    /// it.
    pub fn new(mut file: TokenizerFile, parse_specials: bool) -> Result<Self, String> {
        let settings = &mut file.settings;
        settings["decoder"] = Value::Null;
        for_each_step_object(settings, &mut |part| match part["Regex"].as_str() {
            Some(pattern) if depends_on_syntax(pattern) => {
                Err(format!("it has the pattern {pattern}"))
            }
            _ => Ok(()),
        })?;
        move_prefix_space(settings);
        tokenizers_next::canonicalize_value(settings).map_err(|cause| cause.to_string())?;
        let is_byte_level = settings["model"]["byte_level"] == true;
        let placeholders =
            is_byte_level.then(|| add_placeholders(&mut file.vocab)).flatten().unwrap_or(0..0);
        file.merges = file.merges.map(|merges| as_pairs(&merges).map_or(merges, Cow::Owned));
        let json = file.into_json();
        // The crate's error message is meant for programmers, so it is replaced.
        let pipeline = tokenizers_next::from_json(&json)
            .map_err(|_| "it has an unsupported step or setting")?;
        let options = EncodeOptions {
            add_special_tokens: false,
            encode_special_tokens: !parse_specials,
            padding: Override::Off,
            truncation: Override::Off,
        };
        Ok(Self { pipeline, options, placeholders, buffers: Pool::default() })
    }

    /// Appends the ids of `text` and returns 0. If some bytes have no token, appends nothing and
    /// returns how many there are.
    pub fn encode(&self, text: &str, ids: &mut Vec<i32>) -> Result<usize, String> {
        self.buffers.with(|tokens| {
            tokens.clear();
            catch_panic(|| self.pipeline.encode_into(text, &self.options, tokens))
                .map_err(|_| "it has an unsupported pattern")?;
            let tokens = PipelineToken::cast_slice(tokens);
            let Range { start, end } = self.placeholders.clone();
            let is_placeholder = |id: &u32| u32::from(id.wrapping_sub(start) < end - start);
            let missing: u32 = tokens.iter().map(is_placeholder).sum();
            if missing == 0 {
                ids.extend(
                    tokens.iter().map(|&id| (id - u32::from(id >= end) * (end - start)) as i32),
                );
            }
            Ok(missing as usize)
        })
    }
}

/// Replaces the `add_prefix_space` of a `ByteLevel`, which the fast engine refuses, with a
/// `Metaspace` normalizer that prepends a space.
fn move_prefix_space(file: &mut Value) {
    let step = &file["pre_tokenizer"];
    if step["type"] == "ByteLevel" && step["add_prefix_space"] == true {
        file["pre_tokenizer"]["add_prefix_space"] = false.into();
        let prefix = json!({
            "type": "MetaspaceNormalizer",
            "replacement": " ",
            "prepend": "always",
            "drop_whitespace": false,
        });
        let steps = [file["normalizer"].take(), prefix].into_iter().filter(|step| !step.is_null());
        file["normalizer"] = json!({"type": "Sequence", "normalizers": Vec::from_iter(steps)});
    }
}

/// Adds placeholder tokens for the bytes that a byte-level vocabulary lacks, as SmolLM2's does,
/// because the fast engine refuses it otherwise. Returns their ids, which follow the others.
fn add_placeholders(json: &mut Cow<str>) -> Option<Range<u32>> {
    let vocab: HashMap<JsonStr, u32> = serde_json::from_str(json).ok()?;
    let start = vocab.len() as u32;
    let bytes = BYTES_CHAR_LOOKUP.iter().map(|byte| JsonStr(byte.to_string().into()));
    let missing = bytes.filter(|byte| !vocab.contains_key(byte)).zip(start..);
    let entries: Vec<_> = missing.map(|(byte, id)| format!("{}:{id},", json!(byte.0))).collect();
    vocab.values().all(|&id| id < start).then_some(())?;
    *json = format!("{{{}{}", entries.concat(), &json[1..]).into();
    Some(start..start + entries.len() as u32)
}

/// Converts merges from the older form `"a b"` to the pairs `["a", "b"]` that the fast engine
/// needs. Returns `None` if they are not in the older form.
fn as_pairs(merges: &str) -> Option<String> {
    let merges: Vec<JsonStr> = serde_json::from_str(merges).ok()?;
    let merges = merges.iter().filter(|merge| !merge.0.starts_with("#version"));
    serde_json::to_string(&merges.map(|merge| merge.0.split_once(' ')).collect::<Option<Vec<_>>>()?)
        .ok()
}
