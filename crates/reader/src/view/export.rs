//! What the compiler needs to know about a view in order to export it. None of this is a stable
//! interface.

use super::stats::for_each_row_lengths;
use super::stored::StoredColumn;
use super::{Cbow, Packed, Padded, Seq, Skipgram, Spec, View};
use crate::Result;
use crate::Split;

#[doc(hidden)]
impl Spec {
    /// Returns this spec with one width for all batches of `splits`: `max_len`, or else the length
    /// of the longest row.
    pub fn with_fixed_shape(&self, splits: &[Split]) -> Result<Self> {
        let longest = || -> Result<usize> {
            let mut longest = 0;
            for split in splits {
                self.for_each_row_width(split, |width| longest = longest.max(width))?;
            }
            Ok(longest)
        };
        Ok(match *self {
            // Only the view `rows` can read such splits. `Split::view` reports the error.
            _ if splits
                .iter()
                .map(Split::schema)
                .any(|s| s.is_export || s.first_sequence().is_none()) =>
            {
                self.clone()
            }
            Self::Padded(ref padded @ Padded { max_len: None, fixed: false, .. }) => {
                let margin = splits.first().map_or(0, |split| split.tokenizer_template().margin());
                padded.clone().max_len(longest()?.max(margin).max(1)).fixed(true).into()
            }
            Self::Seq(Seq { max_len: 0, fixed: false }) => {
                Seq::new().max_len(longest()?.max(1)).fixed(true).into()
            }
            Self::Padded(ref padded) => padded.clone().fixed(true).into(),
            Self::Seq(ref seq) => seq.clone().fixed(true).into(),
            _ => splits.iter().take(1).fold(self.clone(), Self::with_defaults_for),
        })
    }

    /// Returns whether each example is one stored row.
    pub fn examples_are_rows(&self) -> bool {
        matches!(self, Self::Rows(_) | Self::Padded(_) | Self::Seq(_) | Self::Embedded(_))
    }

    /// Returns whether the view has no `max_len`, so that [`Self::with_fixed_shape`] pads to the
    /// longest row.
    pub fn lacks_max_len(&self) -> bool {
        matches!(
            self,
            Self::Padded(Padded { max_len: None, .. }) | Self::Seq(Seq { max_len: 0, .. })
        )
    }

    /// Explains why this view may yield no rows, and what to do about it.
    pub fn why_empty(&self) -> &'static str {
        match self {
            Self::Ngram(_) => "every row is too short. Lower n",
            Self::Seq(Seq { max_len: 1.., .. }) => {
                "every row is too long. Raise max_len, or omit it"
            }
            Self::Packed(Packed { whole: Some(true), .. }) => {
                "no row has anything to train on within one window. Raise length"
            }
            Self::Packed(_) => "the rows do not fill one window. Lower length, or add tail=pad",
            Self::Skipgram(Skipgram { subsample, .. })
            | Self::Cbow(Cbow(Skipgram { subsample, .. }))
                if *subsample > 0.0 =>
            {
                "no row has two words left after subsampling. Raise subsample, or omit it"
            }
            Self::Skipgram(_) | Self::Cbow(_) => {
                "no row has two words. Compile with --rows paragraph or --rows file"
            }
            _ => "there are no rows",
        }
    }

    /// Divides the examples of `view` into row groups of about `budget` values, and returns the end
    /// of each. `view` must be this spec applied to `split`. `width` is the number of values in a
    /// batch row, not counting ragged columns.
    pub fn row_group_ends(
        &self,
        split: &Split,
        view: &View,
        width: usize,
        budget: usize,
    ) -> Result<Vec<usize>> {
        let mut ends = Vec::new();
        let mut end = 0;
        let mut room = budget;
        let mut add = |mut examples: usize, each: usize| {
            while examples > 0 {
                let taken = examples.min(room.div_ceil(each));
                (examples, end) = (examples - taken, end + taken);
                room = room.saturating_sub(taken.saturating_mul(each));
                if room == 0 || end == view.len() {
                    ends.push(end);
                    room = budget;
                }
            }
            true
        };
        let mut ragged = StoredColumn::all(split);
        ragged.retain(|stored| stored.column.is_ragged());
        ragged.retain(|stored| matches!(self, Self::Rows(_)) || stored.column.ty.is_bytes());
        match self {
            Self::Rows(_) | Self::Padded(_) if !ragged.is_empty() => {
                let weight = |(stored, &len): (&StoredColumn, &usize)| {
                    if stored.column.ty.is_bytes() { len / 8 } else { len }
                };
                for_each_row_lengths(split, &ragged, |lengths| {
                    add(1, width + ragged.iter().zip(lengths).map(weight).sum::<usize>());
                })?
            }
            Self::Skipgram(Skipgram { window, min_window, .. }) => split
                .scan(0, |_, len| add(len, width.saturating_mul(len.min(window + min_window))))?,
            _ => _ = add(view.len(), width),
        }
        Ok(ends)
    }
}
