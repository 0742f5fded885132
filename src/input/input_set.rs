//! Turns a listing into the final list of a build's inputs, each with its name, split and position.

use std::collections::HashMap;
use std::path::PathBuf;

use serde::Serialize;

use super::Input;
use super::filter::SkippedFiles;
use super::listing::{Argument, Listing, common_folder};
use crate::error::{Error, Result};
use crate::options::{InputConfig, TRAIN, split_order};

/// The files that a build reads, and those that it skips.
#[derive(Debug, Default)]
pub(crate) struct InputSet {
    /// The names of the splits, in the dataset's order.
    pub splits: Vec<String>,
    /// The files, ordered by split and then by argument.
    pub inputs: Vec<Input>,
    pub unreadable: Vec<UnreadableFile>,
    pub skipped_files: SkippedFiles,
    pub notes: Vec<String>,
    /// See [`Listing::datasets`].
    pub datasets: Vec<PathBuf>,
    /// See [`Listing::members`].
    pub members: Vec<Input>,
    /// See [`Listing::joins`].
    pub joins: Vec<(String, Listing)>,
}

/// A file that `--on-error skip` rejects, because it cannot be opened.
#[derive(Debug, Serialize)]
pub(crate) struct UnreadableFile {
    /// The index of the file's split.
    pub split: usize,
    pub name: String,
    pub reason: String,
}

impl Listing {
    /// Numbers the splits, including those of `--holdout`, and names each file relative to the
    /// deepest folder that holds every argument.
    pub fn finish(self, config: &InputConfig) -> Result<InputSet> {
        let splits = self.splits(config)?;
        let Self { arguments, roots, skipped_files, mut notes, datasets, members, joins } = self;
        let common = common_folder(roots.iter().filter_map(|root| root.base.as_deref())).to_owned();
        let mut inputs = Vec::new();
        for root in roots {
            let name = root.split.as_deref().unwrap_or(TRAIN);
            let split = splits.iter().take_while(|&other| other != name).count();
            inputs.extend(root.into_files_relative_to(&common).map(|file| Input { split, ..file }));
        }
        if !inputs.is_sorted_by_key(|input| (input.split, input.listed.position)) {
            inputs.sort_by_key(|input| (input.split, input.listed.position));
        }
        if arguments.len() > 1 {
            notes.extend(remove_overlaps(&mut inputs, &arguments));
        }
        let unreadable = take_unreadable(&mut inputs, config)?;
        Ok(InputSet { splits, inputs, unreadable, skipped_files, notes, datasets, members, joins })
    }

    fn splits(&self, config: &InputConfig) -> Result<Vec<String>> {
        let name = |split: &Option<String>| split.clone().unwrap_or_else(|| TRAIN.into());
        let mut splits = Vec::from_iter(self.roots.iter().map(|root| name(&root.split)));
        splits.sort();
        splits.dedup();
        splits.extend(config.holdout.iter().map(|(name, _)| name.clone()));
        splits.sort_by_key(|name| name.to_ascii_lowercase());
        if let Some([first, second]) =
            splits.windows(2).find(|two| two[0].eq_ignore_ascii_case(&two[1]))
        {
            let given = if *first == first.to_ascii_lowercase() { second } else { first };
            return Err(Error::corpus(format!(
                "the input already has a split {}, so --holdout or --split cannot add {given}. \
                 Remove that option, or choose another split name",
                first.to_ascii_lowercase()
            )));
        }
        splits.sort_by(|a, b| split_order(a).cmp(&split_order(b)));
        Ok(splits)
    }
}

/// Removes files that overlapping arguments list again, as in `corpus/ corpus/a.txt`. An argument
/// that is repeated exactly is read twice, and the returned note says so.
fn remove_overlaps(inputs: &mut Vec<Input>, arguments: &[Argument]) -> Option<String> {
    let mut first_arguments = HashMap::new();
    let mut note = None;
    let is_read = |input: &Input| {
        let current = input.listed.argument as usize;
        let first =
            *first_arguments.entry((input.split, input.name_with_member())).or_insert(current);
        let is_twice = first != current && arguments[first].text == arguments[current].text;
        if is_twice {
            note.get_or_insert_with(|| {
                format!("{} is given twice, so it is read twice", input.origin)
            });
        }
        // All pipes have the same name, so they are never duplicates.
        first == current
            || is_twice
            || input.origin.name.starts_with(super::listing::PIPE) && input.is_copy()
    };
    inputs.retain(is_read);
    note
}

fn take_unreadable(inputs: &mut Vec<Input>, config: &InputConfig) -> Result<Vec<UnreadableFile>> {
    let failed = Vec::from_iter(inputs.extract_if(.., |input| input.listed.error.is_some()));

    let rejected = failed.into_iter().filter_map(|Input { split, origin, listed, .. }| {
        let error = listed.error?;
        Some(if !config.skips_errors || !error.can_skip() {
            Err(error.to_error(origin, None))
        } else if inputs.is_empty() {
            Err(error.into_fatal().to_error(origin, None))
        } else {
            Ok(UnreadableFile { split, name: origin.name, reason: error.to_string() })
        })
    });
    rejected.collect()
}
