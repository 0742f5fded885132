//! Implements `--lossy`, which replaces bytes that are not valid text with U+FFFD.

use super::blocks::Block;
use crate::input::valid_text;

const REPLACEMENT: &[u8] = "\u{fffd}".as_bytes();

impl Block {
    /// Replaces each NUL and each invalid sequence, and counts the replacements in each segment.
    pub fn replace_bad_bytes(&mut self) {
        let text = &self.buffer[..self.len()];
        if valid_text(text).is_some() {
            return;
        }
        let mut repaired = Vec::with_capacity(self.buffer.len());
        for segment in &mut self.segments {
            let start = repaired.len();
            for chunk in text[segment.range.clone()].utf8_chunks() {
                let after_invalid = (!chunk.invalid().is_empty()).then_some("");
                for (number, valid) in chunk.valid().split('\0').chain(after_invalid).enumerate() {
                    if number > 0 {
                        repaired.extend_from_slice(REPLACEMENT);
                        segment.replaced += 1;
                    }
                    repaired.extend_from_slice(valid.as_bytes());
                }
            }
            segment.range = start..repaired.len();
        }
        self.buffer = repaired;
    }
}
