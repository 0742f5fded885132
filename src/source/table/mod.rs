//! The source for Parquet and Arrow IPC tables. Numbers, binaries and lists of numbers become
//! mapped columns, and all other columns pass through unchanged.

mod columns;
mod convert;
mod datasets;
mod holdout;
mod partitions;

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use arrow_array::{ArrayRef, BooleanArray};
use rayon::prelude::*;
use shardc_reader::format::lattice::{ARCHIVE, KEY};
use shardc_reader::format::manifest::{Column, LABEL, Manifest, Type, VOCAB};

use super::columnar::{File, Slice};
use super::fields::Fields;
use super::{Batch, Emit, Findings, Inputs, Reading, Source, Tally, Unit, until_failure};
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
    /// The selected input columns, parallel to `fields.all`.
    taken: Vec<Taken>,
    fields: Fields,
    partitions: Partitions,
    /// The independently readable ranges of each input.
    ranges: Vec<Vec<Range<u64>>>,
    restores_export: bool,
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
            Ok((Header::new(own.chain(folders).collect()), file.ranges()))
        };
        let files: Vec<_> = found.inputs.par_iter().map(look).collect();
        let (headers, ranges): (Vec<_>, _) = files.into_iter().collect::<Result<_>>()?;
        let wanted = options.columns.as_deref();
        let source = found.datasets.first().map(|folder| Manifest::read(folder)).transpose()?;
        let export = source.filter(Manifest::holds_examples);
        // An export's passthrough fields are not part of its batches and may have nulls, so do not
        // map them.
        let kept = export.iter().flat_map(|export| &export.columns).filter(|c| c.ty == Type::Other);
        let kept = kept.map(|column| &column.name[..]).collect();
        let (mut taken, note) = columns::take(&found.inputs, &headers, wanted, &kept)?;
        if imported.tables.contains_key(ARCHIVE) {
            // Lattice keys stay mapped, although they are strings.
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
        if options.names_vocabulary() {
            fields.check_vocab(
                "Give the column of token ids the name ids, as in --columns ids=input_ids,label",
            )?;
        }
        Ok(Self { taken, fields, partitions, ranges, restores_export: export.is_some() })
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
        let names: HashSet<_> = self.taken.iter().map(|taken| &taken.own_name).collect();
        let mut wanted: Vec<_> = (0..schema.fields().len()).collect();
        wanted.retain(|&column| names.contains(schema.field(column).name()));
        // Use larger blocks than for text, because each block gets separate pages in every
        // passthrough column.
        let target = 4 * inputs.block_bytes_for(wanted.len() / 2);
        file.emit(&part.range, &wanted, target, on_read, emit, move |slice, reading| {
            let Slice { batch, segment, first_row, .. } = slice;
            let folders = self.partitions.columns(input, batch.num_rows());
            let own =
                batch.schema_ref().fields().iter().map(|field| field.name()).zip(batch.columns());
            let by_name: HashMap<_, _> =
                folders.iter().map(|(name, array)| (name, array)).chain(own).collect();
            let arrays = self
                .taken
                .iter()
                .map(|taken| by_name.get(&taken.own_name).map(|&array| array.clone()));
            let arrays = arrays.collect::<Option<_>>().ok_or_else(|| changed(&input.origin))?;
            self.parse(arrays, segment, first_row, reading)
        })
    }

    fn convert(&self, arrays: &[ArrayRef]) -> Result<Vec<Cells>, Fault> {
        let columns = self.fields.all.iter().zip(&self.taken).zip(arrays);
        columns
            .map(|((field, taken), array)| convert::cells(field, &taken.storage, array))
            .collect()
    }

    /// Converts one block of rows. The length of `segment.range` is the number of rows.
    fn parse(
        &self,
        arrays: Vec<ArrayRef>,
        segment: Segment,
        first_row: u64,
        reading: Reading,
    ) -> Result<Batch> {
        let mut tally = Tally::new(&segment, segment.range.len());
        let fail = |fault: Fault| fault.error(&segment.stream.origin, None);
        let (arrays, cells) = match self.convert(&arrays) {
            Ok(cells) => (arrays, cells),
            Err(_) => {
                let valid = self.valid_rows(&arrays, first_row, &mut tally);
                let arrays = filter(&arrays, valid).map_err(fail)?;
                let cells = self.convert(&arrays).map_err(fail)?;
                (arrays, cells)
            }
        };
        tally.rows = tally.lines - tally.rejected.len() as u32;
        if reading.shares.is_empty() {
            return Ok(self.fields.batch(cells, vec![tally]));
        }
        let columns = self.fields.all.iter().map(|field| &field.column);
        let places = holdout::destinations(
            reading.shares,
            columns.zip(&cells).zip(&arrays),
            tally.rows as usize,
        );
        let bytes = super::bytes_of(&cells);
        let batch = Batch::of_shares(reading, |place, _| {
            let is_own = Vec::from_iter(places.iter().map(|&other| other == place));
            let tally = tally.share(place, is_own.iter().filter(|&&is| is).count());
            let cells = filter(&arrays, is_own).and_then(|arrays| self.convert(&arrays));
            Ok(self.fields.batch(cells.map_err(fail)?, vec![tally]))
        })?;
        Ok(Batch { bytes, ..batch })
    }

    /// Returns, for each row of `arrays`, whether it can be stored. Records the other rows as
    /// rejected.
    fn valid_rows(&self, arrays: &[ArrayRef], first_row: u64, tally: &mut Tally) -> Vec<bool> {
        let is_valid = |row: u32| {
            let columns = self.fields.all.iter().zip(&self.taken).zip(arrays);
            let mut mapped = columns.filter(|((field, _), _)| field.column.mapped);
            let checked = mapped.try_for_each(|((field, taken), array)| {
                convert::cells(field, &taken.storage, &array.slice(row as usize, 1)).map(drop)
            });
            let place = || format!("row {} (counted from 0)", first_row + u64::from(row));
            checked.map_err(|fault| tally.rejected.push((row, fault.at(place())))).is_ok()
        };
        (0..tally.lines).map(is_valid).collect()
    }
}

/// Returns the rows of `arrays` for which `is_kept` is true.
fn filter(arrays: &[ArrayRef], is_kept: Vec<bool>) -> Result<Vec<ArrayRef>, Fault> {
    let is_kept = BooleanArray::from(is_kept);
    let kept = arrays.iter().map(|array| arrow_select::filter::filter(array, &is_kept));
    kept.collect::<Result<_, _>>()
        .map_err(|cause| Fault::fatal(cause.to_string(), "Write it again"))
}

/// Returns the class names, if `column` is a `ClassLabel` in any input. Ids are copied unchanged,
/// so all inputs must have the same names.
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

    fn restores_export(&self) -> bool {
        self.restores_export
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
