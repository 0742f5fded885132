//! Imports the vocabulary of a tokenizer.json.

use std::path::{Path, PathBuf};

use shardc_reader::format::manifest::VOCAB;

use super::tokenizer_config;
use crate::decode::{decode_text, read_one};
use crate::error::{Error, Result};
use crate::options::{Inherited, Options};
use crate::storage;
use crate::tokenize::SubwordTokenizer;
use crate::vocab::imported::Imported;
use crate::vocab::term_list::TermList;

const FILE_NAME: &str = "tokenizer.json";

/// Returns the paths of the tokenizer.json in a model's folder and in a dataset's.
fn candidates(folder: &Path) -> [PathBuf; 2] {
    [folder.join(FILE_NAME), folder.join("tables").join(FILE_NAME)]
}

/// Returns every path that [`read`] may look at, other than `path` itself.
pub(super) fn files(path: &Path) -> impl Iterator<Item = PathBuf> {
    let beside = model_folder(path).unwrap_or(path);
    candidates(path).into_iter().chain(tokenizer_config::files(beside))
}

/// Returns the folder with the model's other files, if `file` is named tokenizer.json.
pub(crate) fn model_folder(file: &Path) -> Option<&Path> {
    file.parent().filter(|_| file.ends_with(FILE_NAME))
}

/// Imports the tokenizer at `path`, which is a tokenizer.json or a folder that has one.
pub(super) fn read(path: &Path, options: &Options) -> Result<Imported> {
    let within = candidates(path);
    let path = within.iter().find(|file| storage::is_file(file)).map_or(path, |file| file);
    let fail = |cause: &str| {
        let message = format!(
            "{cause}. Set --tokenizer to a model's folder or its {FILE_NAME}, or to hf://ORG/NAME for \
             a model on the Hugging Face Hub"
        );
        Error::input(path.display(), message)
    };
    if storage::is_folder(path) {
        return Err(fail("this folder has no tokenizer"));
    } else if !storage::exists(path) && !path.to_string_lossy().contains("::") {
        return Err(fail("there is no such file"));
    }
    let (origin, bytes) = read_one(path, None, |file| file.read_all())?;
    // The dataset stores the file's exact bytes, if `tokenizers` can read them as they are.
    let json = match str::from_utf8(&bytes) {
        Ok(json) if json.starts_with('{') => json.into(),
        _ => decode_text(&origin, &bytes, options.text_encoding()?)?,
    };
    let unusable =
        |cause: String| fail(&format!("this file is not a tokenizer that shardc can run: {cause}"));
    let subwords =
        SubwordTokenizer::new(json, options.parse_specials == Some(true)).map_err(unusable)?;
    let mut roles = subwords.roles.clone();
    if let Some(folder) = model_folder(path) {
        tokenizer_config::apply(folder, &subwords, options, &mut roles)?;
    }
    let mut words = TermList::default().with_specials(roles);
    subwords.terms().map_err(unusable)?.for_each(|term| words.push(term.as_bytes(), 0));
    (words.lacks_counts, words.tokenizer) = (true, Some(subwords.into()));
    Ok(Imported::from_words_as_is(words, Inherited { has_roles: true, ..Inherited::default() }))
}

/// Refuses a `--vocab` that was not made by the tokenizer at `path`.
pub(super) fn check_same(provided: &Imported, path: &Path, options: &Options) -> Result<()> {
    let json = |all: &Imported| Some(all.tables.get(VOCAB)?.tokenizer.as_ref()?.json.clone());
    if json(provided) == json(&read(path, options)?) {
        Ok(())
    } else {
        Err(Error::usage(
            "the --tokenizer file differs from the tokenizer of the --vocab or of the input \
             dataset. Use only one of them",
        ))
    }
}
