//! Reads the records that a TOC or an scp points to, to find their sizes and checksums.

use rayon::prelude::*;

use super::entries::{Entries, InputFormat, Record, name_in_errors};
use super::reader::{
    ArchivePosition, ArchiveReader, BULK_READ_BYTES, DEFAULT_READ_BYTES, MISMATCH_REMEDY,
};
use crate::error::Result;
use crate::formats::{cntk, invalid, kaldi};
use crate::input::{Input, RecordError};
use crate::options::{Config, Sizes};
use crate::progress::ProgressTracker;

/// The number of records that a thread takes at a time.
const RECORDS_PER_TASK: usize = 256;

/// Returns how many bytes to read from the first of `records` to reach the records that follow it
/// closely.
pub(crate) fn prefetch_bytes(records: &[Record]) -> usize {
    let first = &records[0];
    let mut bytes = 0;
    for pair in records.windows(2).take_while(|pair| pair[1].archive == first.archive) {
        let gap = pair[1].offset.wrapping_sub(pair[0].offset);
        // A size is 0 until it has been measured, so allow a wider gap then.
        let is_close = gap
            <= u64::from(pair[0].size)
                + if pair[0].size > 0 { 4096 } else { BULK_READ_BYTES as u64 };
        if !is_close || bytes >= BULK_READ_BYTES {
            break;
        }
        bytes += gap as usize;
    }
    bytes
}

/// Sets the size and the checksum of each record, and adds an error for each invalid one.
pub(crate) fn measure(
    entries: &mut Entries,
    archives: &[Input],
    config: &Config,
    progress: &ProgressTracker,
) -> Result<()> {
    let gaps = (config.lattice.sizes == Sizes::Gap).then(|| gap_sizes(entries, archives));
    let Entries { format, keys, records, errors, windows, .. } = entries;
    let limit = config.lattice.max_record;
    let checks_keys = *format == InputFormat::Scp && config.lattice.check_keys;
    let measure_task = |reader: &mut ArchiveReader, (task, records): (usize, &mut [Record])| {
        // Rayon still runs the tasks after a failure, so each first checks for a stop.
        progress.advance(0)?;
        let mut errors = Vec::new();
        let mut done = 0;
        for i in 0..records.len() {
            let Record { archive: number, offset, line, .. } = records[i];
            let mut position =
                ArchivePosition { number, archive: &archives[number as usize], offset };
            let window = windows.get(&line);
            // A part of a matrix has a key of its own, and many lines may take parts of one matrix.
            let checks_keys = checks_keys && window.is_none();
            let is_same = |before: &&Record| {
                before.size > 0 && (before.archive, before.offset) == (number, offset)
            };
            if let Some(&Record { size, checksum, .. }) =
                records[..i].last().filter(is_same).filter(|_| window.is_some())
            {
                (records[i].size, records[i].checksum) = (size, checksum);
                continue;
            }
            let mut frame_bytes = Ok(0);
            if *format == InputFormat::Script {
                let frames =
                    reader.read_htk_header(position)?.and_then(|header| header.bytes_of(window));
                frame_bytes = frames.map(|bytes| {
                    (position.offset, records[i].offset) = (bytes.start, bytes.start);
                    (bytes.end - bytes.start) as usize
                });
            }
            let size = |bytes: &[u8], at_eof| match (&gaps, *format) {
                (Some(gaps), _) => gaps[task * RECORDS_PER_TASK + i].clone().or_else(invalid),
                (_, InputFormat::Script) => Ok(*frame_bytes.as_ref().unwrap_or(&0)),
                (_, InputFormat::Toc) => cntk::lattice_size(bytes),
                _ => kaldi::object_size(bytes, at_eof),
            };
            let prefetch = || prefetch_bytes(&records[i..]);
            let key = records[i].key(keys);
            let is_misplaced = checks_keys && follows_other_key(reader, position, key, prefetch)?;
            let mut bytes = match &frame_bytes {
                Err(error) => Err(error.clone()),
                Ok(0) if *format == InputFormat::Script => Ok(&[][..]),
                Ok(_) => reader.read_record(position, limit, prefetch, size)?,
            };
            if let (InputFormat::Scp, Ok(object)) = (*format, &bytes)
                && !kaldi::is_binary(object)
            {
                bytes = check_text_start(position, object, checks_keys.then_some(key))?.and(bytes);
            }
            if is_misplaced && bytes.is_ok() {
                bytes = Err(wrong_key_error());
            }
            match bytes {
                Ok(bytes) => records[i].set_size_and_checksum(bytes),
                Err(error) => errors.push((
                    line,
                    records[i].add_context(error, keys, name_in_errors(position.archive, config)),
                )),
            }
            done += u64::from(records[i].size);
        }
        progress.advance(done).map(|()| errors)
    };
    let tasks = records
        .par_chunks_mut(RECORDS_PER_TASK)
        .enumerate()
        .map_init(ArchiveReader::default, measure_task);
    for found in tasks.collect::<Vec<Result<_>>>() {
        errors.extend(found?);
    }
    Ok(())
}

/// Whether the object at `position` follows a space, as in an ark, but not `key` and a space.
/// `prefetch` returns how many bytes of records will be read next.
fn follows_other_key(
    reader: &mut ArchiveReader,
    position: ArchivePosition,
    key: &str,
    prefetch: impl Fn() -> usize,
) -> Result<bool> {
    let length = position.offset.min(key.len() as u64 + 1) as usize;
    if length == 0 || position.offset >= position.archive.size {
        return Ok(false);
    }
    let start = ArchivePosition { offset: position.offset - length as u64, ..position };
    let before = &reader
        .read_at_least(start, length, || length + prefetch().max(DEFAULT_READ_BYTES))?[..length];
    Ok(matches!(before, [found @ .., b' ' | b'\t'] if found != key.as_bytes()))
}

fn wrong_key_error() -> RecordError {
    RecordError::fatal(
        "the ark has a different key before this offset, so the object belongs to another record",
        "If the ark was rewritten, compile the ark itself or its new scp. If only the keys were \
         renamed, as by Kaldi's copy_data_dir.sh, add --check-keys=false",
    )
}

/// Checks that a text object starts right after a key, which must be `key` if that is given. Text
/// objects have no magic bytes, so only the key can reveal a wrong offset.
fn check_text_start(
    ArchivePosition { archive, offset, .. }: ArchivePosition,
    object: &[u8],
    key: Option<&str>,
) -> Result<Result<(), RecordError>> {
    if offset == 0 {
        let end = object.len() as u64;
        let after = archive.read_range(end..archive.size.min(end + kaldi::MAX_KEY_BYTES as u64))?;
        return Ok(if kaldi::is_lone_text_object(object, &after, key) {
            Ok(())
        } else {
            Err(RecordError::fatal(
                "the file starts with a key, as an ark does, and not with an object",
                "Write the line as KEY ARK:OFFSET, with the offset just after the key and its \
                 space, or compile the ark itself",
            ))
        });
    }
    let before = archive.read_range(offset.saturating_sub(kaldi::MAX_KEY_BYTES as u64)..offset)?;
    Ok(match kaldi::key_before(&before) {
        None => Err(RecordError::malformed("no object starts there", MISMATCH_REMEDY)),
        Some(found) if key.is_some_and(|key| key != found) => Err(wrong_key_error()),
        Some(_) => Ok(()),
    })
}

/// Returns the record sizes by CNTK's rule: a record ends at the next line's offset or, if that is
/// 0 or there is no next line, at the end of its archive.
fn gap_sizes(entries: &Entries, archives: &[Input]) -> Vec<Result<usize, String>> {
    let records = &entries.records;
    let gap = |(i, record): (usize, &Record)| {
        let next = records.get(i + 1);
        let lines = record.line..next.map_or(u32::MAX, |next| next.line);
        let first_later = entries.errors.partition_point(|(line, _)| *line < record.line);
        let end = next.map(|next| next.offset).filter(|&offset| offset > 0);
        match end.unwrap_or(archives[record.archive as usize].size) {
            _ if entries.errors.get(first_later).is_some_and(|(line, _)| lines.contains(line)) => {
                Err("with --sizes gap the record ends at the next line's offset, which is \
                     unreadable"
                    .into())
            }
            end if end <= record.offset => Err(format!(
                "with --sizes gap the record would end at offset {end}, so the TOC is not in file \
                 order"
            )),
            end => Ok((end - record.offset) as usize),
        }
    };
    records.iter().enumerate().map(gap).collect()
}
