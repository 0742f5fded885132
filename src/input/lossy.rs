//! Implements `--lossy`, which replaces bytes that are not valid text with U+FFFD.

use super::{Block, sound_text};

const REPLACEMENT: &[u8] = "\u{fffd}".as_bytes();

impl Block {
    /// Replaces each NUL and each invalid sequence, and counts the replacements in each segment.
    pub fn replace_bad_bytes(&mut self) {
        let text = &self.buffer[..self.len()];
        if sound_text(text).is_some() {
            return;
        }
        let mut mended = Vec::with_capacity(self.buffer.len());
        for segment in &mut self.segments {
            let start = mended.len();
            for chunk in text[segment.range.clone()].utf8_chunks() {
                let after_fault = (!chunk.invalid().is_empty()).then_some("");
                for (number, sound) in chunk.valid().split('\0').chain(after_fault).enumerate() {
                    if number > 0 {
                        mended.extend_from_slice(REPLACEMENT);
                        segment.replaced += 1;
                    }
                    mended.extend_from_slice(sound.as_bytes());
                }
            }
            segment.range = start..mended.len();
        }
        self.buffer = mended;
    }
}
