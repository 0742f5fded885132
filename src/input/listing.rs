//! The files behind the arguments, before and after they have their names and splits.

use std::collections::HashSet;
use std::hash::{Hash, Hasher};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::{Input, PassedOver, name_from_bytes};
use crate::Result;
use crate::options::split_order;
use crate::paths::absolute;

/// The argument for standard input, and the name in the dataset of whatever came through a pipe.
pub(super) const PIPE: &str = "-";

/// What the arguments stand for. A source may arrange it anew.
#[derive(Debug, Default)]
pub(crate) struct Listing {
    /// In the order of the arguments.
    pub roots: Vec<Root>,
    pub passed_over: PassedOver,
    pub notes: Vec<String>,
    /// The datasets whose shards are among the files.
    pub datasets: Vec<PathBuf>,
}

/// A file, or a folder or an archive with its files.
#[derive(Debug)]
pub(crate) struct Root {
    pub split: String,
    /// As the user gave it.
    pub shown: String,
    /// Their names are relative to `base`.
    pub files: Vec<Input>,
    /// Unless the root is a file, how many bytes of each name lead to the root.
    pub(super) below: Option<usize>,
    /// An absolute path. A pipe has none.
    pub(super) base: Option<PathBuf>,
}

/// What a build reads.
#[derive(Debug, Default)]
pub(crate) struct Found {
    /// The names of the splits, in the dataset's order.
    pub splits: Vec<String>,
    /// By split, then in the order of the arguments.
    pub inputs: Vec<Input>,
    pub passed_over: PassedOver,
    pub notes: Vec<String>,
    pub datasets: Vec<PathBuf>,
}

impl Root {
    /// A file that was given by its path, and is named by the last part of that.
    pub fn of_file(split: &str, mut file: Input) -> Result<Self> {
        let mut base = absolute(&file.path)?;
        file.origin.name = name_from_bytes(base.file_name().unwrap_or_default().as_bytes());
        base.pop();
        Ok(Self::single(split, Some(base), file))
    }

    pub(super) fn single(split: &str, base: Option<PathBuf>, file: Input) -> Self {
        let shown = file.origin.shown.clone();
        Self { split: split.into(), shown, files: vec![file], below: None, base }
    }

    pub fn is_file(&self) -> bool {
        self.below.is_none()
    }

    /// As against a folder, or a folder in an archive.
    pub fn is_whole_archive(&self) -> bool {
        let leads_to_root = |below| self.files.first()?.origin.name.get(..below);
        self.below.and_then(leads_to_root).is_some_and(|name| name.ends_with("::"))
    }

    /// Where one of its files lies in it, with `/` between the parts.
    pub fn path_of<'a>(&self, file: &'a Input) -> &'a str {
        self.below.and_then(|below| file.origin.name.get(below..)).unwrap_or_default()
    }

    /// Some of its files, for a split of their own.
    pub fn part(&self, split: String, files: Vec<Input>) -> Self {
        Self { split, files, shown: self.shown.clone(), below: self.below, base: self.base.clone() }
    }
}

impl Listing {
    pub fn files(&self) -> impl Iterator<Item = &Input> {
        self.roots.iter().flat_map(|root| &root.files)
    }

    /// Adds all that it says to a hash. `None` if a file could change and leave that the same.
    pub fn hash(&self, hasher: &mut impl Hasher) -> Option<()> {
        Vec::from_iter(self.passed_over.notes()).hash(hasher);
        for Root { split, shown, files, base, .. } in &self.roots {
            (split, shown, base, files.len()).hash(hasher);
            for Input { origin, member, state, .. } in files {
                (&origin.name, member, state.mark()?).hash(hasher);
            }
        }
        Some(())
    }

    /// Numbers the splits, among them those that are `held` out, and names each file from the deepest
    /// folder that holds every argument.
    pub fn finish<'a>(self, held: impl Iterator<Item = &'a str>) -> Found {
        let Self { mut roots, passed_over, mut notes, datasets } = self;
        let bases = roots.iter().filter_map(|root| root.base.as_deref());
        let common = common_folder(bases).to_owned();
        roots.sort_by(|a, b| split_order(&a.split).cmp(&split_order(&b.split)));

        let mut splits = Vec::from_iter(held.map(String::from));
        splits.extend(roots.iter().map(|root| root.split.clone()));
        splits.sort_by(|a, b| split_order(a).cmp(&split_order(b)));
        splits.dedup();

        let mut inputs = Vec::new();
        for Root { split, files, base, below, .. } in roots {
            let split = splits.iter().take_while(|&name| *name != split).count();
            let prefix = base.as_ref().and_then(|base| base.strip_prefix(&common).ok());
            let prefix = prefix.map(|path| name_from_bytes(path.join("").as_os_str().as_bytes()));
            inputs.extend(files.into_iter().map(|mut file| {
                file.origin.name.insert_str(0, prefix.as_deref().unwrap_or(""));
                Input { split, is_named: below.is_none(), ..file }
            }));
        }
        let mut seen = HashSet::with_capacity(inputs.len());
        let mut files = inputs.iter().filter(|input| input.origin.name != PIPE);
        if let Some(twice) = files.find(|input| !seen.insert((&input.origin.name, &input.member))) {
            notes.push(format!("{} is given twice, and is read twice", twice.origin));
        }
        Found { splits, inputs, passed_over, notes, datasets }
    }
}

/// The deepest folder that is or holds each of `folders`.
pub(crate) fn common_folder<'a>(folders: impl Iterator<Item = &'a Path>) -> &'a Path {
    let shared = |a, b: &Path| Path::ancestors(a).find(|a| b.starts_with(a)).unwrap_or(a);
    folders.reduce(shared).unwrap_or(Path::new(""))
}
