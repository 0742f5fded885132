//! Implements `--records`, which reads the array under a key of a JSON object as if it were the
//! whole file.

use std::io::{self, Read};

use crate::input::RecordError;
use crate::util::{join_truncated, quote_excerpt};

/// The most bytes that are kept of a key. A longer key never matches.
const MAX_KEY: usize = 4096;
/// How many keys an error can list.
const MAX_LISTED: usize = 100;

/// A reader that yields only the array, and the line ends around it, so that records keep their
/// line numbers.
pub(crate) struct NestedArrayReader<'a, R> {
    json: R,
    /// The keys that lead from the outermost object to the array.
    path: Vec<&'a str>,
    /// The number of keys of `path` that lead to the current position.
    entered: usize,
    /// The number of open objects and arrays.
    depth: usize,
    stage: Stage,
    string: StringState,
    /// The last string outside the array, with its quotes.
    last_string: Vec<u8>,
    /// The keys seen so far in the object being searched, for the error message.
    keys: Vec<String>,
    was_found: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    Start,
    Searching,
    /// After a key of the path and its colon.
    BeforeValue,
    InArray,
    End,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum StringState {
    OutsideString,
    InString,
    AfterBackslash,
}

impl<'a, R> NestedArrayReader<'a, R> {
    /// Creates a reader for the array at `path`: a key, or `A.B` for the key `B` inside `A`.
    pub fn new(json: R, path: &'a str) -> Self {
        Self {
            json,
            path: path.split('.').collect(),
            entered: 0,
            depth: 0,
            stage: Stage::Start,
            string: StringState::OutsideString,
            last_string: Vec::new(),
            keys: Vec::new(),
            was_found: false,
        }
    }

    /// Processes the next byte, and returns whether it belongs in the output.
    #[inline]
    fn step(&mut self, byte: u8) -> Result<bool, RecordError> {
        let was_in_array = self.stage == Stage::InArray;
        match (self.string, byte) {
            (StringState::OutsideString, b' ' | b'\t' | b'\r' | b'\n') => {}
            (StringState::OutsideString, _) => self.token(byte)?,
            (StringState::InString, b'"') => self.string = StringState::OutsideString,
            (StringState::InString, b'\\') => self.string = StringState::AfterBackslash,
            _ => self.string = StringState::InString,
        }
        let is_in_string = self.string != StringState::OutsideString || byte == b'"';
        if !was_in_array && is_in_string && self.last_string.len() < MAX_KEY {
            self.last_string.push(byte);
        }
        Ok(was_in_array || self.stage == Stage::InArray || byte == b'\n')
    }

    /// Processes a byte that is outside strings and is not white space.
    fn token(&mut self, byte: u8) -> Result<(), RecordError> {
        let is_last_key = self.entered + 1 == self.path.len();
        match (self.stage, byte) {
            (Stage::Start, b'{') => self.stage = Stage::Searching,
            (Stage::Start | Stage::End, _) => {
                return Err(records_error("the file is not one JSON object"));
            }
            (Stage::BeforeValue, b'[') if is_last_key => self.stage = Stage::InArray,
            (Stage::BeforeValue, b'{') if !is_last_key => {
                self.stage = Stage::Searching;
                self.entered += 1;
                self.keys.clear();
            }
            (Stage::BeforeValue, _) => {
                let expected = if is_last_key { "array" } else { "object" };
                return Err(records_error(format!(
                    "{} is not an {expected}",
                    quote_excerpt(self.path[self.entered])
                )));
            }
            (Stage::Searching, b':') if self.depth == self.entered + 1 => self.key()?,
            _ => {}
        }
        match byte {
            b'"' => {
                self.string = StringState::InString;
                self.last_string.clear();
            }
            b'{' | b'[' => self.depth += 1,
            b'}' | b']' => self.close()?,
            _ => {}
        }
        Ok(())
    }

    fn key(&mut self) -> Result<(), RecordError> {
        let key: String = serde_json::from_slice(&self.last_string).unwrap_or_default();
        if key == self.path[self.entered] {
            if self.was_found {
                return Err(records_error(format!(
                    "the object has the key {} twice",
                    quote_excerpt(key)
                )));
            }
            self.stage = Stage::BeforeValue;
        } else if self.keys.len() < MAX_LISTED {
            self.keys.push(key);
        }
        Ok(())
    }

    fn close(&mut self) -> Result<(), RecordError> {
        self.depth -= 1;
        if self.stage == Stage::InArray && self.depth == self.entered + 1 {
            self.stage = Stage::Searching;
            self.was_found = true;
        } else if self.depth == self.entered && !self.was_found {
            let key = quote_excerpt(self.path[self.entered]);
            let keys = join_truncated(self.keys.iter().map(quote_excerpt));
            return Err(records_error(format!("there is no key {key}; the object has {keys}")));
        } else if self.depth == 0 {
            self.stage = Stage::End;
        } else if self.depth == self.entered {
            self.entered -= 1;
        }
        Ok(())
    }
}

fn records_error(cause: impl Into<String>) -> RecordError {
    RecordError::fatal(
        cause,
        "Set --records to the key of an array of records, or remove that option",
    )
}

impl<R: Read> Read for NestedArrayReader<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            let count = self.json.read(buffer)?;
            if count == 0 && !buffer.is_empty() && self.stage != Stage::End {
                let cause = "the file ends before the closing brace of its object";
                return Err(io::Error::other(RecordError::fatal(
                    cause,
                    "Download or write the file again",
                )));
            }
            let mut kept = 0;
            for at in 0..count {
                buffer[kept] = buffer[at];
                kept += usize::from(self.step(buffer[at]).map_err(io::Error::other)?);
            }
            if kept > 0 || count == 0 {
                return Ok(kept);
            }
        }
    }
}
