//! A stored column in a batch: as it is, or padded.

use super::Request;
use crate::batch::{Element, Form, check_size};
use crate::format::lattice::DATA;
use crate::format::manifest::{Column, Type};
use crate::value::{Id, any_width};
use crate::{Batch, Result, Role, Split, Value};

/// A column of the view `rows`.
#[derive(Debug)]
pub struct Stored {
    /// Its place in a shard. `None` for records that lie in their archives.
    number: Option<usize>,
    /// As the manifest has it.
    pub column: Column,
    /// The name of its offsets in a batch.
    offsets: String,
    /// What pads it: the id for that in its table, or else 0.
    pad: i32,
}

impl Stored {
    /// The columns of the view `rows`. They are the same with and without `--index-only`.
    pub fn all(split: &Split) -> Vec<Self> {
        let schema = split.schema();
        let checksums = schema.archives.as_ref().map(|archives| archives.columns[3]);
        let records = checksums.map(|number| {
            let (name, offsets) = (DATA.into(), Some(format!("{DATA}_offset")));
            (None, Column { name, offsets, ty: Type::Binary, ..schema.columns[number].clone() })
        });
        let own = schema.values().filter(|&(number, _)| Some(number) != checksums);
        let columns = records.into_iter().chain(own.map(|(i, column)| (Some(i), column.clone())));
        let stored = |(number, column): (_, Column)| {
            let table = column.table.as_ref().and_then(|name| schema.tables.find(name));
            let pad = table.and_then(|table| table.special(Role::Pad)).unwrap_or(0);
            Self { number, offsets: format!("{}_offset", column.name), pad, column }
        };
        columns.map(stored).collect()
    }

    /// The one of `all` whose length is a row's: `ids`, or else the first that varies in length.
    pub(super) fn measured(all: &[Self]) -> Option<&Self> {
        let ids = all.iter().find(|stored| stored.column.is_ids());
        ids.or_else(|| all.iter().find(|stored| stored.column.is_ragged()))
    }

    /// What it holds in `row` of `split`, which it was made for.
    #[inline]
    pub fn value<'a>(&self, split: &'a Split, row: usize) -> Result<Value<'a>> {
        match self.number {
            Some(number) => split.value(number, row),
            None => split.record(row).map(Value::Bytes),
        }
    }

    /// How many numbers or bytes `row` has. This reads none of them.
    pub(super) fn len(&self, split: &Split, row: usize) -> Result<usize> {
        match self.number {
            Some(number) => Ok(split.value(number, row)?.count()),
            None => split.record_size(row),
        }
    }

    /// Asks for the offsets of the examples, or for their values if they have none.
    pub(super) fn ask(&self, split: &Split, request: Request) -> Result<()> {
        self.number.map_or(Ok(()), |number| split.ask(number, request.examples, request.ahead))
    }

    /// Asks for the values that those offsets lead to.
    pub(super) fn ask_values(&self, split: &Split, request: Request) -> Result<()> {
        let Some(number) = self.number.filter(|_| self.column.offsets.is_some()) else {
            return Ok(());
        };
        let ask = |&row| split.value(number, row).map(|value| value.ask(request.ahead));
        request.examples.iter().try_for_each(ask)
    }

    /// Adds the column as it is stored or, given a form and its width, cut and padded to that.
    pub(super) fn push(
        &self,
        split: &Split,
        rows: &[usize],
        padding: Option<(usize, &dyn Fn(i32) -> Form)>,
        batch: &mut Batch,
    ) -> Result<()> {
        let form = match (self.column.shape.as_deref(), self.column.length(), padding) {
            _ if self.column.ty.is_number() => Form::Scalar,
            (_, _, Some((_, form))) => form(self.pad),
            (Some(&[lines, width]), ..) => Form::Matrix(lines, width),
            (_, length, _) => length.map_or(Form::Ragged, Form::Fixed),
        };
        let wanted = Wanted { stored: self, split, rows, form, width: padding.map(|(w, _)| w) };
        match self.column.ty {
            Type::Int8List => wanted.push(batch, 0_i8),
            Type::Int64 | Type::Int64List => wanted.push(batch, 0_i64),
            Type::Float | Type::FloatList => wanted.push(batch, 0_f32),
            Type::Double | Type::DoubleList => wanted.push(batch, 0_f64),
            Type::String | Type::Binary => wanted.push(batch, 0_u8),
            _ => wanted.push(batch, self.pad),
        }
    }
}

struct Wanted<'a> {
    stored: &'a Stored,
    split: &'a Split,
    rows: &'a [usize],
    form: Form,
    width: Option<usize>,
}

impl Wanted<'_> {
    fn push<T: Append>(&self, batch: &mut Batch, pad: T) -> Result<()> {
        let Stored { column, offsets, .. } = self.stored;
        let is_ragged = self.form == Form::Ragged;
        check_size(self.rows.len(), self.width.unwrap_or(0))?;
        let (mut values, length) = (batch.buffer(), column.length());
        let mut ends = is_ragged.then(|| batch.filled(1, 1, 0_i64)).transpose()?;
        for (i, &row) in self.rows.iter().enumerate() {
            let value = self.stored.value(self.split, row)?;
            T::append(value, self.width.unwrap_or(usize::MAX), &mut values);
            match self.width {
                Some(width) => values.resize((i + 1) * width, pad),
                None if length.is_some_and(|length| length != value.count()) => {
                    return Err(self.split.unreadable(row));
                }
                None => ends.iter_mut().for_each(|ends| ends.push(values.len() as i64)),
            }
        }
        batch.push(&column.name, self.form, values);
        batch.code_last(column.table.as_deref());
        if let Some(ends) = ends {
            batch.push(offsets, Form::Offsets, ends);
        }
        Ok(())
    }
}

trait Append: Element {
    /// Copies up to `limit` of the numbers in `value`, which are of this type.
    fn append(value: Value, limit: usize, out: &mut Vec<Self>);
}

impl Append for i32 {
    #[inline]
    fn append(value: Value, limit: usize, out: &mut Vec<Self>) {
        match value {
            Value::Ids(ids) => any_width!(ids, ids => widen(&ids[..limit.min(ids.len())], out)),
            Value::Int(number) => out.push(number as i32),
            _ => {}
        }
    }
}

fn widen<T: Id>(ids: &[T], out: &mut Vec<i32>) {
    out.extend(ids.iter().map(|&id| id.into()));
}

macro_rules! append {
    ($($ty:ty: $($pattern:pat => $values:expr),+;)*) => {$(
        impl Append for $ty {
            #[inline]
            fn append(value: Value, limit: usize, out: &mut Vec<Self>) {
                let mut copy = |all: &[Self]| out.extend_from_slice(&all[..limit.min(all.len())]);
                match value {
                    $($pattern => copy($values),)+
                    _ => {}
                }
            }
        }
    )*};
}

append! {
    u8: Value::Bytes(bytes) => bytes, Value::Text(text) => text.as_bytes();
    i8: Value::Int8s(values) => values;
    i64: Value::Int64s(values) => values, Value::Int(number) => &[number];
    f32: Value::Floats(values) => values, Value::Float(number) => &[number as f32];
    f64: Value::Doubles(values) => values, Value::Float(number) => &[number];
}
