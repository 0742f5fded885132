//! The figures that `inspect` shows. Serialised, they are its JSON.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use rayon::prelude::*;
use serde::{Serialize, Serializer};
use shardc_reader::format::manifest::{self, Counts, Exported, IDS, VOCAB};
use shardc_reader::{Dataset, Role, Shard, Value, Vocab};

use crate::Result;

const COMMONEST: usize = 10;

#[derive(Debug, Serialize)]
pub(crate) struct Summary<'a> {
    pub format_version: u32,
    pub builder_version: &'a str,
    pub kind: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub view: Option<&'a Exported>,
    pub fingerprint: &'a str,
    pub vocab_size: usize,
    /// The bytes that a stored id takes.
    pub id_width: Option<usize>,
    pub specials: BTreeMap<Role, Entry<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tree: Option<Tree>,
    /// By the vocabulary's counts, without the specials.
    pub commonest: Vec<Entry<'a>>,
    #[serde(serialize_with = "by_name")]
    pub splits: Vec<SplitSummary<'a>>,
    pub options: &'a serde_json::Value,
}

#[derive(Debug, Serialize)]
pub(crate) struct Tree {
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
    /// From the shortest row's bin to the longest's.
    pub lengths: Vec<Bin>,
}

/// The rows with `min` to `max` ids. Bins double in width.
#[derive(Debug, Serialize)]
pub(crate) struct Bin {
    pub min: u64,
    pub max: u64,
    pub rows: u64,
}

fn by_name<S: Serializer>(splits: &[SplitSummary], out: S) -> Result<S::Ok, S::Error> {
    out.collect_map(splits.iter().map(|split| (split.name, split)))
}

impl<'a> Summary<'a> {
    /// Reads the vocabulary and every row's offset, but no ids.
    pub fn of(dataset: &'a Dataset) -> Result<Self> {
        let (manifest, vocab) = (dataset.manifest(), dataset.vocab()?);
        let entry =
            |id| -> Result<_> { Ok(Entry { id, term: vocab.term(id)?, count: vocab.count(id)? }) };
        let specials = &manifest.tables[VOCAB].specials;
        let ids = manifest.columns.iter().position(|column| column.name == IDS);
        let split = |split: &'a manifest::Split| -> Result<_> {
            let ragged = ids.filter(|&ids| manifest.columns[ids].shape.is_none());
            let lengths = ragged.map(|ids| lengths(dataset, split, ids)).transpose()?;
            Ok(SplitSummary {
                lengths: lengths.unwrap_or_default(),
                ..SplitSummary::without_lengths(split)
            })
        };
        Ok(Self {
            format_version: manifest.format_version,
            builder_version: &manifest.builder_version,
            kind: &manifest.kind,
            view: manifest.view.as_ref(),
            fingerprint: &manifest.fingerprint,
            vocab_size: vocab.len(),
            id_width: ids.and_then(|ids| manifest.columns[ids].width),
            specials: specials
                .iter()
                .map(|(&role, &id)| Ok((role, entry(id)?)))
                .collect::<Result<_>>()?,
            tree: vocab.has_tree().then(|| tree(vocab)).transpose()?,
            commonest: commonest(vocab)?.into_iter().map(entry).collect::<Result<_>>()?,
            splits: manifest.splits.iter().map(split).collect::<Result<_>>()?,
            options: &manifest.options,
        })
    }
}

impl<'a> SplitSummary<'a> {
    /// What the manifest alone tells.
    pub fn without_lengths(manifest::Split { name, counts, shards }: &'a manifest::Split) -> Self {
        Self {
            name,
            counts: *counts,
            shards: shards.len(),
            bytes: shards.iter().fold(0, |sum, file| file.bytes.saturating_add(sum)),
            unknown_share: counts.unknown_share(),
            lengths: Vec::new(),
        }
    }
}

fn tree(vocab: &Vocab) -> Result<Tree> {
    let weight = |id| Ok(u128::from(vocab.count(id)?) * vocab.path(id)?.len() as u128);
    Ok(Tree { depth: vocab.depth()?, weighted_length: vocab.ids().map(weight).sum::<Result<_>>()? })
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

fn lengths(dataset: &Dataset, split: &manifest::Split, column: usize) -> Result<Vec<Bin>> {
    // Bin i holds the lengths of i bits.
    let of_shard = |file: &manifest::File| -> Result<_> {
        let shard = Shard::open(dataset.path(), file, &dataset.manifest().columns)?;
        let mut bins = [0_u64; 64];
        for row in 0..file.rows {
            if let Value::Ids(ids) = shard.get(column, row)? {
                bins[ids.len().checked_ilog2().map_or(0, |log| log as usize + 1)] += 1;
            }
        }
        Ok(bins)
    };
    let add = |a: [u64; 64], b: [u64; 64]| Ok(std::array::from_fn(|i| a[i] + b[i]));
    let bins = split.shards.par_iter().map(of_shard).try_reduce(|| [0; 64], add)?;
    let end = bins.iter().rposition(|&rows| rows > 0).map_or(0, |last| last + 1);
    let bins = (0..end).map(|i| Bin { min: (1 << i) / 2, max: (1 << i) - 1, rows: bins[i] });
    Ok(bins.skip_while(|bin| bin.rows == 0).collect())
}
