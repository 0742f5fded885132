//! Writes a dataset's tables as SyntaxNet's lexicon builder would.

use std::collections::BTreeMap;
use std::path::Path;

use shardc_reader::Vocab;
use shardc_reader::format::manifest::VOCAB;

use super::{CATEGORIES, MAPS};
use crate::error::{Error, Result};
use crate::storage;
use crate::util::quote_excerpt;
use crate::vocab::files::dataset::checked_table;
use crate::vocab::files::saver::Saver;
use crate::vocab::{CHAR, XPOS};

/// Writes a file for each table that the dataset has. Returns a note on the options that the files
/// cannot record.
pub(crate) fn write(saver: &mut Saver, vocab: &Vocab, folder: &Path) -> Result<Option<String>> {
    if storage::exists(folder) && !storage::is_folder(folder) {
        return Err(Error::output(
            folder,
            "this format is a folder of files. Set -o to a folder name",
        ));
    }
    let dataset = saver.dataset;
    let mut files = Vec::new();
    // The caller has verified the vocabulary, which may hold gigabytes of vectors.
    let mut tables = BTreeMap::from([(VOCAB, vocab)]);
    for &(name, _) in &MAPS[1..] {
        if dataset.table_names().any(|other| other == name) {
            tables.insert(name, checked_table(dataset, name)?);
        }
    }
    for (name, file) in MAPS.into_iter().chain([(XPOS, CATEGORIES)]) {
        let path = folder.join(file);
        if let Some(table) = tables.get(name) {
            let text = if file == CATEGORIES {
                format_categories(table)?
            } else {
                format_map(name, table, &path)?
            };
            files.push((path, text));
        } else if storage::exists(&path) {
            let message = "this file would be read as one of the new maps, but the dataset has no \
                 such table. Delete it, or choose another -o";
            return Err(Error::output(&path, message));
        }
    }
    files.iter().try_for_each(|(path, text)| {
        saver.write_file(path, |out| out.write_all(text.as_bytes()))
    })?;
    Ok(options_note(&dataset.manifest().options))
}

/// Returns a note with the flags that are needed to import the maps again. An import assumes
/// SyntaxNet's settings, apart from what it infers from digits and capitals.
fn options_note(options: &serde_json::Value) -> Option<String> {
    let steps = options["normalize"].as_array().into_iter().flatten().filter_map(|s| s.as_str());
    let steps = steps.collect::<Vec<_>>().join(",");
    let mut flags = String::new();
    if !["", "digits"].contains(&&steps[..]) {
        flags += &format!(" --normalize {steps}");
    }
    if options["lower"] == "unicode" {
        flags += " --lower unicode";
    }
    (!flags.is_empty()).then(|| {
        format!(
            "the maps do not record how their words were normalized. When you pass them to \
             --vocab, also add{flags}"
        )
    })
}

/// Counts the entries before the specials and the empty tag that end a table. A map has neither.
fn count_terms(table: &Vocab) -> Result<i32> {
    let mut end = table.len() as i32;
    while end > 0 && (table.is_special(end - 1) || table.term(end - 1)?.is_empty()) {
        end -= 1;
    }
    Ok(end)
}

fn format_map(name: &str, table: &Vocab, path: &Path) -> Result<String> {
    let mut terms = count_terms(table)?;
    // The characters that only the column of spellings has are in no map either.
    while name == CHAR && terms > 0 && table.count(terms - 1)? == 0 {
        terms -= 1;
    }
    let mut text = format!("{terms}\n");
    let mut previous = u64::MAX;
    for id in 0..terms {
        let term = table.term(id)?;
        let count = table.count(id)?;
        let cause = if term.is_empty() || term.contains(['\n', '\r', '\0']) {
            "cannot be written on one line"
        } else if count == 0 || count > previous {
            "has a count of 0, or a higher count than the previous id, which a map does not allow"
        } else {
            text += &format!("{term} {count}\n");
            previous = count;
            continue;
        };
        let term = quote_excerpt(term);
        return Err(Error::output(
            path,
            format!("the term {term} (id {id}) {cause}. Use --format text"),
        ));
    }
    Ok(text)
}

/// Formats `tag-to-category`. The empty tag gets a line too, if it was seen.
fn format_categories(tags: &Vocab) -> Result<String> {
    let mut lines = Vec::new();
    for id in tags.ids().filter(|&id| !tags.is_special(id)) {
        let tag = tags.term(id)?;
        let category = tags.category(id)?.unwrap_or_default();
        if tags.count(id)? > 0 || !category.is_empty() {
            lines.push((tag, category));
        }
    }
    lines.sort_unstable();
    Ok(lines.iter().map(|(tag, category)| format!("{tag}\t{category}\n")).collect())
}
