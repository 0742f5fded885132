//! Writes the dataset card: a README whose front matter tells Hugging Face `datasets` the splits
//! and the classes.

mod features;
mod merge;

use std::io;
use std::path::Path;

use shardc_reader::Source;
use shardc_reader::format::manifest::{Column, Exported, Manifest, Split};

use crate::error::{IoContext, Result};
use crate::parquet::arrow_reader::column_types;
use crate::storage::work;
use crate::util::is_terminal_control;

pub(super) const FILE_NAME: &str = "README.md";
/// The widest cell that a column of a table is padded to.
const MAX_CELL_WIDTH: usize = 40;

/// Reads the card in `folder`. Returns no bytes if there is none.
pub(super) fn read(folder: &Path) -> Result<Vec<u8>> {
    let path = folder.join(FILE_NAME);
    match work::read(&path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Vec::new()),
        bytes => bytes.io_context("read", &path),
    }
}

/// Renders the card of the dataset at `source`, keeping what the user added to the card `old`. The
/// only user data that it quotes are the names of columns, classes and splits.
pub(super) fn render(source: &Source, manifest: &Manifest, old: &[u8]) -> Result<Vec<u8>> {
    let features = features::front_matter(source, manifest)?;
    let Manifest { kind, builder_version, format_version, fingerprint, .. } = manifest;
    // Hugging Face datasets refuses a split without rows.
    let splits = || manifest.splits.iter().filter(|split| split.counts.rows > 0);
    let data_files: String = splits()
        .map(|Split { name, .. }| {
            format!("  - split: \"{name}\"\n    path: \"{name}/*.parquet\"\n")
        })
        .collect();
    let sizes = splits().map(|Split { name, counts, shards }| {
        [
            literal(name),
            counts.rows.to_string(),
            counts.tokens.to_string(),
            shards.len().to_string(),
        ]
    });
    let sizes = markdown_table(["split", "rows", "tokens", "shards"], sizes);
    let types = column_types(source, manifest)?;
    let columns = markdown_table(
        ["column", "type", "ids of"],
        manifest.columns.iter().zip(types).map(column_row),
    );
    let tables = manifest
        .tables
        .values()
        .map(|table| [literal(&table.file.path), table.file.rows.to_string()]);
    let tables = markdown_table(["table", "rows"], tables);
    let view = manifest.view.as_ref().map(|Exported { spec, seed, epoch, compression, .. }| {
        let mapping = "It is compressed. To train on it, first run `shardc compile table` on it.\n";
        let spec = literal(&spec.to_string());
        format!(
            "Its rows are the examples of the view {spec}, with seed {seed} and epoch {epoch}.\n"
        ) + compression.as_ref().map_or("", |_| mapping)
    });
    let view = view.unwrap_or_default();
    let keys = format!("configs:\n- config_name: default\n  data_files:\n{data_files}{features}");
    let section = format!(
        "# A {kind} dataset

Compiled by shardc {builder_version} in format {format_version}, with fingerprint `{fingerprint}`.
Each split is a folder of Parquet files. `manifest.json` has the options and the checksums.
{view}
{sizes}
{columns}
{tables}"
    );
    Ok(merge::merge(old, &keys, &section))
}

fn column_row((Column { name, table, shape, .. }, ty): (&Column, String)) -> [String; 3] {
    let name = if name.contains('<') { escaped(name) } else { literal(name) };
    let shape = shape.as_ref().map(|shape| format!(", shape `{shape:?}`")).unwrap_or_default();
    let table = table.as_ref().map(|table| literal(&format!("tables/{table}.parquet")));
    [name, literal(&ty) + &shape, table.unwrap_or_default()]
}

/// Renders `text` so that Markdown shows it as it is: in a code span, unless it could end the span
/// or the table cell.
fn literal(text: &str) -> String {
    let is_unsafe = |c: char| matches!(c, '`' | '|' | '\\') || is_terminal_control(c);
    if text.contains(is_unsafe) || text.trim() != text {
        escaped(text)
    } else {
        format!("`{text}`")
    }
}

/// Replaces everything but letters, digits and spaces with character references.
fn escaped(text: &str) -> String {
    let escape = |c: char| {
        if c.is_alphanumeric() || c == ' ' { c.into() } else { format!("&#{};", u32::from(c)) }
    };
    text.chars().map(escape).collect()
}

/// Renders a table whose columns also line up in the source. Very long cells overflow.
fn markdown_table<const N: usize>(
    header: [&str; N],
    rows: impl Iterator<Item = [String; N]>,
) -> String {
    let mut rows = Vec::from_iter([header.map(String::from)].into_iter().chain(rows));
    let width = |column: usize| {
        rows.iter()
            .map(|row| row[column].chars().count())
            .filter(|&width| width <= MAX_CELL_WIDTH)
            .max()
    };
    let widths: [usize; N] = std::array::from_fn(|column| width(column).unwrap_or(0));
    rows.insert(1, widths.map(|width| "-".repeat(width)));
    let line = |row: &[String; N]| {
        let cells = row.iter().zip(widths).map(|(cell, width)| format!("| {cell:width$} "));
        String::from_iter(cells) + "|\n"
    };
    rows.iter().map(line).collect()
}
