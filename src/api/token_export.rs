//! The public [`TokenExport`] builder.

use std::fmt;
use std::path::PathBuf;

use serde_json::json;

use super::callbacks::impl_callbacks;
use super::open_at;
use crate::error::Result;
use crate::export::{TokenFormat, TokenJob};
use crate::pipeline::{check_outside, write_plain_files};
use crate::progress::Callbacks;
use crate::revision::{BUILDER, fingerprint_of};
use crate::storage::query::without_query;

/// Writes every split of a dataset as the token files of another trainer, like `shardc export
/// --format`. Each row becomes a document, with the markers that the view `packed` gives it.
///
/// ```
/// # std::env::set_current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/stored/1"))?;
/// use shardc::{TokenExport, TokenFormat};
///
/// # let folder = tempfile::tempdir()?;
/// # let out = folder.path().join("megatron");
/// let report = TokenExport::new("text", TokenFormat::Megatron, &out).run()?;
/// assert_eq!(report.files[1].0, out.join("train.idx"));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[must_use]
pub struct TokenExport {
    dataset: PathBuf,
    format: TokenFormat,
    output: PathBuf,
    force: bool,
    callbacks: Callbacks,
}

/// What a [`TokenExport`] did.
#[derive(Debug)]
#[non_exhaustive]
pub struct TokenReport {
    /// The path of each file, with its size in bytes.
    pub files: Vec<(PathBuf, u64)>,
    /// Whether the files were already up to date, so that nothing was written.
    pub up_to_date: bool,
    /// Notes for the user, such as which columns the files lack.
    pub notes: Vec<String>,
}

impl TokenExport {
    /// Creates an export into the folder `output`, which must be new, empty, or an earlier export of
    /// token files. One in a bucket is never replaced.
    pub fn new(
        dataset: impl Into<PathBuf>,
        format: TokenFormat,
        output: impl Into<PathBuf>,
    ) -> Self {
        let callbacks = Callbacks::default();
        Self { dataset: dataset.into(), format, output: output.into(), force: false, callbacks }
    }

    /// Writes even if the output is up to date.
    pub fn force(mut self, force: bool) -> Self {
        self.force = force;
        self
    }

    /// Exports, unless the output is up to date. A local output is replaced atomically.
    pub fn run(&self) -> Result<TokenReport> {
        let output = &without_query(&self.output)?;
        let source = open_at(&self.dataset, None, None)?;
        check_outside(output, &source, "export")?;
        let job = TokenJob::new(&source, self.format)?;
        let format = format!("{:?}", self.format);
        let fingerprint = fingerprint_of(&json!([BUILDER, source.fingerprint(), format]));
        let files = job.files();
        let was_written = self.callbacks.with_progress(|progress| {
            write_plain_files(output, (&fingerprint, &files), self.force, progress, |folder| {
                job.write(folder, progress)
            })
        })?;
        Ok(TokenReport {
            files: files.into_iter().map(|(name, bytes)| (output.join(name), bytes)).collect(),
            up_to_date: !was_written,
            notes: Vec::from_iter(job.note()),
        })
    }
}

impl_callbacks!(TokenExport => TokenReport);

impl fmt::Debug for TokenExport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut export = f.debug_struct("TokenExport");
        export.field("dataset", &self.dataset).field("format", &self.format);
        export.field("output", &self.output).finish_non_exhaustive()
    }
}
