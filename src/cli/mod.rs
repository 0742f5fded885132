//! The command line: parses the arguments, runs the command, prints reports and messages, and
//! returns the exit status.

mod args;
mod head;
mod inspect;
pub(crate) mod progress_bar;
mod signals;
pub(crate) mod terminal;

use std::ffi::OsString;
use std::io::{self, BufWriter, Write};
use std::path::Path;
use std::time::Instant;

use clap::{CommandFactory, Parser};
use indicatif::ProgressBar;
use shardc_reader::Dataset;

use crate::api::{Build, Export};
use crate::error::Error;
use crate::inspect::{SplitSummary, Summary, class_names};
use crate::options::OptionGroup;
use crate::pipeline::Report;
use crate::sources::Kind;
use crate::util::pluralize;
use args::{Args, Command, Compile, CompileKind};
use signals::SignalHandler;
use terminal::print_stderr;

const EXIT_FAILURE: u8 = 1;
const EXIT_USAGE: u8 = 2;
/// The maximum number of classes in a build's summary. `inspect` lists all.
const SHOWN_CLASSES: usize = 50;

#[derive(Debug, thiserror::Error)]
enum Failure {
    #[error(transparent)]
    Library(#[from] Error),
    #[error("standard output: {0}")]
    Stdout(#[from] io::Error),
}

impl From<shardc_reader::Error> for Failure {
    fn from(error: shardc_reader::Error) -> Self {
        Self::Library(error.into())
    }
}

/// Runs `shardc` with these arguments, the program's name first, and returns the exit status.
pub fn run(arguments: impl IntoIterator<Item = OsString>) -> u8 {
    let args = match Args::try_parse_from(arguments) {
        Ok(args) => args,
        Err(error) if error.use_stderr() => {
            // The message may quote an untrusted argument, such as a file name from a shell glob.
            error.to_string().lines().for_each(print_stderr);
            return EXIT_USAGE;
        }
        Err(help) => {
            _ = help.print();
            return 0;
        }
    };
    let mut out = BufWriter::new(io::stdout().lock());
    match execute(args.command, &mut out).and_then(|()| Ok(out.flush()?)) {
        Ok(()) => 0,
        // The reader closed the pipe, as `| head` does, which is not a failure.
        Err(Failure::Stdout(error)) if error.kind() == io::ErrorKind::BrokenPipe => 0,
        Err(failure) => {
            print_stderr(&format!("error: {failure}"));
            if matches!(failure, Failure::Library(Error::Usage { .. })) {
                EXIT_USAGE
            } else {
                EXIT_FAILURE
            }
        }
    }
}

fn execute(command: Command, out: &mut impl Write) -> Result<(), Failure> {
    match command {
        Command::Compile(CompileKind(kind, args)) => compile(kind, *args, out)?,
        Command::Inspect { dataset, view, json } => {
            let dataset = Dataset::open(dataset)?;
            let mut summary = Summary::of(&dataset)?;
            view.iter().try_for_each(|spec| summary.add_view(&dataset, spec))?;
            if json {
                terminal::write_json(
                    out,
                    &serde_json::to_string_pretty(&summary).map_err(io::Error::from)?,
                )?
            } else {
                inspect::show(&summary, out)?
            }
        }
        Command::Export(args) => export(args, out)?,
        Command::Head(args) => head::show(args, out)?,
        Command::Vocab { dataset, format, output, force } => {
            let output = if output == Path::new("-") { "/dev/stdout".into() } else { output };
            match crate::vocab::save(&Dataset::open(dataset)?, format, &output, force) {
                Err(Error::Io { cause, .. }) if cause.kind() == io::ErrorKind::BrokenPipe => {}
                notes => notes?.iter().for_each(|note| print_stderr(&format!("note: {note}"))),
            }
        }
        Command::Verify { dataset: path, archives } => {
            let dataset = archives.open(&path)?;
            crate::inspect::verify(&dataset)?;
            let files = pluralize(dataset.manifest().paths().count() as u64, "file");
            let rows =
                pluralize(dataset.splits().iter().map(|split| split.len() as u64).sum(), "row");
            writeln!(
                out,
                "{}: ok ({files}, {rows})",
                terminal::printable(&path.to_string_lossy())
            )?;
        }
        Command::Completions { shell } => {
            // Generate into memory first: the generator panics if a write fails.
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Args::command(), "shardc", &mut script);
            out.write_all(&script)?;
        }
    }
    Ok(())
}

fn compile(kind: Kind, args: Compile, out: &mut impl Write) -> Result<(), Failure> {
    let started = Instant::now();
    let build = Build::new(kind, &args.output).options(args.options);
    let build = args.inputs.into_iter().fold(build, Build::input);
    let report = run_interruptible(args.quiet, |bar, signals| {
        let build = build.on_progress(progress_bar::callback_with_wait_notice(bar, args.quiet));
        let report = build.stop_if(signals.wants_stop()).run();
        if matches!(report, Err(Error::Stopped))
            && let Some(note) = crate::pipeline::checkpoint_note(&args.output)
        {
            bar.finish_and_clear();
            print_stderr(&format!("note: {note}"));
        }
        report
    });
    show_report(&report?, &args.output, (!args.quiet).then_some(("compiled", started)), out)
}

fn export(args: args::Export, out: &mut impl Write) -> Result<(), Failure> {
    let started = Instant::now();
    let export = Export::new(args.dataset, args.view, &args.output);
    let export = export.seed(args.draws.seed).epoch(args.draws.epoch).force(args.force);
    let export = args.shard_size.into_iter().fold(export, Export::shard_size);
    let export = args.compress.into_iter().fold(export, Export::compress);
    let export = args.threads.into_iter().fold(export, Export::threads);
    let report = run_interruptible(args.quiet, |bar, signals| {
        export
            .on_progress(progress_bar::callback_with_wait_notice(bar, args.quiet))
            .stop_if(signals.wants_stop())
            .run()
    });
    show_report(&report?, &args.output, (!args.quiet).then_some(("exported", started)), out)
}

/// Runs a build or an export with a progress bar. A signal cancels the work, and then ends the
/// process.
fn run_interruptible<T>(quiet: bool, run: impl FnOnce(&ProgressBar, &SignalHandler) -> T) -> T {
    let bar = progress_bar::new(!quiet);
    let signals = SignalHandler::default();
    // If the handlers cannot be installed, a signal simply kills the build.
    _ = signals.install();
    let result = run(&bar, &signals);
    bar.finish_and_clear();
    signals.reraise();
    result
}

/// Prints the outcome of a build or an export. `summary` is a verb such as "compiled" and the start
/// time, or `None` to omit the summary.
fn show_report(
    report: &Report,
    output: &Path,
    summary: Option<(&str, Instant)>,
    out: &mut impl Write,
) -> Result<(), Failure> {
    let manifest = report.dataset.manifest();
    crate::pipeline::rebuild_messages(report).iter().for_each(|remark| print_stderr(remark));
    report.notes.iter().for_each(|note| print_stderr(&format!("note: {note}")));
    let output = terminal::printable(&output.to_string_lossy()).into_owned();
    if report.up_to_date {
        writeln!(out, "{output}: up to date")?;
    } else if let Some((done, started)) = summary {
        let terms = report.dataset.vocab().map(|vocab| pluralize(vocab.len() as u64, "term"));
        let terms = terms.map(|terms| format!(", with {terms}")).unwrap_or_default();
        writeln!(out, "{output}: {done} in {:.2} s{terms}", started.elapsed().as_secs_f64())?;
        let classes = class_names(&report.dataset)?;
        let splits = manifest
            .splits
            .iter()
            .map(|split| SplitSummary::without_lengths(&report.dataset, split, &classes));
        let splits = splits.collect::<Result<Vec<_>, _>>()?;
        inspect::show_splits(&splits, &manifest.columns, out)?;
        inspect::show_classes(&classes, &splits, SHOWN_CLASSES, out)?;
        // For these kinds the input determines the columns, so list them.
        if manifest
            .kind
            .parse()
            .is_ok_and(|kind: Kind| kind.spec().options.has(OptionGroup::Columns))
        {
            writeln!(out)?;
            inspect::show_columns(&manifest.columns, out)?;
        }
    }
    Ok(())
}
