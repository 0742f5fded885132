//! Parses a Paddle Fluid record: a mini-batch stored as a list of LoDTensors.

use super::array::{Array, byte_count};
use crate::formats::number::NumberType;

#[derive(Debug)]
pub(crate) struct Tensor<'a> {
    pub dtype: NumberType,
    /// The "level of detail" offsets. Each level indexes the next, and the last indexes the first
    /// dimension.
    pub lod: Vec<Vec<usize>>,
    pub dims: Vec<usize>,
    pub bytes: &'a [u8],
}

fn take<const N: usize>(bytes: &mut &[u8]) -> Option<[u8; N]> {
    bytes.split_off(..N)?.try_into().ok()
}

fn take_u32(bytes: &mut &[u8]) -> Option<usize> {
    take(bytes).map(|word| u32::from_le_bytes(word) as usize)
}

fn take_u64(bytes: &mut &[u8]) -> Option<usize> {
    u64::from_le_bytes(take(bytes)?).try_into().ok()
}

fn take_varint(bytes: &mut &[u8]) -> Option<usize> {
    let varint = bytes.split_off(..=bytes.iter().take(9).position(|&byte| byte < 0x80)?)?;
    Some(varint.iter().rev().fold(0, |value, &byte| value << 7 | usize::from(byte & 0x7f)))
}

/// Returns whether a record starts like a list of tensors: a count, version 0, and a few levels.
pub(crate) fn looks_like_tensors(mut record: &[u8]) -> bool {
    let head = (take_u32(&mut record), take_u32(&mut record), take_u64(&mut record));
    let Some(levels @ 0..=8) = head.2.filter(|_| matches!(head, (Some(1..), Some(0), _))) else {
        return false;
    };
    let level = |_| take_u64(&mut record).and_then(|bytes| record.split_off(..bytes)).is_some();
    (0..levels).all(level) && take_u32(&mut record) == Some(0) && record.get(4) == Some(&0x08)
}

/// Parses a record. Returns its tensors and the number of samples, which is the same in each.
pub(crate) fn parse(mut record: &[u8]) -> Result<(Vec<Tensor<'_>>, usize), String> {
    let size = record.len();
    let mut tensors = Vec::new();
    for number in 1..=take_u32(&mut record).unwrap_or(0) {
        let start = size - record.len();
        let tensor = Tensor::parse(&mut record).filter(Tensor::is_valid);
        tensors.push(tensor.ok_or_else(|| {
            format!("its tensor {number}, from byte {start}, is malformed or of an unknown type")
        })?);
    }
    let samples = tensors.first().ok_or("it has no tensors")?.sample_count();
    match tensors.iter().position(|tensor| tensor.sample_count() != samples) {
        _ if !record.is_empty() => Err(format!("{} bytes follow its last tensor", record.len())),
        _ if samples > size => Err("its samples hold no numbers".into()),
        Some(other) => Err(format!(
            "its first tensor has {samples} samples, but tensor {} has {}",
            other + 1,
            tensors[other].sample_count()
        )),
        None => Ok((tensors, samples)),
    }
}

impl<'a> Tensor<'a> {
    fn parse(record: &mut &'a [u8]) -> Option<Self> {
        take_u32(record).filter(|&version| version == 0)?;
        let levels = 0..take_u64(record)?;
        let level = |_| {
            let mut level = take_u64(record).and_then(|bytes| record.split_off(..bytes))?;
            std::iter::from_fn(|| (!level.is_empty()).then(|| take_u64(&mut level))).collect()
        };
        let lod = levels.map(level).collect::<Option<_>>()?;
        take_u32(record).filter(|&version| version == 0)?;
        let mut description = take_u32(record).and_then(|bytes| record.split_off(..bytes))?;
        let mut code = None;
        let mut dims = Vec::new();
        while let Some(&tag) = description.split_off_first() {
            match (tag, take_varint(&mut description)?) {
                (0x08, value) => code = Some(value),
                (0x10, side) => dims.push(side),
                _ => return None,
            }
        }
        use NumberType::*;
        let dtype = match code? {
            code @ 0..=6 => [Bool, I16, I32, I64, F16, F32, F64][code],
            20 => U8,
            21 => I8,
            _ => return None,
        };
        Some(Self { dtype, bytes: record.split_off(..byte_count(dtype, &dims)?)?, lod, dims })
    }

    /// Returns whether the tensor has a dimension, and each level's offsets are sorted and cover
    /// all of the next level.
    fn is_valid(&self) -> bool {
        let inner = self.lod.iter().skip(1).map(|level| level.len().checked_sub(1));
        let mut levels = self.lod.iter().zip(inner.chain([self.dims.first().copied()]));
        !self.dims.is_empty()
            && levels.all(|(level, end)| {
                level.first() == Some(&0) && level.is_sorted() && level.last().copied() == end
            })
    }

    fn sample_count(&self) -> usize {
        self.lod.first().map_or(self.dims[0], |level| level.len() - 1)
    }

    /// Returns one sample's slice of the tensor, or a description of it if no column can hold it.
    /// `length` is storage for the slice's shape.
    pub fn sample<'s>(
        &'s self,
        sample: usize,
        length: &'s mut usize,
    ) -> Result<Array<'s>, &'static str> {
        // Fluid has no tensor of scalars: it stores them as lists of one.
        let inner = if self.dims[1..] == [1] { &[] } else { &self.dims[1..] };
        let (rows, shape) = match &self.lod[..] {
            [] => (sample..sample + 1, inner),
            [offsets] if inner.is_empty() => {
                *length = offsets[sample + 1] - offsets[sample];
                (offsets[sample]..offsets[sample + 1], std::slice::from_ref(&*length))
            }
            [_] => return Err("a sequence of vectors, but shardc stores only flat lists"),
            _ => return Err("a sequence of sequences, but shardc stores only flat lists"),
        };
        let row_bytes = self.bytes.len() / self.dims[0].max(1);
        let bytes = &self.bytes[rows.start * row_bytes..rows.end * row_bytes];
        Ok(Array { dtype: self.dtype, is_big_endian: false, is_column_major: false, shape, bytes })
    }

    pub fn is_sequence(&self) -> bool {
        !self.lod.is_empty()
    }
}
