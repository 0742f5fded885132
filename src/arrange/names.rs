//! Classifies files and folders by their names: documentation, records, partitions, shards and
//! splits.

use crate::input::{Convention, Input, first_component, without_compression};
use crate::options::{InputConfig, TRAIN};

const DOCUMENTATION_STEMS: [&str; 12] = [
    "readme",
    "license",
    "licence",
    "licenses",
    "copying",
    "copyright",
    "notice",
    "authors",
    "citation",
    "changelog",
    "contributing",
    "code_of_conduct",
];

/// Returns the lower-case extension, ignoring compression: `txt` for `a.TXT.gz`, and empty for
/// `README`.
pub(super) fn extension(file: &Input) -> String {
    let name = without_compression(file.origin.file_name());
    name.rsplit_once('.').map_or(String::new(), |(_, extension)| extension.to_ascii_lowercase())
}

/// Returns the path of the folder or archive that holds `file`, as the user would write it, with
/// the trailing `/` or `::`.
pub(super) fn folder_of(file: &Input) -> &str {
    let shown = &file.origin.display_name;
    shown.strip_suffix(file.origin.file_name()).unwrap_or(shown)
}

/// Whether `file` has a name such as `README.md` or `LICENSE`. `readme.jsonl` does not count.
pub(super) fn is_documentation(file: &Input) -> bool {
    let stem = file.origin.file_name().split('.').next().unwrap_or_default();
    DOCUMENTATION_STEMS.iter().any(|name| name.eq_ignore_ascii_case(stem))
        && matches!(&extension(file)[..], "" | "md" | "markdown" | "txt" | "rst" | "cff")
}

/// Whether the name of `file` or `--format` says that it holds records rather than plain text. For
/// a kind that reads no text, every file but documentation does.
pub(super) fn holds_records(convention: Convention, file: &Input, config: &InputConfig) -> bool {
    let has_format = match convention {
        Convention::Corpus | Convention::ClassFolders => file.has_fields(config),
        Convention::Treebank => extension(file).starts_with("conll"),
        _ => true,
    };
    has_format && !is_documentation(file)
}

/// Whether `folder` is a Hive-style partition, such as `lang=en`.
pub(super) fn is_partition(folder: &str) -> bool {
    folder.split_once('=').is_some_and(|(key, _)| !key.is_empty())
}

/// Returns the length of the leading folders and archives that all `paths` share: 4 for `a/b/x` and
/// `a/b/y/z`.
pub(super) fn common_folder_len(paths: &[&str]) -> usize {
    let mut length = 0;
    while let Some((_, Some(rest))) = paths.first().map(|first| first_component(&first[length..])) {
        let prefix = &paths[0][..paths[0].len() - rest.len()];
        if !paths.iter().all(|path| path.starts_with(prefix)) {
            break;
        }
        length = prefix.len();
    }
    length
}

/// Returns the parts before and after a shard's number: `x` and `00004.csv` for
/// `x-00001-of-00004.csv`.
pub(super) fn around_shard_number(name: &str) -> Option<(&str, &str)> {
    let (before, after) = name.split_once("-of-")?;
    Some((before.rsplit_once('-')?.0, after))
}

/// Substrings of a name that hint at a split, each with that split. A hint comes before its own
/// prefixes.
const SPLIT_HINTS: [(&str, &str); 13] = [
    ("training", TRAIN),
    ("train", TRAIN),
    ("testing", "test"),
    ("testa", "testa"),
    ("testb", "testb"),
    ("test", "test"),
    ("validation", "validation"),
    ("valid", "valid"),
    ("evaluation", "eval"),
    ("eval", "eval"),
    ("holdout", "holdout"),
    ("dev", "dev"),
    ("val", "val"),
];

/// Returns the split that `name` hints at, as `drugsTrain.csv` and `testing` do, and the rest of
/// the name: in lower case, with `/` in place of the hint and without shard numbers.
pub(super) fn hinted_split(name: &str) -> Option<(&'static str, String)> {
    let name = around_shard_number(name).map_or(name, |(prefix, _)| prefix);
    let lower = name.to_ascii_lowercase();
    let is_word_boundary = |at: usize| {
        let [before, after] = [name[..at].chars().next_back(), name[at..].chars().next()];
        !before.is_some_and(char::is_alphabetic) || !after.is_some_and(char::is_lowercase)
    };
    SPLIT_HINTS.iter().find_map(|&(hint, split)| {
        let ends = |at: usize| {
            is_word_boundary(at + hint.len())
                || ["data", "set"].iter().any(|end| lower[at + hint.len()..].starts_with(end))
        };
        let (at, _) =
            lower.match_indices(hint).find(|&(at, _)| is_word_boundary(at) && ends(at))?;
        Some((split, format!("{}/{}", &lower[..at], &lower[at + hint.len()..])))
    })
}
