//! The markers that each view puts around a row, such as `[CLS]` and `[SEP]`.

use super::{About, Fill, Request, Spec, View};
use crate::format::manifest::{Markers, Template, VOCAB};
use crate::{Batch, Error, Result, Role, Split};

impl Split {
    /// The id of a role, or 0 without one. Only padding may be missing: [`Spec::check`] asks for
    /// the markers.
    pub(super) fn marker(&self, role: Role) -> i32 {
        self.schema().tables.find(VOCAB).and_then(|vocab| vocab.special(role)).unwrap_or(0)
    }

    /// What the tokenizer puts around a text: nothing, unless the ids are a tokenizer's.
    pub(super) fn tokenizer_template(&self) -> Template {
        let vocab = self.schema().tables.find(VOCAB);
        vocab.map(|vocab| vocab.template.clone()).unwrap_or_default()
    }

    /// What the view `spec` adds to each row, in an epoch of this order version.
    ///
    /// Version 1 starts no packed row with a marker, and adds markers to rows that hold them already.
    /// An epoch that was saved under it needs those examples to go on.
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

/// A view that would take the padding in stored rows for words, and so gives no examples.
///
/// Making the view is no error, because a loader state of order version 1 must resume on it.
#[derive(Debug)]
pub(super) struct OfPaddedRows(pub View);

impl Fill for OfPaddedRows {
    fn about(&self) -> &About {
        self.0.about()
    }

    fn fill(&self, _: Request, _: &mut Batch) -> Result<()> {
        Err(Error::request(
            "the stored rows are padded already, and this view would take that padding for words. \
             Use the view padded, or tokenize the texts again without padding",
        ))
    }

    /// Buckets ask for lengths first, and should end in the error of `fill` too.
    fn lengths(&self, request: Request, lengths: &mut Vec<usize>) -> Result<()> {
        self.0.0.lengths(request, lengths)
    }
}
