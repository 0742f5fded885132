//! Decides which ids a row keeps when it is longer than a view allows.

use std::ops::Range;

use crate::Error;
use crate::Ids;
use crate::Result;
use crate::Split;
use crate::Value;
use crate::batch::Placement;
use crate::format::manifest::{Column, Template};
use crate::split::Padding;
use crate::table::column_index;

#[derive(Debug)]
pub(super) struct Truncation {
    /// The number of markers that the view adds before a row, and after it.
    markers: [usize; 2],
    /// The number of stored ids that a row may keep.
    room: usize,
    /// The padding that the stored rows already have, which is removed first.
    padding: Option<Padding>,
    /// The end markers of the tokenizer's template, if the stored rows contain them. A truncated
    /// row keeps them.
    stored_end: Vec<i32>,
    /// For rows that are pairs: the number of markers before, between and after the texts, and the
    /// index of the column with the first text's length.
    pair: Option<([usize; 3], usize)>,
}

impl Truncation {
    /// `ids` is the described column `ids`. `max_len` must have room for the `added` markers.
    pub fn new(
        split: &Split,
        ids: &Column,
        added: &Template,
        max_len: usize,
        padding: Option<Padding>,
    ) -> Result<Self> {
        let columns = &split.schema().columns;
        let pair = match &ids.pair {
            Some(pair) => {
                let margin =
                    pair.markers.iter().fold(added.margin(), |sum, &n| sum.saturating_add(n));
                if max_len < margin {
                    return Err(Error::request(format!(
                        "the tokenizer's template for a pair alone has {margin} ids. Raise the \
                         view's max_len or length"
                    )));
                }
                Some((pair.markers, column_index(columns, &pair.first_length)?))
            }
            None => None,
        };
        // An end marker after half an answer would teach a model to stop there.
        let keeps_end =
            added.after.is_empty() && max_len < usize::MAX && !columns.iter().any(|c| c.is_loss);
        let mut stored_end = split.tokenizer_template().after;
        stored_end.retain(|_| keeps_end);
        let markers = [added.before.len(), added.after.len()];
        Ok(Self { markers, room: max_len - added.margin(), padding, stored_end, pair })
    }

    /// Returns whether a truncated row may keep more than its first ids.
    pub fn keeps_later_ids(&self) -> bool {
        !self.stored_end.is_empty() || self.pair.is_some()
    }

    /// Places `row` so that it starts, with its markers, at the value `start` of a column.
    pub fn place(&self, split: &Split, row: usize, start: usize) -> Result<Placement> {
        let content = split.content(row, self.padding)?;
        let steps = content.start..content.start + content.len().min(self.room);
        let mut placement =
            Placement::new(row, steps, content.end, start + self.markers[0], self.markers);
        if !placement.is_truncated {
            return Ok(placement);
        } else if let Some((markers, column)) = self.pair {
            let Value::Int(first) = split.value(column, row)? else {
                return Err(split.damage_error(row));
            };
            let kept = usize::try_from(first)
                .ok()
                .and_then(|first| self.cut_pair(content, markers, first));
            let [steps, second, end] = kept.ok_or_else(|| split.damage_error(row))?;
            (placement.steps, placement.kept) = (steps, [second, end]);
        } else if !self.stored_end.is_empty() {
            let last = content.end - self.stored_end.len()..content.end;
            if split.ids_part(row, last.clone())? == Ids::I32(&self.stored_end) {
                placement.steps.end -= last.len();
                placement.kept[1] = last;
            }
        }
        Ok(placement)
    }

    /// Returns the ids that a pair keeps. As in `transformers`, the longer text is cut first, and if
    /// both must be cut, it gets any odd id. Returns `None` if the row is too short for its lengths.
    fn cut_pair(
        &self,
        row: Range<usize>,
        [before, between, after]: [usize; 3],
        first: usize,
    ) -> Option<[Range<usize>; 3]> {
        let margin = before + between + after;
        let second = row.len().checked_sub(margin)?.checked_sub(first)?;
        let room = self.room - margin;
        let shorter = first.min(second).min(room / 2);
        let kept =
            if first > second { [room - shorter, shorter] } else { [shorter, room - shorter] };
        let middle = row.start + before + first;
        Some([
            row.start..row.start + before + kept[0],
            middle..middle + between + kept[1],
            row.end - after..row.end,
        ])
    }
}
