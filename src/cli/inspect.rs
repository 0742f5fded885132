//! The `inspect` command: prints a dataset's summary in human-readable form.

use std::collections::HashSet;
use std::io::{self, Write};

use indicatif::{HumanBytes, HumanCount};
use shardc_reader::format::manifest::{Column, Detected, Exported, Filtered};

use super::terminal::{printable, write_table};
use crate::inspect::{ClassCounts, RecordTotals, SplitSummary, Summary, TreeSummary};
use crate::util::pluralize;

const BAR_WIDTH: u64 = 40;
const TERM_CHARS: usize = 40;

pub(super) fn show(summary: &Summary, out: &mut impl Write) -> io::Result<()> {
    let Summary { kind, format_version, builder_version, fingerprint, .. } = summary;
    let width =
        summary.id_width.map(|width| format!(", {} per id", pluralize(width as u64, "byte")));
    let specials = summary
        .specials
        .iter()
        .map(|(role, entry)| format!("{role} {} = {}", entry.term, entry.id));
    let view = summary.view.map(|Exported { spec, seed, epoch, compression, .. }| {
        let codec = compression.iter().map(|codec| format!(", compressed with {codec}"));
        format!("{spec} (seed {seed}, epoch {epoch}){}", codec.collect::<String>())
    });
    let terms = pluralize(summary.vocab_size as u64, "term") + &width.unwrap_or_default();
    let tree = summary.tree.as_ref().map(|TreeSummary { depth, weighted_length }| {
        format!("depth {depth}, weighted path length {weighted_length}")
    });
    let tables = summary
        .tables
        .iter()
        .map(|(name, &terms)| format!("{name} ({})", format_count(terms as u64)));
    let facts = [
        ("kind", format!("{kind} (format {format_version}, written by shardc {builder_version})")),
        ("view", view.unwrap_or_default()),
        ("filter", summary.filter.map(describe_filter).unwrap_or_default()),
        ("fingerprint", fingerprint.to_string()),
        ("archives", summary.archive_folder.map(|way| format!("in {way}")).unwrap_or_default()),
        ("vocabulary", if summary.vocab_size > 0 { terms } else { String::new() }),
        ("specials", specials.collect::<Vec<_>>().join(", ")),
        ("tree", tree.unwrap_or_default()),
        (
            "vectors",
            summary
                .vector_size
                .map(|n| pluralize(n as u64, "number") + " each")
                .unwrap_or_default(),
        ),
        ("tables", tables.collect::<Vec<_>>().join(", ")),
    ];
    for (name, fact) in facts.iter().filter(|(_, fact)| !fact.is_empty()) {
        writeln!(out, "{name:12} {}", printable(fact))?;
    }

    writeln!(out, "\nSplits")?;
    show_splits(&summary.splits, summary.columns, out)?;

    summary.filter.map_or(Ok(()), |filter| show_removed(filter, out))?;
    if let Some(spec) = &summary.inspected_view {
        writeln!(out, "\nView {}", printable(spec))?;
        show_view(&summary.splits, out)?;
    }
    if !summary.detected.is_empty() {
        writeln!(out, "\nInputs")?;
        write_table(out, "<<<", &Vec::from_iter(summary.detected.iter().map(describe_inputs)))?;
    }

    writeln!(out, "\nColumns")?;
    show_columns(summary.columns, &summary.column_types, out)?;

    show_classes(&summary.labels, &summary.splits, usize::MAX, out)?;

    if summary.vocab_size > 0 {
        let imported = summary.options["vocab"]["counts"] == true;
        let whose = match summary.filter {
            _ if imported => " (counts from the --vocab)",
            Some(_) => " (counts from before the filter)",
            None => "",
        };
        writeln!(out, "\nMost frequent words{whose}")?;
        let words = summary
            .commonest
            .iter()
            .map(|word| vec![format_count(word.count), format_term(word.term)]);
        write_table(out, "><", &words.collect::<Vec<_>>())?;
    }

    for split in summary.splits.iter().filter(|split| !split.lengths.is_empty()) {
        writeln!(out, "\nRow lengths in {}", printable(split.name))?;
        let most = split.lengths.iter().map(|bin| bin.rows).fold(1, u64::max);
        let bins = split.lengths.iter().map(|bin| {
            let range = if bin.min == bin.max {
                format_count(bin.min)
            } else {
                format!("{}-{}", format_count(bin.min), format_count(bin.max))
            };
            vec![
                range,
                format_count(bin.rows),
                "#".repeat((bin.rows * BAR_WIDTH).div_ceil(most) as usize),
            ]
        });
        write_table(out, ">><", &bins.collect::<Vec<_>>())?;
    }
    Ok(())
}

/// Returns the flags of a filter, without their paths.
fn describe_filter(Filtered { rows, dedup, similarity, overlap, .. }: &Filtered) -> String {
    let flags = [
        rows.map(|_| "--rows".into()),
        overlap.map(|ids| format!("--exclude --overlap {ids}")),
        dedup.as_ref().map(|dedup| format!("--dedup {dedup}")),
        similarity.map(|similarity| format!("--similarity {similarity}")),
    ];
    Vec::from_iter(flags.into_iter().flatten()).join(" ")
}

/// Prints how many rows a filter removed from each split, for each reason.
pub(super) fn show_removed(filter: &Filtered, out: &mut impl Write) -> io::Result<()> {
    let lines = filter.removed.iter().flat_map(|(split, reasons)| {
        reasons
            .iter()
            .map(|(reason, &rows)| vec![split.clone(), reason.clone(), format_count(rows)])
    });
    if filter.removed.is_empty() {
        return writeln!(out, "\nThe filter removed no row");
    }
    writeln!(out, "\nRemoved rows, which tables/removed.parquet lists")?;
    let header = ["split", "reason", "rows"].map(String::from).into();
    write_table(out, "<<>", &Vec::from_iter([header].into_iter().chain(lines)))
}

/// Prints, for each split, the view's number of examples and what it truncates, leaves out and
/// pads.
fn show_view(splits: &[SplitSummary], out: &mut impl Write) -> io::Result<()> {
    let mut header =
        vec!["split", "examples", "rows cut", "rows left out", "ids left out", "padding"];
    let has_loss =
        splits.iter().any(|split| split.view.is_some_and(|v| v.rows_without_loss.is_some()));
    header.extend(has_loss.then_some("rows without loss"));
    let lines = splits.iter().filter_map(|split| {
        let view = split.view?;
        let counts = [view.examples, view.rows_cut, view.rows_left_out].map(|n| n as u64);
        let counts = counts.into_iter().chain([view.ids_left_out]).map(format_count);
        let padding = format!("{:.1}%", 100.0 * view.padding_share);
        let without_loss = view.rows_without_loss.map(|rows| format_count(rows as u64));
        Some(
            [split.name.into()]
                .into_iter()
                .chain(counts)
                .chain([padding])
                .chain(without_loss)
                .collect(),
        )
    });
    let alignments = format!("<{}", ">".repeat(header.len() - 1));
    let header = header.into_iter().map(String::from).collect();
    write_table(out, &alignments, &Vec::from_iter([header].into_iter().chain(lines)))
}

/// Returns a table row for a group of inputs: the split, the files, and their detected format.
fn describe_inputs(inputs: &Detected) -> Vec<String> {
    let Detected { split, format, encoding, delimiter, quotes, header, files, first_file } = inputs;
    let more = (*files > 1).then(|| format!(" and {} more", format_count(files - 1)));
    let facts = [
        Some(format.clone()),
        encoding.clone(),
        delimiter.map(|delimiter| format!("delimiter {delimiter:?}")),
        quotes.as_ref().map(|quotes| format!("quotes {quotes}")),
        header.map(|header| if header { "with a header" } else { "without a header" }.into()),
    ];
    let facts = Vec::from_iter(facts.into_iter().flatten()).join(", ");
    vec![split.clone(), first_file.clone() + &more.unwrap_or_default(), facts]
}

/// Prints the first `limit` classes, with the number and percentage of their rows in each split.
pub(super) fn show_classes(
    classes: &[&str],
    splits: &[SplitSummary],
    limit: usize,
    out: &mut impl Write,
) -> io::Result<()> {
    let splits = splits.iter().filter_map(|split| Some((split, split.balance.as_ref()?)));
    let splits: Vec<_> = splits.collect();
    if splits.is_empty() {
        return Ok(());
    }
    let line = |id: String, class: String, rows_of: &dyn Fn(&ClassCounts) -> u64| {
        let cells = splits.iter().flat_map(|(split, balance)| {
            let share = rows_of(balance) as f64 / split.counts.rows.max(1) as f64;
            [format_count(rows_of(balance)), format!("{:.1}%", 100.0 * share)]
        });
        [id, class].into_iter().chain(cells).collect::<Vec<_>>()
    };
    let names = splits.iter().flat_map(|(split, _)| [split.name, ""]);
    let mut lines = vec![["id", "class"].into_iter().chain(names).map(String::from).collect()];
    for (id, class) in classes.iter().enumerate().take(limit) {
        lines.push(line(id.to_string(), format_term(class), &|balance| balance.labels[id].1));
    }
    if splits.iter().any(|(_, balance)| balance.unlabelled > 0) {
        lines.push(line("-1".into(), "(none)".into(), &|balance| balance.unlabelled));
    }
    writeln!(out, "\nClasses")?;
    write_table(out, &format!("><{}", ">>".repeat(splits.len())), &lines)?;
    match classes.len().saturating_sub(limit) {
        0 => Ok(()),
        more => writeln!(
            out,
            "  and {} more; `shardc inspect` lists them all",
            format_count(more as u64)
        ),
    }
}

/// Prints a table of all columns except offset columns. `types` has the name of each one's type.
pub(super) fn show_columns(
    columns: &[Column],
    types: &[String],
    out: &mut impl Write,
) -> io::Result<()> {
    let offsets: HashSet<_> = columns.iter().filter_map(|column| column.offsets.as_ref()).collect();
    let lines =
        columns.iter().zip(types).filter(|(column, _)| !offsets.contains(&column.name)).map(
            |(column, ty)| {
                let facts = [
                    column.table.as_ref().map(|table| format!("ids of {table}")),
                    column
                        .along
                        .as_ref()
                        .map(|sequence| format!("aligned with {}", format_term(sequence))),
                    column
                        .pad
                        .filter(|_| column.table.is_none())
                        .map(|pad| format!("padded with {pad}")),
                    column.markers.start.then(|| "with start markers".into()),
                    column.markers.end.then(|| "with end markers".into()),
                    column.markers.padding.then(|| "already padded".into()),
                ];
                let shape =
                    column.shape.as_ref().map(|shape| format!(" {shape:?}")).unwrap_or_default();
                vec![
                    format_term(&column.name),
                    format!("{ty}{shape}"),
                    if column.mapped { "mapped" } else { "plain" }.into(),
                    Vec::from_iter(facts.into_iter().flatten()).join(", "),
                ]
            },
        );
    write_table(out, "<<<<", &lines.collect::<Vec<_>>())
}

/// Prints a table of the splits, with the figures that apply to a dataset of these `columns`.
pub(super) fn show_splits(
    splits: &[SplitSummary],
    columns: &[Column],
    out: &mut impl Write,
) -> io::Result<()> {
    let figures = |split: &SplitSummary| {
        let mut figures =
            vec![("split", split.name.into()), ("rows", format_count(split.counts.rows))];
        if columns.iter().any(Column::holds_words) {
            figures.extend([
                ("tokens", format_count(split.counts.tokens)),
                ("unknown", format!("{:.2}%", 100.0 * split.unknown_share)),
                ("empty", format_count(split.counts.empty)),
            ]);
        }
        if let Some(RecordTotals { record_bytes, samples, chunks }) = split.records {
            figures.extend([
                ("records", HumanBytes(record_bytes).to_string()),
                ("samples", format_count(samples)),
                ("chunks", format_count(chunks as u64)),
            ]);
        }
        figures.extend([
            ("skipped", format_count(split.counts.skipped)),
            ("rejected", format_count(split.counts.rejected)),
            ("shards", format_count(split.shards as u64)),
            ("size", HumanBytes(split.bytes).to_string()),
        ]);
        figures.into_iter().map(|(name, figure)| (name.to_owned(), figure)).unzip()
    };
    let (headers, lines): (Vec<Vec<_>>, Vec<Vec<_>>) = splits.iter().map(figures).unzip();
    let align = format!("<{}", ">".repeat(lines.first().map_or(1, Vec::len) - 1));
    write_table(out, &align, &Vec::from_iter(headers.into_iter().take(1).chain(lines)))
}

fn format_count(count: u64) -> String {
    HumanCount(count).to_string()
}

/// Formats a term: truncated if it is long, or else quoted if it contains whitespace.
fn format_term(term: &str) -> String {
    match term.char_indices().nth(TERM_CHARS) {
        Some((end, _)) => format!("{}...", &term[..end]),
        None if term.contains(char::is_whitespace) => format!("{term:?}"),
        None => term.into(),
    }
}
