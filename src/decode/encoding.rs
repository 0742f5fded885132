//! Converts text in another encoding to UTF-8 as it is read.

use std::io::{self, BufRead, Read};

use encoding_rs::{Decoder, DecoderResult, Encoding};

const BUFFER_BYTES: usize = 32 << 10;

/// The byte written for a malformed sequence. It is never valid UTF-8, so the record is rejected
/// with the right line number, whereas U+FFFD would hide the loss.
const MALFORMED: u8 = 0xff;

pub(crate) struct DecodingReader<R> {
    inner: R,
    /// The decoder, or `None` once the end has been decoded.
    decoder: Option<Decoder>,
    decoded: io::Cursor<Vec<u8>>,
}

impl<R: BufRead> DecodingReader<R> {
    pub fn new(inner: R, encoding: &'static Encoding) -> Self {
        let decoder = Some(encoding.new_decoder_without_bom_handling());
        Self { inner, decoder, decoded: io::Cursor::default() }
    }
}

impl<R: BufRead> Read for DecodingReader<R> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        while self.decoded.fill_buf()?.is_empty() {
            let Some(decoder) = &mut self.decoder else { break };
            let bytes = self.inner.fill_buf()?;
            let last = bytes.is_empty();
            self.decoded.set_position(0);
            let text = self.decoded.get_mut();
            text.resize(BUFFER_BYTES, 0);
            let (result, read, written) =
                decoder.decode_to_utf8_without_replacement(bytes, text, last);
            text.truncate(written);
            self.inner.consume(read);
            match result {
                DecoderResult::Malformed(..) => text.push(MALFORMED),
                DecoderResult::InputEmpty if last => self.decoder = None,
                DecoderResult::InputEmpty | DecoderResult::OutputFull => {}
            }
        }
        self.decoded.read(out)
    }
}
