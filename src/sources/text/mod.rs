//! The source for documents, with or without labels: lines, paragraphs or files of plain text, and
//! the records of JSON, CSV, TSV and Parquet. Each document becomes a list of ids.

mod documents;
mod encoder;
mod kept;
mod kinds;
mod labels;
mod readers;
mod rules;
mod special_tokens;
mod stats;
mod value;

use std::io;
use std::ops::Range;
use std::sync::Mutex;

use shardc_reader::format::manifest::{IDS, LABEL, Type, VOCAB};

use super::text_input::TextInput;
use super::{
    BYTES_PER_VALUE, Emit, ParseContext, ParseJob, RowBatch, Source, SourceInputs, bytes_of,
    holdout, until_failure,
};
use crate::columns::{ColumnBuffer, coded_column};
use crate::error::Result;
use crate::formats::{Block, ColumnarFile, Framing, Part};
use crate::input::{InputSet, OnRead};
use crate::options::{Config, Rows};
use crate::sources::{Description, InputRanges, PartResult, ScanStats, SetupContext, SourceSchema};
use crate::util::lock;
use crate::vocab::{Imported, Vocabulary};
use documents::Documents;
use encoder::TextEncoder;
use kept::KeptField;
use labels::Labeler;
use rules::RecordRules;
use special_tokens::SpecialTokenDetector;

pub(super) use kinds::{LABELS, TEXT};
pub(crate) use stats::TextStats;

pub(super) struct TextSource {
    text_input: TextInput,
    /// For each input, whether it is Parquet or Arrow.
    is_columnar: Vec<bool>,
    rules: RecordRules,
    encoder: TextEncoder,
}

/// A function that turns a block's documents into a batch, as [`TextSource::to_batch`] does.
trait ToBatch:
    Fn(Option<&str>, &mut Documents, ParseContext) -> Result<RowBatch> + Copy + Send
{
}

impl<F: Fn(Option<&str>, &mut Documents, ParseContext) -> Result<RowBatch> + Copy + Send> ToBatch
    for F
{
}

impl TextSource {
    fn open(
        has_labels: bool,
        config: &Config,
        mut imported: Imported,
        input_set: &mut InputSet,
        setup: SetupContext,
    ) -> Result<Box<dyn Source>> {
        let input_reader = setup.input_reader;
        let is_columnar = input_set.inputs.iter().map(|input| input_reader.is_columnar(input));
        let is_columnar = is_columnar.collect::<Result<Vec<_>>>()?;
        let labeler =
            has_labels.then(|| Labeler::new(config, &mut imported, input_set, &is_columnar));
        let kept = KeptField::from_config(&config.input, &input_set.inputs, &is_columnar)?;
        Ok(Box::new(Self {
            text_input: TextInput::new(match config.text.rows {
                Rows::Line => Framing::LineEnd,
                Rows::Paragraph => Framing::BlankLine,
                Rows::File => Framing::FileEnd,
            }),
            is_columnar,
            rules: RecordRules::new(config, labeler.transpose()?, kept),
            encoder: TextEncoder::new(config, imported.tables.remove(VOCAB))?,
        }))
    }

    /// Reads like [`Source::read`], but calls `to_batch` with the documents of each block. Its
    /// first argument is their text, if that stayed in the block's buffer.
    fn read_documents<'s>(
        &'s self,
        inputs: SourceInputs<'s>,
        parts: &[Part],
        on_read: OnRead,
        emit: Emit<'s, '_>,
        to_batch: impl ToBatch + 's,
    ) -> Vec<PartResult> {
        let parse = move |block: &mut Block, parse_context: ParseContext| {
            let mut documents = self.rules.new_documents();
            let in_place = readers::read(&self.rules, block, &mut documents);
            let batch = to_batch(in_place, &mut documents, parse_context);
            self.rules.recycle(documents);
            batch
        };
        let mut results = Vec::new();
        for run in parts.chunk_by(|a, b| self.is_columnar[a.input] == self.is_columnar[b.input]) {
            results.extend(if self.is_columnar[run[0].input] {
                until_failure(run, |part| self.read_columnar(inputs, part, on_read, emit, to_batch))
            } else {
                self.text_input.read(inputs, run, on_read, emit, parse)
            });
            if results.last().is_some_and(Result::is_err) {
                break;
            }
        }
        results
    }

    /// Encodes a block's documents, and distributes them among the holdout splits. `in_place` is
    /// their text, if that stayed in the block's buffer.
    fn to_batch(
        &self,
        in_place: Option<&str>,
        all: &mut Documents,
        parse_context: ParseContext,
    ) -> Result<RowBatch> {
        if parse_context.holdouts.is_empty() {
            return self.encode_documents(in_place, all, parse_context);
        }
        let text = in_place.unwrap_or(&all.text);
        let steps = self.encoder.normalizers();
        let destinations =
            all.texts(text).map(|text| holdout::destination(parse_context.holdouts, steps, text));
        let destinations: Vec<_> = destinations.collect();
        let mut batch = RowBatch::per_destination(parse_context, |destination, parse_context| {
            self.encode_documents(
                None,
                &mut all.select(text, destination, &destinations),
                parse_context,
            )
        })?;
        batch.stats.text.merge(std::mem::take(&mut all.stats));
        Ok(batch)
    }

    /// Encodes documents that all go to one split.
    fn encode_documents(
        &self,
        in_place: Option<&str>,
        documents: &mut Documents,
        parse_context: ParseContext,
    ) -> Result<RowBatch> {
        let Documents { text, rows, stats, .. } = documents;
        let (ids, failure) =
            self.encoder.encode(in_place.unwrap_or(text), rows, parse_context, stats)?;
        let dropped = stats.dropped_chars;
        if let Some((row, error)) = failure {
            documents.fail_row(row, error);
        }
        let mut columns = vec![ids];
        let mut numbers = None;
        if let Some(classes) = &self.rules.labeler {
            let labels;
            (labels, numbers) = classes.to_buffers(
                &documents.classes,
                parse_context,
                &mut documents.stats.labels,
            )?;
            columns.push(labels);
        }
        for kept in &self.rules.kept {
            columns.push(kept.take_buffer(documents)?);
        }
        columns.extend(numbers);
        let Documents { lines, segment_counts, bytes, stats, .. } = documents;
        let stats = ScanStats { text: std::mem::take(stats), ..Default::default() };
        let min_group_values = bytes_of(&columns[1..]) / BYTES_PER_VALUE;
        let batch = RowBatch::new(columns, lines.clone(), std::mem::take(segment_counts));
        Ok(RowBatch { bytes: *bytes, min_group_values, dropped, stats, ..batch })
    }

    fn read_columnar<'s>(
        &'s self,
        inputs: SourceInputs<'s>,
        part: &Part,
        on_read: OnRead,
        emit: Emit<'s, '_>,
        to_batch: impl ToBatch + 's,
    ) -> PartResult {
        let file = ColumnarFile::open(&inputs.all[part.input])?;
        let columns = readers::ColumnarReader::new(&self.rules, &file)?;
        let wanted = columns.projection.clone();
        file.emit_slices(
            &part.range,
            &wanted,
            inputs.block_bytes(),
            on_read,
            emit,
            move |slice, parse_context| {
                let mut documents = self.rules.new_documents();
                columns.read(&self.rules, slice, &mut documents)?;
                let batch = to_batch(None, &mut documents, parse_context);
                self.rules.recycle(documents);
                batch
            },
        )
    }
}

impl Source for TextSource {
    fn describe(&self) -> Description<'_> {
        let labeler = self.rules.labeler.as_ref();
        let labels = labeler.map(|labeler| (LABEL, &labeler.vocab_source));
        Description {
            vocabs: [(VOCAB, &self.encoder.vocab_source)].into_iter().chain(labels).collect(),
            final_ids: self.encoder.vocab_source.final_terms(),
            has_lines: true,
            reuse_key: format!("{:?}", (&self.rules.kept, labeler.map(Labeler::reuse_key))),
            ..Description::default()
        }
    }

    fn schema(&self, ScanStats { text: stats, .. }: &ScanStats) -> SourceSchema {
        let RecordRules { labeler, kept, .. } = &self.rules;
        let mut columns = vec![coded_column(IDS, Type::Int32List, VOCAB)];
        columns.extend(labeler.iter().map(|labeler| labeler.column(&stats.labels)));
        columns.extend(kept.iter().map(|kept| kept.column(stats)));
        let mut schema = SourceSchema::new(columns);
        schema.passthrough = kept.iter().map(|kept| kept.passthrough(stats)).collect();
        if labeler.as_ref().is_some_and(|labeler| labeler.are_numbers(&stats.labels)) {
            // A batch has the labels as class ids in buffer 1, and as numbers in an extra buffer.
            schema.buffer_indices[1] = schema.columns.len();
        }
        schema
    }

    fn ranges(&self, inputs: SourceInputs, index: usize) -> Result<InputRanges> {
        if self.is_columnar[index] {
            return Ok(InputRanges::new(ColumnarFile::open(&inputs.all[index])?.ranges()));
        }
        self.text_input.ranges(inputs, index)
    }

    fn read<'s>(
        &'s self,
        inputs: SourceInputs<'s>,
        parts: &[Part],
        on_read: OnRead,
        emit: Emit<'s, '_>,
    ) -> Vec<PartResult> {
        let to_batch = |text: Option<&str>, all: &mut Documents, parse_context: ParseContext| {
            self.to_batch(text, all, parse_context)
        };
        self.read_documents(inputs, parts, on_read, emit, to_batch)
    }

    fn prepare(&self) {
        self.encoder.prepare();
    }

    /// Fails if most of the first records spell a special token of the tokenizer, unless
    /// `--parse-specials` says what to do with them.
    fn check_first_records(&self, inputs: SourceInputs, parts: &[&Part]) -> Result<()> {
        let Some(specials) = SpecialTokenDetector::new(self.encoder.undecided_specials()) else {
            return Ok(());
        };
        let specials = &Mutex::new(specials);
        let look = move |in_place: Option<&str>, documents: &mut Documents, _: ParseContext| {
            lock(specials).add(documents.texts(in_place.unwrap_or(&documents.text)));
            Ok(RowBatch::new(Vec::new(), Vec::new(), Vec::new()))
        };
        let mut emit = |job: ParseJob| {
            _ = (job.parse)(ParseContext { counters: &[], counted: false, holdouts: &[] });
            if lock(specials).is_decided() {
                Err(io::Error::other("the rest is not needed"))
            } else {
                Ok(())
            }
        };
        for &part in parts.iter().take_while(|_| !lock(specials).is_decided()) {
            // Ignore input errors here: the scan reports them.
            self.read_documents(inputs, std::slice::from_ref(part), &|_| Ok(()), &mut emit, look);
        }
        lock(specials).check(&inputs.all[0].origin)
    }

    fn finalize_columns(
        &self,
        _: usize,
        _: Range<usize>,
        all: &ScanStats,
        buffers: &mut [ColumnBuffer],
    ) -> Result<()> {
        let mut kept = self.rules.kept.iter().rev().zip(buffers.iter_mut().rev());
        kept.try_for_each(|(kept, buffer)| kept.convert_to_final_type(&all.text, buffer))
    }

    fn finalize_tables<'s>(
        &'s self,
        tables: &mut Vec<(&'s str, Vocabulary)>,
        ScanStats { text: stats, .. }: &ScanStats,
        notes: &mut Vec<String>,
    ) -> Result<()> {
        self.text_input.free_buffers();
        self.rules.kept.iter().try_for_each(|kept| kept.check(stats))?;
        if let Some(classes) = &self.rules.labeler {
            classes.finish(&tables[1].1, &stats.labels, notes)?;
            tables.pop_if(|_| classes.are_numbers(&stats.labels));
        }
        notes.extend(self.encoder.notes(&tables[0].1, stats));
        Ok(())
    }
}
