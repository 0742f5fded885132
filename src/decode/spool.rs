//! Unpacks an archive or a compressed file into one scratch file, so that its content can be read
//! at any offset, in any order and in parallel.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use super::archive::{ArchiveExtras, BROKEN_LINK, Link};
use super::file_type::{FileType, SIGNATURE_BYTES, by_signature, placeholder_error};
use super::layers::{LayerReader, UnpackedFile};
use crate::decode::Unpacker;
use crate::error::{Error, IoContext, Result};
use crate::input::{FileFilter, Input, ListingInfo, RecordError};
use crate::progress::ProgressTracker;
use crate::storage::work;

/// The longest chain of links that is followed. A longer one is treated as a loop.
const MAX_LINKS: usize = 8;

/// Unpacks inputs into scratch files.
#[derive(Clone, Copy)]
pub(crate) struct Spooler<'a> {
    pub unpacker: &'a Unpacker,
    /// A folder for temporary files.
    pub scratch: &'a Path,
    pub progress: &'a ProgressTracker<'a>,
}

/// The contents of an archive or a compressed file.
#[derive(Default)]
pub(crate) struct Contents {
    /// The files, in the order in which they are stored.
    pub files: Vec<Input>,
    pub is_archive: bool,
    /// Why the input is not text, if it is not an archive and was not copied.
    pub error: Option<RecordError>,
    pub extras: ArchiveExtras,
}

/// Which bytes are copied to the scratch file.
#[derive(Clone, Copy)]
pub(crate) enum CopyMode<'a> {
    /// Copies nothing, and only lists an archive's members.
    ListOnly,
    /// Copies the members of an archive. Any other file is left alone.
    Members,
    /// Copies the members of an archive, or the unpacked content of any other file.
    MembersOrFile,
    /// Copies the members with these names, whether or not the options select them.
    Only(&'a HashSet<&'a str>),
}

impl Input {
    /// Returns a copy of this input whose content is `bytes`, written to a file in the folder
    /// `scratch`.
    pub fn with_bytes(&self, bytes: &[u8], scratch: &Path) -> Result<Self> {
        let (mut file, path) = work::create_unique(scratch, "unpacked-")?;
        file.write_all(bytes).io_context("write", &path)?;
        Ok(Self { path, size: bytes.len() as u64, spooled_at: Some(0), ..self.clone() })
    }

    /// Returns whether the input is compressed or an archive. Fails if it can be neither unpacked
    /// nor read as it is.
    pub fn is_packed(&self) -> Result<bool> {
        self.check_packed()?.map_err(|error| error.to_error(&self.origin, None))
    }

    /// Like [`Self::is_packed`], but keeps errors in the content (inner) apart from I/O errors
    /// (outer).
    pub(crate) fn check_packed(&self) -> Result<Result<bool, RecordError>> {
        let file_type = by_signature(&self.read_head(SIGNATURE_BYTES)?);
        let name = if self.spooled_at.is_some() { "" } else { &self.origin.name };
        Ok(match (placeholder_error(name, file_type.as_ref()), file_type) {
            (Some(error), _) => Err(error),
            (_, Some(FileType::Compressed(_) | FileType::Tar | FileType::Zip)) => Ok(true),
            (_, Some(FileType::Unreadable(error @ RecordError::UnsupportedPacking(_)))) => {
                Err(RecordError::fatal(error.to_string(), "Unpack it first"))
            }
            _ if self.member.is_some() => {
                Err(RecordError::fatal("this file is not a tar or zip archive", "Remove ::MEMBER"))
            }
            _ => Ok(false),
        })
    }
}

impl Spooler<'_> {
    /// Unpacks the files in `packed`, and places each link right after its target. As with `tar
    /// -x`, the last member with a given name replaces the earlier ones.
    pub(crate) fn unpack(self, packed: &Input, mode: CopyMode) -> Result<Contents> {
        let mut contents = self.read(packed, mode)?;
        let Contents { files, extras: ArchiveExtras { skipped_files, .. }, .. } = &mut contents;
        let mut names = HashSet::new();
        let is_last =
            Vec::from_iter(files.iter().rev().map(|file| names.insert(&file.origin.name)));
        let mut is_last = is_last.into_iter().rev();
        for file in files.extract_if(.., |_| is_last.next() == Some(false)) {
            skipped_files.add(&file.origin, "replaced by a later member with the same name");
        }
        if !contents.extras.links.is_empty() {
            self.follow_links(packed, &mut contents)?;
        }
        Ok(contents)
    }

    /// Reads the files in `packed` as they are stored, without following links.
    pub(crate) fn read(self, packed: &Input, mode: CopyMode) -> Result<Contents> {
        let mut out = Spool { scratch: self.scratch, file: None, end: 0, failure: None };
        let mut contents = Contents::default();
        let mut copy = |file: UnpackedFile| {
            contents.is_archive |= file.member.is_some();
            match (file.member, mode) {
                (None, CopyMode::MembersOrFile) => {}
                (None, _) => {
                    contents.error = file.error();
                    return Ok(());
                }
                (Some(name), CopyMode::Only(names)) if !names.contains(name) => return Ok(()),
                (Some(_), _) => {}
            }
            let error = file
                .error()
                .filter(|f| matches!(f, RecordError::LfsPointer | RecordError::WrongExtension(_)));
            let listed = ListingInfo { error: error.map(Box::new), ..packed.listed.clone() };
            let mut input = Input { origin: file.origin.clone(), listed, ..Input::default() };
            if !matches!(mode, CopyMode::ListOnly) {
                input.spooled_at = Some(out.end);
                input.path = out.open()?.1.clone();
                input.size = io::copy(&mut file.bytes(), &mut out)?;
            }
            contents.files.push(input);
            Ok(())
        };
        let on_read = |bytes| self.progress.advance(bytes);
        let whole = Input { member: None, ..packed.clone() };
        let everything = FileFilter::accept_all();
        let layers = match mode {
            CopyMode::Only(_) => {
                LayerReader::new(&whole, encoding_rs::UTF_8, &everything, &on_read, &mut copy)
                    .keep_members(self.unpacker.keeps_members)
            }
            _ => self.unpacker.layer_reader(packed, &on_read, &mut copy),
        };
        let read = layers.allow_duplicates_and_links().read(packed.open(packed.full_range())?);
        out.finish()?;
        Ok(Contents { extras: read?, ..contents })
    }

    /// Adds a file for each link. Reads the archive again if a link's target was not selected
    /// itself.
    fn follow_links(self, packed: &Input, contents: &mut Contents) -> Result<()> {
        let mut links = std::mem::take(&mut contents.extras.links);
        let has: HashSet<_> = contents.files.iter().map(|file| file.name_in(packed)).collect();
        let mut others = Contents::default();
        let missing: HashSet<_> =
            links.iter().map(|link| &link.target[..]).filter(|t| !has.contains(t)).collect();
        if !missing.is_empty() {
            others = self.read(packed, CopyMode::Only(&missing))?;
        }
        let files = others.files.iter().chain(&contents.files);
        let files: HashMap<_, _> = files.map(|file| (file.name_in(packed), file)).collect();
        let targets = links.iter().map(|link| (link.name.clone(), link.target.clone()));
        let targets: HashMap<_, _> = targets.collect();
        let mut linked = Vec::new();
        for Link { name, target, .. } in links.drain(..) {
            let chain = std::iter::successors(Some(&target), |&name| targets.get(name));
            let origin = packed.origin.member(&name);
            match chain.take(MAX_LINKS).find_map(|name| files.get(&name[..])) {
                Some(&file) => linked.push(Input { origin, ..file.clone() }),
                None => contents.extras.skipped_files.add(origin, BROKEN_LINK),
            }
        }
        contents.files.extend(linked);
        contents.files.sort_by_key(|file| file.spooled_at);
        contents.is_archive = true;
        if contents.files.is_empty() {
            Err(Error::input(&packed.origin, self.unpacker.filter.no_files_message()))
        } else {
            Ok(())
        }
    }
}

/// The scratch file, which is created on first use. Remembers a write error, so that it is not
/// mistaken for a read error.
struct Spool<'a> {
    scratch: &'a Path,
    file: Option<(BufWriter<File>, PathBuf)>,
    end: u64,
    failure: Option<Error>,
}

impl Spool<'_> {
    fn open(&mut self) -> io::Result<&mut (BufWriter<File>, PathBuf)> {
        let file = match self.file.take() {
            Some(file) => file,
            None => match work::create_unique(self.scratch, "unpacked-") {
                Ok((file, path)) => (BufWriter::with_capacity(1 << 20, file), path),
                Err(error) => return Err(self.fail(error)),
            },
        };
        Ok(self.file.insert(file))
    }

    fn fail(&mut self, error: Error) -> io::Error {
        self.failure = Some(error);
        io::Error::other("the copy failed")
    }

    fn finish(self) -> Result<()> {
        match (self.failure, self.file) {
            (Some(error), _) => Err(error),
            (_, Some((mut file, path))) => file.flush().io_context("write", &path),
            _ => Ok(()),
        }
    }
}

impl Write for Spool<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let (file, path) = self.open()?;
        file.write_all(bytes).io_context("write", path).map_err(|error| self.fail(error))?;
        self.end += bytes.len() as u64;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
