//! Recognizes the few calls that occur in a pickle of plain data: those that build NumPy arrays and
//! scalars, and those that Python 3 uses to write bytes under the old protocols.

use half::f16;

use super::{Item, PickleError, Result, Span, Unpickler};
use crate::formats::number::NumberType;
use crate::formats::recordio::array::{Array, byte_count};
use crate::util::quote_excerpt;

/// A Python global that a pickle is allowed to refer to.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Global {
    Dtype,
    Ndarray,
    Reconstruct,
    Scalar,
    Encode,
    Bytes,
}

#[derive(Debug)]
pub(super) struct Ndarray {
    dtype: (NumberType, bool),
    is_column_major: bool,
    shape: Vec<usize>,
    bytes: Span,
}

impl Global {
    /// Looks up `module.name` among the allowed globals. Always fails unless `is_reference`, which
    /// is false for `INST`, the instruction that instantiates a class.
    pub(super) fn find(module: &[u8], name: &[u8], is_reference: bool) -> Result<Self> {
        let is_multiarray = matches!(module, b"numpy.core.multiarray" | b"numpy._core.multiarray");
        let known = match (module, name) {
            (b"numpy", b"dtype") => Some(Self::Dtype),
            (b"numpy", b"ndarray") => Some(Self::Ndarray),
            (_, b"_reconstruct") if is_multiarray => Some(Self::Reconstruct),
            (_, b"scalar") if is_multiarray => Some(Self::Scalar),
            (b"_codecs", b"encode") => Some(Self::Encode),
            (b"__builtin__" | b"builtins", b"bytes") => Some(Self::Bytes),
            _ => None,
        };
        known.filter(|_| is_reference).ok_or_else(|| {
            let path = [module, name].join(&b'.');
            let is_name = |byte: &u8| byte.is_ascii_alphanumeric() || b"._<>".contains(byte);
            if path.iter().all(is_name) || path.iter().any(|byte| !byte.is_ascii()) {
                PickleError::Unsupported(format!(
                    "needs {}, but shardc never runs code from a pickle",
                    quote_excerpt(path)
                ))
            } else {
                PickleError::Malformed
            }
        })
    }
}

fn unknown_call() -> PickleError {
    PickleError::Unsupported("builds an object that is not an array, a number or a string".into())
}

impl Unpickler {
    /// Returns the value that calling `name` with `arguments` would produce.
    pub(super) fn call(&mut self, name: Item, arguments: Item) -> Result<Item> {
        let (Item::Global(name), Some(arguments)) = (name, self.items(arguments)) else {
            return Err(unknown_call());
        };
        match (name, arguments) {
            (Global::Dtype, &[Item::Bytes(code) | Item::Text(code), ..]) => {
                self.dtypes.push((parse_dtype(self.bytes(code))?, false));
                Ok(Item::Dtype(self.dtypes.len() as u32 - 1))
            }
            (Global::Reconstruct, [Item::Global(Global::Ndarray), _, _]) => {
                self.arrays.push(None);
                Ok(Item::Array(self.arrays.len() as u32 - 1))
            }
            (Global::Scalar, &[Item::Dtype(dtype), Item::Bytes(bytes)]) => {
                scalar(self.dtypes[dtype as usize], self.bytes(bytes))
            }
            (Global::Encode, &[Item::Text(text), Item::Text(codec) | Item::Bytes(codec)])
                if self.bytes(codec) == b"latin1" =>
            {
                let text = str::from_utf8(self.bytes(text)).or(Err(PickleError::Malformed))?;
                let bytes: Result<Vec<u8>, _> = text.chars().map(u8::try_from).collect();
                self.store_string(&bytes.or(Err(PickleError::Malformed))?).map(Item::Bytes)
            }
            (Global::Bytes, []) => Ok(Item::Bytes(Span::default())),
            _ => Err(unknown_call()),
        }
    }

    /// Applies `state` to `object`, as the `BUILD` instruction does, and returns `object`.
    pub(super) fn set_state(&mut self, object: Item, state: Item) -> Result<Item> {
        use Item::{Bytes, Dtype, Int, Text};
        match (object, self.items(state).unwrap_or_default()) {
            (Dtype(dtype), &[_, Bytes(order) | Text(order), ..]) => {
                self.dtypes[dtype as usize].1 = self.bytes(order) == b">";
            }
            (Item::Array(array), &[_, shape, Dtype(dtype), Int(order), Bytes(bytes)]) => {
                let side = |side: &Item| match *side {
                    Int(side) => usize::try_from(side).ok(),
                    _ => None,
                };
                let sides = self.items(shape).filter(|sides| sides.len() <= super::MAX_DEPTH);
                let shape: Option<Vec<_>> = sides.and_then(|all| all.iter().map(side).collect());
                let dtype = self.dtypes[dtype as usize];
                let fits = |shape: &Vec<_>| byte_count(dtype.0, shape) == Some(bytes.range().len());
                let shape = shape.filter(fits).ok_or(PickleError::Malformed)?;
                let is_column_major = order != 0;
                self.arrays[array as usize] =
                    Some(Ndarray { dtype, is_column_major, shape, bytes });
            }
            _ => return Err(unknown_call()),
        }
        Ok(object)
    }

    /// Returns the array with this index, or `None` if its state was never set.
    pub fn array(&self, number: u32) -> Option<Array<'_>> {
        let &Ndarray { dtype: (number, is_big_endian), is_column_major, ref shape, bytes } =
            self.arrays[number as usize].as_ref()?;
        Some(Array {
            dtype: number,
            is_big_endian,
            is_column_major,
            shape,
            bytes: self.bytes(bytes),
        })
    }
}

fn parse_dtype(code: &[u8]) -> Result<NumberType> {
    use NumberType::*;
    Ok(match code {
        b"b1" => Bool,
        b"i1" => I8,
        b"i2" => I16,
        b"i4" => I32,
        b"i8" => I64,
        b"u1" => U8,
        b"u2" => U16,
        b"u4" => U32,
        b"u8" => U64,
        b"f2" => F16,
        b"f4" => F32,
        b"f8" => F64,
        _ => {
            let cause = format!(
                "has the NumPy type {}, which is not an integer, a float or a bool",
                quote_excerpt(code)
            );
            return Err(PickleError::Unsupported(cause));
        }
    })
}

/// Converts a NumPy scalar to the equal Python number.
fn scalar((dtype, is_big_endian): (NumberType, bool), bytes: &[u8]) -> Result<Item> {
    if bytes.len() != dtype.byte_width() {
        return Err(PickleError::Malformed);
    }
    let array = Array { dtype, is_big_endian, is_column_major: false, shape: &[], bytes };
    let bytes = array.to_row_major_le();
    let bits = bytes.iter().rev().fold(0, |bits, &byte| bits << 8 | u64::from(byte));
    Ok(match dtype {
        NumberType::F16 => Item::Float(f16::from_bits(bits as u16).into()),
        NumberType::F32 => Item::Float(f32::from_bits(bits as u32).into()),
        NumberType::F64 => Item::Float(f64::from_bits(bits)),
        NumberType::I8 | NumberType::I16 | NumberType::I32 | NumberType::I64 => {
            Item::Int(super::literal::long(&bytes)?)
        }
        _ => Item::Int(bits.try_into().map_err(|_| super::literal::too_wide())?),
    })
}
