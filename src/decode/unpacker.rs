//! Opens inputs through their layers of compression and archives, with a build's settings.

use std::io;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use encoding_rs::Encoding;

use crate::decode::{LayerReader, UnpackedFile};
use crate::error::{Error, Result};
use crate::input::{FileFilter, Input, OnRead};
use crate::options::{Format, InputConfig};

/// The most members that [`Unpacker::first_members`] lists.
pub(crate) const FIRST_MEMBERS: usize = 8;

/// The most stored bytes that [`Unpacker::first_members`] reads.
const FIRST_BYTES: u64 = 1 << 20;

/// The settings by which every input of a build is unpacked.
#[derive(Debug)]
pub(crate) struct Unpacker {
    /// The encoding of text without a byte-order mark.
    pub encoding: &'static Encoding,
    /// Selects the members of archives.
    pub filter: FileFilter,
    /// Whether the members of archives are stored byte for byte.
    pub keeps_members: bool,
}

impl Unpacker {
    pub fn new(config: &InputConfig) -> Result<Self> {
        Ok(Self {
            encoding: config.encoding,
            filter: FileFilter::new(config)?,
            keeps_members: config.format == Some(Format::Bytes),
        })
    }

    pub fn layer_reader<'a>(
        &'a self,
        input: &'a Input,
        on_read: OnRead<'a>,
        visit: &'a mut dyn FnMut(UnpackedFile) -> io::Result<()>,
    ) -> LayerReader<'a> {
        LayerReader::new(input, self.encoding, &self.filter, on_read, visit)
            .keep_members(self.keeps_members)
    }

    /// Calls `look` with the file, or with each member of an archive, until it returns false. An
    /// error only ends the visit: the build reports it when it reads `input`.
    pub fn peek(
        &self,
        input: &Input,
        on_read: OnRead,
        mut look: impl FnMut(UnpackedFile) -> io::Result<bool>,
    ) {
        let mut visit = |file: UnpackedFile| {
            if look(file)? { Ok(()) } else { Err(io::Error::other("the rest is not needed")) }
        };
        if let Ok(stored) = input.open(input.full_range()) {
            _ = self.layer_reader(input, on_read, &mut visit).read(stored);
        }
    }

    /// Returns the names of the first few members of `packed`, or none if it is not a valid
    /// archive.
    pub fn first_members(&self, packed: &Input) -> Vec<String> {
        let mut names = Vec::new();
        let read = AtomicU64::new(0);
        let on_read = |bytes| {
            if read.fetch_add(bytes, Relaxed) < FIRST_BYTES { Ok(()) } else { Err(Error::Stopped) }
        };
        self.peek(packed, &on_read, |file| {
            names.extend(file.member.map(String::from));
            Ok(names.len() < FIRST_MEMBERS)
        });
        names
    }
}
