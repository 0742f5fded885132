//! Assigns ids and chunks to the records.

use hashbrown::HashTable;
use hashbrown::hash_table::Entry;
use shardc_reader::format::Checksum;

use super::Duplicates;
use super::entries::{Entries, InputFormat, Record, name_in_errors};
use crate::formats::cntk;
use crate::input::{Input, RecordError};
use crate::options::{Config, Keys};
use crate::util::quote_excerpt;

/// The index of a record's input, and the record's index within that input.
type RecordIndex = (u32, u32);

fn parse_numeric_key(key: &str) -> Result<u64, RecordError> {
    key.parse().ok().filter(|_| !key.starts_with('+')).ok_or_else(|| {
        let cause = format!("the key {} is not a number of up to 64 bits", quote_excerpt(key));
        RecordError::malformed(cause, "Use --keys string or --keys hash")
    })
}

/// Assigns the ids, and adds an error for each duplicate. A key may occur in several splits, and
/// has the same id in all. `inputs` must be sorted by split.
pub(crate) fn set_ids(
    all: &mut [Entries],
    inputs: &[Input],
    config: &Config,
    duplicates: Duplicates,
) {
    let mode = config.lattice.keys;
    let mut seen: HashTable<RecordIndex> =
        HashTable::with_capacity(all.iter().map(|e| e.records.len()).sum());
    for input in 0..all.len() {
        for number in 0..all[input].records.len() {
            let get = |(input, number): RecordIndex| {
                let Entries { keys, records, .. } = &all[input as usize];
                (records[number as usize].key(keys), &records[number as usize])
            };
            let current = (input as u32, number as u32);
            let (key, record) = get(current);
            let id = match mode {
                Keys::String => Ok(seen.len() as u64),
                Keys::Numeric => parse_numeric_key(key),
                Keys::Hash => Ok(cntk::hash_key(key)),
            };
            // Two records collide if their ids are equal or, with string keys, if their keys are.
            let hash = |key: &str, id: u64| match mode {
                Keys::String => Checksum::of(key.as_bytes()).0,
                _ => Checksum::of(&id.to_le_bytes()).0,
            };
            let id = id.and_then(|id| {
                let is_same = |&at: &RecordIndex| match mode {
                    Keys::String => get(at).0 == key,
                    _ => get(at).1.id == id,
                };
                let rehash = |&at: &RecordIndex| hash(get(at).0, get(at).1.id);
                let at = match seen.entry(hash(key, id), is_same, rehash) {
                    Entry::Vacant(vacant) => return Ok(vacant.insert(current)).map(|_| id),
                    Entry::Occupied(earlier) => earlier.into_mut(),
                };
                let (other, first) = get(*at);
                let file = &inputs[at.0 as usize];
                if other == key && file.split != inputs[input].split {
                    *at = current;
                    return Ok(first.id);
                }
                Err(collision_error(
                    [key, other],
                    id,
                    first,
                    all[at.0 as usize].format,
                    name_in_errors(file, config),
                    duplicates,
                ))
            });
            let ark_offset = (all[input].format == InputFormat::Ark).then_some(record.offset);
            let line = record.line;
            match id {
                Ok(id) => all[input].records[number].id = id,
                Err(error) => {
                    let error = ark_offset
                        .into_iter()
                        .fold(error, |f, at| f.with_location(format!("at offset {at}")));
                    all[input].errors.push((line, error));
                }
            }
        }
    }
}

#[cold]
fn collision_error(
    [key, other]: [&str; 2],
    id: u64,
    first: &Record,
    format: InputFormat,
    file: &str,
    duplicates: Duplicates,
) -> RecordError {
    let ark_offset = match format {
        InputFormat::Ark => format!("at offset {} of {file}", first.offset),
        _ => format!("on line {} of {file}", first.line),
    };
    if key == other {
        let cause = format!(
            "the key {} is a duplicate: it is already used {ark_offset}",
            quote_excerpt(key)
        );
        match duplicates {
            Duplicates::Rejected => RecordError::malformed(
                cause,
                "If you passed both an ark and its scp, pass only one. Otherwise rename one key, or \
                 put the inputs in separate splits with --split",
            ),
            Duplicates::Fatal => RecordError::fatal(
                cause,
                "Join only one file that has this key, such as either an ark or its scp",
            ),
        }
    } else {
        RecordError::malformed(
            format!(
                "the key {} has the same id, {id}, as {} {ark_offset}",
                quote_excerpt(key),
                quote_excerpt(other)
            ),
            "Use --keys string",
        )
    }
}

/// Numbers the chunks of one split, from 0. A chunk ends at each new input or archive, and before
/// it would exceed `limit` bytes.
pub(crate) fn set_chunks(split: &mut [Entries], limit: u64) {
    let mut chunks = 0_u32;
    for entries in split {
        let mut archive = None;
        let mut bytes = 0;
        for record in &mut entries.records {
            bytes += u64::from(record.size);
            if archive.replace(record.archive) != Some(record.archive) || bytes > limit {
                (chunks, bytes) = (chunks + 1, record.size.into());
            }
            record.chunk = chunks - 1;
        }
    }
}
