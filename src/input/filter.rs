//! Decides which files of a folder or an archive are read, and records those that are skipped.

use glob::{MatchOptions, Pattern};
use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use crate::options::InputConfig;

/// Glob options that match as a shell does: `*` stops at `/` and skips hidden names.
pub(crate) const SHELL_MATCHING: MatchOptions = MatchOptions {
    case_sensitive: true,
    require_literal_separator: true,
    require_literal_leading_dot: true,
};

const JUNK: [&str; 12] = [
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
const JUNK_ENDINGS: [&str; 6] = ["~", ".swp", ".swo", ".bak", ".orig", ":Zone.Identifier"];

/// Returns whether a file or folder is hidden, or was left behind by an editor, archiver or
/// desktop.
pub(crate) fn is_junk(name: &str) -> bool {
    name.starts_with('.')
        || name.starts_with("~$")
        || JUNK_ENDINGS.iter().any(|ending| name.ends_with(ending))
        || (name.len() > 2 && name.starts_with('#') && name.ends_with('#'))
        || JUNK.iter().any(|junk| junk.eq_ignore_ascii_case(name))
}

/// Table markers: the names that engines such as Spark leave in a table's folder, beside the data
/// files.
pub(crate) mod markers {
    /// The folders in which Delta, Spark's streams and Hudi record which files are still part of a
    /// table.
    pub const LOGS: [&str; 3] = ["_delta_log", "_spark_metadata", ".hoodie"];
    /// The suffix of the files in the folder `metadata` in which Iceberg records a table's files.
    pub const ICEBERG: &str = ".metadata.json";
    /// The folder in which Spark's tasks write until their job is done.
    pub const TEMPORARY: &str = "_temporary";
    /// The empty file that Spark adds when a job is done.
    pub const SUCCESS: &str = "_SUCCESS";

    /// Returns the prefix of `path` up to and including its first marker, if it has one.
    pub fn find(path: &str) -> Option<&str> {
        let is_marker = |part| LOGS.contains(&part) || [TEMPORARY, SUCCESS].contains(&part);
        let is_icebergs = path.ends_with(ICEBERG);
        let mut end = 0;
        path.split('/').find_map(|part| {
            end += part.len() + 1;
            (is_marker(part) || is_icebergs && part == "metadata").then(|| &path[..end - 1])
        })
    }
}

/// Selects files in folders and archives by `--include` and the rules for junk files.
#[derive(Debug, Default)]
pub(crate) struct FileFilter {
    /// The globs of `--include`.
    globs: Vec<Pattern>,
    /// Junk names that the user asked for: components of `--include` globs such as `*.orig`, and
    /// classes of `--labels`.
    wanted_junk: Vec<Pattern>,
}

impl FileFilter {
    pub fn new(config: &InputConfig) -> Result<Self> {
        let pattern = |glob: &str| {
            Pattern::new(glob.trim_start_matches("./")).map_err(|error| {
                Error::usage(format!("--include {glob:?} is not a valid glob: {}", error.msg))
            })
        };
        let parts = config.include.iter().flat_map(|glob| glob.split('/')).map(String::from);
        let classes = config.labels.iter().flatten().map(|class| Pattern::escape(class));
        let junk = parts.chain(classes).filter(|part| is_junk(part));
        Ok(Self {
            globs: config.include.iter().map(|glob| pattern(glob)).collect::<Result<_>>()?,
            wanted_junk: junk.filter_map(|part| Pattern::new(&part).ok()).collect(),
        })
    }

    /// Returns a filter that accepts every file, even junk.
    pub(crate) fn accept_all() -> Self {
        let wanted_junk = ["*", ".*"].into_iter().filter_map(|glob| Pattern::new(glob).ok());
        Self { globs: Vec::new(), wanted_junk: wanted_junk.collect() }
    }

    /// Returns whether `glob` matches a suffix of `path`: its name, its last two components, and so
    /// on.
    fn matches(glob: &Pattern, path: &str) -> bool {
        let mut tails =
            [path].into_iter().chain(path.match_indices('/').map(|(i, _)| &path[i + 1..]));
        tails.any(|tail| glob.matches_with(tail, SHELL_MATCHING))
    }

    pub fn accepts(&self, path: &str) -> bool {
        self.globs.is_empty() || self.globs.iter().any(|glob| Self::matches(glob, path))
    }

    /// Returns whether a glob that does not end in `*` matches `path`, and so asks for the file by
    /// name or extension.
    pub fn includes_explicitly(&self, path: &str) -> bool {
        self.globs.iter().any(|glob| !glob.as_str().ends_with('*') && Self::matches(glob, path))
    }

    /// Returns whether a file or folder with this name is junk that no option asks for.
    pub fn rejects_as_junk(&self, name: &str) -> bool {
        is_junk(name)
            && !self.wanted_junk.iter().any(|glob| glob.matches_with(name, SHELL_MATCHING))
    }

    pub fn no_files_message(&self) -> &'static str {
        if self.globs.is_empty() {
            "this input has no file to read (hidden files are skipped). Check the path"
        } else {
            "no file in this input matches --include. Check the glob, or add another"
        }
    }
}

/// The files that were found but not read, other than those that `--include` ruled out.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct SkippedFiles {
    /// Each reason, in order of first use, with its number of files and the first few names.
    reasons: Vec<(String, usize, Vec<String>)>,
}

impl SkippedFiles {
    const EXAMPLES: usize = 5;

    pub fn add(&mut self, name: impl std::fmt::Display, why: &str) {
        self.merge(Self { reasons: vec![(why.into(), 1, vec![name.to_string()])] });
    }

    pub fn merge(&mut self, other: Self) {
        for (why, count, examples) in other.reasons {
            match self.reasons.iter_mut().find(|(reason, ..)| *reason == why) {
                Some((_, total, all)) => {
                    *total += count;
                    all.extend(examples);
                    all.truncate(Self::EXAMPLES);
                }
                None => self.reasons.push((why, count, examples)),
            }
        }
    }

    /// Returns the names of the example files, for editing in place.
    pub fn file_names(&mut self) -> impl Iterator<Item = &mut String> {
        self.reasons.iter_mut().flat_map(|(.., examples)| examples)
    }

    /// Returns one note for each reason.
    pub fn notes(&self) -> impl Iterator<Item = String> {
        self.reasons.iter().map(|(why, count, examples)| {
            let more = match count - examples.len() {
                0 => String::new(),
                more => format!(" and {more} more"),
            };
            format!("skipped {}{more} ({why})", examples.join(", "))
        })
    }
}
