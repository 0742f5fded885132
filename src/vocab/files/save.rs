//! Writes a dataset's vocabulary for other tools.

use std::io::{self, Write};
use std::path::Path;

use shardc_reader::format::manifest::VOCAB;
use shardc_reader::{Dataset, Vocab};

use super::dataset::checked_table;
use super::saver::Saver;
use super::{paddle, syntaxnet, word_list};
use crate::error::{Error, Result};
use crate::options::SPECIALS;
use crate::storage;
use crate::storage::bucket::Watch;
use crate::storage::paths::refuse_unknown_url;
use crate::storage::query::without_query;
use crate::tokenize::is_python2_space;
use crate::util::{quote_excerpt, shell_quoted};

/// A file format for a vocabulary. Each format lists the entries in the order of their ids.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
#[non_exhaustive]
pub enum VocabFormat {
    /// One term per line. A term that cannot be written on a line is escaped
    Text,
    /// The dictionary of Paddle's word2vec: PATH, PATH_word_to_id_ and, if there is a tree,
    /// PATH_ptable and PATH_pcode
    Paddle,
    /// A folder of SyntaxNet's term-frequency maps, one for each table
    Syntaxnet,
}

/// Writes the vocabulary of `dataset` to `path`, and returns notes for the user.
///
/// Existing files are replaced, but only after all new files are written. They keep their
/// permissions.
///
/// ```
/// # std::env::set_current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/stored/1"))?;
/// # let folder = tempfile::tempdir()?;
/// # let path = folder.path().join("words.txt");
/// let data = shardc::reader::Dataset::open("text")?;
/// shardc::save_vocab(&data, shardc::VocabFormat::Text, &path)?;
/// assert!(std::fs::read_to_string(path)?.starts_with("the\n"));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn save_vocab(
    dataset: &Dataset,
    format: VocabFormat,
    path: impl AsRef<Path>,
) -> Result<Vec<String>> {
    save(dataset, format, path.as_ref(), true)
}

/// Does what [`save_vocab`] does, but fails on an existing file unless `may_replace` is set.
pub fn save(
    dataset: &Dataset,
    format: VocabFormat,
    path: &Path,
    may_replace: bool,
) -> Result<Vec<String>> {
    let vocab = checked_table(dataset, VOCAB)?;
    let path = &without_query(path)?;
    refuse_unknown_url(path)?;
    let watch = Watch::start();
    let mut saver = Saver::new(dataset, may_replace);
    let mut words = WordFileWriter { saver: &mut saver, vocab };
    let note = match format {
        VocabFormat::Text => words.write_text(path)?,
        VocabFormat::Paddle => words.write_paddle(path)?,
        VocabFormat::Syntaxnet => syntaxnet::write(&mut saver, vocab, path)?,
    };
    watch.check()?;
    saver.finish()?;
    let reuse_note = match dataset.manifest().tokenizer() {
        Some(_) => Some(
            "the file lists the tokens, but cannot replace the tokenizer. To give new text \
             the same ids, pass the dataset itself as --vocab"
                .into(),
        ),
        None => roles_note(vocab)?,
    };
    Ok(note.into_iter().chain(reuse_note).collect())
}

/// Returns a note with the `--special` flags that restore the roles of non-default specials, as no
/// format stores roles.
fn roles_note(vocab: &Vocab) -> Result<Option<String>> {
    let mut flags = String::new();
    for (role, default) in SPECIALS {
        let term = vocab.special(role).map(|id| vocab.term(id)).transpose()?;
        if let Some(term) = term.filter(|&term| term != default) {
            flags += &format!(" --special {role}={}", shell_quoted(term));
        }
    }
    Ok((!flags.is_empty()).then(|| {
        format!(
            "the file does not record which terms are special tokens. When you pass \
             it to --vocab, also add{flags}"
        )
    }))
}

/// Writes files with a line for each word.
struct WordFileWriter<'a, 'b> {
    saver: &'a mut Saver<'b>,
    vocab: &'a Vocab,
}

impl WordFileWriter<'_, '_> {
    fn write_text(&mut self, path: &Path) -> Result<Option<String>> {
        let mut escaped = 0;
        self.write_file(path, |out, _, term| {
            escaped += usize::from(word_list::write(out, term)?);
            Ok(())
        })?;
        Ok((escaped > 0).then(|| {
            format!(
                "{escaped} of the terms cannot be written as a plain line, and are written as \
                 escaped: \"JSON string\""
            )
        }))
    }

    fn write_paddle(&mut self, path: &Path) -> Result<Option<String>> {
        let vocab = self.vocab;
        for id in vocab.ids() {
            let term = vocab.term(id)?;
            if !paddle::can_hold(term) {
                let splits = term.contains(is_python2_space);
                let other = if splits { ", or compile with --tokenizer python2" } else { "" };
                let term = quote_excerpt(term);
                let message = format!(
                    "the term {term} (id {id}) could not be read back from this format. Use \
                     --format text{other}"
                );
                return Err(Error::output(path, message));
            }
        }
        let depth = if vocab.has_tree() { vocab.depth()? } else { 0 };
        let [paths, codes] =
            [paddle::PATHS, paddle::CODES].map(|suffix| paddle::with_suffix(path, suffix));
        if let Some(stale) =
            [&paths, &codes].into_iter().find(|p| !vocab.has_tree() && storage::exists(p))
        {
            let message = "this file would be read as the tree of the new dictionary, which has \
                 no tree. Delete it, choose another -o, or compile with --tree";
            return Err(Error::output(stale, message));
        }
        if storage::is_stream(path) {
            return Err(Error::output(
                path,
                "this format consists of several files. Set -o to a file name",
            ));
        }
        let other = io::Error::other;
        self.write_file(path, |out, id, term| {
            writeln!(out, "{term} {}", vocab.count(id).map_err(other)?)
        })?;
        self.write_file(&paddle::with_suffix(path, paddle::IDS), |out, id, term| {
            writeln!(out, "{term} {id}")
        })?;
        if vocab.has_tree() {
            let width = depth.max(paddle::WIDTH);
            self.write_file(&paths, |out, id, term| {
                paddle::write_steps(out, term, vocab.path(id).map_err(other)?, width)
            })?;
            self.write_file(&codes, |out, id, term| {
                paddle::write_steps(out, term, vocab.code(id).map_err(other)?, width)
            })?;
        }
        Ok((depth > paddle::WIDTH).then(|| {
            format!(
                "the tree is {depth} deep, so its lines have {depth} steps where Paddle expects {}",
                paddle::WIDTH
            )
        }))
    }

    /// Writes a file by calling `line` with each id and its term.
    fn write_file(
        &mut self,
        given: &Path,
        mut line: impl FnMut(&mut dyn Write, i32, &str) -> io::Result<()>,
    ) -> Result<()> {
        let vocab = self.vocab;
        self.saver.write_file(given, |out| {
            vocab.ids().try_for_each(|id| line(out, id, vocab.term(id).map_err(io::Error::other)?))
        })
    }
}
