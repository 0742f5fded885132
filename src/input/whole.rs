//! A file that is needed whole, such as a dictionary, through the same layers as a corpus.

use std::fs;
use std::path::Path;

use encoding_rs::{Encoding, UTF_8};

use super::{Block, Cutter, Fault, Framing, Input, Origin, Unpacker};
use crate::error::IoContext;
use crate::memory::Pool;
use crate::{Error, Options, Result};

const BLOCK_BYTES: usize = 1 << 20;

/// The text of a file or pipe, with LF line ends.
///
/// `--encoding` applies only if it is not UTF-8: a dictionary need not share the corpus's.
pub(crate) fn read_text(path: &Path, options: &Options) -> Result<String> {
    let bytes = fs::read(path).cannot("read", path)?;
    let encoding = options.text_encoding()?;
    decode(path, &bytes, UTF_8).or_else(|_| decode(path, &bytes, encoding))
}

fn decode(path: &Path, bytes: &[u8], encoding: &'static Encoding) -> Result<String> {
    let origin = Origin { name: String::new(), shown: path.display().to_string() };
    let input =
        Input { split: 0, origin, path: path.into(), size: bytes.len() as u64, member: None };
    let (mut text, mut streams, mut first_fault) = (Vec::new(), 0, None);
    let mut collect = |block: Block| {
        for segment in &block.segments {
            let own = &block.buffer[segment.range.clone()];
            let found = || Fault::find(own, segment.stream.encoding);
            let found = segment
                .fault
                .map(|fault| (None, fault))
                .or_else(|| found().map(|(at, fault)| (Some(text.len() + at), fault)));
            first_fault = first_fault.or(found);
            streams += usize::from(segment.starts_stream);
            text.extend_from_slice(own);
        }
        Ok(())
    };
    let buffers = Pool::default();
    let mut cutter = Cutter::new(Framing::LineEnd, BLOCK_BYTES, &buffers, &mut collect);
    Unpacker::of_all(encoding).read_bytes(&input, bytes, &mut cutter)?;
    cutter.finish().cannot("read", path)?;
    if streams > 1 {
        return Err(Error::input(
            &input.origin,
            "it is an archive of several files. Unpack it first",
        ));
    }
    if let Some((at, fault)) = first_fault {
        let line = at.map(|at| memchr::memchr_iter(b'\n', &text[..at]).count() as u64 + 1);
        let message =
            format!("{fault}. Save it as UTF-8 text, or name its encoding with --encoding");
        return Err(Error::Input { file: input.origin.shown, line, message });
    }
    String::from_utf8(text).map_err(|cause| Error::input(&input.origin, cause.to_string()))
}
