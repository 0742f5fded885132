//! The command line: parses the arguments, runs the command, prints reports and messages, and
//! returns the exit status.

mod args;
mod head;
mod help;
mod hints;
mod inspect;
pub(crate) mod progress_bar;
#[cfg(test)]
mod reference;
mod report;
mod signals;
pub(crate) mod terminal;

use std::ffi::OsString;
use std::io::{self, BufWriter, Write};
use std::path::Path;
use std::time::Instant;

use clap::{CommandFactory, Parser};

use crate::api::{Build, Export, Filter, Runnable, TokenExport, open_at};
use crate::error::Error;
use crate::inspect::Summary;
use crate::sources::Kind;
use crate::storage::query::{redact_queries, without_query};
use args::{Args, Command, Compile, CompileKind};
use signals::SignalHandler;
use terminal::print_stderr;

const EXIT_FAILURE: u8 = 1;
const EXIT_USAGE: u8 = 2;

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
    let arguments = Vec::from_iter(arguments);
    let args = match Args::try_parse_from(&arguments) {
        Ok(args) => args,
        Err(error) if error.use_stderr() => {
            // The message may quote an untrusted argument, such as a file name from a shell glob.
            let message = hints::explain(&arguments).unwrap_or_else(|| error.to_string());
            redact_queries(&message).lines().for_each(print_stderr);
            return EXIT_USAGE;
        }
        Err(help) => {
            _ = help.print();
            return 0;
        }
    };
    let mut out = BufWriter::new(io::stdout().lock());
    let wants_json = args.command.reporting().is_some_and(|reporting| reporting.json);
    match execute(args.command, &mut out).and_then(|()| Ok(out.flush()?)) {
        Ok(()) => 0,
        // The reader closed the pipe, as `| head` does, which is not a failure.
        Err(Failure::Stdout(error)) if error.kind() == io::ErrorKind::BrokenPipe => 0,
        Err(failure) => {
            print_stderr(&format!("error: {failure}"));
            if let (true, Failure::Library(error)) = (wants_json, &failure) {
                _ = report::show_error(error, &mut out);
            }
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
            let dataset = open_at(&dataset, None, None)?;
            let mut summary = Summary::of(&dataset)?;
            view.iter().try_for_each(|spec| summary.add_view(&dataset, spec))?;
            if json {
                terminal::write_pretty_json(out, &summary)?
            } else {
                inspect::show(&summary, out)?
            }
        }
        Command::Filter(args) => filter(args, out)?,
        Command::Export(args) => export(args, out)?,
        Command::Head(args) => head::show(args, out)?,
        Command::Vocab { dataset, format, output, force, quiet } => {
            let output = if output == Path::new("-") { "/dev/stdout".into() } else { output };
            match crate::vocab::save(&open_at(&dataset, None, None)?, format, &output, force) {
                Err(Error::Io { cause, .. }) if cause.kind() == io::ErrorKind::BrokenPipe => {}
                notes => notes?
                    .iter()
                    .filter(|_| !quiet)
                    .for_each(|note| print_stderr(&format!("note: {note}"))),
            }
        }
        Command::Verify { dataset: path, archives, reporting } => {
            let dataset = archives.open(&path)?;
            crate::inspect::verify(&dataset)?;
            report::show_verified(&dataset, &without_query(&path)?, reporting, out)?;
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
    let resume_note = || crate::pipeline::checkpoint_note(&args.output);
    let report = run_interruptible(build, args.reporting.quiet, resume_note);
    report::show(&report?, &args.output, ("compiled", started), args.reporting, out)
}

fn filter(args: args::Filter, out: &mut impl Write) -> Result<(), Failure> {
    let started = Instant::now();
    let filter = Filter::new(args.dataset, &args.output).force(args.force);
    let filter = args.rows.into_iter().fold(filter, Filter::rows_file);
    let filter = args.exclude.into_iter().fold(filter, Filter::exclude);
    let filter = args.overlap.into_iter().fold(filter, Filter::overlap);
    let filter = args.dedup.into_iter().fold(filter, Filter::dedup);
    let filter = args.similarity.into_iter().fold(filter, Filter::similarity);
    let filter = args.memory.into_iter().fold(filter, Filter::memory);
    let filter = args.threads.into_iter().fold(filter, Filter::threads);
    let report = run_interruptible(filter, args.reporting.quiet, || None);
    report::show(&report?, &args.output, ("filtered", started), args.reporting, out)
}

fn export(args: args::Export, out: &mut impl Write) -> Result<(), Failure> {
    let started = Instant::now();
    let Some(view) = args.view else {
        let format = args.format.expect("the parser requires --view or --format");
        let export = TokenExport::new(args.dataset, format, &args.output).force(args.force);
        let report = run_interruptible(export, args.reporting.quiet, || None);
        return Ok(report::show_files(&report?, &args.output, started, args.reporting, out)?);
    };
    let export = Export::new(args.dataset, view, &args.output);
    let export = export.seed(args.draws.seed).epoch(args.draws.epoch).force(args.force);
    let export = args.shard_size.into_iter().fold(export, Export::shard_size);
    let export = args.compress.into_iter().fold(export, Export::compress);
    let export = args.threads.into_iter().fold(export, Export::threads);
    let report = run_interruptible(export, args.reporting.quiet, || None);
    report::show(&report?, &args.output, ("exported", started), args.reporting, out)
}

/// Runs a build, a filter or an export with a progress bar. A signal cancels the work, prints any
/// `resume_note`, and then ends the process.
fn run_interruptible<R: Runnable>(
    work: R,
    quiet: bool,
    resume_note: impl FnOnce() -> Option<String>,
) -> Result<R::Report, Error> {
    let bar = progress_bar::new(!quiet);
    let signals = SignalHandler::default();
    // If the handlers cannot be installed, a signal simply kills the build.
    _ = signals.install();
    let on_progress = progress_bar::callback_with_wait_notice(&bar, quiet);
    let result = work.run_with_callbacks(on_progress, signals.wants_stop());
    bar.finish_and_clear();
    if matches!(result, Err(Error::Stopped))
        && !quiet
        && let Some(note) = resume_note()
    {
        print_stderr(&format!("note: {note}"));
    }
    signals.reraise();
    result
}
