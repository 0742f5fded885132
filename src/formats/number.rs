//! The numeric types of NumPy, Paddle and Arrow inputs, and the column type that holds each without
//! loss.

use half::f16;
use shardc_reader::format::manifest::{Column, Type};

use crate::columns::{Values, mapped_column};
use crate::input::RecordError;
use crate::sources::Field;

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

    /// Decodes `bytes` as a little-endian array of this type, and appends it to the `values` of
    /// `field`.
    pub fn extend(
        self,
        field: &Field,
        values: &mut Values,
        bytes: &[u8],
    ) -> Result<(), RecordError> {
        macro_rules! all {
            ($ty:ty) => {
                bytes.as_chunks().0.iter().map(|&bytes| <$ty>::from_le_bytes(bytes))
            };
        }
        match (self, &mut *values) {
            // Copy without converting, so that a NaN keeps its bits.
            (Self::F32, Values::Float32(values)) => values.extend(all!(f32)),
            (Self::F16, _) => field.extend_floats(values, all!(f16).map(f64::from))?,
            (Self::F32, _) => field.extend_floats(values, all!(f32).map(f64::from))?,
            (Self::F64, _) => field.extend_floats(values, all!(f64))?,
            (Self::Bool, _) => field.extend_ints(values, all!(u8).map(|n| n.min(1).into()))?,
            (Self::I8, _) => field.extend_ints(values, all!(i8).map(i64::from))?,
            (Self::I16, _) => field.extend_ints(values, all!(i16).map(i64::from))?,
            (Self::I32, _) => field.extend_ints(values, all!(i32).map(i64::from))?,
            (Self::I64, _) => field.extend_ints(values, all!(i64))?,
            (Self::U8, _) => field.extend_ints(values, all!(u8).map(i64::from))?,
            (Self::U16, _) => field.extend_ints(values, all!(u16).map(i64::from))?,
            (Self::U32, _) => field.extend_ints(values, all!(u32).map(i64::from))?,
            (Self::U64, _) => match all!(u64).find(|&number| number > i64::MAX as u64) {
                Some(number) => return Err(field.range_error(number)),
                None => field.extend_ints(values, all!(i64))?,
            },
        }
        Ok(())
    }
}
