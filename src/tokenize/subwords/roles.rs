//! Finds a tokenizer.json's special tokens: which ones its template puts around a text, and which
//! has each role.

use std::collections::BTreeMap;

use serde_json::Value;
use shardc_reader::Role;
use shardc_reader::format::manifest::Template;

use super::file::steps;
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

/// Returns the ids that the post-processor puts before and after a single text.
pub(super) fn template(file: &Value) -> Result<Template, String> {
    let steps = steps(&file["post_processor"], "processors");
    // A ByteLevel post-processor only trims offsets.
    match Vec::from_iter(steps.into_iter().filter(|step| step["type"] != "ByteLevel"))[..] {
        [] => Some(Template::default()),
        [step] => template_of(step),
        _ => None,
    }
    .ok_or_else(|| "its post_processor is not a template for a single text".to_owned())
}

fn template_of(step: &Value) -> Option<Template> {
    let id = |id: &Value| i32::try_from(id.as_u64()?).ok();
    if step["type"] == "BertProcessing" || step["type"] == "RobertaProcessing" {
        let [before, after] = ["cls", "sep"].map(|name| Some(vec![id(&step[name][1])?]));
        return Some(Template { before: before?, after: after? });
    }
    let mut template = Template::default();
    let mut texts = 0;
    for piece in step["single"].as_array()? {
        let side = if texts == 0 { &mut template.before } else { &mut template.after };
        // Version 1.0 of the format names a token and lists its ids elsewhere.
        let ids = match piece["SpecialToken"]["id"].as_str() {
            Some(name) => Some(&step["special_tokens"][name]["ids"]),
            None => piece.get("ids"),
        };
        match ids {
            Some(ids) => side.extend(ids.as_array()?.iter().map(id).collect::<Option<Vec<_>>>()?),
            None => texts += 1,
        }
    }
    (texts == 1).then_some(template)
}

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
