//! The report that a build or an export returns.

use std::path::Path;

use shardc_reader::Dataset;
use shardc_reader::format::manifest;

use super::output::Staging;
use crate::error::Result;
use crate::pipeline::write::WriteOutput;
use crate::pipeline::{Context, Totals};
use crate::util::pluralize;

/// What a build or an export did.
#[derive(Debug)]
#[non_exhaustive]
pub struct Report {
    /// The dataset, opened.
    pub dataset: Dataset,
    /// Whether the dataset was already up to date, so that nothing was written.
    pub up_to_date: bool,
    /// Why the previous dataset was replaced, such as "changed: a.txt". Empty if there was none, or
    /// the build was forced.
    pub changes: Vec<String>,
    /// The number of pieces that the input was divided into. 0 for an export, or if nothing was
    /// written.
    pub pieces: usize,
    /// The number of pieces that were not read, because an earlier build had finished them.
    pub reused_pieces: usize,
    /// Notes for the user, such as which files were skipped. They may quote file names.
    pub notes: Vec<String>,
}

/// Returns the "rebuilt: ..." and "reused ..." lines that the command and Python print.
pub fn rebuild_messages(Report { changes, pieces, reused_pieces, .. }: &Report) -> Vec<String> {
    let rebuilt = (!changes.is_empty()).then(|| format!("rebuilt: {}", changes.join("; ")));
    let reused = (*reused_pieces > 0)
        .then(|| format!("reused {reused_pieces} of {}", pluralize(*pieces as u64, "piece")));
    rebuilt.into_iter().chain(reused).collect()
}

/// A [`Report`] whose dataset has not been opened yet.
#[derive(Default)]
pub(crate) struct PendingReport {
    pub up_to_date: bool,
    pub changes: Vec<String>,
    pub pieces: usize,
    pub reused_pieces: usize,
    pub notes: Vec<String>,
}

impl PendingReport {
    pub fn up_to_date(notes: Vec<String>) -> Self {
        Self { up_to_date: true, notes, ..Self::default() }
    }

    /// Reports a build that wrote its pieces as `written`, and adds notes on skipped files.
    pub(super) fn built(
        context: &Context,
        totals: Totals,
        written: &[WriteOutput],
        changes: Vec<String>,
        mut notes: Vec<String>,
    ) -> Self {
        let mut skipped_files = context.input_set.skipped_files.clone();
        skipped_files.merge(totals.input_notes.skipped_files);
        notes.extend(skipped_files.notes());
        let pieces = totals.entries.iter().zip(written);
        let reused =
            pieces.filter(|((_, is_restored), output)| *is_restored && !output.was_rescanned);
        Self {
            up_to_date: false,
            changes,
            pieces: written.len(),
            reused_pieces: reused.count(),
            notes,
        }
    }

    /// Opens the dataset and completes the report. `given` is the output path as the caller wrote
    /// it.
    pub fn into_report(self, staging: Staging, given: &Path) -> Result<Report> {
        let (dataset, mut notes) = staging.finish()?;
        notes.extend(self.notes);
        if let Some(manifest::Table { file, .. }) =
            dataset.manifest().tables.get(super::rejected::TABLE)
        {
            let records = pluralize(file.rows as u64, "record");
            let list = given.join(&file.path);
            notes.push(format!(
                "{records} rejected; {} lists them with the reasons",
                list.display()
            ));
        }
        let Self { up_to_date, changes, pieces, reused_pieces, .. } = self;
        Ok(Report { dataset, up_to_date, changes, pieces, reused_pieces, notes })
    }
}
