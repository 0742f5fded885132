//! The source for documents, with or without labels: lines, paragraphs or files of plain text, and
//! the records of JSON, CSV, TSV and Parquet. Each document becomes a list of ids, and whatever other
//! lists its [content](content) has.

mod content;
mod documents;

mod kept;
mod kinds;
mod labels;
mod readers;
mod rules;
mod special_tokens;
mod stats;
mod tagged;
mod value;
mod whole_files;

use std::io;
use std::ops::Range;
use std::sync::Mutex;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use shardc_reader::format::manifest::{LABEL, VOCAB, WORD_SEPARATOR};

use super::encoder::TextEncoder;
use super::strata::{ClassHashes, Strata};
use super::text_input::TextInput;
use super::words::WordStats;
use super::{
    BYTES_PER_VALUE, Emit, ParseContext, ParseJob, RowBatch, Source, SourceInputs, bytes_of,
    holdout, until_failure,
};
use crate::columns::ColumnBuffer;
use crate::error::{Error, Result};
use crate::formats::{Block, ColumnarFile, Framing, Part};
use crate::input::{InputSet, OnRead};
use crate::options::{Config, Rows};
use crate::sources::{Description, InputRanges, PartResult, ScanStats, SetupContext, SourceSchema};
use crate::storage::log::{LogPosition, LogWriter};
use crate::util::lock;
use crate::vocab::{CHAR, Imported, TermList, Vocabulary};
use content::Content;
use documents::Documents;

use kept::{KeptField, NUMBER_BUFFERS};
use labels::{LabelShape, Labeler};
use rules::RecordRules;
use special_tokens::SpecialTokenDetector;

pub(super) use kinds::{CHAT, LABELS, TEXT};
pub(crate) use stats::TextStats;

pub(super) struct TextSource {
    text_input: TextInput,
    /// For each input, whether it is Parquet or Arrow.
    is_columnar: Vec<bool>,
    rules: RecordRules,
    encoder: TextEncoder,
    strata: Strata,
    imported_chars: Option<TermList>,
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
        if has_labels && whole_files::are_wanted(config, &input_set.inputs)? {
            return whole_files::open(config, imported, input_set, setup);
        }
        let input_reader = setup.input_reader;
        let is_columnar = crate::storage::reading_ahead(&input_set.inputs, |input| {
            input.is_explicit.then_some(&input.path)
        })
        .map(|input| input_reader.is_columnar(input));
        let is_columnar = is_columnar.collect::<Result<Vec<_>>>()?;
        let shape = has_labels.then(|| {
            LabelShape::detect(config, &imported.columns, &input_set.inputs, input_reader)
        });
        let labeler =
            shape.map(|shape| Labeler::new(config, &mut imported, input_set, &is_columnar, shape));
        let kept = KeptField::from_config(&config.input, &input_set.inputs, &is_columnar)?;
        let terms = imported.tables.remove(VOCAB);
        let content = match shape {
            Some(LabelShape::PerWord) => Content::words(config)?,
            _ => Content::new(config, terms.as_ref(), &input_set.inputs, setup)?,
        };
        let columns = content.columns();
        kept.iter().try_for_each(|kept| kept.check_name(&columns))?;
        let mut source = Self {
            strata: Strata::default(),
            imported_chars: imported.tables.remove(CHAR),
            text_input: TextInput::new(match config.text.rows {
                Rows::Line => Framing::LineEnd,
                Rows::Paragraph => Framing::BlankLine,
                Rows::File => Framing::FileEnd,
            }),
            is_columnar,
            rules: RecordRules::new(config, content, labeler.transpose()?, kept),
            encoder: TextEncoder::new(config, terms)?,
        };
        let inputs = SourceInputs { all: &input_set.inputs, input_reader, config };
        let read = |part: &Part, on_read: OnRead, hashes: &ClassHashes| {
            source.add_class_hashes(inputs, part, on_read, hashes)
        };
        source.strata = Strata::new(&source, inputs, &input_set.splits, setup, read)?;
        Ok(Box::new(source))
    }

    /// Calls `look` with the documents of each block of `part` in turn, and their text, until it returns
    /// an error. The records that cannot be read are left for the scan to report.
    fn look_at(
        &self,
        inputs: SourceInputs,
        part: &Part,
        on_read: OnRead,
        look: impl Fn(&str, &Documents) -> io::Result<()> + Sync,
    ) -> Vec<PartResult> {
        let outcome = &Mutex::new(Ok(()));
        let look = &look;
        let to_batch = move |in_place: Option<&str>, documents: &mut Documents, _: ParseContext| {
            *lock(outcome) = look(in_place.unwrap_or(&documents.text), documents);
            Ok(RowBatch::new(Vec::new(), Vec::new(), Vec::new()))
        };
        let mut emit = |job: ParseJob| {
            _ = (job.parse)(ParseContext { counters: &[], counted: false, holdouts: &[] });
            std::mem::replace(&mut *lock(outcome), Ok(()))
        };
        self.read_documents(inputs, std::slice::from_ref(part), on_read, &mut emit, to_batch)
    }

    fn add_class_hashes(
        &self,
        inputs: SourceInputs,
        part: &Part,
        on_read: OnRead,
        hashes: &ClassHashes,
    ) -> Vec<PartResult> {
        let has_several = &AtomicBool::new(false);
        let results = self.look_at(inputs, part, on_read, |text, documents| {
            let classes = (0..documents.rows.len()).map(|row| documents.classes.get(row));
            has_several.fetch_or(
                classes.clone().any(|all| all.split_terminator(WORD_SEPARATOR).nth(1).is_some()),
                Relaxed,
            );
            hashes.add(self.holdout_hashes(text, documents).zip(classes));
            Ok(())
        });
        let message = "--stratify needs one class for each row, but a record here has several. Remove that \
             option";
        if has_several.load(Relaxed) {
            vec![Err(Error::input(&inputs.all[part.input].origin, message))]
        } else {
            results
        }
    }

    /// Yields the hash by which each of `documents`, whose text is `text`, is held out or not.
    fn holdout_hashes<'a>(
        &'a self,
        text: &'a str,
        documents: &'a Documents,
    ) -> impl Iterator<Item = u64> {
        let hash = |text: &str| holdout::text_hash(self.encoder.normalizers(), text);
        documents.texts(text).enumerate().map(move |(row, text)| {
            if documents.second_texts.spans.is_empty() {
                hash(text)
            } else {
                hash(&[text, documents.second_texts.get(row)].join(" "))
            }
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
                until_failure(inputs, run, |part| {
                    self.read_columnar(inputs, part, on_read, emit, to_batch)
                })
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
        let hashes = self.holdout_hashes(text, all);
        let destinations = Vec::from_iter(
            hashes.map(|hash| self.strata.destination(parse_context.holdouts, hash)),
        );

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
    ///
    /// The batch has the buffers of the content, the label and the kept fields. After those come the
    /// kept fields as numbers, and the labels as numbers.
    fn encode_documents(
        &self,
        in_place: Option<&str>,
        documents: &mut Documents,
        parse_context: ParseContext,
    ) -> Result<RowBatch> {
        let RecordRules { content, labeler, .. } = &self.rules;
        let mut words = WordStats::default();
        let mut columns = match labeler.as_ref().filter(|_| content.has_words()) {
            Some(labeler) => {
                let (tags, _) = labeler.to_lists(&documents.classes, parse_context)?;
                tagged::encode(&self.encoder, documents, tags, parse_context, &mut words)?
            }
            None => content.encode(&self.encoder, in_place, documents, parse_context)?,
        };
        let first_other = columns.len();
        let dropped = documents.stats.dropped_chars;
        let mut numbers = None;
        if let Some(classes) = labeler.as_ref().filter(|_| !content.has_words()) {
            let labels;
            (labels, numbers) = classes.to_buffers(
                &documents.classes,
                parse_context,
                &mut documents.stats.labels,
            )?;
            columns.push(labels);
        }
        let kept_numbers =
            Vec::from_iter(self.rules.kept.iter().map(|kept| kept.number_buffers(documents)));
        for kept in &self.rules.kept {
            columns.push(kept.take_buffer(documents)?);
        }
        let min_group_values = bytes_of(&columns[first_other..]) / BYTES_PER_VALUE;
        columns.extend(kept_numbers.into_iter().flatten().chain(numbers));
        let Documents { lines, segment_counts, bytes, stats, .. } = documents;
        let stats = ScanStats { text: std::mem::take(stats), words, ..Default::default() };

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
            data_hash: self.rules.content.chat_encoder().map_or(0, |chat| chat.hash),
            reuse_key: format!(
                "{:?}",
                (&self.rules.kept, labeler.map(Labeler::reuse_key), self.strata.reuse_key())
            ),
            ..Description::default()
        }
    }

    fn schema(&self, ScanStats { text: stats, .. }: &ScanStats) -> SourceSchema {
        let RecordRules { content, labeler, kept, .. } = &self.rules;
        let mut columns = Vec::from_iter(content.columns().into_iter().zip(0..));
        let label = labeler.as_ref().and_then(|labeler| labeler.column(&stats.labels));
        let first_kept = columns.len() + label.iter().len();
        let first_number =
            |kept_field: usize| first_kept + kept.len() + NUMBER_BUFFERS * kept_field;
        columns.extend(label.map(|column| {
            let buffer =
                if column.table.is_none() { first_number(kept.len()) } else { first_kept - 1 };
            (column, buffer)
        }));
        let mut passthrough = Vec::new();
        for (index, kept) in kept.iter().enumerate() {
            columns.push(match kept.number_column(stats) {
                Some((column, buffer)) => (column, first_number(index) + buffer),
                None => {
                    passthrough.push(kept.passthrough(stats));
                    (kept.plain_column(stats), first_kept + index)
                }
            });
        }
        columns.sort_by_key(|(column, _)| (!column.mapped, column.is_spelling()));
        let (columns, buffer_indices) = columns.into_iter().unzip();
        SourceSchema { columns, passthrough, buffer_indices }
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

    fn broadcast(&self, log: &LogWriter) -> Result<Option<LogPosition>> {
        self.strata.broadcast(log)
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
        let look = |text: &str, documents: &Documents| {
            let mut specials = lock(specials);
            specials.add(documents.texts(text));
            if specials.is_decided() {
                Err(io::Error::other("the rest is not needed"))
            } else {
                Ok(())
            }
        };
        for &part in parts.iter().take_while(|_| !lock(specials).is_decided()) {
            // Ignore input errors here: the scan reports them.
            self.look_at(inputs, part, &|_| Ok(()), look);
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
        let plain = self.rules.kept.iter().filter(|kept| kept.number_column(&all.text).is_none());
        let mut kept = plain.rev().zip(buffers.iter_mut().rev());
        kept.try_for_each(|(kept, buffer)| kept.convert_to_final_type(&all.text, buffer))
    }

    fn finalize_tables<'s>(
        &'s self,
        tables: &mut Vec<(&'s str, Vocabulary)>,
        ScanStats { text: stats, words, .. }: &ScanStats,
        notes: &mut Vec<String>,
    ) -> Result<()> {
        self.text_input.free_buffers();
        self.rules.kept.iter().try_for_each(|kept| kept.check(stats))?;
        if let Some(classes) = &self.rules.labeler {
            classes.finish(&tables[1].1, &stats.labels, notes)?;
            tables.pop_if(|_| classes.are_numbers(&stats.labels));
        }
        let has_markers = !self.rules.content.columns()[0].markers.is_none();
        notes.extend(self.encoder.notes(&tables[0].1, stats.dropped_chars, has_markers));
        notes.extend(self.rules.content.chat_encoder().into_iter().flat_map(|chat| chat.notes()));
        notes.extend(stats.omissions.notes());
        if self.rules.content.has_words() {
            notes.extend(words.notes(&self.encoder));
            tables.push((CHAR, words.char_table(self.imported_chars.as_ref())?.into()));
        }
        Ok(())
    }
}
