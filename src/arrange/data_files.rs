//! Decides which files are data. A README, a script or a tool's metadata is skipped unless the user
//! asks for it.

use std::collections::HashSet;

use rayon::prelude::*;

use super::names::{
    common_folder_len, extension, folder_of, holds_records, is_documentation, is_partition,
};
use super::split_rule::split_flags;
use crate::error::{Error, Result};
use crate::formats::ColumnarFormat;
use crate::input::{Convention, FileFilter, Input, KALDI_FILES, Listing, Root, markers};
use crate::options::{Format, InputConfig};

/// The metadata files that Hugging Face's `datasets`, Kaggle and Parquet writers store beside the
/// data.
const METADATA_NAMES: [&str; 7] = [
    "dataset_info.json",
    "dataset_infos.json",
    "dataset_dict.json",
    "dataset-metadata.json",
    "croissant.json",
    "_metadata",
    "_common_metadata",
];
/// The extensions of scripts, configuration files, logs and images.
const TOOLING_EXTENSIONS: [&str; 19] = [
    "py", "ipynb", "sh", "pl", "r", "yaml", "yml", "toml", "cfg", "ini", "lock", "log", "xml",
    "bib", "pdf", "png", "jpg", "jpeg", "svg",
];
/// The extensions of scripts and logs, which are text but seldom part of a corpus of `.txt` files.
const SCRIPT_EXTENSIONS: [&str; 6] = ["py", "ipynb", "sh", "pl", "r", "log"];
const TOOLING_NAMES: [&str; 5] =
    ["requirements.txt", "Makefile", "MD5SUMS", "SHA256SUMS", "checksums.txt"];
/// The folder in which a Universal Dependencies treebank keeps its working files.
const WORKING_FILES: &str = "not-to-release";
const KALDI_FEATURES: &str = KALDI_FILES[0];
const NOT_DATA: &str = "documentation or metadata";

/// Removes the files that are not data, and records them as skipped. Fails if that leaves an
/// argument with no files.
pub(super) fn select(
    convention: Convention,
    listing: &mut Listing,
    config: &InputConfig,
    filter: &FileFilter,
) -> Result<()> {
    for root in &mut listing.roots {
        root.files.retain(|file| {
            file.listed.is_exact_path || file.origin.file_name() != markers::SUCCESS
        });
    }
    let skip_reasons = {
        let rules = SkipRules::new(convention, listing, config, filter);
        let is_glob_match =
            |root: &Root| root.files.first().is_some_and(|file| listing.argument_of(file).is_glob);
        listing
            .roots
            .iter()
            .map(|root| rules.skip_reasons(root, is_glob_match(root)))
            .collect::<Result<Vec<_>>>()?
    };
    for (root, skip_reasons) in listing.roots.iter_mut().zip(skip_reasons) {
        root.skip_files(skip_reasons, &mut listing.skipped_files);
    }
    listing.roots.retain(|root| !root.files.is_empty());

    let mut has_data = vec![false; listing.arguments.len()];
    listing.files().for_each(|file| has_data[file.listed.argument as usize] = true);
    let Some(empty) = has_data.iter().position(|has| !has) else { return Ok(()) };
    let data = if convention == Convention::Tables { "Parquet or Arrow file" } else { "data" };
    let notes = String::from_iter(listing.skipped_files.notes().map(|note| format!("; {note}")));
    Err(Error::input(
        &listing.arguments[empty].text,
        format!(
            "the input contains no {data}{notes}. Check the path, or name the files to read with \
             --include"
        ),
    ))
}

/// Refuses scripts and logs that lie among at least as many `.txt` files. They may be the tools
/// that made the corpus, or part of it.
pub(super) fn check_scripts(listing: &Listing) -> Result<()> {
    let is_stray_script = |file: &&Input| {
        let extension = extension(file);
        // An argument such as `a.py` or `*.py` asks for the file.
        SCRIPT_EXTENSIONS.contains(&&extension[..])
            && !listing.argument_of(file).text.to_lowercase().ends_with(&format!(".{extension}"))
    };
    let scripts = Vec::from_iter(listing.files().filter(is_stray_script));
    let texts = || listing.files().filter(|file| extension(file) == "txt").count();
    match scripts.first() {
        Some(script) if scripts.len() <= texts() => Err(Error::input(
            &script.origin,
            "this script or log is among .txt files, and may not be part of the corpus. Add \
             --include '*.txt' to read only the .txt files, or --include '*' to read all files",
        )),
        _ => Ok(()),
    }
}

/// Rejects a split that has both the features (`feats.scp`) and the statistics (`cmvn.scp`) of a
/// Kaldi data folder, as with `data/*`.
pub(super) fn check_kaldi_statistics(listing: &Listing) -> Result<()> {
    for root in &listing.roots {
        let named = |name| root.files.iter().filter(move |file| file.origin.file_name() == name);
        let folders = HashSet::<_>::from_iter(named(KALDI_FEATURES).map(folder_of));
        if let Some(file) = named("cmvn.scp").find(|file| folders.contains(folder_of(file))) {
            let flag = split_flags([("cmvn", file.origin.argument().into())]);
            let message = format!(
                "this file lists statistics, not features. Compile only {KALDI_FEATURES}, or put \
                 this file in its own split with {flag}"
            );
            return Err(Error::input(&file.origin, message));
        }
    }
    Ok(())
}

/// Decides why a file is skipped, from facts gathered over the whole listing.
struct SkipRules<'a> {
    convention: Convention,
    config: &'a InputConfig,
    filter: &'a FileFilter,
    /// The folders that hold files of records, at any depth.
    record_folders: HashSet<&'a str>,
    /// The folders with a `feats.scp`.
    kaldi_folders: HashSet<&'a str>,
    arrow_folders: HashSet<&'a str>,
    /// The paths of the files that may have a derived copy beside them, as `a.conllu` has `a.txt`.
    originals: HashSet<&'a str>,
    /// The extensions of the files that are not documentation.
    extensions: HashSet<String>,
    /// Whether the files are mostly images or audio in class folders.
    is_media: bool,
    /// Whether any file lies outside a treebank's working files.
    has_released: bool,
}

/// Yields `a/b/`, `a/` and the empty path for `a/b/`.
fn with_ancestors(folder: &str) -> impl Iterator<Item = &str> + Clone {
    folder.rmatch_indices(['/', ':']).map(|(at, _)| &folder[..=at]).chain([""])
}

impl<'a> SkipRules<'a> {
    fn new(
        convention: Convention,
        listing: &'a Listing,
        config: &'a InputConfig,
        filter: &'a FileFilter,
    ) -> Self {
        let [mut record_folders, mut kaldi_folders, mut arrow_folders, mut originals] =
            std::array::from_fn(|_| HashSet::new());
        let mut extensions = HashSet::new();
        let has_char_form = convention == Convention::Corpus
            && listing.files().any(|file| file.origin.file_name().contains(".char."));
        for file in listing.files().filter(|file| !is_documentation(file)) {
            let name = file.origin.file_name();
            let folder = folder_of(file);
            let extension = extension(file);
            let is_records =
                holds_records(convention, file, config) && !METADATA_NAMES.contains(&name);
            if is_records && !record_folders.contains(folder) {
                record_folders.extend(with_ancestors(folder));
            }
            kaldi_folders
                .extend((convention.has_keys() && name == KALDI_FEATURES).then_some(folder));
            arrow_folders.extend((extension == "arrow").then_some(folder));
            originals.extend(
                (has_char_form || extension == "conllu").then_some(&file.origin.display_name[..]),
            );
            extensions.insert(extension);
        }
        Self {
            is_media: convention == Convention::ClassFolders
                && 2 * listing.files().filter(|file| file.origin.is_media()).count()
                    >= listing.files().count(),
            has_released: listing
                .files()
                .any(|file| !file.origin.display_name.contains(WORKING_FILES)),
            convention,
            config,
            filter,
            record_folders,
            kaldi_folders,
            arrow_folders,
            originals,
            extensions,
        }
    }

    /// Returns the reason to skip each file of `root`, or `None` for a file that is data.
    fn skip_reasons(&self, root: &Root, is_glob_match: bool) -> Result<Vec<Option<&'static str>>> {
        let paths = root.paths();
        let top = common_folder_len(&paths);
        let reason = |(file, path): (&Input, &str)| {
            if file.listed.is_exact_path {
                Ok(None)
            } else if self.is_metadata(file) {
                Ok(Some(NOT_DATA))
            } else if self.convention == Convention::Tables {
                self.non_table_reason(root, file)
            } else if self.is_docs_or_tooling(file, &path[top..])
                && !self.filter.includes_explicitly(path)
            {
                Ok(Some(NOT_DATA))
            } else {
                Ok(self.derived_copy_reason(
                    file,
                    if is_glob_match { &file.origin.display_name } else { path },
                ))
            }
        };
        root.files.par_iter().zip(paths).map(reason).collect::<Vec<_>>().into_iter().collect()
    }

    /// Whether `file` is a tool's metadata. Only its full name in `--include` overrides this,
    /// because `*.json` is meant for the records.
    fn is_metadata(&self, file: &Input) -> bool {
        let name = file.origin.file_name();
        (METADATA_NAMES.contains(&name)
            || name == "state.json" && self.arrow_folders.contains(folder_of(file)))
            && !self.config.include.iter().any(|glob| glob.ends_with(name))
    }

    /// Whether `file` is documentation or tooling. `path` is relative to the top of its root.
    fn is_docs_or_tooling(&self, file: &Input, path: &str) -> bool {
        let is_beside_records =
            !self.record_folders.is_empty() && self.record_folders.contains(folder_of(file));
        if is_documentation(file) {
            // Among a corpus's documents of the same type, `license.txt` is just another document.
            let stands_out = self.convention == Convention::ClassFolders
                || !self.extensions.contains(&extension(file));
            let is_above_others =
                path == file.origin.file_name() && stands_out && !self.extensions.is_empty();
            return is_beside_records
                || is_above_others
                || self.is_media
                || !self.convention.is_text();
        }
        let is_tooling = || {
            TOOLING_EXTENSIONS.contains(&&extension(file)[..])
                || TOOLING_NAMES.contains(&file.origin.file_name())
        };
        is_beside_records
            && !self.config.has_format_flag
            && !(self.is_media && file.origin.is_media())
            && is_tooling()
    }

    /// Returns the reason to skip `file` if it repeats the data in another form. `path` is relative
    /// to the folder that the user gave, or is the whole path if a glob matched the file.
    fn derived_copy_reason(&self, file: &Input, path: &str) -> Option<&'static str> {
        let name = file.origin.file_name();
        let folder = folder_of(file);
        let has = |original: String| self.originals.contains(&format!("{folder}{original}")[..]);
        let (keyword, why) = match self.convention {
            Convention::Corpus
                if name.contains(".char.") && has(name.replacen(".char.", ".", 1)) =>
            {
                ("char", "the same text, split into characters")
            }
            Convention::Treebank
                if path.split('/').any(|part| part == WORKING_FILES) && self.has_released =>
            {
                (WORKING_FILES, "a treebank's working files")
            }
            Convention::Treebank
                if name.strip_suffix(".txt").is_some_and(|stem| has(format!("{stem}.conllu"))) =>
            {
                (".txt", "a treebank's plain text")
            }
            Convention::Lattices | Convention::Speech => {
                let (read, why) = if self.convention == Convention::Speech {
                    (
                        &KALDI_FILES[..],
                        "a Kaldi data folder is read through its feats.scp, text and utt2spk",
                    )
                } else {
                    (&KALDI_FILES[..1], "only feats.scp is read from a Kaldi data folder")
                };
                let mut kaldi =
                    with_ancestors(folder).filter(|above| self.kaldi_folders.contains(above));
                let is_read = read.contains(&name) && kaldi.clone().eq([folder]);
                kaldi.next().filter(|_| !is_read)?;
                (name.split('.').next().filter(|_| !read.contains(&name)).unwrap_or("/"), why)
            }
            _ => return None,
        };
        (!self.config.include.iter().any(|glob| glob.contains(keyword))).then_some(why)
    }

    fn non_table_reason(&self, root: &Root, file: &Input) -> Result<Option<&'static str>> {
        let path = root.path_of(file);
        if path.ends_with("tables/inputs.parquet") {
            let message = "this input contains a shardc dataset. Pass the dataset's own folder, \
                 and unpack it first if it is in an archive";
            return Err(Error::input(&root.display_name, message));
        }
        let is_hidden = path.split('/').any(|part| part.starts_with('_') && !is_partition(part));
        let includes_hidden = |glob: &String| glob.split('/').any(|part| part.starts_with('_'));
        if is_hidden && !file.is_explicit && !self.config.include.iter().any(includes_hidden) {
            return Ok(Some("its name starts with _"));
        }
        // A file named like a table counts as one whatever it holds, so that reading it reports the
        // damage.
        let is_table = match file.listed.error {
            _ if file.origin.format_from_extension() == Some(Format::Parquet) => true,
            Some(_) => {
                !TOOLING_EXTENSIONS.contains(&&extension(file)[..]) && !is_documentation(file)
            }
            None => ColumnarFormat::detect(file)?.is_some(),
        };
        Ok((!is_table).then_some("neither Parquet nor Arrow"))
    }
}
