//! Prints the outcome of `compile`, `filter`, `export` and `verify`, as text or as JSON.

use std::io::{self, Write};
use std::path::Path;
use std::time::Instant;

use indicatif::HumanBytes;
use serde_json::{Map, json};
use shardc_reader::Dataset;

use super::args::Reporting;
use super::terminal::{print_stderr, printable, write_pretty_json, write_table};
use super::{Failure, inspect};
use crate::api::TokenReport;
use crate::error::Error;
use crate::inspect::{SplitSummary, class_names};
use crate::options::OptionGroup;
use crate::parquet::arrow_reader::column_types;
use crate::pipeline::{Report, rebuild_messages};
use crate::sources::Kind;
use crate::util::pluralize;

/// The maximum number of classes in a build's summary. `inspect` lists all.
const SHOWN_CLASSES: usize = 50;

/// Prints the outcome of a build or an export. `done` is a verb such as "compiled".
pub(super) fn show(
    report: &Report,
    output: &Path,
    (done, started): (&str, Instant),
    Reporting { quiet, json }: Reporting,
    out: &mut impl Write,
) -> Result<(), Failure> {
    let seconds = started.elapsed().as_secs_f64();
    if !quiet {
        rebuild_messages(report).iter().for_each(|remark| print_stderr(remark));
        report.notes.iter().for_each(|note| print_stderr(&format!("note: {note}")));
    }
    let output = output.to_string_lossy();
    if json {
        write_pretty_json(out, &as_json(report, &output, seconds)?)?;
    } else if !quiet && report.up_to_date {
        writeln!(out, "{}: up to date", printable(&output))?;
    } else if !quiet {
        let terms = report.dataset.vocab().map(|vocab| pluralize(vocab.len() as u64, "term"));
        let terms = terms.map(|terms| format!(", with {terms}")).unwrap_or_default();
        writeln!(out, "{}: {done} in {seconds:.2} s{terms}", printable(&output))?;
        show_contents(&report.dataset, out)?;
    }
    Ok(())
}

fn summarize_splits<'a>(
    dataset: &'a Dataset,
    classes: &[&'a str],
) -> Result<Vec<SplitSummary<'a>>, Error> {
    let splits = dataset.manifest().splits.iter();
    splits.map(|split| SplitSummary::without_lengths(dataset, split, classes)).collect()
}

fn show_contents(dataset: &Dataset, out: &mut impl Write) -> Result<(), Failure> {
    let manifest = dataset.manifest();
    let classes = class_names(dataset)?;
    let splits = summarize_splits(dataset, &classes)?;
    inspect::show_splits(&splits, &manifest.columns, out)?;
    if let Some(filter) = manifest.filter.as_ref().filter(|_| manifest.view.is_none()) {
        inspect::show_removed(filter, out)?;
    }
    inspect::show_classes(&classes, &splits, SHOWN_CLASSES, out)?;
    // For these kinds the input determines the columns, so list them.
    if manifest.kind.parse().is_ok_and(|kind: Kind| kind.spec().options.has(OptionGroup::Columns)) {
        writeln!(out)?;
        inspect::show_columns(&manifest.columns, &column_types(dataset.source(), manifest)?, out)?;
    }
    Ok(())
}

fn as_json(report: &Report, output: &str, seconds: f64) -> Result<serde_json::Value, Error> {
    let dataset = &report.dataset;
    let classes = class_names(dataset)?;
    let splits = summarize_splits(dataset, &classes)?.into_iter().map(|split| {
        let mut figures = json!(split);
        figures.as_object_mut().map(|figures| figures.remove("lengths"));
        (split.name.to_owned(), figures)
    });
    let mut outcome = json!({
        "ok": true,
        "path": output,
        "up_to_date": report.up_to_date,
        "seconds": seconds,
        "changes": report.changes,
        "pieces": report.pieces,
        "reused_pieces": report.reused_pieces,
        "notes": report.notes,
        "kind": dataset.kind(),
        "fingerprint": dataset.fingerprint(),
        "vocab_size": dataset.vocab().map_or(0, |vocab| vocab.len()),
        "labels": classes,
        "splits": Map::from_iter(splits),
    });
    dataset.manifest().filter.iter().for_each(|filter| outcome["filter"] = json!(filter));
    Ok(outcome)
}

/// Prints the outcome of an export of token files.
pub(super) fn show_files(
    TokenReport { files, up_to_date, notes }: &TokenReport,
    output: &Path,
    started: Instant,
    Reporting { quiet, json }: Reporting,
    out: &mut impl Write,
) -> io::Result<()> {
    let seconds = started.elapsed().as_secs_f64();
    let output = output.to_string_lossy();
    let files = files.iter().map(|(path, bytes)| (path.to_string_lossy().into_owned(), *bytes));
    notes.iter().filter(|_| !quiet).for_each(|note| print_stderr(&format!("note: {note}")));
    if json {
        let files = Map::from_iter(files.map(|(path, bytes)| (path, bytes.into())));
        let outcome = json!({
            "ok": true,
            "path": output,
            "up_to_date": up_to_date,
            "seconds": seconds,
            "notes": notes,
            "files": files,
        });
        write_pretty_json(out, &outcome)
    } else if quiet {
        Ok(())
    } else if *up_to_date {
        writeln!(out, "{}: up to date", printable(&output))
    } else {
        writeln!(out, "{}: exported in {seconds:.2} s", printable(&output))?;
        let lines = files.map(|(path, bytes)| vec![path, HumanBytes(bytes).to_string()]);
        write_table(out, "<>", &Vec::from_iter(lines))
    }
}

/// Prints that `dataset`, which the user named `path`, has passed `verify`.
pub(super) fn show_verified(
    dataset: &Dataset,
    path: &Path,
    Reporting { quiet, json }: Reporting,
    out: &mut impl Write,
) -> io::Result<()> {
    let path = path.to_string_lossy();
    let files = dataset.manifest().paths().count() as u64;
    let rows: u64 = dataset.splits().iter().map(|split| split.len() as u64).sum();
    if json {
        write_pretty_json(out, &json!({"ok": true, "path": path, "files": files, "rows": rows}))
    } else if quiet {
        Ok(())
    } else {
        let (files, rows) = (pluralize(files, "file"), pluralize(rows, "row"));
        writeln!(out, "{}: ok ({files}, {rows})", printable(&path))
    }
}

/// Prints `error` as JSON, with the file and line at fault where they are known.
pub(super) fn show_error(error: &Error, out: &mut impl Write) -> io::Result<()> {
    use shardc_reader::Error::{Changed, Damaged};
    let (file, line) = match error {
        Error::Input { file, line, .. } => (Some(file.into()), *line),
        Error::Output { path, .. }
        | Error::Io { path, .. }
        | Error::Dataset(Damaged { path, .. } | Changed { path, .. }) => {
            (Some(path.to_string_lossy()), None)
        }
        _ => (None, None),
    };
    write_pretty_json(
        out,
        &json!({"ok": false, "error": error.to_string(), "file": file, "line": line}),
    )
}
