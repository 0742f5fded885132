//! Detects which folders are splits and which are classes, from the file paths alone.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;

use crate::arrange::names::{hinted_split, is_partition};
use crate::arrange::split_rule::{BESIDE_SPLITS, split_flags};
use crate::error::{Error, Result};
use crate::input::{Root, RootKind};
use crate::options::{TRAIN, split_word, split_words};
use crate::util::{join_truncated, shell_quoted};

const NO_CLASS: &str = "not in a class folder";

/// The subfolders of one folder, each mapped to its own subfolders.
type FolderTree<'a> = BTreeMap<&'a str, BTreeSet<&'a str>>;

/// The folder structure of one root of a labelled corpus, such as `train/pos/1.txt`.
pub(super) struct ClassLayout<'a> {
    /// The path of each file in the root, without partition folders such as `lang=en`.
    paths: Vec<Cow<'a, str>>,
    /// The paths of the files that `--split` moved out of the root, also without partition folders.
    taken: Vec<Cow<'a, str>>,
    /// The classes of `--labels`.
    wanted_classes: Option<&'a HashSet<&'a str>>,
    /// The folder that holds the splits or the classes. Empty, or ends in `/`.
    top: String,
    /// The split folders in `top`: folder name -> (split, whether it has class folders).
    splits: BTreeMap<String, (&'static str, bool)>,
}

/// The split and the class that a file's path gives it.
pub(super) struct Placement {
    pub split: Option<&'static str>,
    pub class: Option<Arc<str>>,
    /// The reason to skip the file, if it is not a document.
    pub skip_reason: Option<&'static str>,
    /// The length of the part of the path below the folder that decided this placement.
    pub suffix_len: usize,
}

impl<'a> ClassLayout<'a> {
    pub fn detect(root: &'a Root, wanted_classes: Option<&'a HashSet<&'a str>>) -> Self {
        let mut layout = Self {
            paths: Vec::new(),
            taken: Vec::new(),
            wanted_classes,
            top: String::new(),
            splits: BTreeMap::new(),
        };
        let paths =
            root.paths().into_iter().chain(root.moved_out.iter().map(|(path, _)| &path[..]));
        layout.paths = paths.map(|path| layout.without_partitions(path)).collect();
        layout.top = layout.find_top(root.kind == RootKind::Archive);
        layout.splits = layout.splits_in(&layout.top);
        let data = format!("{}data/", layout.top);
        if layout.splits.is_empty()
            && !layout.is_wanted("data")
            && layout.splits_in(&data).len() > 1
        {
            (layout.splits, layout.top) = (layout.splits_in(&data), data);
        }
        layout.taken = layout.paths.split_off(root.files.len());
        layout
    }

    fn without_partitions(&self, path: &'a str) -> Cow<'a, str> {
        let Some((folders, name)) =
            path.rsplit_once('/').filter(|(folders, _)| folders.contains('='))
        else {
            return path.into();
        };
        let counts = |folder: &&str| {
            !is_partition(folder)
                || self.is_wanted(folder)
                || folder.rsplit('=').next().and_then(split_word).is_some()
        };
        Vec::from_iter(folders.split('/').filter(counts).chain([name])).join("/").into()
    }

    fn is_wanted(&self, folder: &str) -> bool {
        self.wanted_classes.is_some_and(|wanted| wanted.contains(folder))
    }

    /// Returns the split if `folder` is exactly a split name and is not a class of `--labels`.
    fn exact_split(&self, folder: &str) -> Option<&'static str> {
        split_word(folder).filter(|_| !self.is_wanted(folder))
    }

    /// Returns the two levels of folders below `prefix`, which is empty or ends in `/`.
    fn tree_below(&self, prefix: &str) -> FolderTree<'_> {
        let paths = self.paths.iter().filter_map(|path| path.strip_prefix(prefix));
        let mut level = FolderTree::new();
        for (folder, rest) in paths.filter_map(|path| path.split_once('/')) {
            level.entry(folder).or_default().extend(rest.split_once('/').map(|(inner, _)| inner));
        }
        level
    }

    /// Returns the path of the only folder below `prefix`, and whether it has subfolders. Returns
    /// `None` if there are several, or if the folder is named after a split or a class of
    /// `--labels`.
    fn lone_folder(&self, prefix: &str) -> Option<(String, bool)> {
        let level = self.tree_below(prefix);
        let (only, inner) = level.first_key_value().filter(|_| level.len() == 1)?;
        let is_named = self.is_wanted(only) || self.exact_split(only).is_some();
        (!is_named).then(|| (format!("{prefix}{only}/"), !inner.is_empty()))
    }

    /// Finds the folder that holds the splits or the classes, by descending through lone folders.
    /// An archive usually wraps its files in one folder, which is not a class.
    fn find_top(&self, is_archive: bool) -> String {
        let start = is_archive.then(|| self.lone_folder("")).flatten().unwrap_or_default().0;
        let mut top = start.clone();
        while let Some((folder, has_folders)) = self.lone_folder(&top) {
            if !has_folders {
                // The lone folder is a single class, whose documents may be nested.
                return start;
            }
            top = folder;
        }
        top
    }

    /// Returns the folders below `prefix` that are splits. A class may also be called `train` or
    /// `test`, but it is then one of several, and usually has no subfolders.
    fn splits_in(&self, prefix: &str) -> BTreeMap<String, (&'static str, bool)> {
        let level = self.tree_below(prefix);
        let named_by = |split_of: &dyn Fn(&str) -> Option<&'static str>| {
            let named = level.iter().filter(|(folder, _)| !self.is_wanted(folder));
            let named = named.filter_map(|(&folder, inner)| {
                Some((folder.to_owned(), (split_of(folder)?, !inner.is_empty())))
            });
            BTreeMap::from_iter(named)
        };
        // The name may only contain the split: `20news-bydate-train`, `20news-bydate-test`.
        let by_word = named_by(&|folder| split_words(folder).last());
        let words = BTreeSet::from_iter(by_word.values().map(|(split, _)| split));
        let has_train = by_word.values().any(|&hint| hint == (TRAIN, true));
        if has_train && words.len() > 1 && 2 * by_word.len() >= level.len() {
            return by_word;
        }
        let bare = named_by(&split_word);
        let have_classes = bare.values().any(|&(_, has_classes)| has_classes);
        let are_splits = have_classes && (bare.len() > 1 || level.len() <= 2) || level.len() == 1;
        if are_splits { bare } else { BTreeMap::new() }
    }

    /// Returns the split folder's split, if any, and the rest of the path: `train` and `pos/1.txt`
    /// for `train/pos/1.txt`. Returns `None` for a file outside `top` or outside all split folders.
    fn strip_split_folder<'p>(&self, path: &'p str) -> Option<(Option<&'static str>, &'p str)> {
        let path = path.strip_prefix(&self.top)?;
        if self.splits.is_empty() {
            return Some((None, path));
        }
        let (folder, rest) = path.split_once('/')?;
        self.splits.get(folder).map(|&(split, _)| (Some(split), rest))
    }

    /// Returns the class folder of the file at index `file`.
    pub fn class_of(&self, file: usize) -> Option<&str> {
        self.strip_split_folder(&self.paths[file])?.1.split_once('/').map(|(class, _)| class)
    }

    pub fn classes(&self) -> BTreeSet<&str> {
        (0..self.paths.len()).filter_map(|file| self.class_of(file)).collect()
    }

    /// Returns the identity and the class of each file that `--split` moved out of a class that
    /// still has files in `root`.
    pub fn taken_classes(&self, root: &Root) -> Vec<(u64, Arc<str>)> {
        let classes = if self.taken.is_empty() { BTreeSet::new() } else { self.classes() };
        let class = |(path, &(_, identity)): (&Cow<str>, _)| {
            let (class, _) = self.strip_split_folder(path)?.1.split_once('/')?;
            classes.contains(class).then(|| (identity, class.into()))
        };
        self.taken.iter().zip(&root.moved_out).filter_map(class).collect()
    }

    /// Whether the layout is `CLASS/SPLIT/document`, or `CLASS/SPLIT.txt`.
    fn has_splits_in_classes(&self) -> bool {
        let splits = (0..self.paths.len())
            .filter(|&file| self.class_of(file).is_some())
            .map(|file| self.inner_split(file));
        let splits =
            self.splits.is_empty().then(|| splits.collect::<Option<BTreeSet<_>>>()).flatten();
        splits.is_some_and(|splits| splits.contains(TRAIN) && splits.len() > 1)
    }

    /// Returns the split that the folder or file directly inside the file's class folder is named
    /// after.
    fn inner_split(&self, file: usize) -> Option<&'static str> {
        let (_, below_class) = self.strip_split_folder(&self.paths[file])?.1.split_once('/')?;
        split_word(below_class.split(['/', '.']).next()?)
    }

    /// Rejects an ambiguous layout, with a message that names the flags for each interpretation.
    pub fn check(&self, root: &Root) -> Result<()> {
        let level = self.tree_below(&self.top);
        let path = |folder: &str| root.argument_for(&format!("{}{folder}", self.top));
        if !self.splits.is_empty() {
            return self.check_beside_splits(root, &level, path);
        } else if self.wanted_classes.is_some() || self.has_splits_in_classes() {
            return Ok(());
        }
        let names = Vec::from_iter(level.keys().copied());
        let labels = format!("--labels {}", shell_quoted(&names.join(",")));
        let labels = if names.len() <= 100 { &labels } else { "--labels" };
        let words = BTreeSet::from_iter(names.iter().map(|name| split_words(name).next()));
        let is_split = |name: &&str| self.exact_split(name).is_some();
        let are_splits =
            names.iter().all(is_split) || words.contains(&Some(TRAIN)) && !words.contains(&None);
        let holds_classes = |name: &&&str| {
            is_split(name) && level[**name].iter().any(|inner| level.contains_key(inner))
        };
        let message = if names.len() > 1 && words.len() > 1 && are_splits {
            format!(
                "the split folders ({}) contain no class folders. Use `compile text` or, if those \
                 folders are the classes, add {labels}",
                join_truncated(&names)
            )
        } else if let Some(name) = names.iter().find(holds_classes) {
            let flag = shell_quoted(&format!("{}={}", name.to_ascii_lowercase(), path(name)));
            format!(
                "the folder {name} contains class folders, but is itself next to class folders. \
                 Add --split {flag} if it is a split, or {labels} if it is a class"
            )
        } else if let Some(hinted) = hinted_splits(&level) {
            let flags =
                split_flags(hinted.into_iter().map(|(split, folder)| (split, path(folder))));
            format!(
                "the folders could be splits or classes. Add {flags} if they are splits, or \
                 {labels} if they are classes"
            )
        } else if let Some((first, second, shared)) = with_same_folders(&level) {
            format!(
                "the folders {first} and {second} both contain {}, so either level could be the \
                 classes. If the inner folders are the classes, pass each outer folder as an \
                 input or with --split NAME=PATH. If the outer folders are, add {labels}",
                join_truncated(shared)
            )
        } else {
            return Ok(());
        };
        Err(Error::input(&root.display_name, message))
    }

    /// Rejects a folder of classes that lies beside splits of which none is `train`, because it may
    /// be the training data.
    fn check_beside_splits(
        &self,
        root: &Root,
        level: &FolderTree,
        path: impl Fn(&str) -> String,
    ) -> Result<()> {
        let classes = self.classes();
        let has_train = self.splits.values().any(|&(split, _)| split == TRAIN);
        let mut others =
            level.iter().filter(|(folder, _)| !has_train && !self.splits.contains_key(**folder));
        let Some((folder, _)) =
            others.find(|(_, inner)| inner.iter().any(|class| classes.contains(class)))
        else {
            return Ok(());
        };
        let flag = split_flags([(TRAIN, path(folder))]);
        let message = format!(
            "the folder {folder} contains class folders, but its name is not a split name. Assign \
             it to a split, as in {flag}"
        );
        Err(Error::input(&root.display_name, message))
    }

    /// Returns the split and the class of each file of `root`.
    pub fn placements(&self, root: &Root) -> Vec<Placement> {
        let has_classes = (0..self.paths.len()).any(|file| self.class_of(file).is_some());
        let by_split =
            HashSet::<_>::from_iter(self.splits.values().filter(|hint| hint.1).map(|hint| hint.0));
        let has_inner_splits = self.has_splits_in_classes();
        let mut previous: Option<Arc<str>> = None;
        let classify = |(at, path): (usize, &Cow<str>)| {
            let below_folder = |path: &str| path.split_once('/').map_or(0, |(_, rest)| rest.len());
            let is_given = root.files[at].listed.is_exact_path;
            let Some((split, rest)) = self.strip_split_folder(path) else {
                let suffix_len = below_folder(path.strip_prefix(&self.top).unwrap_or(path));
                let why = if suffix_len > 0 { BESIDE_SPLITS } else { NO_CLASS };
                return Placement {
                    split: None,
                    class: None,
                    skip_reason: (!is_given).then_some(why),
                    suffix_len,
                };
            };
            let class = rest.split_once('/').map(|(class, _)| class);
            if class.is_some() && previous.as_deref() != class {
                previous = class.map(Arc::from);
            }
            let needs_class =
                split.map_or(has_classes, |split| by_split.contains(split)) && !is_given;
            Placement {
                split: if has_inner_splits { self.inner_split(at) } else { split },
                class: class.and(previous.clone()),
                skip_reason: (needs_class && class.is_none()).then_some(NO_CLASS),
                suffix_len: below_folder(rest),
            }
        };
        self.paths.iter().enumerate().map(classify).collect()
    }
}

/// Returns the split of each folder, if all have subfolders and names that hint at splits, such as
/// `training` and `testing`.
fn hinted_splits<'a>(level: &'a FolderTree) -> Option<Vec<(&'static str, &'a str)>> {
    let hint = |(&folder, inner): (&&'a str, &BTreeSet<_>)| {
        Some((hinted_split(folder).filter(|_| !inner.is_empty())?.0, folder))
    };
    let hints: Vec<_> = level.iter().map(hint).collect::<Option<_>>()?;
    hints.iter().any(|hint| hint.0 != hints[0].0).then_some(hints)
}

/// Finds two folders that have the same two or more subfolders. Returns both names and the
/// subfolders.
fn with_same_folders<'a>(
    level: &'a FolderTree,
) -> Option<(&'a str, &'a str, &'a BTreeSet<&'a str>)> {
    let mut holders = BTreeMap::new();
    let mut nested = level.iter().filter(|(_, inner)| inner.len() > 1);
    nested.find_map(|(&second, inner)| Some((holders.insert(inner, second)?, second, inner)))
}
