//! Reads and writes SyntaxNet's lexicon: a folder with a term-frequency map for each table, and
//! `tag-to-category`.

mod map;
mod write;

use std::path::{Path, PathBuf};

use shardc_reader::format::manifest::{self, VOCAB};

use crate::decode::read_text;
use crate::error::{Error, Result};
use crate::options::{Inherited, Lower, Normalizer, Options, Prunable};
use crate::storage;
use crate::util::{join_truncated, quote_excerpt};
use crate::vocab::imported::Imported;
use crate::vocab::term_list::Categories;
use crate::vocab::{CHAR, DEPREL, LOWER, TAG_SPECIALS, UPOS, XPOS};

pub(crate) use map::is_map;
pub(crate) use write::write;

const WORD_MAP: &str = "word-map";
/// Each table's name, with the name of its map file.
const MAPS: [(&str, &str); 6] = [
    (VOCAB, WORD_MAP),
    (LOWER, "lcword-map"),
    (XPOS, "tag-map"),
    (UPOS, "category-map"),
    (DEPREL, "label-map"),
    (CHAR, "char-map"),
];
const CATEGORIES: &str = "tag-to-category";

/// Returns the paths of the files that a `folder` of maps may have.
pub(super) fn files(folder: &Path) -> impl Iterator<Item = PathBuf> {
    MAPS.iter().map(|(_, file)| *file).chain([CATEGORIES]).map(|file| folder.join(file))
}

pub(super) fn is_folder(path: &Path) -> bool {
    let has = |file: &str| storage::stat_link(&path.join(file)).is_ok();
    MAPS.iter().any(|(_, file)| has(file)) && !has(manifest::FILE_NAME)
}

/// Reads a map as the table of words.
pub(super) fn read_words(path: &Path, text: &str, options: &Options) -> Result<Imported> {
    let mut notes = Vec::new();
    let words = map::read(path, text, options.pruning_limits(), &mut notes)?;
    if words.len() == 0 {
        let message = "no word of this map is left. Check --vocab and --min-count";
        return Err(Error::input(path.display(), message));
    }
    // Looks at the whole file, so that pruning does not change how the text is normalised.
    let has = |last| map::terms(text).any(|term| term.contains(|c| ('0'..=last).contains(&c)));
    let has_only_nines = has('9').then(|| !has('8'));
    let mut inherited = Inherited { prunable: Prunable::ByRankOrCount, ..Inherited::default() };
    inherited.options.normalize = (has_only_nines == Some(true)).then(|| vec![Normalizer::Digits]);
    Ok(Imported { notes, has_only_nines, ..Imported::from_words_as_is(words, inherited) })
}

/// Reads the maps in a folder. Only `word-map` and `lcword-map` are pruned.
pub(super) fn read_folder(folder: &Path, options: &Options) -> Result<Imported> {
    let path = folder.join(WORD_MAP);
    let words = read_text(&path, options.text_encoding()?)?;
    let mut imported = read_words(&path, &words, options)?;
    let mut lower = Lower::Ascii;
    for &(name, file) in &MAPS[1..] {
        let path = folder.join(file);
        if storage::stat_link(&path).is_err() {
            continue;
        }
        let limits = if name == LOWER { options.pruning_limits() } else { (1, usize::MAX) };
        let text = read_text(&path, options.text_encoding()?)?;
        let mut list = map::read(&path, &text, limits, &mut imported.notes)?;
        // SyntaxNet leaves non-ASCII capitals in lcword-map. A map that shardc wrote may have none.
        if name == LOWER && has_non_ascii_capitals(&words) && !has_non_ascii_capitals(&text) {
            lower = Lower::Unicode;
        }
        if [XPOS, UPOS, DEPREL].contains(&name) {
            list.add_specials(&TAG_SPECIALS.map(|(role, term)| (role, term.into())))?;
            list.push(b"", 0);
        }
        imported.tables.insert(name.into(), list);
    }
    let path = folder.join(CATEGORIES);
    if let Some(tags) = imported.tables.get_mut(XPOS).filter(|_| storage::stat_link(&path).is_ok())
    {
        let categories = read_categories(&path, &read_text(&path, options.text_encoding()?)?)?;
        let absent = tags.iter().filter(|&(tag, count)| count > 0 && !categories.contains_key(tag));
        let absent = join_truncated(absent.map(|(tag, _)| quote_excerpt(tag)));
        if !absent.is_empty() {
            let path = path.display();
            imported.notes.push(format!("{path} has no line for {absent}, which get no category"));
        }
        tags.categories = Some(categories);
    }
    if let Some(inherited) = &mut imported.inherited {
        inherited.options.lower = Some(lower);
    }
    Ok(imported)
}

fn has_non_ascii_capitals(text: &str) -> bool {
    text.contains(|c: char| !c.is_ascii() && c.to_lowercase().ne([c]))
}

/// Parses `tag-to-category`. If a tag has two lines, the last wins.
fn read_categories(path: &Path, text: &str) -> Result<Categories> {
    let lines = (1..).zip(text.lines());
    let lines = lines.filter(|(_, line)| !line.trim_matches(' ').is_empty());
    let entry = |(number, line): (u64, &str)| match line.split_once('\t') {
        Some((tag, category)) if !category.contains('\t') => {
            Ok((tag.as_bytes().into(), category.trim_end_matches(' ').into()))
        }
        _ => Err(Error::Input {
            file: path.display().to_string(),
            line: Some(number),
            message: format!(
                "{} is not a tag, a tab and a category. Correct the line",
                quote_excerpt(line)
            ),
        }),
    };
    lines.map(entry).collect()
}

/// Returns a note if `--normalize digits` (every digit becomes 9) was inferred from the map, or
/// does not match its words.
pub(crate) fn digits_note(
    has_only_nines: bool,
    given: &Options,
    resolved: &Options,
) -> Option<String> {
    let makes_nines = resolved.normalize.iter().flatten().any(|&step| step == Normalizer::Digits);
    let is_inherited = given.normalize.is_none() && given.preset.is_none();
    let note = match (has_only_nines, makes_nines) {
        (true, true) if is_inherited => {
            "every digit in the --vocab is a 9, so the text gets --normalize digits too. To \
             prevent that, add --normalize none"
        }
        (true, false) => {
            "every digit in the --vocab is a 9, so other numbers are unknown. Add digits to \
             --normalize"
        }
        (false, true) => {
            "the --vocab has words with the digits 0 to 8, which no normalized word can match. \
             Add --normalize none"
        }
        _ => return None,
    };
    Some(note.into())
}
