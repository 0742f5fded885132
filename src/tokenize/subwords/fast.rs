//! The fast engine, and what it takes to give it the files that it would refuse.

use std::ops::Range;

use serde_json::{Value, json};
use tokenizers::AddedToken;
use tokenizers_next::pipeline::{EncodeOptions, Override, PipelineToken, PipelineTokenizer};
use tokenizers_next::utils::byte_level::BYTES_CHAR_LOOKUP;

use super::classic::{depends_on_syntax, each_part};
use crate::guard::guarded;
use crate::memory::Pool;

const AS_TEXT: EncodeOptions = EncodeOptions {
    add_special_tokens: false,
    encode_special_tokens: true,
    padding: Override::Off,
    truncation: Override::Off,
};

const TRIAL: [&str; 8] = [
    "The ship's 1,204 crates WEREN'T counted; we'll see... (again)?!",
    "  two  spaces,\ttab\n\nline\r\nend \n   indented\u{a0}no-break\u{2003}em\u{200b}zero  ",
    "fn main() {\n    let x_1 = 0xFF00 + 3.14159e-10; // done\n}\n",
    "Ünï cafe\u{301} ﬁne İstanbul ΟΔΟΣ Привет ½ ①",
    "中文，日本語のテキスト。한국어 ภาษาไทย हिन्दी العربية",
    "👩\u{200d}👩\u{200d}👧 🇳🇴 👍🏽 ▁x ##y",
    "\nx",
    " ",
];
/// So many added tokens of each sort are tried.
const TRIED_TOKENS: usize = 100;

/// Texts on which the two engines must agree.
pub(super) fn trial<'a>(
    added: impl Iterator<Item = &'a AddedToken>,
) -> impl Iterator<Item = String> {
    let (specials, others): (Vec<_>, Vec<_>) = added.partition(|token| token.special);
    let tokens =
        [specials, others].into_iter().flat_map(|sort| sort.into_iter().take(TRIED_TOKENS));
    let in_context = tokens.map(|AddedToken { content: t, .. }| format!("{t}a {t} b{t}c  {t}{t}"));
    TRIAL.into_iter().map(String::from).chain(in_context)
}

pub(super) struct Fast {
    pipeline: PipelineTokenizer,
    /// The ids that stand in for bytes without a token. Added tokens have moved up to make room.
    stand_ins: Range<u32>,
    buffers: Pool<Vec<PipelineToken>>,
}

impl Fast {
    /// `file` is in the classic form.
    pub fn new(mut file: Value) -> Result<Self, String> {
        file["decoder"] = Value::Null;
        each_part(&mut file, &mut |part| match part["Regex"].as_str() {
            Some(pattern) if depends_on_syntax(pattern) => {
                Err(format!("it has the pattern {pattern}"))
            }
            _ => Ok(()),
        })?;
        move_prefix_space(&mut file);
        tokenizers_next::canonicalize_value(&mut file).map_err(|cause| cause.to_string())?;
        let stand_ins = add_stand_ins(&mut file["model"]);
        let json = file.to_string();
        // That takes as long as parsing it did.
        rayon::spawn(|| drop(file));
        // Its own message is advice to programmers.
        let pipeline =
            tokenizers_next::from_json(&json).map_err(|_| "it has a rare step or setting")?;
        Ok(Self { pipeline, stand_ins, buffers: Pool::default() })
    }

    /// Appends the ids of `text`, and returns 0. Or, if some of its bytes have no token, appends
    /// nothing and returns how many they are.
    pub fn encode(&self, text: &str, ids: &mut Vec<i32>) -> Result<usize, String> {
        self.buffers.with(|tokens| {
            tokens.clear();
            guarded(|| self.pipeline.encode_into(text, &AS_TEXT, tokens))
                .map_err(|_| "it has a rare pattern")?;
            let (tokens, Range { start, end }) =
                (PipelineToken::cast_slice(tokens), self.stand_ins.clone());
            let is_stand_in = |id: &u32| u32::from(id.wrapping_sub(start) < end - start);
            let lacking: u32 = tokens.iter().map(is_stand_in).sum();
            if lacking == 0 {
                ids.extend(
                    tokens.iter().map(|&id| (id - u32::from(id >= end) * (end - start)) as i32),
                );
            }
            Ok(lacking as usize)
        })
    }
}

/// It refuses a `ByteLevel` that adds a space. A `Metaspace` whose mark is the space does the same.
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

/// It refuses a byte-level vocabulary that lacks a byte, as SmolLM2's does. This gives those bytes
/// ids after the others, and returns them.
fn add_stand_ins(model: &mut Value) -> Range<u32> {
    let is_byte_level = model["byte_level"] == true;
    let Some(vocab) = model["vocab"].as_object_mut().filter(|_| is_byte_level) else { return 0..0 };
    let start = vocab.len() as u32;
    if vocab.values().all(|id| id.as_u64().is_some_and(|id| id < start.into())) {
        for byte in BYTES_CHAR_LOOKUP.iter() {
            let next = vocab.len();
            vocab.entry(byte.to_string()).or_insert(next.into());
        }
    }
    start..vocab.len() as u32
}
