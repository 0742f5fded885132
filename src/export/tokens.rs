//! Writes the rows of a dataset as the token files of Megatron, nanoGPT or llm.c.
//!
//! The ids of a `.bin` file are the stream that the view `packed` cuts into windows.

use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use clap::ValueEnum;
use shardc_reader::format::manifest::{self, IDS, Template};
use shardc_reader::{Dataset, Ids, Part, Role, Shard, Value};

use crate::error::{Error, IoContext, Result};
use crate::formats::tokens::{IdType, llmc, megatron};
use crate::progress::{ProgressTracker, Stage};
use crate::storage::work::DatasetFile;
use crate::util::{join_truncated, pluralize};

const BUFFER_BYTES: usize = 2 << 20;

/// The token files of another trainer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
#[non_exhaustive]
pub enum TokenFormat {
    /// SPLIT.bin and SPLIT.idx, for Megatron, NeMo and GPT-NeoX
    Megatron,
    /// SPLIT.bin with bare 16-bit ids, for nanoGPT
    Nanogpt,
    /// SPLIT.bin with a header, for llm.c
    Llmc,
}

pub(crate) struct TokenJob<'a> {
    source: &'a Dataset,
    format: TokenFormat,
    id_type: IdType,
    /// The index of the column `ids`.
    column: usize,
    /// The ids that are written around each row.
    markers: Template,
    /// The number of ids in each split's file.
    id_counts: Vec<u64>,
}

impl<'a> TokenJob<'a> {
    /// Fails if `format` cannot hold what a model should learn from `source`.
    pub fn new(source: &'a Dataset, format: TokenFormat) -> Result<Self> {
        let manifest = source.manifest();
        manifest.verify_checksum(source.path())?;
        let column = ids_column(source)?;
        let vocab = source.vocab().ok();
        let markers = match vocab.and_then(|vocab| vocab.special(Role::End)) {
            Some(_) => source.splits()[0].packed_markers()?,
            // The index shows where the documents end, and such rows may have their markers.
            None if vocab.is_none() && format == TokenFormat::Megatron => Template::default(),
            None => {
                return Err(refusal(
                    source,
                    "it has no end token to put after each document. Compile it with a \
                     --tokenizer, or with --special end=TOKEN",
                ));
            }
        };
        let terms = vocab.map_or(usize::MAX, |vocab| vocab.len());
        let id_type = match format {
            TokenFormat::Megatron if terms >= megatron::SMALL_VOCAB => IdType::I32,
            TokenFormat::Llmc if terms > 1 << 16 => IdType::U32,
            _ => IdType::U16,
        };
        let mut job = Self { source, format, id_type, column, markers, id_counts: Vec::new() };
        for split in &manifest.splits {
            let stored =
                split.shards.iter().map(|file| job.stored_ids(file)).sum::<Result<u64>>()?;
            let ids = stored + split.counts.rows * job.markers.margin() as u64;
            if format == TokenFormat::Llmc && ids > i32::MAX as u64 {
                let cause = format!(
                    "{} has {ids} ids, but llm.c's header counts at most {}. Export parts of it \
                     that `shardc filter --rows` has stored",
                    split.name,
                    i32::MAX
                );
                return Err(refusal(source, &cause));
            }
            job.id_counts.push(ids);
        }
        Ok(job)
    }

    fn stored_ids(&self, file: &manifest::File) -> Result<u64> {
        let count =
            || Ok(self.source.shard(file, &Part::Footer)?.layout().count_values(self.column));
        Ok(file.ids.map_or_else(count, |ids| Ok::<_, Error>(Some(ids)))?.unwrap_or(0) as u64)
    }

    fn header(&self, split: &manifest::Split) -> megatron::Header {
        let rows = split.counts.rows;
        megatron::Header { id_type: self.id_type, sequences: rows, documents: rows }
    }

    /// Returns the name and the size of each file, in the order in which they are written.
    pub fn files(&self) -> Vec<(String, u64)> {
        let mut files = Vec::new();
        for (split, ids) in self.source.manifest().splits.iter().zip(&self.id_counts) {
            let header = if self.format == TokenFormat::Llmc { llmc::HEADER_BYTES } else { 0 };
            let bytes = header as u64 + ids * self.id_type.width() as u64;
            files.push((format!("{}.bin", split.name), bytes));
            if self.format == TokenFormat::Megatron {
                files.push((format!("{}.idx", split.name), self.header(split).file_size()));
            }
        }
        files
    }

    /// Returns a note about the values that batches have, and the files do not.
    pub fn note(&self) -> Option<String> {
        let columns = &self.source.manifest().columns;
        let is_offsets = |name: &String| columns.iter().any(|c| c.offsets.as_ref() == Some(name));
        let others = columns.iter().filter(|c| c.mapped && !c.is_ids() && !is_offsets(&c.name));
        let names = join_truncated(Vec::from_iter(others.map(|column| &column.name)));
        (!names.is_empty()).then(|| format!("a token file has only ids, and not: {names}"))
    }

    /// Writes all [files](Self::files) into `folder`. In a bucket, none appears before all are
    /// written, and an index appears after its ids.
    pub fn write(&self, folder: &Path, progress: &ProgressTracker) -> Result<()> {
        let files = self.files();
        progress.start(Stage::Encode, files.iter().map(|(_, bytes)| bytes).sum());
        let mut paths = files.iter().map(|(name, _)| folder.join(name));
        let mut written = Vec::new();
        for (split, &ids) in self.source.manifest().splits.iter().zip(&self.id_counts) {
            let mut create = || Output::create(paths.next().unwrap_or_default(), progress);
            let mut output = create()?;
            if self.format == TokenFormat::Llmc {
                output.write(&llmc::header(self.id_type, ids as i32))?;
            }
            self.write_ids(split, &mut output)?;
            written.push(output.into_file()?);
            if self.format == TokenFormat::Megatron {
                let mut output = create()?;
                self.write_index(split, &mut output)?;
                written.push(output.into_file()?);
            }
        }
        progress.check_cancelled()?;
        written.iter_mut().try_for_each(|(file, path)| file.finish().io_context("write", path))
    }

    /// Calls `visit` for each row of `split`, with its shard and its number in that shard.
    fn for_each_row(
        &self,
        split: &manifest::Split,
        part: &Part,
        mut visit: impl FnMut(&Shard, usize) -> Result<()>,
    ) -> Result<()> {
        for file in &split.shards {
            let shard = self.source.shard(file, part)?;
            let mut rows = 0..;
            for group in &shard.layout().row_groups {
                rows.by_ref().take(group.rows).try_for_each(|row| visit(&shard, row))?;
                shard.release_pages();
            }
        }
        Ok(())
    }

    fn write_ids(&self, split: &manifest::Split, output: &mut Output) -> Result<()> {
        let mut number = 0;
        let mut encoded = Vec::new();
        let [before, after] = [&self.markers.before, &self.markers.after].map(|ids| Ids::I32(ids));
        self.for_each_row(split, &Part::Whole, |shard, row| {
            let Value::Ids(ids) = shard.get(self.column, row)? else {
                unreachable!("the column is a list of int32");
            };
            for ids in [before, ids, after].into_iter().filter(|ids| !ids.is_empty()) {
                let bytes = self.encode(ids, &mut encoded);
                output.write(bytes.map_err(|id| self.misfit_error(id, &split.name, number))?)?;
            }
            number += 1;
            Ok(())
        })
    }

    /// Returns `ids` as the file stores them, perhaps in `buffer`, or else an id that does not fit.
    #[inline]
    fn encode<'b>(&self, ids: Ids<'b>, buffer: &'b mut Vec<u8>) -> Result<&'b [u8], i32> {
        let max = if self.id_type == IdType::U16 { u16::MAX.into() } else { i32::MAX as u32 };
        let misfits = |id: i32| id as u32 > max;
        if let Ids::I32(ids) = ids
            && ids.iter().fold(false, |found, &id| found | misfits(id))
        {
            return Err(ids.iter().copied().find(|&id| misfits(id)).unwrap_or(0));
        }
        buffer.clear();
        match (ids, self.id_type) {
            (Ids::U16(ids), IdType::U16) => return Ok(bytemuck::cast_slice(ids)),
            (_, IdType::U16) => ids.iter().for_each(|id| buffer.extend((id as u16).to_le_bytes())),
            (Ids::I32(ids), _) => return Ok(bytemuck::cast_slice(ids)),
            _ => ids.iter().for_each(|id| buffer.extend(id.to_le_bytes())),
        }
        Ok(buffer)
    }

    fn misfit_error(&self, id: i32, split: &str, row: u64) -> Error {
        let remedy = match id {
            ..0 => "a token file cannot hold a negative id. Remove that row with `shardc filter`"
                .into(),
            _ => format!(
                "nanoGPT's 16 bits hold only {}. Use --format llmc or --format megatron",
                pluralize(1 << 16, "id")
            ),
        };
        refusal(self.source, &format!("row {row} of {split} has the id {id}, but {remedy}"))
    }

    fn write_index(&self, split: &manifest::Split, output: &mut Output) -> Result<()> {
        let margin = self.markers.margin();
        let length = |shard: &Shard, row| shard.value_len(self.column, row).map(|ids| ids + margin);
        output.write(&self.header(split).to_bytes())?;
        self.for_each_row(split, &Part::Offsets, |shard, row| {
            output.write(&(length(shard, row)? as i32).to_le_bytes())
        })?;
        let mut offset = 0;
        self.for_each_row(split, &Part::Offsets, |shard, row| {
            let start = offset;
            offset += (length(shard, row)? * self.id_type.width()) as u64;
            output.write(&start.to_le_bytes())
        })?;
        (0..=split.counts.rows).try_for_each(|first| output.write(&first.to_le_bytes()))
    }
}

fn refusal(source: &Dataset, cause: &str) -> Error {
    Error::input(source.path().display(), format!("cannot export token files: {cause}"))
}

/// Returns the index of the column `ids`. Fails if those ids alone are not the documents to train on.
fn ids_column(source: &Dataset) -> Result<usize> {
    let columns = source.described_columns()?;
    let second = columns.iter().find(|c| c.is_loss || c.takes_markers && !c.is_ids());
    let cause = match (columns.iter().position(|c| c.mapped && c.is_ids()), second) {
        _ if source.manifest().holds_examples() => {
            "its rows are the examples of a view. Export the dataset that it was made from, or \
             restore that from a view `rows` with `compile table`"
                .into()
        }
        (None, _) => format!("it has no column {IDS} with lists of integers"),
        (Some(ids), _) if columns[ids].markers.padding => {
            "its rows are padded, and a model would learn the padding. Tokenize the texts again \
             without padding"
                .into()
        }
        (_, Some(column)) => format!(
            "they would lack the column {:?}, which says what a model is trained on. To train on \
             all of {IDS} and nothing else, first run `shardc compile table {} --columns {IDS} -o \
             OUT`",
            column.name,
            source.path().display()
        ),
        (Some(ids), None) => return Ok(ids),
    };
    Err(refusal(source, &cause))
}

/// A buffered file that reports its progress.
struct Output<'a> {
    file: BufWriter<DatasetFile>,
    path: PathBuf,
    unreported: usize,
    progress: &'a ProgressTracker<'a>,
}

impl<'a> Output<'a> {
    fn create(path: PathBuf, progress: &'a ProgressTracker<'a>) -> Result<Self> {
        let file = DatasetFile::create(&path).io_context("write", &path)?;
        let file = BufWriter::with_capacity(BUFFER_BYTES, file);
        Ok(Self { file, path, unreported: 0, progress })
    }

    #[inline]
    fn write(&mut self, bytes: &[u8]) -> Result<()> {
        self.file.write_all(bytes).io_context("write", &self.path)?;
        self.unreported += bytes.len();
        if self.unreported < BUFFER_BYTES {
            return Ok(());
        }
        self.progress.advance(std::mem::take(&mut self.unreported) as u64)
    }

    /// Returns the file, which is not finished yet, and its path.
    fn into_file(self) -> Result<(DatasetFile, PathBuf)> {
        let file = self.file.into_inner().map_err(io::Error::from);
        Ok((file.io_context("write", &self.path)?, self.path))
    }
}
