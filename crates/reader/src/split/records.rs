//! Looks up lattices and utterances by key, and lattices by row and by chunk.

use std::ops::Range;
use std::sync::Arc;

use super::{RowSource, Split};
use crate::Error;
use crate::Result;
use crate::Value;
use crate::format::lattice::{self, CHUNK, DATA, KEY, KEYS, Probe, SIZE, SLOT};
use crate::format::manifest::Manifest;
use crate::once;
use crate::part::Part;
use crate::source::Source;
use crate::table::{Table, column_index};

/// One split's part of the stored key index.
#[derive(Clone, Debug)]
pub(super) struct KeyIndex {
    table: Arc<Table>,
    slots: Range<usize>,
    /// The index of the column `slot` in `table`, and of the column `key` in a shard.
    columns: [usize; 2],
}

impl KeyIndex {
    /// Returns the key index of each split, or an empty vector if the dataset has none.
    pub fn all(source: &Source, manifest: &Manifest) -> Result<Vec<Self>> {
        let Some(entry) = manifest.tables.get(KEYS) else { return Ok(Vec::new()) };
        let table = Arc::new(Table::new(source, &entry.columns, std::slice::from_ref(&entry.file)));
        let columns = [column_index(&entry.columns, SLOT)?, column_index(&manifest.columns, KEY)?];
        let mut end = 0_usize;
        let parts = manifest.splits.iter().map(|split| {
            let slots = end..end.saturating_add(lattice::slots(split.counts.rows as usize));
            end = slots.end;
            Self { table: table.clone(), slots, columns }
        });
        let parts = parts.collect();
        if end == table.len() {
            Ok(parts)
        } else {
            Err(Error::request("its index of keys does not match its rows"))
        }
    }

    #[inline]
    fn find(&self, shards: &Table, key: &str) -> Result<Option<usize>> {
        let probe = Probe::new(key);
        let [slots, keys] = self.columns;
        for slot_index in probe.slot_indexes(self.slots.len()) {
            let slot = self.table.int(slots, self.slots.start + slot_index)?;
            if slot == 0 {
                break;
            } else if let Some(row) = probe.row(slot)
                && shards.bytes(keys, row)? == key.as_bytes()
            {
                return Ok(Some(row));
            }
        }
        Ok(None)
    }
}

impl Split {
    /// Returns the bytes of the lattice in `row`, borrowed from the mapping of its shard.
    ///
    /// With `--index-only`, the bytes are borrowed from the mapping of its archive. Each call then
    /// checks the archive's size and the record's checksum, and returns [`Error::Changed`] if
    /// either is wrong.
    pub fn record(&self, row: usize) -> Result<&[u8]> {
        let (schema, shards, row) = self.resolve_row(row)?;
        match &schema.archives {
            Some(archives) => archives.record(shards, row),
            None => shards.bytes(column_index(&schema.columns, DATA)?, row),
        }
    }

    /// Returns the size of a record that is stored in an archive.
    pub(crate) fn record_size(&self, row: usize) -> Result<usize> {
        let (schema, shards, row) = self.resolve_row(row)?;
        Ok(shards.int(column_index(&schema.columns, SIZE)?, row)? as u32 as usize)
    }

    /// Returns the key of the lattice or utterance in `row`.
    pub fn key(&self, row: usize) -> Result<&str> {
        let column = column_index(&self.schema().columns, KEY)?;
        let slot_index = self.locate_row(row)?;
        match slot_index.value(column)? {
            Value::Text(key) => Ok(key),
            _ => Err(slot_index.damage_error()),
        }
    }

    /// Returns the row of the lattice or utterance that has this key, or `None`.
    ///
    /// The index is stored with the dataset, so nothing is built or scanned. A split from
    /// [`select`](Self::select) sorts its selection at the first call. After `select` or
    /// [`concat()`](crate::concat), a key may have several rows, and this returns one of them.
    #[inline]
    pub fn find(&self, key: &str) -> Result<Option<usize>> {
        match &self.0.rows {
            _ if self.would_pin_shards() => self.find_in_copy(key),
            RowSource::Stored(shards, Some(keys)) => keys.find(shards, key),
            _ => self.find_all(key).map(|rows| rows.first().copied()),
        }
    }

    #[cold]
    fn find_in_copy(&self, key: &str) -> Result<Option<usize>> {
        self.with_shards(&Part::Whole, |copy| copy.find(key))
    }

    /// Returns all rows that have this key.
    #[inline(never)]
    fn find_all(&self, key: &str) -> Result<Vec<usize>> {
        match &self.0.rows {
            RowSource::Stored(shards, Some(keys)) => Ok(Vec::from_iter(keys.find(shards, key)?)),
            RowSource::Stored(_, None) => {
                Err(self.absence_error("keys", "`compile lattice` or `compile speech`"))
            }
            RowSource::Selected(from, rows, sorted) => {
                let sorted = once::get_or_init_racy(sorted, || {
                    let mut places: Box<[usize]> = (0..rows.len()).collect();
                    places.sort_by_key(|&slot_index| rows[slot_index]);
                    places
                });
                let places = from.find_all(key)?.into_iter().flat_map(|row| {
                    let rest =
                        &sorted[sorted.partition_point(|&slot_index| rows[slot_index] < row)..];
                    rest.iter().copied().take_while(move |&slot_index| rows[slot_index] == row)
                });
                Ok(places.collect())
            }
            RowSource::Joined(parts, _) => {
                let mut rows = Vec::new();
                let mut before = 0;
                for part in parts {
                    rows.extend(part.find_all(key)?.into_iter().map(|row| before + row));
                    before += part.len();
                }
                Ok(rows)
            }
        }
    }

    /// Returns the number of chunks. A chunk is a run of lattices from one archive, of at most
    /// `--chunk-size` bytes.
    pub fn chunk_count(&self) -> Result<usize> {
        let chunk_of = self.chunk_column()?;
        self.len().checked_sub(1).map_or(Ok(0), |last| Ok(chunk_of(last)? + 1))
    }

    /// Returns the rows of a chunk.
    pub fn chunk(&self, chunk: usize) -> Result<Range<usize>> {
        let chunk_of = self.chunk_column()?;
        let chunks = self.chunk_count()?;
        if chunk >= chunks {
            return Err(Error::out_of_range("chunk", chunk, chunks));
        }
        let first_row = |chunk| {
            let mut rows = 0..self.len();
            while !rows.is_empty() {
                let middle = rows.start.midpoint(rows.end);
                rows = if chunk_of(middle)? < chunk {
                    middle + 1..rows.end
                } else {
                    rows.start..middle
                };
            }
            Ok(rows.start)
        };
        Ok(first_row(chunk)?..first_row(chunk + 1)?)
    }

    fn chunk_column(&self) -> Result<impl Fn(usize) -> Result<usize>> {
        match &self.0.rows {
            RowSource::Stored(_, Some(_)) if self.schema().frames.is_none() => {}
            RowSource::Stored(..) => return Err(self.absence_error("chunks", "`compile lattice`")),
            _ => {
                return Err(Error::request(
                    "the result of select or concat has no chunks. Use the chunks of the original \
                     split",
                ));
            }
        }
        let column = column_index(&self.schema().columns, CHUNK)?;
        let split = self.reopen_for(&Part::Offsets);
        Ok(move |row| Ok(split.resolve_row(row)?.1.int(column, row)? as u32 as usize))
    }

    fn absence_error(&self, what: &str, commands: &str) -> Error {
        let folder = self.schema().source.path().display();
        Error::request(format!("{folder} has no {what}. Only a dataset from {commands} has them"))
    }
}
