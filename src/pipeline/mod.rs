//! Runs a build. [`run`] and [`compile`] list its steps.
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
mod derived;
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
pub(crate) use cluster::{
    BuildExecutor, ShuffleBlocks, query_on_cluster_error, read_job, write_job,
};
pub use cluster::{Cluster, Executor};
pub(crate) use derived::{Workspace, check_outside, write_derived};
pub(crate) use job::build;
pub(crate) use output::{Staging, write_plain_files};
pub(crate) use report::PendingReport;
pub use report::{Report, rebuild_messages};

/// Brings the output up to date. `staging` holds its lock.
fn run(
    job: &Job,
    staging: &mut Staging,
    progress: &ProgressTracker,
    cluster: Option<&dyn Cluster>,
) -> Result<PendingReport> {
    // 1. List the inputs. Stop if no file's size or times have changed.
    let listing = job.list_inputs(progress)?;
    let mut cache = CacheCheck::new(job, staging, &listing)?;
    if let Some(report) = cache.check_listing(staging, progress)? {
        return Ok(report);
    }

    // 2. Resolve the splits, the options and the source. Stop if the contents are unchanged.
    let resolved = job.threads.install(|| resolve::resolve(job, listing, progress))?;
    let context = Context::new(job, &resolved, progress);
    let report = match cache.check_contents(&context, staging)? {
        Some(report) => report,
        None => compile(context, &cache, staging, cluster)?,
    };
    // The caller need not wait while a tokenizer's many strings are freed.
    job.threads.spawn(|| drop(resolved.source));
    Ok(report)
}

/// Builds a new dataset, and commits it.
fn compile(
    context: Context,
    cache: &CacheCheck,
    staging: &mut Staging,
    cluster: Option<&dyn Cluster>,
) -> Result<PendingReport> {
    let claim = staging.claim(|| cache::claim_of(&context))?;
    let context = Context { claim: claim.as_deref(), ..context };
    let folders = assemble::Folders::create(&context, staging)?;
    let context = Context { rows_dir: &folders.rows, ..context };
    let mut notes = [&context.input_set.notes[..], context.vocab_notes].concat();

    // 3. Plan the pieces, and find those that an earlier build has finished.
    let pieces = plan::plan(&context)?;
    let (checkpoint, attempts_dir) = Checkpoint::open(&context, &pieces, staging, cache)?;
    let context = Context { attempts_dir: &attempts_dir, ..context };
    let backend = backend::start(&context, cluster)?;

    // 4. Scan: read each piece once, count its words, and spill its rows.
    let mut scanned = backend.scan(&checkpoint.scan_tasks(&pieces))?;
    let totals = Totals::new(&context, &pieces, std::mem::take(&mut scanned.entries))?;
    notes.extend(totals.notes(&context));

    // 5. Merge the counts into vocabularies, which fixes every id.
    let (vocabs, write_plan) =
        vocabularies::merge(&context, &*backend, &totals, scanned, &mut notes)?;

    // 6. Write the shards and, meanwhile, the tables.
    context.check_claim()?;
    let tasks = write::tasks(&context, pieces, &totals, &write_plan, &checkpoint);
    let (written, tables) = join(
        || backend.write(&write_plan, &tasks),
        || tables::write(&context, &totals, vocabs, &folders.rows),
    );
    // NFS cannot remove the attempt folders while the backend has files open in them.
    drop(backend);
    let written = written?;
    let tables = tables?;

    // 7. Assemble the dataset and its manifest, and swap it in.
    let manifest =
        assemble::dataset(&context, &totals, &write_plan, &tasks, &written, tables, &folders.rows)?;
    drop((write_plan, tasks));
    notes.extend(resolve::coverage_note(&manifest, context.config));
    let manifest = assemble::export_view(&context, manifest, &folders, &mut notes)?;
    let changes = cache.changes(&folders.dataset, &manifest);
    staging.commit(&manifest, cache.stamp(&context, &manifest.fingerprint)?, context.progress)?;
    Ok(PendingReport::built(&context, totals, &written, changes, notes))
}
