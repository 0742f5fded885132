//! Imports and exports vocabulary files: what `--vocab`, `--embeddings` and `--tokenizer` read, and
//! what `shardc vocab` writes.

mod dataset;
mod embeddings;
mod lines;
mod paddle;
pub(crate) mod save;
mod saver;
mod syntaxnet;
mod tokenizer;
mod tokenizer_config;
mod word_list;

use std::path::{Path, PathBuf};

use shardc_reader::format::manifest::{self, VOCAB};

use super::imported::Imported;
use crate::decode::read_text;
use crate::error::{Error, Result};
use crate::input::discover::split_member;
use crate::options::{Inherited, Options};
use crate::progress::ProgressTracker;
use crate::storage;
use lines::Lines;

pub use save::{VocabFormat, save, save_vocab};
pub(crate) use syntaxnet::digits_note;
pub(crate) use tokenizer::model_folder;
pub(crate) use tokenizer_config::ROLE_KEYS;

/// Returns every path that [`import`] may look at, whether or not it exists.
pub(crate) fn import_paths(options: &Options) -> Vec<PathBuf> {
    let named = [options.vocab.as_deref(), options.embeddings.as_deref(), options.tokenizer_file()];
    let mut files = Vec::from_iter(named.iter().flatten().map(|path| split_member(path).0.into()));
    files.extend(options.tokenizer_file().into_iter().flat_map(tokenizer::files));
    if let Some(path) = &options.vocab {
        files
            .extend([paddle::PATHS, paddle::CODES].map(|suffix| paddle::with_suffix(path, suffix)));
        files.extend(syntaxnet::files(path).chain([path.join(manifest::FILE_NAME)]));
    }
    files
}

/// Imports the tables that `options` name; the options need not be resolved. Without `--vocab`,
/// inherits the tables of `input`, the dataset whose shards are the input, if any. Vectors are
/// spilled to the folder `scratch`.
pub(crate) fn import(
    options: &Options,
    input: Option<&Path>,
    scratch: &Path,
    progress: &ProgressTracker,
) -> Result<Imported> {
    let provided = match (input, &options.vocab) {
        (Some(path), None) => dataset::read(path, options, scratch)?,
        _ => import_named(options, scratch, progress)?,
    };
    match options.tokenizer_file() {
        Some(path) if provided.tables.contains_key(VOCAB) => {
            tokenizer::check_same(&provided, path, options).map(|()| provided)
        }
        Some(path) => {
            let mut from_tokenizer = tokenizer::read(path, options)?;
            from_tokenizer.tables.extend(provided.tables);
            Ok(Imported { columns: provided.columns, ..from_tokenizer })
        }
        None => Ok(provided),
    }
}

/// Imports the file or folder of `--vocab` or `--embeddings`, and detects its format.
fn import_named(options: &Options, scratch: &Path, progress: &ProgressTracker) -> Result<Imported> {
    let path = match (&options.vocab, &options.embeddings) {
        (Some(path), _) => path,
        (_, Some(path)) => return embeddings::read(path, options, scratch, progress),
        _ => return Ok(Imported::default()),
    };
    if syntaxnet::is_folder(path) {
        return syntaxnet::read_folder(path, options);
    } else if storage::is_folder(path) {
        let imported = dataset::read(path, options, scratch)?;
        let message =
            "this dataset has no vocabulary. Set --vocab to a dataset that was compiled from text";
        return if imported.tables.contains_key(VOCAB) {
            Ok(imported)
        } else {
            Err(Error::input(path.display(), message))
        };
    } else if path.ends_with("tables/vocab.parquet") || path.ends_with(manifest::FILE_NAME) {
        let message = "this is part of a dataset. Set --vocab to the dataset's folder";
        return Err(Error::input(path.display(), message));
    }
    let text = read_text(path, options.text_encoding()?)?;
    let is_json = || serde_json::from_str::<serde::de::IgnoredAny>(&text).is_ok();
    if text.trim_start().starts_with(['{', '[']) && text.contains('"') && is_json() {
        let message = if text.contains("\"added_tokens\"") {
            "this file is a tokenizer. Pass it to --tokenizer"
        } else {
            "this file is JSON, not a list of words. Set --vocab to a file with one word per \
             line, in the order of the ids. For a model's vocab.json, pass the model's \
             tokenizer.json to --tokenizer instead"
        };
        return Err(Error::input(path.display(), message));
    }
    if syntaxnet::is_map(path, &text) {
        return syntaxnet::read_words(path, &text, options);
    }
    let file = Lines::new(path, &text)?;
    let is_paddle = paddle::is_dictionary(&file);
    let words = if is_paddle { paddle::read(&file, options)? } else { word_list::read(&file)? };
    Ok(Imported { is_paddle, ..Imported::from_words(words, Inherited::default()) })
}
