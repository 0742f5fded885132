//! Parses Kaldi's formats: scp lines, and the layout of the objects in an ark.

use memchr::{memchr, memchr2};

use super::cursor::{Cursor, Result, SizeError, invalid};
use crate::formats::Window;
use crate::formats::framing::{is_ascii_space, is_space};
use crate::input::RecordError;
use crate::util::quote_excerpt;

const FST_MAGIC: [u8; 4] = [0xd6, 0xfd, 0xb2, 0x7e];
const BINARY_MAGIC: &[u8] = b"\0B";
/// The maximum length of a key in an ark, in bytes.
pub(crate) const MAX_KEY_BYTES: usize = 4096;

pub(crate) fn is_binary(object: &[u8]) -> bool {
    object.starts_with(BINARY_MAGIC) || object.starts_with(&FST_MAGIC)
}

/// Splits a range of a matrix, such as `[10:99]` or `[10:99,0:12]`, off the end of an scp's line.
pub(crate) fn split_window(line: &str) -> (&str, Option<Window>) {
    let bounds = |text: &str| match text.split_once(':')? {
        ("", "") => Some(None),
        (first, last) => Some(Some([first.trim().parse().ok()?, last.trim().parse().ok()?])),
    };
    let split = || {
        let (entry, ranges) = line.trim_end().strip_suffix(']')?.rsplit_once('[')?;
        let (rows, columns) = ranges.split_once(',').unwrap_or((ranges, ":"));
        Some((entry, Some(Window { rows: bounds(rows)?, columns: bounds(columns)? })))
    };
    split().unwrap_or((line, None))
}

/// Parses a `KEY ARK:OFFSET` line into its key, path and offset. A missing offset is 0.
pub(crate) fn parse_scp_line(line: &str) -> std::result::Result<(&str, &str, u64), RecordError> {
    const COPY: &str = "Have Kaldi write these objects to an ark file, and compile that file";
    let Some((key, rest)) = line.trim_matches(is_ascii_space).split_once(is_ascii_space) else {
        let cause = format!("{} has a key and no path", quote_excerpt(line));
        return Err(RecordError::malformed(cause, "Write the line as KEY ARK:OFFSET"));
    };
    let rest = rest.trim_start_matches(is_ascii_space);
    let is = |what| Err(RecordError::malformed(format!("{} is {what}", quote_excerpt(rest)), COPY));
    match rest.rsplit_once(':') {
        _ if rest.ends_with('|') || rest.starts_with('|') => {
            is("a shell command, which shardc never runs")
        }
        _ if rest == "-" => is("standard input, which has no offsets"),
        _ if rest.ends_with(']') => Err(RecordError::malformed(
            format!(
                "{} is a range of a matrix, but shardc stores only whole objects or, with `compile \
                 speech`, ranges such as [10:99]",
                quote_excerpt(rest)
            ),
            COPY,
        )),
        Some((path, digits))
            if !digits.is_empty() && digits.bytes().all(|b| b.is_ascii_digit()) =>
        {
            digits.parse().map_or_else(
                |_| is("at an offset that does not fit in 64 bits"),
                |at| Ok((key, path, at)),
            )
        }
        _ => Ok((key, rest, 0)),
    }
}

/// Returns the key at the start of `bytes`, and the offset at which its object starts.
pub(crate) fn parse_key(bytes: &[u8]) -> Result<(&str, usize)> {
    let Some(end) = bytes.iter().take(MAX_KEY_BYTES).position(|&byte| byte <= b' ') else {
        return if bytes.len() < MAX_KEY_BYTES {
            Err(SizeError::Incomplete(bytes.len() + 1))
        } else {
            invalid("no key starts there")
        };
    };
    match (str::from_utf8(&bytes[..end]), bytes[end]) {
        (Ok(key), b' ' | b'\t') if end > 0 => Ok((key, end + 1)),
        // An editor has removed the trailing space.
        (Ok(key), b'\n') if end > 0 => Ok((key, end)),
        (Err(_), b' ') => invalid("the key is not UTF-8, or no key starts there"),
        _ => invalid("no key starts there"),
    }
}

/// Returns the key on the last line of `before`, the text that precedes an object, if nothing else
/// is on that line.
pub(crate) fn key_before(before: &[u8]) -> Option<&str> {
    let line = before.rsplit(|&byte| byte == b'\n').next()?;
    parse_key(line).ok().filter(|&(_, object)| object == line.len()).map(|(key, _)| key)
}

/// Returns whether the text `object` at the start of a file is a bare object, and not the first
/// record of an ark with its key. `after` is the text that follows, and `key` the key in the scp.
pub(crate) fn is_lone_text_object(object: &[u8], after: &[u8], key: Option<&str>) -> bool {
    let line = object.split(|&byte| byte == b'\n').next().unwrap_or_default().trim_ascii();
    let words = String::from_utf8_lossy(line);
    let mut words = words.split_ascii_whitespace().peekable();
    // A line of numbers may also be a record with a numeric key.
    let is_keyless = line.is_empty()
        || words.peek().copied() != key && words.all(|word| word.parse::<f64>().is_ok());
    line.starts_with(b"[") || is_keyless && after.trim_ascii().is_empty()
}

/// Returns the size of the object at the start of `bytes`. `at_eof` says that the archive ends with
/// `bytes`.
pub(crate) fn object_size(bytes: &[u8], at_eof: bool) -> Result<usize> {
    let mut cursor = Cursor::new(bytes);
    match bytes.first() {
        Some(0) => skip_binary_object(&mut cursor, at_eof)?,
        Some(0xd6) if bytes.get(1).is_none_or(|&next| next == FST_MAGIC[1]) => {
            skip_lattice(&mut cursor)?
        }
        _ => return text_object_size(bytes, at_eof),
    }
    Ok(cursor.position)
}

/// Reads an int32 count that is preceded by its size byte, 4.
fn read_prefixed_count(cursor: &mut Cursor, what: &str) -> Result<usize> {
    match cursor.read_array()? {
        [4] => cursor.read_count(what),
        _ => invalid(format!("the object's number of {what} is malformed")),
    }
}

fn skip_binary_object(cursor: &mut Cursor, at_eof: bool) -> Result<()> {
    const KNOWN: &str = "a lattice, a matrix, a vector or an alignment";
    if cursor.read_array::<2>()? != BINARY_MAGIC {
        return invalid("no object starts there");
    } else if cursor.bytes.get(2) == Some(&4) {
        let count = read_prefixed_count(cursor, "integers")?;
        let are_prefixed = cursor.read_slice(5 * count)?.iter().step_by(5).all(|&size| size == 4);
        // A posterior starts like an alignment, but continues with more size-prefixed numbers.
        return match cursor.bytes.get(cursor.position) {
            None if !at_eof => Err(SizeError::Incomplete(cursor.position + 1)),
            next if are_prefixed && next != Some(&4) => Ok(()),
            _ => invalid(format!("the object is not {KNOWN}; it may be a posterior")),
        };
    }
    match &cursor.read_array::<3>()? {
        &[float @ (b'F' | b'D'), form @ (b'M' | b'V'), b' '] => {
            let rows = if form == b'M' { read_prefixed_count(cursor, "rows")? } else { 1 };
            let columns = read_prefixed_count(cursor, "columns")?;
            cursor.skip(rows * columns, if float == b'F' { 4 } else { 8 });
        }
        &[b'C', b'M', form @ (b' ' | b'2' | b'3')] => {
            cursor.skip(if form == b' ' { 8 } else { 9 }, 1);
            let rows = cursor.read_count("rows")?;
            let columns = cursor.read_count("columns")?;
            cursor.skip(rows * columns, if form == b'2' { 2 } else { 1 });
            cursor.skip(columns, if form == b' ' { 8 } else { 0 });
        }
        other => {
            return invalid(format!(
                "the object starts with {}, and is not {KNOWN}",
                quote_excerpt(other)
            ));
        }
    }
    Ok(())
}

/// Advances past a binary lattice, which is an OpenFst vector FST.
fn skip_lattice(cursor: &mut Cursor) -> Result<()> {
    if cursor.read_array()? != FST_MAGIC {
        return invalid("no object starts there");
    }
    let mut name =
        || cursor.read_count("bytes of a name").and_then(|bytes| cursor.read_slice(bytes.min(64)));
    let is_compact = match (name()?, name()?) {
        (b"vector", b"lattice4") => false,
        (b"vector", b"compactlattice44") => true,
        (fst, arc) => {
            return invalid(format!(
                "the object is a {} FST of {} arcs, not a lattice",
                quote_excerpt(fst),
                quote_excerpt(arc)
            ));
        }
    };
    match [cursor.read_array()?, cursor.read_array()?].map(i32::from_le_bytes) {
        [2, 0] => cursor.skip(16, 1),
        [2, _] => {
            return invalid(
                "the lattice has symbol tables or other flags, which Kaldi never writes",
            );
        }
        [version, _] => return invalid(format!("the lattice has the unknown version {version}")),
    }
    let long_count = |cursor: &mut Cursor, what| {
        let count = i64::from_le_bytes(cursor.read_array()?);
        u32::try_from(count).or_else(|_| invalid(format!("the lattice claims {count} {what}")))
    };
    let weight = |cursor: &mut Cursor| {
        cursor.skip(8, 1);
        let symbols = if is_compact { cursor.read_count("symbols")? } else { 0 };
        cursor.skip(symbols, 4);
        Ok(())
    };
    let states = long_count(cursor, "states")?;
    cursor.skip(8, 1);
    for _ in 0..states {
        weight(cursor)?;
        for _ in 0..long_count(cursor, "arcs")? {
            cursor.skip(8, 1);
            weight(cursor)?;
            if u32::from_le_bytes(cursor.read_array()?) >= states {
                return invalid("an arc of the lattice leads to a state that does not exist");
            }
        }
    }
    Ok(())
}

fn text_object_size(bytes: &[u8], at_eof: bool) -> Result<usize> {
    let more = || SizeError::Incomplete(bytes.len() + 1);
    let line_end =
        |from: usize| memchr(b'\n', &bytes[from..]).map(|at| from + at + 1).ok_or_else(more);
    let mut end = line_end(0)?;
    let first = bytes[..end].trim_ascii();
    if first.starts_with(b"[") {
        let open = memchr(b'[', bytes).unwrap_or(0) + 1;
        let close = open + memchr2(b']', b'[', &bytes[open..]).ok_or_else(more)?;
        if bytes[close] == b'[' {
            return invalid("the matrix lacks its closing bracket");
        }
        end = line_end(close)?;
    } else if first.is_empty() && !(at_eof && end == bytes.len()) {
        // A lattice has one line per arc, then an empty line. If no such lines follow, the value is
        // empty.
        let line = &bytes[end..line_end(end)?];
        if line.trim_ascii().is_empty() || starts_lattice(line) {
            loop {
                let line = &bytes[end..line_end(end)?];
                end += line.len();
                if line.trim_ascii().is_empty() {
                    break;
                } else if !starts_with_number(line) {
                    return invalid("the text lattice does not end in an empty line");
                }
            }
        }
    }
    if bytes[..end].iter().fold(false, |any, &byte| any | (byte < b' ' && !is_space(byte))) {
        invalid("no object starts there")
    } else {
        Ok(end)
    }
}

fn starts_with_number(line: &[u8]) -> bool {
    let word = line.trim_ascii().split(u8::is_ascii_whitespace).next();
    word.is_some_and(|word| word.iter().all(u8::is_ascii_digit))
}

/// Whether `line`, which follows a bare key, starts a lattice rather than the next record, whose
/// key may be a number too. Kaldi writes a lattice with tabs and commas, starting from state 0, and
/// ends a plain line of numbers with a space.
fn starts_lattice(line: &[u8]) -> bool {
    let is_state_0 = matches!(line, [b'0', b' ' | b'\n', ..]) && !line.ends_with(b" \n");
    starts_with_number(line) && (memchr2(b'\t', b',', line).is_some() || is_state_0)
}
