//! The source for speech: each utterance becomes a row with its features, its transcript and speaker,
//! and whatever `--join` adds by its key.
//!
//! All files are indexed and joined when the source is opened. Only transcripts are spilled: the write
//! step decodes everything else from its archive.

mod archived;
mod corpus;
mod data_folder;
mod joins;
mod states;
mod terms;

use std::ops::Range;

use shardc_reader::format::lattice::KEY;
use shardc_reader::format::lattice::Probe;
use shardc_reader::format::manifest::{IDS, SPEECH, Type, VOCAB};

use super::encoder::TextEncoder;
use super::{
    Description, Emit, ExtraTable, IndexedSource, InputRanges, KindHelp, KindSpec, NOT_SPILLED,
    ParseContext, ParseJob, PartResult, RowBatch, ScanStats, SegmentCounts, SetupContext, Source,
    SourceInputs, SourceSchema, keyed, until_failure,
};
use crate::columns::{ColumnBuffer, coded_column, mapped_column};
use crate::error::{Error, Result};
use crate::formats::{Part, Segment, Stream};
use crate::input::{Convention, Digest, InputSet, OnRead, SkippedFiles};
use crate::options::{Config, KindOptions, OptionGroup};
use crate::storage::log::{LogPosition, LogWriter};
use crate::vocab::{Imported, Vocabulary};
use corpus::{Corpus, Utterance};

const FEATS: &str = "feats";
const SPEAKER: &str = "speaker";

pub(super) const KIND: KindSpec = KindSpec {
    options: KindOptions {
        name: SPEECH,
        groups: &[
            OptionGroup::Join,
            OptionGroup::Archives,
            OptionGroup::Tokenizer,
            OptionGroup::Words,
            OptionGroup::Encoding,
            OptionGroup::Vocab,
            OptionGroup::Holdout,
        ],
    },
    help: KindHelp {
        about: "Compile Kaldi or HTK features into one row for each utterance",
        inputs: "An input is a Kaldi data folder, an scp or ark of matrices, or CNTK's script of HTK \
                 files. A data folder also brings its transcripts (text) and speakers (utt2spk).",
        common_options: &["splits", "join", "root", "tokenizer"],
        option_overrides: &[],
        examples: &[
            "shardc compile speech data/train -o out --join 'ali=exp/tri3_ali/ali.*.gz'",
            "shardc compile speech data/ -o out --tokenizer chars --join ivector=ivectors.scp",
            "shardc compile speech train.scp -o out --join state=train.mlf --join lat=lattices.toc",
        ],
    },
    convention: Convention::Speech,
    add_inputs: Some(keyed::add_listed_files),
    open: |config, imported, input_set, setup| {
        Ok(Box::new(Speech::new(config, imported, input_set, setup)?))
    },
};

struct Speech {
    corpus: Corpus,
    /// `None` if there are no transcripts.
    encoder: Option<TextEncoder>,
}

impl Speech {
    fn new(
        config: &Config,
        mut imported: Imported,
        input_set: &mut InputSet,
        setup: SetupContext,
    ) -> Result<Self> {
        let corpus = match setup.broadcast {
            Some(corpus) => corpus.load()?,
            None => Corpus::read(config, &imported.tables, input_set, setup)?,
        };
        let terms = imported.tables.remove(VOCAB);
        if !corpus.has_transcripts
            && config.text.tokenizer != Default::default()
            && imported.columns.is_empty()
        {
            return Err(Error::corpus(
                "there are no transcripts for the --tokenizer. Pass the Kaldi data folder that has \
                 feats.scp and text, or remove that option",
            ));
        }
        let encoder =
            corpus.has_transcripts.then(|| TextEncoder::new(config, terms)).transpose()?;
        Ok(Self { corpus, encoder })
    }

    /// Returns the batch of a block of `utterances`, which has a buffer only for their transcripts.
    fn to_batch(
        &self,
        utterances: &[Utterance],
        counts: &SegmentCounts,
        context: ParseContext,
    ) -> Result<RowBatch> {
        let batch = RowBatch::per_destination(context, |destination, context| {
            let rows = || utterances.iter().filter(|row| row.destination == destination);
            let counts = vec![counts.for_destination(destination, rows().count())];
            let mut dropped = 0;
            let mut columns = Vec::new();
            if let Some(encoder) = &self.encoder {
                let (mut text, mut spans) = (String::new(), Vec::new());
                for Utterance { transcript, .. } in rows() {
                    spans.push([text.len(), text.len() + transcript.len()].map(|at| at as u32));
                    text.extend([transcript, "\n"]);
                }
                let (ids, failure) = encoder.encode(&text, &mut spans, context, &mut dropped)?;
                if let Some((row, error)) = failure {
                    let key = rows().nth(row).map_or("", |row| &row.key);
                    return Err(error
                        .with_location(key)
                        .to_error(&counts[0].segment.stream.origin, None));
                }
                columns.push(ids);
            }
            let min_group_values = rows().map(|row| row.bytes / size_of::<f32>()).sum();
            let stats = ScanStats::with_dropped_chars(dropped);
            Ok(RowBatch {
                min_group_values,
                dropped,
                stats,
                ..RowBatch::new(columns, Vec::new(), counts)
            })
        })?;
        Ok(RowBatch { bytes: utterances.iter().map(|row| row.bytes).sum(), ..batch })
    }
}

impl Source for Speech {
    fn describe(&self) -> Description<'_> {
        Description {
            vocabs: self.encoder.iter().map(|encoder| (VOCAB, &encoder.vocab_source)).collect(),
            data_hash: self.corpus.hash,
            reuse_key: self.corpus.reuse_key.clone(),
            index: Some(self),
            ..Description::default()
        }
    }

    fn schema(&self, _: &ScanStats) -> SourceSchema {
        let Corpus { features, speakers, joins, .. } = &self.corpus;
        let mut columns = vec![features.column.clone()];
        columns.extend(self.encoder.iter().map(|_| coded_column(IDS, Type::Int32List, VOCAB)));
        columns.extend(speakers.iter().map(|_| coded_column(SPEAKER, Type::Int32, SPEAKER)));
        columns.extend(joins.iter().map(|join| join.column().clone()));
        columns.push(mapped_column(KEY, Type::String));
        let buffer_indices =
            columns.iter().map(|c| if c.is_ids() { 0 } else { NOT_SPILLED }).collect();
        SourceSchema { buffer_indices, ..SourceSchema::new(columns) }
    }

    /// The ranges count the bytes that the input's rows take in a shard.
    fn ranges(&self, inputs: SourceInputs, index: usize) -> Result<InputRanges> {
        let mut ranges = Vec::from_iter(std::iter::once(0..0));
        for row in self.corpus.utterances_of(index) {
            let last = ranges.len() - 1;
            if ranges[last].end - ranges[last].start < inputs.config.shard_size {
                ranges[last].end += row.bytes as u64;
            } else {
                ranges.push(row.start..row.start + row.bytes as u64);
            }
        }
        Ok(InputRanges::new(ranges))
    }

    fn read<'s>(
        &'s self,
        inputs: SourceInputs<'s>,
        parts: &[Part],
        on_read: OnRead,
        emit: Emit<'s, '_>,
    ) -> Vec<PartResult> {
        until_failure(inputs, parts, |Part { input, range }| {
            let index = &self.corpus.indexes[*input];
            let all = self.corpus.utterances_of(*input);
            let [first, end] =
                [range.start, range.end].map(|at| all.partition_point(|row| row.start < at));
            let mut rest = &all[first..end];
            let is_first = range.start == 0;
            let stream = Stream::binary(&inputs.all[*input], index.format.name());
            let mut segment = Segment::binary(&stream, is_first, 0..1);
            let errors = index.errors.iter().filter(|_| is_first);
            let mut rejected =
                Vec::from_iter(errors.map(|(line, error)| (line - 1, error.clone())));
            while !rest.is_empty() || !rejected.is_empty() {
                let is_in_block =
                    |row: &Utterance| row.start < rest[0].start + inputs.block_bytes() as u64;
                let block;
                (block, rest) = rest.split_at(rest.partition_point(is_in_block));
                let counts = SegmentCounts {
                    rejected: std::mem::take(&mut rejected),
                    ..SegmentCounts::new(&segment, 0)
                };
                segment.starts_stream = false;
                // `emit` fails only for an error that is already recorded.
                _ = emit(ParseJob::new(0, move |context: ParseContext| {
                    self.to_batch(block, &counts, context)
                }));
            }
            on_read(range.end - range.start)?;
            Ok((if is_first { index.digest } else { Digest::default() }, SkippedFiles::default()))
        })
    }

    fn broadcast(&self, log: &LogWriter) -> Result<Option<LogPosition>> {
        log.append(&self.corpus).map(Some)
    }

    fn prepare(&self) {
        self.encoder.iter().for_each(TextEncoder::prepare);
    }

    fn finalize_columns(
        &self,
        split: usize,
        rows: Range<usize>,
        _: &ScanStats,
        buffers: &mut [ColumnBuffer],
    ) -> Result<()> {
        let Corpus { utterances, splits, features, speakers, joins, .. } = &self.corpus;
        let rows = &splits[split][rows];
        features.fill(rows, &mut buffers[0])?;
        let [others @ .., keys] = &mut buffers[1 + self.encoder.iter().len()..] else {
            unreachable!("the last column is the key")
        };
        *keys = ColumnBuffer::strings(rows.iter().map(|&row| &utterances[row].key));
        let (speaker, joined) = others.split_at_mut(speakers.iter().len());
        for buffer in speaker {
            *buffer = ColumnBuffer::int32(rows.iter().map(|&row| utterances[row].speaker));
        }
        joins.iter().zip(joined).try_for_each(|(join, buffer)| join.fill(rows, buffer))
    }

    fn finalize_tables<'s>(
        &'s self,
        tables: &mut Vec<(&'s str, Vocabulary)>,
        stats: &ScanStats,
        notes: &mut Vec<String>,
    ) -> Result<()> {
        if let Some(encoder) = &self.encoder {
            notes.extend(encoder.notes(&tables[0].1, stats.text.dropped_chars, false));
        }
        let speakers = self.corpus.speakers.iter().map(|terms| (SPEAKER, terms));
        let states = self
            .corpus
            .joins
            .iter()
            .filter_map(|join| Some((&join.column().name[..], join.terms()?)));
        tables.extend(speakers.chain(states).map(|(name, terms)| (name, terms.to_list().into())));
        Ok(())
    }
}

impl IndexedSource for Speech {
    fn digest(&self, index: usize) -> Digest {
        self.corpus.indexes[index].digest
    }

    fn extra_tables(&self) -> Vec<ExtraTable<'_>> {
        let Corpus { utterances, splits, .. } = &self.corpus;
        vec![keyed::key_table(
            splits.iter().map(|rows| rows.iter().map(|&row| Probe::new(&utterances[row].key))),
        )]
    }
}
