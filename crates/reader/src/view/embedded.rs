//! The view `embedded`: each labelled row becomes a matrix of word vectors and a one-hot label.

use std::mem::take;
use std::sync::Arc;

use wide::f32x4;

use super::mask::mask;
use super::stored::push_source_row;
use super::{Embedded, Fill, FillRequest, ViewInfo};
use crate::Batch;
use crate::Ids;
use crate::Result;
use crate::Role;
use crate::Split;
use crate::Value;
use crate::Vocab;
use crate::batch::Form;
use crate::format::manifest::LABEL;
use crate::prefetch;
use crate::table::column_index;

/// The number of words whose vectors are looked up and prefetched before any is copied.
const PREFETCH_WORDS: usize = 256;

#[derive(Debug)]
pub(super) struct EmbeddedView {
    info: ViewInfo,
    vocab: Arc<Vocab>,
    max_len: usize,
    width: usize,
    classes: usize,
    /// The index of the column `label`.
    label_column: usize,
}

impl EmbeddedView {
    pub fn new(split: Split, spec: Embedded) -> Result<Self> {
        let vocab = split.vocab()?.clone();
        Ok(Self {
            max_len: spec.max_len,
            width: vocab.vector_size().unwrap_or(0),
            classes: split.schema().tables.get(LABEL)?.len(),
            label_column: column_index(&split.schema().columns, LABEL)?,
            info: ViewInfo::new(&split, spec, split.len()),
            vocab,
        })
    }

    /// Truncates a row to `max_len` ids. Returns no ids if all its words are unknown.
    fn truncate<'a>(&self, ids: Ids<'a>) -> Ids<'a> {
        let unknown = self.vocab.special(Role::Unk);
        let steps = if ids.iter().all(|id| Some(id) == unknown) { 0 } else { self.max_len };
        ids.get(0..steps).unwrap_or(ids)
    }

    fn label(&self, split: &Split, row: usize) -> Result<i32> {
        match split.value(self.label_column, row)? {
            Value::Int(label) if (-1..self.classes as i64).contains(&label) => Ok(label as i32),
            _ => Err(split.damage_error(row)),
        }
    }

    /// Writes the transposed vectors of `ids` to `out`, which has a line of `max_len` steps for
    /// each dimension. Overwrites all of `out`.
    fn write_features(&self, ids: Ids, out: &mut [f32]) -> Result<()> {
        let table = self.vocab.vectors()?;
        let mut vectors = [&[][..]; PREFETCH_WORDS];
        for first in (0..self.max_len).step_by(PREFETCH_WORDS) {
            let end = self.max_len.min(first + PREFETCH_WORDS);
            let ids = ids.get(first..end.min(ids.len())).unwrap_or(Ids::U8(&[]));
            for (vector, id) in vectors.iter_mut().zip(ids.iter()) {
                *vector = table.get(id).ok_or_else(|| table.damage_error(id))?;
                vector.chunks(16).for_each(|line| prefetch(line.as_ptr()));
            }
            let vectors = &vectors[..ids.len()];
            let mut dimension = 0;
            let mut lines = out.chunks_exact_mut(self.max_len).map(|line| &mut line[first..end]);
            while dimension + 4 <= self.width {
                transpose_four(
                    vectors,
                    dimension,
                    std::array::from_fn(|_| lines.next().unwrap_or_default()),
                );
                dimension += 4;
            }
            (dimension..)
                .zip(lines)
                .for_each(|(dimension, line)| transpose_one(vectors, dimension, line));
        }
        Ok(())
    }
}

/// Fills `line` with component `dimension` of each vector, followed by zeros.
#[inline(always)]
fn transpose_one(vectors: &[&[f32]], dimension: usize, line: &mut [f32]) {
    let (steps, padding) = line.split_at_mut(vectors.len());
    steps.iter_mut().zip(vectors).for_each(|(step, vector)| *step = vector[dimension]);
    padding.fill(0.0);
}

/// Does the work of [`transpose_one`] for four consecutive dimensions, with 4x4 SIMD transposes.
#[inline(never)]
fn transpose_four(vectors: &[&[f32]], dimension: usize, lines: [&mut [f32]; 4]) {
    fn fours(line: &mut [f32]) -> std::slice::IterMut<'_, [f32; 4]> {
        line.as_chunks_mut().0.iter_mut()
    }
    let load = |vector: &[f32]| f32x4::new(*vector[dimension..].first_chunk().unwrap_or(&[0.0; 4]));
    let (squares, rest) = vectors.as_chunks::<4>();
    let [a, b, c, d] = lines;
    let places = fours(a).zip(fours(b)).zip(fours(c)).zip(fours(d));
    for ((((a, b), c), d), [w, x, y, z]) in places.zip(squares) {
        let [w, x, y, z] = f32x4::transpose([load(w), load(x), load(y), load(z)]);
        (*a, *b, *c, *d) = (w.to_array(), x.to_array(), y.to_array(), z.to_array());
    }
    for (dimension, line) in (dimension..).zip([a, b, c, d]) {
        transpose_one(rest, dimension, &mut line[4 * squares.len()..]);
    }
}

impl Fill for EmbeddedView {
    fn info(&self) -> &ViewInfo {
        &self.info
    }

    fn fill(&self, request: FillRequest, batch: &mut Batch) -> Result<()> {
        let mut rows = take(&mut batch.scratch.rows);
        let steps = self.max_len;
        request.split.gather::<true>(request.examples, usize::MAX, request.prefetch, &mut rows)?;
        for &row in request.examples {
            request.split.locate_row(row)?.prefetch(self.label_column, request.prefetch);
        }
        rows.iter_mut().for_each(|ids| *ids = self.truncate(*ids));

        let [per_features, per_labels] =
            [self.width, self.classes].map(|n| n.saturating_mul(steps));
        let mut features = batch.dirty_buffer(rows.len(), per_features)?;
        let mut labels = batch.filled(rows.len(), per_labels, 0.0_f32)?;
        let features_mask = mask(batch, rows.iter().map(Ids::len), steps)?;
        let mut labels_mask = batch.filled(rows.len(), steps, false)?;
        let mut label = batch.buffer_with_capacity(rows.len())?;
        for (i, (&row, &ids)) in request.examples.iter().zip(&rows).enumerate() {
            self.write_features(ids, &mut features[i * per_features..][..per_features])?;
            label.push(self.label(request.split, row)?);
            if let (Ok(class), Some(last)) = (usize::try_from(label[i]), ids.len().checked_sub(1)) {
                labels[i * per_labels + class * steps + last] = 1.0;
                labels_mask[i * steps + last] = true;
            }
        }
        batch.scratch.recycle_rows(rows);
        batch.push("features", Form::Matrix(self.width, steps), features);
        batch.push("labels", Form::Matrix(self.classes, steps), labels);
        batch.push("features_mask", Form::Fixed(steps), features_mask);
        batch.push("labels_mask", Form::Fixed(steps), labels_mask);
        batch.push(LABEL, Form::Scalar, label);
        batch.set_last_table(Some(LABEL));
        push_source_row(request.split, request.examples, batch)
    }
}
