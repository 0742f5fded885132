//! Counts the characters that a BPE model without an unknown token drops. The `tokenizers` crate
//! drops them silently.

use serde_json::Value;
use tokenizers::models::bpe::BPE;
use tokenizers::pre_tokenizers::byte_level::ByteLevel;
use tokenizers::{Model, ModelWrapper, OffsetReferential, OffsetType, PreTokenizer, Tokenizer};

fn model_without_unknown(tokenizer: &Tokenizer) -> Option<&BPE> {
    match tokenizer.get_model() {
        ModelWrapper::BPE(model) if model.unk_token.is_none() => Some(model),
        _ => None,
    }
}

fn has_byte_token(model: &BPE, byte: u8) -> bool {
    model.byte_fallback && model.token_to_id(&format!("<{byte:#04X}>")).is_some()
}

/// Returns whether the model sees each byte of a text as one character. `settings` is the parsed
/// tokenizer.json.
pub(super) fn is_byte_level(settings: &Value) -> bool {
    let step = &settings["pre_tokenizer"];
    let mut steps = step["pretokenizers"].as_array().into_iter().flatten().chain([step]);
    steps.any(|step| step["type"] == "ByteLevel")
}

/// Returns whether there is any character that `tokenizer` would drop.
pub(super) fn may_drop(tokenizer: &Tokenizer, is_byte_level: bool) -> bool {
    model_without_unknown(tokenizer).is_some_and(|model| {
        let has_token = |c: &char| model.token_to_id(&c.to_string()).is_some();
        let has_alphabet = is_byte_level && ByteLevel::alphabet().iter().all(has_token);
        !has_alphabet && !(0..=u8::MAX).all(|byte| has_byte_token(model, byte))
    })
}

/// Counts the characters of `text` that get no token. For a byte-level model, counts bytes.
pub(super) fn count(tokenizer: &Tokenizer, text: &str) -> tokenizers::Result<usize> {
    let Some(model) = model_without_unknown(tokenizer) else { return Ok(0) };
    let added = tokenizer.get_added_vocabulary();
    let mut words = added.extract_and_normalize(tokenizer.get_normalizer(), text);
    tokenizer.get_pre_tokenizer().map_or(Ok(()), |step| step.pre_tokenize(&mut words))?;
    let words = words.get_splits(OffsetReferential::Original, OffsetType::None);
    // An added token has its id already.
    let words = words.iter().filter(|(.., tokens)| tokens.is_none());
    Ok(words.map(|(word, ..)| count_in_word(model, word)).sum())
}

fn count_in_word(model: &BPE, word: &str) -> usize {
    if model.ignore_merges && model.token_to_id(word).is_some() {
        return 0;
    }
    let is_dropped = |&(at, c): &(usize, char)| {
        let prefix = model.continuing_subword_prefix.as_deref().filter(|_| at > 0);
        let is_last = at + c.len_utf8() == word.len();
        let suffix = model.end_of_word_suffix.as_deref().filter(|_| is_last);
        let piece = format!("{}{c}{}", prefix.unwrap_or(""), suffix.unwrap_or(""));
        model.token_to_id(&piece).is_none() && !piece.bytes().all(|b| has_byte_token(model, b))
    };
    word.char_indices().filter(is_dropped).count()
}
