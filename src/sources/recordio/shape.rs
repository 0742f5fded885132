//! Infers the type and shape of each field from samples, and maps them to columns.

use std::fmt;

use shardc_reader::format::manifest::{Column, Type};

use crate::columns::mapped_column;
use crate::formats::{NumberType, REWRITE_REMEDY, Sample, Value};
use crate::input::RecordError;
use crate::util::pluralize;

/// The maximum number of fields in a sample.
const MAX_FIELDS: usize = 1024;

/// The type and shape of one field.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Shape {
    Number(NumberType),
    Bytes,
    Text,
    /// A list of numbers: the element type, unless the list is empty, and the length, if that is
    /// likely to be the same in every sample.
    List(Option<NumberType>, Option<usize>),
    TextList,
    /// An array with two or more dimensions.
    Array(NumberType, Vec<usize>),
}

impl Shape {
    /// Returns the shape of `value`, or a description of it if no column can hold it.
    pub fn of(value: Value) -> Result<Self, &'static str> {
        Ok(match value {
            Value::Int(_) => Self::Number(NumberType::I32),
            Value::Float(_) => Self::Number(NumberType::F64),
            Value::Bytes(_) => Self::Bytes,
            Value::Text(_) => Self::Text,
            Value::Unsupported(what) => return Err(what),
            Value::Array(array, is_fixed) => match *array.shape {
                [] => Self::Number(array.dtype),
                [length] => Self::List(Some(array.dtype), is_fixed.then_some(length)),
                _ => Self::Array(array.dtype, array.shape.into()),
            },
            Value::List(unpickler, items, is_fixed) => {
                let mut list = Self::List(None, is_fixed.then_some(items.len()));
                for &item in items {
                    let item_shape = match Value::from_item(unpickler, item) {
                        Value::Int(_) => Self::List(Some(NumberType::I32), None),
                        Value::Float(_) => Self::List(Some(NumberType::F64), None),
                        Value::Bytes(_) | Value::Text(_) => Self::TextList,
                        Value::Unsupported(_) => {
                            return Err("a list with a None or an object in it");
                        }
                        _ => return Err("a list of lists, but shardc stores only flat lists"),
                    };
                    list = list.merge(&item_shape).ok_or("a list of both numbers and strings")?;
                }
                list
            }
        })
    }

    /// Returns the shape of each field of `sample`.
    fn of_sample(sample: Sample) -> Result<Vec<Self>, RecordError> {
        if !(1..=MAX_FIELDS).contains(&sample.field_count()) {
            let cause =
                format!("the sample has {} fields, not 1 to {MAX_FIELDS}", sample.field_count());
            return Err(RecordError::malformed(
                cause,
                "Store it as one list, with one name in --columns",
            ));
        }
        let shape = |number| {
            Self::of(sample.field(number, &mut 0)).map_err(|is| unsupported_field(number, is))
        };
        (0..sample.field_count()).map(shape).collect()
    }

    /// Merges the shapes of `sample` into `first`, field by field. Fails if they are incompatible.
    pub fn widened(first: &[Self], sample: Sample) -> Result<Vec<Self>, RecordError> {
        let changes = |how| {
            let cause = format!("the sample's shape differs: {how}");
            RecordError::malformed(cause, "Compile the samples of each shape separately")
        };
        let item_shape = Self::of_sample(sample)?;
        if first.is_empty() {
            return Ok(item_shape);
        } else if item_shape.len() != first.len() {
            let fields = pluralize(item_shape.len() as u64, "field");
            return Err(changes(format!(
                "it has {fields}, but the first sample has {}",
                first.len()
            )));
        }
        let joined =
            first.iter().zip(&item_shape).enumerate().map(|(number, (first, item_shape))| {
                let how = || {
                    format!(
                        "its field c{number} is {item_shape}, but in the first sample it is {first}"
                    )
                };
                first.merge(item_shape).ok_or_else(|| changes(how()))
            });
        joined.collect()
    }

    /// Returns a shape that holds both `self` and `other`, if there is one.
    pub fn merge(&self, other: &Self) -> Option<Self> {
        match (self, other) {
            (Self::Number(a), Self::Number(b)) => Some(Self::Number(a.promote(*b))),
            (&Self::List(a, length), &Self::List(b, _)) => {
                Some(Self::List(a.into_iter().chain(b).reduce(NumberType::promote), length))
            }
            (Self::List(None, _), Self::TextList) | (Self::TextList, Self::List(None, _)) => {
                Some(Self::TextList)
            }
            (Self::Array(a, sides), Self::Array(b, others)) if sides == others => {
                Some(Self::Array(a.promote(*b), sides.clone()))
            }
            _ => (self == other).then(|| self.clone()),
        }
    }

    pub fn column(&self, name: &str) -> Column {
        match self {
            Self::Number(number) => number.column(name, false),
            Self::Bytes => mapped_column(name, Type::Binary),
            Self::Text => Column::plain(name, Type::String),
            Self::TextList => Column::plain(name, Type::StringList),
            Self::List(number, length) => Column {
                shape: length.filter(|&length| length > 0).map(|length| vec![length]),
                ..number.unwrap_or(NumberType::I32).column(name, true)
            },
            Self::Array(number, sides) => {
                Column { shape: Some(sides.clone()), ..number.column(name, true) }
            }
        }
    }
}

/// Returns the error for a field that no column can hold. `is` describes the field's value.
pub(super) fn unsupported_field(number: usize, is: &str) -> RecordError {
    RecordError::malformed(format!("the sample's field c{number} is {is}"), REWRITE_REMEDY)
}

impl fmt::Display for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Number(_) => f.write_str("a number"),
            Self::Bytes => f.write_str("a string of bytes"),
            Self::Text => f.write_str("a string"),
            Self::List(None, _) => f.write_str("an empty list"),
            Self::List(..) => f.write_str("a list of numbers"),
            Self::TextList => f.write_str("a list of strings"),
            Self::Array(_, sides) => write!(f, "an array of shape {sides:?}"),
        }
    }
}
