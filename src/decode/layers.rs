//! Unpacks the layers of compression and archiving around an input, and yields the files inside.

use std::cell::Cell;
use std::collections::HashSet;
use std::io::{self, BufReader, Read};

use encoding_rs::{Encoding, UTF_8};

use super::archive::zip::Zip;
use super::archive::{ArchiveExtras, BROKEN_LINK, MemberSelector, VisitMember, tar};
use super::encoding::DecodingReader;
use super::expansion_limit::ExpansionLimit;
use super::file_type::{FileType, placeholder_error, sniff};
use super::line_ends::{LineEndNormalizer, TextKind};
use crate::error::{Error, IoContext, Result};
use crate::input::{
    CountingReader, FileFilter, Input, OnRead, Origin, RecordError, ReportingReader,
    take_read_failure,
};

/// The nesting limit. It allows a compressed member of a twice-compressed archive, and stops files
/// that contain themselves.
const MAX_LAYERS: usize = 4;
/// The longest member name: the limit for a path on Linux.
const MAX_NAME: usize = 4096;
const BUFFER_BYTES: usize = 32 << 10;

/// A file or an archive member, with all compression removed.
pub(crate) struct UnpackedFile<'a> {
    pub origin: Origin,
    /// The member's name in its archive.
    pub(crate) member: Option<&'a str>,
    pub(crate) file_type: FileType,
    /// The bytes that were read to detect the file type.
    head: Vec<u8>,
    rest: &'a mut dyn Read,
}

impl<'a> UnpackedFile<'a> {
    /// Reads the first bytes of `rest` and detects the file type. Text without a byte-order mark is
    /// assumed to be in `encoding`.
    pub(crate) fn new(
        origin: Origin,
        rest: &'a mut dyn Read,
        encoding: &'static Encoding,
    ) -> io::Result<Self> {
        let (file_type, head) = sniff(rest, encoding)?;
        Ok(Self { origin, member: None, file_type, head, rest })
    }

    /// Returns at least the first `count` bytes, or all if there are fewer, without consuming them.
    pub fn peek(&mut self, count: usize) -> io::Result<&[u8]> {
        self.rest.take(count.saturating_sub(self.head.len()) as u64).read_to_end(&mut self.head)?;
        Ok(&self.head)
    }

    /// Returns a reader of the raw bytes, without text decoding.
    pub fn bytes(self) -> impl Read + 'a {
        io::Cursor::new(self.head).chain(self.rest)
    }

    /// Returns an error if the first bytes show that the file is not text.
    pub fn error(&self) -> Option<RecordError> {
        match &self.file_type {
            FileType::Text(..) => None,
            FileType::Compressed(_) | FileType::Tar | FileType::Zip => {
                Some(RecordError::NestedArchive)
            }
            FileType::Unreadable(error) => Some(error.clone()),
        }
    }

    /// Returns the file's encoding, and its text as UTF-8 with LF line ends. Fails if it is not
    /// text.
    pub fn into_text(
        self,
        text_kind: TextKind,
    ) -> Result<(&'static Encoding, impl Read + 'a), RecordError> {
        let FileType::Text(encoding, bom_length) = self.file_type else {
            return Err(self.error().unwrap_or(RecordError::NestedArchive));
        };
        let mut head = io::Cursor::new(self.head);
        head.set_position(bom_length as u64);
        let bytes = head.chain(self.rest);
        let text: Box<dyn Read> = if encoding == UTF_8 {
            Box::new(bytes)
        } else {
            Box::new(DecodingReader::new(BufReader::new(bytes), encoding))
        };
        Ok((encoding, LineEndNormalizer::new(text, text_kind)))
    }
}

/// The input's stored size, and the bytes that each layer has produced, for [`ExpansionLimit`].
#[derive(Default)]
struct LayerSizes {
    stored: Cell<u64>,
    layers: [Cell<u64>; MAX_LAYERS + 2],
}

/// Reads one input through all its layers.
pub(crate) struct LayerReader<'a> {
    input: &'a Input,
    encoding: &'static Encoding,
    filter: &'a FileFilter,
    on_read: OnRead<'a>,
    visit: &'a mut dyn FnMut(UnpackedFile) -> io::Result<()>,
    /// The archive's links, markers and skipped files; or why the input, though valid, is not what
    /// was asked for.
    outcome: Result<ArchiveExtras, String>,
    is_zip: bool,
    /// Whether a member is left as it is, even if it is compressed.
    keeps_members: bool,
    /// The hashes of the member names seen so far, to detect duplicates. `None` if duplicates are
    /// allowed.
    names: Option<HashSet<u128>>,
}

impl<'a> LayerReader<'a> {
    /// Creates a reader that calls `visit` with the input's only file, or with each selected
    /// member.
    pub fn new(
        input: &'a Input,
        encoding: &'static Encoding,
        filter: &'a FileFilter,
        on_read: OnRead<'a>,
        visit: &'a mut dyn FnMut(UnpackedFile) -> io::Result<()>,
    ) -> Self {
        let outcome = Ok(ArchiveExtras::default());
        Self {
            input,
            encoding,
            filter,
            on_read,
            visit,
            outcome,
            is_zip: false,
            keeps_members: false,
            names: Some(HashSet::new()),
        }
    }

    /// Accepts duplicate member names and links. The caller must keep the members, so that it can
    /// replace an earlier one and follow links.
    pub fn allow_duplicates_and_links(self) -> Self {
        Self { names: None, ..self }
    }

    pub fn keep_members(self, keeps_members: bool) -> Self {
        Self { keeps_members, ..self }
    }

    /// Unpacks `stored`, which must yield the whole input.
    pub fn read(mut self, stored: impl Read) -> Result<ArchiveExtras> {
        let origin = &self.input.origin;
        let mut stored = CountingReader { inner: ReportingReader(stored, self.on_read), bytes: 0 };
        let sizes = LayerSizes { stored: self.input.size.into(), ..LayerSizes::default() };
        let member = self.input.spooled_at.map(|_| "");
        let read = self.unpack(origin.clone(), &mut stored, &sizes, 0, member, member.is_none());
        match read.map_err(|error| take_read_failure().unwrap_or(error)) {
            Err(error) if error.kind() == io::ErrorKind::Unsupported => {
                return Err(Error::input(origin, format!("{error}. Unpack it first")));
            }
            Err(error) if is_from_decoder(&error) => {
                // The cause may quote a whole header of garbage.
                let cause: String = error.to_string().chars().take(120).collect();
                let location =
                    (!self.is_zip).then(|| format!(" at or before byte {}", stored.bytes));
                let location = location.unwrap_or_default();
                let message = format!(
                    "damaged or cut short{location}: {cause}. Download or compress the file again"
                );
                return Err(Error::input(origin, message));
            }
            read => read.io_context("read", origin.display_name.as_ref())?,
        }
        self.outcome.map_err(|problem| Error::input(origin, problem))
    }

    /// Unpacks one layer, and recurses. `check_extension` is set while no compression has been
    /// removed from `bytes`, so their extension should match them.
    fn unpack(
        &mut self,
        origin: Origin,
        bytes: &mut dyn Read,
        sizes: &LayerSizes,
        depth: usize,
        member: Option<&str>,
        check_extension: bool,
    ) -> io::Result<()> {
        // A pipe has no size, so use the bytes read so far.
        let is_pipe = self.input.size == 0;
        let stored = if is_pipe { &sizes.layers[0] } else { &sizes.stored };
        let bytes = &mut ExpansionLimit { inner: bytes, unpacked: &sizes.layers[depth], stored };
        let mut file = UnpackedFile { member, ..UnpackedFile::new(origin, bytes, self.encoding)? };
        if member.is_some() && (self.keeps_members || file.origin.is_media()) {
            return (self.visit)(file);
        }
        let placeholder = placeholder_error(&file.origin.display_name, Some(&file.file_type));
        if let Some(error) = placeholder.filter(|_| check_extension) {
            file.file_type = FileType::Unreadable(error);
        }
        let buffered = |file| BufReader::with_capacity(BUFFER_BYTES, UnpackedFile::bytes(file));
        match file.file_type {
            FileType::Compressed(compression) if depth < MAX_LAYERS => {
                let origin = file.origin.clone();
                self.unpack(
                    origin,
                    &mut compression.decoder(buffered(file))?,
                    sizes,
                    depth + 1,
                    member,
                    false,
                )
            }
            FileType::Tar if member.is_none() => {
                self.read_archive(sizes, depth, |members, visit| {
                    tar::read(&mut buffered(file), members, visit)
                })
            }
            FileType::Zip if member.is_none() && depth == 0 => {
                self.is_zip = true;
                let zip = Zip::open(self.input, self.on_read)?;
                if zip.is_document() && self.input.member.is_none() {
                    let file_type =
                        FileType::Unreadable(RecordError::NotText("an office document or e-book"));
                    return (self.visit)(UnpackedFile { file_type, ..file });
                }
                self.read_archive(sizes, depth, |members, visit| zip.read(members, visit))
            }
            FileType::Text(..) if self.input.member.is_some() && member.is_none() => {
                self.outcome = Err("this file is not a tar or zip archive. Remove ::MEMBER".into());
                Ok(())
            }
            _ => (self.visit)(file),
        }
    }

    fn read_archive(
        &mut self,
        sizes: &LayerSizes,
        depth: usize,
        read: impl FnOnce(&mut MemberSelector, &mut VisitMember) -> io::Result<()>,
    ) -> io::Result<()> {
        let input = self.input;
        let hash_of = |name: &str| twox_hash::XxHash3_128::oneshot(name.as_bytes());
        let mut members = MemberSelector::new(input, self.filter);
        read(&mut members, &mut |name, bytes| {
            if name.len() > MAX_NAME {
                return Err(io::Error::other(format!(
                    "a member's name is longer than {MAX_NAME} bytes"
                )));
            }
            if self.names.as_mut().is_some_and(|names| !names.insert(hash_of(name))) {
                let cause = format!(
                    "the archive contains {name} twice, as happens after tar -r, and only the \
                     last copy is current"
                );
                return Err(io::Error::new(io::ErrorKind::Unsupported, cause));
            }
            self.unpack(input.origin.member(name), bytes, sizes, depth + 1, Some(name), true)
        })?;
        self.outcome = members.finish();
        let (Ok(extras), Some(names)) = (&mut self.outcome, &self.names) else { return Ok(()) };
        // The bytes of a link's target have already been streamed, and cannot be read again.
        for link in std::mem::take(&mut extras.links) {
            if link.is_hard || names.contains(&hash_of(&link.target)) {
                let cause = format!("the member {} is a link to {}", link.name, link.target);
                return Err(io::Error::new(io::ErrorKind::Unsupported, cause));
            }
            extras.skipped_files.add(input.origin.member(&link.name), BROKEN_LINK);
        }
        Ok(())
    }
}

/// Returns whether `error` reports corrupt data rather than a failed read.
fn is_from_decoder(error: &io::Error) -> bool {
    use io::ErrorKind::*;
    error.raw_os_error().is_none()
        && matches!(error.kind(), InvalidData | InvalidInput | UnexpectedEof | Other)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failed_read_is_not_called_damage_even_without_an_errno() {
        assert!(!is_from_decoder(&io::ErrorKind::TimedOut.into()));
        assert!(!is_from_decoder(&io::Error::from_raw_os_error(libc::EINVAL)));
        assert!(is_from_decoder(&io::Error::other("bad block header")));
    }
}
