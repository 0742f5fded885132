//! Turns the arguments (files, folders, globs, pipes, `ARCHIVE::MEMBER`) into a list of files.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, BufReader, Read};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use rayon::prelude::*;
use shardc_reader::format::Checksum;

use super::listing::{Argument, PIPE, STANDARD_INPUT};
use super::watch::in_output;
use super::{
    Fault, Filter, Input, Listing, Loading, Reporting, Root, State, Watch, is_litter,
    is_named_as_archive, name_from_bytes, walk, wildcard,
};
use crate::error::IoContext;
use crate::paths::{absolute, refuse_url};
use crate::{Error, OnError, Options, Result};

/// Lists the input files that `options` names, and registers them with `tracker`. Copies pipes into
/// `scratch`.
pub(crate) fn discover(
    options: &Options,
    filter: &Filter,
    watch: &Watch,
    scratch: &Path,
    loading: &dyn Loading,
) -> Result<Listing> {
    let mut search = Search { filter, watch, scratch, loading, pipes: HashMap::new() };
    let mut listing = Listing::default();
    for (argument, (split, given)) in (0..).zip(options.arguments()) {
        refuse_url(given)?;
        let (path, member) = split_member(given);
        let glob = path.to_str().filter(|text| wildcard::is_glob(text) && !path.exists());
        let paths =
            glob.map_or(Ok(vec![path.into()]), |glob| search.matches(glob, &mut listing))?;
        for path in paths {
            let mut root = search.path(&path, member.as_deref(), &mut listing)?;
            let (position, is_file) = (listing.roots.len() as u32, root.is_file());
            for file in &mut root.files {
                file.listed.argument = argument;
                file.listed.position = position;
                file.listed.is_chosen = is_file && glob.is_none();
                file.is_named = is_file;
            }
            root.split = split.map(String::from);
            listing.roots.push(root);
        }
        let (split, text) = (split.map(String::from), given.display().to_string());
        listing.arguments.push(Argument { split, text, is_glob: glob.is_some() });
    }
    if options.on_error == Some(OnError::Skip) {
        mark_unreadable(&mut listing);
    }
    listing.files().filter(|file| !file.is_copy()).for_each(|file| watch.add(file));
    Ok(listing)
}

/// Tries to open every file, so that an unreadable one is rejected before the build depends on it.
fn mark_unreadable(listing: &mut Listing) {
    let files = listing.roots.par_iter_mut().flat_map(|root| &mut root.files);
    files.filter(|file| file.listed.fault.is_none()).for_each(|file| {
        file.listed.fault =
            File::open(&file.path).err().map(|cause| Fault::unreadable(&cause).into());
    });
}

struct Search<'a> {
    filter: &'a Filter,
    watch: &'a Watch,
    scratch: &'a Path,
    loading: &'a dyn Loading,
    /// The scratch copy of each pipe. Two members of one piped archive share a copy.
    pipes: HashMap<PathBuf, PathBuf>,
}

impl Search<'_> {
    /// Returns the paths that match `glob` and pass `--include`. Skips junk files unless the glob
    /// names them explicitly.
    fn matches(&self, glob: &str, listing: &mut Listing) -> Result<Vec<PathBuf>> {
        let asks_for_litter = glob.rsplit('/').next().is_some_and(is_litter);
        let mut paths = wildcard::expand(glob)?;
        paths.retain(|path| !self.watch.is_output(path));
        let has_matches = !paths.is_empty();
        paths.retain(|path| {
            let shown = name_from_bytes(path.as_os_str().as_bytes());
            let name = shown.rsplit('/').next().unwrap_or_default();
            if !asks_for_litter && self.filter.rejects_as_litter(name) {
                listing.passed_over.add(&shown, "hidden or litter");
                return false;
            }
            self.filter.admits(&shown) || is_named_as_archive(name) || path.is_dir()
        });
        match (paths.is_empty(), has_matches) {
            (true, true) => Err(Error::input(glob, self.filter.explain_nothing())),
            (true, false) => Err(Error::input(glob, "no file matches this glob. Check the path")),
            (false, _) => Ok(paths),
        }
    }

    fn path(&mut self, path: &Path, member: Option<&str>, listing: &mut Listing) -> Result<Root> {
        let mut root = match fs::metadata(path) {
            _ if path == Path::new(PIPE) => {
                self.pipe(STANDARD_INPUT.as_ref(), io::stdin().lock())?
            }
            Err(cause) if path.is_symlink() => {
                Root::of_file(Input::unreadable(String::new(), path.into(), &cause))?
            }
            Err(cause) => return Err(cause).cannot("read", path),
            Ok(_) if self.watch.is_output(path) => return Err(in_output(path)),
            Ok(found) if found.is_dir() && member.is_some() => {
                return Err(Error::input(
                    path.display(),
                    "a folder has no ::MEMBER. Use / instead",
                ));
            }
            Ok(found) if found.is_dir() => return self.folder(path, listing),
            Ok(found)
                if found.is_file()
                    && !path.starts_with("/dev/fd")
                    && path != Path::new("/dev/stdin") =>
            {
                Root::of_file(Input::new(String::new(), path.into(), &found))?
            }
            Ok(_) if self.pipes.contains_key(path) => self.pipe(path, io::empty())?,
            Ok(_) => self.pipe(path, File::open(path).cannot("read", path)?)?,
        };
        root.files[0].member = member.map(String::from);
        Ok(root)
    }

    fn folder(&self, path: &Path, listing: &mut Listing) -> Result<Root> {
        let (files, passed_over) =
            walk::files(path, self.filter, |path| self.watch.is_output(path))?;
        listing.passed_over.merge(passed_over);
        if files.is_empty() {
            return Err(Error::input(path.display(), self.filter.explain_nothing()));
        }
        Ok(Root::of_folder(path.display().to_string(), absolute(path)?, files))
    }

    /// Copies a pipe to a file, which can be split into pieces and hashed like any other.
    fn pipe(&mut self, shown: &Path, pipe: impl Read) -> Result<Root> {
        if !self.pipes.contains_key(shown) {
            let copy = self.scratch.join(format!("pipe-{}", self.pipes.len()));
            // Give the copy the permissions of the scratch folder, which is as private as the
            // output.
            let mode = fs::metadata(self.scratch).cannot("read", self.scratch)?.mode() & 0o666;
            let mut file = File::options()
                .write(true)
                .create_new(true)
                .mode(mode)
                .open(&copy)
                .cannot("write", &copy)?;
            self.loading.begin(0);
            let on_read = |bytes| self.loading.advance(bytes);
            let mut pipe = BufReader::with_capacity(1 << 16, Reporting(pipe, &on_read));
            io::copy(&mut pipe, &mut file).cannot("copy it to the output's disk", shown)?;
            self.pipes.insert(shown.into(), copy);
        }
        let path = self.pipes[shown].clone();
        let metadata = fs::metadata(&path).cannot("read", &path)?;
        let mut file = Input::new(PIPE.into(), shown.into(), &metadata);
        file.listed.identity = Checksum::of(path.as_os_str().as_bytes()).0;
        Ok(Root::single(None, Input { path, state: State::default(), ..file }))
    }
}

/// Splits `ARCHIVE::MEMBER`, unless a file has exactly that name.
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
