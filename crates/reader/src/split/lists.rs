//! Infers the metadata of list columns: which sequence each is aligned with, what pads it, and
//! which markers the rows contain.
//!
//! A build stores the results in the manifest. If an older manifest lacks them, they are inferred
//! when a view first needs them.

use std::collections::HashMap;
use std::sync::Arc;

use serde_json::json;

use super::{Padding, RowSource, Split};
use crate::Error;
use crate::Result;
use crate::Role;
use crate::Value;
use crate::format::Checksum;
use crate::format::manifest::{
    Column, File, IGNORED_LABEL, LABEL, Manifest, Markers, SPEECH, VOCAB, offsets_columns,
};
use crate::part::Part;
use crate::source::Source;

/// The padding of a head column, where there is no head. The root's head is -1.
const NO_HEAD: i32 = -2;
/// The approximate number of evenly spaced rows that are sampled to detect markers.
const SAMPLED_ROWS: usize = 1000;

impl Split {
    /// Returns the split's columns with their list metadata, which is inferred if the manifest
    /// lacks it.
    pub(crate) fn described_columns(&self) -> Result<Arc<[Column]>> {
        match &self.0.rows {
            RowSource::Selected(from, ..) => from.described_columns(),
            RowSource::Joined(parts, _) => common_description(parts),
            RowSource::Stored(..) => {
                let schema = self.schema();
                if let Some(columns) = schema.described.get() {
                    return Ok(columns.clone());
                }
                let mut lists = schema.columns.iter().filter(|column| column.is_mapped_list());
                let columns = if schema.is_export || lists.all(|list| list.pad.is_some()) {
                    schema.columns.clone()
                } else {
                    describe_lists(&schema.source, &schema.manifest)?
                };
                Ok(schema.described.get_or_init(|| columns.into()).clone())
            }
        }
    }
}

/// Merges the list metadata of the parts of a concatenation. A list is aligned with a sequence only
/// if it is in every part.
fn common_description(parts: &[Split]) -> Result<Arc<[Column]>> {
    let mut common = parts[0].described_columns()?.to_vec();
    for part in &parts[1..] {
        for (merged, other) in common.iter_mut().zip(part.described_columns()?.iter()) {
            merged.along.take_if(|sequence| other.along.as_ref() != Some(sequence));
            merged.markers.padding |= other.markers.padding;
            let traits = |c: &Column| {
                (c.markers.start, c.markers.end, c.is_loss, c.takes_markers, c.pair.clone())
            };
            if traits(merged) != traits(other) {
                let [first, other] =
                    [&parts[0], part].map(|split| split.schema().source.path().display());
                return Err(Error::request(format!(
                    "the rows of {first} and {other} do not contain the same start and end \
                     markers. Make a view of each split, and combine the views with mix"
                )));
            }
        }
    }
    Ok(common.into())
}

/// Returns the columns of the dataset at `source`, with `along`, `pad` and the other list metadata
/// inferred from its shards. A column's declared `along` is kept if the two have the same lengths.
pub fn describe_lists(source: &Source, manifest: &Manifest) -> Result<Vec<Column>> {
    let mut columns = manifest.columns.clone();
    let lengths = length_hashes(source, manifest)?;
    // Among lists that have the same length in every row, the sequence is `ids`, or else one of
    // frames, or else the first. The frames of speech come even before its transcripts.
    let by_name =
        HashMap::<_, _>::from_iter(manifest.columns.iter().map(|c| &c.name).zip(lengths.clone()));
    let mut lists =
        Vec::from_iter(columns.iter_mut().zip(lengths).filter(|(c, _)| c.is_mapped_list()));
    let is_speech = manifest.kind == SPEECH;
    lists.sort_by_key(|(column, _)| (is_speech || !column.is_ids(), column.step_width.is_none()));
    let mut sequences = HashMap::new();
    for (column, lengths) in lists {
        set_padding(column, manifest);
        let is_sequence = column.is_ids() || column.is_ragged();
        match sequences.get(&lengths) {
            _ if column.is_class_set() => {}
            _ if column.along.as_ref().is_some_and(|name| by_name.get(name) == Some(&lengths)) => {}
            _ if column.is_loss => {
                return Err(Error::request(format!(
                    "the loss mask {:?} is not as long as its sequence in every row. Correct the \
                     rows, or rename that column",
                    column.name
                )));
            }
            // A second sequence may have the lengths of the first by chance.
            Some(_) if column.is_ids() || column.takes_markers || !column.markers.is_none() => {}
            Some(sequence) => column.along = Some(String::clone(sequence)),
            None if is_sequence => _ = sequences.insert(lengths, column.name.clone()),
            None => {}
        }
    }
    if let Some(ids) = columns.iter().position(|column| column.mapped && column.is_ids())
        && columns[ids].markers.is_none()
    {
        columns[ids].markers = detect_markers(source, manifest, ids)?;
    }
    Ok(columns)
}

/// Sets `pad`, `at_markers` and `holds_positions` from the column's name and table, unless
/// it has a `pad` already.
fn set_padding(column: &mut Column, manifest: &Manifest) {
    if column.pad.is_some() {
        return;
    }
    let name = &column.name[..];
    let table = column.table.as_ref().and_then(|table| manifest.tables.get(table));
    let is_head = ["head", "heads"].contains(&name);
    let is_labels = [LABEL, "labels"].contains(&name) || name.ends_with("_labels");
    column.pad = Some(match table.and_then(|table| table.specials.get(&Role::Pad)) {
        _ if column.is_class_set() => 0,
        _ if is_labels => IGNORED_LABEL,
        _ if is_head => NO_HEAD,
        Some(&id) => id,
        None => 0,
    });
    column.at_markers = ["attention_mask", "special_tokens_mask"].contains(&name).then_some(1);
    column.holds_positions = is_head;
}

fn shards(manifest: &Manifest) -> impl Iterator<Item = &File> + Clone {
    manifest.splits.iter().flat_map(|split| &split.shards)
}

/// Returns a hash for each column. Two lists have the same hash if they are equally long in every
/// row.
///
/// Such lists have identical offsets, so the checksums in the footers suffice. The offsets
/// themselves are read only if some list has several values in a step.
fn length_hashes(source: &Source, manifest: &Manifest) -> Result<Vec<u64>> {
    let columns = &manifest.columns;
    let of_shape = |column: &Column| Checksum::of_json(&json!(column.shape)).0;
    let mut hashes = Vec::from_iter(columns.iter().map(of_shape));
    let offsets = offsets_columns(columns).into_iter().enumerate();
    let ragged =
        offsets.filter(|&(list, _)| columns[list].is_mapped_list() && columns[list].is_ragged());
    let ragged = Vec::from_iter(ragged.filter_map(|(list, offsets)| Some((list, offsets?))));
    if ragged.iter().all(|&(_, offsets)| offsets == ragged[0].1) {
        // All ragged lists share one offsets column. Lists without offsets hash to other numbers.
        ragged.iter().for_each(|&(list, _)| hashes[list] = 0);
        return Ok(hashes);
    }
    let has_frames = columns.iter().any(|column| column.step_width.is_some());
    for file in shards(manifest) {
        let shard =
            source.shard(file, columns, if has_frames { &Part::Offsets } else { &Part::Footer })?;
        if has_frames {
            for &(list, _) in &ragged {
                for row in 0..file.rows {
                    let steps = shard.value_len(list, row)? / columns[list].step();
                    hashes[list] =
                        Checksum::of(bytemuck::cast_slice(&[hashes[list], steps as u64])).0;
                }
            }
            continue;
        }
        for group in &shard.layout().row_groups {
            for &(list, offsets) in &ragged {
                let values = group.chunks[list].array.map_or(0, |array| array.values as u64);
                let facts = [hashes[list], group.chunks[offsets].checksum.0, values];
                hashes[list] = Checksum::of(bytemuck::cast_slice(&facts)).0;
            }
        }
    }
    Ok(hashes)
}

/// Detects which markers most rows start or end with, and whether more than one row in a hundred is
/// padded. `ids` is the index of the column `ids`.
fn detect_markers(source: &Source, manifest: &Manifest, ids: usize) -> Result<Markers> {
    let may_have =
        ["table", "recordio"].contains(&&manifest.kind[..]) || manifest.has_parsed_specials();
    let Some(vocab) = manifest.tables.get(VOCAB).filter(|_| may_have) else {
        return Ok(Markers::default());
    };
    let template = vocab.tokenizer.as_ref().map(|t| t.template.clone()).unwrap_or_default();
    let starts = [vocab.specials.get(&Role::Start), template.before.first()];
    let ends = [vocab.specials.get(&Role::End), template.after.last()];
    let rows = shards(manifest).fold(0_usize, |sum, file| sum.saturating_add(file.rows));
    let step = rows.div_ceil(SAMPLED_ROWS).max(1);
    let padding = Padding::of(manifest);
    let [mut sampled, mut starting, mut ending, mut padded] = [0; 4];
    let mut row = 0;
    for file in shards(manifest) {
        if row < file.rows {
            let shard = source.shard(file, &manifest.columns, &Part::Whole)?;
            while row < file.rows {
                let Value::Ids(all) = shard.get(ids, row)? else {
                    return Err(shard.damage_error(row));
                };
                let content = padding.map_or(all, |padding| padding.strip(all));
                if let Some((first, last)) = content.iter().next().zip(content.iter().next_back()) {
                    sampled += 1;
                    padded += usize::from(content.len() < all.len());
                    starting += usize::from(starts.contains(&Some(&first)));
                    // Some programs put the end token before each document.
                    ending += usize::from(ends.contains(&Some(&last)) || ends[0] == Some(&first));
                }
                row += step;
                // Reading one id may map a huge page.
                shard.release_pages();
            }
        }
        row -= file.rows;
    }
    Ok(Markers {
        start: 2 * starting > sampled,
        end: 2 * ending > sampled,
        padding: 100 * padded > sampled,
    })
}
