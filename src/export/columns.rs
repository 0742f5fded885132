//! Converts the tensors of a batch to the columns of an exported shard.

use parquet::basic::Compression;
use shardc_reader::format::manifest::{Column, Counts, ROW, Type};
use shardc_reader::view::Spec;
use shardc_reader::{Batch, Data, Dataset, Form, Role, Split, Tensor, View};

use super::plain::PlainColumns;
use crate::columns::{ColumnBuffer, Values, id_width, mapped_column};
use crate::error::Result;
use crate::options::Codec;
use crate::parquet::Schema;

pub(crate) struct ExportColumns {
    /// The tensors, then `row`, then the source's plain columns. Batches have their own `index`, so
    /// the stored `index` is a plain column.
    pub schema: Schema,
    /// The number of mapped values in a row. A variable-length column counts as one.
    pub width: usize,
    /// The columns that the schema was built from, as they would be without compression.
    declared: Vec<Column>,
    unknown_id: Option<i32>,
    pub plain: PlainColumns,
    codec: Compression,
}

fn stored_tensors(batch: &Batch) -> impl Iterator<Item = (usize, &Tensor)> {
    batch.tensors().iter().enumerate().filter(|(_, tensor)| tensor.form() != Form::Offsets)
}

fn column_for(tensor: &Tensor, source: &Dataset) -> Result<Column> {
    let name = tensor.name();
    let is_scalar = tensor.form() == Form::Scalar;
    let (scalar, list) = match tensor.data() {
        Data::I64(_) if name == "index" => return Ok(Column::plain(name, Type::Int64)),
        Data::I64(_) => (Type::Int64, Type::Int64List),
        Data::I32(_) => (Type::Int32, Type::Int32List),
        Data::F32(_) => (Type::Float, Type::FloatList),
        Data::F64(_) => (Type::Double, Type::DoubleList),
        Data::Bool(_) | Data::I8(_) if !is_scalar => (Type::Int8List, Type::Int8List),
        Data::U8(_) if source.manifest().is_text(name) => (Type::String, Type::String),
        Data::U8(_) => (Type::Binary, Type::Binary),
        _ => unreachable!("no view has a column such as {name}"),
    };
    let mut column = mapped_column(name, if is_scalar { scalar } else { list });
    if let (Form::Ragged, &[_, step_width]) = (tensor.form(), tensor.shape()) {
        column.step_width = Some(step_width);
    } else if let [_, shape @ ..] = tensor.shape()
        && !shape.is_empty()
    {
        (column.shape, column.offsets) = (Some(shape.into()), None);
    }
    if let Some(table) = tensor.table() {
        let width = id_width(source.table(table)?.len());
        (column.table, column.width) = (Some(table.into()), column.width.map(|_| width));
    }
    Ok(column)
}

impl ExportColumns {
    /// Derives the columns from an empty batch of `view`, all of whose batches must have one shape.
    pub fn new(
        spec: &Spec,
        view: &View,
        source: &Dataset,
        compress: Option<Codec>,
    ) -> Result<Self> {
        let mut batch = Batch::new();
        view.take(&[], 0, 0, &mut batch)?;
        let declared = stored_tensors(&batch).map(|(_, tensor)| column_for(tensor, source));
        let mut declared = declared.collect::<Result<Vec<_>>>()?;
        declared.push(Column::plain(ROW, Type::Int64));
        let plain = PlainColumns::new(source, spec, &declared)?;
        declared.extend_from_slice(&plain.columns);
        let codec = compress
            .map_or(Compression::UNCOMPRESSED, |Codec::Zstd| Compression::ZSTD(Default::default()));
        Ok(Self {
            width: declared.iter().filter(|c| c.mapped).map(|c| c.length().unwrap_or(1)).sum(),
            unknown_id: source.vocab().ok().and_then(|vocab| vocab.special(Role::Unk)),
            schema: match compress {
                Some(_) => Schema::compressed(declared.clone(), &plain.passthrough, codec),
                None => Schema::with_passthrough(declared.clone(), &plain.passthrough),
            },
            declared,
            plain,
            codec,
        })
    }

    /// Returns the index of the `row` column.
    pub fn row_column(&self) -> usize {
        self.declared.len() - self.plain.columns.len() - 1
    }

    /// Copies a batch of `split` into `buffers`, reusing their memory, and returns its counts. Does
    /// not fill the `row` column.
    pub fn load(
        &self,
        split: &Split,
        batch: &Batch,
        buffers: &mut Vec<ColumnBuffer>,
    ) -> Result<Counts> {
        let mut counts = Counts { rows: batch.len() as u64, ..Counts::default() };
        if buffers.is_empty() {
            buffers.extend(self.declared.iter().map(|column| ColumnBuffer::new(column.ty)));
        }
        for (((number, tensor), buffer), column) in
            stored_tensors(batch).zip(&mut *buffers).zip(&self.declared)
        {
            match (tensor.data(), &mut buffer.values) {
                (Data::I32(from), Values::Int32(to)) => from.clone_into(to),
                (Data::I64(from), Values::Int64(to)) => from.clone_into(to),
                (Data::F32(from), Values::Float32(to)) => from.clone_into(to),
                (Data::F64(from), Values::Float64(to)) => from.clone_into(to),
                (Data::U8(from), Values::Bytes(to)) => from.clone_into(to),
                (Data::I8(from), Values::Int8(to)) => from.clone_into(to),
                (Data::Bool(from), Values::Int8(to)) => bytemuck::cast_slice(from).clone_into(to),
                _ => unreachable!("every batch has the columns of the first"),
            }
            buffer.lengths.clear();
            if tensor.form() != Form::Scalar {
                buffer
                    .lengths
                    .extend((0..batch.len()).map(|row| batch.span(number, row).len() as u32));
            }
            counts += buffer.token_counts(column, self.unknown_id);
        }
        self.plain.load(split, batch, self.codec, &mut buffers[self.row_column() + 1..])?;
        Ok(counts)
    }

    /// Returns the uncompressed size of the mapped columns in `buffers`.
    pub fn mapped_bytes(&self, buffers: &[ColumnBuffer]) -> u64 {
        let mapped = buffers.iter().zip(&self.declared).filter(|(_, column)| column.mapped);
        let bytes = |(ColumnBuffer { values, .. }, column): (&ColumnBuffer, &Column)| {
            column.width.map_or(values.bytes().len(), |width| values.len() * width) as u64
        };
        mapped.map(bytes).sum()
    }
}
