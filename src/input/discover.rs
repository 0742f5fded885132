//! Turns the arguments (files, folders, globs, pipes, `ARCHIVE::MEMBER`) into a list of files.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, BufReader, Read};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::listing::PIPE;
use super::watch::in_output;
use super::{
    Filter, Input, Listing, Loading, Reporting, Root, State, Watch, name_from_bytes, walk, wildcard,
};
use crate::error::IoContext;
use crate::paths::{absolute, refuse_url};
use crate::{Error, Options, Result};

/// Lists the files of `options.splits`, and has them watched. Pipes are copied into `scratch`.
pub(crate) fn discover(
    options: &Options,
    filter: &Filter,
    watch: &Watch,
    scratch: &Path,
    loading: &dyn Loading,
) -> Result<Listing> {
    let mut search = Search {
        filter,
        watch,
        scratch,
        loading,
        listing: Listing::default(),
        pipes: HashMap::new(),
    };
    for (split, argument) in &options.splits {
        search.argument(split, argument)?;
    }
    search.listing.files().filter(|file| !file.is_copy()).for_each(|file| watch.add(file));
    Ok(search.listing)
}

struct Search<'a> {
    filter: &'a Filter,
    watch: &'a Watch,
    scratch: &'a Path,
    loading: &'a dyn Loading,
    listing: Listing,
    /// The copy of each pipe. Two members of one piped archive share it.
    pipes: HashMap<PathBuf, PathBuf>,
}

impl Search<'_> {
    fn argument(&mut self, split: &str, argument: &Path) -> Result<()> {
        refuse_url(argument)?;
        let (path, member) = split_member(argument);
        let pattern = path.to_str().filter(|path| wildcard::is_glob(path));
        let Some(pattern) = pattern.filter(|_| !path.exists()) else {
            return self.path(split, path, member.as_deref());
        };
        let mut paths = wildcard::expand(pattern)?;
        paths.retain(|path| !self.watch.is_output(path));
        if paths.is_empty() {
            return Err(Error::input(pattern, "no file matches this glob. Check the path"));
        }
        paths.iter().try_for_each(|path| self.path(split, path, member.as_deref()))
    }

    fn path(&mut self, split: &str, path: &Path, member: Option<&str>) -> Result<()> {
        if path == Path::new(PIPE) {
            return self.pipe(split, "standard input".as_ref(), member, io::stdin().lock());
        }
        let metadata = fs::metadata(path).cannot("read", path)?;
        if self.watch.is_output(path) {
            return Err(in_output(path));
        }
        if metadata.is_dir() {
            if member.is_some() {
                return Err(Error::input(
                    path.display(),
                    "a folder has no ::MEMBER. Use / instead",
                ));
            }
            self.folder(split, path)
        } else if metadata.is_file()
            && !path.starts_with("/dev/fd")
            && path != Path::new("/dev/stdin")
        {
            self.file(
                Root::of_file(split, Input::new(String::new(), path.into(), &metadata))?,
                member,
            );
            Ok(())
        } else if self.pipes.contains_key(path) {
            self.pipe(split, path, member, io::empty())
        } else {
            self.pipe(split, path, member, File::open(path).cannot("read", path)?)
        }
    }

    fn folder(&mut self, split: &str, path: &Path) -> Result<()> {
        let (files, passed_over) =
            walk::files(path, self.filter, |path| self.watch.is_output(path))?;
        self.listing.passed_over.merge(passed_over);
        if files.is_empty() {
            return Err(Error::input(path.display(), self.filter.explain_nothing()));
        }
        self.listing.roots.push(Root {
            split: split.into(),
            shown: path.display().to_string(),
            files,
            below: Some(0),
            base: Some(absolute(path)?),
        });
        Ok(())
    }

    fn file(&mut self, mut root: Root, member: Option<&str>) {
        root.files[0].member = member.map(String::from);
        self.listing.roots.push(root);
    }

    /// Copies a pipe to a file, which can be cut into pieces and hashed like any other.
    fn pipe(
        &mut self,
        split: &str,
        shown: &Path,
        member: Option<&str>,
        pipe: impl Read,
    ) -> Result<()> {
        if !self.pipes.contains_key(shown) {
            let copy = self.scratch.join(format!("pipe-{}", self.pipes.len()));
            let mut file = File::create(&copy).cannot("write", &copy)?;
            self.loading.begin(0);
            let on_read = |bytes| self.loading.advance(bytes);
            let mut pipe = BufReader::with_capacity(1 << 16, Reporting(pipe, &on_read));
            io::copy(&mut pipe, &mut file).cannot("copy it to the output's disk", shown)?;
            self.pipes.insert(shown.into(), copy);
        }
        let path = self.pipes[shown].clone();
        let metadata = fs::metadata(&path).cannot("read", &path)?;
        let named = Input::new(PIPE.into(), shown.into(), &metadata);
        let file = Input { path, state: State::default(), ..named };
        self.file(Root::single(split, None, file), member);
        Ok(())
    }
}

/// Splits `ARCHIVE::MEMBER`, unless a file has that very name.
pub(crate) fn split_member(argument: &Path) -> (&Path, Option<String>) {
    let bytes = argument.as_os_str().as_bytes();
    match memchr::memmem::find(bytes, b"::").filter(|_| !argument.exists()) {
        Some(at) => {
            let member = name_from_bytes(&bytes[at + 2..]);
            (OsStr::from_bytes(&bytes[..at]).as_ref(), Some(super::archive::tidy(&member)))
        }
        None => (argument, None),
    }
}
