//! Selects the columns to read from the input tables, and decides how each is stored.

use std::collections::{HashMap, HashSet};

use arrow_schema::DataType;
use shardc_reader::format::manifest::{Column, IDS, LABEL, ROW, Type};

use crate::columns::mapped_column;
use crate::error::{Error, Result};
use crate::formats::{NumberType, decoded_type, finer_duration};
use crate::input::Input;
use crate::parquet::PassthroughColumn;
use crate::util::{catch_panic, join_truncated, quote_excerpt};

/// The name and the type of each column of one file.
pub(super) struct FileSchema {
    columns: Vec<(String, DataType)>,
    /// The index of each column name, and whether the name occurs more than once.
    by_name: HashMap<String, (usize, bool)>,
}

impl FileSchema {
    pub fn new(columns: Vec<(String, DataType)>) -> Self {
        let mut by_name = HashMap::<_, (usize, bool)>::new();
        for (at, (name, _)) in columns.iter().enumerate() {
            by_name.entry(name.clone()).and_modify(|entry| entry.1 = true).or_insert((at, false));
        }
        Self { columns, by_name }
    }

    fn names(&self) -> impl Iterator<Item = &str> {
        self.columns.iter().map(|(name, _)| &name[..])
    }

    fn type_of(&self, name: &str) -> Option<&DataType> {
        self.by_name.get(name).map(|&(at, _)| &self.columns[at].1)
    }
}

/// How a column is stored.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum StoredAs {
    Number(NumberType),
    /// A list of numbers, with its shape if the Arrow type is a fixed-size list.
    List(NumberType, Option<Vec<usize>>),
    /// A list of fixed-size lists of numbers, with that size.
    Frames(NumberType, usize),
    /// A mapped binary or string.
    Bytes(Type),
    /// A column that keeps its Arrow type, with the type that the manifest lists for it.
    Passthrough(PassthroughColumn, Type),
}

/// An input column that is copied to the dataset.
#[derive(Debug)]
pub(super) struct SelectedColumn {
    /// The column's name in the input files. `name` is its name in the dataset.
    pub input_name: String,
    pub name: String,
    pub stored_as: StoredAs,
}

pub(super) fn number_of(ty: &DataType) -> Option<NumberType> {
    Some(match ty {
        DataType::Boolean => NumberType::Bool,
        DataType::Int8 => NumberType::I8,
        DataType::Int16 => NumberType::I16,
        DataType::Int32 => NumberType::I32,
        DataType::Int64 => NumberType::I64,
        DataType::UInt8 => NumberType::U8,
        DataType::UInt16 => NumberType::U16,
        DataType::UInt32 => NumberType::U32,
        DataType::UInt64 => NumberType::U64,
        DataType::Float16 => NumberType::F16,
        DataType::Float32 => NumberType::F32,
        DataType::Float64 => NumberType::F64,
        _ => return None,
    })
}

impl StoredAs {
    fn new(name: &str, ty: &DataType, stays_plain: bool) -> Result<Self, String> {
        use DataType::*;
        let ty = &decoded_type(ty);
        let mut shape = Vec::new();
        let mut item = ty;
        while let FixedSizeList(inner, size) = item {
            shape.push(*size as usize);
            item = inner.data_type();
        }
        let is_text = matches!(ty, Utf8 | LargeUtf8 | Utf8View);
        let mapped = match ty {
            // The name `index` is reserved: the reader adds such a column to every batch.
            _ if name == "index" || stays_plain => None,
            Boolean if name != LABEL => None,
            Binary | LargeBinary | BinaryView | FixedSizeBinary(_) => {
                Some(Self::Bytes(Type::Binary))
            }
            List(item) | LargeList(item) => match item.data_type() {
                FixedSizeList(inner, size @ 1..) if name != IDS => {
                    number_of(inner.data_type()).map(|n| Self::Frames(n, *size as usize))
                }
                item => number_of(item).map(|n| Self::List(n, None)),
            },
            FixedSizeList(..) => number_of(item).map(|number| Self::List(number, Some(shape))),
            ty => number_of(ty).map(Self::Number),
        };
        let passthrough = || catch_panic(|| PassthroughColumn::new(name, ty));
        let listed_as = if is_text { Type::String } else { Type::Other };
        mapped.map_or_else(|| Ok(Self::Passthrough(passthrough()?, listed_as)), Ok)
    }

    /// Returns a storage that holds both `self` and `other`, if there is one.
    fn merge(&self, other: &Self) -> Option<Self> {
        match (self, other) {
            (Self::Number(a), Self::Number(b)) => Some(Self::Number(a.promote(*b))),
            (Self::List(a, shape), Self::List(b, other)) => {
                Some(Self::List(a.promote(*b), shape.clone().filter(|_| shape == other)))
            }
            (Self::Frames(a, size), Self::Frames(b, other)) if size == other => {
                Some(Self::Frames(a.promote(*b), *size))
            }
            // If a file has only nulls in a column, its writer may not have known the type.
            (Self::Passthrough(untyped, _), typed @ Self::Passthrough(..))
            | (typed @ Self::Passthrough(..), Self::Passthrough(untyped, _))
                if untyped.is_null() =>
            {
                Some(typed.clone())
            }
            (Self::Passthrough(a, _), Self::Passthrough(b, _))
                if finer_duration(a.data_type(), b.data_type()).is_some() =>
            {
                let finer = finer_duration(a.data_type(), b.data_type())?;
                Some(if finer == *a.data_type() { self } else { other }.clone())
            }
            _ => (self == other).then(|| self.clone()),
        }
    }
}

impl SelectedColumn {
    pub fn column(&self) -> Column {
        match &self.stored_as {
            StoredAs::Number(number) => number.column(&self.name, false),
            StoredAs::List(number, shape) => {
                Column { shape: shape.clone(), ..number.column(&self.name, true) }
            }
            StoredAs::Frames(number, size) => {
                Column { step_width: Some(*size), ..number.column(&self.name, true) }
            }
            StoredAs::Bytes(ty) => mapped_column(&self.name, *ty),
            StoredAs::Passthrough(_, ty) => Column::plain(&self.name, *ty),
        }
    }
}

/// Returns whether the build regenerates this column: `row`, or the offsets of another column.
fn is_regenerated(name: &str, schema: &FileSchema) -> bool {
    let type_of = |wanted| schema.type_of(wanted);
    let has_offsets = |ty: &DataType| !ty.is_primitive() && *ty != DataType::Boolean;
    type_of(name).is_some_and(DataType::is_integer)
        && (name == ROW || name.strip_suffix("_offset").and_then(type_of).is_some_and(has_offsets))
}

/// Selects the `wanted` columns or, by default, all of them, in which case all inputs must have the
/// same ones. Also returns a note that lists the regenerated columns that were left out.
///
/// `schemas` is parallel to `inputs`. Columns named in `plain` are not mapped, unless they are
/// renamed.
pub(super) fn select(
    inputs: &[Input],
    schemas: &[FileSchema],
    wanted: Option<&[String]>,
    plain: &HashSet<&str>,
) -> Result<(Vec<SelectedColumn>, Option<String>)> {
    let first = &schemas[0];
    let has = |name: &str| first.type_of(name).is_some();
    let names: Vec<(&str, &str)> = match wanted {
        Some(wanted) => Vec::from_iter(wanted.iter().map(|spec| {
            spec.split_once('=')
                .filter(|(new, _)| !has(spec) && !new.is_empty())
                .unwrap_or((spec, spec))
        })),
        None => first.names().map(|name| (name, name)).collect(),
    };
    let (regenerated, names): (Vec<_>, Vec<_>) = names
        .into_iter()
        .partition(|&(new, input_name)| new == input_name && is_regenerated(input_name, first));
    let note = (!regenerated.is_empty()).then(|| {
        let names = join_truncated(regenerated.iter().map(|(name, _)| name));
        format!(
            "these columns are dropped, because shardc writes its own row numbers and \
             offsets: {names}. To keep one, rename it with --columns NEW=NAME"
        )
    });
    for (input, schema) in inputs.iter().zip(schemas).filter(|_| wanted.is_none()) {
        if let Some(name) = schema.names().find(|n| !has(n) && !is_regenerated(n, schema)) {
            let name = quote_excerpt(name);
            let first = &inputs[0].origin;
            let message = format!(
                "this file has a column {name}, which {first} lacks. Choose the columns with \
                 --columns"
            );
            return Err(Error::input(&input.origin, message));
        }
    }
    let selected = |(name, input_name): (&str, &str)| {
        let stored_as = common_storage(
            inputs,
            schemas,
            name,
            input_name,
            name == input_name && plain.contains(input_name),
        )?;
        Ok(SelectedColumn { input_name: input_name.into(), name: name.into(), stored_as })
    };
    Ok((names.into_iter().map(selected).collect::<Result<_>>()?, note))
}

/// Returns a storage that holds the column `input_name` of every input.
fn common_storage(
    inputs: &[Input],
    schemas: &[FileSchema],
    name: &str,
    input_name: &str,
    stays_plain: bool,
) -> Result<StoredAs> {
    let mut joined: Option<(StoredAs, &DataType)> = None;
    for (input, schema) in inputs.iter().zip(schemas) {
        let shown = quote_excerpt(input_name);
        let fail = |message| Error::input(&input.origin, message);
        let ty = match schema.by_name.get(input_name) {
            Some(&(at, false)) => &schema.columns[at].1,
            Some(_) => {
                return Err(fail(format!("this file has two columns called {shown}. Rename one")));
            }
            None => {
                let all = join_truncated(schema.names().map(quote_excerpt));
                return Err(fail(format!(
                    "this file has no column {shown}; it has: {all}. Choose from those with \
                     --columns"
                )));
            }
        };
        let stored_as = StoredAs::new(name, ty, stays_plain).map_err(|cause| {
            fail(format!(
                "Parquet cannot hold the column {shown}: {cause}. Choose the other columns with \
                 --columns"
            ))
        })?;
        let (so_far, first) = joined.unwrap_or((stored_as.clone(), ty));
        let both = so_far.merge(&stored_as).ok_or_else(|| {
            fail(format!(
                "the column {shown} is {ty}, but in {} it is {first}. Convert both to one type, \
                 or choose the other columns with --columns",
                inputs[0].origin
            ))
        })?;
        joined = Some((both, first));
    }
    joined
        .map(|(stored_as, _)| stored_as)
        .ok_or_else(|| Error::usage("there is no input. Pass a file or folder"))
}
