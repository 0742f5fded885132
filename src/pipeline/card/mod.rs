//! Writes the dataset card: a README whose front matter tells Hugging Face `datasets` the splits
//! and the classes.

mod features;
mod merge;

use std::io;
use std::path::Path;

use shardc_reader::format::manifest::{Column, Exported, Manifest, Split};

use crate::error::{IoContext, Result};
use crate::storage::work;

pub(super) const FILE_NAME: &str = "README.md";

/// Reads the card in `folder`. Returns no bytes if there is none.
pub(super) fn read(folder: &Path) -> Result<Vec<u8>> {
    let path = folder.join(FILE_NAME);
    match work::read(&path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Vec::new()),
        bytes => bytes.io_context("read", &path),
    }
}

/// Renders the card of the dataset in `folder`, keeping what the user added to the card `old`. The
/// only user data that it quotes are the names of columns, classes and splits.
pub(super) fn render(folder: &Path, manifest: &Manifest, old: &[u8]) -> Result<Vec<u8>> {
    let features = features::front_matter(folder, manifest)?;
    let Manifest { kind, builder_version, format_version, fingerprint, .. } = manifest;
    // Hugging Face datasets refuses a split without rows.
    let splits = || manifest.splits.iter().filter(|split| split.counts.rows > 0);
    let data_files: String = splits()
        .map(|Split { name, .. }| {
            format!("  - split: \"{name}\"\n    path: \"{name}/*.parquet\"\n")
        })
        .collect();
    let sizes: String = splits()
        .map(|Split { name, counts, shards }| {
            format!("| `{name}` | {} | {} | {} |\n", counts.rows, counts.tokens, shards.len())
        })
        .collect();
    let columns: String = manifest.columns.iter().map(column_row).collect();
    let tables: String = manifest
        .tables
        .values()
        .map(|table| format!("| `{}` | {} |\n", table.file.path, table.file.rows))
        .collect();
    let view = manifest.view.as_ref().map(|Exported { spec, seed, epoch, compression, .. }| {
        let mapping = "It is compressed: `shardc compile table` maps it again.\n";
        format!("Its rows are those of the view `{spec}`, with seed {seed} and epoch {epoch}.\n")
            + compression.as_ref().map_or("", |_| mapping)
    });
    let view = view.unwrap_or_default();
    let keys = format!("configs:\n- config_name: default\n  data_files:\n{data_files}{features}");
    let section = format!(
        "# A {kind} dataset

Compiled by shardc {builder_version} in format {format_version}, with fingerprint `{fingerprint}`.
Each split is a folder of Parquet files. `manifest.json` has the options and the checksums.
{view}
| split | rows | tokens | shards |
|---|---:|---:|---:|
{sizes}
| column | type | ids of |
|---|---|---|
{columns}
| table | rows |
|---|---:|
{tables}"
    );
    Ok(merge::merge(old, &keys, &section))
}

fn column_row(Column { name, ty, table, shape, .. }: &Column) -> String {
    // A column may have any name. Character references stop Markdown and HTML from interpreting it.
    let name = if name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_') {
        format!("`{name}`")
    } else {
        name.chars().map(|c| format!("&#{};", u32::from(c))).collect()
    };
    let shape = shape.as_ref().map(|shape| format!(", shape `{shape:?}`")).unwrap_or_default();
    let table =
        table.as_ref().map(|table| format!("`tables/{table}.parquet` ")).unwrap_or_default();
    format!("| {name} | `{ty}`{shape} | {table}|\n")
}
