//! Finds a tokenizer.json's special tokens: which ones its template puts around a text, and which
//! has each role.

use std::collections::BTreeMap;

use serde_json::Value;
use shardc_reader::Role;
use shardc_reader::format::manifest::Template;
use tokenizers::Tokenizer;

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

/// Returns the ids that the post-processor puts before and after a single text.
pub(super) fn template(file: &Value) -> Result<Template, String> {
    let mut steps = file["post_processor"].clone();
    let mut template = Template::default();
    tokenizers_next::canonicalize_post_processor(&mut steps).map_err(|cause| cause.to_string())?;
    let unknown = || "its post_processor is not a template for a single text".to_owned();
    if steps.is_null() {
        return Ok(template);
    }
    let mut texts = 0;
    for piece in steps["single"].as_array().ok_or_else(unknown)? {
        let side = if texts == 0 { &mut template.before } else { &mut template.after };
        match piece.get("ids") {
            Some(ids) => {
                side.extend(serde_json::from_value::<Vec<i32>>(ids.clone()).map_err(|_| unknown())?)
            }
            None => texts += 1,
        }
    }
    if texts == 1 { Ok(template) } else { Err(unknown()) }
}

/// Finds the id of each role: from the file's explicit settings, else from the template, else from
/// [`COMMON_TOKENS`].
pub(super) fn find(
    tokenizer: &Tokenizer,
    template: &Template,
    file: &Value,
) -> BTreeMap<Role, i32> {
    let id = |token: &str| tokenizer.token_to_id(token).map(|id| id as i32);
    let model = &file["model"];
    let roles = &file["role_to_token"];
    let unknown = model["unk_id"].as_u64().and_then(|id| tokenizer.id_to_token(id as u32));
    let named = [
        (Role::Unk, model["unk_token"].as_str().or(unknown.as_deref())),
        (Role::Start, roles["bos_token"].as_str()),
        (Role::End, roles["eos_token"].as_str()),
        (Role::Pad, roles["pad_token"].as_str().or(file["padding"]["pad_token"].as_str())),
    ];
    let named = named.into_iter().map(|(role, token)| (role, token.and_then(id)));
    let ends = [(Role::Start, template.before.first()), (Role::End, template.after.last())];
    let is_special = |token: &&&str| tokenizer.get_added_vocabulary().is_special_token(token);
    let common = COMMON_TOKENS
        .map(|(role, all)| (role, all.iter().find(is_special).and_then(|token| id(token))));
    let all = named.chain(ends.map(|(role, id)| (role, id.copied()))).chain(common);
    // Reversed, because the last entry for a key wins when collecting into a map.
    all.rev().filter_map(|(role, id)| Some((role, id?))).collect()
}
