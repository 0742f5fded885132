//! Resolves the paths in a list, a TOC or an scp to files.

use std::collections::HashMap;
use std::path::{Component, Path, PathBuf};

use crate::error::{Error, Result};
use crate::input::{FileTracker, Input, name_from_bytes};
use crate::options::InputConfig;
use crate::storage::paths::within;
use crate::storage::{self, FileKind};
use crate::util::quote_excerpt;

pub(crate) struct Locator<'a> {
    tracker: &'a FileTracker,
    root: Option<PathBuf>,
    /// The inputs that were unpacked from a tar or zip archive, by displayed path (`a.tar::b.ark`).
    members: HashMap<String, Input>,
}

impl<'a> Locator<'a> {
    pub fn new(config: &InputConfig, members: &[Input], tracker: &'a FileTracker) -> Result<Self> {
        if let Some(root) = config.root.as_ref().filter(|root| !storage::is_folder(root)) {
            return Err(Error::input(root.display(), "there is no such folder. Check --root"));
        }
        let members = members
            .iter()
            .map(|input| (input.origin.display_name.clone(), input.clone()))
            .collect();
        Ok(Self { tracker, root: config.root.clone(), members })
    }

    /// Finds the file for the path `written` in `index`. Looks under `--root`, then beside `index`,
    /// then in the working folder.
    pub fn find(&self, written: &str, index: &Input) -> Option<Input> {
        // CNTK's paths often come from Windows, with backslashes.
        let variants = [written.into(), written.trim().replace('\\', "/")];
        variants.iter().find_map(|path: &String| self.find_path(path.as_ref(), index))
    }

    fn find_path(&self, path: &Path, index: &Input) -> Option<Input> {
        let file = |path: PathBuf| {
            let info = self.tracker.track(&path).filter(|found| found.kind == FileKind::File)?;
            let name = name_from_bytes(path.file_name()?.as_encoded_bytes());
            Some(Input::new(name, path, &info))
        };
        let parts: Vec<_> = path.components().filter(|part| *part != Component::RootDir).collect();
        let suffixes = (0..parts.len()).map(|first| PathBuf::from_iter(&parts[first..]));
        let rooted = self.root.iter().flat_map(|root| suffixes.clone().map(|end| root.join(end)));
        let shown = if index.is_copy() { index.origin.display_name.as_ref() } else { &*index.path };
        let beside = shown.parent().map(|folder| within(folder, path));
        let mut rooted = rooted.filter_map(file);
        let others = || beside.into_iter().chain([path.into()]).find_map(file);
        rooted.next().or_else(|| self.find_member(path, index)).or_else(others)
    }

    /// Resolves `path` relative to `index` inside the tar or zip archive that holds `index`.
    fn find_member(&self, path: &Path, index: &Input) -> Option<Input> {
        let (archive, index_member) = index.origin.display_name.split_once("::")?;
        let mut member = Path::new(index_member).parent()?.to_owned();
        for part in path.components() {
            match part {
                Component::ParentDir => drop(member.pop()),
                Component::CurDir => {}
                part => member.push(part),
            }
        }
        self.members.get(&format!("{archive}::{}", member.display())).cloned()
    }

    /// Returns the error message for a path that [`Self::find`] could not resolve.
    pub fn not_found_message(&self, what: &str, written: &str) -> String {
        let rooted = if self.root.is_some() { "under --root, " } else { "" };
        let name =
            if written.len() < 1000 { format!("{written:?}") } else { quote_excerpt(written) };
        format!(
            "the {what} {name} does not exist {rooted}next to this file or in the working folder"
        )
    }
}

/// Returns an absolute path that identifies `input`. Links to folders are resolved, but a link to
/// the file itself keeps its name.
pub(crate) fn canonical_path(input: &Input) -> PathBuf {
    let (path, member) = match input.origin.display_name.split_once("::") {
        _ if !input.is_copy() => (&*input.path, None),
        Some((archive, member)) => (archive.as_ref(), Some(member)),
        None => (input.origin.display_name.as_ref(), None),
    };
    let folder =
        within(".".as_ref(), path).parent().and_then(|folder| storage::real_path(folder).ok());
    let mut canonical = folder.unwrap_or_default().join(path.file_name().unwrap_or_default());
    member.inspect(|member| canonical.as_mut_os_string().push(format!("::{member}")));
    canonical
}
