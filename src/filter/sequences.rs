//! Reads the columns by which rows are compared.
//!
//! A row's *content* is those columns in one list of `i32`: for each, its length and then its
//! values. Rows are equal if their contents are.

use std::sync::Arc;

use shardc_reader::format::manifest::{Column, File, Type};
use shardc_reader::{Dataset, Padding, Part, Shard, Value};

use crate::error::{Error, Result};

/// After this many values, a reader unmaps the pages that it has read.
const MAPPED_VALUES: usize = 1 << 20;

#[derive(Debug)]
pub(super) struct Sequences {
    /// The indexes of the compared columns.
    columns: Vec<usize>,
    /// The padding that is left out of lists of ids.
    padding: Option<Padding>,
}

impl Sequences {
    /// Chooses the sequences of `dataset`, of any type. If it has none, as with images, chooses its
    /// binaries and tensors.
    pub fn of_any_type(dataset: &Dataset) -> Result<Self> {
        let described = dataset.described_columns()?;
        let choose = |is_wanted: fn(&Column) -> bool| {
            let columns = described.iter().enumerate();
            let wanted = columns.filter(|(_, c)| c.mapped && !c.is_class_set() && is_wanted(c));
            Vec::from_iter(wanted.map(|(number, _)| number))
        };
        let mut columns =
            choose(|c| c.holds_words() || c.is_mapped_list() && c.is_ragged() && c.along.is_none());
        if columns.is_empty() {
            columns = choose(|column| column.is_mapped_list() || column.ty == Type::Binary);
        }
        if columns.is_empty() {
            return Err(Error::corpus(format!(
                "{} stores no lists or binary values, which --dedup and --exclude compare. Choose \
                 its rows with --rows",
                dataset.path().display()
            )));
        }
        Ok(Self { columns, padding: None })
    }

    /// Chooses the lists of ids, without their padding. If `is_whole_row` is set, fails unless those
    /// are all the sequences. `flag` is the option that needs them.
    pub fn of_ids(dataset: &Dataset, flag: &str, is_whole_row: bool) -> Result<Self> {
        let described = dataset.described_columns()?;
        let Self { mut columns, .. } = Self::of_any_type(dataset)?;
        let is_text = |column: &Column| {
            column.ty == Type::Int32List && (is_whole_row || column.holds_words())
        };
        let others = Vec::from_iter(columns.extract_if(.., |&mut at| !is_text(&described[at])));
        if let Some(&other) = others.first().filter(|_| is_whole_row || columns.is_empty()) {
            let name = &described[other].name;
            return Err(Error::corpus(format!(
                "{flag} compares token ids, but the column {name:?} of {} holds other values. Remove \
                 that option or, if those are ids, compile it with --columns ids={name}",
                dataset.path().display()
            )));
        }
        let manifest = dataset.manifest();
        let is_padded = manifest.holds_examples() || described.iter().any(|c| c.markers.padding);
        Ok(Self { columns, padding: Padding::of(manifest).filter(|_| is_padded) })
    }

    pub fn open(&self, dataset: &Dataset, file: &File) -> Result<ContentReader<'_>> {
        let shard = dataset.shard(file, &Part::Whole)?;
        Ok(ContentReader { sequences: self, shard, content: Vec::new(), values_read: 0 })
    }
}

/// Reads the contents of one shard's rows.
pub(super) struct ContentReader<'a> {
    sequences: &'a Sequences,
    shard: Arc<Shard>,
    content: Vec<i32>,
    values_read: usize,
}

impl ContentReader<'_> {
    pub fn read(&mut self, row: usize) -> Result<&[i32]> {
        let content = &mut self.content;
        content.clear();
        for &column in &self.sequences.columns {
            match self.shard.get(column, row)? {
                Value::Ids(all) => {
                    let ids = self.sequences.padding.map_or(all, |padding| padding.strip(all));
                    content.push(ids.len() as i32);
                    ids.append_to(content);
                }
                Value::Int(id) => content.extend([1, id as i32]),
                other => {
                    let bytes = other.bytes();
                    content.push(bytes.len() as i32);
                    let start = content.len();
                    content.resize(start + bytes.len().div_ceil(4), 0);
                    let to: &mut [u8] = bytemuck::cast_slice_mut(&mut content[start..]);
                    to[..bytes.len()].copy_from_slice(bytes);
                }
            }
        }
        // A row that is far from the last one maps at least a page.
        self.values_read += content.len() + 64;
        if self.values_read > MAPPED_VALUES {
            self.shard.release_pages();
            self.values_read = 0;
        }
        Ok(content)
    }
}

impl Drop for ContentReader<'_> {
    /// A remote shard stays mapped for a while after its last use.
    fn drop(&mut self) {
        self.shard.release_pages();
    }
}

/// Returns the lists in the `content` of a row that was read with [`Sequences::of_ids`].
pub(super) fn id_lists(mut content: &[i32]) -> impl Iterator<Item = &[i32]> {
    std::iter::from_fn(move || {
        let length = *content.split_off_first()?;
        content.split_off(..length as usize)
    })
}
