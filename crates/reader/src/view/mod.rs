//! Views: the training examples that are computed from stored rows.
//!
//! Each struct here holds the settings of one kind of view. [`Split::view`] takes any of them, or a
//! [`Spec`] parsed from the command line's syntax, and returns a [`View`].
//!
//! ```
//! # std::env::set_current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/stored/1"))?;
//! use shardc_reader::view::{Padded, Spec};
//! use shardc_reader::{Batch, Dataset};
//!
//! let data = Dataset::open("text")?;
//! let padded = data.split("train")?.view(Padded::new().max_len(64))?;
//! let ngrams = data.split("train")?.view("ngram:n=5".parse::<Spec>()?)?;
//!
//! let mut batch = Batch::new();
//! ngrams.take(&[3, 1, 4], 0, 0, &mut batch)?;
//! assert_eq!(batch.tensor("ids")?.shape(), [3, 5]);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod best_fit;
mod chars;
mod embedded;
mod export;
mod frames;
mod item;
mod lists;
mod locator;
mod markers;
mod mask;
mod mix;
mod model_layout;
mod ngram;
mod packed;
mod padded;
mod padding;
mod rows;
mod sampling;
mod seq;
mod shard_order;
mod skipgram;
mod spec;
mod spec_syntax;
mod stats;
mod stored;
mod truncation;
mod whole;

use std::fmt::Debug;
use std::sync::{Arc, OnceLock};

use serde_json::json;

use crate::Batch;
use crate::Error;
use crate::Result;
use crate::Split;
use crate::format::Checksum;
use crate::format::manifest::{Column, FILE_NAME, LABEL, ORDER_VERSION, VOCAB};
use crate::mapping::{DiskReadDetector, PrefetchMode};
use crate::part::Part;
use crate::term_tables::TermTables;
use shard_order::ShardOrders;
use spec::Pads;

pub use mix::mix;
pub(crate) use shard_order::ShardOrder;
#[doc(hidden)]
pub use spec::DatasetCapabilities;
pub(crate) use spec::setters;
pub use spec::{Cbow, Embedded, Ngram, Packed, Padded, Rows, Seq, Side, Skipgram, Spec, Tail};
#[doc(hidden)]
pub use stats::ViewStats;
#[doc(hidden)]
pub use stored::StoredColumn;

/// A random-access sequence of training examples.
///
/// [`Split::view`] and [`mix()`] return one, and a clone is cheap. A [`Loader`](crate::Loader)
/// orders the examples and distributes them among ranks.
#[derive(Clone, Debug)]
pub struct View(pub(crate) Arc<dyn Fill>);

impl View {
    fn new(view: impl Fill + 'static) -> Self {
        Self(Arc::new(view))
    }

    /// Returns the number of examples.
    pub fn len(&self) -> usize {
        self.info().len
    }

    /// Returns whether there are no examples.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Returns the number of rows that yield no example: too short for `ngram`, too long for
    /// `seq`, or without loss once `packed` has cut them.
    pub fn left_out(&self) -> usize {
        self.info().left_out
    }

    /// Returns the number of rows that `padded` or `embedded` truncates to its `max_len`, or that
    /// `packed` cuts to one window. The first call reads every row's offset.
    pub fn cut(&self) -> Result<usize> {
        let ViewInfo { origin, truncated_rows, .. } = self.info();
        if let Some(&cut) = truncated_rows.get() {
            return Ok(cut);
        }
        let rows = match origin {
            Origin::Split(split, spec) => spec.count_truncated_rows(split)?,
            Origin::Mix(sources, _) => sources.iter().map(Self::cut).sum::<Result<_>>()?,
        };
        Ok(*truncated_rows.get_or_init(|| rows))
    }

    /// Returns a hash of the data and of the view's settings.
    pub fn fingerprint(&self) -> String {
        self.info().fingerprint.to_string()
    }

    /// Fills `batch` with these examples, in this order.
    ///
    /// An example's random choices depend on `seed`, `epoch` and its number, and on nothing else.
    pub fn take(&self, examples: &[usize], seed: u64, epoch: u64, batch: &mut Batch) -> Result<()> {
        self.fill(Draws { seed, epoch, shards_per_window: 0 }, examples, batch)
    }

    pub(crate) fn fill(&self, draws: Draws, examples: &[usize], batch: &mut Batch) -> Result<()> {
        batch.clear();
        let ViewInfo { len, disk_read_detector, origin, .. } = self.info();
        if let Some(&example) = examples.iter().find(|&example| example >= len) {
            return Err(Error::out_of_range("example", example, *len));
        }
        let fill = |prefetch| {
            self.with_request(
                || self.0.filled_part(),
                draws,
                examples,
                prefetch,
                |request| {
                    batch.clear();
                    self.0.fill(request, batch)
                },
            )
        };
        // The sources of a mix do this for themselves.
        let read_ahead = || {
            if let Origin::Split(split, _) = origin {
                split.read_ahead(examples.len())
            }
        };
        let filled = disk_read_detector.with_mode(examples, fill, read_ahead);
        filled.and_then(|()| batch.finish(examples)).inspect_err(|_| batch.clear())
    }

    /// Appends the lengths or the widths of `examples`. `measure` is that method of [`Fill`].
    pub(crate) fn measure(
        &self,
        measure: Measure,
        draws: Draws,
        examples: &[usize],
        lengths: &mut Vec<usize>,
    ) -> Result<()> {
        let first = lengths.len();
        let read = |prefetch| {
            self.with_request(
                || self.0.measured_part(),
                draws,
                examples,
                prefetch,
                |request| {
                    lengths.truncate(first);
                    match measure {
                        Measure::Lengths => self.0.lengths(request, lengths),
                        Measure::Widths => self.0.widths(request, lengths),
                    }
                },
            )
        };
        self.info().disk_read_detector.with_mode(examples, read, || ())
    }

    /// Calls `read` with a request whose split has the `part` of each shard, at least.
    #[inline(always)]
    fn with_request(
        &self,
        part: impl FnOnce() -> Part,
        Draws { seed, epoch, shards_per_window }: Draws,
        examples: &[usize],
        prefetch: PrefetchMode,
        mut read: impl FnMut(FillRequest) -> Result<()>,
    ) -> Result<()> {
        let mut read = |split: &Split| {
            read(FillRequest { split, examples, seed, epoch, shards_per_window, prefetch })
        };
        match &self.info().origin {
            Origin::Split(split, _) if split.is_remote() => split.with_shards(&part(), read),
            _ => read(self.info().split()),
        }
    }

    /// Returns whether some rows come from a URL.
    pub(crate) fn is_remote(&self) -> bool {
        match &self.info().origin {
            Origin::Split(split, _) => split.is_remote(),
            Origin::Mix(sources, _) => sources.iter().any(Self::is_remote),
        }
    }

    /// Returns the views of splits that a mix draws from, or else this view.
    pub(crate) fn sources(&self) -> Vec<&Self> {
        match &self.info().origin {
            Origin::Split(..) => vec![self],
            Origin::Mix(sources, _) => sources.iter().flat_map(Self::sources).collect(),
        }
    }

    /// Returns this view as order version 1 defines it, to resume an epoch saved under that
    /// version.
    pub(crate) fn for_order_version_1(&self) -> Result<Self> {
        match &self.info().origin {
            Origin::Split(split, spec) => {
                let is_same = split.added_markers(spec, 1)?
                    == split.added_markers(spec, ORDER_VERSION)?
                    && split.stored_padding()?.is_none();
                if is_same {
                    Ok(self.clone())
                } else {
                    split.view_for_order_version(spec.clone(), 1)
                }
            }
            Origin::Mix(sources, shares) => {
                let sources =
                    sources.iter().map(Self::for_order_version_1).collect::<Result<_>>()?;
                mix::Mix::view(sources, shares.clone(), self.len(), 1)
            }
        }
    }

    pub(crate) fn is_mix(&self) -> bool {
        matches!(self.info().origin, Origin::Mix(..))
    }

    pub(crate) fn info(&self) -> &ViewInfo {
        self.0.info()
    }
}

/// The interface that each kind of view implements.
pub(crate) trait Fill: Debug + Send + Sync {
    fn info(&self) -> &ViewInfo;

    /// Adds the view's columns to an empty batch.
    fn fill(&self, request: FillRequest, batch: &mut Batch) -> Result<()>;

    /// Appends each example's length, which bucketing sorts by.
    fn lengths(&self, _: FillRequest, _: &mut Vec<usize>) -> Result<()> {
        Err(uniform_length_error())
    }

    /// Appends the width that each example needs in the widest column of a batch.
    fn widths(&self, request: FillRequest, widths: &mut Vec<usize>) -> Result<()> {
        self.lengths(request, widths)
    }

    /// Returns what [`Self::fill`] reads of a remote shard.
    fn filled_part(&self) -> Part {
        Part::Whole
    }

    /// Returns what [`Self::lengths`] and [`Self::widths`] read of a remote shard.
    fn measured_part(&self) -> Part {
        Part::Offsets
    }

    /// Returns, for each of `rows`, the number of the first example that starts in or after it.
    /// The rows rise from 0 to the split's length. A view whose examples go through the rows more
    /// than once returns a list for each time.
    fn examples_before(&self, rows: &[usize]) -> Result<Vec<Vec<usize>>> {
        Ok(vec![rows.to_vec()])
    }

    /// For a mix, appends the shard order of each source, and the position that the mix has reached
    /// in it at `example`.
    fn shard_places(&self, _example: usize, _: Draws, _: &mut Vec<ShardPlace>) -> Result<()> {
        Ok(())
    }

    /// For a mix, returns a key that identifies the underlying view of this example. Returns 0
    /// otherwise.
    fn source_of(&self, _example: usize, _epoch: u64) -> u64 {
        0
    }
}

/// A shard order, and a position in it.
pub(crate) type ShardPlace = (Arc<ShardOrder>, usize);

#[derive(Clone, Copy, Debug)]
pub(crate) enum Measure {
    Lengths,
    Widths,
}

/// What determines the random choices of a view.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Draws {
    pub seed: u64,
    pub epoch: u64,
    /// The window of the shard shuffle, if a mix draws from its sources in that order. Otherwise 0.
    pub shards_per_window: usize,
}

/// What a view was made from.
#[derive(Debug)]
enum Origin {
    Split(Split, Spec),
    /// The sources of a mix, and their shares in its schedule.
    Mix(Vec<View>, Vec<u64>),
}

/// Metadata that every view has.
#[derive(Debug)]
pub(crate) struct ViewInfo {
    len: usize,
    left_out: usize,
    truncated_rows: OnceLock<usize>,
    /// For windows of whole rows, the number of ids and markers in all of them. Otherwise 0.
    packed_ids: u64,
    origin: Origin,
    /// The nesting depth of mixes: 0 for a view of a split.
    depth: usize,
    fingerprint: Checksum,
    tables: TermTables,
    shard_orders: ShardOrders,
    disk_read_detector: DiskReadDetector,
}

/// The examples to put in a batch, already bounds-checked, and how to read them.
#[derive(Clone, Copy, Debug)]
pub(crate) struct FillRequest<'a> {
    /// The rows to read: the view's split or, if that is remote, a short-lived copy of it.
    pub split: &'a Split,
    pub examples: &'a [usize],
    pub seed: u64,
    pub epoch: u64,
    pub shards_per_window: usize,
    pub prefetch: PrefetchMode,
}

fn uniform_length_error() -> Error {
    Error::request(
        "bucket and max_tokens group examples by length, but all examples of this view have the \
         same length. Omit bucket, and use batch_size",
    )
}

impl ViewInfo {
    fn new(split: &Split, spec: impl Into<Spec>, len: usize) -> Self {
        let spec = spec.into();
        let identity = json!([split.fingerprint(), spec.to_string()]);
        Self {
            len,
            left_out: 0,
            truncated_rows: OnceLock::new(),
            packed_ids: 0,
            origin: Origin::Split(split.clone(), spec),
            depth: 0,
            fingerprint: Checksum::of_json(&identity),
            tables: split.schema().tables.clone(),
            shard_orders: ShardOrders::default(),
            disk_read_detector: DiskReadDetector::default(),
        }
    }

    /// Returns the view's split or, for a mix, that of its first source.
    fn split(&self) -> &Split {
        match &self.origin {
            Origin::Split(split, _) => split,
            Origin::Mix(sources, _) => sources[0].info().split(),
        }
    }
}

impl Split {
    /// A view of this split's rows.
    ///
    /// `ngram`, `seq` and `skipgram` read every row's offset once, for an index of at most 8 MiB.
    /// `packed` reads the footer of every local shard.
    pub fn view(&self, spec: impl Into<Spec>) -> Result<View> {
        self.view_for_order_version(spec.into(), ORDER_VERSION)
    }

    fn view_for_order_version(&self, spec: Spec, order_version: u32) -> Result<View> {
        let schema = self.schema();
        if schema.manifest.order_version > ORDER_VERSION {
            let needs = format!("order version {}", schema.manifest.order_version);
            return Err(Error::Unsupported { path: schema.source.path().join(FILE_NAME), needs });
        }
        if schema.value_columns().next().is_none() {
            return Err(crate::table::no_mapped_columns_error());
        } else if schema.is_export && !matches!(spec, Spec::Rows(_)) {
            return Err(Error::request(format!(
                "{} is an export, whose rows are already the examples of a view. Read them with \
                 rows(). For another view, open the original dataset, or compile without --view",
                schema.source.path().display()
            )));
        }
        let spec = spec.with_defaults_for(self);
        let vocab = schema.tables.find(VOCAB);
        spec.check(&DatasetCapabilities {
            ids: schema.ids.is_some(),
            frames: schema.frames.is_some(),
            spelling: schema.columns.iter().any(Column::is_spelling),
            vocab: schema.ids.is_some_and(|ids| schema.columns[ids].table.is_some()),
            roles: vocab
                .map(|vocab| vocab.specials().map(|(role, _)| role).collect())
                .unwrap_or_default(),
            stored_end: schema.ids.is_some_and(|ids| schema.columns[ids].markers.end),
            template_len: self.tokenizer_template().margin(),
            tree: vocab.is_some_and(|vocab| vocab.has_tree()),
            vectors: vocab.is_some_and(|vocab| vocab.vector_size().is_some()),
            labels: schema
                .columns
                .iter()
                .any(|c| c.ty.is_number() && c.table.as_deref() == Some(LABEL)),
        })?;
        let markers = self.added_markers(&spec, order_version)?;
        let split = self.clone();
        let is_as_stored = order_version == 1 || matches!(spec, Spec::Rows(_));
        let padding = if is_as_stored { None } else { self.stored_padding()? };
        let would_use_padding = padding.is_some() && !matches!(spec, Spec::Padded(_));
        let view = match spec {
            Spec::Rows(spec) => View::new(rows::RowsView::new(split, spec)),
            Spec::Padded(spec) if schema.frames.is_some() => {
                View::new(frames::FramesView::new(split, spec)?)
            }
            Spec::Padded(spec) => {
                View::new(padded::PaddedView::new(split, spec, markers, padding)?)
            }
            Spec::Ngram(spec) => View::new(ngram::NgramView::new(split, spec, markers)?),
            Spec::Seq(spec) => View::new(seq::SeqView::new(split, spec, markers)?),
            Spec::Packed(spec) if spec.whole == Some(true) => {
                View::new(whole::WholeView::new(split, spec, markers)?)
            }
            Spec::Packed(spec) => View::new(packed::PackedView::new(split, spec, markers)?),
            Spec::Skipgram(spec) => View::new(skipgram::SkipgramView::new(split, spec, false)?),
            Spec::Cbow(Cbow(spec)) => View::new(skipgram::SkipgramView::new(split, spec, true)?),
            Spec::Embedded(spec) => View::new(embedded::EmbeddedView::new(split, spec)?),
        };
        Ok(if would_use_padding { View::new(markers::RejectPaddedRows(view)) } else { view })
    }
}
