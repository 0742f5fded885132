//! Implements `--keep`, which stores extra fields as passthrough columns.
//!
//! Parquet fields keep their type. JSON and CSV fields are spilled as text until all values have
//! been seen, and then get the narrowest type that holds them.

use std::sync::Arc;

use arrow_array::{
    ArrayRef, BooleanArray, Float64Array, Int64Array, LargeStringArray, UInt32Array,
};
use arrow_schema::DataType;
use rayon::prelude::*;
use shardc_reader::format::manifest::{Column, Type};

use super::Findings;
use super::documents::{Documents, Strings};
use super::formats::{FieldFinder, is_scalar};
use super::value::{Value, ValueType};
use crate::cells::{Cells, Values};
use crate::guard::guarded;
use crate::input::Input;
use crate::printing::quoted;
use crate::source::columnar::{File, finer_duration, in_unit_of};
use crate::write::{self, Foreign};
use crate::{Error, Options, Result};

// Bit flags for the value types seen in a field.
const NULL: u8 = 1;
const BOOL: u8 = 2;
/// An integer that a double holds exactly.
const SMALL_INT: u8 = 4;
const LARGE_INT: u8 = 8;
const FLOAT: u8 = 16;
const STRING: u8 = 32;

/// The prefix of each non-null value that is spilled as text. A null is the empty string.
const MARK: &str = "=";

/// A field named by `--keep`.
#[derive(Debug)]
pub(super) struct Kept {
    /// The field's index among the `--keep` fields.
    number: usize,
    name: String,
    pub field: String,
    /// The field's Arrow type, if all inputs are Parquet or Arrow and agree on it.
    typed: Option<(Foreign, DataType)>,
}

impl Kept {
    /// Returns the `--keep` fields. `is_columnar` is parallel to `inputs`.
    pub fn all(options: &Options, inputs: &[Input], is_columnar: &[bool]) -> Result<Vec<Self>> {
        let columnar =
            inputs.iter().zip(is_columnar).filter(|(_, is)| **is && options.keep.is_some());
        let columnar: Vec<_> = columnar.map(|(input, _)| input).collect();
        // A field that comes from a partition folder such as `lang=en` has the type `None`.
        let types = |input: &&Input| -> Result<Vec<Option<DataType>>> {
            let file = File::open(input)?;
            let mut finder = FieldFinder::new(&file);
            let of_field = |(_, field)| match finder.find((field, "--keep")) {
                Err(_) if input.origin.partition_value(field).is_some() => Ok(None),
                found => found.map(|(_, ty)| Some(ty)),
            };
            options.kept().map(of_field).collect()
        };
        let types: Vec<_> = columnar.par_iter().map(types).collect();
        let types = types.into_iter().collect::<Result<Vec<_>>>()?;
        let kept = options.kept().enumerate().map(|(number, (name, field))| {
            let own = columnar.iter().zip(&types);
            let own = Vec::from_iter(
                own.filter_map(|(&input, types)| Some((input, types[number].as_ref()?))),
            );
            let is_in_all = own.len() == inputs.len();
            let typed = common_type(name, own, is_in_all)?;
            Ok(Self { number, name: name.into(), field: field.into(), typed })
        });
        kept.collect()
    }

    pub fn is_typed(&self) -> bool {
        self.typed.is_some()
    }

    /// Appends one row's value to `pending` as text, and records its type. Does nothing if the
    /// field is typed.
    pub fn push(&self, Value { ty, text }: &Value, waiting: &mut Strings, findings: &mut Findings) {
        let seen = match ty {
            _ if self.is_typed() => return,
            ValueType::Absent => 0,
            ValueType::Null => NULL,
            ValueType::Bool => BOOL,
            ValueType::Number => number(text),
            ValueType::String | ValueType::Nested => STRING,
            ValueType::Unknown if text.is_empty() => NULL,
            ValueType::Unknown if bool_in(text).is_some() => BOOL,
            // JSON's number syntax leaves values such as `007` and `+1` as strings.
            ValueType::Unknown if text.trim().parse::<serde_json::Number>().is_ok() => {
                number(text.trim())
            }
            ValueType::Unknown => STRING,
        };
        findings.add_sorts(self.number, seen);
        waiting.push(&if seen > NULL { [MARK, text] } else { ["", ""] });
    }

    /// Returns the field's column for the spill: typed values if the type is known, or else text.
    pub fn cells(&self, documents: &mut Documents) -> Result<Cells> {
        let Some((foreign, ty)) = &self.typed else {
            let Strings { text, spans } = std::mem::take(&mut documents.kept[self.number]);
            let lengths = spans.iter().map(|[start, end]| end - start).collect();
            return Ok(Cells {
                values: Values::Bytes(text.into()),
                lengths,
                ..Cells::new(Type::String)
            });
        };
        let rows = UInt32Array::from(documents.lines.clone());
        let taken = || arrow_select::take::take(&documents.arrays[self.number], &rows, None);
        guarded(|| foreign.cells(&in_unit_of(&taken()?, ty)?))
            .map_err(|cause| self.unwritable(&cause))
    }

    /// Fails if no row has the field.
    pub fn check(&self, findings: &Findings) -> Result<()> {
        match self.is_typed() || findings.sorts(self.number) != 0 {
            true => Ok(()),
            false => Err(Error::corpus(format!(
                "no record has the field {}. Check --keep",
                quoted(&self.field)
            ))),
        }
    }

    fn data_type(&self, findings: &Findings) -> DataType {
        let seen = findings.sorts(self.number) & !NULL;
        let only = |sorts: u8| seen != 0 && seen & !sorts == 0;
        match &self.typed {
            Some((_, ty)) => ty.clone(),
            None if only(BOOL) => DataType::Boolean,
            None if only(SMALL_INT | LARGE_INT) => DataType::Int64,
            None if only(SMALL_INT | FLOAT) => DataType::Float64,
            None => DataType::LargeUtf8,
        }
    }

    pub fn column(&self, findings: &Findings) -> Column {
        write::plain(
            &self.name,
            if self.data_type(findings).is_string() { Type::String } else { Type::Other },
        )
    }

    pub fn foreign(&self, findings: &Findings) -> Foreign {
        Foreign::new(&self.name, &self.data_type(findings)).expect("Parquet has this type")
    }

    /// Converts the values that were spilled as text to the field's final type.
    pub fn settle(&self, findings: &Findings, cells: &mut Cells) -> Result<()> {
        if self.is_typed() {
            return Ok(());
        }
        let bytes = cells.values.bytes();
        let texts = cells.spans().map(|span| str::from_utf8(&bytes[span]).ok()?.strip_prefix(MARK));
        let array: ArrayRef = match self.data_type(findings) {
            DataType::Boolean => {
                Arc::new(BooleanArray::from(Vec::from_iter(texts.map(|text| bool_in(text?)))))
            }
            DataType::Int64 => {
                Arc::new(Int64Array::from_iter(texts.map(|text| text?.trim().parse().ok())))
            }
            DataType::Float64 => {
                Arc::new(Float64Array::from_iter(texts.map(|text| text?.trim().parse().ok())))
            }
            _ => Arc::new(LargeStringArray::from_iter(texts)),
        };
        *cells = guarded(|| self.foreign(findings).cells(&array))
            .map_err(|cause| self.unwritable(&cause))?;
        Ok(())
    }

    fn unwritable(&self, cause: &str) -> Error {
        Error::corpus(format!(
            "the field {} cannot be stored: {cause}. Leave it out of --keep",
            quoted(&self.field)
        ))
    }
}

/// Returns the type that the column has in all `files`, if they agree and `is_in_all_inputs`.
/// Otherwise returns `None` for scalar types, and fails for the rest.
fn common_type(
    name: &str,
    mut files: Vec<(&Input, &DataType)>,
    all: bool,
) -> Result<Option<(Foreign, DataType)>> {
    // If a file has only nulls in a column, its writer may not have known the type.
    files.retain(|(_, ty)| !ty.is_null());
    let foreign = |ty: &DataType| guarded(|| Foreign::new(name, ty)).ok();
    let types = files.iter().map(|&(_, ty)| ty.clone());
    let first = types.reduce(|first, ty| finer_duration(&first, &ty).unwrap_or(first));
    let first = first.and_then(|ty| Some((foreign(&ty)?, ty)));
    let agree = |(first, own): &(Foreign, DataType)| {
        let fits = |ty| foreign(ty).as_ref() == Some(first) || finer_duration(own, ty).is_some();
        files.iter().all(|(_, ty)| fits(ty))
    };
    match (first.filter(|first| all && agree(first)), files.iter().find(|(_, ty)| !is_scalar(ty))) {
        (None, Some((input, ty))) => {
            let other = files.iter().find(|(_, other)| other != ty);
            let other = other.map(|(input, ty)| format!(" In {} it is {ty}.", input.origin));
            let message = format!(
                "the column {} is {ty} here, which can be kept only if every input is Parquet and has \
                 that type.{} Convert the others, or leave it out of --keep",
                quoted(name),
                other.unwrap_or_default()
            );
            Err(Error::input(&input.origin, message))
        }
        (typed, _) => Ok(typed),
    }
}

fn bool_in(text: &str) -> Option<bool> {
    [false, true]
        .into_iter()
        .zip(["false", "true"])
        .find(|(_, word)| word.eq_ignore_ascii_case(text.trim()))
        .map(|b| b.0)
}

/// Returns the type flag for a numeric literal. An integer beyond int64 stays a string.
fn number(text: &str) -> u8 {
    match text.parse::<i64>() {
        Ok(number) if number.unsigned_abs() <= 1 << 53 => SMALL_INT,
        Ok(_) => LARGE_INT,
        Err(_) if text.trim_start_matches('-').bytes().all(|byte| byte.is_ascii_digit()) => STRING,
        Err(_) => FLOAT,
    }
}
