//! Turns the arguments (files, folders, globs, pipes, `ARCHIVE::MEMBER`) into a list of files.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, BufReader, Read};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rayon::prelude::*;
use shardc_reader::format::Checksum;

use super::filter::{FileFilter, is_junk};
use super::listing::{Argument, Listing, PIPE, Root, STANDARD_INPUT};
use super::readers::ReportingReader;
use super::record_error::RecordError;
use super::tracker::{FileTracker, in_output_error};
use super::{Convention, Frames, Input, frames, kaldi_path, name_from_bytes, walk, wildcard};
use crate::error::{Error, IoContext, Result};
use crate::input::{is_named_as_archive, normalize_name};
use crate::options::InputConfig;
use crate::progress::{ProgressTracker, Stage};
use crate::storage::paths::{absolute, refuse_unknown_url};
use crate::storage::{self, FileKind, FileVersion, work};

/// Lists the input files that `config` names, and registers them with `tracker`. Copies pipes and
/// `frames` into `scratch`.
pub(crate) fn discover(
    config: &InputConfig,
    convention: Convention,
    frames: &Frames,
    filter: &FileFilter,
    tracker: &FileTracker,
    scratch: &Path,
    progress: &ProgressTracker,
) -> Result<Listing> {
    let mut lister =
        Lister { convention, frames, filter, tracker, scratch, progress, pipes: HashMap::new() };
    let mut listing = Listing::default();
    for (split, given) in &config.arguments {
        lister.list_argument(split, given, &mut listing)?;
    }
    // `--include` is about the inputs alone.
    let no_filter = FileFilter::default();
    lister.filter = &no_filter;
    for (name, given) in &config.joins {
        let at = listing.joins.iter().position(|(other, _)| other == name).unwrap_or_else(|| {
            listing.joins.push((name.clone(), Listing::default()));
            listing.joins.len() - 1
        });
        lister.list_argument(&None, given, &mut listing.joins[at].1)?;
    }
    if config.skips_errors {
        note_open_errors(&mut listing);
    }
    let files = listing.files().chain(listing.joins.iter().flat_map(|(_, joined)| joined.files()));
    files.filter(|file| !file.is_copy()).for_each(|file| tracker.add_input(file));
    Ok(listing)
}

/// Tries to open every file, so that an unreadable one is rejected before the build depends on it.
fn note_open_errors(listing: &mut Listing) {
    let files = listing.roots.par_iter_mut().flat_map(|root| &mut root.files);
    files.filter(|file| file.listed.error.is_none()).for_each(|file| {
        file.listed.error =
            storage::open(&file.path).err().map(|cause| RecordError::unreadable(&cause).into());
    });
}

struct Lister<'a> {
    convention: Convention,
    frames: &'a Frames,
    filter: &'a FileFilter,
    tracker: &'a FileTracker,
    scratch: &'a Path,
    progress: &'a ProgressTracker<'a>,
    /// The scratch copy of each pipe. Two members of one piped archive share a copy.
    pipes: HashMap<PathBuf, PathBuf>,
}

impl Lister<'_> {
    /// Adds the files of the argument `given` to `listing`.
    fn list_argument(
        &mut self,
        split: &Option<String>,
        given: &Path,
        listing: &mut Listing,
    ) -> Result<()> {
        let given = if self.convention.has_keys() { kaldi_path(given)? } else { given };
        refuse_unknown_url(given)?;
        let (path, member) = split_member(given);
        let glob = path.to_str().filter(|text| wildcard::is_glob(text) && !storage::exists(path));
        let paths = glob.map_or(Ok(vec![path.into()]), |glob| self.expand_glob(glob, listing))?;
        for path in paths {
            let mut root = self.list_path(&path, member.as_deref(), listing)?;
            let position = listing.roots.len() as u32;
            let is_file = root.is_file();
            for file in &mut root.files {
                file.listed.argument = listing.arguments.len() as u32;
                file.listed.position = position;
                file.listed.is_exact_path = is_file && glob.is_none();
                file.is_explicit = is_file;
            }
            root.split = split.clone();
            listing.roots.push(root);
        }
        let text = given.display().to_string();
        listing.arguments.push(Argument { split: split.clone(), text, is_glob: glob.is_some() });
        Ok(())
    }

    /// Returns the paths that match `glob` and pass `--include`. Skips junk files unless the glob
    /// names them explicitly.
    fn expand_glob(&self, glob: &str, listing: &mut Listing) -> Result<Vec<PathBuf>> {
        let asks_for_junk = glob.rsplit('/').next().is_some_and(is_junk);
        let mut paths = wildcard::expand(glob)?;
        paths.retain(|path| !self.tracker.is_output(path));
        let has_matches = !paths.is_empty();
        paths.retain(|path| {
            let shown = name_from_bytes(path.as_os_str().as_bytes());
            let name = shown.rsplit('/').next().unwrap_or_default();
            if !asks_for_junk && self.filter.rejects_as_junk(name) {
                listing.skipped_files.add(&shown, "hidden or temporary");
                return false;
            }
            self.filter.accepts(&shown) || is_named_as_archive(name) || storage::is_folder(path)
        });
        match (paths.is_empty(), has_matches) {
            (true, true) => Err(Error::input(glob, self.filter.no_files_message())),
            (true, false) => Err(Error::input(glob, "no file matches this glob. Check the path")),
            (false, _) => Ok(paths),
        }
    }

    fn list_path(
        &mut self,
        path: &Path,
        member: Option<&str>,
        listing: &mut Listing,
    ) -> Result<Root> {
        if let Some(frame) = self.frames.take(path) {
            let progress = self.progress;
            return self
                .copy(path, |file, copy| frames::write(frame, path, (file, copy), progress));
        }
        let mut root = match storage::stat(path) {
            _ if path == Path::new(PIPE) => {
                self.copy_pipe(STANDARD_INPUT.as_ref(), io::stdin().lock())?
            }
            Err(cause) if storage::is_link(path) => {
                Root::of_file(Input::unreadable(String::new(), path.into(), &cause))?
            }
            Err(cause) => {
                let mut index = path.as_os_str().to_owned();
                index.push(".idx");
                if cause.kind() == io::ErrorKind::NotFound && storage::is_file(index.as_ref()) {
                    let message = "there is no such file. For Megatron's data, add .idx to it";
                    return Err(Error::input(path.display(), message));
                }
                return Err(cause).io_context("read", path);
            }
            Ok(_) if self.tracker.is_output(path) => return Err(in_output_error(path)),
            Ok(found) if found.kind == FileKind::Folder && member.is_some() => {
                return Err(Error::input(
                    path.display(),
                    "::MEMBER works only with an archive. For a folder, use /",
                ));
            }
            Ok(found) if found.kind == FileKind::Folder => return self.list_folder(path, listing),
            Ok(found)
                if found.kind == FileKind::File
                    && !path.starts_with("/dev/fd")
                    && path != Path::new("/dev/stdin") =>
            {
                Root::of_file(Input::new(String::new(), path.into(), &found))?
            }
            Ok(_) if self.pipes.contains_key(path) => self.copy_pipe(path, io::empty())?,
            Ok(_) => self.copy_pipe(path, storage::open_stream(path).io_context("read", path)?)?,
        };
        root.files[0].member = member.map(String::from);
        Ok(root)
    }

    fn list_folder(&self, path: &Path, listing: &mut Listing) -> Result<Root> {
        let (files, skipped_files) =
            walk::list_files(path, self.filter, |path| self.tracker.is_output(path))?;
        listing.skipped_files.merge(skipped_files);
        if files.is_empty() {
            return Err(Error::input(path.display(), self.filter.no_files_message()));
        }
        Ok(Root::of_folder(path.display().to_string(), absolute(path)?, files))
    }

    /// Copies a pipe to a file, which can be split into pieces and hashed like any other.
    fn copy_pipe(&mut self, shown: &Path, pipe: impl Read) -> Result<Root> {
        let progress = self.progress;
        self.copy(shown, |mut file, _| {
            let on_read = |bytes| progress.advance(bytes);
            let mut pipe = BufReader::with_capacity(1 << 16, ReportingReader(pipe, &on_read));
            io::copy(&mut pipe, &mut file)
                .map(drop)
                .io_context("copy it to the output's disk", shown)
        })
    }

    /// Lists the scratch copy of a pipe or a frame. `write` fills it, unless it exists already.
    fn copy(
        &mut self,
        shown: &Path,
        write: impl FnOnce(File, &Path) -> Result<()>,
    ) -> Result<Root> {
        if !self.pipes.contains_key(shown) {
            let copy = self.scratch.join(format!("pipe-{}", self.pipes.len()));
            // Give the copy the permissions of the scratch folder, which is as private as the
            // output.
            let file = work::create_like_folder(&copy).io_context("write", &copy)?;
            self.progress.start(Stage::Load, 0);
            write(file, &copy)?;
            self.pipes.insert(shown.into(), copy);
        }
        let path = self.pipes[shown].clone();
        let info = storage::stat(&path).io_context("read", &path)?;
        let mut file = Input::new(PIPE.into(), shown.into(), &info);
        file.listed.file_id = Checksum::of(path.as_os_str().as_bytes()).0;
        Ok(Root::single(None, Input { path, version: FileVersion::default(), ..file }))
    }
}

/// Splits `ARCHIVE::MEMBER`, unless a file has exactly that name.
pub(crate) fn split_member(argument: &Path) -> (&Path, Option<String>) {
    let bytes = argument.as_os_str().as_bytes();
    match memchr::memmem::find(bytes, b"::").filter(|_| !storage::exists(argument)) {
        Some(at) => {
            let member = name_from_bytes(&bytes[at + 2..]);
            (OsStr::from_bytes(&bytes[..at]).as_ref(), Some(normalize_name(&member)))
        }
        None => (argument, None),
    }
}
