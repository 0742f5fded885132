//! What the compiler must know of a view to store it. None of this is a stable interface.

use super::padded::is_padded;
use super::stored::Stored;
use super::{Embedded, Packed, Padded, Seq, Skipgram, Spec, Tail, View};
use crate::{Result, Split};

/// Calls `visit` for each row, with its length in each of `columns`.
fn lengths(split: &Split, columns: &[Stored], mut visit: impl FnMut(&[usize])) -> Result<()> {
    let (schema, mut lengths) = (split.schema(), vec![0; columns.len()]);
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

#[doc(hidden)]
impl Spec {
    /// The view with one width for all batches of `splits`: `max_len`, or else the longest row's.
    pub fn with_one_shape(&self, splits: &[Split]) -> Result<Self> {
        let longest = || -> Result<usize> {
            let mut longest = 0;
            for split in splits {
                self.widths(split, |width| longest = longest.max(width))?;
            }
            Ok(longest)
        };
        Ok(match *self {
            // No view but `rows` reads these, and `Split::view` says so.
            _ if splits.iter().map(Split::schema).any(|s| s.is_export || s.ids.is_none()) => {
                self.clone()
            }
            Self::Padded(Padded { max_len: None, fixed: false }) => {
                Padded::new().max_len(longest()?.max(1)).fixed(true).into()
            }
            Self::Seq(Seq { max_len: 0, fixed: false }) => {
                Seq::new().max_len(longest()? + 1).fixed(true).into()
            }
            Self::Padded(ref padded) => padded.clone().fixed(true).into(),
            Self::Seq(ref seq) => seq.clone().fixed(true).into(),
            _ => self.clone(),
        })
    }

    /// Calls `visit` for each row, with the length of the longest of its lists that this view pads.
    fn widths(&self, split: &Split, mut visit: impl FnMut(usize)) -> Result<()> {
        let (mut lists, pads_all) = (Stored::all(split), matches!(self, Self::Padded(_)));
        lists.retain(|stored| stored.column.is_ids() || pads_all && is_padded(&stored.column));
        let margin = if pads_all { split.template().margin() } else { 0 };
        let margins = lists.iter().map(|list| if list.column.is_ids() { margin } else { 0 });
        let margins: Vec<_> = margins.collect();
        lengths(split, &lists, |lengths| {
            visit(
                lengths.iter().zip(&margins).map(|(len, margin)| len + margin).fold(0, usize::max),
            )
        })
    }

    /// Whether [`Self::with_one_shape`] pads to the longest row.
    pub fn lacks_width(&self) -> bool {
        matches!(
            self,
            Self::Padded(Padded { max_len: None, .. }) | Self::Seq(Seq { max_len: 0, .. })
        )
    }

    /// Why this view may yield no row, and what to do about it.
    pub fn why_empty(&self) -> &'static str {
        match self {
            Self::Ngram(_) => "every row is too short. Lower n",
            Self::Seq(Seq { max_len: 1.., .. }) => {
                "every row is too long. Raise max_len, or leave it out"
            }
            Self::Packed(_) => "the rows do not fill one window. Lower length, or add tail=pad",
            Self::Skipgram(Skipgram { subsample, .. }) if *subsample > 0.0 => {
                "no row keeps two words. Raise subsample, or leave it out"
            }
            Self::Skipgram(_) => "no row has two words. Compile with a larger unit of --rows",
            _ => "there are no rows",
        }
    }

    /// Cuts the examples of `view`, which is this view of `split`, into runs of about `budget`
    /// values, and gives the end of each. A row of a batch has `width` values besides its ragged ones.
    pub fn group_ends(
        &self,
        split: &Split,
        view: &View,
        width: usize,
        budget: usize,
    ) -> Result<Vec<usize>> {
        let (mut ends, mut end, mut room) = (Vec::new(), 0, budget);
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
        let mut ragged = Stored::all(split);
        ragged.retain(|stored| stored.column.is_ragged());
        ragged.retain(|stored| matches!(self, Self::Rows(_)) || !is_padded(&stored.column));
        match self {
            Self::Rows(_) | Self::Padded(_) if !ragged.is_empty() => {
                let weight = |(stored, &len): (&Stored, &usize)| match stored.column.ty.is_bytes() {
                    true => len / 8,
                    false => len,
                };
                lengths(split, &ragged, |lengths| {
                    add(1, width + ragged.iter().zip(lengths).map(weight).sum::<usize>());
                })?
            }
            Self::Skipgram(Skipgram { window, min_window, .. }) => split
                .scan(0, |_, len| add(len, width.saturating_mul(len.min(window + min_window))))?,
            _ => _ = add(view.len(), width),
        }
        Ok(ends)
    }

    /// What of `split` is in no example of `view`: how many, of what, and why.
    pub fn loss(&self, split: &Split, view: &View) -> Result<(u64, &'static str, String)> {
        let left_out = view.left_out() as u64;
        let all = split.tokens().saturating_add(split.len() as u64);
        Ok(match *self {
            Self::Ngram(_) => (left_out, "row", "left out: too short for one window".into()),
            Self::Seq(Seq { max_len, .. }) => {
                (left_out, "row", format!("left out: longer than {max_len} with the marker"))
            }
            Self::Padded(Padded { max_len: Some(max_len), .. })
            | Self::Embedded(Embedded { max_len }) => {
                let mut cut = 0;
                self.widths(split, |width| cut += u64::from(width > max_len))?;
                (cut, "row", format!("cut to {max_len} ids"))
            }
            Self::Packed(Packed { length, stride, tail }) if stride > length => {
                let last = view.len().checked_sub(1).map_or(0, |last| last * stride) as u64;
                let cut_off =
                    if tail == Tail::Pad { (last + length as u64).saturating_sub(all) } else { 0 };
                let held = ((view.len() * length) as u64).saturating_sub(cut_off);
                (all.saturating_sub(held), "id", "left out: stride is greater than length".into())
            }
            Self::Packed(Packed { length, stride, tail: Tail::Drop }) => {
                let reached = view.len().checked_sub(1).map_or(0, |last| last * stride + length);
                let why = "left out after the last full window; tail=pad keeps them";
                (all.saturating_sub(reached as u64), "id", why.into())
            }
            _ => (0, "row", String::new()),
        })
    }
}
