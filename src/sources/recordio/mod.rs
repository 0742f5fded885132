//! The source for Paddle's RecordIO files. Each sample becomes a row, with a column for each of its
//! fields.

mod blocks;
mod probe;
mod row_builder;
mod shape;
#[cfg(test)]
mod tests;

use shardc_reader::format::manifest::{IDS, VOCAB};

use super::fields::{Fields, holds_integers};
use super::stats::ScanStats;
use super::{Emit, RowBatch, SegmentCounts, Source, SourceInputs, until_failure};
use crate::error::{Error, Result};
use crate::formats::{Part, Payload, Unpickler, chunks, next_record};
use crate::input::{Convention, InputSet, OnRead, SkippedFiles};
use crate::options::{Config, KindOptions, OptionGroup};
use crate::sources::KindHelp;
use crate::sources::kind::TOKENIZER_OF_IDS;
use crate::sources::{Description, InputRanges, KindSpec, PartResult, SourceSchema};
use crate::util::join_truncated;
use crate::vocab::Imported;
use blocks::{BlockBuilder, RecordRun};
use probe::{InferredSchema, probe};
use row_builder::RowBuilder;
use shape::Shape;

pub(super) const KIND: KindSpec = KindSpec {
    options: KindOptions {
        name: "recordio",
        groups: &[OptionGroup::Tokenizer, OptionGroup::Vocab, OptionGroup::Columns],
    },
    help: KindHelp {
        about: "Compile Paddle's RecordIO files of pickles or tensors",
        inputs: "Each sample becomes a row. Pickles are parsed as data, and no code in them is \
                 run.",
        common_options: &["splits", "columns", "vocab"],
        option_overrides: &[
            TOKENIZER_OF_IDS,
            ("columns", "Names for the fields [default: c0,c1,...]"),
        ],
        examples: &[
            "shardc compile recordio imdb/ -o out --columns ids,label --vocab words.txt",
            "shardc compile recordio 'ptb_train-*' -o out --split valid='ptb_test-*' --vocab ptb",
        ],
    },
    convention: Convention::RecordIo,
    add_inputs: None,
    open: |config, imported, input_set, _| {
        Ok(Box::new(Recordio::new(config, imported, input_set)?))
    },
};

pub(super) struct Recordio {
    payload: Payload,
    shapes: Vec<Shape>,
    fields: Fields,
}

fn describe_location(record: u32, chunk: u64) -> String {
    format!("record {record} of the chunk at offset {chunk}")
}

impl Recordio {
    pub fn new(config: &Config, imported: Imported, input_set: &mut InputSet) -> Result<Self> {
        let is_not_bare = |name: &&String| name.contains('=') || name.trim() != *name;
        if let Some(name) = config.input.columns.iter().flatten().find(is_not_bare) {
            return Err(Error::usage(format!(
                "--columns has {name:?}, but RecordIO fields cannot be renamed. List one name for \
                 each field, as in --columns ids,label"
            )));
        }
        let InferredSchema { payload, shapes, mut columns } =
            probe(&input_set.inputs, &config.input)?;
        if payload == Payload::Raw {
            let note = "the first record is neither a pickle nor tensors, so all records are \
                 stored as bytes";
            input_set.notes.push(note.into());
        }
        let is_unnamed = config.input.columns.is_none() && columns.iter().all(|c| c.name != IDS);
        if config.vocab.import.is_some() && is_unnamed {
            let lists = columns.iter_mut().filter(|c| holds_integers(c) && c.width.is_some());
            let names = join_truncated(Vec::from_iter(lists.map(|column| {
                column.table = Some(VOCAB.into());
                &column.name
            })));
            input_set.notes.extend((!names.is_empty()).then(|| {
                format!(
                    "every list of integers is treated as word ids: {names}. To choose one, \
                     name it ids with --columns"
                )
            }));
        }
        // Exclude the specials that were added: an input id in their range would be mistaken for
        // one.
        let words = imported.word_count;
        let fields = Fields::new(columns, imported, words)?;
        fields.check_vocab("Name the field that holds the word ids `ids` with --columns")?;
        Ok(Self { payload, shapes, fields })
    }

    fn parse(&self, buffer: &[u8], runs: Vec<RecordRun>) -> RowBatch {
        let mut rows = RowBuilder::new(&self.fields.all, &self.shapes, self.payload);
        let mut machine = Unpickler::default();
        let mut segment_counts = Vec::new();
        for RecordRun { segment, chunk_offset, records } in runs {
            let mut segment_count = SegmentCounts::new(&segment, records.len());
            let mut rest = &buffer[segment.range.start..];
            for line in 0..records.len() as u32 {
                let onward = &rest[4..];
                let record = next_record(&mut rest).expect("the records were counted");
                if rows.try_push_fast(onward, record.len()) {
                    segment_count.rows += 1;
                    continue;
                }
                self.payload.for_each_sample(record, &mut machine, |sample| {
                    match sample.and_then(|sample| rows.push(sample)) {
                        Ok(()) => segment_count.rows += 1,
                        Err(error) => {
                            let error = error.with_location(describe_location(
                                records.start + line + 1,
                                chunk_offset,
                            ));
                            segment_count.rejected.push((line, error));
                        }
                    }
                });
            }
            segment_counts.push(segment_count);
        }
        self.fields.batch(rows.buffers, segment_counts)
    }
}

impl Source for Recordio {
    fn describe(&self) -> Description<'_> {
        Description {
            reuse_key: format!("{:?}", (self.payload, &self.shapes)),
            ..self.fields.describe()
        }
    }

    fn schema(&self, _: &ScanStats) -> SourceSchema {
        SourceSchema::new(self.fields.columns())
    }

    fn ranges(&self, inputs: SourceInputs, index: usize) -> Result<InputRanges> {
        chunks::ranges(&inputs.all[index]).map(InputRanges::new)
    }

    fn read<'s>(
        &'s self,
        inputs: SourceInputs<'s>,
        parts: &[Part],
        on_read: OnRead,
        emit: Emit<'s, '_>,
    ) -> Vec<PartResult> {
        let mut blocks = BlockBuilder::new(self, inputs.block_bytes(), emit);
        let read = |part: &Part| Ok((blocks.read(inputs, part, on_read)?, SkippedFiles::default()));
        let results = until_failure(inputs, parts, read);
        _ = blocks.flush();
        results
    }
}
