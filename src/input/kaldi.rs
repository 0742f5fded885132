//! Reads Kaldi's notation for an input, such as `scp:feats.scp` or `ark,t:ali.txt`.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use crate::error::{Error, Result};
use crate::storage;

/// The files of a Kaldi data folder that have its features, its transcripts and its speakers.
pub(crate) const KALDI_FILES: [&str; 3] = ["feats.scp", "text", "utt2spk"];

/// The options that Kaldi allows in the prefix. They say whether the file is text or sorted, and
/// how to read it. shardc needs none of them, and reports bad records even under `p` (permissive).
const OPTIONS: [&str; 11] = ["b", "t", "o", "no", "p", "np", "s", "ns", "cs", "ncs", "bg"];

/// Returns `argument` without a prefix such as `scp:`, unless a file has that whole name.
pub(crate) fn kaldi_path(argument: &Path) -> Result<&Path> {
    let bytes = argument.as_os_str().as_bytes();
    let Some(colon) = memchr::memchr(b':', bytes) else { return Ok(argument) };
    let (prefix, path) =
        (String::from_utf8_lossy(&bytes[..colon]), bytes[colon + 1..].trim_ascii());
    let types = Vec::from_iter(prefix.split(',').filter(|part| !OPTIONS.contains(part)));
    let refuse = |message: &str| Err(Error::input(argument.display(), message));
    match types[..] {
        _ if path.starts_with(b":") || storage::exists(argument) => Ok(argument),
        ["ark" | "scp"] if path.ends_with(b"|") => refuse(
            "this is a shell command, which shardc never runs. Pass the files themselves, as in \
             'ark:lat.*.gz', or pipe the command's output to shardc and pass ark:-",
        ),
        ["ark" | "scp"] if path.is_empty() => refuse("there is no path after the colon. Add one"),
        ["ark" | "scp"] => Ok(OsStr::from_bytes(path).as_ref()),
        ["ark", "scp"] => {
            refuse("this is Kaldi's notation for an output. Pass only the scp or the ark")
        }
        _ => Ok(argument),
    }
}
