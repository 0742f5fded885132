//! The view `embedded`.

use std::mem::take;
use std::sync::Arc;

use super::padded::{mask, release};
use super::{About, Embedded, Fill, Request};
use crate::batch::Form;
use crate::format::manifest::LABEL;
use crate::table::position;
use crate::{Batch, Ids, Result, Role, Split, Value, Vocab};

/// The words whose vectors are looked up before any is copied.
const STEPS: usize = 256;

#[derive(Debug)]
pub(super) struct EmbeddedView {
    about: About,
    split: Split,
    vocab: Arc<Vocab>,
    max_len: usize,
    width: usize,
    classes: usize,
    /// The number of the column `label`.
    labels: usize,
}

impl EmbeddedView {
    pub fn new(split: Split, spec: Embedded) -> Result<Self> {
        let vocab = split.vocab()?.clone();
        Ok(Self {
            max_len: spec.max_len,
            width: vocab.vector_size().unwrap_or(0),
            classes: split.schema().tables.get(LABEL)?.len(),
            labels: position(&split.schema().columns, LABEL)?,
            about: About::new(&split, spec, split.len()),
            vocab,
            split,
        })
    }

    /// What a row gives a step each: nothing if no word of it is known.
    fn kept<'a>(&self, ids: Ids<'a>) -> Ids<'a> {
        let unknown = self.vocab.special(Role::Unk);
        let steps = if ids.iter().all(|id| Some(id) == unknown) { 0 } else { self.max_len };
        ids.get(0..steps).unwrap_or(ids)
    }

    fn label(&self, row: usize) -> Result<i32> {
        match self.split.value(self.labels, row)? {
            Value::Int(label) if (-1..self.classes as i64).contains(&label) => Ok(label as i32),
            _ => Err(self.split.unreadable(row)),
        }
    }

    /// Sets all of `out`, which has a line of `max_len` steps for each dimension.
    fn features(&self, row: usize, ids: Ids, out: &mut [f32]) -> Result<()> {
        let (table, mut vectors) = (self.vocab.vectors()?, [&[][..]; STEPS]);
        for first in (0..self.max_len).step_by(STEPS) {
            let end = self.max_len.min(first + STEPS);
            let ids = ids.get(first..end.min(ids.len())).unwrap_or(Ids::U8(&[]));
            for (vector, id) in vectors.iter_mut().zip(ids.iter()) {
                *vector = table.get(id).ok_or_else(|| self.split.unreadable(row))?;
                crate::prefetch(vector.as_ptr());
            }
            let mut lines = out.chunks_exact_mut(self.max_len).map(|line| &mut line[first..end]);
            let vectors = &vectors[..ids.len()];
            for dimension in (0..self.width / 4).map(|four| 4 * four) {
                let four = std::array::from_fn(|_| lines.next().unwrap_or_default());
                transpose::<4>(vectors, dimension, four);
            }
            for (dimension, line) in (self.width / 4 * 4..).zip(lines) {
                transpose(vectors, dimension, [line]);
            }
        }
        Ok(())
    }
}

/// Gives line `i` the number `dimension + i` of each vector, and zeros after those.
#[inline(always)]
fn transpose<const N: usize>(vectors: &[&[f32]], dimension: usize, mut lines: [&mut [f32]; N]) {
    let numbers =
        |vector: &[f32]| -> [f32; N] { std::array::from_fn(|i| vector[dimension..][..N][i]) };
    // Squares of four by four compile to a few shuffles of whole registers.
    let (fours, rest) = vectors.as_chunks::<4>();
    let mut places = lines.each_mut().map(|line| &mut line.as_chunks_mut::<4>().0[..fours.len()]);
    for (step, four) in fours.iter().enumerate() {
        let square = four.map(numbers);
        for (i, line) in places.iter_mut().enumerate() {
            line[step] = square.map(|numbers| numbers[i]);
        }
    }
    for (i, line) in lines.into_iter().enumerate() {
        let (last, padding) = line[4 * fours.len()..].split_at_mut(rest.len());
        last.iter_mut().zip(rest).for_each(|(place, vector)| *place = vector[dimension + i]);
        padding.fill(0.0);
    }
}

impl Fill for EmbeddedView {
    fn about(&self) -> &About {
        &self.about
    }

    fn fill(&self, request: Request, batch: &mut Batch) -> Result<()> {
        let (mut rows, steps) = (take(&mut batch.scratch.rows), self.max_len);
        self.split.gather(request.examples, request.ahead, &mut rows)?;
        rows.iter().for_each(|ids| ids.ask(0..steps, request.ahead));
        self.split.ask(self.labels, request.examples, request.ahead)?;
        rows.iter_mut().for_each(|ids| *ids = self.kept(*ids));

        let [per_features, per_labels] =
            [self.width, self.classes].map(|n| n.saturating_mul(steps));
        let mut features = batch.stale(rows.len(), per_features)?;
        let mut labels = batch.filled(rows.len(), per_labels, 0.0_f32)?;
        let features_mask = mask(batch, rows.iter().map(Ids::len), steps)?;
        let (mut labels_mask, mut label) =
            (batch.filled(rows.len(), steps, false)?, batch.buffer());
        for (i, (&row, &ids)) in request.examples.iter().zip(&rows).enumerate() {
            self.features(row, ids, &mut features[i * per_features..][..per_features])?;
            label.push(self.label(row)?);
            if let (Ok(class), Some(last)) = (usize::try_from(label[i]), ids.len().checked_sub(1)) {
                labels[i * per_labels + class * steps + last] = 1.0;
                labels_mask[i * steps + last] = true;
            }
        }
        release(rows, &mut batch.scratch);
        batch.push("features", Form::Matrix(self.width, steps), features);
        batch.push("labels", Form::Matrix(self.classes, steps), labels);
        batch.push("features_mask", Form::Fixed(steps), features_mask);
        batch.push("labels_mask", Form::Fixed(steps), labels_mask);
        batch.push(LABEL, Form::Scalar, label);
        batch.code_last(Some(LABEL));
        Ok(())
    }
}
