//! Selects the columns to read from the input tables, and decides how each is stored.

use std::collections::{HashMap, HashSet};

use arrow_schema::DataType;
use shardc_reader::format::manifest::{Column, LABEL, Type};

use crate::input::Input;
use crate::printing::{listed, quoted};
use crate::source::columnar::{decoded, finer_duration};
use crate::source::number::Number;
use crate::write::{self, Foreign};
use crate::{Error, Result};

/// The name and the type of each column of one file.
pub(super) struct Header {
    columns: Vec<(String, DataType)>,
    /// The index of each column name, and whether the name occurs more than once.
    places: HashMap<String, (usize, bool)>,
}

impl Header {
    pub fn new(columns: Vec<(String, DataType)>) -> Self {
        let mut places = HashMap::<_, (usize, bool)>::new();
        for (at, (name, _)) in columns.iter().enumerate() {
            places.entry(name.clone()).and_modify(|place| place.1 = true).or_insert((at, false));
        }
        Self { columns, places }
    }

    fn names(&self) -> impl Iterator<Item = &str> {
        self.columns.iter().map(|(name, _)| &name[..])
    }

    fn type_of(&self, name: &str) -> Option<&DataType> {
        self.places.get(name).map(|&(at, _)| &self.columns[at].1)
    }
}

/// How a column is stored.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Storage {
    Number(Number),
    /// A list of numbers, with its shape if the Arrow type is a fixed-size list.
    List(Number, Option<Vec<usize>>),
    /// A mapped binary or string.
    Bytes(Type),
    /// A column that keeps its Arrow type, with the type that the manifest lists for it.
    Foreign(Foreign, Type),
}

/// An input column that is copied to the dataset.
#[derive(Debug)]
pub(super) struct Taken {
    /// The column's name in the input files. `name` is its name in the dataset.
    pub own_name: String,
    pub name: String,
    pub storage: Storage,
}

pub(super) fn number_of(ty: &DataType) -> Option<Number> {
    Some(match ty {
        DataType::Boolean => Number::Bool,
        DataType::Int8 => Number::I8,
        DataType::Int16 => Number::I16,
        DataType::Int32 => Number::I32,
        DataType::Int64 => Number::I64,
        DataType::UInt8 => Number::U8,
        DataType::UInt16 => Number::U16,
        DataType::UInt32 => Number::U32,
        DataType::UInt64 => Number::U64,
        DataType::Float16 => Number::F16,
        DataType::Float32 => Number::F32,
        DataType::Float64 => Number::F64,
        _ => return None,
    })
}

impl Storage {
    fn new(name: &str, ty: &DataType, stays_plain: bool) -> Result<Self, String> {
        use DataType::*;
        let ty = &decoded(ty);
        let (mut shape, mut item) = (Vec::new(), ty);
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
            List(item) | LargeList(item) => {
                number_of(item.data_type()).map(|n| Self::List(n, None))
            }
            FixedSizeList(..) => number_of(item).map(|number| Self::List(number, Some(shape))),
            ty => number_of(ty).map(Self::Number),
        };
        let foreign = || crate::guard::guarded(|| Foreign::new(name, ty));
        let listed_as = if is_text { Type::String } else { Type::Other };
        mapped.map_or_else(|| Ok(Self::Foreign(foreign()?, listed_as)), Ok)
    }

    /// Returns a storage that holds both `self` and `other`, if there is one.
    fn join(&self, other: &Self) -> Option<Self> {
        match (self, other) {
            (Self::Number(a), Self::Number(b)) => Some(Self::Number(a.widest(*b))),
            (Self::List(a, shape), Self::List(b, other)) => {
                Some(Self::List(a.widest(*b), shape.clone().filter(|_| shape == other)))
            }
            // If a file has only nulls in a column, its writer may not have known the type.
            (Self::Foreign(untyped, _), typed @ Self::Foreign(..))
            | (typed @ Self::Foreign(..), Self::Foreign(untyped, _))
                if untyped.is_null() =>
            {
                Some(typed.clone())
            }
            (Self::Foreign(a, _), Self::Foreign(b, _))
                if finer_duration(a.data_type(), b.data_type()).is_some() =>
            {
                let finer = finer_duration(a.data_type(), b.data_type())?;
                Some(if finer == *a.data_type() { self } else { other }.clone())
            }
            _ => (self == other).then(|| self.clone()),
        }
    }
}

impl Taken {
    pub fn column(&self) -> Column {
        match &self.storage {
            Storage::Number(number) => number.column(&self.name, false),
            Storage::List(number, shape) => {
                Column { shape: shape.clone(), ..number.column(&self.name, true) }
            }
            Storage::Bytes(ty) => write::mapped(&self.name, *ty),
            Storage::Foreign(_, ty) => write::plain(&self.name, *ty),
        }
    }
}

/// Returns whether the build regenerates this column: `row`, or the offsets of another column.
fn is_made_anew(name: &str, header: &Header) -> bool {
    let type_of = |wanted| header.type_of(wanted);
    let has_offsets = |ty: &DataType| !ty.is_primitive() && *ty != DataType::Boolean;
    type_of(name).is_some_and(DataType::is_integer)
        && (name == "row"
            || name.strip_suffix("_offset").and_then(type_of).is_some_and(has_offsets))
}

/// Selects the `wanted` columns or, by default, all of them, in which case all inputs must have the
/// same ones. Also returns a note that lists the regenerated columns that were left out.
///
/// `schemas` is parallel to `inputs`. Columns named in `plain` are not mapped, unless they are
/// renamed.
pub(super) fn take(
    inputs: &[Input],
    headers: &[Header],
    wanted: Option<&[String]>,
    plain: &HashSet<&str>,
) -> Result<(Vec<Taken>, Option<String>)> {
    let first = &headers[0];
    let has = |name: &str| first.type_of(name).is_some();
    let names: Vec<(&str, &str)> = match wanted {
        Some(wanted) => Vec::from_iter(wanted.iter().map(|spec| {
            spec.split_once('=')
                .filter(|(new, _)| !has(spec) && !new.is_empty())
                .unwrap_or((spec, spec))
        })),
        None => first.names().map(|name| (name, name)).collect(),
    };
    let (anew, names): (Vec<_>, Vec<_>) =
        names.into_iter().partition(|&(new, own)| new == own && is_made_anew(own, first));
    let note = (!anew.is_empty()).then(|| {
        let names = listed(anew.iter().map(|(name, _)| name));
        format!("not taken, as a dataset has its own rows and offsets: {names}. --columns NEW=NAME keeps one")
    });
    for (input, header) in inputs.iter().zip(headers).filter(|_| wanted.is_none()) {
        if let Some(name) = header.names().find(|n| !has(n) && !is_made_anew(n, header)) {
            let (name, first) = (quoted(name), &inputs[0].origin);
            let message = format!(
                "it has a column {name}, which {first} lacks. Name those to take with --columns"
            );
            return Err(Error::input(&input.origin, message));
        }
    }
    let taken = |(name, own): (&str, &str)| {
        let storage = storage(inputs, headers, name, own, name == own && plain.contains(own))?;
        Ok(Taken { own_name: own.into(), name: name.into(), storage })
    };
    Ok((names.into_iter().map(taken).collect::<Result<_>>()?, note))
}

/// Returns a storage that holds the column `input_name` of every input.
fn storage(
    inputs: &[Input],
    headers: &[Header],
    name: &str,
    own: &str,
    stays_plain: bool,
) -> Result<Storage> {
    let mut joined: Option<(Storage, &DataType)> = None;
    for (input, header) in inputs.iter().zip(headers) {
        let (shown, fail) = (quoted(own), |message| Error::input(&input.origin, message));
        let ty = match header.places.get(own) {
            Some(&(at, false)) => &header.columns[at].1,
            Some(_) => return Err(fail(format!("it has two columns {shown}. Rename one"))),
            None => {
                let all = listed(header.names().map(quoted));
                return Err(fail(format!(
                    "it has no column {shown}; it has: {all}. Name those to take with --columns"
                )));
            }
        };
        let storage = Storage::new(name, ty, stays_plain).map_err(|cause| {
            fail(format!(
                "Parquet cannot hold its column {shown}: {cause}. Leave it out with --columns"
            ))
        })?;
        let (so_far, first) = joined.unwrap_or((storage.clone(), ty));
        let both = so_far.join(&storage).ok_or_else(|| {
            fail(format!(
                "its column {shown} is {ty}, but in {} it is {first}. Give both one type, or leave \
                 it out with --columns",
                inputs[0].origin
            ))
        })?;
        joined = Some((both, first));
    }
    joined.map(|(storage, _)| storage).ok_or_else(|| Error::usage("there is no input. Give one"))
}
