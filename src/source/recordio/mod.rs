//! The source for Paddle's RecordIO files. Each sample becomes a row, with a column for each of its
//! fields.

mod array;
mod blocks;
mod chunks;
mod container;
mod pickle;
mod probe;
mod rows;
mod sample;
mod shape;
mod tensors;
#[cfg(test)]
mod tests;

use std::ops::Range;

use shardc_reader::format::manifest::{Column, IDS, VOCAB};

use super::fields::{Fields, holds_integers};
use super::{Batch, Emit, Findings, Inputs, Source, Tally, Unit, until_failure};
use crate::input::{Digest, Found, OnRead, Part, PassedOver};
use crate::printing::join_truncated;
use crate::vocab::{Imported, Recipe};
use crate::{Options, Result};
use blocks::{BlockBuilder, RecordRun};
use container::next_record;
use pickle::Unpickler;
use probe::{InferredSchema, probe};
use rows::RowBuilder;
use sample::Payload;
use shape::Shape;

pub(super) struct Recordio {
    payload: Payload,
    shapes: Vec<Shape>,
    fields: Fields,
}

fn describe_location(record: u32, chunk: u64) -> String {
    format!("record {record} of the chunk at offset {chunk}")
}

impl Recordio {
    pub fn new(options: &Options, imported: Imported, found: &mut Found) -> Result<Self> {
        let InferredSchema { payload, shapes, mut columns } = probe(&found.inputs, options)?;
        if payload == Payload::Raw {
            let note =
                "the first record is neither a pickle nor tensors, so all are stored as bytes";
            found.notes.push(note.into());
        }
        let is_unnamed = options.columns.is_none() && columns.iter().all(|c| c.name != IDS);
        if options.specifies_vocab() && is_unnamed {
            let lists = columns.iter_mut().filter(|c| holds_integers(c) && c.width.is_some());
            let names = join_truncated(Vec::from_iter(lists.map(|column| {
                column.table = Some(VOCAB.into());
                &column.name
            })));
            found.notes.extend((!names.is_empty()).then(|| {
                format!("every list of integers is taken for words: {names}. To choose, name them with --columns")
            }));
        }
        // Exclude the specials that were added: an input id in their range would be mistaken for
        // one.
        let words = imported.word_count;
        let fields = Fields::new(columns, imported, words)?;
        fields.check_vocab("Name the field of words ids with --columns")?;
        Ok(Self { payload, shapes, fields })
    }

    fn parse(&self, buffer: &[u8], runs: Vec<RecordRun>) -> Batch {
        let mut rows = RowBuilder::new(&self.fields.all, &self.shapes, self.payload);
        let (mut machine, mut tallies) = (Unpickler::default(), Vec::new());
        for RecordRun { segment, chunk_offset, records } in runs {
            let mut tally = Tally::new(&segment, records.len());
            let mut rest = &buffer[segment.range.start..];
            for line in 0..records.len() as u32 {
                let onward = &rest[4..];
                let record = next_record(&mut rest).expect("the records were counted");
                if rows.try_push_fast(onward, record.len()) {
                    tally.rows += 1;
                    continue;
                }
                self.payload.for_each_sample(record, &mut machine, |sample| {
                    match sample.and_then(|sample| rows.push(sample)) {
                        Ok(()) => tally.rows += 1,
                        Err(error) => {
                            let error = error.with_location(describe_location(
                                records.start + line + 1,
                                chunk_offset,
                            ));
                            tally.rejected.push((line, error));
                        }
                    }
                });
            }
            tallies.push(tally);
        }
        self.fields.batch(rows.buffers, tallies)
    }
}

impl Source for Recordio {
    fn columns(&self, _: &Findings) -> Vec<Column> {
        self.fields.columns()
    }

    fn unit(&self) -> Unit {
        Unit::Record
    }

    fn identity(&self) -> u64 {
        self.fields.identity
    }

    fn manner(&self) -> String {
        format!("{:?}", (self.payload, &self.shapes))
    }

    fn ranges(&self, inputs: Inputs, number: usize) -> Result<Vec<Range<u64>>> {
        chunks::ranges(&inputs.all[number])
    }

    fn read<'s>(
        &'s self,
        inputs: Inputs<'s>,
        parts: &[Part],
        on_read: OnRead,
        emit: Emit<'s, '_>,
    ) -> Vec<Result<(Digest, PassedOver)>> {
        let mut blocks = BlockBuilder::new(self, inputs.block_bytes(), emit);
        let read = |part: &Part| Ok((blocks.read(inputs, part, on_read)?, PassedOver::default()));
        let results = until_failure(parts, read);
        _ = blocks.flush();
        results
    }

    fn tables(&self) -> Vec<(&str, &Recipe)> {
        self.fields.tables()
    }
}
