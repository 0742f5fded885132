//! Holds the files that the arguments expand to, while the build decides which are read and into
//! which splits.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::hash::{Hash, Hasher};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::filter::SkippedFiles;
use super::record_error::RecordError;
use super::{Input, name_from_bytes};
use crate::error::Result;
use crate::storage::paths::absolute;
use crate::storage::url::is_url;

/// The argument for standard input, and the name in the dataset of anything read from a pipe.
pub(crate) const PIPE: &str = "-";
/// The name of standard input in messages.
pub(crate) const STANDARD_INPUT: &str = "standard input";

/// The candidate input files, grouped into roots. [`Listing::finish`] makes the final list.
#[derive(Debug, Default)]
pub(crate) struct Listing {
    pub arguments: Vec<Argument>,
    pub roots: Vec<Root>,
    pub skipped_files: SkippedFiles,
    pub notes: Vec<String>,
    /// The datasets whose shards are among the files.
    pub datasets: Vec<PathBuf>,
    /// For lattices, every member of each archive. An index may refer to a member that is not an
    /// input itself.
    pub members: Vec<Input>,
    /// The files of each column that `--join` adds.
    pub joins: Vec<(String, Listing)>,
}

/// One input argument of the command or call.
#[derive(Debug)]
pub(crate) struct Argument {
    /// The split name, if the argument came from `--split`.
    pub split: Option<String>,
    pub text: String,
    pub is_glob: bool,
}

/// Facts about a file that only the listing stage uses. They are not sent to a cluster's executors.
#[derive(Clone, Debug, Default)]
pub(crate) struct ListingInfo {
    /// The file's index into [`Listing::arguments`].
    pub argument: u32,
    /// The sort key of the file within its split. Ties keep the order of the roots.
    pub position: u32,
    /// Whether the user gave the file's exact path, not a glob or a folder. Such a file is always
    /// data.
    pub is_exact_path: bool,
    /// A hash that is equal for all paths to one file, or to one member of an archive.
    pub file_id: u64,
    /// Why the file cannot be read, if that is already known.
    pub error: Option<Box<RecordError>>,
    /// The archive that contains the file.
    pub archive: Option<Arc<Archive>>,
}

/// A group of files that the rules for splits and classes treat as one folder.
#[derive(Debug)]
pub(crate) struct Root {
    /// The split of the files, once one is assigned. Files without a split go to `train`.
    pub split: Option<String>,
    /// The root's name in messages, as the user gave it.
    pub display_name: String,
    pub kind: RootKind,
    /// The files, whose names are relative to `base`.
    pub files: Vec<Input>,
    /// The path and the file id of each file that a `--split` has moved out of this root.
    pub moved_out: Vec<(String, u64)>,
    /// Whether the rule for class folders has been applied to the files.
    pub has_class_folders: bool,
    /// The length of the prefix of each file's name that leads to the root.
    pub(crate) prefix_len: usize,
    /// The absolute path that the files' names are relative to. `None` for a pipe.
    pub(crate) base: Option<PathBuf>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum RootKind {
    /// One file or pipe.
    File,
    /// The files that were given one by one, or that globs match.
    Files,
    /// A folder, on the disk or in an archive.
    Folder,
    /// A whole archive.
    Archive,
}

impl Root {
    /// Creates a root for a file that was given by its path, and names the file by the last
    /// component.
    pub fn of_file(mut file: Input) -> Result<Self> {
        let mut base = absolute(&file.path)?;
        file.origin.name = name_from_bytes(base.file_name().unwrap_or_default().as_bytes());
        base.pop();
        Ok(Self::single(Some(base), file))
    }

    pub(crate) fn single(base: Option<PathBuf>, file: Input) -> Self {
        Self::new(file.origin.display_name.clone(), RootKind::File, base, vec![file])
    }

    pub(crate) fn of_folder(display_name: String, base: PathBuf, files: Vec<Input>) -> Self {
        Self::new(display_name, RootKind::Folder, Some(base), files)
    }

    fn new(display_name: String, kind: RootKind, base: Option<PathBuf>, files: Vec<Input>) -> Self {
        let moved_out = Vec::new();
        Self {
            split: None,
            display_name,
            kind,
            files,
            moved_out,
            has_class_folders: false,
            prefix_len: 0,
            base,
        }
    }

    pub fn is_file(&self) -> bool {
        self.kind == RootKind::File
    }

    /// Returns whether the root is a folder or an archive, rather than files that were given or
    /// matched.
    pub fn is_container(&self) -> bool {
        matches!(self.kind, RootKind::Folder | RootKind::Archive)
    }

    /// Returns the path of `file` within the root, with `/` after a folder and `::` after an
    /// archive.
    pub fn path_of<'a>(&self, file: &'a Input) -> &'a str {
        &file.origin.name[self.prefix_len..]
    }

    /// Returns the input argument that would select this root.
    pub fn argument(&self) -> String {
        as_argument(&self.display_name).into()
    }

    /// Returns the input argument that would select the file or folder at `path` in this root.
    pub fn argument_for(&self, path: &str) -> String {
        let first = self.files[0].origin.argument();
        format!("{}{path}", first.strip_suffix(self.path_of(&self.files[0])).unwrap_or_default())
    }

    pub fn paths(&self) -> Vec<&str> {
        self.files.iter().map(|file| self.path_of(file)).collect()
    }

    /// Returns a copy of this root that holds only `files`, assigned to `split`.
    pub fn subset(&self, split: Option<String>, files: Vec<Input>) -> Self {
        let display_name = self.display_name.clone();
        let base = self.base.clone();
        Self { split, files, display_name, base, moved_out: Vec::new(), ..*self }
    }

    /// Removes each file whose entry in `reasons` is `Some`, and records it as skipped for that
    /// reason.
    pub fn skip_files(&mut self, reasons: Vec<Option<&str>>, skipped_files: &mut SkippedFiles) {
        let mut reasons = reasons.into_iter();
        self.files.retain(|file| {
            reasons.next().flatten().inspect(|why| skipped_files.add(&file.origin, why)).is_none()
        });
    }

    /// Returns the files, renamed relative to `folder`, which is `base` or one of its ancestors. If
    /// `base` is a URL and `folder` is local, their names are their URLs.
    pub(crate) fn into_files_relative_to(
        self,
        folder: &Path,
    ) -> impl Iterator<Item = Input> + use<> {
        let prefix = self
            .base
            .as_ref()
            .and_then(|base| base.strip_prefix(folder).ok().or(is_url(base).then_some(base)));
        let prefix = prefix.map(|prefix| name_from_bytes(prefix.join("").as_os_str().as_bytes()));
        self.files.into_iter().map(move |mut file| {
            file.origin.name.insert_str(0, prefix.as_deref().unwrap_or(""));
            file
        })
    }
}

impl Listing {
    pub fn files(&self) -> impl Iterator<Item = &Input> + Clone {
        self.roots.iter().flat_map(|root| &root.files)
    }

    pub fn argument_of(&self, file: &Input) -> &Argument {
        &self.arguments[file.listed.argument as usize]
    }

    /// Merges the single-file roots into one root per split, and one for the files without a split.
    /// Each starts at the deepest folder that holds all its files.
    pub fn merge_file_roots(&mut self) {
        let is_loose = |root: &Root| root.is_file() && root.base.is_some();
        while let Some(at) = self.roots.iter().position(is_loose) {
            let split = self.roots[at].split.clone();
            let loose = self.roots.extract_if(at.., |root| is_loose(root) && root.split == split);
            let loose = Vec::from_iter(loose);
            let base =
                common_folder(loose.iter().filter_map(|root| root.base.as_deref())).to_owned();
            let files = Vec::from_iter(
                loose.into_iter().flat_map(|root| root.into_files_relative_to(&base)),
            );
            let [first, last] =
                [&files[0], &files[files.len() - 1]].map(|file| self.argument_of(file));
            let more = if std::ptr::eq(first, last) { "" } else { " and the files given with it" };
            let root = Root::of_folder(first.text.clone() + more, base, files);
            self.roots.insert(at, Root { split, kind: RootKind::Files, ..root });
        }
    }

    /// Merges two or more folders that `is_wanted` picks into one root, if they share a parent and
    /// a split. Listed files in the parent folder join them.
    pub fn merge_sibling_folders(&mut self, is_wanted: impl Fn(&Root) -> bool) {
        let parent = |root: &Root| match root.kind {
            RootKind::Folder if root.prefix_len == 0 && is_wanted(root) => {
                Some(root.base.as_ref()?.parent()?.to_owned())
            }
            RootKind::Files => root.base.clone(),
            _ => None,
        };
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        for root in std::mem::take(&mut self.roots) {
            match parent(&root) {
                Some(parent) => groups.entry((root.split.clone(), parent)).or_default().push(root),
                None => self.roots.push(root),
            }
        }
        for ((split, parent), roots) in groups {
            if roots.iter().filter(|root| root.kind == RootKind::Folder).count() < 2 {
                self.roots.extend(roots);
                continue;
            }
            let display_name = format!("{} and the folders given with it", roots[0].display_name);
            let files =
                roots.into_iter().flat_map(|root| root.into_files_relative_to(&parent)).collect();
            self.roots.push(Root {
                split,
                kind: RootKind::Files,
                ..Root::of_folder(display_name, parent, files)
            });
        }
    }

    /// Hashes the whole listing. Returns `None` if a file has no version tag, and so could change
    /// without changing the hash.
    pub fn hash(&self, hasher: &mut impl Hasher) -> Option<()> {
        Vec::from_iter(self.skipped_files.notes()).hash(hasher);
        for Root { split, display_name, files, base, .. } in &self.roots {
            (split, display_name, base, files.len()).hash(hasher);
            for Input { origin, member, version, listed, .. } in files {
                (&origin.name, member, version.tag()?, listed.error.is_some()).hash(hasher);
            }
        }
        self.joins.iter().try_for_each(|(_, joined)| joined.hash(hasher))
    }
}

/// Returns the deepest common ancestor of `folders`, which may be one of them. URLs are left out
/// if there is a local folder.
pub(crate) fn common_folder<'a>(folders: impl Iterator<Item = &'a Path>) -> &'a Path {
    let shared = |a: &'a Path, b: &'a Path| match (is_url(a), is_url(b)) {
        (true, false) if b.is_absolute() => b,
        (false, true) if a.is_absolute() => a,
        _ => a.ancestors().find(|a| b.starts_with(a)).unwrap_or(a),
    };
    folders.reduce(shared).unwrap_or(Path::new(""))
}

/// Converts a display name to an input argument: `standard input::a.txt` becomes `-::a.txt`.
pub(crate) fn as_argument(display_name: &str) -> Cow<'_, str> {
    display_name
        .strip_prefix(STANDARD_INPUT)
        .map_or(display_name.into(), |rest| format!("{PIPE}{rest}").into())
}

/// An archive whose members are in the listing.
#[derive(Debug)]
pub(crate) struct Archive {
    pub packed: Input,
    /// The paths of the table markers in the archive, such as `_SUCCESS`.
    pub markers: BTreeSet<String>,
    /// The number of members and the skipped files, if the members were listed but not unpacked.
    pub listed_only: Option<(usize, SkippedFiles)>,
}

impl Input {
    /// Returns a member's name in its archive, and the paths of the archive's table markers.
    /// Returns `None` for any other file.
    pub fn in_archive(&self) -> Option<(&str, &BTreeSet<String>)> {
        self.listed
            .archive
            .as_ref()
            .map(|archive| (self.name_in(&archive.packed), &archive.markers))
    }

    /// Returns the name of this member in the archive `packed`.
    pub fn name_in(&self, packed: &Input) -> &str {
        self.origin
            .display_name
            .get(packed.origin.display_name.len() + "::".len()..)
            .unwrap_or_default()
    }
}
