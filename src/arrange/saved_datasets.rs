//! Handles folders written by `save_to_disk` of Hugging Face's `datasets`. Their JSON files say
//! which Arrow files hold the rows, and which folders are the splits.

use std::collections::{BTreeMap, HashSet};
use std::path::Path;

use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::names::folder_of;
use crate::error::{Error, Result};
use crate::input::{FileTracker, Input, Listing, Root, first_component};
use crate::options::{InputConfig, split_name_error, stored_split_name};
use crate::util::quote_excerpt;

const STATE: &str = "state.json";
const DICT: &str = "dataset_dict.json";
/// The maximum size of a `state.json` or `dataset_dict.json`.
const MAX_JSON_BYTES: usize = 16 << 20;

#[derive(Deserialize)]
struct StateJson {
    #[serde(rename = "_data_files")]
    files: Vec<DataFile>,
}

#[derive(Deserialize)]
struct DataFile {
    filename: String,
}

#[derive(Deserialize)]
struct DatasetDictJson {
    splits: Vec<String>,
}

/// Skips the Arrow files that are not part of a saved dataset, and divides a `DatasetDict` into its
/// splits.
pub(super) fn select(
    listing: &mut Listing,
    config: &InputConfig,
    tracker: &FileTracker,
) -> Result<()> {
    for mut root in std::mem::take(&mut listing.roots) {
        if !root.files.iter().any(is_arrow) {
            listing.roots.push(root);
            continue;
        }
        let is_whole = root.is_container() && config.include.is_empty();
        root.skip_files(skip_reasons(&root, is_whole, tracker)?, &mut listing.skipped_files);
        listing.roots.extend(divide_by_split(root)?);
    }
    Ok(())
}

fn is_arrow(file: &Input) -> bool {
    file.origin.name.ends_with(".arrow")
}

/// Parses the JSON file `name` in `folder`, if it exists and deserializes as `T`. A file that is
/// not in `root` is read from disk only if `tracker` is given.
fn read_json<T: DeserializeOwned>(
    root: &Root,
    folder: &str,
    name: &str,
    tracker: Option<&FileTracker>,
) -> Option<T> {
    let path = format!("{folder}{name}");
    let on_disk =
        || Some(Input::new(String::new(), path.clone().into(), &tracker?.track(Path::new(&path))?));
    let file = root
        .files
        .iter()
        .find(|file| file.origin.display_name == path)
        .cloned()
        .or_else(on_disk)?;
    serde_json::from_slice(&file.read_head(MAX_JSON_BYTES).ok()?).ok()
}

/// Returns the reason to skip each file, or `None` to keep it. If `is_whole`, the user has not
/// narrowed the files, so a file of `state.json` that is missing is an error.
fn skip_reasons(
    root: &Root,
    is_whole: bool,
    tracker: &FileTracker,
) -> Result<Vec<Option<&'static str>>> {
    let mut folders = BTreeMap::<_, Vec<_>>::new();
    for (at, file) in root.files.iter().enumerate().filter(|(_, file)| is_arrow(file)) {
        folders.entry(folder_of(file)).or_default().push((at, file));
    }
    let mut reasons = vec![None; root.files.len()];
    for (folder, files) in folders {
        let state: Option<StateJson> = read_json(root, folder, STATE, Some(tracker));
        let listed =
            state.map(|state| Vec::from_iter(state.files.into_iter().map(|file| file.filename)));
        let names =
            HashSet::<&str>::from_iter(files.iter().map(|(_, file)| file.origin.file_name()));
        if let Some(missing) =
            listed.iter().flatten().find(|name| is_whole && !names.contains(&name[..]))
        {
            let message = format!(
                "{STATE} lists this file, but it is missing. Download or save the dataset again"
            );
            return Err(Error::input(format!("{folder}{missing}"), message));
        }
        let listed = listed.map(HashSet::<String>::from_iter);
        for &(at, file) in &files {
            let name = file.origin.file_name();
            let is_data = listed.as_ref().map_or(!is_cache(name), |listed| listed.contains(name));
            if is_data || files.len() == 1 && (file.listed.is_exact_path || listed.is_none()) {
                continue;
            } else if !file.listed.is_exact_path {
                reasons[at] = Some("a cache or leftover file of Hugging Face datasets");
            } else if listed.is_some() {
                let message = format!(
                    "the {STATE} next to this file does not list it, so reading it would repeat \
                     or change the dataset's rows. Pass the folder instead of its files"
                );
                return Err(Error::input(&file.origin, message));
            }
        }
    }
    Ok(reasons)
}

/// Whether `name` is that of a cached result of `map` or `filter`, such as `cache-0a1b….arrow`.
fn is_cache(name: &str) -> bool {
    let hash = name.strip_prefix("cache-").and_then(|rest| rest.get(..16));
    hash.is_some_and(|hash| hash.bytes().all(|byte| byte.is_ascii_hexdigit()))
}

/// Returns one root per split if `root` is a `DatasetDict` of several splits, which may have any
/// names. Otherwise returns `root` unchanged.
fn divide_by_split(mut root: Root) -> Result<Vec<Root>> {
    let dict = root.files.iter().find(|file| file.origin.file_name() == DICT);
    let Some(folder) = dict.filter(|_| root.split.is_none()).map(|file| folder_of(file).to_owned())
    else {
        return Ok(vec![root]);
    };
    let splits = read_json(&root, &folder, DICT, None)
        .map_or(Vec::new(), |dict: DatasetDictJson| dict.splits);
    let split_of = |file: &Input| {
        let (name, _) = first_component(file.origin.display_name.strip_prefix(&folder)?);
        splits.iter().position(|split| split == name)
    };
    if splits.len() < 2 || root.files.iter().any(|file| is_arrow(file) && split_of(file).is_none())
    {
        return Ok(vec![root]);
    }
    let mut parts = BTreeMap::<_, Vec<_>>::new();
    for file in std::mem::take(&mut root.files) {
        parts.entry(split_of(&file)).or_default().push(file);
    }
    let part = |(split, files): (Option<usize>, _)| {
        let name = split.map(|split| stored_split_name(&splits[split]).replace('.', "_"));
        if let Some((name, cause)) =
            name.as_ref().and_then(|name| Some((name, split_name_error(name)?)))
        {
            let message = format!(
                "a split cannot be called {}: {cause}. Instead of this input, pass each split's \
                 folder with --split NAME=PATH",
                quote_excerpt(name)
            );
            return Err(Error::input(&root.display_name, message));
        }
        Ok(root.subset(name, files))
    };
    parts.into_iter().map(part).collect()
}
