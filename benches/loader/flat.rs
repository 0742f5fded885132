//! The baseline for the loader: fills the same batches from one vector of ids and one of offsets.
//!
//! Like the reader, it runs each step for the whole batch before the next, and prefetches.

use shardc::reader::{Batch, Dataset, Role, prefetch};

use crate::Result;

pub struct Flat {
    ids: Vec<i32>,
    offsets: Vec<usize>,
    end: i32,
    pad: i32,
}

#[derive(Default)]
pub struct Tensors {
    ids: Vec<i32>,
    mask: Vec<bool>,
    length: Vec<i32>,
    positions: Vec<i32>,
    segments: Vec<i32>,
    index: Vec<i64>,
    first_rows: Vec<usize>,
}

impl Tensors {
    pub fn equal(&self, batch: &Batch) -> bool {
        let same = |name, ours: &[i32]| batch.values::<i32>(name).unwrap_or(&[]) == ours;
        same("ids", &self.ids)
            && same("length", &self.length)
            && same("positions", &self.positions)
            && same("segments", &self.segments)
            && batch.values("mask").is_ok_and(|mask: &[bool]| mask == self.mask)
            && batch.values("index").is_ok_and(|index: &[i64]| index == self.index)
    }

    fn set_index(&mut self, examples: &[usize]) {
        self.index.clear();
        self.index.extend(examples.iter().map(|&example| example as i64));
    }
}

fn reset<T: Copy>(values: &mut Vec<T>, len: usize, value: T) {
    values.clear();
    values.resize(len, value);
}

impl Flat {
    pub fn new(data: &Dataset) -> Result<Self> {
        let train = data.split("train")?;
        let vocab = data.vocab()?;
        let mut ids = Vec::new();
        let mut offsets = vec![0];
        for row in 0..train.len() {
            ids.extend(train.ids(row)?.iter());
            offsets.push(ids.len());
        }
        let [end, pad] = [Role::End, Role::Pad].map(|role| vocab.special(role).unwrap_or(0));
        Ok(Self { ids, offsets, end, pad })
    }

    fn row(&self, row: usize) -> &[i32] {
        &self.ids[self.offsets[row]..self.offsets[row + 1]]
    }

    pub fn padded(&self, rows: &[usize], max_len: usize, out: &mut Tensors) {
        rows.iter().for_each(|&row| prefetch(&self.offsets[row]));
        let mut width = 1;
        for &row in rows {
            let ids = self.row(row);
            prefetch(ids.as_ptr());
            prefetch(ids.as_ptr().wrapping_add(ids.len().min(max_len)).wrapping_sub(1));
            width = width.max(ids.len().min(max_len));
        }
        reset(&mut out.ids, rows.len() * width, self.pad);
        reset(&mut out.mask, rows.len() * width, false);
        out.length.clear();
        for (i, &row) in rows.iter().enumerate() {
            let ids = self.row(row);
            let length = ids.len().min(width);
            out.ids[i * width..][..length].copy_from_slice(&ids[..length]);
            out.mask[i * width..][..length].fill(true);
            out.length.push(length as i32);
        }
        out.set_index(rows);
    }

    pub fn packed(&self, windows: &[usize], length: usize, out: &mut Tensors) {
        out.first_rows.clear();
        for &window in windows {
            let mut row = 0;
            let mut rows = self.offsets.len() - 1;
            while rows > 1 {
                let middle = row + rows / 2;
                row = if self.offsets[middle] + middle <= window * length { middle } else { row };
                rows -= rows / 2;
            }
            prefetch(self.ids.as_ptr().wrapping_add(window * length - row));
            out.first_rows.push(row);
        }
        let values = windows.len() * length;
        out.ids.resize(values, 0);
        out.positions.resize(values, 0);
        out.segments.resize(values, 0);
        reset(&mut out.mask, values, true);
        for (i, (&window, &first)) in windows.iter().zip(&out.first_rows).enumerate() {
            let mut at = i * length;
            let end = (i + 1) * length;
            let mut skip = window * length - (self.offsets[first] + first);
            for (row, segment) in (first..).zip(1..) {
                let ids = &self.row(row)[skip..];
                let copied = ids.len().min(end - at);
                let next = (at + ids.len() + 1).min(end);
                out.ids[at..at + copied].copy_from_slice(&ids[..copied]);
                if at + copied < next {
                    out.ids[at + copied] = self.end;
                }
                out.positions[at..next].iter_mut().zip(0..).for_each(|(slot, at)| *slot = at);
                out.segments[at..next].fill(segment);
                (at, skip) = (next, 0);
                if at == end {
                    break;
                }
            }
        }
        out.set_index(windows);
    }
}
