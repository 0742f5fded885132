//! Defines a file's columns and Parquet schema, and encodes row groups of them.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use parquet::basic::{Compression, LogicalType, Repetition, Type as Physical};
use parquet::errors::Result;
use parquet::schema::types::{SchemaDescPtr, SchemaDescriptor, Type as Field, TypePtr};
use shardc_reader::format::manifest::{Column, Type};

use super::chunk::Chunk;
use super::passthrough::{self, PassthroughColumn};
use super::{mapped, plain};
use crate::columns::{ColumnBuffer, GROUP_VALUES, mapped_column};
use crate::util::Pool;

#[derive(Debug)]
pub(crate) struct Schema {
    columns: Vec<Column>,
    /// For each column, where its values come from.
    sources: Vec<ColumnSource>,
    /// The codec of the plain columns. Passthrough columns are compressed even if this is
    /// `UNCOMPRESSED`.
    codec: Compression,
    pub(super) parquet: SchemaDescPtr,
    /// Reusable memory for the arrays of mapped chunks.
    pool: Pool<Vec<u8>>,
}

#[derive(Clone, Copy, Debug)]
enum ColumnSource {
    /// The caller's column buffer at this index.
    Buffer(usize),
    /// The encoded pages in the buffer at this index, and the column's number of Parquet leaf
    /// columns.
    PassthroughColumn(usize, usize),
    /// The row offsets of the buffer at this index.
    OffsetsOf(usize),
}

/// For each of the caller's columns, the number of values in the file so far.
#[derive(Clone, Debug)]
pub(crate) struct Offsets(Vec<i64>);

impl Offsets {
    /// Advances past a row group, and returns the offsets at which it starts.
    pub fn advance(&mut self, data: &[ColumnBuffer]) -> Self {
        let starts = self.clone();
        self.0.iter_mut().zip(data).for_each(|(end, data)| {
            *end += data.lengths.iter().map(|&length| i64::from(length)).sum::<i64>()
        });
        starts
    }
}

/// An encoded row group that has no position in a file yet.
#[derive(Debug)]
pub(crate) struct RowGroup<'a> {
    pub(super) rows: usize,
    pub(super) chunks: Vec<Chunk<'a>>,
    pool: &'a Pool<Vec<u8>>,
}

impl Drop for RowGroup<'_> {
    fn drop(&mut self) {
        for chunk in self.chunks.iter_mut().filter(|chunk| chunk.array.is_some()).rev() {
            // The buffer of a very long row is not pooled.
            if let Some(Cow::Owned(array)) = chunk.parts.pop()
                && array.capacity() <= 16 * GROUP_VALUES
            {
                self.pool.put(array);
            }
        }
    }
}

impl Schema {
    /// Makes a schema of the `given` columns, and inserts the offset columns that they name after
    /// the last mapped one.
    pub fn new(given: Vec<Column>) -> Self {
        Self::with_passthrough(given, &[])
    }

    /// Does what [`Self::new`] does, where some of the `given` columns are passthrough columns.
    pub fn with_passthrough(given: Vec<Column>, passthrough: &[PassthroughColumn]) -> Self {
        let passthrough: HashMap<_, _> =
            passthrough.iter().map(|f| (f.field().name(), f)).collect();
        let passthrough = |column: &Column| passthrough.get(&column.name[..]).copied();
        let mut named = HashSet::new();
        let mut offsets: Vec<(Column, ColumnSource)> = Vec::new();
        for (number, name) in
            given.iter().enumerate().filter_map(|(i, c)| Some((i, c.offsets.as_ref()?)))
        {
            if named.insert(name) {
                offsets.push((mapped_column(name, Type::Int64), ColumnSource::OffsetsOf(number)));
            }
        }
        let at = given.iter().rposition(|column| column.mapped).map_or(0, |last| last + 1);
        let with_source = |(number, column): (usize, Column)| match passthrough(&column) {
            Some(passthrough) => {
                (column, ColumnSource::PassthroughColumn(number, passthrough.leaf_count()))
            }
            None => (column, ColumnSource::Buffer(number)),
        };
        let mut all: Vec<_> = given.into_iter().enumerate().map(with_source).collect();
        all.splice(at..at, offsets);
        let (columns, sources): (Vec<_>, Vec<_>) = all.into_iter().unzip();

        let field = |column| {
            passthrough(column).map_or_else(|| parquet_field(column), |f| Ok(f.field().clone()))
        };
        let fields = columns.iter().map(field).collect::<Result<_>>();
        let message =
            fields.and_then(|all| Field::group_type_builder("shardc").with_fields(all).build());
        let message = message.expect("each logical type fits its physical one");
        let parquet = Arc::new(SchemaDescriptor::new(Arc::new(message)));
        Self { columns, sources, codec: Compression::UNCOMPRESSED, parquet, pool: Pool::default() }
    }

    /// Makes a schema in which all `given` columns are plain or passthrough, and compressed with
    /// `codec`.
    pub fn compressed(
        given: Vec<Column>,
        passthrough: &[PassthroughColumn],
        codec: Compression,
    ) -> Self {
        let plain = |column| Column { mapped: false, width: None, offsets: None, ..column };
        Self {
            codec,
            ..Self::with_passthrough(given.into_iter().map(plain).collect(), passthrough)
        }
    }

    pub fn columns(&self) -> &[Column] {
        &self.columns
    }

    pub fn initial_offsets(&self) -> Offsets {
        Offsets(vec![0; self.columns.len()])
    }

    /// Encodes a row group of at least one row. `data` has a buffer for each column given to
    /// [`Self::new`].
    pub fn encode<'a>(
        &'a self,
        rows: usize,
        data: &'a [ColumnBuffer],
        starts: &Offsets,
    ) -> Result<RowGroup<'a>> {
        self.encode_from(0, rows, data, starts)
    }

    /// Does what [`Self::encode`] does, but leaves out the first column, whose buffer needs only its
    /// lengths. That column's chunk is in the file's [prefix](super::Prefix).
    pub fn encode_without_ids<'a>(
        &'a self,
        rows: usize,
        data: &'a [ColumnBuffer],
        starts: &Offsets,
    ) -> Result<RowGroup<'a>> {
        self.encode_from(1, rows, data, starts)
    }

    fn encode_from<'a>(
        &'a self,
        first: usize,
        rows: usize,
        data: &'a [ColumnBuffer],
        starts: &Offsets,
    ) -> Result<RowGroup<'a>> {
        let mut rest = &self.parquet.columns()[first..];
        let chunks = self.columns.iter().zip(&self.sources).skip(first).map(|(column, &source)| {
            let count =
                if let ColumnSource::PassthroughColumn(_, leaves) = source { leaves } else { 1 };
            let leaves;
            (leaves, rest) = rest.split_at(count);
            match source {
                ColumnSource::Buffer(given) if column.mapped => {
                    mapped::encode(leaves[0].clone(), column, &data[given], &self.pool)
                }
                ColumnSource::Buffer(given) => {
                    plain::encode(leaves[0].clone(), &data[given], self.codec)
                }
                ColumnSource::PassthroughColumn(given, _) => {
                    passthrough::encode(leaves, &data[given], self.codec)
                }
                ColumnSource::OffsetsOf(given) => mapped::encode_offsets(
                    leaves[0].clone(),
                    &data[given],
                    starts.0[given],
                    &self.pool,
                ),
            }
        });
        Ok(RowGroup { rows, chunks: chunks.collect::<Result<_>>()?, pool: &self.pool })
    }
}

fn parquet_field(Column { name, ty, .. }: &Column) -> Result<TypePtr> {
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
