//! Detects the splits that files and folders are named after.
//!
//! The rule looks at the top-level names of an input, after descending through lone folders and
//! `data/`. If those name `train` and another split, they are the splits, and a few other files may
//! be skipped. Otherwise everything goes to `train`, but a name such as `test.txt` is rejected as
//! ambiguous.

mod ambiguity;
mod items;

use std::collections::{BTreeMap, BTreeSet, HashSet};

use super::names::{extension, holds_records, is_documentation};
use crate::error::Result;
use crate::input::{Convention, Listing, Root};
use crate::options::{InputConfig, TRAIN, split_words};
use items::SplitItem;

pub(crate) use ambiguity::split_flags;

pub(super) const BESIDE_SPLITS: &str = "not part of a split; to read it, add --split NAME=PATH";
/// GLUE's tasks keep their sources in this folder.
const GLUE_SOURCES: &str = "original";

/// The split of each item, or `None` for an item that is skipped.
type Assignment = Vec<Option<&'static str>>;

/// Assigns splits to the roots that have none, and rejects ambiguous layouts.
pub(super) fn assign(
    convention: Convention,
    listing: &mut Listing,
    config: &InputConfig,
) -> Result<()> {
    let detector = SplitDetector { convention, config };
    let positional =
        listing.roots.iter().filter(|root| listing.argument_of(&root.files[0]).split.is_none());
    let is_alone = positional.count() == 1;
    let mut assignments = Vec::new();
    for root in &listing.roots {
        let looks_inside = needs_split(root) && (is_alone || root.is_container());
        assignments.push(if looks_inside { detector.detect(&items::of_root(root))? } else { None });
    }
    apply(listing, assignments);
    if !is_alone {
        assign_among_inputs(&detector, listing)?;
    }
    for root in listing.roots.iter().filter(|root| needs_split(root)) {
        let argument = listing.argument_of(&root.files[0]);
        let is_one_glob = argument.is_glob && root.display_name == argument.text;
        let whole = (root.is_container() || is_one_glob).then(|| root.argument());
        let items = items::of_root(root);
        ambiguity::check_top_level(&items, whole.as_deref())?;
        ambiguity::check_nested(root, &items, whole.as_deref())?;
    }
    Ok(())
}

/// Applies the rule to several inputs, as if they were in one folder.
fn assign_among_inputs(detector: &SplitDetector, listing: &mut Listing) -> Result<()> {
    let (mut items, lengths) = items::of_inputs(listing);
    let Some(plan) = detector.detect(&items)? else {
        // For example `repository/*`, where `data/` has the splits and a README lies beside it.
        let is_readme =
            |item: &&SplitItem| item.is_given && item.file.is_some_and(is_documentation);
        let readmes =
            Vec::from_iter(items.iter().filter(is_readme).filter(|item| item.tail.is_empty()));
        if items.iter().any(|item| item.file.is_none()) {
            ambiguity::reject_unassigned(&readmes)?;
        }
        // Ignore a `test.txt` in a folder that a glob matched: it is deep inside a corpus.
        items.retain(|item| item.is_given || !item.is_inside_input);
        return ambiguity::check_top_level(&items, None);
    };
    let mut plan = plan.into_iter();
    let assignments = lengths
        .into_iter()
        .map(|length| (length > 0).then(|| plan.by_ref().take(length).collect()));
    apply(listing, assignments.collect());
    Ok(())
}

/// Whether the split of `root` is still to be detected. Class folders have their own rule.
fn needs_split(root: &Root) -> bool {
    root.split.is_none() && !root.has_class_folders
}

/// Divides each root that has an assignment among its splits.
fn apply(listing: &mut Listing, assignments: Vec<Option<Assignment>>) {
    for (mut root, plan) in std::mem::take(&mut listing.roots).into_iter().zip(assignments) {
        let Some(plan) = plan else {
            listing.roots.push(root);
            continue;
        };
        if root.is_container() && plan.iter().all(Option::is_none) {
            listing.skipped_files.add(&root.display_name, BESIDE_SPLITS);
            continue;
        }
        let siblings =
            items::of_root(&root).into_iter().zip(&plan).filter(|(_, split)| split.is_none());
        for path in BTreeSet::from_iter(siblings.filter_map(|(item, _)| item.path())) {
            listing.skipped_files.add(path, BESIDE_SPLITS);
        }
        let mut splits = BTreeMap::<_, Vec<_>>::new();
        for (file, split) in std::mem::take(&mut root.files).into_iter().zip(plan) {
            if let Some(split) = split {
                splits.entry(split).or_default().push(file);
            }
        }
        for (split, files) in splits {
            listing.roots.push(root.subset(Some(split.into()), files));
        }
    }
}

struct SplitDetector<'a> {
    convention: Convention,
    config: &'a InputConfig,
}

impl SplitDetector<'_> {
    /// Returns the split of each item, or `None` if the items are one corpus without splits.
    fn detect(&self, items: &[SplitItem]) -> Result<Option<Assignment>> {
        let (named, others): (Vec<&SplitItem>, Vec<_>) =
            items.iter().partition(|item| item.first_split_word().is_some());
        let words = distinguishing_words(named.iter().map(|item| item.name).collect());
        let has_train = words.values().flatten().any(|&word| word == TRAIN);
        let is_one_split = HashSet::<_>::from_iter(words.values()).len() < 2;
        if !has_train || is_one_split || self.count_siblings(&named, &others) > named.len() {
            return Ok(None);
        }
        let with_two_words = named.iter().filter(|item| words[item.name].len() > 1);
        let unplaced = with_two_words.chain(others.iter().filter(|item| item.is_given));
        ambiguity::reject_unassigned(&Vec::from_iter(unplaced.copied()))?;
        Ok(Some(
            items.iter().map(|item| item.first_split_word().map(|_| words[item.name][0])).collect(),
        ))
    }

    /// Counts the files that are not named after a split. If the splits are files of records, files
    /// of other types count only once per top-level name, and for lattices not at all, because they
    /// are the archives that the indexes point into.
    fn count_siblings(&self, named: &[&SplitItem], others: &[&SplitItem]) -> usize {
        let files = || named.iter().filter_map(|item| item.file);
        let are_records = files().all(|file| holds_records(self.convention, file, self.config));
        let extensions = HashSet::<_>::from_iter(files().map(extension));
        let counts_alone = |item: &&&SplitItem| {
            let is_alike = || item.file.is_some_and(|file| extensions.contains(&extension(file)));
            item.name != GLUE_SOURCES && (!are_records || is_alike())
        };
        let (alone, in_groups): (Vec<_>, Vec<_>) = others.iter().partition(counts_alone);
        let groups = in_groups
            .iter()
            .filter(|_| !self.convention.has_keys())
            .map(|item: &&&SplitItem| item.name);
        alone.len() + HashSet::<_>::from_iter(groups).len()
    }
}

/// Returns the split words of each name, without those that all names share: `test` does not
/// distinguish `test_set_train.csv` from `test_set_dev.csv`.
fn distinguishing_words(names: BTreeSet<&str>) -> BTreeMap<&str, Vec<&'static str>> {
    let all_words = |name| BTreeSet::from_iter(split_words(name));
    let common =
        names.iter().map(|name| all_words(name)).reduce(|a, b| &a & &b).unwrap_or_default();
    let distinguishing = |name| {
        let distinctive = &all_words(name) - &common;
        (name, Vec::from_iter(if distinctive.is_empty() { all_words(name) } else { distinctive }))
    };
    names.into_iter().map(distinguishing).collect()
}
