//! Lists the records of one input, by parsing the lines of a TOC or an scp, or by scanning an ark.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use shardc_reader::format::Checksum;

use super::archives::ArchiveResolver;
use super::reader::{ArchivePosition, ArchiveReader, BULK_READ_BYTES};
use crate::error::{Error, Result};
use crate::formats::{SizeError, Window, cntk, htk, is_space, kaldi};
use crate::input::{Digest, Input, RecordError};
use crate::options::Config;
use crate::progress::ProgressTracker;
use crate::util::quote_excerpt;

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Record {
    /// The start of the record's key in [`Entries::keys`].
    key_start: usize,
    key_bytes: u32,
    /// The record's line in its index, or its number in its ark, counted from 1.
    pub line: u32,
    pub archive: u32,
    pub offset: u64,
    /// The size in bytes, or 0 until it has been measured.
    pub size: u32,
    pub checksum: u64,
    pub id: u64,
    pub chunk: u32,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum InputFormat {
    Toc,
    Scp,
    /// CNTK's or HTK's list of feature files.
    Script,
    #[default]
    Ark,
}

impl InputFormat {
    pub fn name(self) -> &'static str {
        match self {
            Self::Toc => "toc",
            Self::Scp => "scp",
            Self::Script => "htk",
            Self::Ark => "ark",
        }
    }
}

/// The records of one input.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Entries {
    pub format: InputFormat,
    /// The keys of all records, concatenated.
    pub keys: String,
    pub records: Vec<Record>,
    /// The errors, each with its line. [`Self::drop_rejected`] removes their records from
    /// `records`.
    pub errors: Vec<(u32, RecordError)>,
    /// The part of its matrix that a record stands for, by line, if the index gives one.
    pub windows: BTreeMap<u32, Window>,
    /// The digest of the input file.
    pub digest: Digest,
}

impl Record {
    pub fn key<'a>(&self, keys: &'a str) -> &'a str {
        &keys[self.key_start..][..self.key_bytes as usize]
    }

    pub fn set_size_and_checksum(&mut self, bytes: &[u8]) {
        (self.size, self.checksum) = (bytes.len() as u32, Checksum::of(bytes).0);
    }

    /// Adds the record's key, offset and archive to `error`.
    pub fn add_context(&self, error: RecordError, keys: &str, archive: &str) -> RecordError {
        let key = quote_excerpt(self.key(keys));
        let offset = self.offset;
        error.with_location(format!("{key}, at offset {offset} of {archive}"))
    }
}

/// Returns the name by which an error refers to another file. Under `--on-error skip` errors are
/// stored, so the name must not depend on where the inputs are.
pub(crate) fn name_in_errors<'a>(file: &'a Input, config: &Config) -> &'a str {
    if config.input.skips_errors { &file.origin.name } else { &file.origin.display_name }
}

impl Entries {
    fn push(&mut self, key: &str, line: u32, archive: u32, offset: u64) -> &mut Record {
        let key_start = self.keys.len();
        let key_bytes = key.len() as u32;
        let last = self.records.len();
        self.keys += key;
        self.records.push(Record {
            key_start,
            key_bytes,
            line,
            archive,
            offset,
            ..Record::default()
        });
        &mut self.records[last]
    }

    /// Parses a TOC, an scp or a script. Stops at the first error that is not skipped. An scp's line
    /// may end in a range of its matrix if `has_windows`.
    pub fn parse_index<'a>(
        format: InputFormat,
        text: &'a str,
        mut resolver: ArchiveResolver<'a>,
        has_windows: bool,
    ) -> Result<Self> {
        let skip = resolver.config.input.skips_errors;
        let extension =
            if format == InputFormat::Script { htk::shared_extension(text) } else { "" };
        let mut entries = Self { format, ..Self::default() };
        let mut last = None;
        for (line, text) in (1..).zip(text.lines()).filter(|(_, text)| !text.trim().is_empty()) {
            let (text, mut window) = match format {
                InputFormat::Scp if has_windows => kaldi::split_window(text),
                _ => (text, None),
            };
            let parsed = match format {
                InputFormat::Toc => cntk::parse_toc_line(text),
                InputFormat::Script => htk::ScriptLine::parse(text).map(|line| {
                    window = line.window;
                    (line.name.strip_suffix(extension).unwrap_or(line.name), line.path, Ok(0))
                }),
                _ => kaldi::parse_scp_line(text).map(|(key, path, offset)| (key, path, Ok(offset))),
            };
            entries.windows.extend(window.map(|window| (line, window)));
            let entry = match parsed {
                // The bad line may have named a new archive, so later lines must not inherit the
                // old one.
                Err(error) => Err(error).inspect_err(|_| last = None),
                Ok((key, path, offset)) => {
                    let archive = match last {
                        Some((_, number))
                            if format == InputFormat::Toc && path.trim().is_empty() =>
                        {
                            Ok(number)
                        }
                        Some((same, number)) if same == path => Ok(number),
                        _ if path.trim().is_empty() => Err(RecordError::malformed(
                            "the path is empty, and no earlier line names an archive",
                            "Add the archive's path",
                        )),
                        _ => resolver.resolve(path)?.inspect(|&number| last = Some((path, number))),
                    };
                    offset.and_then(|offset| Ok((key, archive?, offset)))
                }
            };
            match entry {
                Ok((key, archive, offset)) => drop(entries.push(key, line, archive, offset)),
                Err(error) => {
                    let stops = !skip || !error.can_skip();
                    entries.errors.push((line, error));
                    if stops {
                        break;
                    }
                }
            }
        }
        Ok(entries)
    }

    /// Lists and measures the records of the ark `archive`, whose archive number is `number`.
    pub fn scan_ark(
        archive: &Input,
        number: u32,
        config: &Config,
        progress: &ProgressTracker,
    ) -> Result<Self> {
        let mut entries = Self::default();
        let mut reader = ArchiveReader::default();
        let mut position = ArchivePosition { number, archive, offset: 0 };
        let mut reported = 0;
        let limit = config.lattice.max_record;
        // No error can be skipped: without the end of one object, the start of the next is unknown.
        let fail = |error: RecordError| error.into_fatal().to_error(&archive.origin, None);
        while position.offset < archive.size {
            if is_space(reader.read_at_least(position, 1, || BULK_READ_BYTES)?[0]) {
                position.offset += 1;
                continue;
            }
            let with_space =
                |bytes: &[u8], _| -> Result<_, SizeError> { Ok(kaldi::parse_key(bytes)?.1) };
            let key = reader.read_record(position, u64::MAX, || BULK_READ_BYTES, with_space)?;
            let key = key.map_err(|error| {
                fail(error.with_location(format!("at offset {}", position.offset)))
            })?;
            position.offset += key.len() as u64;
            let key = String::from_utf8_lossy(key.trim_ascii_end());
            let line = entries.records.len();
            let line = u32::try_from(line + 1).map_err(|_| too_many_records(archive))?;
            let mut record = *entries.push(&key, line, number, position.offset);
            let bytes =
                reader.read_record(position, limit, || BULK_READ_BYTES, kaldi::object_size)?;
            record.set_size_and_checksum(bytes.map_err(|f| {
                fail(record.add_context(f, &entries.keys, &archive.origin.display_name))
            })?);
            entries.records[line as usize - 1] = record;
            position.offset += u64::from(record.size);
            if position.offset - reported >= BULK_READ_BYTES as u64 {
                progress
                    .advance(position.offset - std::mem::replace(&mut reported, position.offset))?;
            }
        }
        Ok(entries)
    }

    /// Sorts the errors by line, and removes their records.
    pub fn drop_rejected(&mut self) {
        if !self.errors.is_empty() {
            self.errors.sort_by_key(|&(line, _)| line);
            let has_error =
                |line| self.errors.binary_search_by_key(&line, |&(line, _)| line).is_ok();
            self.records.retain(|record| !has_error(record.line));
        }
    }

    /// Fails with the first error, ignoring those that can be skipped if `skip` is set.
    pub fn check(&self, input: &Input, skip: bool) -> Result<()> {
        match self.errors.iter().find(|(_, error)| !skip || !error.can_skip()) {
            Some((line, error)) => {
                let line = (self.format != InputFormat::Ark).then_some(u64::from(*line));
                Err(error.to_error(&input.origin, line))
            }
            None => Ok(()),
        }
    }
}

fn too_many_records(archive: &Input) -> Error {
    Error::input(&archive.origin, "the input has more than 4 billion records. Split it")
}
