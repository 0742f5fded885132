//! `--split NAME=PATH` takes all of `PATH`, and takes it out of any other input that holds it.

use std::collections::HashMap;

use crate::input::{Input, Listing};
use crate::options::TRAIN;
use crate::{Error, Result};

/// Of two `--split` inputs that hold one file, the one with fewer files gets it.
pub(super) fn take_out(listing: &mut Listing) -> Result<()> {
    let Listing { arguments, roots, .. } = listing;
    if arguments.len() < 2 || arguments.iter().all(|argument| argument.split.is_none()) {
        return Ok(());
    }
    let argument_of = |file: &Input| file.listed.argument as usize;
    let mut sizes = vec![0_usize; arguments.len()];
    roots.iter().flat_map(|root| &root.files).for_each(|file| sizes[argument_of(file)] += 1);

    let mut owners = HashMap::new();
    for file in roots.iter().flat_map(|root| &root.files) {
        let own = argument_of(file);
        let Some(split) = &arguments[own].split else { continue };
        let owner = owners.entry(file.listed.identity).or_insert(own);
        let other = arguments[*owner].split.as_deref().unwrap_or(TRAIN);
        if sizes[own] < sizes[*owner] {
            *owner = own;
        } else if sizes[own] == sizes[*owner] && split != other {
            let message =
                format!("--split gives this file to both {other} and {split}. Give it to one");
            return Err(Error::input(&file.origin, message));
        }
    }

    // For each argument, whether the split that it is meant for gets any of its files.
    let mut serves_its_split = vec![false; arguments.len()];
    for root in roots.iter_mut() {
        for file in std::mem::take(&mut root.files) {
            let own = &arguments[argument_of(&file)].split;
            let owner =
                owners.get(&file.listed.identity).map_or(own, |&owner| &arguments[owner].split);
            let meant = root.split.as_deref().unwrap_or(TRAIN);
            serves_its_split[argument_of(&file)] |= owner == own || owner.as_deref() == Some(meant);
            if owner == own {
                root.files.push(file);
            } else {
                root.taken.push(root.path_of(&file).into());
            }
        }
    }
    roots.retain(|root| !root.files.is_empty());
    let has_train = arguments.iter().any(|argument| argument.split.as_deref() == Some(TRAIN));
    let mut emptied = arguments.iter().zip(serves_its_split).filter(|(_, serves)| !serves);
    match emptied.find(|(argument, _)| argument.split.is_some() || !has_train) {
        None => Ok(()),
        Some((argument, _)) => Err(Error::input(
            &argument.text,
            format!(
                "--split takes all of it for other splits, which leaves nothing of it for {}. Leave this \
                 input out, or move a share of its rows with --holdout",
                argument.split.as_deref().unwrap_or(TRAIN)
            ),
        )),
    }
}
