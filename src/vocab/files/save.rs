//! Writes a dataset's vocabulary for other tools.

use std::fs::{self, File, Permissions};
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use shardc_reader::{Dataset, Vocab};
use tempfile::NamedTempFile;

use super::{checked_vocab, paddle, quoted, word_list};
use crate::build::resolve;
use crate::error::IoContext;
use crate::options::SPECIALS;
use crate::tokenize::is_python2_space;
use crate::{Error, Result};

/// A form in which a vocabulary is saved. In each, line `i` (from 0) has id `i`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
#[non_exhaustive]
pub enum VocabFormat {
    /// One term a line. A term that a line cannot hold is escaped
    Text,
    /// The dictionary of Paddle's word2vec, with PATH_word_to_id_, and PATH_ptable and PATH_pcode
    /// if there is a tree. A term with white space is refused
    Paddle,
}

/// Writes the vocabulary of `dataset` to `path`, and returns what the user should know of it.
///
/// Files that exist are replaced, but only once all are written.
pub fn save_vocab(
    dataset: &Dataset,
    format: VocabFormat,
    path: impl AsRef<Path>,
) -> Result<Vec<String>> {
    let (vocab, path) = (checked_vocab(dataset)?, path.as_ref());
    let mut saver = Saver { dataset, vocab, written: Vec::new() };
    let note = match format {
        VocabFormat::Text => saver.text(path)?,
        VocabFormat::Paddle => saver.paddle(path)?,
    };
    for (file, path) in saver.written {
        file.persist(&path).cannot("write", &path)?;
    }
    Ok(note.into_iter().chain(roles_note(vocab)?).collect())
}

/// Neither format holds roles, so a special with a spelling of its own needs a flag to get it back.
fn roles_note(vocab: &Vocab) -> Result<Option<String>> {
    let mut flags = String::new();
    for (role, default) in SPECIALS {
        let term = vocab.special(role).map(|id| vocab.term(id)).transpose()?;
        if let Some(term) = term.filter(|&term| term != default) {
            flags += &format!(" --special {role}='{}'", term.replace('\'', "'\\''"));
        }
    }
    Ok((!flags.is_empty())
        .then(|| format!("the file holds no roles. With --vocab, also give{flags}")))
}

struct Saver<'a> {
    dataset: &'a Dataset,
    vocab: &'a Vocab,
    /// Each with its place.
    written: Vec<(NamedTempFile, PathBuf)>,
}

impl Saver<'_> {
    fn text(&mut self, path: &Path) -> Result<Option<String>> {
        let mut escaped = 0;
        self.file(path, |out, _, term| {
            escaped += usize::from(word_list::write(out, term)?);
            Ok(())
        })?;
        Ok((escaped > 0).then(|| {
            format!("{escaped} of the terms cannot stand on a line, and are written as escaped: \"JSON string\"")
        }))
    }

    fn paddle(&mut self, path: &Path) -> Result<Option<String>> {
        let vocab = self.vocab;
        for id in vocab.ids() {
            let term = vocab.term(id)?;
            if !paddle::can_hold(term) {
                let splits = term.contains(is_python2_space);
                let other = if splits { ", or compile with --tokenizer python2" } else { "" };
                let term = quoted(term);
                let message = format!(
                    "the term {term} (id {id}) would not be read back as it is. Use --format text{other}"
                );
                return Err(refuse(path, message));
            }
        }
        let depth = if vocab.has_tree() { vocab.depth()? } else { 0 };
        let [paths, codes] =
            [paddle::PATHS, paddle::CODES].map(|suffix| paddle::beside(path, suffix));
        if let Some(stale) = [&paths, &codes].into_iter().find(|p| !vocab.has_tree() && p.exists())
        {
            let message = "it would be taken for the tree of this vocabulary, which has none. Delete \
                           it, choose another -o, or compile with --tree";
            return Err(refuse(stale, message.into()));
        }
        if is_stream(path) {
            return Err(refuse(path, "this format is several files. Give -o a file's name".into()));
        }
        let other = io::Error::other;
        self.file(path, |out, id, term| {
            writeln!(out, "{term} {}", vocab.count(id).map_err(other)?)
        })?;
        self.file(&paddle::beside(path, paddle::IDS), |out, id, term| {
            writeln!(out, "{term} {id}")
        })?;
        if vocab.has_tree() {
            let width = depth.max(paddle::WIDTH);
            self.file(&paths, |out, id, term| {
                paddle::write_steps(out, term, vocab.path(id).map_err(other)?, width)
            })?;
            self.file(&codes, |out, id, term| {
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

    /// Writes a line for each id and its term.
    fn file(
        &mut self,
        given: &Path,
        mut line: impl FnMut(&mut dyn Write, i32, &str) -> io::Result<()>,
    ) -> Result<()> {
        let vocab = self.vocab;
        let mut write = |file: &File| -> Result<()> {
            let mut out = BufWriter::new(file);
            for id in vocab.ids() {
                line(&mut out, id, vocab.term(id)?).cannot("write", given)?;
            }
            out.flush().cannot("write", given)
        };
        if given.is_dir() {
            return Err(refuse(given, "it is a folder. Give -o a file's name".into()));
        } else if is_stream(given) {
            return write(&File::options().append(true).open(given).cannot("write", given)?);
        }
        let path = resolve(given).cannot("write", given)?;
        if path.starts_with(resolve(self.dataset.path()).cannot("read", self.dataset.path())?) {
            return Err(refuse(given, "it lies in the dataset. Choose another -o".into()));
        }
        let folder = path.parent().unwrap_or(&path);
        fs::create_dir_all(folder).cannot("create", folder)?;
        let mut builder = tempfile::Builder::new();
        builder.prefix(".shardc-").permissions(Permissions::from_mode(0o666));
        let file = builder.tempfile_in(folder).cannot("write", given)?;
        write(file.as_file())?;
        file.as_file().sync_all().cannot("write", given)?;
        self.written.push((file, path));
        Ok(())
    }
}

/// A pipe, a device or an open descriptor, which is written to and never replaced.
fn is_stream(path: &Path) -> bool {
    ["/dev/stdout", "/dev/stderr", "/dev/fd"].iter().any(|name| path.starts_with(name))
        || fs::metadata(path).is_ok_and(|place| !place.is_file() && !place.is_dir())
}

fn refuse(path: &Path, message: String) -> Error {
    Error::Output { path: path.into(), message }
}
