//! Chooses the advice for invalid UTF-8. `--encoding` applies to every file and would garble those
//! that are UTF-8, so the advice depends on a sample of the inputs. It never changes how they are
//! read.

use std::io::{self, BufRead, BufReader, Read};

use super::reader::InputReader;
use crate::input::Input;
use crate::util::shell_quoted;

/// How much is sampled from the failing file, and from all other files together.
const SAMPLE_BYTES: u64 = 64 << 20;
const LOSSY: &str = "--lossy to replace each bad byte with U+FFFD, or --on-error skip to skip the \
     records that have one";

/// The numbers of valid non-ASCII characters and of invalid UTF-8 sequences in a sample.
#[derive(Default)]
struct Utf8Counts {
    valid: usize,
    invalid: usize,
}

impl Utf8Counts {
    fn count(bytes: impl Read) -> io::Result<Self> {
        let mut found = Self::default();
        for line in BufReader::new(bytes).split(b'\n') {
            for chunk in line?.utf8_chunks() {
                found.valid += chunk.valid().bytes().filter(|&byte| byte >= 0xc0).count();
                found.invalid += usize::from(!chunk.invalid().is_empty());
            }
        }
        Ok(found)
    }

    /// Returns whether the sample is probably UTF-8. In Chinese and Japanese encodings, up to a
    /// fifth of the characters are valid UTF-8 by chance.
    fn looks_like_utf8(&self) -> bool {
        self.valid > 0 && 2 * self.valid >= self.invalid
    }
}

impl InputReader {
    /// Returns advice on the invalid bytes in `file`, the display name of one of `inputs` or of a
    /// member of one.
    pub fn encoding_advice(&self, inputs: &[Input], file: &str) -> String {
        let mut failing = Utf8Counts::default();
        let mut other = None;
        let mut budget = SAMPLE_BYTES;
        for input in inputs {
            let holds_file = file.starts_with(&input.origin.display_name);
            if !holds_file && (budget == 0 || other.is_some()) {
                continue;
            }
            self.unpacker.peek(input, &|_| Ok(()), |unpacked| {
                let shown = unpacked.origin.display_name.clone();
                if shown == file {
                    failing = Utf8Counts::count(unpacked.bytes().take(SAMPLE_BYTES))?;
                    return Ok(false);
                } else if other.is_none() && unpacked.error().is_none() {
                    let mut sample = unpacked.bytes().take(budget);
                    other = Utf8Counts::count(&mut sample)?.looks_like_utf8().then_some(shown);
                    budget = sample.limit().saturating_sub(4096);
                }
                Ok(true)
            });
        }
        match other {
            _ if failing.looks_like_utf8() => format!("The rest of the file is UTF-8. Add {LOSSY}"),
            Some(other) => format!(
                "This file may have a different encoding from {other}, which is UTF-8. Convert \
                 it, as in iconv -f windows-1252 -t utf-8 {}. Or add {LOSSY}",
                shell_quoted(file)
            ),
            None if failing.valid > 0 => format!(
                "Set the file's encoding with --encoding (such as gbk or shift_jis). Or add {LOSSY}"
            ),
            None => format!(
                "Add --encoding windows-1252 if that is the file's encoding, or set another. Or \
                 add {LOSSY}"
            ),
        }
    }
}
