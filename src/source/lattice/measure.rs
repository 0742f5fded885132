//! Reads the records that a TOC or an scp points to, to find their sizes and checksums.

use rayon::prelude::*;

use super::entries::{Entries, Origin, Record, called};
use super::extent::bad;
use super::window::{GUESS, MISMATCH, Place, SPAN, Window};
use super::{cntk, kaldi};
use crate::input::{Fault, Input, Loading};
use crate::{Options, Result, Sizes};

/// The number of records that a thread takes at a time.
const LOT: usize = 256;

/// Returns how many bytes to read from the first of `records` to reach the records that follow it
/// closely.
pub(super) fn ahead(records: &[Record]) -> usize {
    let (first, mut bytes) = (&records[0], 0);
    for pair in records.windows(2).take_while(|pair| pair[1].archive == first.archive) {
        let gap = pair[1].offset.wrapping_sub(pair[0].offset);
        // A size is 0 until it has been measured, so allow a wider gap then.
        let is_close =
            gap <= u64::from(pair[0].size) + if pair[0].size > 0 { 4096 } else { SPAN as u64 };
        if !is_close || bytes >= SPAN {
            break;
        }
        bytes += gap as usize;
    }
    bytes
}

/// Sets the size and the checksum of each record, and adds an error for each invalid one.
pub(super) fn measure(
    entries: &mut Entries,
    archives: &[Input],
    options: &Options,
    loading: &dyn Loading,
) -> Result<()> {
    let gaps = (options.sizes == Some(Sizes::Gap)).then(|| gaps(entries, archives));
    let Entries { origin, keys, records, faults, .. } = entries;
    let limit = options.max_record.unwrap_or(u64::MAX);
    let checks_keys = *origin == Origin::Scp && options.check_keys != Some(false);
    let measure_lot = |window: &mut Window, (lot, records): (usize, &mut [Record])| {
        // Rayon still runs the tasks after a failure, so each first checks for a stop.
        loading.advance(0)?;
        let (mut faults, mut done) = (Vec::new(), 0);
        for i in 0..records.len() {
            let Record { archive: number, offset, line, .. } = records[i];
            let place = Place { number, archive: &archives[number as usize], offset };
            let size = |bytes: &[u8], is_all| match (&gaps, *origin) {
                (Some(gaps), _) => gaps[lot * LOT + i].clone().or_else(bad),
                (_, Origin::Toc) => cntk::size(bytes),
                _ => kaldi::size(bytes, is_all),
            };
            let reach = || ahead(&records[i..]);
            let key = records[i].key(keys);
            let is_misplaced = checks_keys && follows_other_key(window, place, key, reach)?;
            let mut bytes = window.record(place, limit, reach, size)?;
            if *origin == Origin::Scp && bytes.as_ref().is_ok_and(|b| !kaldi::is_binary(b)) {
                bytes = check_text(place, checks_keys.then_some(key))?.and(bytes);
            }
            if is_misplaced && bytes.is_ok() {
                bytes = Err(other_key());
            }
            match bytes {
                Ok(bytes) => records[i].set_bytes(bytes),
                Err(fault) => faults
                    .push((line, records[i].blame(fault, keys, called(place.archive, options)))),
            }
            done += u64::from(records[i].size);
        }
        loading.advance(done).map(|()| faults)
    };
    let lots = records.par_chunks_mut(LOT).enumerate().map_init(Window::default, measure_lot);
    for found in lots.collect::<Vec<Result<_>>>() {
        faults.extend(found?);
    }
    Ok(())
}

/// Whether the object at `position` follows a space, as in an ark, but not `key` and a space.
/// `prefetch` returns how many bytes of records will be read next.
fn follows_other_key(
    window: &mut Window,
    place: Place,
    key: &str,
    reach: impl Fn() -> usize,
) -> Result<bool> {
    let length = place.offset.min(key.len() as u64 + 1) as usize;
    if length == 0 || place.offset >= place.archive.size {
        return Ok(false);
    }
    let start = Place { offset: place.offset - length as u64, ..place };
    let before = &window.bytes(start, length, || length + reach().max(GUESS))?[..length];
    Ok(matches!(before, [found @ .., b' ' | b'\t'] if found != key.as_bytes()))
}

fn other_key() -> Fault {
    Fault::fatal(
        "the ark has another key before this offset, so the object is another record's",
        "If the ark was written again, compile it or the scp that was written with it. If only the \
         keys were renamed, as by Kaldi's copy_data_dir.sh, add --check-keys=false",
    )
}

/// Checks that a text object starts right after a key, which must be `key` if that is given. Text
/// objects have no magic bytes, so only the key can reveal a wrong offset.
fn check_text(
    Place { archive, offset, .. }: Place,
    key: Option<&str>,
) -> Result<Result<(), Fault>> {
    let before = archive.bytes(offset.saturating_sub(kaldi::MAX_KEY as u64)..offset)?;
    Ok(match kaldi::key_before(&before) {
        _ if before.is_empty() => Ok(()),
        None => Err(Fault::malformed("no object starts there", MISMATCH)),
        Some(found) if key.is_some_and(|key| key != found) => Err(other_key()),
        Some(_) => Ok(()),
    })
}

/// Returns the record sizes by CNTK's rule: a record ends at the next line's offset or, if that is
/// 0 or there is no next line, at the end of its archive.
fn gaps(entries: &Entries, archives: &[Input]) -> Vec<Result<usize, String>> {
    let records = &entries.records;
    let gap = |(i, record): (usize, &Record)| {
        let next = records.get(i + 1);
        let lines = record.line..next.map_or(u32::MAX, |next| next.line);
        let first_later = entries.faults.partition_point(|(line, _)| *line < record.line);
        let end = next.map(|next| next.offset).filter(|&offset| offset > 0);
        match end.unwrap_or(archives[record.archive as usize].size) {
            _ if entries.faults.get(first_later).is_some_and(|(line, _)| lines.contains(line)) => {
                Err("under --sizes gap it ends at the next line's offset, which is unreadable"
                    .into())
            }
            end if end <= record.offset => Err(format!(
                "under --sizes gap it would end at offset {end}, so the TOC is not in file order"
            )),
            end => Ok((end - record.offset) as usize),
        }
    };
    records.iter().enumerate().map(gap).collect()
}
