//! The source for class folders of images, audio or any other files that are not read as text. Each
//! file becomes a row with its bytes and its label.

use std::collections::BTreeSet;
use std::io::Read;

use shardc_reader::format::Checksum;
use shardc_reader::format::lattice::DATA;
use shardc_reader::format::manifest::{LABEL, Type};

use super::documents::StringColumn;
use super::labels::{LabelShape, Labeler};
use crate::columns::{ColumnBuffer, Values, mapped_column};
use crate::decode::{FileType, by_signature};
use crate::error::{Error, IoContext, Result};
use crate::formats::{Part, Segment, Stream};
use crate::input::{Digest, HashingReader, Input, InputSet, OnRead, RecordError, SkippedFiles};
use crate::options::{Config, Format, Tokenizer};
use crate::sources::strata::{ClassHashes, Strata};
use crate::sources::{
    Description, Emit, InputRanges, ParseContext, ParseJob, PartResult, RAW_BYTES_PER_VALUE,
    RowBatch, ScanStats, SegmentCounts, SetupContext, Source, SourceInputs, SourceSchema,
    until_failure,
};
use crate::storage::log::{LogPosition, LogWriter, to_bytes};
use crate::util::MAX_RECORD;
use crate::vocab::{Imported, Vocabulary};

/// Returns whether `inputs` are to be stored as bytes: `--format` says so, or they are images or audio.
pub(super) fn are_wanted(config: &Config, inputs: &[Input]) -> Result<bool> {
    if let Some(format) = config.input.format {
        return Ok(format == Format::Bytes);
    }
    let mut media = inputs.iter().filter(|input| input.origin.is_media());
    let is_most = 2 * media.clone().count() >= inputs.len();
    match (media.next().filter(|_| is_most), inputs.iter().find(|input| !input.origin.is_media())) {
        (Some(_), Some(other)) => {
            let media = inputs.iter().filter(|input| input.origin.is_media());
            let extensions = media.filter_map(|input| input.origin.name.rsplit('.').next());
            let flags = BTreeSet::from_iter(extensions).into_iter();
            let flags = Vec::from_iter(flags.map(|extension| format!("--include '*.{extension}'")));
            let flags = flags.join(" ");
            let message = format!(
                "this file is among images or audio, but its name is not that of either. Add \
                 {flags} to leave it out, or --format bytes to store every file"
            );
            Err(Error::input(&other.origin, message))
        }
        (media, _) => Ok(media.is_some()),
    }
}

pub(super) fn open(
    config: &Config,
    mut imported: Imported,
    input_set: &mut InputSet,
    setup: SetupContext,
) -> Result<Box<dyn Source>> {
    let has_text_options =
        config.text.tokenizer != Tokenizer::default() || !config.text.normalize.is_empty();
    if config.input.specifies_fields || has_text_options && imported.columns.is_empty() {
        return Err(Error::corpus(
            "these files are stored as bytes, with the names of their folders as classes. Remove the \
             options that name fields or tokenize text",
        ));
    }
    let is_columnar = vec![false; input_set.inputs.len()];
    let labeler = Labeler::new(config, &mut imported, input_set, &is_columnar, LabelShape::One)?;
    let mut source = WholeFiles { labeler, strata: Strata::default() };
    let inputs = SourceInputs { all: &input_set.inputs, input_reader: setup.input_reader, config };
    let read = |part: &Part, on_read: OnRead, hashes: &ClassHashes| {
        let input = &inputs.all[part.input];
        let add = |digest| {
            hashes.add([(holdout_hash(digest), class_of(input))].into_iter());
            (digest, SkippedFiles::default())
        };
        vec![Digest::of(input, on_read).map(add)]
    };
    source.strata = Strata::new(&source, inputs, &input_set.splits, setup, read)?;
    Ok(Box::new(source))
}

fn holdout_hash(digest: Digest) -> u64 {
    Checksum::of(&to_bytes(&digest)).0
}

fn class_of(input: &Input) -> &str {
    input.origin.class.as_deref().unwrap_or("")
}

struct WholeFiles {
    labeler: Labeler,
    strata: Strata,
}

/// Some files that have been read.
#[derive(Default)]
struct Block<'s> {
    bytes: Vec<u8>,
    /// Each file, with its range of `bytes`, its digest, and the reason if it is rejected.
    files: Vec<(&'s Input, std::ops::Range<usize>, Digest, Option<RecordError>)>,
}

impl<'s> Block<'s> {
    fn add(&mut self, input: &'s Input, on_read: OnRead) -> Result<Digest> {
        let start = self.bytes.len();
        let mut reader = HashingReader::new(input.open(input.full_range())?.read_through());
        let mut error = (input.size > MAX_RECORD as u64).then_some(RecordError::malformed(
            "the file is larger than the limit of 1 GiB",
            "Leave it out with --include",
        ));
        if error.is_none() {
            self.bytes.resize(start + input.size as usize, 0);
            reader
                .read_exact(&mut self.bytes[start..])
                .io_context("read", input.origin.display_name.as_ref())?;
        }
        if by_signature(&self.bytes[start..]) == Some(FileType::Unreadable(RecordError::LfsPointer))
        {
            self.bytes.truncate(start);
            error = Some(RecordError::LfsPointer);
        }
        let digest = reader.finish_range(input, &input.full_range())?;
        self.files.push((input, start..self.bytes.len(), digest, error));
        on_read(input.size).map(|()| digest)
    }
}

impl WholeFiles {
    fn to_batch(&self, mut block: Block, context: ParseContext) -> Result<RowBatch> {
        let bytes = block.bytes.len();
        let counts = Vec::from_iter(block.files.iter().map(|(input, range, digest, error)| {
            let stream = Stream::binary(input, "bytes");
            let segment =
                Segment { error: error.clone(), ..Segment::binary(&stream, true, range.clone()) };
            let destination = self.strata.destination(context.holdouts, holdout_hash(*digest));
            (SegmentCounts::new(&segment, 1), error.is_none().then_some(destination))
        }));
        let batch = RowBatch::per_destination(context, |destination, context| {
            let (mut data, mut lengths, mut classes) =
                (Vec::new(), Vec::new(), StringColumn::default());
            let mut segment_counts = Vec::new();
            for ((input, range, ..), (counts, goes_to)) in block.files.iter().zip(&counts) {
                let is_taken = *goes_to == Some(destination);
                segment_counts.push(counts.for_destination(destination, is_taken.into()));
                if is_taken {
                    classes.push(&[class_of(input)]);
                    lengths.push(range.len() as u32);
                    if !context.holdouts.is_empty() {
                        data.extend_from_slice(&block.bytes[range.clone()]);
                    }
                }
            }
            if context.holdouts.is_empty() {
                data = std::mem::take(&mut block.bytes);
            }
            let mut stats = ScanStats::default();
            let (labels, numbers) =
                self.labeler.to_buffers(&classes, context, &mut stats.text.labels)?;
            let (min_group_values, lines) =
                (data.len() / RAW_BYTES_PER_VALUE, vec![0; lengths.len()]);
            let data = ColumnBuffer { lengths, ..ColumnBuffer::from_values(Values::Bytes(data)) };
            let columns = [data, labels].into_iter().chain(numbers).collect();
            Ok(RowBatch {
                min_group_values,
                stats,
                ..RowBatch::new(columns, lines, segment_counts)
            })
        })?;
        Ok(RowBatch { bytes, ..batch })
    }
}

impl Source for WholeFiles {
    fn describe(&self) -> Description<'_> {
        Description {
            vocabs: vec![(LABEL, &self.labeler.vocab_source)],
            has_lines: true,
            reuse_key: format!("{:?}", (self.labeler.reuse_key(), self.strata.reuse_key())),
            ..Description::default()
        }
    }

    fn schema(&self, stats: &ScanStats) -> SourceSchema {
        let label = self.labeler.column(&stats.text.labels);
        let buffer_indices = vec![0, 1 + usize::from(self.labeler.are_numbers(&stats.text.labels))];
        let columns = [mapped_column(DATA, Type::Binary)].into_iter().chain(label).collect();
        SourceSchema { buffer_indices, ..SourceSchema::new(columns) }
    }

    fn ranges(&self, inputs: SourceInputs, index: usize) -> Result<InputRanges> {
        Ok(InputRanges::new(vec![inputs.all[index].full_range()]))
    }

    fn read<'s>(
        &'s self,
        inputs: SourceInputs<'s>,
        parts: &[Part],
        on_read: OnRead,
        emit: Emit<'s, '_>,
    ) -> Vec<PartResult> {
        let mut flush = |block: Block<'s>| {
            // `emit` fails only for an error that is already recorded.
            _ = emit(ParseJob::new(block.bytes.len(), move |context: ParseContext| {
                self.to_batch(block, context)
            }));
        };
        let mut block = Block::default();
        let results = until_failure(inputs, parts, |part| {
            let digest = block.add(&inputs.all[part.input], on_read)?;
            if block.bytes.len() >= inputs.block_bytes() {
                flush(std::mem::take(&mut block));
            }
            Ok((digest, SkippedFiles::default()))
        });
        if !block.files.is_empty() {
            flush(block);
        }
        results
    }

    fn broadcast(&self, log: &LogWriter) -> Result<Option<LogPosition>> {
        self.strata.broadcast(log)
    }

    fn finalize_tables<'s>(
        &'s self,
        tables: &mut Vec<(&'s str, Vocabulary)>,
        stats: &ScanStats,
        notes: &mut Vec<String>,
    ) -> Result<()> {
        self.labeler.finish(&tables[0].1, &stats.text.labels, notes)?;
        tables.pop_if(|_| self.labeler.are_numbers(&stats.text.labels));
        Ok(())
    }
}
