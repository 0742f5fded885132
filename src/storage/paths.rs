//! Checks and resolves the paths that users give.

use std::io;
use std::path::{self, Component, Path, PathBuf};

use super::url::is_url;
use crate::error::{Error, IoContext, Result};

/// Refuses a URL such as `hdfs://host/x` or `dbfs:/x`, unless there is a folder of that name.
pub(crate) fn refuse_unknown_url(path: &Path) -> Result<()> {
    let text = path.to_string_lossy();
    let is_scheme = |name: &str| name.len() > 1 && name.bytes().all(|b| b.is_ascii_alphanumeric());
    match text.split_once(":/") {
        _ if is_url(path) => Ok(()),
        Some((scheme, rest)) if is_scheme(scheme) && !Path::new(&format!("{scheme}:")).exists() => {
            let remedy = match scheme {
                _ if is_url(format!("{scheme}://").as_ref()) => {
                    "It needs two slashes after the colon. In Python, pass a str, since a Path drops one"
                }
                "hf" => "Only --tokenizer takes hf://. For other files, run `hf download` first",
                _ => {
                    "It reads s3://, gs://, az:// and https://. Mount any other storage or copy its \
                     files, and pass their path"
                }
            };
            // The rest may have a password or a signature.
            let rest =
                rest.split(['?', '@']).next().filter(|_| !rest.contains('@')).unwrap_or("/...");
            Err(Error::usage(format!("shardc cannot use the URL {scheme}:/{rest}. {remedy}")))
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
    if is_url(given) {
        return super::real_path(given);
    }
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
    if is_url(path) {
        return super::real_path(path).io_context("read", path);
    }
    let mut clean = PathBuf::new();
    for part in path::absolute(path).io_context("read", path)?.components() {
        match part {
            Component::ParentDir => drop(clean.pop()),
            part => clean.push(part),
        }
    }
    Ok(clean)
}

/// Returns the way from the folder `from` to `to`. Both must be canonical.
pub(crate) fn relative_path(from: &Path, to: &Path) -> PathBuf {
    let up = from.ancestors().take_while(|above| !to.starts_with(above)).count();
    let shared = from.ancestors().nth(up).unwrap_or(from);
    let mut relative = PathBuf::from_iter(std::iter::repeat_n("..", up));
    relative.extend(to.strip_prefix(shared).unwrap_or(to));
    relative
}

/// Replaces a leading `~/` with the home folder.
pub(crate) fn expand_home(path: &Path) -> PathBuf {
    let within_home = path.strip_prefix("~").ok().zip(std::env::home_dir());
    within_home.map_or_else(|| path.into(), |(rest, home)| home.join(rest))
}

/// Returns `path` as seen from `folder`. An absolute path and a URL stay as they are.
pub(crate) fn within(folder: &Path, path: &Path) -> PathBuf {
    if is_url(path) { path.into() } else { folder.join(path) }
}
