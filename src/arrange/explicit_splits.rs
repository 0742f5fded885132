//! Applies `--split NAME=PATH`, which claims every file of `PATH` and removes it from any other
//! input that includes it.

use std::collections::{HashMap, HashSet};

use crate::error::{Error, Result};
use crate::input::{Input, Listing};
use crate::options::TRAIN;

/// Removes the files that a `--split` claims from the roots of other splits. If two `--split`
/// inputs include the same file, the one with fewer files gets it.
pub(super) fn assign(listing: &mut Listing) -> Result<()> {
    let Listing { arguments, roots, .. } = listing;
    if arguments.len() < 2 || arguments.iter().all(|argument| argument.split.is_none()) {
        return Ok(());
    }
    let argument_of = |file: &Input| file.listed.argument as usize;
    let mut sizes = vec![0_usize; arguments.len()];
    roots.iter().flat_map(|root| &root.files).for_each(|file| sizes[argument_of(file)] += 1);

    let mut owners = HashMap::new();
    for file in roots.iter().flat_map(|root| &root.files) {
        let file_argument = argument_of(file);
        let Some(split) = &arguments[file_argument].split else { continue };
        let owner = owners.entry(file.listed.file_id).or_insert(file_argument);
        let other = arguments[*owner].split.as_deref().unwrap_or(TRAIN);
        if sizes[file_argument] < sizes[*owner] {
            *owner = file_argument;
        } else if sizes[file_argument] == sizes[*owner] && split != other {
            let message = format!(
                "--split assigns this file to both {other} and {split}. Assign it to one split"
            );
            return Err(Error::input(&file.origin, message));
        }
    }

    for root in roots.iter_mut() {
        for file in std::mem::take(&mut root.files) {
            let file_argument = &arguments[argument_of(&file)].split;
            if owners
                .get(&file.listed.file_id)
                .is_none_or(|&owner| arguments[owner].split == *file_argument)
            {
                root.files.push(file)
            } else {
                root.moved_out.push((root.path_of(&file).into(), file.listed.file_id))
            }
        }
    }
    roots.retain(|root| !root.files.is_empty());

    let split_of = |argument: usize| arguments[argument].split.as_deref().unwrap_or(TRAIN);
    let left =
        HashSet::<_>::from_iter(roots.iter().map(|root| split_of(argument_of(&root.files[0]))));
    // An input may end up empty if `--split` divided it among several splits.
    let is_satisfied = |argument: usize| {
        left.contains(split_of(argument)) || arguments[argument].split.is_none() && left.len() > 1
    };
    let Some(emptied) = (0..arguments.len()).find(|&argument| !is_satisfied(argument)) else {
        return Ok(());
    };
    let message = format!(
        "--split moves all of this input to other splits, which leaves nothing for {}. Remove \
         this input, or move a share of its rows with --holdout",
        split_of(emptied)
    );
    Err(Error::input(&arguments[emptied].text, message))
}
