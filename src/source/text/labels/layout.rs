//! Tells which folders are splits and which are classes, from the paths of the files alone.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;

use super::doubts;
use crate::input::{Input, Listing, Root};
use crate::options::TRAIN;
use crate::printing::{listed, quoted};
use crate::source::splits::split_named;
use crate::{Error, Options, Result};

/// Gives each file its split and its class, and leaves out those that are no documents.
pub(in crate::source::text) fn arrange(mut listing: Listing, options: &Options) -> Result<Listing> {
    let roots = std::mem::take(&mut listing.roots);
    let shown = listed(roots.iter().map(|root| &root.shown));
    let wanted = options.labels.as_ref().map(|all| all.iter().map(String::as_str).collect());
    let mut arranger = Arranger { listing, wanted, classes: BTreeSet::new(), emptied: Vec::new() };
    let mut by_field = false;
    for root in roots {
        if has_class_field(&root, options) {
            by_field = true;
            arranger.listing.roots.extend(by_split(root));
            continue;
        }
        arranger.listing.notes.extend(doubts::about_fields(&root, options));
        arranger.root(root)?;
    }
    let Arranger { mut listing, classes, emptied, .. } = arranger;
    if let Some(label) =
        options.labels.iter().flatten().find(|&label| !by_field && !classes.contains(label))
    {
        let found = match classes.is_empty() {
            true => "There is no class folder".into(),
            false => format!("The classes are {}", listed(classes.iter().map(quoted))),
        };
        let message = format!(
            "the class {} of --labels has no folder here that is not hidden, or no document in it. \
             {found}. Check --labels and --include. If the classes lie deeper, give their folders \
             with --split NAME=PATH",
            quoted(label)
        );
        return Err(Error::input(shown, message));
    }
    for (shown, split, is_whole) in emptied {
        let message =
            format!("it gives the split {split} no document, as no folder there is in --labels");
        if is_whole {
            return Err(Error::input(shown, format!("{message}. Check their spelling")));
        }
        listing.notes.push(format!("{shown}: {message}"));
    }
    Ok(listing)
}

/// Whether the classes of its records are in a field: a flag says so, or all its files have fields and
/// no folders tell them apart, but for those of splits.
fn has_class_field(root: &Root, options: &Options) -> bool {
    let folders = |file| {
        let folder = root.path_of(file).rsplit_once('/').map_or("", |(folder, _)| folder);
        Vec::from_iter(
            folder.split('/').filter(|name| !name.is_empty() && split_named(name).is_none()),
        )
    };
    let may_have_fields = |file: &Input| {
        file.has_fields(options) || root.is_file() && file.origin.named_format().is_none()
    };
    options.label_field.is_some()
        || root
            .files
            .iter()
            .all(|file| may_have_fields(file) && folders(file) == folders(&root.files[0]))
}

/// A file below a folder that is named after a split goes to that split, unless `--split` names one.
fn by_split(mut root: Root) -> Vec<Root> {
    let mut splits: BTreeMap<&str, Vec<_>> = BTreeMap::new();
    for file in std::mem::take(&mut root.files) {
        let named = root.path_of(&file).rsplit('/').skip(1).find_map(split_named);
        splits
            .entry(named.filter(|_| root.split == TRAIN).unwrap_or(&root.split))
            .or_default()
            .push(file);
    }
    splits.into_iter().map(|(split, files)| root.part(split.into(), files)).collect()
}

struct Arranger<'a> {
    /// With the roots that are done.
    listing: Listing,
    /// The classes of `--labels`.
    wanted: Option<HashSet<&'a str>>,
    /// All that were seen, wanted or not.
    classes: BTreeSet<String>,
    /// Each argument and split that `--labels` leaves no document, and whether that is all of the argument.
    emptied: Vec<(String, String, bool)>,
}

/// For each folder that holds classes or documents: its split, and whether it has classes.
type Parts<'a> = BTreeMap<String, (&'a str, bool)>;

/// The folders in one folder, and for each whether it has folders itself.
type Level<'a> = BTreeMap<&'a str, bool>;

/// The level below `prefix`, which is empty or ends in `/`.
fn level<'a>(root: &'a Root, prefix: &str) -> Level<'a> {
    let paths = root.files.iter().filter_map(|file| root.path_of(file).strip_prefix(prefix));
    let mut level = Level::new();
    for (folder, rest) in paths.filter_map(|path| path.split_once('/')) {
        *level.entry(folder).or_default() |= rest.contains('/');
    }
    level
}

impl Arranger<'_> {
    fn is_wanted(&self, folder: &str) -> bool {
        self.wanted.as_ref().is_some_and(|wanted| wanted.contains(folder))
    }

    fn split_name(&self, folder: &str) -> Option<&'static str> {
        split_named(folder).filter(|_| !self.is_wanted(folder))
    }

    /// The only folder below `prefix`, unless its name says what it is; and whether it has folders.
    fn wrapper(&self, root: &Root, prefix: &str) -> Option<(String, bool)> {
        let level = level(root, prefix);
        let (only, &has_folders) = level.first_key_value().filter(|_| level.len() == 1)?;
        let is_named = self.is_wanted(only) || self.split_name(only).is_some();
        (!is_named).then(|| (format!("{prefix}{only}/"), has_folders))
    }

    /// The folder that holds the splits or the classes. An archive mostly wraps its files in one.
    fn top(&mut self, root: &Root) -> String {
        let packed = root.is_whole_archive().then(|| self.wrapper(root, "")).flatten();
        let start = packed.map(|(folder, _)| folder).unwrap_or_default();
        let mut top = start.clone();
        while let Some((folder, has_folders)) = self.wrapper(root, &top) {
            if !has_folders {
                // One class, whose documents may be nested.
                return start;
            }
            top = folder;
        }
        if top != start {
            let note = format!("{} holds just one folder, so {top} in it was read", root.shown);
            self.listing.notes.push(note);
        }
        top
    }

    /// Whether a level is one of splits. A class may be called `train` or `test` too, but then it is
    /// one of several, and mostly has no folders.
    fn has_splits(&self, root: &Root, level: &Level) -> Result<bool> {
        let named: Vec<_> =
            level.iter().filter(|(name, _)| self.split_name(name).is_some()).collect();
        let have_classes = named.iter().any(|(_, has_folders)| **has_folders);
        let is_its_own = named.iter().all(|(name, _)| name.eq_ignore_ascii_case(&root.split));
        let has_splits = (have_classes && (named.len() > 1 || level.len() <= 2))
            || (is_its_own && named.len() == 1 && level.len() == 1);
        let names = listed(named.iter().map(|(name, _)| name));
        let message = if has_splits && root.split != TRAIN && !is_its_own {
            format!(
                "it has split folders of its own: {names}. Give it without --split, or name one of them"
            )
        } else if !have_classes && !is_its_own && named.len() == level.len() {
            format!(
                "its split folders ({names}) hold no class folders. Use compile text or, if those are \
                 the classes, name them with --labels"
            )
        } else {
            return Ok(has_splits);
        };
        Err(Error::input(&root.shown, message))
    }

    fn root(&mut self, mut root: Root) -> Result<()> {
        let top = self.top(&root);
        let level = level(&root, &top);
        let has_splits = self.has_splits(&root, &level)?;
        let (split, mut parts) = (root.split.clone(), Parts::new());
        if has_splits {
            parts.extend(level.iter().filter_map(|(folder, &has_classes)| {
                Some((format!("{top}{folder}/"), (self.split_name(folder)?, has_classes)))
            }));
        } else {
            parts.insert(top.clone(), (&split, !level.is_empty()));
            self.listing.notes.extend(doubts::about_split(&root));
            if self.wanted.is_none() {
                self.listing.notes.extend(doubts::about_classes(&root, &top));
            }
        }
        let kept = self.classify(&mut root, &top, &parts);
        let lost =
            parts.values().map(|(split, _)| *split).filter(|split| !kept.contains_key(split));
        self.emptied.extend(lost.map(|split| (root.shown.clone(), split.to_owned(), !has_splits)));
        for (split, files) in kept {
            if let Some(file) = files.iter().find(|file| file.origin.class.is_none()) {
                self.listing.notes.push(format!(
                    "in {split}, documents that lie in no class folder, such as {}, get the label -1",
                    file.origin
                ));
            }
            self.listing.roots.push(root.part(split.into(), files));
        }
        Ok(())
    }

    /// Takes the files out of `root`, and returns the documents of each split with their classes.
    fn classify<'p>(
        &mut self,
        root: &mut Root,
        top: &str,
        parts: &Parts<'p>,
    ) -> BTreeMap<&'p str, Vec<Input>> {
        let mut files = std::mem::take(&mut root.files).into_iter().peekable();
        let mut kept: BTreeMap<&str, Vec<_>> = BTreeMap::new();
        while let Some(file) = files.next() {
            let path = root.path_of(&file).to_owned();
            let part = parts.iter().find(|(prefix, _)| path.starts_with(*prefix));
            let prefix = part.map_or(if path.starts_with(top) { top } else { "" }, |part| part.0);
            let folder = path[prefix.len()..].split_once('/').map(|(folder, _)| folder);
            // The files of a folder are neighbours, as they are in byte order.
            let within = folder.map(|folder| format!("{prefix}{folder}/"));
            let is_within =
                |other: &_| within.as_ref().is_some_and(|w| root.path_of(other).starts_with(w));
            let mut group = vec![file];
            group.extend(std::iter::from_fn(|| files.next_if(is_within)));

            self.classes.extend(folder.filter(|_| part.is_some()).map(String::from));
            let why = match (part, folder) {
                (Some((_, (split, false))), _) => {
                    kept.entry(split).or_default().extend(group);
                    continue;
                }
                (Some((_, (split, _))), Some(class))
                    if self.wanted.is_none() || self.is_wanted(class) =>
                {
                    let class = Arc::<str>::from(class);
                    group.iter_mut().for_each(|file| file.origin.class = Some(class.clone()));
                    kept.entry(split).or_default().extend(group);
                    continue;
                }
                (Some(_), Some(_)) => "not in --labels",
                (None, Some(_)) => "beside the split folders; --split NAME=PATH reads another",
                (_, None) => "in no class folder",
            };
            let shown = &group[0].origin.shown;
            let below = within.map_or(0, |within| path.len() - within.len());
            self.listing.passed_over.add(&shown[..shown.len() - below], why);
        }
        kept
    }
}
