//! The source for the token files of Megatron, nanoGPT and llm.c. Each document becomes a row,
//! without the markers that views add.

mod blocks;
mod file;
mod markers;

use std::ops::Range;

use rayon::prelude::*;
use shardc_reader::format::Checksum;
use shardc_reader::format::manifest::{IDS, Type, VOCAB};

use super::holdout::destination_of_ids;
use crate::columns::{ColumnBuffer, mapped_column};
use crate::error::{Error, Result};
use crate::formats::tokens::IdType;
use crate::formats::{Part, Segment, Stream};
use crate::input::{Input, InputSet, OnRead, RecordError, SkippedFiles};
use crate::options::Config;
use crate::sources::fields::Fields;
use crate::sources::{
    Description, Emit, InputRanges, ParseContext, ParseJob, PartResult, RowBatch, ScanStats,
    SegmentCounts, SetupContext, Source, SourceInputs, SourceSchema, until_failure,
};
use crate::storage::log::{LogPosition, LogWriter};
use crate::util::Pool;
use crate::vocab::Imported;
use blocks::{Block, BlockReader};
use file::{Layout, TokenFile};
use markers::Markers;

const RANGE_BYTES: u64 = 4 << 20;

pub(super) struct TokenSource {
    /// The layout of each input.
    files: Vec<TokenFile>,
    fields: Fields,
    markers: Markers,
    range_bytes: u64,
    buffers: Pool<Vec<u8>>,
}

impl TokenSource {
    pub fn new(
        config: &Config,
        imported: Imported,
        input_set: &InputSet,
        setup: SetupContext,
    ) -> Result<Self> {
        if config.input.columns.is_some() {
            return Err(Error::usage("a token file has only the column ids. Remove --columns"));
        }
        let range_bytes = RANGE_BYTES.min(config.shard_size).next_multiple_of(8);
        let open = |input| TokenFile::open(input, config.input.format, range_bytes, setup);
        let files: Vec<TokenFile> = match setup.broadcast {
            Some(files) => files.load()?,
            None => {
                let files: Vec<_> = input_set.inputs.par_iter().map(open).collect();
                files.into_iter().collect::<Result<_>>()?
            }
        };
        let vocab = imported.tables.get(VOCAB);
        let markers = vocab.map(Markers::of).unwrap_or_default();
        for (input, file) in input_set.inputs.iter().zip(&files) {
            check_markers(input, file, &markers)?;
        }
        let words = vocab.map_or(0, |words| words.len());
        let fields = Fields::new(vec![mapped_column(IDS, Type::Int32List)], imported, words)?;
        Ok(Self { files, fields, markers, range_bytes, buffers: Pool::default() })
    }

    fn read_part<'s>(
        &'s self,
        inputs: SourceInputs<'s>,
        part: &Part,
        on_read: OnRead,
        emit: Emit<'s, '_>,
    ) -> PartResult {
        let input = &inputs.all[part.input];
        let file = &self.files[part.input];
        let block_bytes = inputs.block_bytes().next_multiple_of(8);
        let reader = BlockReader {
            input,
            file,
            markers: &self.markers,
            buffers: &self.buffers,
            block_bytes,
        };
        let number = (part.range.start / self.range_bytes) as usize;
        let (blocks, digest) = reader.read((number, &part.range), on_read)?;
        let stream = Stream::binary(input, file.layout.name());
        for (at, block) in blocks.into_iter().enumerate() {
            let is_first = at == 0 && block.offset == file.layout.header_bytes();
            let segment = Segment::binary(&stream, is_first, 0..block.bytes().len());
            let parse =
                move |context: ParseContext| self.parse(input, file, block, segment, context);
            // If `emit` fails, it has recorded the real cause.
            emit(ParseJob::new(block_bytes, parse))
                .map_err(|_| Error::input(&input.origin, "an earlier document failed"))?;
        }
        Ok((digest, SkippedFiles::default()))
    }

    fn parse(
        &self,
        input: &Input,
        file: &TokenFile,
        mut block: Block,
        segment: Segment,
        context: ParseContext,
    ) -> Result<RowBatch> {
        let mut ids = file.id_type.decode(block.bytes());
        let lengths = block.lengths.take().unwrap_or_else(|| self.markers.split(&ids));
        let field = &self.fields.all[0];
        let max_id = field.max_i32().min(i32::MAX - 1) as u32;
        let is_invalid = |&id: &i32| id as u32 > max_id;
        let has_invalid = ids.iter().fold(false, |found, id| found | is_invalid(id));
        let mut counts = SegmentCounts::new(&segment, lengths.len());
        let mut rows: Vec<Range<usize>> = Vec::with_capacity(lengths.len());
        let mut end = 0;
        for (number, length) in (0..).zip(lengths) {
            let start = end;
            end += length as usize;
            let document = &ids[start..end];
            let [from, to] =
                [start, end].map(|at| block.offset + (at * file.id_type.width()) as u64);
            let invalid = has_invalid.then(|| document.iter().find(|id| is_invalid(id))).flatten();
            let is_cut = matches!(file.layout, Layout::Nanogpt)
                && to == input.size
                && document.last() != self.markers.end.as_ref();
            let range_error = |&id: &i32| match id {
                ..0 | i32::MAX => RecordError::malformed(
                    format!("it has an id that is not between 0 and {}", i32::MAX - 1),
                    "Check the program that wrote the file",
                ),
                _ => field.range_error(id),
            };
            if let Some(error) = invalid.map(range_error).or(is_cut.then(cut_error)) {
                let location = format!("the document at byte {from}");
                counts.rejected.push((number, error.with_location(location)));
            } else if self.is_no_document(input, file, document, from)? {
                counts.skipped += 1;
            } else {
                let content = self.markers.content(document);
                rows.push(start + content.start..start + content.end);
            }
        }
        counts.rows = rows.len() as u32;
        let bytes = block.bytes().len();
        if context.holdouts.is_empty() {
            let column = move_together(&mut ids, &rows);
            return Ok(RowBatch { bytes, ..RowBatch::new(vec![column], Vec::new(), vec![counts]) });
        }
        let destination =
            |row: &Range<usize>| destination_of_ids(context.holdouts, &ids[row.clone()]);
        let destinations = Vec::from_iter(rows.iter().map(destination));
        let batch = RowBatch::per_destination(context, |wanted, _| {
            let own = rows.iter().zip(&destinations).filter(|&(_, &other)| other == wanted);
            let own = Vec::from_iter(own.map(|(row, _)| row.clone()));
            let counts = counts.for_destination(wanted, own.len());
            Ok(RowBatch::new(vec![move_together(&mut ids.clone(), &own)], Vec::new(), vec![counts]))
        })?;
        Ok(RowBatch { bytes, ..batch })
    }

    /// Returns whether the `ids` at `offset` must not become a row, which views would give markers.
    fn is_no_document(
        &self,
        input: &Input,
        file: &TokenFile,
        ids: &[i32],
        offset: u64,
    ) -> Result<bool> {
        let Some(end) = self.markers.end else { return Ok(false) };
        if matches!(file.layout, Layout::Llmc)
            && offset == file.layout.header_bytes()
            && ids == [end]
        {
            // llm.c's own scripts put the end marker before each document, and none after the last.
            let last = input.read_range(input.size - file.id_type.width() as u64..input.size)?;
            return Ok(file.id_type.decode(&last) != [end]);
        }
        // Megatron's script stores an empty text without an end marker.
        Ok(ids.is_empty())
    }
}

/// Takes the `rows` of `ids`, which are in order, as a column.
fn move_together(ids: &mut Vec<i32>, rows: &[Range<usize>]) -> ColumnBuffer {
    let mut end = 0;
    for row in rows {
        ids.copy_within(row.clone(), end);
        end += row.len();
    }
    ids.truncate(end);
    ColumnBuffer::lists(std::mem::take(ids), rows.iter().map(|row| row.len() as u32).collect())
}

fn cut_error() -> RecordError {
    RecordError::malformed(
        "it is the last one and has no end token, so the file may be cut short",
        "Check that --tokenizer made its ids and, if the file is whole, append the end token's id",
    )
}

/// Fails if the documents of a file without an index cannot be told apart by `markers`.
fn check_markers(input: &Input, file: &TokenFile, markers: &Markers) -> Result<()> {
    let message = match markers.end {
        _ if matches!(file.layout, Layout::Megatron(_)) => return Ok(()),
        None => {
            "only the end token divides this file into documents. Name the --tokenizer that made \
             its ids and, if that has no end token, add --special end=TOKEN"
        }
        Some(end) if file.id_type == IdType::U16 && end > u16::MAX.into() => {
            "this file has 16-bit ids, which cannot hold the vocabulary's end token. Name the \
             --tokenizer that made its ids"
        }
        Some(end) if markers.before.contains(&end) => {
            "the tokenizer starts a text with its end token, so the documents of this file cannot \
             be told apart. Use Megatron's format, which has an index"
        }
        Some(_) => return Ok(()),
    };
    Err(Error::input(&input.origin, message))
}

impl Source for TokenSource {
    fn describe(&self) -> Description<'_> {
        let description = self.fields.describe();
        let indexes = self.files.iter().filter_map(|file| match &file.layout {
            Layout::Megatron(index) => Some(index.digest.crc),
            _ => None,
        });
        let hashes = Vec::from_iter(indexes.chain([description.data_hash]));
        Description {
            final_ids: description.vocabs.first().and_then(|(_, vocab)| vocab.final_terms()),
            data_hash: Checksum::of(bytemuck::cast_slice(&hashes)).0,
            ..description
        }
    }

    fn schema(&self, _: &ScanStats) -> SourceSchema {
        SourceSchema::new(self.fields.columns())
    }

    fn ranges(&self, inputs: SourceInputs, index: usize) -> Result<InputRanges> {
        let size = inputs.all[index].size;
        let starts = (0..size.max(1)).step_by(self.range_bytes as usize);
        Ok(InputRanges::new(
            starts.map(|start| start..size.min(start + self.range_bytes)).collect(),
        ))
    }

    fn read<'s>(
        &'s self,
        inputs: SourceInputs<'s>,
        parts: &[Part],
        on_read: OnRead,
        emit: Emit<'s, '_>,
    ) -> Vec<PartResult> {
        until_failure(inputs, parts, |part| self.read_part(inputs, part, on_read, emit))
    }

    fn broadcast(&self, log: &LogWriter) -> Result<Option<LogPosition>> {
        log.append(&self.files).map(Some)
    }
}
