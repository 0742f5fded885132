//! Which files of a folder or an archive are read.

use glob::{MatchOptions, Pattern};
use serde::{Deserialize, Serialize};

use crate::{Error, Result};

/// As in a shell: `*` stops at `/` and skips hidden names.
pub(super) const SHELL: MatchOptions = MatchOptions {
    case_sensitive: true,
    require_literal_separator: true,
    require_literal_leading_dot: true,
};

const LITTER: [&str; 12] = [
    "__MACOSX",
    "Icon\r",
    "PaxHeader",
    "PaxHeaders",
    "Thumbs.db",
    "ehthumbs.db",
    "desktop.ini",
    "$RECYCLE.BIN",
    "System Volume Information",
    "lost+found",
    "@eaDir",
    "__pycache__",
];
const LITTER_ENDINGS: [&str; 6] = ["~", ".swp", ".swo", ".bak", ".orig", ":Zone.Identifier"];

/// Whether a file or folder is hidden, or what an editor, archiver or desktop left behind.
pub(crate) fn is_litter(name: &str) -> bool {
    name.starts_with('.')
        || name.starts_with("~$")
        || LITTER_ENDINGS.iter().any(|ending| name.ends_with(ending))
        || (name.len() > 2 && name.starts_with('#') && name.ends_with('#'))
        || LITTER.iter().any(|litter| litter.eq_ignore_ascii_case(name))
}

/// The globs of `--include`.
#[derive(Debug, Default)]
pub(crate) struct Filter(Vec<Pattern>);

impl Filter {
    pub fn new(globs: &[String]) -> Result<Self> {
        let patterns = globs.iter().map(|glob| {
            Pattern::new(glob.trim_start_matches("./")).map_err(|error| {
                Error::usage(format!("--include {glob:?} is not a glob: {}", error.msg))
            })
        });
        patterns.collect::<Result<_>>().map(Self)
    }

    /// Whether a glob matches the end of `path`: its name, its last two parts, and so on.
    pub fn admits(&self, path: &str) -> bool {
        let tails =
            || [path].into_iter().chain(path.match_indices('/').map(|(i, _)| &path[i + 1..]));
        self.0.is_empty() || self.0.iter().any(|glob| tails().any(|t| glob.matches_with(t, SHELL)))
    }

    /// What to tell someone whose folder or archive gave no file.
    pub fn explain_nothing(&self) -> &'static str {
        match self.0.is_empty() {
            true => "it holds no file to read (hidden files are passed over). Check the path",
            false => "no file in it matches --include. Check the glob, or add another",
        }
    }
}

/// The files that were seen and not read, although no `--include` ruled them out.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct PassedOver {
    /// By reason, in order of first use: how many, and the first few.
    reasons: Vec<(String, usize, Vec<String>)>,
}

impl PassedOver {
    const EXAMPLES: usize = 5;

    pub fn add(&mut self, name: impl std::fmt::Display, why: &str) {
        self.merge(Self { reasons: vec![(why.into(), 1, vec![name.to_string()])] });
    }

    pub fn merge(&mut self, other: Self) {
        for (why, count, examples) in other.reasons {
            match self.reasons.iter_mut().find(|(own, ..)| *own == why) {
                Some((_, total, all)) => {
                    *total += count;
                    all.extend(examples);
                    all.truncate(Self::EXAMPLES);
                }
                None => self.reasons.push((why, count, examples)),
            }
        }
    }

    /// One for each reason.
    pub fn notes(&self) -> impl Iterator<Item = String> {
        self.reasons.iter().map(|(why, count, examples)| {
            let more = match count - examples.len() {
                0 => String::new(),
                more => format!(" and {more} more"),
            };
            format!("passed over {}{more} ({why})", examples.join(", "))
        })
    }
}
