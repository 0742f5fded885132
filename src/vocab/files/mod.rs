//! Vocabularies outside a build: what `--vocab` reads, and `shardc vocab` writes.

mod paddle;
mod save;
mod word_list;

use std::collections::HashMap;
use std::path::Path;

use shardc_reader::format::manifest::{self, VOCAB};
use shardc_reader::{Dataset, Shard};

use super::TermList;
use super::tree::{Listed, Paths};
use crate::input::{is_space, read_text};
use crate::options::Lender;
use crate::{Error, Options, Result};
pub use save::{VocabFormat, save_vocab};

/// Reads the dataset, word list or Paddle dictionary at `path`. `options` need not be resolved.
pub(crate) fn import(path: &Path, options: &Options) -> Result<(TermList, Lender)> {
    if path.is_dir() {
        return from_dataset(&Dataset::open(path)?);
    }
    if path.ends_with("tables/vocab.parquet") || path.ends_with(manifest::FILE_NAME) {
        let message = "it is part of a dataset. Give --vocab the dataset's folder";
        return Err(Error::input(path.display(), message));
    }
    let text = read_text(path, options)?;
    let file = Lines::new(path, &text)?;
    let list = match paddle::is_dictionary(&file) {
        true => paddle::read(&file, options)?,
        false => word_list::read(&file)?,
    };
    let has = |term| list.position(term).is_some();
    let unknown = Some(paddle::UNKNOWN).filter(|&term| has(term) && !has("<unk>"));
    let lender = Lender::File { has_counts: !list.lacks_counts, unknown };
    Ok((list, lender))
}

fn from_dataset(dataset: &Dataset) -> Result<(TermList, Lender)> {
    let vocab = checked_vocab(dataset)?;
    let (mut list, mut steps) = (TermList::default(), Listed::default());
    list.specials = dataset.manifest().tables[VOCAB].specials.clone();
    for id in vocab.ids() {
        list.push(vocab.term(id)?.as_bytes(), vocab.count(id)?);
        if vocab.has_tree() {
            steps.push(vocab.path(id)?, vocab.code(id)?);
        }
    }
    list.tree = vocab.has_tree().then_some(Paths::Listed(steps));
    let options = serde_json::from_value(dataset.manifest().options.clone()).map_err(|cause| {
        shardc_reader::Error::damaged(&dataset.path().join(manifest::FILE_NAME), cause)
    })?;
    Ok((list, Lender::Dataset(options)))
}

/// The vocabulary, with its checksums checked: in a copy, damage could no longer be told.
fn checked_vocab(dataset: &Dataset) -> Result<&shardc_reader::Vocab> {
    let vocab = dataset.vocab()?;
    let table = &dataset.manifest().tables[VOCAB];
    Shard::open(dataset.path(), &table.file, &table.columns)?.check(&table.file, &table.columns)?;
    Ok(vocab)
}

fn is_ascii_space(c: char) -> bool {
    u8::try_from(c).is_ok_and(is_space)
}

fn trim(text: &str) -> &str {
    text.trim_matches(is_ascii_space)
}

/// The lines of a file with an entry on each, without the white space around them.
struct Lines<'a> {
    path: &'a Path,
    lines: Vec<&'a str>,
}

impl<'a> Lines<'a> {
    fn new(path: &'a Path, text: &'a str) -> Result<Self> {
        let mut lines: Vec<_> = text.split('\n').map(trim).collect();
        lines.truncate(lines.iter().rposition(|line| !line.is_empty()).map_or(0, |last| last + 1));
        if lines.is_empty() {
            return Err(Error::input(path.display(), "it has no words. Check the --vocab"));
        }
        Ok(Self { path, lines })
    }

    /// Makes an entry of each line, whose number is its id.
    fn entries<T: AsRef<str>>(
        &self,
        parse: impl Fn(&'a str) -> Result<(T, u64), String>,
    ) -> Result<TermList> {
        let mut list = TermList::default();
        for (number, line) in self.lines.iter().enumerate() {
            if line.is_empty() {
                let cause = "the line is blank, so the ids after it are in doubt. Delete it, or put \
                             a word there to keep its id";
                return Err(self.fault(number, cause.into()));
            }
            let (term, count) = parse(line).map_err(|cause| self.fault(number, cause))?;
            list.push(term.as_ref().as_bytes(), count);
        }
        let mut first_lines = HashMap::with_capacity(list.len());
        for (number, (term, _)) in list.iter().enumerate() {
            if let Some(first) = first_lines.insert(term, number) {
                let (term, first) = (quoted(&String::from_utf8_lossy(term)), first + 1);
                let cause = format!("{term} is on line {first} too, and can have only one id");
                return Err(self.fault(number, cause + ". Rename one of them, or delete it"));
            }
        }
        Ok(list)
    }

    /// `number` counts from 0.
    fn fault(&self, number: usize, message: String) -> Error {
        Error::Input {
            file: self.path.display().to_string(),
            line: Some(number as u64 + 1),
            message,
        }
    }
}

/// Enough of a text to know it by.
pub(super) fn quoted(text: &str) -> String {
    match text.char_indices().nth(60) {
        Some((end, _)) => format!("{:?}...", &text[..end]),
        None => format!("{text:?}"),
    }
}
