//! Runs a build. [`run`] is the whole of it, and each numbered step is a module.
//!
//! The steps are the same for every kind of source, and for threads and clusters. The unit of work
//! is the [piece](plan::Piece): a run of input that becomes its own shards, and that a later build
//! can reuse.

mod assemble;
mod attempt;
mod backend;
mod cache;
mod card;
mod checkpoint;
mod cluster;
mod context;
mod job;
mod output;
mod plan;
mod ragged_labels;
mod rejected;
mod report;
mod resolve;
mod scan;
mod tables;
#[cfg(test)]
mod tests;
mod totals;
mod vocabularies;
mod write;
mod write_plan;

use crate::error::Result;
use crate::progress::ProgressTracker;
use crate::util::join;
use cache::CacheCheck;
use checkpoint::Checkpoint;
use context::Context;
use job::Job;
use totals::Totals;

pub(crate) use cache::{CachedDataset, Stamp};
pub(crate) use checkpoint::checkpoint_note;
pub use cluster::{Cluster, Executor};
pub(crate) use job::build;
pub(crate) use output::Staging;
pub(crate) use report::PendingReport;
pub use report::{Report, rebuild_messages};

/// Brings the output up to date. `staging` holds its lock.
fn run(
    job: &Job,
    staging: &mut Staging,
    progress: &ProgressTracker,
    cluster: Option<&dyn Cluster>,
) -> Result<PendingReport> {
    // 1. List the inputs. If no file was touched since the last build, that is all.
    let listing = job.list_inputs(progress)?;
    let mut cache = CacheCheck::new(job, staging, &listing);
    if let Some(report) = cache.check_listing(staging, progress)? {
        return Ok(report);
    }

    // 2. Resolve the splits, the options and the source. Touched files may have the same bytes.
    let resolved = job.threads.install(|| resolve::resolve(job, listing, progress))?;
    let mut context = Context::new(job, &resolved, progress);
    if let Some(report) = cache.check_contents(&context, staging)? {
        return Ok(report);
    }
    let folders = assemble::Folders::create(&context, staging)?;
    let mut notes = [&resolved.input_set.notes[..], &resolved.vocab_notes].concat();

    // 3. Plan the pieces, and find those that an earlier build has finished.
    let pieces = plan::plan(&context)?;
    let (checkpoint, attempts_dir) = Checkpoint::open(&context, &pieces, staging, &cache)?;
    context.attempts_dir = &attempts_dir;
    let backend = backend::start(&context, cluster)?;

    // 4. Scan: read each piece once, count its words, and spill its rows.
    let mut scanned = backend.scan(&checkpoint.scan_tasks(&pieces))?;
    let totals = Totals::new(&context, &pieces, std::mem::take(&mut scanned.entries))?;
    notes.extend(totals.notes(&context));

    // 5. Merge the counts into vocabularies, which fixes every id.
    let (vocabs, write_plan) =
        vocabularies::merge(&context, &*backend, &totals, scanned, &mut notes)?;

    // 6. Write the shards and, meanwhile, the tables.
    let tasks = write::tasks(&context, pieces, &totals, &write_plan, &checkpoint);
    let (written, tables) = join(
        || backend.write(&write_plan, &tasks),
        || tables::write(&context, &totals, vocabs, &folders.rows),
    );
    let written = written?;
    let tables = tables?;

    // 7. Assemble the dataset and its manifest, and swap it in.
    let manifest =
        assemble::rows(&context, &totals, &write_plan, &tasks, &written, tables, &folders.rows)?;
    notes.extend(resolve::coverage_note(&manifest, context.config));
    let manifest = assemble::export_view(&context, manifest, &folders, &mut notes)?;
    let changes = cache.changes(&folders.dataset, &manifest);
    staging.commit(&manifest, cache.stamp(&context, &manifest.fingerprint)?, progress)?;
    Ok(PendingReport::built(&context, totals, &written, changes, notes))
}
