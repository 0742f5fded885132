//! The stages of a build, the same for every source: plan, count, encode, commit.

mod card;
mod commit;
mod count;
mod encode;
mod fingerprint;
mod ledger;
mod plan;
mod progress;
mod spill;
mod tables;
mod turns;

use std::fmt;
use std::path::PathBuf;

use shardc_reader::Dataset;
use shardc_reader::format::manifest::{self, Manifest};

use crate::error::IoContext;
use crate::input::{self, Input, Unpacker};
use crate::options::TRAIN;
use crate::source::Source;
use crate::vocab::{Lexicon, TermList};
use crate::{Kind, Options, Result};
use commit::Staging;
use fingerprint::Identity;
use ledger::Ledger;
use progress::Meter;
pub use progress::{Progress, Stage};
use spill::Spill;

const VERSION: &str = env!("CARGO_PKG_VERSION");

/// A call of the compiler: what to read, how, and where the dataset goes.
#[must_use]
pub struct Build {
    kind: Kind,
    output: PathBuf,
    inputs: Vec<PathBuf>,
    options: Options,
    on_progress: Box<dyn Fn(Progress) + Send + Sync>,
}

/// What a build did.
#[derive(Debug)]
#[non_exhaustive]
pub struct Report {
    /// The dataset, opened.
    pub dataset: Dataset,
    /// Whether it was there already, so that nothing was written.
    pub up_to_date: bool,
    /// What the user should know, such as files that were passed over. These may quote file names.
    pub notes: Vec<String>,
}

/// What every stage knows.
struct Context<'a> {
    options: &'a Options,
    source: &'a dyn Source,
    inputs: &'a [Input],
    unpacker: Unpacker,
    threads: &'a rayon::ThreadPool,
    meter: Meter<'a>,
}

impl Build {
    /// A build into the folder `output`, which may be absent, empty, or a dataset to replace.
    pub fn new(kind: Kind, output: impl Into<PathBuf>) -> Self {
        let (inputs, options) = (Vec::new(), Options::new());
        Self { kind, output: output.into(), inputs, options, on_progress: Box::new(|_| ()) }
    }

    /// Adds an input to the split `train`: a file, a folder, a glob, a tar archive,
    /// `ARCHIVE::MEMBER`, or `-` for standard input.
    pub fn input(mut self, input: impl Into<PathBuf>) -> Self {
        self.inputs.push(input.into());
        self
    }

    /// Sets the options.
    pub fn options(mut self, options: Options) -> Self {
        self.options = options;
        self
    }

    /// Has `report` called as the work advances: often, and from several threads.
    pub fn on_progress(mut self, report: impl Fn(Progress) + Send + Sync + 'static) -> Self {
        self.on_progress = Box::new(report);
        self
    }

    /// Compiles, unless the output is up to date. After an error the output is as it was.
    pub fn run(&self) -> Result<Report> {
        let lender = self.options.vocab.as_ref().map(Dataset::open).transpose()?;
        let options = self.resolve_options(lender.as_ref())?;
        let source = self.kind.source(&options, lender.as_ref().map(TermList::of).transpose()?)?;
        let unpacker = Unpacker::new(&options)?;
        let threads =
            rayon::ThreadPoolBuilder::new().num_threads(options.threads.unwrap_or(0)).build();
        let threads =
            threads.map_err(std::io::Error::other).cannot("start its --threads", &self.output)?;

        let staging = Staging::new(&self.output)?;
        let found =
            input::discover(&options, &unpacker.filter, staging.output(), staging.scratch())?;
        let meter = Meter::new(&*self.on_progress);
        let (source, inputs) = (&*source, &found.inputs[..]);
        let context =
            Context { options: &options, source, inputs, unpacker, threads: &threads, meter };
        let identity = Identity::new(self.kind, &options, lender.as_ref());

        let mut notes = found.notes;
        let mut passed_over = found.passed_over;
        let up_to_date = !options.force && identity.is_current(&context, staging.output())?;
        let output = staging.output().to_owned();
        if !up_to_date {
            let (manifest, ledger) = compile(&context, &identity, &staging)?;
            staging.commit(&manifest)?;
            notes.extend(ledger.empty_files_note());
            passed_over.merge(ledger.passed_over);
        }
        notes.extend(passed_over.note());
        Ok(Report { dataset: Dataset::open(output)?, up_to_date, notes })
    }

    fn resolve_options(&self, lender: Option<&Dataset>) -> Result<Options> {
        let mut options = self.options.clone();
        options.splits.splice(..0, self.inputs.iter().map(|input| (TRAIN.into(), input.clone())));
        let lent = lender.map(|lender| {
            serde_json::from_value::<Options>(lender.manifest().options.clone()).map_err(|cause| {
                shardc_reader::Error::damaged(&lender.path().join(manifest::FILE_NAME), cause)
            })
        });
        options.resolve(lent.transpose()?.as_ref())
    }
}

impl fmt::Debug for Build {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { kind, output, inputs, options, .. } = self;
        let mut build = f.debug_struct("Build");
        build.field("kind", kind).field("output", output).field("inputs", inputs);
        build.field("options", options).finish_non_exhaustive()
    }
}

/// Writes the shards and tables into `staging`.
fn compile(
    context: &Context,
    identity: &Identity,
    staging: &Staging,
) -> Result<(Manifest, Ledger)> {
    let pieces = plan::plan(context)?;

    let recipes = context.source.tables();
    let threads = context.threads.current_num_threads();
    let bytes = context.input_bytes();
    let lexicon = || Lexicon::new(threads, bytes);
    let lexicons: Vec<Lexicon> = recipes.iter().map(|_| context.threads.install(lexicon)).collect();
    let spill = Spill::new(staging.scratch(), threads)?;
    let counted = count::count(context, &pieces, &lexicons, &spill);
    let ledger = Ledger::new(context, &pieces, counted)?;

    let (mut vocabularies, mut codings) = (Vec::new(), Vec::new());
    for ((name, recipe), lexicon) in recipes.into_iter().zip(lexicons) {
        let apply = || recipe.apply(lexicon.finish(), ledger.counted_rows);
        let (vocabulary, recoder) = context.threads.install(apply)?;
        codings.push(encode::Coding { name, ids: vocabulary.len(), recoder });
        vocabularies.push((name, vocabulary));
    }

    let folder = staging.dataset();
    let (encoded, tables) = std::thread::scope(|scope| {
        let tables = scope.spawn(|| tables::write(context, &ledger, vocabularies, &folder));
        let encoded = encode::encode(context, &ledger, &codings, spill, &folder);
        (encoded, tables.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
    });
    let (columns, splits) = encoded?;
    let manifest = Manifest {
        format: manifest::FORMAT.into(),
        format_version: manifest::FORMAT_VERSION,
        order_version: manifest::ORDER_VERSION,
        builder_version: VERSION.into(),
        required_features: Vec::new(),
        kind: identity.kind.into(),
        fingerprint: identity.fingerprint(context, &ledger.digests),
        options: identity.options.clone(),
        columns,
        splits,
        tables: tables?,
    };
    Ok((manifest, ledger))
}

impl Context<'_> {
    fn input_bytes(&self) -> u64 {
        self.inputs.iter().map(|input| input.size).sum()
    }

    /// For each split, whether its words count towards the vocabulary.
    fn counted_splits(&self) -> Vec<bool> {
        let counted = |name| self.options.count_splits.iter().flatten().any(|other| other == name);
        self.options.split_names().into_iter().map(counted).collect()
    }
}
