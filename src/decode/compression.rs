//! Detects and decompresses gzip, zstd, bzip2 and xz, and recognises their file extensions.

use std::io::{self, BufRead, Read};

use bzip2::bufread::BzDecoder;
use flate2::bufread::GzDecoder;
use liblzma::bufread::XzDecoder;

/// The window that `zstd --long=31` needs, which large dumps use. Only a frame's actual window is
/// allocated.
const ZSTD_WINDOW_LOG: u32 = 31;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Compression {
    Gzip,
    Zstd,
    Bzip2,
    Xz,
}

impl Compression {
    pub fn detect(head: &[u8]) -> Option<Self> {
        Some(match head {
            [0x1f, 0x8b, ..] => Self::Gzip,
            // A skippable frame comes first in what `pzstd` writes.
            [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => Self::Zstd,
            // The magic `BZh` could be text, so the signature of a block or of the end must follow.
            [b'B', b'Z', b'h', b'1'..=b'9', rest @ ..]
                if rest.starts_with(b"1AY&SY") || rest.starts_with(b"\x17rE8P\x90") =>
            {
                Self::Bzip2
            }
            [0xfd, b'7', b'z', b'X', b'Z', 0, ..] => Self::Xz,
            _ => return None,
        })
    }

    /// Returns a decoder that reads all concatenated streams, as `cat` and parallel compressors
    /// produce them.
    pub fn decoder<'a>(self, stored: impl BufRead + 'a) -> io::Result<Box<dyn Read + 'a>> {
        Ok(match self {
            Self::Gzip => {
                Box::new(MultiStreamDecoder::new(stored, GzDecoder::new, GzDecoder::into_inner))
            }
            Self::Zstd => {
                let mut decoder = zstd::Decoder::with_buffer(stored)?;
                decoder.window_log_max(ZSTD_WINDOW_LOG)?;
                Box::new(decoder)
            }
            Self::Bzip2 => {
                Box::new(MultiStreamDecoder::new(stored, BzDecoder::new, BzDecoder::into_inner))
            }
            Self::Xz => Box::new(XzDecoder::new_multi_decoder(stored)),
        })
    }
}

/// Decodes concatenated streams. Allows trailing zeros, because bsdtar pads what it writes to a
/// pipe.
struct MultiStreamDecoder<R, D> {
    /// The decoder of the current stream, or `None` after the last.
    decoder: Option<D>,
    open: fn(R) -> D,
    close: fn(D) -> R,
}

impl<R, D> MultiStreamDecoder<R, D> {
    fn new(stored: R, open: fn(R) -> D, close: fn(D) -> R) -> Self {
        Self { decoder: Some(open(stored)), open, close }
    }
}

impl<R: BufRead, D: Read> Read for MultiStreamDecoder<R, D> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while let Some(decoder) = &mut self.decoder {
            let bytes = decoder.read(buffer)?;
            let is_over = bytes == 0 && !buffer.is_empty();
            let Some(mut rest) = self.decoder.take_if(|_| is_over).map(self.close) else {
                return Ok(bytes);
            };
            if rest.fill_buf()?.first().is_some_and(|&byte| byte != 0) {
                self.decoder = Some((self.open)(rest));
            } else if rest.bytes().find(|byte| !matches!(byte, Ok(0))).transpose()?.is_some() {
                return Err(io::Error::new(
                    io::ErrorKind::InvalidData,
                    "zeros between two streams",
                ));
            }
        }
        Ok(0)
    }
}
