//! Turns the arguments (files, folders, globs, pipes, `ARCHIVE::MEMBER`) into a list of files.

use std::collections::{HashMap, HashSet};
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::path::{self, Component, Path, PathBuf};

use walkdir::WalkDir;

use super::{Filter, Input, Origin, PassedOver, is_litter, name_from_bytes, wildcard};
use crate::error::IoContext;
use crate::{Error, Options, Result};

/// The argument for standard input, and the name in the dataset of whatever came through a pipe.
const PIPE: &str = "-";

#[derive(Debug, Default)]
pub(crate) struct Found {
    /// By split, then in the order of the arguments.
    pub inputs: Vec<Input>,
    pub passed_over: PassedOver,
    pub notes: Vec<String>,
}

/// Lists the files of `options.splits`. Pipes are copied into `scratch`. `output`, a canonical
/// path, is never read.
pub(crate) fn discover(
    options: &Options,
    filter: &Filter,
    output: &Path,
    scratch: &Path,
) -> Result<Found> {
    let mut search = Search {
        filter,
        output,
        scratch,
        found: Found::default(),
        pipes: HashMap::new(),
        common: None,
    };
    for (split, name) in options.split_names().into_iter().enumerate() {
        for (_, argument) in options.splits.iter().filter(|(other, _)| other == name) {
            search.argument(split, argument)?;
        }
    }
    search.finish()
}

struct Search<'a> {
    filter: &'a Filter,
    output: &'a Path,
    scratch: &'a Path,
    found: Found,
    /// The copy of each pipe. Two members of one piped archive share it.
    pipes: HashMap<PathBuf, PathBuf>,
    /// The deepest folder that holds every argument so far.
    common: Option<PathBuf>,
}

impl Search<'_> {
    fn argument(&mut self, split: usize, argument: &Path) -> Result<()> {
        let (path, member) = split_member(argument);
        let pattern = path.to_str().filter(|path| wildcard::is_glob(path));
        let Some(pattern) = pattern.filter(|_| !path.exists()) else {
            return self.path(split, path, member.as_deref());
        };
        let mut paths = wildcard::expand(pattern)?;
        paths.retain(|path| !self.is_output(path));
        if paths.is_empty() {
            return Err(Error::input(pattern, "no file matches this glob. Check the path"));
        }
        paths.iter().try_for_each(|path| self.path(split, path, member.as_deref()))
    }

    fn path(&mut self, split: usize, path: &Path, member: Option<&str>) -> Result<()> {
        if path == Path::new(PIPE) {
            return self.pipe(split, "standard input".as_ref(), member, io::stdin().lock());
        }
        let metadata = fs::metadata(path).cannot("read", path)?;
        if self.is_output(path) {
            let message = "it lies in the output folder, which a build replaces. Choose another -o";
            return Err(Error::input(path.display(), message));
        }
        if metadata.is_dir() {
            if member.is_some() {
                return Err(Error::input(
                    path.display(),
                    "a folder has no ::MEMBER. Use / instead",
                ));
            }
            self.widen_common(absolute(path)?);
            self.folder(split, path)
        } else if metadata.is_file()
            && !path.starts_with("/dev/fd")
            && path != Path::new("/dev/stdin")
        {
            let mut parent = absolute(path)?;
            parent.pop();
            self.widen_common(parent);
            self.file(split, path, metadata.len(), member);
            Ok(())
        } else if self.pipes.contains_key(path) {
            self.pipe(split, path, member, io::empty())
        } else {
            self.pipe(split, path, member, File::open(path).cannot("read", path)?)
        }
    }

    fn folder(&mut self, split: usize, root: &Path) -> Result<()> {
        let mut files = Vec::new();
        let mut walk =
            WalkDir::new(root).follow_links(true).min_depth(1).sort_by_file_name().into_iter();
        while let Some(entry) = walk.next() {
            let path = match &entry {
                Ok(entry) => entry.path(),
                Err(error) => error.path().unwrap_or(root),
            };
            let path = path.to_owned();
            let relative =
                name_from_bytes(path.strip_prefix(root).unwrap_or(&path).as_os_str().as_bytes());
            let is_folder = entry.as_ref().is_ok_and(|entry| entry.file_type().is_dir());
            let litter = path != root && relative.rsplit('/').next().is_some_and(is_litter);
            if is_folder {
                let ours = self.is_output(&path);
                if litter && !ours {
                    self.found.passed_over.add(path.display(), "hidden or litter");
                }
                if litter || ours {
                    walk.skip_current_dir();
                }
            } else if !self.filter.admits(&relative) && !path.is_dir() {
                continue;
            } else if litter {
                self.found.passed_over.add(path.display(), "hidden or litter");
            } else {
                let metadata = entry.and_then(|entry| entry.metadata()).map_err(|error| {
                    error
                        .into_io_error()
                        .unwrap_or_else(|| io::Error::other("its links form a loop"))
                });
                let metadata = metadata.cannot("read", &path)?;
                match metadata.is_file() {
                    true => files.push((path, metadata.len())),
                    false => self.found.passed_over.add(path.display(), "not a regular file"),
                }
            }
        }
        if files.is_empty() {
            return Err(Error::input(root.display(), self.filter.explain_nothing()));
        }
        files.sort_by(|a, b| a.0.as_os_str().cmp(b.0.as_os_str()));
        files.iter().for_each(|(path, size)| self.file(split, path, *size, None));
        Ok(())
    }

    /// Adds a file. It gets its name at the end, when the common folder is known.
    fn file(&mut self, split: usize, path: &Path, size: u64, member: Option<&str>) {
        let origin =
            Origin { name: String::new(), shown: name_from_bytes(path.as_os_str().as_bytes()) };
        let member = member.map(String::from);
        self.found.inputs.push(Input { split, origin, path: path.into(), size, member });
    }

    /// Copies a pipe to a file, which can be cut into pieces and hashed like any other.
    fn pipe(
        &mut self,
        split: usize,
        shown: &Path,
        member: Option<&str>,
        mut pipe: impl Read,
    ) -> Result<()> {
        if !self.pipes.contains_key(shown) {
            let copy = self.scratch.join(format!("pipe-{}", self.pipes.len()));
            let mut file = File::create(&copy).cannot("write", &copy)?;
            io::copy(&mut pipe, &mut file).cannot("copy it to the output's disk", shown)?;
            self.pipes.insert(shown.into(), copy);
        }
        let path = self.pipes[shown].clone();
        let size = fs::metadata(&path).cannot("read", &path)?.len();
        let origin = Origin { name: PIPE.into(), shown: shown.display().to_string() };
        self.found.inputs.push(Input {
            split,
            origin,
            path,
            size,
            member: member.map(String::from),
        });
        Ok(())
    }

    fn is_output(&self, path: &Path) -> bool {
        path.canonicalize()
            .is_ok_and(|path| path.starts_with(self.output) || path.starts_with(self.scratch))
    }

    fn widen_common(&mut self, folder: PathBuf) {
        let common = self.common.get_or_insert_with(|| folder.clone());
        while !folder.starts_with(&common) && common.pop() {}
    }

    fn finish(mut self) -> Result<Found> {
        let common = self.common.unwrap_or_default();
        for input in self.found.inputs.iter_mut().filter(|input| input.origin.name.is_empty()) {
            let path = absolute(&input.path)?;
            let relative = path.strip_prefix(&common).unwrap_or(&path);
            input.origin.name = name_from_bytes(relative.as_os_str().as_bytes());
        }
        let mut seen = HashSet::new();
        let mut files = self.found.inputs.iter().filter(|input| input.origin.name != PIPE);
        if let Some(twice) = files.find(|input| !seen.insert((&input.origin.name, &input.member))) {
            self.found.notes.push(format!("{} is given twice, and is read twice", twice.origin));
        }
        Ok(self.found)
    }
}

/// Splits `ARCHIVE::MEMBER`, unless a file has that very name.
fn split_member(argument: &Path) -> (&Path, Option<String>) {
    let bytes = argument.as_os_str().as_bytes();
    match memchr::memmem::find(bytes, b"::").filter(|_| !argument.exists()) {
        Some(at) => {
            let member = name_from_bytes(&bytes[at + 2..]);
            (OsStr::from_bytes(&bytes[..at]).as_ref(), Some(super::archive::tidy(&member)))
        }
        None => (argument, None),
    }
}

/// An absolute path without `..`. Links are not followed: a name should not depend on where they lead.
fn absolute(path: &Path) -> Result<PathBuf> {
    let mut clean = PathBuf::new();
    for part in path::absolute(path).cannot("read", path)?.components() {
        match part {
            Component::ParentDir => drop(clean.pop()),
            part => clean.push(part),
        }
    }
    Ok(clean)
}
