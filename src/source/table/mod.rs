//! Any table in Parquet or Arrow IPC: its numbers, binaries and lists of numbers become mapped
//! columns, and the rest stays as it is.

mod columns;
mod convert;
mod datasets;
mod partitions;

use std::ops::Range;

use arrow_array::{ArrayRef, BooleanArray};
use rayon::prelude::*;
use shardc_reader::format::lattice::{ARCHIVE, KEY};
use shardc_reader::format::manifest::{Column, LABEL, Type, VOCAB};

use super::columnar::{File, Slice};
use super::fields::Fields;
use super::{Batch, Emit, Findings, Inputs, Source, Tally, Unit, until_failure};
use crate::cells::Cells;
use crate::input::{Digest, Fault, Found, Input, OnRead, Part, PassedOver, Segment, changed};
use crate::printing::{listed, quoted};
use crate::vocab::{Imported, Recipe, TermList};
use crate::write::Foreign;
use crate::{Error, Options, Result};
use columns::{Header, Storage, Taken};
pub(super) use datasets::{check_shards, split_datasets};
use partitions::Partitions;

pub(super) struct Table {
    /// As in `fields`.
    taken: Vec<Taken>,
    fields: Fields,
    partitions: Partitions,
    /// For each input.
    ranges: Vec<Vec<Range<u64>>>,
}

impl Table {
    pub fn new(options: &Options, mut imported: Imported, found: &mut Found) -> Result<Self> {
        let partitions = Partitions::new(&found.inputs);
        let look = |input: &Input| -> Result<(Header, _)> {
            let file = File::open(input)?;
            let schema = file.schema();
            let own = schema.fields().iter().map(|f| (f.name().clone(), f.data_type().clone()));
            let mut folders = partitions.columns(input, 0);
            folders.retain(|(name, _)| schema.index_of(name).is_err());
            let folders =
                folders.into_iter().map(|(name, array)| (name, array.data_type().clone()));
            Ok((own.chain(folders).collect(), file.ranges()))
        };
        let files: Vec<_> = found.inputs.par_iter().map(look).collect();
        let (headers, ranges): (Vec<_>, _) = files.into_iter().collect::<Result<_>>()?;
        let wanted = options.columns.as_deref();
        let (mut taken, note) = columns::take(&found.inputs, &headers, wanted)?;
        if imported.tables.contains_key(ARCHIVE) {
            // The keys of lattices stay mapped.
            let is_key =
                |taken: &&mut Taken| taken.name == KEY && taken.column().ty == Type::String;
            taken
                .iter_mut()
                .filter(is_key)
                .for_each(|key| key.storage = Storage::Bytes(Type::String));
        }
        found.notes.extend(note.filter(|_| found.datasets.is_empty()));
        let columns: Vec<_> = taken.iter().map(Taken::column).collect();
        if columns.iter().all(|column| !column.mapped) {
            let message = format!(
                "no column is a number, a binary or a list of numbers; there are: {}. Check \
                 --columns or, for text, use compile text",
                listed(columns.iter().map(|column| quoted(&column.name)))
            );
            return Err(Error::input(&found.inputs[0].origin, message));
        }
        datasets::check_terms(&found.datasets, &imported.tables)?;
        if let Some(label) =
            taken.iter().find(|taken| taken.name == LABEL && !imported.tables.contains_key(LABEL))
            && let Some(names) = class_names(&found.inputs, &label.own_name)?
        {
            imported.tables.insert(LABEL.into(), TermList::of_classes(names));
        }
        let words = imported.tables.get(VOCAB).map_or(0, |words| words.len());
        let fields = Fields::new(columns, imported, words)?;
        if options.vocab.is_some() {
            fields.check_vocab("Call the words ids, as in --columns ids=input_ids,label")?;
        }
        Ok(Self { taken, fields, partitions, ranges })
    }

    fn read_part<'s>(
        &'s self,
        inputs: Inputs<'s>,
        part: &Part,
        on_read: OnRead,
        emit: Emit<'s, '_>,
    ) -> Result<(Digest, PassedOver)> {
        let input = &inputs.all[part.input];
        let file = File::open(input)?;
        let schema = file.schema();
        let is_taken = |name: &str| self.taken.iter().any(|taken| taken.own_name == name);
        let mut wanted: Vec<_> = (0..schema.fields().len()).collect();
        wanted.retain(|&column| is_taken(schema.field(column).name()));
        // Larger than those of text, as each has pages of its own in every foreign column.
        let target = 4 * inputs.block_bytes();
        file.emit(&part.range, &wanted, target, on_read, emit, move |slice, _| {
            let Slice { batch, segment, first_row, .. } = slice;
            let folders = self.partitions.columns(input, batch.num_rows());
            let arrays = self.taken.iter().map(|Taken { own_name, .. }| {
                let in_folder = || folders.iter().find(|(name, _)| name == own_name).map(|f| &f.1);
                batch.column_by_name(own_name).or_else(in_folder).cloned()
            });
            let arrays = arrays.collect::<Option<_>>().ok_or_else(|| changed(&input.origin))?;
            self.parse(arrays, segment, first_row)
        })
    }

    fn convert(&self, arrays: &[ArrayRef]) -> Result<Vec<Cells>, Fault> {
        let columns = self.fields.all.iter().zip(&self.taken).zip(arrays);
        columns
            .map(|((field, taken), array)| convert::cells(field, &taken.storage, array))
            .collect()
    }

    /// The range of `segment` has an item for each row.
    fn parse(&self, arrays: Vec<ArrayRef>, segment: Segment, first_row: u64) -> Result<Batch> {
        let mut tally = Tally::new(&segment, segment.range.len());
        let cells = self.convert(&arrays).or_else(|_| {
            let mut is_sound = |row: usize| {
                let mapped = self.fields.all.iter().zip(&self.taken).zip(&arrays);
                let mut mapped = mapped.filter(|((field, _), _)| field.column.mapped);
                let checked = mapped.try_for_each(|((field, taken), array)| {
                    convert::cells(field, &taken.storage, &array.slice(row, 1)).map(drop)
                });
                let place = || format!("row {} (counted from 0)", first_row + row as u64);
                checked
                    .map_err(|fault| tally.rejected.push((row as u32, fault.at(place()))))
                    .is_ok()
            };
            let sound =
                BooleanArray::from(Vec::from_iter(segment.range.clone().map(&mut is_sound)));
            let kept = arrays.iter().map(|array| arrow_select::filter::filter(array, &sound));
            let kept = kept.collect::<Result<Vec<_>, _>>();
            self.convert(&kept.map_err(|cause| Fault::fatal(cause.to_string(), "Write it again"))?)
        });
        let cells = cells.map_err(|fault| fault.error(&segment.stream.origin, None))?;
        tally.rows = tally.lines - tally.rejected.len() as u32;
        Ok(self.fields.batch(cells, vec![tally]))
    }
}

/// The names of the classes, if `column` is a `ClassLabel` in any input. Ids are not changed here, so
/// the inputs must agree on them.
fn class_names(inputs: &[Input], column: &str) -> Result<Option<Vec<String>>> {
    let names = inputs
        .par_iter()
        .map(|input| Ok(File::open(input)?.class_names(column).map(|names| (input, names))));
    let names = names.collect::<Vec<Result<_>>>().into_iter().collect::<Result<Vec<_>>>()?;
    let mut names = names.into_iter().flatten().filter(|(_, names)| !names.is_empty());
    let Some((first, own)) = names.next() else { return Ok(None) };
    match names.find(|(_, other)| *other != own) {
        None => Ok(Some(own)),
        Some((input, _)) => Err(Error::input(
            &input.origin,
            format!(
                "its ClassLabel {} has other names than in {}, so the same id means another class. Save \
                 all files with one ClassLabel",
                quoted(column),
                first.origin
            ),
        )),
    }
}

impl Source for Table {
    fn columns(&self, _: &Findings) -> Vec<Column> {
        self.fields.columns()
    }

    fn foreign(&self, _: &Findings) -> Vec<Foreign> {
        let foreign = |taken: &Taken| match &taken.storage {
            Storage::Foreign(foreign, _) => Some(foreign.clone()),
            _ => None,
        };
        self.taken.iter().filter_map(foreign).collect()
    }

    fn unit(&self) -> Unit {
        Unit::Record
    }

    fn identity(&self) -> u64 {
        self.fields.identity
    }

    fn manner(&self) -> String {
        format!("{:?}", (&self.taken, &self.partitions))
    }

    fn ranges(&self, _: Inputs, number: usize) -> Result<Vec<Range<u64>>> {
        Ok(self.ranges[number].clone())
    }

    fn read<'s>(
        &'s self,
        inputs: Inputs<'s>,
        parts: &[Part],
        on_read: OnRead,
        emit: Emit<'s, '_>,
    ) -> Vec<Result<(Digest, PassedOver)>> {
        until_failure(parts, |part| self.read_part(inputs, part, on_read, emit))
    }

    fn tables(&self) -> Vec<(&str, &Recipe)> {
        self.fields.tables()
    }
}
