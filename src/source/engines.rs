//! What engines keep in a table's folder, beside the files that are its rows.

use std::fs;
use std::path::Path;

use crate::input::{PassedOver, Root};
use crate::{Error, Result};

/// The folders in which Delta, Spark's streams and Hudi say which files are still part of a table.
const LOGS: [&str; 3] = ["_delta_log", "_spark_metadata", ".hoodie"];
/// Iceberg says so in files of the folder `metadata` that end in this.
const ICEBERG: &str = ".metadata.json";

/// Refuses a folder of which only a log knows the rows, and takes out what Spark did not finish.
pub(super) fn sift(root: &mut Root, passed_over: &mut PassedOver) -> Result<()> {
    if let Some(log) = log_of(root) {
        let message = format!(
            "only its {log} says which of its files count. Write it out as plain Parquet first"
        );
        return Err(Error::input(&root.shown, message));
    }
    for file in std::mem::take(&mut root.files) {
        match root.path_of(&file).split('/').any(|part| part == "_temporary") {
            true => passed_over.add(&file.origin, "Spark did not finish it"),
            false => root.files.push(file),
        }
    }
    match root.files.is_empty() {
        true => Err(Error::input(&root.shown, "Spark finished none of its files. Write it again")),
        false => Ok(()),
    }
}

/// It also looks on the disk, as `--include` may have ruled a log out.
fn log_of(root: &Root) -> Option<&'static str> {
    let (folder, paths) = (Path::new(&root.shown), || root.files.iter().map(|f| root.path_of(f)));
    let is_there = |log: &&str| folder.join(log).is_dir() || paths().any(|path| path.contains(log));
    let mut metadata = fs::read_dir(folder.join("metadata")).into_iter().flatten().flatten();
    let is_iceberg = metadata.any(|entry| entry.file_name().to_string_lossy().ends_with(ICEBERG))
        || paths().any(|path| path.contains("metadata/") && path.ends_with(ICEBERG));
    LOGS.into_iter().find(is_there).or(is_iceberg.then_some(ICEBERG))
}
