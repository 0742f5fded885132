//! The dataset card: a README whose front matter tells Hugging Face datasets the splits.

use shardc_reader::format::manifest::{Column, Exported, Manifest, Split, Type};

pub(super) const FILE_NAME: &str = "README.md";

/// It quotes none of the user's text but the names of splits, which are letters, digits and `_`.
pub(super) fn render(manifest: &Manifest) -> String {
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
    let columns: String = manifest.columns.iter().map(column).collect();
    let tables: String = manifest
        .tables
        .values()
        .map(|table| format!("| `{}` | {} |\n", table.file.path, table.file.rows))
        .collect();
    let view = manifest.view.as_ref().map(|Exported { spec, seed, epoch, .. }| {
        format!("Its rows are those of the view `{spec}`, with seed {seed} and epoch {epoch}.\n")
    });
    let view = view.unwrap_or_default();
    format!(
        "---
configs:
- config_name: default
  data_files:
{data_files}---

# A {kind} dataset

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
    )
}

fn column(Column { name, ty, table, shape, .. }: &Column) -> String {
    let ty = match ty {
        Type::Int32 => "int32",
        Type::Int64 => "int64",
        Type::String => "string",
        Type::Int32List => "list of int32",
        Type::Int8List => "list of int8",
        Type::FloatList => "list of float",
        Type::StringList => "list of string",
    };
    let shape = shape.as_ref().map(|shape| format!(", shape `{shape:?}`")).unwrap_or_default();
    let table =
        table.as_ref().map(|table| format!("`tables/{table}.parquet` ")).unwrap_or_default();
    format!("| `{name}` | {ty}{shape} | {table}|\n")
}
