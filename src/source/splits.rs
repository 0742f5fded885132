//! The splits that files and folders are named after.

use crate::input::Listing;
use crate::options::TRAIN;

const SPLITS: [&str; 6] = [TRAIN, "test", "valid", "validation", "val", "dev"];

/// The split that a folder, or a part of a file's name, is named after.
pub(super) fn split_named(name: &str) -> Option<&'static str> {
    SPLITS.into_iter().find(|split| split.eq_ignore_ascii_case(name))
}

/// Files for training and for testing, by their names or folders, may all go to `train`.
pub(super) fn doubt(listing: &Listing) -> Option<String> {
    let roots = listing.roots.iter().filter(|root| root.split == TRAIN);
    let files = roots.flat_map(|root| root.files.iter().map(move |file| (root, file)));
    let mut named =
        files.filter(|(_, file)| file.origin.class.is_none()).filter_map(|(root, file)| {
            let folders = root.path_of(file).rsplit('/').skip(1);
            let parts = file.origin.file_name().split(['-', '_', '.']);
            Some((&file.origin, parts.chain(folders).find_map(split_named)?))
        });
    named.clone().find(|&(_, split)| split == TRAIN)?;
    let (file, split) = named.find(|&(_, split)| split != TRAIN)?;
    Some(format!("{file} goes to the split train. To keep it apart, write --split {split}={file}"))
}
