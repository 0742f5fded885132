//! A file's columns, and the encoding of one row group of them.

use std::sync::Arc;

use parquet::basic::{LogicalType, Repetition, Type as Physical};
use parquet::errors::Result;
use parquet::schema::types::{SchemaDescPtr, SchemaDescriptor, Type as Field, TypePtr};
use shardc_reader::format::manifest::{Column, Type};

use super::chunk::Chunk;
use super::{mapped, plain};
use crate::cells::Cells;

#[derive(Debug)]
pub(crate) struct Schema {
    columns: Vec<Column>,
    /// For each column, where its cells come from.
    fillers: Vec<Filler>,
    pub(super) parquet: SchemaDescPtr,
}

#[derive(Clone, Copy, Debug)]
enum Filler {
    /// The caller's cells of this number.
    Given(usize),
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
}

impl Schema {
    /// The `given` columns, with the offset columns that they name after the last mapped one.
    pub fn new(given: Vec<Column>) -> Self {
        let mut offsets: Vec<(Column, Filler)> = Vec::new();
        for (number, name) in
            given.iter().enumerate().filter_map(|(i, c)| Some((i, c.offsets.as_ref()?)))
        {
            if offsets.iter().all(|(column, _)| column.name != *name) {
                offsets.push((super::mapped(name, Type::Int64), Filler::OffsetsOf(number)));
            }
        }
        let at = given.iter().rposition(|column| column.mapped).map_or(0, |last| last + 1);
        let mut all: Vec<_> = given.into_iter().zip((0..).map(Filler::Given)).collect();
        all.splice(at..at, offsets);
        let (columns, fillers): (Vec<_>, Vec<_>) = all.into_iter().unzip();

        let fields = columns.iter().map(field).collect::<Result<_>>();
        let message =
            fields.and_then(|all| Field::group_type_builder("shardc").with_fields(all).build());
        let message = message.expect("each logical type fits its physical one");
        Self { columns, fillers, parquet: Arc::new(SchemaDescriptor::new(Arc::new(message))) }
    }

    pub fn columns(&self) -> &[Column] {
        &self.columns
    }

    pub fn first_offsets(&self) -> Offsets {
        Offsets(vec![0; self.columns.len()])
    }

    /// Encodes one or more rows. `cells` has an item for each column given to [`Self::new`].
    pub fn encode<'a>(
        &self,
        rows: usize,
        cells: &'a [Cells],
        starts: &Offsets,
    ) -> Result<RowGroup<'a>> {
        let chunks =
            self.columns.iter().zip(&self.fillers).enumerate().map(|(i, (column, filler))| {
                let descriptor = self.parquet.column(i);
                match *filler {
                    Filler::Given(given) if column.mapped => {
                        mapped::encode(descriptor, column, &cells[given])
                    }
                    Filler::Given(given) => plain::encode(descriptor, &cells[given]),
                    Filler::OffsetsOf(given) => {
                        mapped::offsets(descriptor, &cells[given], starts.0[given])
                    }
                }
            });
        Ok(RowGroup { rows, chunks: chunks.collect::<Result<_>>()? })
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
        Type::String => value(name, Physical::BYTE_ARRAY, Some(LogicalType::String)),
        Type::Int32List => list(Physical::INT32, None),
        Type::Int8List => list(Physical::INT32, Some(LogicalType::integer(8, true))),
        Type::FloatList => list(Physical::FLOAT, None),
        Type::StringList => list(Physical::BYTE_ARRAY, Some(LogicalType::String)),
    }
}
