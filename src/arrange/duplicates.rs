//! Rejects a folder or glob that holds the same data twice: packed and unpacked, or in two formats.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use rayon::prelude::*;

use super::names::around_shard_number;
use super::numbered_shards::ShardName;
use crate::decode::{FIRST_MEMBERS, Unpacker};
use crate::error::{Error, Result};
use crate::input::{Input, Listing, is_named_as_archive, without_compression};
use crate::options::{Format, InputConfig};
use crate::util::repeat_flag;

/// The maximum number of globs that an error message suggests.
const MAX_GLOBS: usize = 8;

/// Fails if a folder or glob holds duplicate data. Duplicates that the user gave by path only get a
/// note.
pub(super) fn check(
    listing: &mut Listing,
    config: &InputConfig,
    unpacker: &Unpacker,
) -> Result<()> {
    let given = Vec::from_iter(listing.files().filter(|file| file.listed.is_exact_path));
    let both = |&(a, b): &(&str, &str)| {
        format!("both {a} and {b} are read because you named both, but they may hold the same data")
    };
    listing.notes.extend(format_duplicates(&given, config).first().map(both));
    let unwanted = find_duplicates(listing, config, unpacker)?;
    for root in listing.roots.iter_mut().filter(|_| !unwanted.is_empty()) {
        root.files.retain(|file| file.listed.is_exact_path || !unwanted.contains(outer_path(file)));
    }
    listing.roots.retain(|root| !root.files.is_empty());
    Ok(())
}

/// Fails at the first duplicate. Returns the duplicate archives that `--include` does not match,
/// which are dropped instead. A glob keeps such archives in the listing, because `--include` may be
/// meant for their members.
fn find_duplicates(
    listing: &Listing,
    config: &InputConfig,
    unpacker: &Unpacker,
) -> Result<HashSet<String>> {
    let mut unwanted = HashSet::new();
    let mut by_argument = BTreeMap::<_, Vec<_>>::new();
    for file in listing.files().filter(|file| !file.listed.is_exact_path) {
        by_argument.entry(file.listed.argument).or_default().push(file);
    }
    for files in by_argument.values() {
        let mut pairs = format_duplicates(files, config);
        pairs.extend(shard_set_duplicates(files));
        pairs.extend(unpacked_archives(files, unpacker));
        let ruled_out = pairs.extract_if(.., |(_, copy)| {
            !unpacker.filter.accepts(copy) && is_named_as_archive(copy)
        });
        unwanted.extend(ruled_out.map(|(_, archive)| archive.to_owned()));
        let Some((first, second)) = pairs.first() else { continue };
        let sides =
            [pairs.iter().map(|pair| pair.1).collect(), pairs.iter().map(|pair| pair.0).collect()];
        let flags =
            [glob_of_extension, glob_of_shards, glob_of_name].into_iter().find_map(|glob| {
                sides.iter().find_map(|unwanted| include_flags(files, unwanted, glob))
            });
        let remedy = match flags {
            Some(flags) => format!("To read one copy, add {flags}"),
            None => "Remove one copy, or choose the files with --include".into(),
        };
        let message = format!(
            "{first} seems to hold the same data, so its rows would be read twice. {remedy}"
        );
        return Err(Error::input(second, message));
    }
    Ok(unwanted)
}

/// Returns the pairs of paths that differ only in compression or format, such as `a.txt` and
/// `a.txt.gz`, or `a.csv` and `a.parquet`.
fn format_duplicates<'a>(files: &[&'a Input], config: &InputConfig) -> Vec<(&'a str, &'a str)> {
    let ending =
        |file: &&'a Input| file.origin.file_name().rsplit_once('.').map(|(_, ending)| ending);
    if files.iter().all(|file| ending(file) == ending(&files[0])) {
        return Vec::new();
    }
    let mut first_forms = HashMap::new();
    let pairs = files.iter().filter_map(|file| {
        let shown = &file.origin.display_name[..];
        let name = without_compression(&file.origin.display_name);
        let has_records = file
            .origin
            .format_from_extension()
            .is_some_and(|format| format != Format::Text || config.specifies_fields);
        let stem = name.rsplit_once('.').filter(|_| has_records).map_or(name, |(stem, _)| stem);
        let first = *first_forms.entry((stem, has_records)).or_insert(shown);
        (first != shown).then_some((first, shown))
    });
    pairs.collect()
}

/// Returns pairs of shards from different sets with the same prefix, as when an earlier upload left
/// `x-00000-of-00001` beside `x-00000-of-00002`. Every shard of such sets is in some pair.
fn shard_set_duplicates<'a>(files: &[&'a Input]) -> Vec<(&'a str, &'a str)> {
    let mut sets = BTreeMap::<_, BTreeMap<_, Vec<_>>>::new();
    for (file, shard) in files.iter().filter_map(|&file| Some((file, ShardName::parse(file)?))) {
        let shown = &file.origin.display_name[..];
        let has_hash = shown.rsplit("-of-").next().is_some_and(|rest| rest.contains('-'));
        if shard.total.is_some() {
            sets.entry(shard.prefix)
                .or_default()
                .entry((shard.total, has_hash))
                .or_default()
                .push(shown);
        }
    }
    let mut pairs = Vec::new();
    for mut forms in sets.into_values().filter(|forms| forms.len() > 1) {
        let first = forms.pop_first().unwrap_or_default().1;
        let others = Vec::from_iter(forms.into_values().flatten());
        pairs.extend(others.iter().map(|&other| (first[0], other)));
        pairs.extend(first.iter().map(|&original| (original, others[0])));
    }
    pairs
}

/// Finds the archives that have been unpacked beside themselves. Returns (an unpacked file, the
/// archive) for each.
fn unpacked_archives<'a>(files: &[&'a Input], unpacker: &Unpacker) -> Vec<(&'a str, &'a str)> {
    let is_packed =
        |file: &&Input| file.in_archive().is_some() || is_named_as_archive(file.origin.file_name());
    if files.iter().all(is_packed) || !files.iter().any(is_packed) {
        return Vec::new();
    }
    let closed = files.par_iter().filter(|file| is_packed(file) && file.in_archive().is_none());
    let closed = closed.map(|file| (&file.origin.display_name[..], unpacker.first_members(file)));
    let mut archives: BTreeMap<_, _> = closed.collect();
    for file in files {
        if let Some((member, _)) = file.in_archive() {
            let members: &mut Vec<_> = archives.entry(outer_path(file)).or_default();
            members.extend((members.len() < FIRST_MEMBERS).then(|| member.into()));
        }
    }
    let paths = HashSet::<&str>::from_iter(files.iter().map(|file| &file.origin.display_name[..]));
    let copy = |(&archive, members): (&&'a str, &Vec<String>)| {
        let beside = archive.rfind('/').map_or("", |at| &archive[..=at]);
        let stem = without_compression(archive).rsplit_once('.').map_or(archive, |(stem, _)| stem);
        [beside.to_owned(), format!("{stem}/")].into_iter().find_map(|folder| {
            // Half of the members are enough, because some, such as a README, are skipped on disk.
            let copies =
                members.iter().filter_map(|member| paths.get(&format!("{folder}{member}")[..]));
            let copies = Vec::from_iter(copies);
            (2 * copies.len() >= members.len()).then_some((**copies.first()?, archive))
        })
    };
    archives.iter().filter_map(copy).collect()
}

/// Returns the path of `file`, or of its archive if it is a member of one.
fn outer_path(file: &Input) -> &str {
    let shown = &file.origin.display_name;
    file.in_archive()
        .and_then(|(member, _)| shown.strip_suffix(member)?.strip_suffix("::"))
        .unwrap_or(shown)
}

fn glob_of_name(path: &str) -> String {
    glob::Pattern::escape(path.rsplit(['/', ':']).next().unwrap_or(path))
}

/// Returns `x-*-of-00002.csv` for `x-00001-of-00002.csv`.
fn glob_of_shards(path: &str) -> String {
    let name = glob_of_name(path);
    match around_shard_number(&name) {
        Some((prefix, after)) => match after.split_once('-') {
            Some((total, _)) => format!("{prefix}-*-of-{total}-*"),
            None => format!("{prefix}-*-of-{after}"),
        },
        None => name,
    }
}

fn glob_of_extension(path: &str) -> String {
    let name = glob_of_name(path);
    name.rsplit_once('.').map_or(name.clone(), |(_, ending)| format!("*.{ending}"))
}

/// Returns `--include` flags that keep all `files` except the `unwanted` paths, if at most
/// `MAX_GLOBS` globs can do that.
fn include_flags(
    files: &[&Input],
    unwanted: &HashSet<&str>,
    glob: fn(&str) -> String,
) -> Option<String> {
    // An archive in a folder must match a glob too, not only its members.
    let paths = files.iter().map(|file| [outer_path(file), &file.origin.display_name]);
    let wanted = paths.filter(|paths| !paths.iter().any(|path| unwanted.contains(path)));
    let globs = BTreeSet::from_iter(wanted.flatten().map(glob));
    let fits = globs.len() <= MAX_GLOBS && unwanted.iter().all(|path| !globs.contains(&glob(path)));
    fits.then(|| repeat_flag("--include", globs))
}
