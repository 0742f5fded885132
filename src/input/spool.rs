//! Unpacks an archive or a compressed file into one scratch file, so that its content can be read from
//! any place, in any order and in parallel.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use super::archive::{BROKEN_LINK, Link, Remainder};
use super::layers::Layers;
use super::sniff::{Format, SIGNATURE_BYTES, by_signature, stand_in_fault};
use super::{Fault, Filter, Input, Listed, Loading, Peeled, Unpacker};
use crate::error::IoContext;
use crate::{Error, Result};

/// A longer chain of links is taken for a loop.
const MAX_LINKS: usize = 8;

/// What it takes to unpack.
#[derive(Clone, Copy)]
pub(crate) struct Spooler<'a> {
    pub unpacker: &'a Unpacker,
    /// A folder for temporary files.
    pub scratch: &'a Path,
    pub loading: &'a dyn Loading,
}

/// What one file holds.
#[derive(Default)]
pub(super) struct Contents {
    /// In the order in which they are stored.
    pub files: Vec<Input>,
    pub is_archive: bool,
    /// If it is no archive and was not copied, why it is no text either.
    pub fault: Option<Fault>,
    pub remainder: Remainder,
}

/// Which bytes are copied to the scratch file.
#[derive(Clone, Copy)]
pub(super) enum Copying<'a> {
    /// None: an archive's members are only listed.
    Nothing,
    /// The members of an archive. Any other file is left alone.
    Members,
    /// The same, or else the file's content.
    Anything,
    /// The members of these names, whether or not the options ask for them.
    Only(&'a HashSet<&'a str>),
}

impl Input {
    /// The same input with other bytes, which are kept in the folder `scratch`.
    pub fn with_bytes(&self, bytes: &[u8], scratch: &Path) -> Result<Self> {
        let (mut file, path) = create(scratch)?;
        file.write_all(bytes).cannot("write", &path)?;
        Ok(Self { path, size: bytes.len() as u64, spooled_at: Some(0), ..self.clone() })
    }

    /// Whether it is compressed or an archive, or is said to have a member.
    pub fn is_packed(&self) -> Result<bool> {
        self.packing()?.map_err(|fault| fault.error(&self.origin, None))
    }

    /// The same, or the fault of a file that can be neither unpacked nor read as it is.
    pub(super) fn packing(&self) -> Result<Result<bool, Fault>> {
        let format = by_signature(&self.head(SIGNATURE_BYTES)?);
        let name = if self.spooled_at.is_some() { "" } else { &self.origin.name };
        Ok(match (stand_in_fault(name, format.as_ref()), format) {
            (Some(fault), _) => Err(fault),
            (_, Some(Format::Compressed(_) | Format::Tar | Format::Zip)) => Ok(true),
            (_, Some(Format::Unreadable(fault @ Fault::Packed(_)))) => {
                Err(Fault::fatal(fault.to_string(), "Unpack it first"))
            }
            _ if self.member.is_some() => {
                Err(Fault::fatal("it is not a tar or zip archive", "Leave out ::MEMBER"))
            }
            _ => Ok(false),
        })
    }

    /// Its name in the archive `packed`, if it is a member of that.
    pub(super) fn name_in(&self, packed: &Input) -> &str {
        self.origin.shown.get(packed.origin.shown.len() + "::".len()..).unwrap_or_default()
    }
}

fn create(scratch: &Path) -> Result<(File, PathBuf)> {
    let spool = tempfile::Builder::new().prefix("unpacked-").tempfile_in(scratch);
    spool.and_then(|spool| Ok(spool.keep()?)).cannot("write", scratch)
}

impl Spooler<'_> {
    /// The files in `packed`. A link stands right after the member whose bytes it has. As when a tar
    /// archive is unpacked, the last member of a name replaces the others.
    pub(super) fn unpack(self, packed: &Input, copying: Copying) -> Result<Contents> {
        let mut contents = self.read(packed, copying)?;
        let Contents { files, remainder: Remainder { passed_over, .. }, .. } = &mut contents;
        let mut names = HashSet::new();
        let is_last =
            Vec::from_iter(files.iter().rev().map(|file| names.insert(&file.origin.name)));
        let mut is_last = is_last.into_iter().rev();
        for file in files.extract_if(.., |_| is_last.next() == Some(false)) {
            passed_over.add(&file.origin, "a later member has its name");
        }
        if !contents.remainder.links.is_empty() {
            self.follow_links(packed, &mut contents)?;
        }
        Ok(contents)
    }

    /// The files in `packed` as it stores them, without following links.
    pub(super) fn read(self, packed: &Input, copying: Copying) -> Result<Contents> {
        let mut out = Spool { scratch: self.scratch, file: None, end: 0, failure: None };
        let mut contents = Contents::default();
        let mut copy = |file: Peeled| {
            contents.is_archive |= file.member.is_some();
            match (file.member, copying) {
                (None, Copying::Anything) => {}
                (None, _) => {
                    contents.fault = file.fault();
                    return Ok(());
                }
                (Some(name), Copying::Only(names)) if !names.contains(name) => return Ok(()),
                (Some(_), _) => {}
            }
            let fault =
                file.fault().filter(|f| matches!(f, Fault::LfsPointer | Fault::NotPacked(_)));
            let listed = Listed { fault: fault.map(Box::new), ..packed.listed.clone() };
            let mut input = Input { origin: file.origin.clone(), listed, ..Input::default() };
            if !matches!(copying, Copying::Nothing) {
                input.spooled_at = Some(out.end);
                input.path = out.open()?.1.clone();
                input.size = io::copy(&mut file.bytes(), &mut out)?;
            }
            contents.files.push(input);
            Ok(())
        };
        let on_read = |bytes| self.loading.advance(bytes);
        let (whole, everything) = (Input { member: None, ..packed.clone() }, Filter::everything());
        let layers = match copying {
            Copying::Only(_) => {
                Layers::new(&whole, encoding_rs::UTF_8, &everything, &on_read, &mut copy)
            }
            _ => self.unpacker.layers(packed, &on_read, &mut copy),
        };
        let read = layers.for_keeping().read(packed.open(packed.whole())?);
        out.finish()?;
        Ok(Contents { remainder: read?, ..contents })
    }

    /// Adds a file for each link. If its target was not wanted itself, the archive is read again.
    fn follow_links(self, packed: &Input, contents: &mut Contents) -> Result<()> {
        let mut links = std::mem::take(&mut contents.remainder.links);
        let has: HashSet<_> = contents.files.iter().map(|file| file.name_in(packed)).collect();
        let mut others = Contents::default();
        let missing: HashSet<_> =
            links.iter().map(|link| &link.target[..]).filter(|t| !has.contains(t)).collect();
        if !missing.is_empty() {
            others = self.read(packed, Copying::Only(&missing))?;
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
                None => contents.remainder.passed_over.add(origin, BROKEN_LINK),
            }
        }
        contents.files.extend(linked);
        contents.files.sort_by_key(|file| file.spooled_at);
        contents.is_archive = true;
        match contents.files.is_empty() {
            true => Err(Error::input(&packed.origin, self.unpacker.filter.explain_nothing())),
            false => Ok(()),
        }
    }
}

/// The scratch file, which is made when it is first needed. It keeps a failure to write apart from a
/// failure to read.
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
            None => match create(self.scratch) {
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
            (_, Some((mut file, path))) => file.flush().cannot("write", &path),
            _ => Ok(()),
        }
    }
}

impl Write for Spool<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let (file, path) = self.open()?;
        file.write_all(bytes).cannot("write", path).map_err(|error| self.fail(error))?;
        self.end += bytes.len() as u64;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
