//! A file's columns, and the encoding of one row group of them.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use parquet::basic::{Compression, LogicalType, Repetition, Type as Physical};
use parquet::errors::Result;
use parquet::schema::types::{SchemaDescPtr, SchemaDescriptor, Type as Field, TypePtr};
use shardc_reader::format::manifest::{Column, Type};

use super::chunk::Chunk;
use super::{Foreign, foreign, mapped, plain};
use crate::cells::{Cells, GROUP_VALUES};
use crate::memory::Pool;

#[derive(Debug)]
pub(crate) struct Schema {
    columns: Vec<Column>,
    /// For each column, where its cells come from.
    fillers: Vec<Filler>,
    /// That of the plain columns. Foreign ones are compressed even without it.
    codec: Compression,
    pub(super) parquet: SchemaDescPtr,
    /// For the arrays of mapped chunks.
    buffers: Pool<Vec<u8>>,
}

#[derive(Clone, Copy, Debug)]
enum Filler {
    /// The caller's cells of this number.
    Given(usize),
    /// The pages in those cells, for this many of Parquet's leaf columns.
    Foreign(usize, usize),
    /// The offsets of those cells' rows.
    OffsetsOf(usize),
}

/// For each of the caller's columns, how many values a file holds so far.
#[derive(Clone, Debug)]
pub(crate) struct Offsets(Vec<i64>);

impl Offsets {
    /// Moves past a row group, and returns where it starts.
    pub fn advance(&mut self, cells: &[Cells]) -> Self {
        let starts = self.clone();
        self.0.iter_mut().zip(cells).for_each(|(end, cells)| *end += cells.values.len() as i64);
        starts
    }
}

/// An encoded row group, which does not know its place in the file yet.
#[derive(Debug)]
pub(crate) struct RowGroup<'a> {
    pub(super) rows: usize,
    pub(super) chunks: Vec<Chunk<'a>>,
    buffers: &'a Pool<Vec<u8>>,
}

impl Drop for RowGroup<'_> {
    fn drop(&mut self) {
        for chunk in self.chunks.iter_mut().filter(|chunk| chunk.array.is_some()).rev() {
            // A very long row's memory is not kept.
            if let Some(Cow::Owned(array)) = chunk.parts.pop()
                && array.capacity() <= 16 * GROUP_VALUES
            {
                self.buffers.put(array);
            }
        }
    }
}

impl Schema {
    /// The `given` columns, with the offset columns that they name after the last mapped one.
    pub fn new(given: Vec<Column>) -> Self {
        Self::with_foreign(given, &[])
    }

    /// The same, where some of the `given` columns are `foreign`.
    pub fn with_foreign(given: Vec<Column>, foreign: &[Foreign]) -> Self {
        let foreign: HashMap<_, _> = foreign.iter().map(|f| (f.field().name(), f)).collect();
        let foreign = |column: &Column| foreign.get(&column.name[..]).copied();
        let mut named = HashSet::new();
        let mut offsets: Vec<(Column, Filler)> = Vec::new();
        for (number, name) in
            given.iter().enumerate().filter_map(|(i, c)| Some((i, c.offsets.as_ref()?)))
        {
            if named.insert(name) {
                offsets.push((super::mapped(name, Type::Int64), Filler::OffsetsOf(number)));
            }
        }
        let at = given.iter().rposition(|column| column.mapped).map_or(0, |last| last + 1);
        let with_filler = |(number, column): (usize, Column)| match foreign(&column) {
            Some(foreign) => (column, Filler::Foreign(number, foreign.leaves())),
            None => (column, Filler::Given(number)),
        };
        let mut all: Vec<_> = given.into_iter().enumerate().map(with_filler).collect();
        all.splice(at..at, offsets);
        let (columns, fillers): (Vec<_>, Vec<_>) = all.into_iter().unzip();

        let field =
            |column| foreign(column).map_or_else(|| field(column), |f| Ok(f.field().clone()));
        let fields = columns.iter().map(field).collect::<Result<_>>();
        let message =
            fields.and_then(|all| Field::group_type_builder("shardc").with_fields(all).build());
        let message = message.expect("each logical type fits its physical one");
        let parquet = Arc::new(SchemaDescriptor::new(Arc::new(message)));
        Self {
            columns,
            fillers,
            codec: Compression::UNCOMPRESSED,
            parquet,
            buffers: Pool::default(),
        }
    }

    /// The `given` columns, none of them mapped. Some are `foreign`.
    pub fn compressed(given: Vec<Column>, foreign: &[Foreign], codec: Compression) -> Self {
        let plain = |column| Column { mapped: false, width: None, offsets: None, ..column };
        Self { codec, ..Self::with_foreign(given.into_iter().map(plain).collect(), foreign) }
    }

    pub fn columns(&self) -> &[Column] {
        &self.columns
    }

    pub fn first_offsets(&self) -> Offsets {
        Offsets(vec![0; self.columns.len()])
    }

    /// Encodes one or more rows. `cells` has an item for each column given to [`Self::new`].
    pub fn encode<'a>(
        &'a self,
        rows: usize,
        cells: &'a [Cells],
        starts: &Offsets,
    ) -> Result<RowGroup<'a>> {
        let mut rest = self.parquet.columns();
        let chunks = self.columns.iter().zip(&self.fillers).map(|(column, &filler)| {
            let count = if let Filler::Foreign(_, leaves) = filler { leaves } else { 1 };
            let leaves;
            (leaves, rest) = rest.split_at(count);
            match filler {
                Filler::Given(given) if column.mapped => {
                    mapped::encode(leaves[0].clone(), column, &cells[given], &self.buffers)
                }
                Filler::Given(given) => plain::encode(leaves[0].clone(), &cells[given], self.codec),
                Filler::Foreign(given, _) => foreign::encode(leaves, &cells[given], self.codec),
                Filler::OffsetsOf(given) => mapped::offsets(
                    leaves[0].clone(),
                    &cells[given],
                    starts.0[given],
                    &self.buffers,
                ),
            }
        });
        Ok(RowGroup { rows, chunks: chunks.collect::<Result<_>>()?, buffers: &self.buffers })
    }
}

fn field(Column { name, ty, .. }: &Column) -> Result<TypePtr> {
    let value = |name, physical, logical| {
        let value = Field::primitive_type_builder(name, physical).with_logical_type(logical);
        value.with_repetition(Repetition::REQUIRED).build().map(Arc::new)
    };
    let group = |name, repetition, logical, field| {
        let group = Field::group_type_builder(name).with_repetition(repetition);
        group.with_logical_type(logical).with_fields(vec![field]).build().map(Arc::new)
    };
    let list = |physical, logical| {
        let element = value("element", physical, logical)?;
        let list = group("list", Repetition::REPEATED, None, element)?;
        group(name, Repetition::REQUIRED, Some(LogicalType::List), list)
    };
    match ty {
        Type::Int32 => value(name, Physical::INT32, None),
        Type::Int64 => value(name, Physical::INT64, None),
        Type::Float => value(name, Physical::FLOAT, None),
        Type::Double => value(name, Physical::DOUBLE, None),
        Type::String => value(name, Physical::BYTE_ARRAY, Some(LogicalType::String)),
        Type::Binary => value(name, Physical::BYTE_ARRAY, None),
        Type::Int32List => list(Physical::INT32, None),
        Type::Int8List => list(Physical::INT32, Some(LogicalType::integer(8, true))),
        Type::Int64List => list(Physical::INT64, None),
        Type::FloatList => list(Physical::FLOAT, None),
        Type::DoubleList => list(Physical::DOUBLE, None),
        Type::Other => unreachable!("such a column is foreign"),
        Type::StringList => list(Physical::BYTE_ARRAY, Some(LogicalType::String)),
    }
}
