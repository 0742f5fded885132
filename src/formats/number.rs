//! The numeric types of NumPy, Paddle and Arrow inputs, and the column type that holds each without
//! loss.

use shardc_reader::format::manifest::{Column, Type};

use crate::columns::mapped_column;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum NumberType {
    /// A boolean stored in one byte.
    Bool,
    I8,
    I16,
    I32,
    I64,
    U8,
    U16,
    U32,
    U64,
    F16,
    F32,
    F64,
}

impl NumberType {
    pub fn byte_width(self) -> usize {
        match self {
            Self::Bool | Self::I8 | Self::U8 => 1,
            Self::I16 | Self::U16 | Self::F16 => 2,
            Self::I32 | Self::U32 | Self::F32 => 4,
            Self::I64 | Self::U64 | Self::F64 => 8,
        }
    }

    fn is_float(self) -> bool {
        matches!(self, Self::F16 | Self::F32 | Self::F64)
    }

    /// Returns a type that holds the values of both types, or the closest one if none does.
    pub fn promote(self, other: Self) -> Self {
        let is_wide = |number: Self| number.byte_width() == 8 || number == Self::U32;
        match (self.is_float(), other.is_float()) {
            _ if self == other => self,
            (false, false) if is_wide(self) || is_wide(other) => Self::I64,
            (false, false) => Self::I32,
            (true, true) if !is_wide(self) && !is_wide(other) => Self::F32,
            _ => Self::F64,
        }
    }

    /// Returns the mapped column for a scalar of this type, or for a list of them if `is_list`.
    pub fn column(self, name: &str, is_list: bool) -> Column {
        let (scalar, list) = match self {
            Self::Bool | Self::I8 => (Type::Int32, Type::Int8List),
            Self::I16 | Self::I32 | Self::U8 | Self::U16 => (Type::Int32, Type::Int32List),
            Self::I64 | Self::U32 | Self::U64 => (Type::Int64, Type::Int64List),
            Self::F16 | Self::F32 => (Type::Float, Type::FloatList),
            Self::F64 => (Type::Double, Type::DoubleList),
        };
        mapped_column(name, if is_list { list } else { scalar })
    }
}
