//! Views: the training examples that are computed from stored rows.
//!
//! The structs here say which view is wanted. [`Split::view`] takes any of them, or a [`Spec`]
//! parsed from the form that the command line uses, and gives a [`View`].
//!
//! ```no_run
//! use shardc_reader::view::{Padded, Spec};
//! use shardc_reader::{Batch, Dataset};
//!
//! let data = Dataset::open("out")?;
//! let padded = data.split("train")?.view(Padded::new().max_len(64))?;
//! let ngrams = data.split("train")?.view("ngram:n=5".parse::<Spec>()?)?;
//!
//! let mut batch = Batch::new();
//! ngrams.take(&[3, 1, 4], 0, 0, &mut batch)?;
//! assert_eq!(batch.tensor("ids")?.shape(), [3, 5]);
//! # Ok::<(), shardc_reader::Error>(())
//! ```

mod embedded;
mod locator;
mod mix;
mod ngram;
mod packed;
mod padded;
mod rows;
mod sampling;
mod skipgram;
mod spec;
mod stored;
mod storing;
mod text_form;

use std::fmt::Debug;
use std::sync::Arc;

use serde_json::json;

use crate::format::Checksum;
use crate::format::manifest::{FILE_NAME, LABEL, ORDER_VERSION, Template, VOCAB};
use crate::mapping::{Ahead, Gauge};
use crate::term_tables::TermTables;
use crate::{Batch, Error, Result, Role, Split};
pub(crate) use locator::Piece;
pub(crate) use mix::Pick;
pub use mix::mix;
pub(crate) use sealed::{About, Fill, Request};
#[doc(hidden)]
pub use spec::Available;
pub(crate) use spec::setters;
pub use spec::{Embedded, Ngram, Packed, Padded, Rows, Seq, Skipgram, Spec, Tail};
#[doc(hidden)]
pub use stored::Stored;

/// A sequence of training examples, any of which can be had at once.
///
/// Only this crate implements it. A [`Loader`](crate::Loader) puts the examples in order and shares
/// them among ranks.
pub trait View: Fill + Debug + Send + Sync {
    /// The number of examples.
    fn len(&self) -> usize {
        self.about().len
    }

    /// Whether there are no examples.
    fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The rows that give no example: those too short for `ngram`, or too long for `seq`.
    fn left_out(&self) -> usize {
        self.about().left_out
    }

    /// A hash of the data and of the view's settings.
    fn fingerprint(&self) -> String {
        self.about().fingerprint.to_string()
    }

    /// Fills `batch` with these examples, in this order.
    ///
    /// An example's random choices depend on `seed`, `epoch` and its number, and on nothing else.
    fn take(&self, examples: &[usize], seed: u64, epoch: u64, batch: &mut Batch) -> Result<()> {
        batch.clear();
        if let Some(&example) = examples.iter().find(|&&example| example >= self.len()) {
            return Err(Error::out_of_range("example", example, self.len()));
        }
        let fill = |ahead| self.fill(Request { examples, seed, epoch, ahead }, batch);
        self.about().gauge.watch(examples, fill).inspect_err(|_| batch.clear())?;
        batch.finish(examples);
        Ok(())
    }
}

impl<V: Fill + Debug + Send + Sync> View for V {}

mod sealed {
    use super::*;

    /// What each view implements.
    pub trait Fill {
        fn about(&self) -> &About;

        /// Adds the view's columns to an empty batch.
        fn fill(&self, request: Request, batch: &mut Batch) -> Result<()>;

        /// Appends each example's length, which is what buckets sort by.
        fn lengths(&self, _: Request, _: &mut Vec<usize>) -> Result<()> {
            Err(one_length())
        }
    }

    #[derive(Debug)]
    pub struct About {
        pub(crate) len: usize,
        pub(crate) left_out: usize,
        /// How many mixes lie between it and a split.
        pub(crate) depth: usize,
        pub(crate) fingerprint: Checksum,
        pub(crate) tables: TermTables,
        pub(crate) gauge: Gauge,
    }

    /// Examples that exist, and how to read them.
    #[derive(Clone, Copy, Debug)]
    pub struct Request<'a> {
        pub(crate) examples: &'a [usize],
        pub(crate) seed: u64,
        pub(crate) epoch: u64,
        pub(crate) ahead: Ahead,
    }
}

fn one_length() -> Error {
    Error::request(
        "bucket sorts by length, but this view's examples do not differ in it. Leave bucket out",
    )
}

impl About {
    fn new(split: &Split, spec: impl Into<Spec>, len: usize) -> Self {
        let identity = json!([split.fingerprint(), spec.into().to_string()]);
        Self {
            len,
            left_out: 0,
            depth: 0,
            fingerprint: Checksum::of_json(&identity),
            tables: split.schema().tables.clone(),
            gauge: Gauge::default(),
        }
    }
}

impl Split {
    /// A view of this split's rows.
    ///
    /// `ngram`, `seq` and `skipgram` read every row's offset once, for an index of at most 8 MiB.
    /// `packed` reads every shard's footer.
    pub fn view(&self, spec: impl Into<Spec>) -> Result<Arc<dyn View>> {
        let (spec, schema) = (spec.into(), self.schema());
        if schema.order_version != ORDER_VERSION {
            let needs = format!("order version {}", schema.order_version);
            return Err(Error::Unsupported { path: schema.folder.join(FILE_NAME), needs });
        }
        if schema.values().next().is_none() {
            return Err(crate::table::unmapped());
        } else if schema.is_export && !matches!(spec, Spec::Rows(_)) {
            return Err(Error::request(format!(
                "{} is an export, which only the view rows reads. For another, open the dataset \
                 that it was made from, or compile without --view",
                schema.folder.display()
            )));
        }
        let vocab = schema.tables.find(VOCAB);
        spec.check(&Available {
            ids: schema.ids.is_some(),
            vocab: schema.ids.is_some_and(|ids| schema.columns[ids].table.is_some()),
            roles: vocab.map(|vocab| vocab.roles().collect()).unwrap_or_default(),
            margin: self.template().margin(),
            tree: vocab.is_some_and(|vocab| vocab.has_tree()),
            vectors: vocab.is_some_and(|vocab| vocab.vector_size().is_some()),
            labels: schema.tables.find(LABEL).is_some(),
        })?;
        let split = self.clone();
        Ok(match spec {
            Spec::Rows(spec) => Arc::new(rows::RowsView::new(split, spec)),
            Spec::Padded(spec) => Arc::new(padded::PaddedView::new(split, spec)?),
            Spec::Ngram(spec) => Arc::new(ngram::NgramView::new(split, spec)?),
            Spec::Seq(spec) => Arc::new(padded::SeqView::new(split, spec)?),
            Spec::Packed(spec) => Arc::new(packed::PackedView::new(split, spec)?),
            Spec::Skipgram(spec) => Arc::new(skipgram::SkipgramView::new(split, spec)?),
            Spec::Embedded(spec) => Arc::new(embedded::EmbeddedView::new(split, spec)?),
        })
    }

    /// What `padded` puts around `ids`: nothing, unless they are a tokenizer's.
    fn template(&self) -> Template {
        let vocab = self.schema().tables.find(VOCAB);
        vocab.map(|vocab| vocab.template.clone()).unwrap_or_default()
    }

    /// The id of a role, or 0 without one. Only padding may be missing: [`Spec::check`] asks for
    /// the markers.
    fn marker(&self, role: Role) -> i32 {
        self.schema().tables.find(VOCAB).and_then(|vocab| vocab.special(role)).unwrap_or(0)
    }
}
