//! The token files of other trainers. Each `.bin` file holds little-endian ids, end to end.

pub(crate) mod llmc;
pub(crate) mod megatron;

use serde::{Deserialize, Serialize};

/// The type of the ids in a `.bin` file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum IdType {
    U8,
    I8,
    I16,
    U16,
    I32,
    U32,
    I64,
}

impl IdType {
    pub fn width(self) -> usize {
        match self {
            Self::U8 | Self::I8 => 1,
            Self::I16 | Self::U16 => 2,
            Self::I32 | Self::U32 => 4,
            Self::I64 => 8,
        }
    }

    /// Decodes whole ids. A value that is too large for an `i32` becomes the nearest that is not.
    pub fn decode(self, bytes: &[u8]) -> Vec<i32> {
        fn all<const N: usize>(bytes: &[u8], decode: impl Fn([u8; N]) -> i32) -> Vec<i32> {
            bytes.as_chunks().0.iter().map(|&id| decode(id)).collect()
        }
        match self {
            Self::U8 => all(bytes, |id| u8::from_le_bytes(id).into()),
            Self::I8 => all(bytes, |id| i8::from_le_bytes(id).into()),
            Self::I16 => all(bytes, |id| i16::from_le_bytes(id).into()),
            Self::U16 => all(bytes, |id| u16::from_le_bytes(id).into()),
            Self::I32 => all(bytes, i32::from_le_bytes),
            Self::U32 => all(bytes, |id| u32::from_le_bytes(id).min(i32::MAX as u32) as i32),
            Self::I64 => all(bytes, |id| {
                i64::from_le_bytes(id).clamp(i32::MIN.into(), i32::MAX.into()) as i32
            }),
        }
    }
}
