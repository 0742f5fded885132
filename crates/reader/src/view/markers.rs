//! The markers that each view puts around a row, such as `[CLS]` and `[SEP]`.

use super::{Fill, FillRequest, Packed, Spec, View, ViewInfo};
use crate::Batch;
use crate::Error;
use crate::Result;
use crate::Role;
use crate::Split;
use crate::format::manifest::{Markers, ORDER_VERSION, Template, VOCAB};

impl Split {
    /// Returns the id of the special with this role, or 0 if there is none. Only padding may be
    /// missing: [`Spec::check`] requires the markers.
    pub(super) fn marker(&self, role: Role) -> i32 {
        self.schema().tables.find(VOCAB).and_then(|vocab| vocab.special(role)).unwrap_or(0)
    }

    /// Returns the markers that the tokenizer puts around a text. Empty without a tokenizer.json.
    pub(super) fn tokenizer_template(&self) -> Template {
        let vocab = self.schema().tables.find(VOCAB);
        vocab.map(|vocab| vocab.template.clone()).unwrap_or_default()
    }

    /// Returns the markers that the view `packed` adds to each row. The vocabulary must have an end
    /// marker.
    #[doc(hidden)]
    pub fn packed_markers(&self) -> Result<Template> {
        self.added_markers(&Packed::new(1).into(), ORDER_VERSION)
    }

    /// Returns the markers that the view `spec` adds to each row under `order_version`.
    ///
    /// Version 1 adds no start marker to packed rows, and adds markers even to rows that already
    /// contain them. An epoch saved under version 1 needs the same examples to resume.
    pub(super) fn added_markers(&self, spec: &Spec, order_version: u32) -> Result<Template> {
        let [start, end] = [Role::Start, Role::End].map(|role| vec![self.marker(role)]);
        let mut added = match spec {
            Spec::Padded(_) => self.tokenizer_template(),
            Spec::Packed(_) if order_version == 1 => Template { before: Vec::new(), after: end },
            Spec::Packed(_) => Template { after: end, ..self.tokenizer_template() },
            Spec::Ngram(_) | Spec::Seq(_) => Template { before: start, after: end },
            _ => return Ok(Template::default()),
        };
        let stored = match self.schema().ids {
            Some(ids) if order_version > 1 => self.described_columns()?[ids].markers,
            _ => Markers::default(),
        };
        if stored.start {
            added.before.clear();
        }
        if stored.end {
            added.after.clear();
        }
        Ok(added)
    }
}

/// Wraps a view that would mistake the padding in stored rows for words, and fails on every `fill`.
///
/// Creating the view is not an error, because a loader state of order version 1 must be able to
/// resume on it.
#[derive(Debug)]
pub(super) struct RejectPaddedRows(pub View);

impl Fill for RejectPaddedRows {
    fn info(&self) -> &ViewInfo {
        self.0.info()
    }

    fn fill(&self, _: FillRequest, _: &mut Batch) -> Result<()> {
        Err(Error::request(
            "the stored rows are already padded, and this view would treat that padding as words. \
             Use the padded view, or tokenize the texts again without padding",
        ))
    }

    fn examples_before(&self, rows: &[usize]) -> Result<Vec<Vec<usize>>> {
        self.0.0.examples_before(rows)
    }

    /// Delegates to the wrapped view. Bucketing reads lengths first, and should go on to fail with
    /// the error of `fill`.
    fn lengths(&self, request: FillRequest, lengths: &mut Vec<usize>) -> Result<()> {
        self.0.0.lengths(request, lengths)
    }
}
