//! Finds which of a tokenizer.json's special tokens has each role, such as ending a text.

use std::collections::BTreeMap;

use serde_json::Value;
use shardc_reader::Role;
use shardc_reader::format::manifest::Template;

use super::library::Library;
use super::vocab::ModelVocab;

/// The tokens that common model families use for each role. The first that is a special token of
/// the tokenizer gets the role.
const COMMON_TOKENS: [(Role, &[&str]); 3] = [
    (Role::Start, &["<s>", "<bos>", "[BOS]", "<|begin_of_text|>", "<|startoftext|>", "[CLS]"]),
    (
        Role::End,
        &[
            "</s>",
            "<eos>",
            "[EOS]",
            "<|endoftext|>",
            "<|end_of_text|>",
            "<｜end▁of▁sentence｜>",
            "[SEP]",
        ],
    ),
    (Role::Pad, &["<pad>", "[PAD]", "<|pad|>", "<|padding|>"]),
];

/// Finds the id of each role: from the file's explicit settings, else from the template, else from
/// [`COMMON_TOKENS`].
pub(super) fn find(
    library: &Library,
    vocab: &ModelVocab,
    template: &Template,
    file: &Value,
) -> BTreeMap<Role, i32> {
    let id = |token: &str| library.id(token, vocab).map(|id| id as i32);
    let model = &file["model"];
    let roles = &file["role_to_token"];
    let unknown = model["unk_id"].as_u64().and_then(|id| library.token(id as u32, vocab));
    let named = [
        (Role::Unk, model["unk_token"].as_str().or(unknown.as_deref())),
        (Role::Start, roles["bos_token"].as_str()),
        (Role::End, roles["eos_token"].as_str()),
        (Role::Pad, roles["pad_token"].as_str().or(file["padding"]["pad_token"].as_str())),
    ];
    let named = named.into_iter().map(|(role, token)| (role, token.and_then(id)));
    let ends = [(Role::Start, template.before.first()), (Role::End, template.after.last())];
    let is_special = |token: &&&str| library.added.is_special_token(token);
    let common = COMMON_TOKENS
        .map(|(role, all)| (role, all.iter().find(is_special).and_then(|token| id(token))));
    let all = named.chain(ends.map(|(role, id)| (role, id.copied()))).chain(common);
    // Reversed, because the last entry for a key wins when collecting into a map.
    all.rev().filter_map(|(role, id)| Some((role, id?))).collect()
}
