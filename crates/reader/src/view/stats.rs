//! Statistics on what a view truncates, leaves out and pads. None of this is a stable interface.

use super::frames::padded_sequences;
use super::lists::PaddedList;
use super::stored::StoredColumn;
use super::{Embedded, Packed, Padded, Pads, Seq, Spec, Tail, View};
use crate::Result;
use crate::Split;
use crate::format::manifest::ORDER_VERSION;

/// How the examples of a view differ from the rows of its split.
#[derive(Clone, Copy, Debug, Default, serde::Serialize)]
#[allow(missing_docs)]
pub struct ViewStats {
    pub examples: usize,
    pub rows_cut: usize,
    pub rows_left_out: usize,
    /// The number of ids and markers that fall in no window of `packed`.
    pub ids_left_out: u64,
    /// For chats, the number of rows that keep no id to train on, once they are cut.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rows_without_loss: Option<usize>,
    /// The fraction of all positions that is padding, if every example is as wide as in an export.
    pub padding_share: f64,
    /// Whether the steps of a row are frames, and not ids.
    #[serde(skip)]
    pub has_frames: bool,
}

/// Calls `visit` for each row, with its length in each of `columns`.
pub(super) fn for_each_row_lengths(
    split: &Split,
    columns: &[StoredColumn],
    mut visit: impl FnMut(&[usize]),
) -> Result<()> {
    let schema = split.schema();
    let mut lengths = vec![0; columns.len()];
    let of_ids = schema.ids.and_then(|ids| schema.columns[ids].offsets.as_ref());
    if of_ids.is_some() && columns.iter().all(|stored| stored.column.offsets.as_ref() == of_ids) {
        return split.scan(0, |_, len| {
            lengths.fill(len);
            visit(&lengths);
            true
        });
    }
    for row in 0..split.len() {
        for (length, stored) in lengths.iter_mut().zip(columns) {
            *length = stored.len(split, row)?;
        }
        visit(&lengths);
    }
    Ok(())
}

/// Returns the number of rows in which a loss mask has nothing to train on within `max_len` steps.
/// Returns `None` if the rows have no loss mask.
pub(super) fn count_rows_without_loss(split: &Split, max_len: usize) -> Result<Option<usize>> {
    let (_, masks) = PaddedList::all(split, |column| column.is_loss, &Pads::new())?;
    if masks.is_empty() {
        return Ok(None);
    }
    let mut count = 0;
    for row in 0..split.len() {
        let lacks_loss = |lacks, mask: &PaddedList| -> Result<_> {
            let is_cut = split.value_len(mask.column_index, row)? > max_len;
            Ok(lacks || is_cut && !mask.has_loss(split, row, max_len)?)
        };
        count += usize::from(masks.iter().try_fold(false, lacks_loss)?);
    }
    Ok(Some(count))
}

#[doc(hidden)]
impl Spec {
    /// Calls `visit` for each row, with the length of its longest sequence in this view, before
    /// truncation.
    pub(super) fn for_each_row_width(
        &self,
        split: &Split,
        mut visit: impl FnMut(usize),
    ) -> Result<()> {
        if matches!(self, Self::Padded(_)) && split.schema().frames.is_some() {
            let sequences = padded_sequences(split, &Pads::new())?;
            for row in 0..split.len() {
                let longer =
                    |longest, list: &PaddedList| list.len(split, row).map(|n| n.max(longest));
                visit(sequences.iter().try_fold(0, longer)?);
            }
            return Ok(());
        }
        let margin = split.added_markers(self, ORDER_VERSION)?.margin();
        let shift = usize::from(matches!(self, Self::Seq(_)));
        let (_, others) = PaddedList::all(split, |column| column.along.is_none(), &Pads::new())?;
        let others = if matches!(self, Self::Padded(_)) { &others[..] } else { &[] };
        let padding = split.stored_padding()?.filter(|_| matches!(self, Self::Padded(_)));
        if others.is_empty() && padding.is_none() {
            return split.scan(0, |_, len| {
                visit((len + margin).saturating_sub(shift));
                true
            });
        }
        for row in 0..split.len() {
            let longer = |longest, list: &PaddedList| list.len(split, row).map(|n| n.max(longest));
            let ids_width = split.content(row, padding)?.len() + margin;
            visit(others.iter().try_fold(ids_width, longer)?);
        }
        Ok(())
    }

    pub(super) fn count_truncated_rows(&self, split: &Split) -> Result<usize> {
        let mut cut = 0;
        if let Self::Padded(Padded { max_len: Some(max_len), .. })
        | Self::Embedded(Embedded { max_len }) = *self
        {
            self.for_each_row_width(split, |width| cut += usize::from(width > max_len))?;
        }
        Ok(cut)
    }

    /// Computes the statistics of `view`, which must be this spec applied to `split`. The spec must
    /// have a [fixed shape](Self::with_fixed_shape).
    pub fn stats(&self, split: &Split, view: &View) -> Result<ViewStats> {
        let mut stats = ViewStats {
            examples: view.len(),
            rows_cut: view.cut()?,
            rows_left_out: view.left_out(),
            has_frames: split.schema().frames.is_some(),
            ..ViewStats::default()
        };
        if let Self::Padded(Padded { max_len: Some(max_len), .. }) = *self {
            stats.rows_without_loss = count_rows_without_loss(split, max_len)?;
        }
        let mut filled = 0;
        let width = match *self {
            Self::Packed(Packed { length, whole: Some(true), .. }) => {
                let has_loss = split.schema().columns.iter().any(|column| column.is_loss);
                stats.rows_without_loss = has_loss.then_some(view.left_out());
                filled = view.info().packed_ids;
                length
            }
            Self::Padded(Padded { max_len: Some(max_len), .. })
            | Self::Embedded(Embedded { max_len }) => {
                self.for_each_row_width(split, |width| filled += width.min(max_len) as u64)?;
                max_len
            }
            Self::Seq(Seq { max_len, .. }) => {
                self.for_each_row_width(split, |width| {
                    filled += if width > max_len { 0 } else { width as u64 }
                })?;
                max_len
            }
            Self::Packed(Packed { length, stride, tail, .. }) => {
                let margin = split.added_markers(self, ORDER_VERSION)?.margin();
                let mut stream = 0;
                split.scan(0, |_, len| {
                    stream += (len + margin) as u64;
                    true
                })?;
                let last = view.len().checked_sub(1).map(|last| (last * stride + length) as u64);
                let padding =
                    if tail == Tail::Pad { last.unwrap_or(0).saturating_sub(stream) } else { 0 };
                filled = (view.len() as u64).saturating_mul(length as u64) - padding;
                let taken = if stride > length { filled } else { last.unwrap_or(0) };
                stats.ids_left_out = stream.saturating_sub(taken);
                length
            }
            _ => 0,
        };
        let places = view.len() as f64 * width as f64;
        if places > 0.0 {
            stats.padding_share = 1.0 - filled as f64 / places;
        }
        Ok(stats)
    }

    /// Describes each kind of data that this view drops, as (count, noun, explanation). For example,
    /// `(3, "row", "cut to 64 ids")`.
    pub fn describe_dropped(&self, stats: &ViewStats) -> Vec<(u64, &'static str, String)> {
        let left_out = stats.rows_left_out as u64;
        let described = match *self {
            Self::Ngram(_) => (left_out, "row", "left out: too short for one window".into()),
            Self::Seq(Seq { max_len, .. }) => {
                (left_out, "row", format!("left out: longer than {max_len} with the marker"))
            }
            Self::Padded(Padded { max_len: Some(max_len), .. })
            | Self::Embedded(Embedded { max_len }) => (
                stats.rows_cut as u64,
                "row",
                format!(
                    "cut to {max_len} {}{}",
                    if stats.has_frames { "frame" } else { "id" },
                    if max_len == 1 { "" } else { "s" }
                ),
            ),
            Self::Packed(Packed { length, whole: Some(true), .. }) => {
                (stats.rows_cut as u64, "row", format!("cut to {length} ids"))
            }
            Self::Packed(Packed { length, stride, .. }) if stride > length => {
                (stats.ids_left_out, "id", "left out: stride is greater than length".into())
            }
            _ => {
                let why = "left out after the last full window; tail=pad keeps them";
                (stats.ids_left_out, "id", why.into())
            }
        };
        let fate = if matches!(self, Self::Packed(_)) { "left out" } else { "kept" };
        let why = format!("{fate} with nothing to train on: the answer starts after the cut");
        let without_loss = (stats.rows_without_loss.unwrap_or(0) as u64, "row", why);
        [described, without_loss].into_iter().filter(|(count, ..)| *count > 0).collect()
    }
}
