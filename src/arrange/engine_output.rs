//! Checks folders written by Spark and similar engines, in which not every file belongs to the
//! table.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use super::names::{folder_of, is_partition};
use crate::error::{Error, Result};
use crate::input::markers::{self, ICEBERG, LOGS, SUCCESS, TEMPORARY};
use crate::input::{FileTracker, Input, Listing, Root};
use crate::options::Format;
use crate::storage;
use crate::storage::paths::absolute;

/// Rejects a table whose files only a transaction log can identify, and one whose job did not
/// finish. Skips the files left by failed tasks of a finished job.
pub(super) fn check(listing: &mut Listing, tracker: &FileTracker) -> Result<()> {
    for root in &mut listing.roots {
        let mut checked = HashMap::new();
        let mut previous = None::<(String, bool)>;
        for at in 0..root.files.len() {
            let file = &root.files[at];
            let is_first = at == 0 && root.is_container();
            if file.origin.is_pipe() || !is_first && !may_be_engine_output(root, file) {
                continue;
            }
            let is_finished = match &previous {
                Some((folder, is_finished)) if folder == folder_of(file) => *is_finished,
                _ => {
                    let is_finished = check_folders(root, file, &mut checked, tracker)?;
                    previous.insert((folder_of(file).into(), is_finished)).1
                }
            };
            root.files[at].origin.has_success_marker = is_finished && needs_marker(file);
        }
        let is_unfinished = |file: &Input| {
            !file.listed.is_exact_path
                && root.path_of(file).split('/').any(|part| part == TEMPORARY)
        };
        let reasons = root
            .files
            .iter()
            .map(|file| is_unfinished(file).then_some("unfinished output of Spark"));
        root.skip_files(reasons.collect(), &mut listing.skipped_files);
    }
    Ok(())
}

/// Checks each folder that may be the top of `file`'s table, and returns whether any has
/// `_SUCCESS`. `checked` caches that answer per folder.
fn check_folders(
    root: &Root,
    file: &Input,
    checked: &mut HashMap<FolderKey, bool>,
    tracker: &FileTracker,
) -> Result<bool> {
    let is_one_given_file = matches!(&root.files[..], [file] if file.listed.is_exact_path);
    let mut is_finished = false;
    for path in table_folders(root, file)? {
        let folder = TableFolder { file, path: &path };
        let key = folder.key();
        if !is_one_given_file && !checked.contains_key(&key) {
            folder.check().map_err(|cause| Error::input(&root.display_name, cause))?;
        }
        is_finished |= *checked.entry(key).or_insert_with(|| folder.is_finished(tracker));
    }
    Ok(is_finished)
}

fn may_be_engine_output(root: &Root, file: &Input) -> bool {
    file.origin.format_from_extension().is_some_and(|format| format != Format::Text)
        || file.origin.file_name().starts_with("part-")
        || markers::find(root.path_of(file)).is_some()
}

/// Whether `file` is CSV or TSV that only a `_SUCCESS` marker could identify as Spark's dialect.
fn needs_marker(file: &Input) -> bool {
    matches!(file.origin.format_from_extension(), Some(Format::Csv | Format::Tsv))
        && !file.origin.is_spark_output()
}

/// Returns the folders that may be the top of `file`'s table: its ancestors up to its root, and
/// further up past partition folders and folders called `data`.
fn table_folders(root: &Root, file: &Input) -> Result<Vec<PathBuf>> {
    let path = match file.in_archive() {
        Some((member, _)) => member.into(),
        None if file.is_copy() => absolute(file.origin.display_name.as_ref())?,
        None => absolute(&file.path)?,
    };
    let depth = root.path_of(file).matches('/').count();
    let mut folders = Vec::new();
    for (level, folder) in path.ancestors().skip(1).enumerate() {
        folders.push(folder.to_owned());
        let name = folder.file_name().unwrap_or_default().to_string_lossy();
        if level >= depth && name != "data" && !is_partition(&name) {
            break;
        }
    }
    Ok(folders)
}

/// A folder above `file`, on disk or in the file's archive. Its markers are looked up directly,
/// because a glob or `--include` may have kept them out of the listing.
struct TableFolder<'a> {
    file: &'a Input,
    path: &'a Path,
}

/// Identifies a folder: the archive that holds it, if any, and its path.
type FolderKey = (Option<String>, PathBuf);

impl TableFolder<'_> {
    fn key(&self) -> FolderKey {
        let shown = &self.file.origin.display_name;
        let archive = self.file.in_archive().and_then(|(member, _)| shown.strip_suffix(member));
        (archive.map(String::from), self.path.into())
    }

    fn has_marker(&self, marker: &str) -> bool {
        let path = self.path.join(marker);
        match self.file.in_archive() {
            Some((_, markers)) => markers.contains(&*path.to_string_lossy()),
            None => storage::exists(&path),
        }
    }

    fn is_finished(&self, tracker: &FileTracker) -> bool {
        if needs_marker(self.file) && self.file.in_archive().is_none() {
            tracker.track(&self.path.join(SUCCESS));
        }
        self.has_marker(SUCCESS)
    }

    fn has_iceberg_log(&self) -> bool {
        if self.file.in_archive().is_some() {
            return self.has_marker("metadata");
        }
        let mut entries = storage::children(&self.path.join("metadata"));
        entries.any(|entry| entry.to_string_lossy().ends_with(ICEBERG))
    }

    /// Fails, with the cause, if the folder has a transaction log or an unfinished job.
    fn check(&self) -> Result<(), String> {
        let log = LOGS.into_iter().find(|log| self.has_marker(log));
        if let Some(log) = log.or_else(|| self.has_iceberg_log().then_some("metadata")) {
            return Err(format!(
                "this is a table with a log ({}), and its files may contain deleted rows. Write \
                 the table as plain Parquet first",
                self.path.join(log).display()
            ));
        }
        if self.has_marker(TEMPORARY) && !self.has_marker(SUCCESS) {
            return Err(format!(
                "there is a folder {} and no {SUCCESS} file, so the job that writes these files \
                 has not finished. Wait for the job, or run it again",
                self.path.join(TEMPORARY).display()
            ));
        }
        Ok(())
    }
}
