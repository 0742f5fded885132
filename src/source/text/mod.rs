//! The source for documents, with or without labels: lines, paragraphs or files of plain text, and
//! the records of JSON, CSV, TSV and Parquet. Each document becomes a list of ids.

mod documents;
mod findings;
mod formats;
mod kept;
mod labels;
mod reader;
mod spelt_specials;
mod value;
mod words;

use std::io;
use std::ops::Range;
use std::sync::Mutex;

use shardc_reader::format::manifest::{Column, IDS, LABEL, Type, VOCAB};

use super::blocks::Blocks;
use super::{
    BYTES_PER_VALUE, Batch, Emit, Inputs, Reading, Source, Unit, Work, bytes_of, columnar, holdout,
    until_failure,
};
use crate::cells::Cells;
use crate::input::{Block, Digest, Found, Framing, OnRead, Part, PassedOver, Unpacker};
use crate::memory::lock;
use crate::vocab::{Imported, Recipe, Vocabulary};
use crate::write::{self, Foreign};
use crate::{Kind, Options, Result, Rows};
use documents::Documents;
pub(super) use findings::TextStats;
pub(super) use formats::starts_with_field;
use kept::KeptField;
use labels::Labeler;
use reader::RecordRules;
use spelt_specials::SpecialTokenDetector;
use words::TextEncoder;

pub(super) struct TextSource {
    blocks: Blocks,
    /// For each input, whether it is Parquet or Arrow.
    is_columnar: Vec<bool>,
    rules: RecordRules,
    encoder: TextEncoder,
}

/// A function that turns a block's documents into a batch, as [`TextSource::to_batch`] does.
trait ToBatch: Fn(Option<&str>, &mut Documents, Reading) -> Result<Batch> + Copy + Send {}

impl<F: Fn(Option<&str>, &mut Documents, Reading) -> Result<Batch> + Copy + Send> ToBatch for F {}

impl TextSource {
    pub fn new(
        kind: Kind,
        options: &Options,
        mut imported: Imported,
        found: &mut Found,
        unpacker: &Unpacker,
    ) -> Result<Self> {
        let is_columnar = found.inputs.iter().map(|input| unpacker.is_columnar(input));
        let is_columnar = is_columnar.collect::<Result<Vec<_>>>()?;
        let classes = (kind == Kind::Labels)
            .then(|| Labeler::new(options, &mut imported, found, &is_columnar));
        let kept = KeptField::from_options(options, &found.inputs, &is_columnar)?;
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
        inputs: Inputs<'s>,
        parts: &[Part],
        on_read: OnRead,
        emit: Emit<'s, '_>,
        to_batch: impl ToBatch + 's,
    ) -> Vec<Result<(Digest, PassedOver)>> {
        let parse = move |block: &mut Block, reading: Reading| {
            let mut documents = self.rules.new_documents();
            let in_place = formats::read(&self.rules, block, &mut documents);
            let batch = to_batch(in_place, &mut documents, reading);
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
        reading: Reading,
    ) -> Result<Batch> {
        if reading.shares.is_empty() {
            return self.encode_documents(in_place, all, reading);
        }
        let text = in_place.unwrap_or(&all.text);
        let steps = self.encoder.normalizers();
        let destinations =
            all.texts(text).map(|text| holdout::destination(reading.shares, steps, text));
        let destinations: Vec<_> = destinations.collect();
        let mut batch = Batch::of_shares(reading, |destination, reading| {
            self.encode_documents(None, &mut all.select(text, destination, &destinations), reading)
        })?;
        batch.findings.text.merge(std::mem::take(&mut all.findings));
        Ok(batch)
    }

    /// Encodes documents that all go to one split.
    fn encode_documents(
        &self,
        in_place: Option<&str>,
        documents: &mut Documents,
        reading: Reading,
    ) -> Result<Batch> {
        let Documents { text, rows, findings, .. } = documents;
        let (ids, failure) =
            self.encoder.encode(in_place.unwrap_or(text), rows, reading, findings)?;
        let dropped = findings.dropped_chars;
        if let Some((row, error)) = failure {
            documents.fail_row(row, error);
        }
        let (mut columns, mut numbers) = (vec![ids], None);
        if let Some(classes) = &self.rules.labeler {
            let labels;
            (labels, numbers) =
                classes.to_buffers(&documents.classes, reading, &mut documents.findings.labels)?;
            columns.push(labels);
        }
        for kept in &self.rules.kept {
            columns.push(kept.take_buffer(documents)?);
        }
        columns.extend(numbers);
        let Documents { lines, tallies, bytes, findings, .. } = documents;
        let findings = super::Findings { text: std::mem::take(findings), ..Default::default() };
        let weight = bytes_of(&columns[1..]) / BYTES_PER_VALUE;
        let batch = Batch::new(columns, lines.clone(), std::mem::take(tallies));
        Ok(Batch { bytes: *bytes, weight, dropped, findings, ..batch })
    }

    fn read_columnar<'s>(
        &'s self,
        inputs: Inputs<'s>,
        part: &Part,
        on_read: OnRead,
        emit: Emit<'s, '_>,
        to_batch: impl ToBatch + 's,
    ) -> Result<(Digest, PassedOver)> {
        let file = columnar::ColumnarFile::open(&inputs.all[part.input])?;
        let columns = formats::ColumnarReader::new(&self.rules, &file)?;
        let wanted = columns.projection.clone();
        file.emit_slices(
            &part.range,
            &wanted,
            inputs.block_bytes(),
            on_read,
            emit,
            move |slice, reading| {
                let mut documents = self.rules.new_documents();
                columns.read(&self.rules, slice, &mut documents)?;
                let batch = to_batch(None, &mut documents, reading);
                self.rules.recycle(documents);
                batch
            },
        )
    }
}

impl Source for TextSource {
    fn columns(&self, all: &super::Findings) -> Vec<Column> {
        let label = self.rules.labeler.iter().map(|classes| classes.column(&all.text.labels));
        let mapped = [write::coded(IDS, Type::Int32List, VOCAB)].into_iter().chain(label);
        mapped.chain(self.rules.kept.iter().map(|kept| kept.column(&all.text))).collect()
    }

    /// In a batch, numeric labels come after the `--keep` fields.
    fn batch_column(&self, column: usize, all: &super::Findings) -> usize {
        let are_numbers = |classes: &Labeler| classes.are_numbers(&all.text.labels);
        match column == 1 && self.rules.labeler.as_ref().is_some_and(are_numbers) {
            true => 2 + self.rules.kept.len(),
            false => column,
        }
    }

    fn foreign(&self, all: &super::Findings) -> Vec<Foreign> {
        self.rules.kept.iter().map(|kept| kept.foreign(&all.text)).collect()
    }

    fn tables(&self) -> Vec<(&str, &Recipe)> {
        let classes = self.rules.labeler.iter().map(|classes| (LABEL, &classes.recipe));
        [(VOCAB, &self.encoder.recipe)].into_iter().chain(classes).collect()
    }

    fn unit(&self) -> Unit {
        Unit::Line
    }

    fn manner(&self) -> String {
        format!("{:?}", (&self.rules.kept, self.rules.labeler.as_ref().map(Labeler::manner)))
    }

    fn ranges(&self, inputs: Inputs, number: usize) -> Result<Vec<Range<u64>>> {
        match self.is_columnar[number] {
            true => Ok(columnar::ColumnarFile::open(&inputs.all[number])?.ranges()),
            false => self.blocks.ranges(inputs, number),
        }
    }

    fn read<'s>(
        &'s self,
        inputs: Inputs<'s>,
        parts: &[Part],
        on_read: OnRead,
        emit: Emit<'s, '_>,
    ) -> Vec<Result<(Digest, PassedOver)>> {
        let to_batch = |text: Option<&str>, all: &mut Documents, reading: Reading| {
            self.to_batch(text, all, reading)
        };
        self.read_documents(inputs, parts, on_read, emit, to_batch)
    }

    fn layout(&self, inputs: Inputs, number: usize) -> Result<Option<String>> {
        if self.is_columnar[number] { Ok(None) } else { self.blocks.layout(inputs, number) }
    }

    fn check_start(
        &self,
        inputs: Inputs,
        parts: &mut (dyn Iterator<Item = &Part> + Send),
    ) -> Result<()> {
        let Some(specials) = SpecialTokenDetector::new(self.encoder.undecided_specials()) else {
            return Ok(());
        };
        let specials = &Mutex::new(specials);
        let look = move |in_place: Option<&str>, documents: &mut Documents, _: Reading| {
            lock(specials).add(documents.texts(in_place.unwrap_or(&documents.text)));
            Ok(Batch::new(Vec::new(), Vec::new(), Vec::new()))
        };
        let mut emit = |work: Work| {
            _ = (work.parse)(Reading { lexicons: &[], counted: false, shares: &[] });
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
        all: &super::Findings,
        buffers: &mut [Cells],
    ) -> Result<()> {
        let mut kept = self.rules.kept.iter().rev().zip(buffers.iter_mut().rev());
        kept.try_for_each(|(kept, buffer)| kept.convert_to_final_type(&all.text, buffer))
    }

    fn finish<'s>(
        &'s self,
        tables: &mut Vec<(&'s str, Vocabulary)>,
        super::Findings { text: findings, .. }: &super::Findings,
        notes: &mut Vec<String>,
    ) -> Result<()> {
        self.blocks.finish();
        self.rules.kept.iter().try_for_each(|kept| kept.check(findings))?;
        if let Some(classes) = &self.rules.labeler {
            classes.finish(&tables[1].1, &findings.labels, notes)?;
            tables.pop_if(|_| classes.are_numbers(&findings.labels));
        }
        notes.extend(self.encoder.notes(&tables[0].1, findings));
        Ok(())
    }
}
