//! The source for Parquet and Arrow IPC tables. Numbers, binaries and lists of numbers become
//! mapped columns, and all other columns pass through unchanged. Token files have a source of their own.

mod columns;
mod convert;
mod datasets;
mod holdout;
mod partitions;
mod tokens;

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use arrow_array::{ArrayRef, BooleanArray};
use rayon::prelude::*;
use shardc_reader::format::lattice::{ARCHIVE, KEY};
use shardc_reader::format::manifest::{Column, LABEL, Manifest, Type, VOCAB};

use super::columnar::ArrowSlice;
use super::fields::Fields;
use super::stats::ScanStats;
use super::{Emit, ParseContext, RowBatch, SegmentCounts, Source, SourceInputs, until_failure};
use crate::arrange::are_token_files;
use crate::columns::ColumnBuffer;
use crate::error::{Error, Result};
use crate::formats::{ColumnarFile, Part, Segment};
use crate::input::{Convention, Input, InputSet, OnRead, RecordError, changed_error};
use crate::options::{Config, KindOptions, OptionGroup};
use crate::sources::KindHelp;
use crate::sources::kind::TOKENIZER_OF_IDS;
use crate::sources::{Description, InputRanges, KindSpec, PartResult, SourceSchema};
use crate::util::{join_truncated, quote_excerpt};
use crate::vocab::{Imported, TermList};
use columns::{FileSchema, SelectedColumn, StoredAs};
use partitions::PartitionColumns;

pub(super) const KIND: KindSpec = KindSpec {
    options: KindOptions {
        name: "table",
        groups: &[
            OptionGroup::Tokenizer,
            OptionGroup::Holdout,
            OptionGroup::Vocab,
            OptionGroup::Columns,
            OptionGroup::Format,
        ],
    },
    help: KindHelp {
        about: "Compile numbers, such as token ids, from Parquet, Arrow or token files",
        inputs: "An input may also be a shardc dataset, such as a compressed export, whose splits \
                 and vocabulary are then kept. Token files are Megatron's .idx and .bin, and the \
                 .bin of nanoGPT or llm.c.",
        common_options: &["holdout", "columns", "tokenizer", "vocab", "format"],
        option_overrides: &[
            TOKENIZER_OF_IDS,
            ("format", "The inputs' format; only nanogpt is not detected"),
        ],
        examples: &[
            "shardc compile table tokens.parquet -o out --columns ids=input_ids,label",
            "shardc compile table filtered.parquet -o out --vocab corpus",
            "shardc compile table spark-output/ -o out --columns ids=input_ids --tokenizer bert/",
            "shardc compile table corpus.idx -o out --tokenizer gpt2/",
        ],
    },
    convention: Convention::Tables,
    add_inputs: None,
    open: |config, imported, input_set, setup| {
        if are_token_files(input_set.inputs.iter(), &config.input)? {
            return Ok(Box::new(tokens::TokenSource::new(config, imported, input_set, setup)?));
        }
        Ok(Box::new(TableSource::new(config, imported, input_set)?))
    },
};

pub(super) struct TableSource {
    /// The selected input columns, parallel to `fields.all`.
    selected: Vec<SelectedColumn>,
    fields: Fields,
    partitions: PartitionColumns,
    /// The independently readable ranges of each input.
    ranges: Vec<Vec<Range<u64>>>,
    restores_export: bool,
}

impl TableSource {
    pub fn new(config: &Config, mut imported: Imported, input_set: &mut InputSet) -> Result<Self> {
        let partitions = PartitionColumns::new(&input_set.inputs);
        let look = |input: &Input| -> Result<(FileSchema, _)> {
            let file = ColumnarFile::open(input)?;
            let schema = file.schema();
            let in_file = schema.fields().iter().map(|f| (f.name().clone(), f.data_type().clone()));
            let mut folders = partitions.columns(input, 0);
            folders.retain(|(name, _)| schema.index_of(name).is_err());
            let folders =
                folders.into_iter().map(|(name, array)| (name, array.data_type().clone()));
            Ok((FileSchema::new(in_file.chain(folders).collect()), file.ranges()))
        };
        let files: Vec<_> = input_set.inputs.par_iter().map(look).collect();
        let (schemas, ranges): (Vec<_>, _) = files.into_iter().collect::<Result<_>>()?;
        let wanted = config.input.columns.as_deref();
        let source = input_set
            .datasets
            .first()
            .map(|folder| crate::storage::dataset::read_manifest(folder))
            .transpose()?;
        let export = source.filter(Manifest::holds_examples);
        // An export's passthrough fields are not part of its batches and may have nulls, so do not
        // map them.
        let kept = export.iter().flat_map(|export| &export.columns).filter(|c| c.ty == Type::Other);
        let kept = kept.map(|column| &column.name[..]).collect();
        let (mut selected, note) = columns::select(&input_set.inputs, &schemas, wanted, &kept)?;
        // Keys and spellings stay mapped, although they are strings.
        let is_mapped_string = |name: &str| {
            let was_mapped = |c: &Column| {
                c.name == name
                    && c.ty == Type::String
                    && (c.mapped || name == KEY && imported.tables.contains_key(ARCHIVE))
            };
            imported.columns.iter().any(was_mapped)
        };
        for selected in selected
            .iter_mut()
            .filter(|s| s.column().ty == Type::String && is_mapped_string(&s.name))
        {
            selected.stored_as = StoredAs::Bytes(Type::String);
        }
        input_set.notes.extend(note.filter(|_| input_set.datasets.is_empty()));
        let columns: Vec<_> = selected.iter().map(SelectedColumn::column).collect();
        if columns.iter().all(|column| !column.mapped) {
            let message = format!(
                "no column holds numbers, binary values or lists of numbers; the columns are: {}. \
                 Check --columns or, for text, use `compile text`",
                join_truncated(columns.iter().map(|column| quote_excerpt(&column.name)))
            );
            return Err(Error::input(&input_set.inputs[0].origin, message));
        }
        datasets::check_terms(&input_set.datasets, &imported.tables)?;
        if let Some(label) = selected
            .iter()
            .find(|selected| selected.name == LABEL && !imported.tables.contains_key(LABEL))
            && let Some(names) = class_names(&input_set.inputs, &label.input_name)?
        {
            imported.tables.insert(LABEL.into(), TermList::from_classes(names));
        }
        let words = imported.tables.get(VOCAB).map_or(0, |words| words.len());
        let fields = Fields::new(columns, imported, words)?;
        if config.vocab.import.is_some() {
            fields.check_vocab(
                "Rename the column of token ids to ids, as in --columns ids=input_ids,label",
            )?;
        }
        Ok(Self { selected, fields, partitions, ranges, restores_export: export.is_some() })
    }

    fn read_part<'s>(
        &'s self,
        inputs: SourceInputs<'s>,
        part: &Part,
        on_read: OnRead,
        emit: Emit<'s, '_>,
    ) -> PartResult {
        let input = &inputs.all[part.input];
        let file = ColumnarFile::open(input)?;
        let schema = file.schema();
        let names: HashSet<_> = self.selected.iter().map(|selected| &selected.input_name).collect();
        let mut wanted: Vec<_> = (0..schema.fields().len()).collect();
        wanted.retain(|&column| names.contains(schema.field(column).name()));
        // Use larger blocks than for text, because each block gets separate pages in every
        // passthrough column.
        let target = 4 * inputs.block_bytes_for(wanted.len() / 2);
        file.emit_slices(
            &part.range,
            &wanted,
            target,
            on_read,
            emit,
            move |slice, parse_context| {
                let ArrowSlice { batch, segment, first_row, .. } = slice;
                let folders = self.partitions.columns(input, batch.num_rows());
                let in_file = batch
                    .schema_ref()
                    .fields()
                    .iter()
                    .map(|field| field.name())
                    .zip(batch.columns());
                let by_name: HashMap<_, _> =
                    folders.iter().map(|(name, array)| (name, array)).chain(in_file).collect();
                let arrays = self
                    .selected
                    .iter()
                    .map(|selected| by_name.get(&selected.input_name).map(|&array| array.clone()));
                let arrays =
                    arrays.collect::<Option<_>>().ok_or_else(|| changed_error(&input.origin))?;
                self.parse(arrays, segment, first_row, parse_context)
            },
        )
    }

    fn convert(&self, arrays: &[ArrayRef]) -> Result<Vec<ColumnBuffer>, RecordError> {
        let columns = self.fields.all.iter().zip(&self.selected).zip(arrays);
        columns
            .map(|((field, selected), array)| convert::to_buffer(field, &selected.stored_as, array))
            .collect()
    }

    /// Converts one block of rows. The length of `segment.range` is the number of rows.
    fn parse(
        &self,
        arrays: Vec<ArrayRef>,
        segment: Segment,
        first_row: u64,
        parse_context: ParseContext,
    ) -> Result<RowBatch> {
        let mut segment_count = SegmentCounts::new(&segment, segment.range.len());
        let fail = |error: RecordError| error.to_error(&segment.stream.origin, None);
        let (arrays, buffers) = match self.convert(&arrays) {
            Ok(buffers) => (arrays, buffers),
            Err(_) => {
                let valid = self.valid_rows(&arrays, first_row, &mut segment_count);
                let arrays = filter(&arrays, valid).map_err(fail)?;
                let buffers = self.convert(&arrays).map_err(fail)?;
                (arrays, buffers)
            }
        };
        segment_count.rows = segment_count.lines - segment_count.rejected.len() as u32;
        if parse_context.holdouts.is_empty() {
            return Ok(self.fields.batch(buffers, vec![segment_count]));
        }
        let columns = self.fields.all.iter().map(|field| &field.column);
        let destinations = holdout::destinations(
            parse_context.holdouts,
            columns.zip(&buffers).zip(&arrays),
            segment_count.rows as usize,
        );
        let bytes = super::bytes_of(&buffers);
        let batch = RowBatch::per_destination(parse_context, |destination, _| {
            let is_selected =
                Vec::from_iter(destinations.iter().map(|&other| other == destination));
            let segment_count = segment_count
                .for_destination(destination, is_selected.iter().filter(|&&is| is).count());
            let buffers = filter(&arrays, is_selected).and_then(|arrays| self.convert(&arrays));
            Ok(self.fields.batch(buffers.map_err(fail)?, vec![segment_count]))
        })?;
        Ok(RowBatch { bytes, ..batch })
    }

    /// Returns, for each row of `arrays`, whether it can be stored. Records the other rows as
    /// rejected.
    fn valid_rows(
        &self,
        arrays: &[ArrayRef],
        first_row: u64,
        segment_count: &mut SegmentCounts,
    ) -> Vec<bool> {
        let is_valid = |row: u32| {
            let columns = self.fields.all.iter().zip(&self.selected).zip(arrays);
            let mut mapped = columns.filter(|((field, _), _)| field.column.mapped);
            let checked = mapped.try_for_each(|((field, selected), array)| {
                convert::to_buffer(field, &selected.stored_as, &array.slice(row as usize, 1))
                    .map(drop)
            });
            let location = || format!("row {} (counted from 0)", first_row + u64::from(row));
            checked
                .map_err(|error| {
                    segment_count.rejected.push((row, error.with_location(location())))
                })
                .is_ok()
        };
        (0..segment_count.lines).map(is_valid).collect()
    }
}

/// Returns the rows of `arrays` for which `is_kept` is true.
fn filter(arrays: &[ArrayRef], is_kept: Vec<bool>) -> Result<Vec<ArrayRef>, RecordError> {
    let is_kept = BooleanArray::from(is_kept);
    let kept = arrays.iter().map(|array| arrow_select::filter::filter(array, &is_kept));
    kept.collect::<Result<_, _>>()
        .map_err(|cause| RecordError::fatal(cause.to_string(), "Write the file again"))
}

/// Returns the class names, if `column` is a `ClassLabel` in any input. Ids are copied unchanged,
/// so all inputs must have the same names.
fn class_names(inputs: &[Input], column: &str) -> Result<Option<Vec<String>>> {
    let names = inputs.par_iter().map(|input| {
        Ok(ColumnarFile::open(input)?.class_names(column).map(|names| (input, names)))
    });
    let names = names.collect::<Vec<Result<_>>>().into_iter().collect::<Result<Vec<_>>>()?;
    let mut names = names.into_iter().flatten().filter(|(_, names)| !names.is_empty());
    let Some((first, first_names)) = names.next() else { return Ok(None) };
    match names.find(|(_, other)| *other != first_names) {
        None => Ok(Some(first_names)),
        Some((input, _)) => Err(Error::input(
            &input.origin,
            format!(
                "its ClassLabel {} has different names than in {}, so the same id would mean \
                 different classes. Save all files with the same ClassLabel",
                quote_excerpt(column),
                first.origin
            ),
        )),
    }
}

impl Source for TableSource {
    fn describe(&self) -> Description<'_> {
        Description {
            reuse_key: format!("{:?}", (&self.selected, &self.partitions)),
            restores_export: self.restores_export,
            ..self.fields.describe()
        }
    }

    fn schema(&self, _: &ScanStats) -> SourceSchema {
        let passthrough = self.selected.iter().filter_map(|selected| match &selected.stored_as {
            StoredAs::Passthrough(column, _) => Some(column.clone()),
            _ => None,
        });
        SourceSchema {
            passthrough: passthrough.collect(),
            ..SourceSchema::new(self.fields.columns())
        }
    }

    fn ranges(&self, _: SourceInputs, index: usize) -> Result<InputRanges> {
        Ok(InputRanges::new(self.ranges[index].clone()))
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
}
