//! The source for lattices and other keyed records, from CNTK's TOCs or Kaldi's scp and ark files.
//!
//! Ids, chunks and the key index each depend on all earlier records, so a [`Catalog`] of the
//! records is built first. The records' bytes are not spilled: they are copied from their archives
//! to the shards.

mod columns;

use std::hash::Hasher;
use std::ops::Range;

use serde::{Deserialize, Serialize};
use shardc_reader::format::lattice::Probe;
use shardc_reader::format::lattice::{ARCHIVE, SIZE};
use shardc_reader::format::manifest::Type;

use super::keyed::{self, ArchiveReader, Catalog, Duplicates, Entries, Record};
use super::stats::ScanStats;
use super::{
    Emit, ExtraTable, ParseContext, ParseJob, RowBatch, SegmentCounts, SetupContext, Source,
    SourceInputs, until_failure,
};
use crate::columns::{ColumnBuffer, GROUP_VALUES, mapped_column};
use crate::error::Result;
use crate::formats::{Part, Segment, Stream};
use crate::input::{Convention, Digest, InputSet, OnRead, SkippedFiles};
use crate::options::{Config, KindOptions, OptionGroup};
use crate::revision::fingerprint_of;
use crate::sources::{Description, IndexedSource, InputRanges, KindSpec, PartResult, SourceSchema};
use crate::sources::{KindHelp, RAW_BYTES_PER_VALUE};
use crate::storage::log::{LogPosition, LogWriter};
use crate::util::Pool;

pub(super) const KIND: KindSpec = KindSpec {
    options: KindOptions {
        name: "lattice",
        groups: &[OptionGroup::Encoding, OptionGroup::Archives, OptionGroup::Lattice],
    },
    help: KindHelp {
        about: "Compile Kaldi or CNTK archives into records with keys",
        inputs: "An input is a Kaldi scp or ark, a CNTK TOC, or a list of such files. Kaldi's \
                 prefixes, such as scp: and ark,t:, are accepted.",
        common_options: &["splits", "keys", "root", "index_only"],
        option_overrides: &[],
        examples: &[
            "shardc compile lattice scp:lat.scp -o out",
            "shardc compile lattice 'exp/decode/lat.*.gz' -o out",
            "shardc compile lattice lattices.list -o out --keys hash",
            "shardc compile lattice feats.scp -o out --root /mnt/old-disk --index-only",
        ],
    },
    convention: Convention::Lattices,
    add_inputs: Some(keyed::add_listed_files),
    open: |config, _, input_set, setup| {
        Ok(Box::new(match setup.broadcast {
            Some(index) => index.load()?,
            None => Lattices::new(config, input_set, setup)?,
        }))
    },
};

/// The bytes that a row takes in a shard, apart from its key and its record.
const ROW_OVERHEAD_BYTES: usize = 64;

#[derive(Serialize, Deserialize)]
pub(super) struct Lattices {
    catalog: Catalog,
    /// The range of input indices of each split.
    splits: Vec<Range<usize>>,
    /// The index of each input's first row within its split.
    first_rows: Vec<usize>,
    archive_names: Vec<String>,
    /// The path from the dataset to the archives' folder, if the records stay in their archives
    /// (`--index-only`).
    archive_folder: Option<String>,
    /// The result of [`hash_catalog`].
    data_hash: u64,
    /// A hash of all inputs' digests, because each input's ids depend on those before it.
    reuse_key: String,
    #[serde(skip)]
    readers: Pool<ArchiveReader>,
}

impl Lattices {
    pub fn new(config: &Config, input_set: &mut InputSet, setup: SetupContext) -> Result<Self> {
        let catalog = Catalog::new(config, input_set, setup, Duplicates::Rejected)?;
        let first_input = |split| input_set.inputs.partition_point(|input| input.split < split);
        let splits: Vec<_> =
            (0..input_set.splits.len()).map(|i| first_input(i)..first_input(i + 1)).collect();
        let first_rows = splits.iter().flat_map(|inputs| {
            let rows = catalog.entries[inputs.clone()].iter().map(|entries| entries.records.len());
            rows.scan(0, |next, rows| Some(std::mem::replace(next, *next + rows)))
        });
        // Track the archives: their names and relative path depend on where links point.
        let stored = catalog.archives.all.iter().filter(|archive| !archive.is_copy());
        stored.for_each(|archive| _ = setup.tracker.track(&archive.path));
        let relative_folder = || catalog.archives.relative_folder(setup.output);
        let digests = Vec::from_iter(catalog.entries.iter().map(|entries| entries.digest));
        let archive_names = catalog.archives.names();
        let archive_folder = config.lattice.index_only.then(relative_folder).transpose()?;
        Ok(Self {
            data_hash: hash_catalog(&catalog, archive_folder.as_deref(), &archive_names),
            reuse_key: fingerprint_of(&serde_json::json!(digests)),
            first_rows: first_rows.collect(),
            archive_names,
            archive_folder,
            readers: Pool::default(),
            splits,
            catalog,
        })
    }

    /// Returns the bytes that a record's row takes in a shard.
    fn stored_bytes(&self, record: &Record, keys: &str) -> usize {
        let record_bytes = if self.archive_folder.is_some() { 0 } else { record.size as usize };
        record_bytes + record.key(keys).len() + ROW_OVERHEAD_BYTES
    }

    fn archive_table(&self) -> ExtraTable<'_> {
        let archives = &self.catalog.archives.all;
        let names = &self.archive_names;
        let mut counts = vec![0; archives.len()];
        let records = self.catalog.entries.iter().flat_map(|entries| &entries.records);
        records.for_each(|record| counts[record.archive as usize] += 1);
        let columns = [
            ("id", Type::Int32),
            ("term", Type::String),
            ("count", Type::Int64),
            (SIZE, Type::Int64),
        ];
        let groups = (0..names.len()).step_by(GROUP_VALUES).map(move |first| {
            let ids = first..names.len().min(first + GROUP_VALUES);
            let buffers = vec![
                ColumnBuffer::int32(ids.clone().map(|id| id as i32)),
                ColumnBuffer::strings(&names[ids.clone()]),
                ColumnBuffer::int64(ids.clone().map(|id| counts[id])),
                ColumnBuffer::int64(ids.clone().map(|id| archives[id].size as i64)),
            ];
            (ids.len(), buffers)
        });
        let columns = columns.map(|(name, ty)| mapped_column(name, ty)).into();
        ExtraTable { name: ARCHIVE, columns, groups: Box::new(groups) }
    }

    fn key_table(&self) -> ExtraTable<'_> {
        keyed::key_table(self.splits.iter().map(|inputs| {
            let entries = self.catalog.entries[inputs.clone()].iter();
            entries.flat_map(|e| e.records.iter().map(|record| Probe::new(record.key(&e.keys))))
        }))
    }
}

impl Source for Lattices {
    fn describe(&self) -> Description<'_> {
        Description {
            data_hash: self.data_hash,
            reuse_key: self.reuse_key.clone(),
            archive_folder: self.archive_folder.as_deref(),
            index: Some(self),
            ..Description::default()
        }
    }

    fn schema(&self, _: &ScanStats) -> SourceSchema {
        SourceSchema::new(columns::schema(self.archive_folder.is_some()))
    }

    fn ranges(&self, _: SourceInputs, number: usize) -> Result<InputRanges> {
        let Entries { records, keys, .. } = &self.catalog.entries[number];
        let whole = 0..records.iter().map(|record| self.stored_bytes(record, keys) as u64).sum();
        Ok(InputRanges::new(vec![whole]))
    }

    fn read<'s>(
        &'s self,
        inputs: SourceInputs<'s>,
        parts: &[Part],
        on_read: OnRead,
        emit: Emit<'s, '_>,
    ) -> Vec<PartResult> {
        until_failure(inputs, parts, |part| {
            let Entries { format, records, keys, errors, digest, .. } =
                &self.catalog.entries[part.input];
            let stream = Stream::binary(&inputs.all[part.input], format.name());
            let mut segment = Segment::binary(&stream, true, 0..1);
            let mut rejected = Vec::from_iter(errors.iter().map(|(line, f)| (line - 1, f.clone())));
            let mut sizes = records.iter().map(|record| self.stored_bytes(record, keys)).peekable();
            while sizes.peek().is_some() || !rejected.is_empty() {
                let mut segment_count = SegmentCounts::new(&segment, 0);
                let mut bytes = 0;
                while let Some(size) = sizes.next_if(|_| bytes < inputs.block_bytes()) {
                    (segment_count.rows, bytes) = (segment_count.rows + 1, bytes + size);
                }
                segment_count.rejected = std::mem::take(&mut rejected);
                segment.starts_stream = false;
                let batch = RowBatch::new(Vec::new(), Vec::new(), vec![segment_count]);
                let batch =
                    RowBatch { bytes, min_group_values: bytes / RAW_BYTES_PER_VALUE, ..batch };
                // `emit` fails only for an error that is already recorded.
                _ = emit(ParseJob::new(0, move |_: ParseContext| Ok(batch)));
            }
            on_read(part.range.end)?;
            Ok((*digest, SkippedFiles::default()))
        })
    }

    fn broadcast(&self, log: &LogWriter) -> Result<Option<LogPosition>> {
        log.append(self).map(Some)
    }

    fn finalize_columns(
        &self,
        split: usize,
        rows: Range<usize>,
        _: &ScanStats,
        buffers: &mut [ColumnBuffer],
    ) -> Result<()> {
        let inputs = self.splits[split].clone();
        let inputs_before =
            self.first_rows[inputs.clone()].partition_point(|&first| first <= rows.start);
        let inputs = (inputs.start + inputs_before - 1..inputs.end).map(|input| {
            let entries = &self.catalog.entries[input];
            let first = self.first_rows[input];
            let [start, end] = [rows.start, rows.end].map(|row| row.saturating_sub(first));
            let count = entries.records.len();
            (first < rows.end)
                .then(|| (&entries.keys[..], &entries.records[start.min(count)..end.min(count)]))
        });
        let runs = Vec::from_iter(inputs.map_while(|run| run));
        let archives = self.archive_folder.is_none().then_some(&self.catalog.archives.all[..]);
        self.readers.with(|reader| columns::fill(&runs, archives, reader, buffers))
    }
}

impl IndexedSource for Lattices {
    fn digest(&self, index: usize) -> Digest {
        self.catalog.entries[index].digest
    }

    fn extra_tables(&self) -> Vec<ExtraTable<'_>> {
        vec![self.archive_table(), self.key_table()]
    }
}

/// Hashes the archives' paths and sizes, and every record's checksum or error.
fn hash_catalog(catalog: &Catalog, archive_folder: Option<&str>, archive_names: &[String]) -> u64 {
    let mut hasher = twox_hash::XxHash3_64::new();
    let sizes = Vec::from_iter(catalog.archives.all.iter().map(|archive| archive.size));
    let archives = serde_json::json!([archive_folder, archive_names, sizes]);
    hasher.write(archives.to_string().as_bytes());
    for Entries { records, errors, .. } in &catalog.entries {
        for &Record { archive, size, checksum, .. } in records {
            hasher.write(bytemuck::bytes_of(&[archive.into(), size.into(), checksum]));
        }
        errors.iter().for_each(|(line, f)| hasher.write(format!("{line} {f}").as_bytes()));
    }
    hasher.finish()
}
