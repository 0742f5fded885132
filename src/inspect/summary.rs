//! Computes the figures that `inspect` shows. Serialised, these structs are the output of `inspect
//! --json`.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use rayon::prelude::*;
use serde::{Serialize, Serializer};
use shardc_reader::format::lattice::{KEYS, SIZE};
use shardc_reader::format::manifest::{
    self, Column, Counts, Detected, Exported, Filtered, LABEL, VOCAB,
};
use shardc_reader::view::{Spec, ViewStats};
use shardc_reader::{Dataset, Error, Part, Role, Shard, Split, Value, Vocab};

use crate::error::Result;
use crate::parquet::arrow_reader::column_types;

const COMMONEST: usize = 10;

#[derive(Debug, Serialize)]
pub(crate) struct Summary<'a> {
    pub format_version: u32,
    pub builder_version: &'a str,
    pub kind: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub view: Option<&'a Exported>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub filter: Option<&'a Filtered>,
    /// The spec given to `inspect --view`, with the fixed width that `padding_share` assumes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub inspected_view: Option<String>,
    pub fingerprint: &'a str,
    /// The number of terms in the vocabulary, or 0 without one.
    pub vocab_size: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub archive_folder: Option<&'a str>,
    pub detected: &'a [Detected],
    pub columns: &'a [Column],
    /// The name of each column's type, also where the manifest says only `other`.
    #[serde(skip)]
    pub column_types: Vec<String>,
    /// The size of a stored id in bytes.
    pub id_width: Option<usize>,
    pub specials: BTreeMap<Role, Entry<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tree: Option<TreeSummary>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub vector_size: Option<usize>,
    /// The number of entries in each term table other than the vocabulary.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub tables: BTreeMap<&'a str, usize>,
    /// The classes, in the order of their ids.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub labels: Vec<&'a str>,
    /// The most frequent words by the vocabulary's counts, excluding specials.
    pub commonest: Vec<Entry<'a>>,
    #[serde(serialize_with = "by_name")]
    pub splits: Vec<SplitSummary<'a>>,
    pub options: &'a serde_json::Value,
}

#[derive(Debug, Serialize)]
pub(crate) struct TreeSummary {
    pub depth: usize,
    /// The sum of each entry's count times its depth.
    pub weighted_length: u128,
}

#[derive(Debug, Serialize)]
pub(crate) struct Entry<'a> {
    pub id: i32,
    pub term: &'a str,
    pub count: u64,
}

#[derive(Debug, Serialize)]
pub(crate) struct SplitSummary<'a> {
    #[serde(skip)]
    pub name: &'a str,
    #[serde(flatten)]
    pub counts: Counts,
    pub shards: usize,
    pub bytes: u64,
    pub unknown_share: f64,
    /// The histogram of row lengths, from the shortest row's bin to the longest's.
    pub lengths: Vec<LengthBin>,
    #[serde(flatten)]
    pub balance: Option<ClassCounts<'a>>,
    #[serde(flatten)]
    pub records: Option<RecordTotals>,
    /// The statistics of the view given to `inspect --view`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub view: Option<ViewStats>,
}

/// Totals over the lattice records of a split.
#[derive(Debug, Serialize)]
pub(crate) struct RecordTotals {
    pub record_bytes: u64,
    pub samples: u64,
    pub chunks: usize,
}

/// The number of a split's rows in each class.
#[derive(Debug, Serialize)]
pub(crate) struct ClassCounts<'a> {
    /// The name and row count of each class, in the order of their ids.
    #[serde(serialize_with = "as_map")]
    pub labels: Vec<(&'a str, u64)>,
    pub unlabelled: u64,
}

/// A histogram bin: the number of rows with `min` to `max` ids or frames. Bins double in width.
#[derive(Debug, Serialize)]
pub(crate) struct LengthBin {
    pub min: u64,
    pub max: u64,
    pub rows: u64,
}

fn as_map<S: Serializer>(pairs: &[(&str, u64)], out: S) -> Result<S::Ok, S::Error> {
    out.collect_map(pairs.iter().copied())
}

fn by_name<S: Serializer>(splits: &[SplitSummary], out: S) -> Result<S::Ok, S::Error> {
    out.collect_map(splits.iter().map(|split| (split.name, split)))
}

impl<'a> Summary<'a> {
    /// Summarises `dataset`. Reads the vocabulary and every row's offset and label, but no ids.
    pub fn of(dataset: &'a Dataset) -> Result<Self> {
        let manifest = dataset.manifest();
        let vocab = dataset.vocab().ok();
        let entry = |id| -> Result<_> {
            Ok(Entry { id, term: dataset.vocab()?.term(id)?, count: dataset.vocab()?.count(id)? })
        };
        let specials = manifest.tables.get(VOCAB).into_iter().flat_map(|table| &table.specials);
        let mapped =
            |is: fn(&Column) -> bool| manifest.columns.iter().position(|c| c.mapped && is(c));
        let ids = mapped(Column::is_ids);
        let labels = class_names(dataset)?;
        let others = dataset.table_names().filter(|&name| name != VOCAB);
        let tables =
            others.map(|name| Ok((name, dataset.table(name)?.len()))).collect::<Result<_>>()?;
        let has_records = manifest.tables.contains_key(KEYS) && manifest.kind != manifest::SPEECH;
        let sequence = manifest::first_sequence(&manifest.columns);
        let split = |split: &'a manifest::Split| -> Result<_> {
            let ragged = sequence.filter(|&column| manifest.columns[column].shape.is_none());
            let lengths =
                ragged.map(|column| length_histogram(dataset, split, column)).transpose()?;
            Ok(SplitSummary {
                lengths: lengths.unwrap_or_default(),
                records: has_records
                    .then(|| record_totals(dataset.split(&split.name)?))
                    .transpose()?,
                ..SplitSummary::without_lengths(dataset, split, &labels)?
            })
        };
        Ok(Self {
            format_version: manifest.format_version,
            builder_version: &manifest.builder_version,
            kind: &manifest.kind,
            view: manifest.view.as_ref(),
            filter: manifest.filter.as_ref(),
            inspected_view: None,
            fingerprint: &manifest.fingerprint,
            vocab_size: vocab.map_or(0, Vocab::len),
            archive_folder: manifest.archive_folder.as_deref(),
            detected: &manifest.detected,
            columns: &manifest.columns,
            column_types: column_types(dataset.source(), manifest)?,
            id_width: ids.and_then(|ids| manifest.columns[ids].width),
            specials: specials.map(|(&role, &id)| Ok((role, entry(id)?))).collect::<Result<_>>()?,
            tree: vocab.filter(|vocab| vocab.has_tree()).map(tree_summary).transpose()?,
            commonest: vocab
                .map_or(Ok(Vec::new()), commonest)?
                .into_iter()
                .map(entry)
                .collect::<Result<_>>()?,
            splits: manifest.splits.iter().map(split).collect::<Result<_>>()?,
            options: &manifest.options,
            vector_size: vocab.and_then(Vocab::vector_size),
            tables,
            labels,
        })
    }

    /// Adds the statistics of the view `spec` to each split. Reads every row's offset again.
    pub fn add_view(&mut self, dataset: &Dataset, spec: &Spec) -> Result<()> {
        let spec = spec.with_fixed_shape(dataset.splits())?;
        for (summary, split) in self.splits.iter_mut().zip(dataset.splits()) {
            summary.view = Some(spec.stats(split, &split.view(&spec)?)?);
        }
        self.inspected_view = Some(spec.to_string());
        Ok(())
    }
}

impl<'a> SplitSummary<'a> {
    /// Summarises a split from the manifest and the rows' labels alone. `classes` are the dataset's
    /// class names.
    pub fn without_lengths(
        dataset: &Dataset,
        split: &'a manifest::Split,
        classes: &[&'a str],
    ) -> Result<Self> {
        let manifest::Split { name, counts, shards } = split;
        let is_label = |c: &Column| {
            c.mapped
                && c.name == LABEL
                && c.table.is_some()
                && (c.ty.is_number() || c.is_class_set())
        };
        let label = dataset.manifest().columns.iter().position(is_label);
        Ok(Self {
            name,
            counts: *counts,
            shards: shards.len(),
            bytes: shards.iter().fold(0, |sum, file| file.bytes.saturating_add(sum)),
            unknown_share: counts.unknown_share(),
            lengths: Vec::new(),
            balance: label.map(|label| class_counts(dataset, split, label, classes)).transpose()?,
            records: None,
            view: None,
        })
    }
}

/// Returns the names of the classes, in the order of their ids.
pub(crate) fn class_names(dataset: &Dataset) -> Result<Vec<&str>> {
    let classes = dataset.labels().into_iter().flat_map(|t| t.ids().map(|id| t.term(id)));
    Ok(classes.collect::<Result<_, _>>()?)
}

fn record_totals(split: &Split) -> Result<RecordTotals> {
    let offsets = split.reopen_for(&Part::Offsets);
    let sizes = offsets.column(SIZE)?;
    let mut record_bytes = 0_u64;
    let mut samples = 0_u64;
    for row in 0..split.len() {
        if let Value::Int(size) = sizes.get(row)? {
            record_bytes = record_bytes.saturating_add(size as u64);
            samples = samples.saturating_add((size as u64).div_ceil(4));
        }
    }
    Ok(RecordTotals { record_bytes, samples, chunks: split.chunk_count()? })
}

fn tree_summary(vocab: &Vocab) -> Result<TreeSummary> {
    let weight = |id| Ok(u128::from(vocab.count(id)?) * vocab.path(id)?.len() as u128);
    Ok(TreeSummary {
        depth: vocab.depth()?,
        weighted_length: vocab.ids().map(weight).sum::<Result<_>>()?,
    })
}

fn commonest(vocab: &Vocab) -> Result<Vec<i32>> {
    let mut top: Vec<(Reverse<u64>, i32)> = Vec::new();
    for id in vocab.ids().filter(|&id| !vocab.is_special(id)) {
        let word = (Reverse(vocab.count(id)?), id);
        top.insert(top.partition_point(|other| *other < word), word);
        top.truncate(COMMONEST);
    }
    Ok(top.into_iter().map(|(_, id)| id).collect())
}

/// Counts the rows of a split in each of `bins` bins. `add_row` adds a shard's row to its bins, and
/// returns `None` if the value is invalid.
fn histogram(
    dataset: &Dataset,
    split: &manifest::Split,
    bins: usize,
    add_row: impl Fn(&Shard, usize, &mut [u64]) -> Result<Option<()>> + Sync,
) -> Result<Vec<u64>> {
    let of_shard = |file: &manifest::File| -> Result<_> {
        let shard = dataset.shard(file, &Part::Offsets)?;
        let mut counts = vec![0; bins];
        for row in 0..file.rows {
            add_row(&shard, row, &mut counts)?.ok_or_else(|| {
                Error::damaged(shard.path(), format!("its row {row} has a bad value"))
            })?;
        }
        Ok(counts)
    };
    let add = |a: Vec<u64>, b: Vec<u64>| Ok(a.iter().zip(b).map(|(a, b)| a + b).collect());
    split.shards.par_iter().map(of_shard).try_reduce(|| vec![0; bins], add)
}

fn class_counts<'a>(
    dataset: &Dataset,
    split: &manifest::Split,
    column: usize,
    classes: &[&'a str],
) -> Result<ClassCounts<'a>> {
    let rows = histogram(dataset, split, 1 + classes.len(), |shard, row, counts| {
        let mut add =
            |label: i64| counts.get_mut(label.saturating_add(1) as usize).map(|count| *count += 1);
        Ok(match shard.get(column, row)? {
            Value::Int(label) => add(label),
            Value::Ids(labels) if labels.is_empty() => add(-1),
            Value::Ids(labels) => labels.iter().try_for_each(|label| add(label.into())),
            _ => None,
        })
    })?;
    let labels = classes.iter().copied().zip(rows[1..].iter().copied()).collect();
    Ok(ClassCounts { labels, unlabelled: rows[0] })
}

fn length_histogram(
    dataset: &Dataset,
    split: &manifest::Split,
    column: usize,
) -> Result<Vec<LengthBin>> {
    // Bin i holds the lengths that have i significant bits.
    let step = dataset.manifest().columns[column].step();
    let bins = histogram(dataset, split, 64, |shard, row, counts| {
        let bin = (shard.value_len(column, row)? / step).checked_ilog2().map_or(0, |log| log + 1);
        Ok(counts.get_mut(bin as usize).map(|count| *count += 1))
    })?;
    let end = bins.iter().rposition(|&rows| rows > 0).map_or(0, |last| last + 1);
    let bins = (0..end).map(|i| LengthBin { min: (1 << i) / 2, max: (1 << i) - 1, rows: bins[i] });
    Ok(bins.skip_while(|bin| bin.rows == 0).collect())
}
