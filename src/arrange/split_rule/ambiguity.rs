//! Rejects layouts whose splits are ambiguous, with messages that suggest the flags to resolve
//! them.

use std::collections::{BTreeSet, HashSet};

use glob::Pattern;

use super::items::SplitItem;
use crate::arrange::names::{around_shard_number, hinted_split};
use crate::error::{Error, Result};
use crate::input::{Root, first_component};
use crate::options::{TRAIN, split_word, split_words};
use crate::util::repeat_flag;

/// The maximum number of paths that a message lists before it uses globs for numbered shards.
const MAX_PATHS: usize = 3;

/// Rejects `items`, which lie among splits but name no split or several. Succeeds if none is a
/// file.
pub(super) fn reject_unassigned(items: &[&SplitItem]) -> Result<()> {
    let Some(first) = items.iter().find_map(|item| item.path()) else { return Ok(()) };
    let flags = split_flags(items.iter().filter_map(|item| Some((TRAIN, item.path()?))));
    let folder = if items.iter().any(|item| item.is_given) {
        "If it is not data, remove it from the inputs, or pass the folder instead of its files. \
         If it is data"
    } else {
        "If it is not data, choose the other files with --include. If it is data"
    };
    let message = format!(
        "its name does not refer to exactly one split. {folder}, assign it to a split, as in \
         {flags}"
    );
    Err(Error::input(first, message))
}

/// Rejects a corpus in which a top-level name is only a split name, or whose names hint at splits.
/// `whole` is the input that holds all items, if there is one.
pub(super) fn check_top_level(items: &[SplitItem], whole: Option<&str>) -> Result<()> {
    let left = Vec::from_iter(items.iter().filter(|item| item.file.is_some()));
    // If `--split` moved a file out, the user has dealt with the splits, and the rest is `train`.
    let has_taken = left.len() < items.len();
    let mut named = hinted_items(&left);
    let is_new = |item: &&&SplitItem| named.is_empty() || hinted_split(item.name).is_none();
    let bare = left.iter().filter(is_new).filter_map(|&item| Some((item.exact_split()?, item)));
    named.extend(Vec::from_iter(bare.filter(|&(split, _)| split != TRAIN || !has_taken)));
    let apart = Vec::from_iter(named.iter().copied().filter(|&(split, _)| split != TRAIN));
    let Some(&(split, first)) = apart.first().or(named.first()) else { return Ok(()) };
    if left.iter().all(|item| item.first_split_word() == Some(split)) {
        return Ok(());
    }
    let mut remedies = vec![if apart.is_empty() {
        "Assign the other files to splits with --split NAME=PATH".into()
    } else {
        format!(
            "Add {} to keep those splits separate and read any other files into train",
            flags_for(&apart)
        )
    }];
    if whole.is_some() && named.len() < left.len() && apart.len() < named.len() {
        let globs = named.iter().map(|(_, item)| {
            shard_glob(item.name) + if item.tail.is_empty() { "" } else { "/**/*" }
        });
        let splits = apart
            .iter()
            .filter(|(split, item)| item.first_split_word() != Some(split) || !names_train(&named));
        let splits = flags_for(&Vec::from_iter(splits.copied()));
        let flags = format!("{} {splits}", include_flags(globs));
        remedies.push(format!(
            "add {} to read only the files that are named like splits",
            flags.trim_end()
        ));
    }
    let together = match whole {
        Some(whole) => split_flags([(TRAIN, whole.into())]),
        None => flags_for(&Vec::from_iter(named.iter().map(|&(_, item)| (TRAIN, item)))),
    };
    let message = format!(
        "this is named like a split, but it is unclear which splits the files next to it belong \
         to. {}, or read everything as one split with {together}",
        remedies.join(", or ")
    );
    Err(Error::input(first.path().unwrap_or_default(), message))
}

fn names_train(items: &[(&str, &SplitItem)]) -> bool {
    items.iter().any(|(_, item)| item.first_split_word() == Some(TRAIN))
}

/// Returns the items whose names hint at splits, if two names differ only in the hint
/// (`xTrain.csv`, `xTest.csv`) or if every name has a hint. The hints must include `train` and
/// another split.
fn hinted_items<'a>(items: &[&'a SplitItem<'a>]) -> Vec<(&'static str, &'a SplitItem<'a>)> {
    let has_train = |name: &str| {
        name.as_bytes().windows(TRAIN.len()).any(|part| part.eq_ignore_ascii_case(TRAIN.as_bytes()))
    };
    if !items.iter().any(|item| has_train(item.name)) {
        return Vec::new();
    }
    let hints =
        Vec::from_iter(items.iter().filter_map(|&item| Some((hinted_split(item.name)?, item))));
    let frames = |is_train: bool| {
        let matching = hints.iter().filter(|((split, _), _)| (*split == TRAIN) == is_train);
        HashSet::<_>::from_iter(matching.map(|((_, frame), _)| frame))
    };
    let of_train = frames(true);
    let of_others = frames(false);
    let all_hint = hints.len() == items.len() && !of_train.is_empty() && !of_others.is_empty();
    let is_paired = |frame: &String| of_train.contains(frame) && of_others.contains(frame);
    let has_pair = of_train.iter().any(|&frame| is_paired(frame));
    let is_meant = |((_, frame), item): &&((_, String), &SplitItem)| {
        all_hint || is_paired(frame) || has_pair && item.exact_split().is_some()
    };
    hints.iter().filter(is_meant).map(|&((split, _), item)| (split, item)).collect()
}

/// Rejects a root whose splits are below its top level, as in `en/train.csv`, `en/test.csv` and
/// `fr/train.csv`.
pub(super) fn check_nested(root: &Root, items: &[SplitItem], whole: Option<&str>) -> Result<()> {
    let unnamed = items.iter().filter(|item| split_words(item.name).next().is_none());
    let deep =
        Vec::from_iter(unnamed.filter_map(|item| Some((split_words(item.tail).next()?, item))));
    let splits = BTreeSet::from_iter(deep.iter().map(|&(split, _)| split));
    if 2 * deep.len() <= root.files.len() || splits.len() < 2 || !splits.contains(TRAIN) {
        return Ok(());
    }
    let globs = BTreeSet::from_iter(
        deep.iter().filter_map(|&(split, item)| Some((split, nested_glob(item)?))),
    );
    let mut apart = split_flags(
        globs.iter().map(|(split, (above, named))| (*split, format!("{above}{named}"))),
    );
    if deep.len() < root.files.len() {
        // An archive in a folder must match a glob too, not only its members.
        let archives = globs
            .iter()
            .filter_map(|(_, (above, _))| above.rsplit_once("::")?.0.rsplit('/').next());
        let archives = archives.filter(|name| name.starts_with('*')).map(String::from);
        let named = globs.iter().map(|(_, (_, named))| named.clone());
        apart += &format!(" {}", include_flags(named.chain(archives)));
    }
    let together = match whole {
        Some(whole) => split_flags([(TRAIN, whole.into())]),
        None => {
            split_flags(globs.iter().map(|(_, (above, named))| (TRAIN, format!("{above}{named}"))))
        }
    };
    let message = format!(
        "the folders or archives in this input each have their own splits. Pass just one of them, \
         or add {apart} to join their splits, or read everything as one split with {together}"
    );
    Err(Error::input(&root.display_name, message))
}

/// Returns a glob for the files whose paths are shaped like that of `item`, in two parts, divided
/// before the name with the split word: `d/*/` and `*-test.*` for `d/en/en-test.txt`.
fn nested_glob(item: &SplitItem) -> Option<(String, String)> {
    let mut above = Pattern::escape(item.path()?.strip_suffix(item.name)?);
    let path = format!("{}{}", item.name, item.tail);
    let mut path = &path[..];
    loop {
        let (name, rest) = first_component(path);
        if split_words(name).next().is_some() {
            return Some((above, glob_like(name) + rest.map_or("", |_| "/**/*")));
        }
        above += &match name.rsplit_once('.').filter(|_| path[name.len()..].starts_with("::")) {
            Some((_, ending)) => format!("*.{}::", Pattern::escape(ending)),
            None => "*/".into(),
        };
        path = rest?;
    }
}

/// Returns a glob for names that have the split word in the same place as `name`: `*-test.*` for
/// `en-test.txt`.
fn glob_like(name: &str) -> String {
    let mut start = 0;
    for word in name.split(|c: char| !c.is_alphabetic()) {
        let after = name[start + word.len()..].chars().next();
        if split_word(word).is_some() {
            let escaped = |c: char| Pattern::escape(&c.to_string());
            let before = name[..start].chars().next_back().map(|c| format!("*{}", escaped(c)));
            let after = after.map(|c| format!("{}*", escaped(c)));
            return format!("{}{word}{}", before.unwrap_or_default(), after.unwrap_or_default());
        }
        start += word.len() + after.map_or(0, char::len_utf8);
    }
    Pattern::escape(name)
}

/// Returns `test-*` for `test-00000-of-00004.parquet`, and a literal glob for a name that is not a
/// shard's.
fn shard_glob(name: &str) -> String {
    let parts = around_shard_number(name);
    parts.map_or_else(|| Pattern::escape(name), |(prefix, _)| Pattern::escape(prefix) + "-*")
}

/// Returns the `--split` flags that assign each item the split paired with it.
fn flags_for(items: &[(&'static str, &SplitItem)]) -> String {
    let paths = BTreeSet::from_iter(
        items.iter().filter_map(|(split, item)| Some((*split, item.path()?, item.name))),
    );
    let is_many = paths.len() > MAX_PATHS;
    split_flags(paths.into_iter().map(|(split, path, name)| match path.strip_suffix(name) {
        Some(folder) if is_many && name.contains("-of-") => {
            (split, Pattern::escape(folder) + &shard_glob(name))
        }
        _ => (split, path),
    }))
}

pub(crate) fn split_flags(paths: impl IntoIterator<Item = (&'static str, String)>) -> String {
    repeat_flag("--split", paths.into_iter().map(|(split, path)| format!("{split}={path}")))
}

fn include_flags(globs: impl Iterator<Item = String>) -> String {
    repeat_flag("--include", globs)
}
