//! Makes archives as good as folders: their members are listed before any is compiled, and are read
//! in byte order and in parallel. For that each archive is unpacked into one scratch file.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use rayon::prelude::*;

use super::archive::below;
use super::sniff::{Format, SIGNATURE_BYTES, by_signature};
use super::{Fault, Input, Listing, Loading, PassedOver, Peeled, Root, Unpacker};
use crate::error::IoContext;
use crate::{Error, Result};

impl Listing {
    /// Replaces each argument that is an archive by its members.
    pub fn open_archives(
        &mut self,
        unpacker: &Unpacker,
        scratch: &Path,
        loading: &dyn Loading,
    ) -> Result<()> {
        for root in self.roots.iter_mut().filter(|root| root.is_file()) {
            loading.begin(root.files[0].size);
            let unpacked = unpack(&root.files[0], false, unpacker, scratch, loading)?;
            if let Some(fault @ (Fault::Packed(_) | Fault::NotText(_))) = &unpacked.fault {
                let message = format!("{fault}. Give a folder, or a tar or zip archive");
                return Err(Error::input(&root.files[0].origin, message));
            }
            self.passed_over.merge(root.replace(unpacked));
        }
        Ok(())
    }

    /// Replaces every archive by its members and every compressed file by its content, for a source
    /// that reads bytes at any place.
    pub fn unpack(
        &mut self,
        unpacker: &Unpacker,
        scratch: &Path,
        loading: &dyn Loading,
    ) -> Result<()> {
        let files: Vec<&Input> = self.files().collect();
        let packed: Vec<_> = files.par_iter().map(|file| file.is_packed()).collect();
        let packed = packed.into_iter().collect::<Result<Vec<_>>>()?;
        let sizes = files.iter().zip(&packed).filter(|(_, is)| **is).map(|(file, _)| file.size);
        loading.begin(sizes.sum());
        let unpacked = files.par_iter().zip(packed).map(|(file, is_packed)| {
            is_packed.then(|| unpack(file, true, unpacker, scratch, loading)).transpose()
        });
        let mut unpacked = unpacked.collect::<Vec<_>>().into_iter();
        for root in &mut self.roots {
            for (file, unpacked) in std::mem::take(&mut root.files).into_iter().zip(&mut unpacked) {
                match unpacked? {
                    None => root.files.push(file),
                    Some(unpacked) if root.is_file() => {
                        root.files.push(file);
                        self.passed_over.merge(root.replace(unpacked));
                    }
                    Some(unpacked) => {
                        root.files.extend(unpacked.files);
                        self.passed_over.merge(unpacked.passed_over);
                    }
                }
            }
        }
        Ok(())
    }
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
        match by_signature(&self.head(SIGNATURE_BYTES)?) {
            Some(Format::Compressed(_) | Format::Tar | Format::Zip) => Ok(true),
            Some(Format::Unreadable(fault @ Fault::Packed(_))) => {
                Err(Error::input(&self.origin, format!("{fault}. Unpack it first")))
            }
            _ if self.member.is_some() => Err(Error::input(
                &self.origin,
                "it is not a tar or zip archive. Leave out ::MEMBER",
            )),
            _ => Ok(false),
        }
    }
}

impl Root {
    /// Puts what its one file held in that file's place, if it held anything.
    fn replace(&mut self, Unpacked { files, folder, passed_over, .. }: Unpacked) -> PassedOver {
        if let Some(folder) = folder {
            let origin = self.files[0].origin.member(&folder);
            self.below = Some(origin.name.len());
            self.shown = origin.shown.trim_end_matches("::").to_owned();
        }
        if !files.is_empty() {
            self.files = files;
        }
        passed_over
    }
}

#[derive(Default)]
struct Unpacked {
    files: Vec<Input>,
    /// If they are members, the folder in the archive that was asked for, with its slash.
    folder: Option<String>,
    /// If it is no archive and was not copied, why it is no text either.
    fault: Option<Fault>,
    passed_over: PassedOver,
}

fn create(scratch: &Path) -> Result<(File, PathBuf)> {
    let spool = tempfile::Builder::new().prefix("unpacked-").tempfile_in(scratch);
    spool.and_then(|spool| Ok(spool.keep()?)).cannot("write", scratch)
}

/// Copies the members of `packed`; or, if it is no archive and `whole` is set, its content.
fn unpack(
    packed: &Input,
    whole: bool,
    unpacker: &Unpacker,
    scratch: &Path,
    loading: &dyn Loading,
) -> Result<Unpacked> {
    let wanted = packed.member.as_deref().unwrap_or("");
    let (file, spool) = create(scratch)?;
    let mut out = Watched { inner: BufWriter::with_capacity(1 << 20, file), failed: None };
    let (mut unpacked, mut end) = (Unpacked::default(), 0);
    let (mut is_archive, mut is_folder) = (false, !wanted.is_empty());
    let mut copy = |file: Peeled| {
        if let Some(name) = file.member {
            is_archive = true;
            is_folder &= below(name, wanted).is_some_and(|rest| !rest.is_empty());
        } else if !whole {
            unpacked.fault = file.fault();
            return Ok(());
        }
        let origin = file.origin.clone();
        let size = io::copy(&mut file.bytes(), &mut out)?;
        let (path, spooled_at) = (spool.clone(), Some(end));
        unpacked.files.push(Input { origin, path, size, spooled_at, ..Input::default() });
        end += size;
        Ok(())
    };
    let on_read = |bytes| loading.advance(bytes);
    let layers = unpacker.layers(packed, &on_read, &mut copy).with_repeated_names();
    let read = layers.read(packed.open(packed.whole())?);
    out.failed.map_or_else(|| out.inner.flush(), Err).cannot("write", &spool)?;
    unpacked.passed_over = read?;
    // As when a tar archive is unpacked, the last member of a name replaces the others.
    unpacked.files.reverse();
    unpacked.files.sort_by(|a, b| a.origin.name.cmp(&b.origin.name));
    unpacked.files.dedup_by(|earlier, later| {
        let is_replaced = earlier.origin.name == later.origin.name;
        if is_replaced {
            unpacked.passed_over.add(&earlier.origin, "a later member has its name");
        }
        is_replaced
    });
    let folder = if is_folder { format!("{wanted}/") } else { String::new() };
    Ok(Unpacked { folder: is_archive.then_some(folder), ..unpacked })
}

/// Keeps a failure to write apart from a failure to read.
struct Watched<W> {
    inner: W,
    failed: Option<io::Error>,
}

impl<W: Write> Write for Watched<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.inner.write_all(bytes).map(|()| bytes.len()).map_err(|error| {
            self.failed = Some(error);
            io::Error::other("the copy failed")
        })
    }

    fn flush(&mut self) -> io::Result<()> {
        self.inner.flush()
    }
}
