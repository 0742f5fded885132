//! What the Python package needs to know of a view in order to give its batches to a model of
//! `transformers`. None of this is a stable interface.

use super::lists::PaddedList;
use super::stats::count_rows_without_loss;
use super::{Origin, Padded, Side, Spec, View};
use crate::Error;
use crate::Result;
use crate::format::manifest::{LABEL, VOCAB};

#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub struct ModelLayout {
    pub pad_id: i32,
    pub is_padded_left: bool,
    /// Whether the rows are pairs with one marker between their texts, as BERT's are. GPT-2 has none
    /// there and RoBERTa two, and neither model is trained with type ids.
    pub has_type_ids: bool,
    /// Whether the column `label` is a class, and not a number to predict.
    pub has_classes: bool,
    /// The lists that have a tag for each word, with the one that is usually predicted last.
    pub tags: Vec<String>,
    /// The number of examples that `max_len` leaves with nothing to train on.
    pub rows_without_loss: usize,
}

#[doc(hidden)]
impl View {
    pub fn model_layout(&self) -> Result<ModelLayout> {
        let (split, spec) = match &self.info().origin {
            Origin::Split(split, spec) => (split, spec),
            Origin::Mix(sources, _) => {
                let all = sources.iter().map(Self::model_layout).collect::<Result<Vec<_>>>()?;
                let rows_without_loss = all.iter().map(|layout| layout.rows_without_loss).sum();
                return Ok(ModelLayout { rows_without_loss, ..all[0].clone() });
            }
        };
        let pads = spec.pads().next().ok_or_else(|| {
            Error::request("hf() needs a padded or a packed view, as in split.padded(512).hf()")
        })?;
        if split.schema().frames.is_some() {
            return Err(Error::request(
                "hf() is for models of text. For frames, pass the view's own batches to the model",
            ));
        }
        let (ids, lists) = PaddedList::all(split, |_| true, pads)?;
        let stored = &split.schema().columns;
        let has_tags = |list: &&PaddedList| {
            let table = stored[list.column_index].table.as_deref();
            list.is_along_ids() && table.is_some_and(|table| ![VOCAB, "lower"].contains(&table))
        };
        let mut tags =
            Vec::from_iter(lists.iter().filter(has_tags).map(|list| list.column.name.clone()));
        let is_treebank = tags.iter().any(|name| name == "deprel");
        tags.sort_by_key(|name| is_treebank && name == "upos");
        let mut columns = split.schema().columns.iter();
        let rows_without_loss = match *spec {
            Spec::Padded(Padded { max_len: Some(max_len), .. }) => {
                count_rows_without_loss(split, max_len)?
            }
            _ => None,
        };
        Ok(ModelLayout {
            rows_without_loss: rows_without_loss.unwrap_or(0),
            tags,
            pad_id: ids.pad as i32,
            is_padded_left: matches!(spec, Spec::Padded(Padded { side: Side::Left, .. })),
            has_type_ids: ids
                .column
                .pair
                .is_some_and(|pair| pair.markers[0] > 0 && pair.markers[1] == 1),
            has_classes: columns.any(|column| column.name == LABEL && column.table.is_some()),
        })
    }
}
