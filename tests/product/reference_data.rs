//! Locates the real corpora. The unit tests include this file too.

use std::io::Write;
use std::path::{Path, PathBuf};

/// Returns the folder `name` of the reference data, which is not part of the repository. If the
/// folder is missing, reports the test as skipped and returns `None`, or panics if `CI` is `true`.
pub fn reference_data(name: &str) -> Option<PathBuf> {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../shared/data").join(name);
    if path.is_dir() {
        return Some(path);
    }
    assert!(std::env::var("CI").as_deref() != Ok("true"), "{} is missing", path.display());
    let test = std::thread::current().name().unwrap_or_default().to_owned();
    // Not `eprintln!`, which the test runner would swallow.
    _ = writeln!(std::io::stderr(), "SKIPPED {test}: {} is missing", path.display());
    None
}
