//! Detects from its first bytes whether a file is a TOC, a list, an scp or an ark.

use encoding_rs::{Encoding, UTF_16BE, UTF_16LE};

use super::locate::Locator;
use crate::error::Result;
use crate::formats::{InputReader, cntk, htk, kaldi, mlf};
use crate::input::{Convention, Input};

const HEAD_BYTES: usize = 2 * kaldi::MAX_KEY_BYTES;

/// The detected type of an input file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum FileType {
    Toc,
    Scp,
    /// CNTK's or HTK's list of feature files.
    Script,
    Mlf,
    List,
    Ark,
    /// A text ark that was saved with a byte-order mark, with line ends other than LF, or without
    /// its final line end.
    ResavedArk,
    /// A CNTK archive, which has no keys.
    CntkArchive,
    Empty,
    /// An empty ark, as left by a Kaldi job that had nothing to do.
    EmptyArk,
    /// Text in none of the other formats, or an scp whose first file is missing.
    Text,
    Unknown,
}

impl FileType {
    pub fn detect(input: &Input, input_reader: &InputReader, locator: &Locator) -> Result<Self> {
        let head = input.read_head(HEAD_BYTES)?;
        let has_bom = Encoding::for_bom(&head).is_some();
        let given = input_reader.config.encoding;
        if cntk::is_archive(&head) {
            return Ok(Self::CntkArchive);
        } else if kaldi::parse_key(&head).is_ok_and(|(_, object)| kaldi::is_binary(&head[object..]))
        {
            return Ok(Self::Ark);
        } else if head.contains(&0) && !has_bom && given != UTF_16LE && given != UTF_16BE {
            return Ok(Self::Unknown);
        }
        let text = given.decode(&head).0;
        let is_resaved = has_bom || text.contains('\r');
        let text = text.replace("\r\n", "\n").replace('\r', "\n");
        let mut lines = text.split('\n').skip_while(|line| line.trim().is_empty());
        let Some(first) = lines.next() else {
            return Ok(match input.size > HEAD_BYTES as u64 {
                true => Self::Toc,
                false if is_named_as_ark(input) => Self::EmptyArk,
                false => Self::Empty,
            });
        };
        if input_reader.convention == Convention::Speech {
            if first.trim() == mlf::HEADER {
                return Ok(Self::Mlf);
            } else if is_script_line(first, |path| locator.find(path, input))? {
                return Ok(Self::Script);
            } else if kaldi::split_window(first).1.is_some() {
                return Ok(Self::Scp);
            }
        }
        let is_intended = input.is_explicit || is_named_as_ark(input);
        let is_file = |path: &str| locator.find(path.trim(), input).is_some();
        Ok(match detect_text(first.trim_start(), lines.next(), is_intended, is_file) {
            Self::Ark if is_resaved || ends_in_bracket(input)? => Self::ResavedArk,
            content => content,
        })
    }
}

/// Whether `line` has a range of frames, or names an HTK file.
fn is_script_line(line: &str, find: impl Fn(&str) -> Option<Input>) -> Result<bool> {
    let Ok(htk::ScriptLine { path, window, .. }) = htk::ScriptLine::parse(line) else {
        return Ok(false);
    };
    match find(path) {
        _ if window.is_some() => Ok(true),
        Some(file) => {
            Ok(htk::Header::parse(&file.read_head(htk::HEADER_BYTES)?, file.size).is_ok())
        }
        None => Ok(line.contains('=') && !line.contains(' ')),
    }
}

/// Whether the name suggests an ark, as `x.ark` and `lat.1.gz` do. Used when the content is
/// ambiguous.
fn is_named_as_ark(input: &Input) -> bool {
    input.origin.file_name().split('.').skip(1).any(|ending| ending == "ark" || ending == "gz")
}

/// Whether the file ends in `]`, which shows that its last matrix is complete even without a line
/// end.
fn ends_in_bracket(input: &Input) -> Result<bool> {
    Ok(input.read_range(input.size - 1..input.size)? == b"]")
}

/// Classifies a text file by its first two lines. `is_intended` says that the file is certainly
/// meant as an input.
fn detect_text(
    first: &str,
    second: Option<&str>,
    is_intended: bool,
    is_file: impl Fn(&str) -> bool,
) -> FileType {
    let is_numbers = |text: &str| {
        let is_number = |word: &str| {
            word.split([',', '_']).all(|part| part.is_empty() || part.parse::<f64>().is_ok())
        };
        // The sampled bytes may end in the middle of a number.
        let mut words = text.trim_end_matches(['e', '-', '+']).split([' ', '\t', '[', ']']);
        words.all(is_number) && text.contains(|c: char| c.is_ascii_digit())
    };
    fn value_of(line: &str) -> Option<&str> {
        line.trim_end().split_once([' ', '\t']).map(|(_, value)| value)
    }
    let line = first.trim_end();
    let value = value_of(first);
    let has_offset = line.rsplit_once('[').is_some_and(|(_, rest)| !rest.contains(':'));
    let ends_in_offset = line.rsplit_once(':').is_some_and(|(_, end)| end.parse::<u64>().is_ok());
    let is_matrix =
        |value: &str| value == "[" || value.starts_with(' ') && value.trim_start().starts_with('[');
    // Kaldi leaves a space after a key that is alone on its line.
    let is_ark =
        |next: &str| line != first && (next.is_empty() || value_of(next).is_some_and(is_numbers));
    match value {
        _ if is_file(line) => FileType::List,
        Some(value) if is_matrix(value) => FileType::Ark,
        // A Kaldi data folder has many files of keys and numbers, such as `utt2num_frames`.
        Some(value) if is_numbers(value) && !is_intended => FileType::Text,
        Some(value) if is_numbers(value) => FileType::Ark,
        None if second.is_some_and(|next| is_numbers(next) || is_ark(next)) => FileType::Ark,
        _ if line.ends_with('|') => FileType::Scp,
        _ if has_offset && (is_intended || line.contains('=')) => FileType::Toc,
        Some(value) if ends_in_offset || is_file(value) => FileType::Scp,
        Some(_) => FileType::Text,
        None if line.contains('=') => FileType::Toc,
        None => FileType::List,
    }
}
