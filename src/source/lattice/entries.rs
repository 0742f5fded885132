//! Lists the records of one input, by parsing the lines of a TOC or an scp, or by scanning an ark.

use serde::{Deserialize, Serialize};
use shardc_reader::format::Checksum;

use super::archives::Named;
use super::extent::Unsized;
use super::window::{Place, SPAN, Window};
use super::{cntk, kaldi};
use crate::input::{Digest, Fault, Input, Loading, is_space};
use crate::printing::quoted;
use crate::{Error, OnError, Options, Result};

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(super) struct Record {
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
pub(super) enum Origin {
    Toc,
    Scp,
    #[default]
    Ark,
}

impl Origin {
    pub fn name(self) -> &'static str {
        match self {
            Self::Toc => "toc",
            Self::Scp => "scp",
            Self::Ark => "ark",
        }
    }
}

/// The records of one input.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct Entries {
    pub origin: Origin,
    /// The keys of all records, concatenated.
    pub keys: String,
    pub records: Vec<Record>,
    /// The errors, each with its line. [`Self::drop_rejected`] removes their records from
    /// `records`.
    pub faults: Vec<(u32, Fault)>,
    /// The digest of the input file.
    pub digest: Digest,
}

impl Record {
    pub fn key<'a>(&self, keys: &'a str) -> &'a str {
        &keys[self.key_start..][..self.key_bytes as usize]
    }

    pub fn set_bytes(&mut self, bytes: &[u8]) {
        (self.size, self.checksum) = (bytes.len() as u32, Checksum::of(bytes).0);
    }

    /// Adds the record's key, offset and archive to `error`.
    pub fn blame(&self, fault: Fault, keys: &str, archive: &str) -> Fault {
        let (key, offset) = (quoted(self.key(keys)), self.offset);
        fault.at(format!("{key}, at offset {offset} of {archive}"))
    }
}

/// Returns the name by which an error refers to another file. Under `--on-error skip` errors are
/// stored, so the name must not depend on where the inputs are.
pub(super) fn called<'a>(file: &'a Input, options: &Options) -> &'a str {
    if options.on_error == Some(OnError::Skip) { &file.origin.name } else { &file.origin.shown }
}

impl Entries {
    fn push(&mut self, key: &str, line: u32, archive: u32, offset: u64) -> &mut Record {
        let (key_start, key_bytes, last) = (self.keys.len(), key.len() as u32, self.records.len());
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

    /// Parses a TOC or an scp. Stops at the first error, unless `skip` is set and the error can be
    /// skipped.
    pub fn of_index<'a>(
        origin: Origin,
        text: &'a str,
        mut named: Named<'a>,
        skip: bool,
    ) -> Result<Self> {
        let (mut entries, mut last) = (Self { origin, ..Self::default() }, None);
        for (line, text) in (1..).zip(text.lines()).filter(|(_, text)| !text.trim().is_empty()) {
            let parsed = match origin {
                Origin::Toc => cntk::entry(text),
                _ => kaldi::entry(text).map(|(key, path, offset)| (key, path, Ok(offset))),
            };
            let entry = match parsed {
                // The bad line may have named a new archive, so later lines must not inherit the
                // old one.
                Err(fault) => Err(fault).inspect_err(|_| last = None),
                Ok((key, path, offset)) => {
                    let archive = match last {
                        Some((_, number)) if origin == Origin::Toc && path.trim().is_empty() => {
                            Ok(number)
                        }
                        Some((same, number)) if same == path => Ok(number),
                        _ if path.trim().is_empty() => Err(Fault::malformed(
                            "the path is empty, and no archive is named before it",
                            "Name one",
                        )),
                        _ => named.number(path)?.inspect(|&number| last = Some((path, number))),
                    };
                    offset.and_then(|offset| Ok((key, archive?, offset)))
                }
            };
            match entry {
                Ok((key, archive, offset)) => drop(entries.push(key, line, archive, offset)),
                Err(fault) => {
                    let stops = !skip || !fault.can_skip();
                    entries.faults.push((line, fault));
                    if stops {
                        break;
                    }
                }
            }
        }
        Ok(entries)
    }

    /// Lists and measures the records of the ark `archive`, whose archive number is `number`.
    pub fn of_ark(
        archive: &Input,
        number: u32,
        options: &Options,
        loading: &dyn Loading,
    ) -> Result<Self> {
        let (mut entries, mut window) = (Self::default(), Window::default());
        let (mut place, mut reported) = (Place { number, archive, offset: 0 }, 0);
        let limit = options.max_record.unwrap_or(u64::MAX);
        // No error can be skipped: without the end of one object, the start of the next is unknown.
        let fail = |fault: Fault| fault.for_good().error(&archive.origin, None);
        while place.offset < archive.size {
            if is_space(window.bytes(place, 1, || SPAN)?[0]) {
                place.offset += 1;
                continue;
            }
            let with_space = |bytes: &[u8], _| -> Result<_, Unsized> { Ok(kaldi::key(bytes)?.1) };
            let key = window.record(place, u64::MAX, || SPAN, with_space)?;
            let key = key.map_err(|fault| fail(fault.at(format!("at offset {}", place.offset))))?;
            place.offset += key.len() as u64;
            let (key, line) =
                (String::from_utf8_lossy(key.trim_ascii_end()), entries.records.len());
            let line = u32::try_from(line + 1).map_err(|_| too_many(archive))?;
            let mut record = *entries.push(&key, line, number, place.offset);
            let bytes = window.record(place, limit, || SPAN, kaldi::size)?;
            record.set_bytes(
                bytes.map_err(|f| fail(record.blame(f, &entries.keys, &archive.origin.shown)))?,
            );
            entries.records[line as usize - 1] = record;
            place.offset += u64::from(record.size);
            if place.offset - reported >= SPAN as u64 {
                loading.advance(place.offset - std::mem::replace(&mut reported, place.offset))?;
            }
        }
        Ok(entries)
    }

    /// Sorts the errors by line, and removes their records.
    pub fn tidy(&mut self) {
        if !self.faults.is_empty() {
            self.faults.sort_by_key(|&(line, _)| line);
            let has_fault =
                |line| self.faults.binary_search_by_key(&line, |&(line, _)| line).is_ok();
            self.records.retain(|record| !has_fault(record.line));
        }
    }

    /// Fails with the first error, ignoring those that can be skipped if `skip` is set.
    pub fn check(&self, input: &Input, skip: bool) -> Result<()> {
        match self.faults.iter().find(|(_, fault)| !skip || !fault.can_skip()) {
            Some((line, fault)) => {
                let line = (self.origin != Origin::Ark).then_some(u64::from(*line));
                Err(fault.error(&input.origin, line))
            }
            None => Ok(()),
        }
    }
}

fn too_many(archive: &Input) -> Error {
    Error::input(&archive.origin, "it has over 4 billion records. Split it")
}
