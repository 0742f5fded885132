//! Checks and resolves the paths that users give.

use std::io;
use std::path::{self, Component, Path, PathBuf};

use crate::error::{Error, IoContext, Result};

/// Refuses a URL such as `s3://bucket/x` or `dbfs:/x`, unless there is a folder of that name.
pub(crate) fn refuse_url(path: &Path) -> Result<()> {
    let text = path.to_string_lossy();
    let is_scheme = |name: &str| name.len() > 1 && name.bytes().all(|b| b.is_ascii_alphanumeric());
    match text.split_once(":/") {
        Some((scheme, _)) if is_scheme(scheme) && !Path::new(&format!("{scheme}:")).exists() => {
            Err(Error::usage(format!(
                "{text} is a URL, but shardc reads and writes only files. Mount the storage or \
                 copy the files, and pass their path"
            )))
        }
        _ => Ok(()),
    }
}

/// Refuses `-` as the folder of a dataset. Elsewhere it stands for standard output.
pub(crate) fn refuse_dash(path: &Path) -> Result<()> {
    if path.as_os_str() == "-" {
        Err(Error::usage(
            "a dataset is a folder, so it cannot be written to standard output. Set -o to a \
             folder; for a folder called -, write ./-",
        ))
    } else {
        Ok(())
    }
}

/// Returns the canonical form of a path whose last parts may not exist yet.
pub(crate) fn resolve(given: &Path) -> io::Result<PathBuf> {
    let mut resolved = PathBuf::new();
    for part in path::absolute(given)?.components() {
        match part {
            Component::ParentDir => drop(resolved.pop()),
            part => resolved.push(part),
        }
        match super::real_path(&resolved) {
            Ok(real) => resolved = real,
            Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error),
            Err(error) if super::is_link(&resolved) => {
                let cause = format!("the link {} points to nothing", resolved.display());
                return Err(io::Error::new(error.kind(), cause));
            }
            Err(_) => {}
        }
    }
    Ok(resolved)
}

/// Returns the absolute path, without `..`. Does not follow links, because the name of an input
/// should not depend on where they lead.
pub(crate) fn absolute(path: &Path) -> Result<PathBuf> {
    let mut clean = PathBuf::new();
    for part in path::absolute(path).io_context("read", path)?.components() {
        match part {
            Component::ParentDir => drop(clean.pop()),
            part => clean.push(part),
        }
    }
    Ok(clean)
}
