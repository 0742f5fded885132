//! Parses HTK's feature files, and the scripts in which HTK and CNTK list them.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::Window;
use crate::input::RecordError;
use crate::util::quote_excerpt;

pub(crate) const HEADER_BYTES: usize = 12;
/// The flag `_C` of a parameter kind: values are int16, after a float scale and offset for each column.
const COMPRESSED: u16 = 0o2000;
/// The flag `_K`: the file ends in a checksum of two bytes.
const HAS_CHECKSUM: u16 = 0o10000;
/// The parameter kinds `WAVEFORM`, `IREFC` and `DISCRETE`, whose values are not floats.
const INTEGER_KINDS: [u16; 3] = [0, 5, 10];

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Header {
    frames: u32,
    /// The time from one frame to the next, in units of 100 ns.
    pub period: u32,
    pub frame_bytes: u16,
    is_compressed: bool,
    is_big_endian: bool,
}

impl Header {
    /// Parses the `head` of a file of `size` bytes. The byte order is the one in which the header
    /// gives that size.
    pub fn parse(head: &[u8], size: u64) -> Result<Self, RecordError> {
        let read = |is_big_endian: bool| {
            let number = |bytes: &[u8]| {
                let push = |number: u32, &byte: &u8| number << 8 | u32::from(byte);
                if is_big_endian {
                    bytes.iter().fold(0, push)
                } else {
                    bytes.iter().rev().fold(0, push)
                }
            };
            let head = head.get(..HEADER_BYTES)?;
            let [stored, period, frame_bytes, kind] =
                [0..4, 4..8, 8..10, 10..12].map(|at| number(&head[at]));
            let (frame_bytes, kind) = (frame_bytes as u16, kind as u16);
            let is_compressed = kind & COMPRESSED != 0;
            let expected = HEADER_BYTES as u64 + u64::from(stored) * u64::from(frame_bytes);
            let is_whole = size == expected || kind & HAS_CHECKSUM != 0 && size == expected + 2;
            // The scales and offsets count as four frames.
            let frames = stored.checked_sub(if is_compressed { 4 } else { 0 })?;
            let header = Self { frames, period, frame_bytes, is_compressed, is_big_endian };
            (is_whole && frame_bytes > 0).then_some((header, kind))
        };
        match read(true).or_else(|| read(false)) {
            Some((header, kind))
                if !INTEGER_KINDS.contains(&(kind & 0o77))
                    && header.frame_bytes % header.value_bytes() == 0 =>
            {
                Ok(header)
            }
            Some(_) => Err(RecordError::malformed(
                "the HTK file holds integers, such as a waveform, and not features",
                "Extract features first, as with HCopy",
            )),
            None => Err(RecordError::malformed(
                format!(
                    "the file is not in HTK's format, or is cut short: its header does not give its size of {size} bytes"
                ),
                "Check the path, or write the file again",
            )),
        }
    }

    fn value_bytes(&self) -> u16 {
        if self.is_compressed { 2 } else { 4 }
    }

    /// Returns the number of values in a frame.
    pub fn width(&self) -> u32 {
        (self.frame_bytes / self.value_bytes()).into()
    }

    /// Returns where the scales and offsets of a compressed file are. The range is empty in any other.
    pub fn scale_bytes(&self) -> Range<u64> {
        let start = HEADER_BYTES as u64;
        start..start + u64::from(self.is_compressed) * 8 * u64::from(self.width())
    }

    /// Returns where the frames of `window` are in the file.
    pub fn bytes_of(&self, window: Option<&Window>) -> Result<Range<u64>, RecordError> {
        let frames = match window.and_then(|window| window.rows) {
            None => 0..self.frames,
            Some([first, last]) if first <= last && last < self.frames => first..last + 1,
            Some([first, last]) => {
                let cause = format!(
                    "the range is [{first},{last}], but the file has {} frames",
                    self.frames
                );
                return Err(RecordError::malformed(
                    cause,
                    "Write the first and the last frame, counted from 0",
                ));
            }
        };
        let position =
            |frame| self.scale_bytes().end + u64::from(frame) * u64::from(self.frame_bytes);
        Ok(position(frames.start)..position(frames.end))
    }

    /// Appends the values of some `frames`. `scales` are the file's [`Self::scale_bytes`].
    pub fn append_floats(&self, frames: &[u8], scales: &[u8], out: &mut Vec<f32>) {
        let floats = |bytes: &[u8], out: &mut Vec<f32>| {
            let values = bytes.as_chunks().0.iter().copied();
            if self.is_big_endian {
                out.extend(values.map(f32::from_be_bytes))
            } else {
                out.extend(values.map(f32::from_le_bytes))
            }
        };
        if !self.is_compressed {
            return floats(frames, out);
        }
        let mut both = Vec::new();
        floats(scales, &mut both);
        let (scales, offsets) = both.split_at(both.len() / 2);
        let integer = if self.is_big_endian { i16::from_be_bytes } else { i16::from_le_bytes };
        let values = frames.as_chunks().0.iter().zip(scales.iter().zip(offsets).cycle());
        out.extend(
            values.map(|(&bytes, (scale, offset))| (f32::from(integer(bytes)) + offset) / scale),
        );
    }
}

/// A line of a script: `NAME=FILE[FIRST,LAST]`, `NAME=FILE` or `FILE`.
pub(crate) struct ScriptLine<'a> {
    pub name: &'a str,
    pub path: &'a str,
    pub window: Option<Window>,
}

impl<'a> ScriptLine<'a> {
    pub fn parse(line: &'a str) -> Result<Self, RecordError> {
        let error = || {
            let cause = format!("{} is not a line of a script", quote_excerpt(line));
            RecordError::malformed(cause, "Write the line as KEY=FILE[FIRST,LAST]")
        };
        let mut entry = line.trim();
        let mut window = None;
        if entry.ends_with('|') || entry.starts_with('|') {
            return Err(error());
        } else if let Some(rest) = entry.strip_suffix(']') {
            let range;
            (entry, range) = rest.rsplit_once('[').ok_or_else(error)?;
            let (first, last) = range.split_once(',').ok_or_else(error)?;
            let [first, last] =
                [first, last].map(|frame| frame.trim().parse().map_err(|_| error()));
            window = Some(Window { rows: Some([first?, last?]), columns: None });
        }
        let (name, path) = entry.split_once('=').unwrap_or((entry, entry));
        // For CNTK, three dots stand for the script's folder.
        let path =
            path.strip_prefix("...").map_or(path, |rest| rest.trim_start_matches(['/', '\\']));
        if name.is_empty() || path.is_empty() {
            Err(error())
        } else {
            Ok(Self { name, path, window })
        }
    }
}

/// Returns the extension that all names in a script have, such as `.mfc`, or else an empty string. It
/// is no part of their keys.
pub(crate) fn shared_extension(script: &str) -> &str {
    let mut names = script.lines().filter_map(|line| Some(ScriptLine::parse(line).ok()?.name));
    let extension = names.next().and_then(|name| Some(&name[name.rfind('.')?..])).unwrap_or("");
    let is_word =
        extension.len() > 1 && extension[1..].bytes().all(|byte| byte.is_ascii_alphabetic());
    if is_word && names.all(|name| name.ends_with(extension)) { extension } else { "" }
}
