//! The source for documents, with or without labels: lines, paragraphs or files of plain text, and
//! the records of JSON, CSV, TSV and Parquet. Each document becomes a list of ids.

mod documents;
mod encoder;
mod kept;
mod labels;
mod readers;
mod rules;
mod special_tokens;
mod stats;
mod value;

use std::io;
use std::ops::Range;
use std::sync::Mutex;

use shardc_reader::format::manifest::{Column, IDS, LABEL, Type, VOCAB};

use super::text_input::Blocks;
use super::{
    BYTES_PER_VALUE, Emit, ParseContext, ParseJob, RecordPosition, RowBatch, Source, SourceInputs,
    bytes_of, holdout, until_failure,
};
use crate::Result;
use crate::columns::{ColumnBuffer, coded_column};
use crate::formats::{Block, ColumnarFile, Framing, InputReader, Part};
use crate::input::{Digest, InputSet, OnRead, SkippedFiles};
use crate::options::{Kind, Options, Rows};
use crate::parquet::PassthroughColumn;
use crate::util::lock;
use crate::vocab::{Imported, VocabSource, Vocabulary};
use documents::Documents;
use encoder::TextEncoder;
use kept::KeptField;
use labels::Labeler;
use rules::RecordRules;
use special_tokens::SpecialTokenDetector;

pub(crate) use readers::starts_with_field;
pub(crate) use stats::TextStats;

pub(super) struct TextSource {
    blocks: Blocks,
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
    pub fn new(
        kind: Kind,
        options: &Options,
        mut imported: Imported,
        input_set: &mut InputSet,
        input_reader: &InputReader,
    ) -> Result<Self> {
        let is_columnar = input_set.inputs.iter().map(|input| input_reader.is_columnar(input));
        let is_columnar = is_columnar.collect::<Result<Vec<_>>>()?;
        let classes = (kind == Kind::Labels)
            .then(|| Labeler::new(options, &mut imported, input_set, &is_columnar));
        let kept = KeptField::from_options(options, &input_set.inputs, &is_columnar)?;
        Ok(Self {
            blocks: Blocks::new(match options.rows.unwrap_or_default() {
                Rows::Line => Framing::LineEnd,
                Rows::Paragraph => Framing::BlankLine,
                Rows::File => Framing::FileEnd,
            }),
            is_columnar,
            rules: RecordRules::new(options, classes.transpose()?, kept),
            encoder: TextEncoder::new(options, imported.tables.remove(VOCAB))?,
        })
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
    ) -> Vec<Result<(Digest, SkippedFiles)>> {
        let parse = move |block: &mut Block, parse_context: ParseContext| {
            let mut documents = self.rules.new_documents();
            let in_place = readers::read(&self.rules, block, &mut documents);
            let batch = to_batch(in_place, &mut documents, parse_context);
            self.rules.recycle(documents);
            batch
        };
        let mut results = Vec::new();
        for run in parts.chunk_by(|a, b| self.is_columnar[a.input] == self.is_columnar[b.input]) {
            results.extend(match self.is_columnar[run[0].input] {
                true => until_failure(run, |part| {
                    self.read_columnar(inputs, part, on_read, emit, to_batch)
                }),
                false => self.blocks.read(inputs, run, on_read, emit, parse),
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
        let (mut columns, mut numbers) = (vec![ids], None);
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
        let stats = super::ScanStats { text: std::mem::take(stats), ..Default::default() };
        let weight = bytes_of(&columns[1..]) / BYTES_PER_VALUE;
        let batch = RowBatch::new(columns, lines.clone(), std::mem::take(segment_counts));
        Ok(RowBatch { bytes: *bytes, weight, dropped, stats, ..batch })
    }

    fn read_columnar<'s>(
        &'s self,
        inputs: SourceInputs<'s>,
        part: &Part,
        on_read: OnRead,
        emit: Emit<'s, '_>,
        to_batch: impl ToBatch + 's,
    ) -> Result<(Digest, SkippedFiles)> {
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
    fn columns(&self, all: &super::ScanStats) -> Vec<Column> {
        let label = self.rules.labeler.iter().map(|classes| classes.column(&all.text.labels));
        let mapped = [coded_column(IDS, Type::Int32List, VOCAB)].into_iter().chain(label);
        mapped.chain(self.rules.kept.iter().map(|kept| kept.column(&all.text))).collect()
    }

    /// In a batch, numeric labels come after the `--keep` fields.
    fn batch_column(&self, column: usize, all: &super::ScanStats) -> usize {
        let are_numbers = |classes: &Labeler| classes.are_numbers(&all.text.labels);
        match column == 1 && self.rules.labeler.as_ref().is_some_and(are_numbers) {
            true => 2 + self.rules.kept.len(),
            false => column,
        }
    }

    fn passthrough(&self, all: &super::ScanStats) -> Vec<PassthroughColumn> {
        self.rules.kept.iter().map(|kept| kept.passthrough(&all.text)).collect()
    }

    fn tables(&self) -> Vec<(&str, &VocabSource)> {
        let classes = self.rules.labeler.iter().map(|classes| (LABEL, &classes.vocab_source));
        [(VOCAB, &self.encoder.vocab_source)].into_iter().chain(classes).collect()
    }

    fn unit(&self) -> RecordPosition {
        RecordPosition::Line
    }

    fn config_hash(&self) -> String {
        format!("{:?}", (&self.rules.kept, self.rules.labeler.as_ref().map(Labeler::config_hash)))
    }

    fn ranges(&self, inputs: SourceInputs, number: usize) -> Result<Vec<Range<u64>>> {
        match self.is_columnar[number] {
            true => Ok(ColumnarFile::open(&inputs.all[number])?.ranges()),
            false => self.blocks.ranges(inputs, number),
        }
    }

    fn read<'s>(
        &'s self,
        inputs: SourceInputs<'s>,
        parts: &[Part],
        on_read: OnRead,
        emit: Emit<'s, '_>,
    ) -> Vec<Result<(Digest, SkippedFiles)>> {
        let to_batch = |text: Option<&str>, all: &mut Documents, parse_context: ParseContext| {
            self.to_batch(text, all, parse_context)
        };
        self.read_documents(inputs, parts, on_read, emit, to_batch)
    }

    fn layout(&self, inputs: SourceInputs, number: usize) -> Result<Option<String>> {
        if self.is_columnar[number] { Ok(None) } else { self.blocks.layout(inputs, number) }
    }

    fn check_start(
        &self,
        inputs: SourceInputs,
        parts: &mut (dyn Iterator<Item = &Part> + Send),
    ) -> Result<()> {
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
            match lock(specials).is_decided() {
                true => Err(io::Error::other("the rest is not needed")),
                false => Ok(()),
            }
        };
        for part in parts.take_while(|_| !lock(specials).is_decided()) {
            // Ignore input errors here: the scan reports them.
            self.read_documents(inputs, std::slice::from_ref(part), &|_| Ok(()), &mut emit, look);
        }
        lock(specials).check(&inputs.all[0].origin)
    }

    fn supply(
        &self,
        _: usize,
        _: Range<usize>,
        all: &super::ScanStats,
        buffers: &mut [ColumnBuffer],
    ) -> Result<()> {
        let mut kept = self.rules.kept.iter().rev().zip(buffers.iter_mut().rev());
        kept.try_for_each(|(kept, buffer)| kept.convert_to_final_type(&all.text, buffer))
    }

    fn finish<'s>(
        &'s self,
        tables: &mut Vec<(&'s str, Vocabulary)>,
        super::ScanStats { text: stats, .. }: &super::ScanStats,
        notes: &mut Vec<String>,
    ) -> Result<()> {
        self.blocks.finish();
        self.rules.kept.iter().try_for_each(|kept| kept.check(stats))?;
        if let Some(classes) = &self.rules.labeler {
            classes.finish(&tables[1].1, &stats.labels, notes)?;
            tables.pop_if(|_| classes.are_numbers(&stats.labels));
        }
        notes.extend(self.encoder.notes(&tables[0].1, stats));
        Ok(())
    }
}
