//! Which files of a folder or an archive are read.

use glob::{MatchOptions, Pattern};
use serde::{Deserialize, Serialize};

use crate::{Error, Options, Result};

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

/// The names that engines leave in a table's folder, beside its rows.
pub(crate) mod markers {
    /// The folders in which Delta, Spark's streams and Hudi say which files are still part of a table.
    pub const LOGS: [&str; 3] = ["_delta_log", "_spark_metadata", ".hoodie"];
    /// Iceberg says so in files of the folder `metadata` that end in this.
    pub const ICEBERG: &str = ".metadata.json";
    /// The folder in which Spark's tasks write until their job is done.
    pub const TEMPORARY: &str = "_temporary";
    /// The empty file that Spark adds when a job is done.
    pub const SUCCESS: &str = "_SUCCESS";

    /// The start of `path` up to and with its first marker, if it has one.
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

/// What the user's options say about the files in folders and archives.
#[derive(Debug, Default)]
pub(crate) struct Filter {
    /// Those of `--include`.
    globs: Vec<Pattern>,
    /// The parts of those globs that spell out litter, such as `*.orig`; and such classes of `--labels`.
    wanted_litter: Vec<Pattern>,
}

impl Filter {
    pub fn new(options: &Options) -> Result<Self> {
        let pattern = |glob: &str| {
            Pattern::new(glob.trim_start_matches("./")).map_err(|error| {
                Error::usage(format!("--include {glob:?} is not a glob: {}", error.msg))
            })
        };
        let parts = options.include.iter().flat_map(|glob| glob.split('/')).map(String::from);
        let classes = options.labels.iter().flatten().map(|class| Pattern::escape(class));
        let litter = parts.chain(classes).filter(|part| is_litter(part));
        Ok(Self {
            globs: options.include.iter().map(|glob| pattern(glob)).collect::<Result<_>>()?,
            wanted_litter: litter.filter_map(|part| Pattern::new(&part).ok()).collect(),
        })
    }

    /// Admits every file, litter too.
    pub(super) fn everything() -> Self {
        let wanted_litter = ["*", ".*"].into_iter().filter_map(|glob| Pattern::new(glob).ok());
        Self { globs: Vec::new(), wanted_litter: wanted_litter.collect() }
    }

    /// Whether `glob` matches the end of `path`: its name, its last two parts, and so on.
    fn matches(glob: &Pattern, path: &str) -> bool {
        let mut tails =
            [path].into_iter().chain(path.match_indices('/').map(|(i, _)| &path[i + 1..]));
        tails.any(|tail| glob.matches_with(tail, SHELL))
    }

    pub fn admits(&self, path: &str) -> bool {
        self.globs.is_empty() || self.globs.iter().any(|glob| Self::matches(glob, path))
    }

    /// Whether a glob asks for this very file, or for all that have its ending.
    pub fn asks_for(&self, path: &str) -> bool {
        self.globs.iter().any(|glob| !glob.as_str().ends_with('*') && Self::matches(glob, path))
    }

    /// Whether a file or folder of this name is litter that no option asks for.
    pub fn rejects_as_litter(&self, name: &str) -> bool {
        is_litter(name) && !self.wanted_litter.iter().any(|glob| glob.matches_with(name, SHELL))
    }

    /// What to tell someone whose folder or archive gave no file.
    pub fn explain_nothing(&self) -> &'static str {
        match self.globs.is_empty() {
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

    /// The files that it names.
    pub fn file_names(&mut self) -> impl Iterator<Item = &mut String> {
        self.reasons.iter_mut().flat_map(|(.., examples)| examples)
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
