//! Decodes the numbers of Kaldi's matrices, vectors and alignments. Each function takes an object
//! that [`object_size`](kaldi::object_size) has accepted.
//!
//! Compressed values are computed with the same roundings as in Kaldi, and so have the same bits.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::Window;
use crate::formats::kaldi;
use crate::util::quote_excerpt;

/// The most bytes that [`Shape::of`] needs of a binary object.
pub(crate) const HEADER_BYTES: usize = 22;
/// Kaldi lets a range end this many rows after its matrix, because segment times are rounded.
const EXTRA_ROWS: u32 = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) enum ObjectType {
    Matrix,
    Vector,
    Alignment,
    Lattice,
}

impl ObjectType {
    pub fn description(self) -> &'static str {
        match self {
            Self::Matrix => "a matrix",
            Self::Vector => "a vector",
            Self::Alignment => "an alignment",
            Self::Lattice => "a lattice",
        }
    }
}

/// An object's type, and the rows and columns that are read of it. A vector or an alignment has one
/// column.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Shape {
    pub ty: ObjectType,
    pub rows: Range<u32>,
    pub columns: Range<u32>,
}

fn u32_at(bytes: &[u8], at: usize) -> u32 {
    u32::from_le_bytes(bytes[at..][..4].try_into().expect("it has four bytes"))
}

/// Yields the rows of a text matrix, or the one row of a text vector. `text` starts with `[`.
fn text_rows(text: &str) -> impl Iterator<Item = &str> {
    let inside = text[1..].split(']').next().unwrap_or_default();
    inside.split(['\n', ';']).filter(|row| !row.trim().is_empty())
}

fn count_numbers<T: std::str::FromStr>(row: &str, expected: &str) -> Result<u32, String> {
    row.split_ascii_whitespace().try_fold(0, |count, word| match word.parse::<T>() {
        Ok(_) => Ok(count + 1),
        Err(_) => Err(format!("{} is not {expected}", quote_excerpt(word))),
    })
}

impl Shape {
    pub fn new(ty: ObjectType, rows: u32, columns: u32) -> Self {
        Self { ty, rows: 0..rows, columns: 0..columns }
    }

    /// Returns the shape of a whole object. The error is the cause, to be put in a message.
    pub fn of(object: &[u8]) -> Result<Self, String> {
        let at = |position| u32_at(object, position);
        Ok(match object {
            _ if !kaldi::is_binary(object) => {
                return Self::of_text(&String::from_utf8_lossy(object));
            }
            [0, _, 4, ..] => Self::new(ObjectType::Alignment, at(3), 1),
            [0, _, b'C', _, b' ', ..] => Self::new(ObjectType::Matrix, at(13), at(17)),
            [0, _, b'C', ..] => Self::new(ObjectType::Matrix, at(14), at(18)),
            [0, _, _, b'M', ..] => Self::new(ObjectType::Matrix, at(6), at(11)),
            [0, ..] => Self::new(ObjectType::Vector, at(6), 1),
            _ => Self::new(ObjectType::Lattice, 0, 0),
        })
    }

    fn of_text(object: &str) -> Result<Self, String> {
        let text = object.trim_ascii();
        if !text.starts_with('[') && object.lines().nth(1).is_some() {
            return Ok(Self::new(ObjectType::Lattice, 0, 0));
        } else if !text.starts_with('[') {
            let length = count_numbers::<i32>(text, "an integer of an alignment")?;
            return Ok(Self::new(ObjectType::Alignment, length, 1));
        } else if !text.ends_with(']') || text.matches(']').count() > 1 {
            return Err("there is more text after the closing bracket".into());
        }
        let (mut rows, mut columns) = (0, 0);
        for row in text_rows(text) {
            let count = count_numbers::<f32>(row, "a number")?;
            if rows > 0 && count != columns {
                return Err(format!("the matrix has rows of {columns} and of {count} numbers"));
            }
            (rows, columns) = (rows + 1, count);
        }
        Ok(match rows {
            1 if !text.contains('\n') => Self::new(ObjectType::Vector, columns, 1),
            _ => Self::new(ObjectType::Matrix, rows, columns),
        })
    }

    /// Returns the part of this whole object that `window` selects.
    pub fn select(self, window: Window) -> Result<Self, String> {
        if !matches!(self.ty, ObjectType::Matrix | ObjectType::Vector) {
            return Err(format!(
                "the line has a range, but the object is {}",
                self.ty.description()
            ));
        }
        let part = |bounds: Option<[u32; 2]>, count: u32, extra: u32, what| match bounds {
            None => Ok(0..count),
            Some([first, last]) if first <= last && first < count && last < count + extra => {
                Ok(first..count.min(last + 1))
            }
            Some([first, last]) => Err(format!(
                "the range is {first}:{last}, but there are {count} {what}, numbered from 0"
            )),
        };
        Ok(Self {
            ty: self.ty,
            rows: part(window.rows, self.rows.end, EXTRA_ROWS, "rows")?,
            columns: part(window.columns, self.columns.end, 0, "columns")?,
        })
    }

    /// Returns the number of values.
    pub fn len(&self) -> usize {
        self.rows.len() * self.columns.len()
    }

    /// Appends these rows and columns of `values`, which has rows of `width` values of `N` bytes.
    fn append<const N: usize>(
        &self,
        values: &[u8],
        width: u32,
        out: &mut Vec<f32>,
        decode: impl Fn([u8; N]) -> f32,
    ) {
        let values = values.as_chunks::<N>().0;
        let mut copy = |row: u32, len: usize| {
            let start = row as usize * width as usize + self.columns.start as usize;
            out.extend(values[start..][..len].iter().map(|&bytes| decode(bytes)));
        };
        if self.columns.len() == width as usize {
            copy(self.rows.start, self.len())
        } else {
            self.rows.clone().for_each(|row| copy(row, self.columns.len()))
        }
    }
}

/// Appends the `part` of a matrix or a vector, row by row.
pub(crate) fn append_floats(object: &[u8], part: &Shape, out: &mut Vec<f32>) {
    if part.len() == 0 {
        return;
    }
    let double = |bytes| f64::from_le_bytes(bytes) as f32;
    let header = |at| [at, at + 4].map(|at| f32::from_bits(u32_at(object, at)));
    let evenly = |steps: f64| {
        let [min, range] = header(6);
        let increment = (f64::from(range) * (1.0 / steps)) as f32;
        move |value: u16| min + f32::from(value) * increment
    };
    match object {
        [0, _, b'F', b'M', ..] => {
            part.append(&object[15..], u32_at(object, 11), out, f32::from_le_bytes)
        }
        [0, _, b'D', b'M', ..] => part.append(&object[15..], u32_at(object, 11), out, double),
        [0, _, b'F', ..] => part.append(&object[10..], 1, out, f32::from_le_bytes),
        [0, _, b'D', ..] => part.append(&object[10..], 1, out, double),
        [0, _, _, _, b'2', ..] => {
            let value = evenly(65535.0);
            part.append(&object[22..], u32_at(object, 18), out, |bytes| {
                value(u16::from_le_bytes(bytes))
            })
        }
        [0, _, _, _, b'3', ..] => {
            let value = evenly(255.0);
            part.append(&object[22..], u32_at(object, 18), out, |[byte]| value(byte.into()))
        }
        [0, ..] => append_by_percentiles(object, header(5), part, out),
        _ => {
            let text = String::from_utf8_lossy(object);
            let (rows, columns) = match part.ty {
                ObjectType::Vector => (&(0..1), &part.rows),
                _ => (&part.rows, &part.columns),
            };
            for row in text_rows(text.trim_ascii()).skip(rows.start as usize).take(rows.len()) {
                let words = row.split_ascii_whitespace().skip(columns.start as usize);
                out.extend(words.take(columns.len()).map(|word| word.parse().unwrap_or(f32::NAN)));
            }
        }
    }
}

/// Decodes the format `CM`, which has four percentiles for each column, and then each column's bytes.
fn append_by_percentiles(object: &[u8], [min, range]: [f32; 2], part: &Shape, out: &mut Vec<f32>) {
    let [height, width] = [13, 17].map(|at| u32_at(object, at) as usize);
    let (percentiles, bytes) = object[21..].split_at(8 * width);
    let first = out.len();
    out.resize(first + part.len(), 0.0);
    let mut values = [0_f32; 256];
    for (slot, column) in part.columns.clone().map(|column| column as usize).enumerate() {
        let [p0, p25, p75, p100] = std::array::from_fn(|i| {
            let stored = u16::from_le_bytes(percentiles.as_chunks().0[4 * column + i]);
            min + range * 1.525_902_2e-5 * f32::from(stored)
        });
        for (start, steps, low, high) in
            [(0, 64, p0, p25), (64, 128, p25, p75), (192, 63, p75, p100)]
        {
            let scale = 1.0 / steps as f64;
            for step in usize::from(start > 0)..steps + 1 {
                let rise = f64::from((high - low) * step as i32 as f32) * scale;
                values[start + step] = (f64::from(low) + rise) as f32;
            }
        }
        let bytes = &bytes[column * height + part.rows.start as usize..];
        for (row, &byte) in out[first..].chunks_exact_mut(part.columns.len()).zip(bytes) {
            row[slot] = values[usize::from(byte)];
        }
    }
}

/// Appends the integers of an alignment.
pub(crate) fn append_alignment(object: &[u8], out: &mut Vec<i32>) {
    if kaldi::is_binary(object) {
        let items = object[7..].as_chunks::<5>().0.iter();
        out.extend(items.map(|&[_size, number @ ..]| i32::from_le_bytes(number)));
    } else {
        let text = String::from_utf8_lossy(object);
        out.extend(text.split_ascii_whitespace().map(|word| word.parse().unwrap_or(0)));
    }
}
