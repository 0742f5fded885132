//! How the tensors of a batch become the columns of a shard.

use shardc_reader::format::manifest::{Column, Counts, IDS, Type, VOCAB};
use shardc_reader::{Batch, Data, Dataset, Form, Role, Tensor, View};

use crate::Result;
use crate::cells::{Cells, Values};
use crate::write::{self, Schema};

pub(super) struct Columns {
    /// The tensors, then `row`. Batches have their own `index`, so the stored one is plain.
    pub schema: Schema,
    /// The values in a row, without those of variable length.
    pub width: usize,
    /// The bytes that one value takes, for each column that the schema was given.
    sizes: Vec<usize>,
    unknown: Option<i32>,
}

fn stored(batch: &Batch) -> impl Iterator<Item = (usize, &Tensor)> {
    batch.tensors().iter().enumerate().filter(|(_, tensor)| tensor.form() != Form::Offsets)
}

fn column(tensor: &Tensor, source: &Dataset) -> Result<Column> {
    let (name, is_scalar) = (tensor.name(), tensor.form() == Form::Scalar);
    let mut column = match tensor.data() {
        Data::I64(_) if name == "index" => write::plain(name, Type::Int64),
        Data::I64(_) if is_scalar => write::mapped(name, Type::Int64),
        Data::I32(_) if is_scalar => write::mapped(name, Type::Int32),
        Data::I32(_) => write::mapped(name, Type::Int32List),
        Data::F32(_) if !is_scalar => write::mapped(name, Type::FloatList),
        Data::Bool(_) | Data::I8(_) if !is_scalar => write::mapped(name, Type::Int8List),
        _ => unreachable!("no view has a column such as {name}"),
    };
    if let [_, shape @ ..] = tensor.shape()
        && !shape.is_empty()
    {
        (column.shape, column.offsets) = (Some(shape.into()), None);
    }
    if let Some(table) = tensor.table() {
        let width = write::id_width(source.table(table)?.len());
        (column.table, column.width) = (Some(table.into()), column.width.map(|_| width));
    }
    Ok(column)
}

impl Columns {
    /// All batches of `view` must have one shape.
    pub fn new(view: &dyn View, source: &Dataset) -> Result<Self> {
        let mut batch = Batch::new();
        view.take(&[], 0, 0, &mut batch)?;
        let columns = stored(&batch).map(|(_, tensor)| column(tensor, source));
        let mut columns = columns.collect::<Result<Vec<_>>>()?;
        columns.push(write::plain("row", Type::Int64));
        let size = |column: &Column| match column.ty {
            _ if !column.mapped => 0,
            Type::Int64 => 8,
            _ => column.width.unwrap_or(4),
        };
        Ok(Self {
            width: columns.iter().filter(|c| c.mapped).map(|c| c.length().unwrap_or(1)).sum(),
            sizes: columns.iter().map(size).collect(),
            unknown: source.vocab()?.special(Role::Unk),
            schema: Schema::new(columns),
        })
    }

    /// Copies a batch into `cells`, whose memory is reused, but for the column `row`. Returns its counts.
    pub fn load(&self, batch: &Batch, cells: &mut Vec<Cells>) -> Counts {
        let mut counts = Counts { rows: batch.len() as u64, ..Counts::default() };
        cells.resize_with(self.sizes.len(), || Cells::new(Type::Int64));
        for ((number, tensor), cells) in stored(batch).zip(cells) {
            match (tensor.data(), &mut cells.values) {
                (Data::I32(from), Values::Int32(to)) => from.clone_into(to),
                (Data::I64(from), Values::Int64(to)) => from.clone_into(to),
                (Data::F32(from), Values::Float32(to)) => from.clone_into(to),
                (Data::F32(from), to) => *to = Values::Float32(from.into()),
                (Data::I32(from), to) => *to = Values::Int32(from.into()),
                (Data::I8(from), to) => *to = Values::Int8(from.into()),
                (Data::Bool(from), to) => *to = Values::Int8(bytemuck::cast_slice(from).into()),
                _ => unreachable!("every batch has the columns of the first"),
            }
            cells.lengths.clear();
            if tensor.form() != Form::Scalar {
                cells
                    .lengths
                    .extend((0..batch.len()).map(|row| batch.span(number, row).len() as u32));
            }
            if let (Some(VOCAB), Data::I32(ids)) = (tensor.table(), tensor.data()) {
                counts.tokens += ids.len() as u64;
                counts.unknown += ids.iter().filter(|&&id| Some(id) == self.unknown).count() as u64;
            }
            if tensor.name() == IDS {
                counts.empty += cells.lengths.iter().filter(|&&length| length == 0).count() as u64;
            }
        }
        counts
    }

    /// The bytes of the mapped values in `cells`.
    pub fn bytes(&self, cells: &[Cells]) -> u64 {
        cells.iter().zip(&self.sizes).map(|(cells, size)| (cells.values.len() * size) as u64).sum()
    }
}
