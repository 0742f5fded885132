//! Reads the roles of a model's special tokens from the files beside its tokenizer.json, as
//! `transformers` does.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde_json::Value;
use shardc_reader::Role;

use crate::decode::read_text;
use crate::error::{Error, Result};
use crate::options::Options;
use crate::storage;
use crate::tokenize::SubwordTokenizer;
use crate::util::quote_excerpt;

/// The key that names the token of each role.
pub(crate) const ROLE_KEYS: [(Role, &str); 4] = [
    (Role::Unk, "unk_token"),
    (Role::Start, "bos_token"),
    (Role::End, "eos_token"),
    (Role::Pad, "pad_token"),
];

/// Returns the files in a model's `folder` that name its special tokens. The second overrides the
/// first.
pub(super) fn files(folder: &Path) -> [PathBuf; 2] {
    ["special_tokens_map.json", "tokenizer_config.json"].map(|name| folder.join(name))
}

/// Overrides `roles`, which come from `tokenizer` alone, with what the files in `folder` say.
pub(super) fn apply(
    folder: &Path,
    tokenizer: &SubwordTokenizer,
    options: &Options,
    roles: &mut BTreeMap<Role, i32>,
) -> Result<()> {
    let mut named = BTreeMap::new();
    for path in files(folder).into_iter().filter(|path| storage::is_file(path)) {
        let settings: serde_json::Map<_, _> =
            serde_json::from_str(&read_text(&path, encoding_rs::UTF_8)?).map_err(|cause| {
                Error::input(
                    path.display(),
                    format!("the file is not a JSON object: {cause}. Download it again"),
                )
            })?;
        for (role, key) in ROLE_KEYS {
            match settings.get(key).map(|value| value.get("content").unwrap_or(value)) {
                Some(Value::String(token)) => {
                    _ = named.insert(role, Some((token.clone(), key, path.clone())))
                }
                Some(Value::Null) => _ = named.entry(role).or_insert(None),
                _ => {}
            }
        }
    }
    named.retain(|role, _| options.specials.iter().all(|(given, _)| given != role));
    for (role, token) in named {
        let Some((token, key, path)) = token else {
            // A null removes the role, except for the unknown token, which the tokenizer still
            // emits.
            roles.retain(|&other, _| other != role || role == Role::Unk);
            continue;
        };
        let id = tokenizer.id(&token).ok_or_else(|| {
            let message = format!(
                "its {key} is {}, which is not in the tokenizer.json next to it. Choose another \
                 token with --special {role}=TOKEN, or none with --special {role}=",
                quote_excerpt(&token)
            );
            Error::input(path.display(), message)
        })?;
        roles.insert(role, id);
    }
    Ok(())
}
