//! Which files of a folder or an archive are read.

use glob::{MatchOptions, Pattern};

use crate::{Error, Result};

/// As in a shell: `*` stops at `/` and skips hidden names.
pub(super) const SHELL: MatchOptions = MatchOptions {
    case_sensitive: true,
    require_literal_separator: true,
    require_literal_leading_dot: true,
};

/// Whether a file or folder is hidden, or what an editor, archiver or desktop left behind.
pub(crate) fn is_litter(name: &str) -> bool {
    name.starts_with('.')
        || name.starts_with("~$")
        || name.ends_with('~')
        || name.ends_with(":Zone.Identifier")
        || (name.len() > 2 && name.starts_with('#') && name.ends_with('#'))
        || ["__MACOSX", "Thumbs.db", "desktop.ini"].iter().any(|n| n.eq_ignore_ascii_case(name))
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
#[derive(Clone, Debug, Default)]
pub(crate) struct PassedOver {
    count: usize,
    examples: Vec<String>,
}

impl PassedOver {
    const EXAMPLES: usize = 3;

    pub fn add(&mut self, name: impl std::fmt::Display, why: &str) {
        self.merge(Self { count: 1, examples: vec![format!("{name} ({why})")] });
    }

    pub fn merge(&mut self, other: Self) {
        self.count += other.count;
        self.examples.extend(other.examples);
        self.examples.truncate(Self::EXAMPLES);
    }

    pub fn note(&self) -> Option<String> {
        let more = match self.count - self.examples.len() {
            0 => String::new(),
            more => format!(" and {more} more"),
        };
        (self.count > 0).then(|| format!("passed over {}{more}", self.examples.join(", ")))
    }
}
