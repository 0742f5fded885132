//! Finds a model's chat templates, and the special tokens that they refer to.

use std::path::{Path, PathBuf};

use encoding_rs::UTF_8;
use serde_json::Value;

use crate::decode::read_text;
use crate::error::{Error, Result};
use crate::input::FileTracker;
use crate::options::ChatConfig;
use crate::storage;
use crate::vocab::{ROLE_KEYS, TermList, model_folder};

const CONFIG: &str = "tokenizer_config.json";

/// The text of a template, and the file that it is from.
pub(super) struct TemplateFile {
    pub path: PathBuf,
    pub text: String,
}

/// Returns the default template, and the template for records with tools if there is one. They come
/// from `--template`, or else from the model's `folder`.
pub(super) fn templates(
    config: &ChatConfig,
    tracker: &FileTracker,
) -> Result<(TemplateFile, Option<TemplateFile>)> {
    if let Some(path) = &config.template {
        tracker.track(path);
        return read(path)?.ok_or_else(|| {
            let message = "this JSON file has no chat_template. Set --template to a Jinja file";
            Error::input(path.display(), message)
        });
    }
    let existing = |name: &str| {
        let path = folder(config)?.join(name);
        tracker.track(&path);
        storage::is_file(&path).then_some(path)
    };
    let for_tools = existing("additional_chat_templates/tool_use.jinja");
    let for_tools = for_tools.map(|path| read(&path)).transpose()?.flatten();
    for path in
        ["chat_template.jinja", CONFIG, "chat_template.json"].into_iter().filter_map(existing)
    {
        if let Some((default, in_same_file)) = read(&path)? {
            return Ok((default, for_tools.map(|(source, _)| source).or(in_same_file)));
        }
    }
    Err(Error::input(
        config.tokenizer.display(),
        format!(
            "this tokenizer has no chat template. Set --tokenizer to the folder of a chat model, \
             with its chat_template.jinja and {CONFIG}, or pass a Jinja file to --template"
        ),
    ))
}

/// Returns the variables that name special tokens, such as `eos_token`, sorted by name.
pub(super) fn token_variables(
    config: &ChatConfig,
    terms: &TermList,
) -> Result<Vec<(String, String)>> {
    let of_role = |(role, term)| {
        ROLE_KEYS.iter().find(|&&(other, _)| other == role).map(|&(_, key)| (key.to_owned(), term))
    };
    let mut variables = Vec::from_iter(terms.special_terms().into_iter().filter_map(of_role));
    let path =
        folder(config).map(|folder| folder.join(CONFIG)).filter(|path| storage::is_file(path));
    let text = path.map(|path| read_text(&path, UTF_8)).transpose()?;
    let settings = text.and_then(|text| serde_json::from_str::<serde_json::Map<_, _>>(&text).ok());
    for (name, value) in settings.into_iter().flatten() {
        let has_role = ROLE_KEYS.iter().any(|&(_, key)| key == name);
        if let Some(token) = value.get("content").unwrap_or(&value).as_str()
            && name.ends_with("_token")
            && !has_role
        {
            variables.push((name, token.into()));
        }
    }
    variables.sort();
    Ok(variables)
}

/// Returns the folder with the model's other files.
fn folder(config: &ChatConfig) -> Option<&Path> {
    match &config.tokenizer {
        folder if storage::is_folder(folder) => Some(folder),
        file => model_folder(file),
    }
}

/// Reads a Jinja file, or the key `chat_template` of a JSON file. That key may list named templates.
fn read(path: &Path) -> Result<Option<(TemplateFile, Option<TemplateFile>)>> {
    let text = read_text(path, UTF_8)?;
    let source = |text: &str| TemplateFile { path: path.into(), text: text.into() };
    if path.extension().is_none_or(|extension| extension != "json") {
        return Ok(Some((source(&text), None)));
    }
    let settings: Value = serde_json::from_str(&text).map_err(|cause| {
        Error::input(path.display(), format!("the file is not JSON: {cause}. Download it again"))
    })?;
    let templates = &settings["chat_template"];
    let named = |name: &str| {
        let listed = templates.as_array().into_iter().flatten().find(|item| item["name"] == name);
        listed.map_or(&templates[name], |item| &item["template"]).as_str()
    };
    let default = templates.as_str().or(named("default"));
    Ok(default.map(|default| (source(default), named("tool_use").map(source))))
}
