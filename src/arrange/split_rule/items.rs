//! Finds, for each file, the name in its path that split detection looks at.

use std::collections::BTreeSet;
use std::path::Path;

use crate::arrange::names::common_folder_len;
use crate::input::{Input, Listing, Root, RootKind, first_component, without_compression};
use crate::options::{TRAIN, split_word, split_words};

const DATA: &str = "data/";

/// One file, as split detection sees it.
#[derive(Clone, Copy, Default)]
pub(super) struct SplitItem<'a> {
    /// The top-level name: that of the file, or of a folder or an archive that holds it.
    pub name: &'a str,
    /// The file's path after `name`, such as `/pos/1.txt`.
    pub tail: &'a str,
    /// The file, or `None` for a placeholder that stands for data which already has a split.
    pub file: Option<&'a Input>,
    /// Whether the user gave the path of the file or folder called `name`.
    pub is_given: bool,
    /// Whether `name` is inside a folder or an archive that is an input.
    pub is_inside_input: bool,
    /// Whether the file lies beside a `data/` folder that has the splits. Its own name is then
    /// ignored.
    is_beside_data: bool,
}

impl SplitItem<'_> {
    /// Returns the first split word in `name`.
    pub fn first_split_word(&self) -> Option<&'static str> {
        split_words(self.name).next().filter(|_| !self.is_beside_data)
    }

    /// Returns the split if `name` is only a split name: `test` for `Test.txt` and for
    /// `test-00000-of-00001.parquet`.
    pub fn exact_split(&self) -> Option<&'static str> {
        let name = without_compression(self.name);
        let stem = name.rsplit_once('.').map_or(name, |(stem, _)| stem);
        let is_shard =
            |rest: &str| rest.starts_with(|c: char| c.is_ascii_digit()) && rest.contains("-of-");
        split_word(
            stem.split_once('-').filter(|(_, rest)| is_shard(rest)).map_or(stem, |(stem, _)| stem),
        )
    }

    /// Returns the path of the file or folder called `name`, as the user would give it.
    pub fn path(&self) -> Option<String> {
        let path = self.file?.origin.argument();
        Some(path.strip_suffix(self.tail).unwrap_or(&path).into())
    }
}

/// Returns an item for each file of `root`, followed by a placeholder for each file that `--split`
/// moved out of it.
pub(super) fn of_root(root: &Root) -> Vec<SplitItem<'_>> {
    let mut paths = root.paths();
    paths.extend(root.moved_out.iter().map(|(path, _)| &path[..]));
    let top = common_folder_len(&paths);
    let in_data = paths.iter().filter_map(|path| path[top..].strip_prefix(DATA));
    let words =
        BTreeSet::from_iter(in_data.filter_map(|path| split_words(first_component(path).0).next()));
    let data_has_splits = words.contains(TRAIN) && words.len() > 1;

    let mut items = Vec::with_capacity(paths.len());
    for (at, path) in paths.into_iter().enumerate() {
        let is_in_data = path[top..].starts_with(DATA);
        let file = root.files.get(at);
        let path = path[top..].trim_start_matches(DATA);
        let name = first_component(path).0;
        let is_given = file.is_some_and(|file| file.listed.is_exact_path);
        let mut item = SplitItem {
            name,
            tail: &path[name.len()..],
            file,
            is_given,
            is_inside_input: root.is_container(),
            is_beside_data: data_has_splits && !is_in_data && !is_given,
        };
        // A file that the user gave uses its own name, unless it is in a folder such as `test/`.
        let given_name = file.filter(|_| is_given).map_or("", |file| file.origin.file_name());
        if item.exact_split().is_none() && split_words(given_name).next().is_some() {
            (item.name, item.tail) = (given_name, "");
        }
        items.push(item);
    }
    items
}

/// Returns the items of all inputs, as if they were one folder, and the number of items of each
/// root. After the roots' items come placeholders for the inputs whose splits are already detected.
pub(super) fn of_inputs(listing: &Listing) -> (Vec<SplitItem<'_>>, Vec<usize>) {
    let mut roots_of = vec![0; listing.arguments.len()];
    listing.roots.iter().for_each(|root| roots_of[root.files[0].listed.argument as usize] += 1);
    let mut items = Vec::new();
    let mut lengths = Vec::new();
    let mut with_splits = Vec::new();
    for root in &listing.roots {
        let argument = listing.argument_of(&root.files[0]);
        let before = items.len();
        let placeholder = |name| SplitItem { name, ..SplitItem::default() };
        match root.split.as_deref() {
            None => {
                let is_whole = roots_of[root.files[0].listed.argument as usize] == 1;
                items.extend(as_input(root, is_whole && !argument.is_glob));
            }
            Some(_) if argument.split.is_some() => {}
            // Anything else that the glob matches is then a sibling of the splits.
            Some(split) if argument.is_glob => {
                with_splits.extend(root.files.iter().map(|_| placeholder(split)))
            }
            Some(_) => with_splits.push(placeholder(TRAIN)),
        }
        lengths.push(items.len() - before);
    }
    items.extend(with_splits);
    (items, lengths)
}

/// Returns the items of a root that is one of several inputs. A folder uses its own name or, if
/// that names no split, the split word that all names in it share.
fn as_input(root: &Root, is_given: bool) -> Vec<SplitItem<'_>> {
    let given_name = root
        .display_name
        .rsplit("::")
        .next()
        .and_then(|last| Path::new(last).file_name()?.to_str());
    let given_name = given_name.filter(|_| root.is_container()).unwrap_or_default();
    let mut inner = of_root(root);
    let shares_word = inner.iter().all(|item| {
        item.first_split_word().is_some() && item.first_split_word() == inner[0].first_split_word()
    });
    let goes_by_content =
        root.kind == RootKind::Files || shares_word && split_words(given_name).next().is_none();
    if goes_by_content && !root.has_class_folders {
        inner.iter_mut().for_each(|item| item.is_given |= is_given && root.is_container());
        return inner;
    }
    let items = root.files.iter().map(|file| {
        let tail = file.origin.display_name.strip_prefix(root.display_name.trim_end_matches('/'));
        SplitItem {
            name: given_name,
            tail: tail.unwrap_or_default(),
            file: Some(file),
            is_given,
            ..SplitItem::default()
        }
    });
    items.collect()
}
