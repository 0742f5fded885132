//! Reads and writes the dictionary of Paddle's word2vec: `dict`, and beside it `dict_ptable`,
//! `dict_pcode` and `dict_word_to_id_`.

use std::collections::HashMap;
use std::fmt::Display;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use super::lines::Lines;
use crate::decode::read_text;
use crate::error::{Error, Result};
use crate::formats::is_ascii_space;
use crate::options::Options;
use crate::storage;
use crate::tokenize::is_python2_space;
use crate::util::{quote_excerpt, shell_quoted};
use crate::vocab::term_list::TermList;
use crate::vocab::tree::{ListedPaths, TreePaths};

pub(super) const PATHS: &str = "_ptable";
pub(super) const CODES: &str = "_pcode";
pub(super) const IDS: &str = "_word_to_id_";
/// Paddle pads every path and code to this length.
pub(super) const WIDTH: usize = 40;

/// A program for `awk` that turns lines of a word and its id into a word list. An id without a word
/// gets a placeholder.
const WORDS_BY_ID: &str = r#"{w[$2+0]=$1; if ($2+0>n) n=$2+0} END {for (i=0; i<=n; i++) print (i in w) ? w[i] : "<unused" i ">"}"#;

pub(super) fn with_suffix(dict: &Path, suffix: &str) -> PathBuf {
    let mut path = dict.as_os_str().to_owned();
    path.push(suffix);
    path.into()
}

fn fields(line: &str) -> impl Iterator<Item = &str> {
    line.split(is_ascii_space).filter(|field| !field.is_empty())
}

/// Parses a line's word and count. Paddle ignores any further fields.
pub(super) fn parse_entry(line: &str) -> Option<(&str, u64)> {
    let mut fields = fields(line);
    let word = fields.next()?;
    let count = fields.next()?.parse::<i64>().ok()?;
    Some((word, count.try_into().ok()?))
}

/// Returns whether at least half of the lines are a word and a count. Half is enough so that a
/// corrupt dictionary is rejected, not read as a word list.
pub(super) fn is_dictionary(file: &Lines) -> bool {
    let lines = || file.lines.iter().filter(|line| !line.is_empty());
    2 * lines().filter(|line| parse_entry(line).is_some()).count() >= lines().count()
}

/// Returns whether Paddle's reader would read `term` back unchanged.
pub(super) fn can_hold(term: &str) -> bool {
    !term.is_empty() && !term.starts_with('\u{feff}') && !term.contains(is_python2_space)
}

pub(super) fn read(dict: &Lines, options: &Options) -> Result<TermList> {
    let mut list = dict.entries(|line| {
        parse_entry(line).ok_or_else(|| {
            format!(
                "{} is not a word and its count, as the other lines of this dictionary are. \
                 Correct the line",
                quote_excerpt(line)
            )
        })
    })?;
    reject_lookalikes(dict.path, &list)?;
    let [paths, codes] = [PATHS, CODES].map(|suffix| with_suffix(dict.path, suffix));
    match [&paths, &codes].map(|path| storage::stat_link(path).is_ok()) {
        [false, false] => {}
        [true, true] => list.tree = Some(read_tree(dict, &list, [&paths, &codes], options)?),
        [has_paths, _] => {
            let (there, missing) = if has_paths { (paths, codes) } else { (codes, paths) };
            let message = format!(
                "this file is missing, and the tree in {} is incomplete without it. Restore this \
                 file, or move the other one away",
                there.display()
            );
            return Err(Error::input(missing.display(), message));
        }
    }
    Ok(list)
}

/// Rejects a file of words with their ids, paths or codes. It would parse as a dictionary, and give
/// the wrong ids.
fn reject_lookalikes(path: &Path, list: &TermList) -> Result<()> {
    let mut numbers: Vec<u64> = list.iter().map(|(_, count)| count).collect();
    let is_ranked = numbers.is_sorted_by(|a, b| a >= b);
    let rises = numbers.is_sorted_by(|a, b| a < b);
    numbers.sort_unstable();
    let are_consecutive = numbers.windows(2).all(|pair| pair[0] + 1 == pair[1]);
    // A few counts may rise, or be consecutive, by chance.
    let has_few_gaps = list.len() >= 8 && numbers[list.len() - 1] < 2 * list.len() as u64;
    let are_ids =
        !is_ranked && (are_consecutive && (numbers[0] <= 1 || rises) || rises && has_few_gaps);
    let is_named = |suffix| path.to_string_lossy().ends_with(suffix);
    let message = if is_named(PATHS) || is_named(CODES) {
        "the numbers in this file are steps of a tree, not counts. Set --vocab to the dictionary \
         itself"
            .into()
    } else if is_named(IDS) || are_ids {
        format!(
            "the numbers in this file are ids, not counts. Set --vocab to a file with one word \
             per line, in the order of the ids. This command writes one: awk '{WORDS_BY_ID}' {} > \
             words-by-id.txt",
            shell_quoted(&path.to_string_lossy())
        )
    } else {
        return Ok(());
    };
    Err(Error::input(path.display(), message))
}

/// Reads the path and code files, and joins them to the dictionary by word: each may have its own
/// order.
fn read_tree(
    dict: &Lines,
    list: &TermList,
    files: [&Path; 2],
    options: &Options,
) -> Result<TreePaths> {
    let ids: HashMap<&[u8], usize> = list.iter().map(|(term, _)| term).zip(0..).collect();
    let texts = [
        read_text(files[0], options.text_encoding()?)?,
        read_text(files[1], options.text_encoding()?)?,
    ];
    let paths = Lines::new(files[0], &texts[0])?;
    let codes = Lines::new(files[1], &texts[1])?;
    let mut steps = ListedPaths::default();
    let lines = lines_by_id(dict, &ids, &paths)?.into_iter().zip(lines_by_id(dict, &ids, &codes)?);
    for (path_line, code_line) in lines {
        let path = parse_steps(&paths, path_line, i32::MAX, "a node's number")?;
        let code = parse_steps(&codes, code_line, 1, "0 or 1")?;
        if path.len() != code.len() {
            let message = format!(
                "the code has {} steps, and the path on line {} of {} has {}. Use files that were \
                 written together",
                code.len(),
                path_line + 1,
                paths.path.display(),
                path.len()
            );
            return Err(codes.error(code_line, message));
        }
        steps.push(&path, &code.iter().map(|&branch| branch as i8).collect::<Vec<_>>());
    }
    Ok(TreePaths::Listed(steps))
}

/// Returns the index of each id's line in `file`.
fn lines_by_id(dict: &Lines, ids: &HashMap<&[u8], usize>, file: &Lines) -> Result<Vec<usize>> {
    const REMEDY: &str = "Use files that were written together";
    let mut lines = vec![None; ids.len()];
    for (number, line) in file.lines.iter().enumerate() {
        let Some(word) = fields(line).next() else { continue };
        let cause = match ids.get(word.as_bytes()).map(|&id| lines[id].replace(number)) {
            Some(None) => continue,
            Some(Some(first)) => format!("is on line {} too", first + 1),
            None => format!("is not in {}", dict.path.display()),
        };
        return Err(file.error(number, format!("{} {cause}. {REMEDY}", quote_excerpt(word))));
    }
    let missing = |id: usize| {
        let word = quote_excerpt(fields(dict.lines[id]).next().unwrap_or_default());
        dict.error(id, format!("{word} has no line in {}. {REMEDY}", file.path.display()))
    };
    lines.iter().enumerate().map(|(id, line)| line.ok_or_else(|| missing(id))).collect()
}

/// Parses the numbers after a line's word, without the `-1` padding.
fn parse_steps(file: &Lines, line: usize, greatest: i32, expected: &str) -> Result<Vec<i32>> {
    let mut fields: Vec<_> = fields(file.lines[line]).skip(1).collect();
    fields.truncate(fields.iter().rposition(|&field| field != "-1").map_or(0, |last| last + 1));
    let number = |(step, field): (usize, &&str)| {
        field.parse().ok().filter(|number| (0..=greatest).contains(number)).ok_or_else(|| {
            let step = step + 1;
            let field = quote_excerpt(field);
            let message =
                format!("step {step} is {field}, not {expected}; -1 may only pad the end");
            file.error(line, message + ". Correct the line, or write the files again")
        })
    };
    fields.iter().enumerate().map(number).collect()
}

/// Writes a line of `_ptable` or `_pcode`.
pub(super) fn write_steps(
    out: &mut dyn Write,
    word: &str,
    steps: &[impl Display],
    width: usize,
) -> io::Result<()> {
    write!(out, "{word}")?;
    for i in 0..width {
        let step: &dyn Display = steps.get(i).map_or(&-1, |step| step);
        write!(out, "{}{step}", if i == 0 { '\t' } else { ' ' })?;
    }
    writeln!(out)
}
