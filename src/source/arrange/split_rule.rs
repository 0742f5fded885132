//! Finds the splits that files and folders are named after.
//!
//! The rule looks at the names at the top of an input: inside any lone folder around them, and inside
//! `data/`. If `train` and another split are named there, those are the splits, and a few other files are
//! left out. Otherwise all is `train`, but a name such as `test.txt` is refused as ambiguous.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::Path;

use super::names::{extension, holds_records, wrapping};
use crate::input::{Input, Listing, Root, Shape, first_part, without_compression};
use crate::options::{TRAIN, split_word, split_words};
use crate::printing::{listed, shell_quoted};
use crate::{Error, Kind, Options, Result};

const BESIDE_SPLITS: &str = "beside the splits; --split NAME=PATH reads it";
/// A remedy lists this many paths for one split, and a glob for more.
const MAX_PATHS: usize = 3;

/// One file, as the rule sees it.
#[derive(Clone, Copy)]
struct Item<'a> {
    /// The name at the top: that of the file, or of a folder or an archive that holds it.
    name: &'a str,
    /// The rest of the file's path, such as `/pos/1.txt`.
    tail: &'a str,
    /// `None` if the file has a split already.
    file: Option<&'a Input>,
    /// Whether the user gave the path of what has this name.
    is_given: bool,
    /// Whether the name lies inside a folder or an archive that is an input.
    is_inside_input: bool,
}

/// For each item its split, or `None` if it is left out.
type Plan = Vec<Option<&'static str>>;

pub(super) fn assign(kind: Kind, listing: &mut Listing, options: &Options) -> Result<()> {
    let rule = Rule { kind, options };
    let is_positional =
        |listing: &Listing, root: &Root| listing.argument_of(&root.files[0]).split.is_none();
    let is_alone = listing.roots.iter().filter(|root| is_positional(listing, root)).count() == 1;
    let mut plans = Vec::new();
    for root in &listing.roots {
        let looks_inside = is_open(root) && (is_alone || root.is_container());
        plans.push(if looks_inside { rule.plan(&top_items(root))? } else { None });
    }
    apply(listing, plans);

    // Several inputs count as one folder.
    if !is_alone {
        let mut items = Vec::from_iter(listing.roots.iter().map(|root| own_items(listing, root)));
        let lengths = Vec::from_iter(items.iter().map(Vec::len));
        items.extend(listing.roots.iter().map(|root| items_with_splits(listing, root)));
        let items = items.concat();
        if let Some(plan) = rule.plan(&items)? {
            let mut plan = plan.into_iter();
            let plans =
                lengths.into_iter().map(|n| (n > 0).then(|| plan.by_ref().take(n).collect()));
            apply(listing, plans.collect());
        } else {
            // A `test.txt` in a folder that a glob matches lies deep in a corpus.
            let is_at_top = |item: &Item| item.is_given || !item.is_inside_input;
            refuse_bare_names(&Vec::from_iter(items.into_iter().filter(is_at_top)), None)?;
        }
    }
    for root in listing.roots.iter().filter(|root| is_open(root)) {
        let argument = listing.argument_of(&root.files[0]);
        let is_one_glob = argument.is_glob && root.shown == argument.text;
        let whole = (root.is_container() || is_one_glob).then(|| root.argument());
        let items = top_items(root);
        refuse_bare_names(&items, whole.as_deref())?;
        refuse_deep_splits(root, &items, whole.as_deref())?;
    }
    Ok(())
}

/// Whether the names in `root` are still to be looked at. Those of class folders have their own rule.
fn is_open(root: &Root) -> bool {
    root.split.is_none() && !root.has_class_folders
}

/// An item for each file of `root`, and then for each that `--split` has taken from it.
fn top_items(root: &Root) -> Vec<Item<'_>> {
    let mut paths = root.paths();
    paths.extend(root.taken.iter().map(String::as_str));
    let top = wrapping(&paths);
    let items = paths.into_iter().enumerate().map(|(at, path)| {
        let (path, file) = (path[top..].trim_start_matches("data/"), root.files.get(at));
        let (name, _) = first_part(path);
        let is_given = file.is_some_and(|file| file.listed.is_chosen);
        let top = Item {
            name,
            tail: &path[name.len()..],
            file,
            is_given,
            is_inside_input: root.is_container(),
        };
        // A file that the user gave goes by its own name, unless it lies in a folder such as `test/`.
        let own = file
            .filter(|_| is_given && top.bare_split().is_none())
            .map(|file| file.origin.file_name());
        own.filter(|own| split_words(own).next().is_some()).map_or(top, |name| Item {
            name,
            tail: "",
            ..top
        })
    });
    items.collect()
}

/// The items of a root that is one of several inputs. A folder goes by its own name or, if that names no
/// split, by the one that all names in it share.
fn own_items<'a>(listing: &Listing, root: &'a Root) -> Vec<Item<'a>> {
    if root.split.is_some() {
        return Vec::new();
    }
    let inner = top_items(root);
    let own = root.shown.rsplit("::").next().and_then(|last| Path::new(last).file_name()?.to_str());
    let own = own.filter(|_| root.is_container()).unwrap_or_default();
    let word = |item: &Item| split_words(item.name).next();
    let shares_word =
        word(&inner[0]).is_some() && inner.iter().all(|item| word(item) == word(&inner[0]));
    let is_given = !listing.argument_of(&root.files[0]).is_glob;
    if !root.has_class_folders
        && (root.shape == Shape::Files || shares_word && split_words(own).next().is_none())
    {
        let as_input = |item: Item<'a>| Item {
            is_given: item.is_given || is_given && root.is_container(),
            ..item
        };
        return inner.into_iter().map(as_input).collect();
    }
    let item = |file: &'a Input| {
        let tail =
            file.origin.shown.strip_prefix(root.shown.trim_end_matches('/')).unwrap_or_default();
        Item { name: own, tail, file: Some(file), is_given, is_inside_input: false }
    };
    root.files.iter().map(item).collect()
}

/// Stand-ins for the files of an input that has been found to have splits. What a glob matches beside it
/// is then one of their siblings, and any other input goes to `train`.
fn items_with_splits<'a>(listing: &Listing, root: &'a Root) -> Vec<Item<'a>> {
    let argument = listing.argument_of(&root.files[0]);
    let item = |name| Item { name, tail: "", file: None, is_given: false, is_inside_input: false };
    match root.split.as_deref().filter(|_| argument.split.is_none()) {
        Some(split) if argument.is_glob => vec![item(split); root.files.len()],
        Some(_) => vec![item(TRAIN)],
        None => Vec::new(),
    }
}

/// Divides each root that has a plan among its splits.
fn apply(listing: &mut Listing, plans: Vec<Option<Plan>>) {
    for (mut root, plan) in std::mem::take(&mut listing.roots).into_iter().zip(plans) {
        let Some(plan) = plan else {
            listing.roots.push(root);
            continue;
        };
        let siblings = top_items(&root).into_iter().zip(&plan).filter(|(_, split)| split.is_none());
        let siblings = BTreeSet::from_iter(siblings.filter_map(|(item, _)| item.path()));
        if plan.iter().all(Option::is_none) && root.is_container() {
            listing.passed_over.add(&root.shown, BESIDE_SPLITS);
        } else {
            siblings.iter().for_each(|path| listing.passed_over.add(path, BESIDE_SPLITS));
        }
        let mut splits = BTreeMap::<_, Vec<_>>::new();
        for (file, split) in std::mem::take(&mut root.files).into_iter().zip(plan) {
            if let Some(split) = split {
                splits.entry(split).or_default().push(file);
            }
        }
        listing
            .roots
            .extend(splits.into_iter().map(|(split, files)| root.part(Some(split.into()), files)));
    }
}

impl Item<'_> {
    /// The path of what has its name, as the user would give it.
    fn path(&self) -> Option<String> {
        let path = self.file?.origin.argument();
        Some(path.strip_suffix(self.tail).unwrap_or(&path).into())
    }

    /// The split that its name is nothing but: `test` for `test`, `Test.txt` and `test-00000-of-00001.parquet`.
    fn bare_split(&self) -> Option<&'static str> {
        let name = without_compression(self.name);
        let stem = name.rsplit_once('.').map_or(name, |(stem, _)| stem);
        let is_shard =
            |rest: &str| rest.starts_with(|c: char| c.is_ascii_digit()) && rest.contains("-of-");
        let stem =
            stem.split_once('-').filter(|(_, rest)| is_shard(rest)).map_or(stem, |(stem, _)| stem);
        split_word(stem)
    }
}

struct Rule<'a> {
    kind: Kind,
    options: &'a Options,
}

impl Rule<'_> {
    /// `None` if the items are one corpus.
    fn plan(&self, items: &[Item]) -> Result<Option<Plan>> {
        let has_word = |item: &&Item| split_words(item.name).next().is_some();
        let names = BTreeSet::from_iter(items.iter().filter(has_word).map(|item| item.name));
        // `test` tells nothing apart in `test_set_train.csv` and `test_set_dev.csv`.
        let is_in_all = |word| names.iter().all(|name| split_words(name).any(|own| own == word));
        let common = Vec::from_iter(
            names.first().into_iter().flat_map(|name| split_words(name)).filter(|&w| is_in_all(w)),
        );
        let words_of = |name| {
            let all = BTreeSet::from_iter(split_words(name));
            let own =
                BTreeSet::from_iter(all.iter().copied().filter(|word| !common.contains(word)));
            (name, Vec::from_iter(if own.is_empty() { all } else { own }))
        };
        let words = BTreeMap::from_iter(names.iter().copied().map(words_of));
        let splits = BTreeSet::from_iter(words.values().flatten().copied());
        if words.values().collect::<HashSet<_>>().len() < 2 || !splits.contains(TRAIN) {
            return Ok(None);
        }
        let (named, others): (Vec<&Item>, Vec<_>) = items.iter().partition(has_word);
        if self.count_siblings(&named, &others) > named.len() {
            return Ok(None);
        }
        let is_doubtful =
            |item: &&Item| words.get(item.name).map_or(item.is_given, |words| words.len() > 1);
        let doubtful =
            Vec::from_iter(items.iter().filter(|item| item.file.is_some()).filter(is_doubtful));
        if let Some(first) = doubtful.first().and_then(|item| item.path()) {
            let flags = split_flags(doubtful.iter().filter_map(|item| Some((TRAIN, item.path()?))));
            let message = format!(
                "its name does not say which of the splits {} it belongs to. Leave it out, or give it a \
                 split, as with {flags}",
                listed(splits)
            );
            return Err(Error::input(first, message));
        }
        Ok(Some(items.iter().map(|item| words.get(item.name).map(|words| words[0])).collect()))
    }

    /// How many files have no split's name. Beside files of records, a folder of other files counts as
    /// one, as GLUE's `original/` does, and the archives that lattice indexes point into do not count.
    fn count_siblings(&self, named: &[&Item], others: &[&Item]) -> usize {
        let files = || named.iter().filter_map(|item| item.file);
        if !files().all(|file| holds_records(self.kind, file, self.options)) {
            return others.len();
        }
        let extensions = HashSet::<_>::from_iter(files().map(extension));
        let is_alike =
            |item: &&&Item| item.file.is_some_and(|file| extensions.contains(&extension(file)));
        let alike = others.iter().filter(is_alike);
        let unlike = others.iter().filter(|item| self.kind != Kind::Lattice && !is_alike(item));
        alike.count() + HashSet::<_>::from_iter(unlike.map(|item| item.name)).len()
    }
}

fn split_flags(paths: impl Iterator<Item = (&'static str, String)>) -> String {
    let flags =
        paths.map(|(split, path)| format!("--split {}", shell_quoted(&format!("{split}={path}"))));
    Vec::from_iter(BTreeSet::from_iter(flags)).join(" ")
}

/// A glob for the names that have their split's word where `name` has it: `*-test.*` for
/// `en-test.txt`.
fn glob_like(name: &str) -> String {
    let Some(word) =
        name.split(|c: char| !c.is_alphabetic()).find(|word| split_word(word).is_some())
    else {
        return glob::Pattern::escape(name);
    };
    let start = word.as_ptr() as usize - name.as_ptr() as usize;
    let escaped = |c: char| glob::Pattern::escape(&c.to_string());
    let before = name[..start].chars().next_back().map(|c| format!("*{}", escaped(c)));
    let after = name[start + word.len()..].chars().next().map(|c| format!("{}*", escaped(c)));
    format!("{}{word}{}", before.unwrap_or_default(), after.unwrap_or_default())
}

/// The flags that give the `items` their splits. Numbered shards get a glob.
fn flags_for(items: &[(&'static str, &Item)]) -> String {
    let paths = BTreeSet::from_iter(
        items.iter().filter_map(|(split, item)| Some((*split, item.path()?, item.name))),
    );
    let is_many = paths.len() > MAX_PATHS;
    split_flags(paths.into_iter().map(|(split, path, name)| match path.strip_suffix(name) {
        Some(folder) if is_many && name.contains("-of-") => {
            (split, glob::Pattern::escape(folder) + &glob_like(name))
        }
        _ => (split, path),
    }))
}

/// Refuses a corpus in which a name is nothing but a split's. `whole` is the input that holds all items.
fn refuse_bare_names(items: &[Item], whole: Option<&str>) -> Result<()> {
    // Once `--split` has taken something, the user has seen to the splits, and what is left is `train`.
    let has_taken = items.iter().any(|item| item.file.is_none());
    let left = || items.iter().filter(|item| item.file.is_some());
    let word = |item: &Item| split_words(item.name).next();
    let bare = left().filter_map(|item| Some((item.bare_split()?, item)));
    let bare = Vec::from_iter(bare.filter(|&(split, _)| split != TRAIN || !has_taken));
    let apart = Vec::from_iter(bare.iter().copied().filter(|&(split, _)| split != TRAIN));
    let Some(&(split, first)) = apart.first().or(bare.first()) else { return Ok(()) };
    if left().all(|item| word(item) == Some(split)) {
        return Ok(());
    }
    let together = match whole {
        Some(whole) => split_flags([(TRAIN, whole.into())].into_iter()),
        None => flags_for(&Vec::from_iter(bare.iter().map(|&(_, item)| (TRAIN, item)))),
    };
    let remedy = match apart.is_empty() {
        true => format!("Give it alone, or read all as one split with {together}"),
        false => format!(
            "Add {} to keep it apart, or read all as one split with {together}",
            flags_for(&apart)
        ),
    };
    let message = format!(
        "it is named as a split, but lies among files that are not split that way. {remedy}"
    );
    Err(Error::input(first.path().unwrap_or_default(), message))
}

/// Refuses a root whose splits lie below its top, as in `en/train.csv`, `en/test.csv` and `fr/train.csv`.
fn refuse_deep_splits(root: &Root, items: &[Item], whole: Option<&str>) -> Result<()> {
    let (mut globs, mut files) = (BTreeSet::new(), 0);
    for item in items.iter().filter(|item| split_words(item.name).next().is_none()) {
        let Some(split) = split_words(item.tail).next() else { continue };
        let Some(path) = item.path() else { continue };
        let mut glob =
            glob::Pattern::escape(path.strip_suffix(item.name).unwrap_or_default()) + "*";
        let mut parts = item.tail.split('/').skip(1);
        for part in parts.by_ref() {
            if split_words(part).next().is_some() {
                glob += &format!("/{}", glob_like(part));
                break;
            }
            glob += "/*";
        }
        globs.insert((split, glob + parts.next().map_or("", |_| "/**/*")));
        files += 1;
    }
    let splits = BTreeSet::from_iter(globs.iter().map(|&(split, _)| split));
    if 2 * files <= root.files.len() || splits.len() < 2 || !splits.contains(TRAIN) {
        return Ok(());
    }
    let apart = split_flags(globs.iter().cloned());
    let together = match whole {
        Some(whole) => split_flags([(TRAIN, whole.into())].into_iter()),
        None => split_flags(globs.into_iter().map(|(_, glob)| (TRAIN, glob))),
    };
    let message = format!(
        "several of its folders have splits of their own. Give one of those folders, or add {apart} to \
         join their splits, or read all as one split with {together}"
    );
    Err(Error::input(&root.shown, message))
}
