//! The settings of each kind of view, and their validation.

use std::collections::BTreeMap;

use super::chars::no_spelling;
use crate::Error;
use crate::Result;
use crate::Role;
use crate::Split;
use crate::vocab::{no_tree, no_vectors};

/// Pad values that override the dataset's, keyed by list name.
pub(super) type Pads = BTreeMap<String, f64>;

/// Any kind of view, with its settings.
///
/// A spec parses from `NAME` or `NAME:KEY=VALUE,...`, and prints in that form. The keys are the
/// names of the structs' methods.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum Spec {
    Rows(Rows),
    Padded(Padded),
    Ngram(Ngram),
    Seq(Seq),
    Packed(Packed),
    Skipgram(Skipgram),
    Cbow(Cbow),
    Embedded(Embedded),
}

/// Each example is a stored row, with its mapped columns.
///
/// A variable-length column is its rows' values concatenated, followed by `NAME_offset` (`i64`),
/// which has each row's start and the last row's end. Binaries and keys are such columns of `u8`.
/// `source_row` is each row's stored number, even after [`select`](crate::Split::select).
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Rows {}

/// Each example is a row, padded to the longest of its batch.
///
/// Columns: `ids` and every other stored list, `mask` (false for padding), `length`, and the other
/// columns of [`Rows`], such as `label`. A list that is as long as `ids` in every row is truncated
/// and padded with `ids`. Any other list is padded to its own longest row, and has a mask
/// `NAME_mask`. For speech, `feats` is `[rows, frames, features]`, and takes the place of `ids`. If a
/// row may have several classes, `label` is `[rows, classes]`, with 1 for each class of the row.
#[derive(Clone, Debug, Default, PartialEq)]
#[must_use]
pub struct Padded {
    pub(super) max_len: Option<usize>,
    pub(super) fixed: bool,
    pub(super) side: Side,
    pub(super) chars: Option<usize>,
    pub(super) pads: Pads,
}

/// Where [`Padded`] puts the padding of a row.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Side {
    /// After the ids.
    #[default]
    Right,
    /// Before the ids, as generating from a batch of prompts needs.
    Left,
}

/// Each example is `n` consecutive ids of a row, with the start marker added before the row and the
/// end marker after it.
///
/// Column: `ids`.
#[derive(Clone, Debug, PartialEq)]
#[must_use]
pub struct Ngram {
    pub(super) n: usize,
}

/// Each example is a row, as the input and the target of a language model.
///
/// Columns: `src` (the start marker and the row), `trg` (the row and the end marker) and `mask`,
/// padded to the longest of the batch.
#[derive(Clone, Debug, Default, PartialEq)]
#[must_use]
pub struct Seq {
    pub(super) max_len: usize,
    pub(super) fixed: bool,
}

/// Each example is a window over all rows concatenated, each followed by the end marker. If the
/// tokenizer's template starts a text with a marker, each row starts with it too.
///
/// Columns: `ids` and the lists aligned with them, `positions` (from 0 in each row and window),
/// `segments` (numbers the window's rows from 1; 0 for padding) and `mask`.
#[derive(Clone, Debug, PartialEq)]
#[must_use]
pub struct Packed {
    pub(super) length: usize,
    pub(super) stride: usize,
    pub(super) tail: Tail,
    /// `None` if the dataset decides.
    pub(super) whole: Option<bool>,
    pub(super) pads: Pads,
}

/// What to do with the ids after the last full window of [`Packed`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Tail {
    /// Leaves the remaining ids out.
    #[default]
    Drop,
    /// Puts the remaining ids in one more window, and pads it.
    Pad,
}

/// Each example is one word, and yields a batch row for each neighbour within a random radius.
///
/// Columns: `target` (the word) and `context`; `negatives`, `path`, `code` and `mask` on request.
#[derive(Clone, Debug, PartialEq)]
#[must_use]
pub struct Skipgram {
    pub(super) window: usize,
    pub(super) min_window: usize,
    pub(super) unique: bool,
    pub(super) negatives: usize,
    pub(super) subsample: f64,
    pub(super) paths: bool,
}

/// Each example is one word, with all its neighbours within a random radius. A word that has no
/// neighbour yields no batch row.
///
/// Columns: `target` (the word), `context` (`[rows, 2 * window]`, padded) and `context_mask`;
/// `negatives`, `path`, `code` and `mask` on request, as in [`Skipgram`].
#[derive(Clone, Debug, Default, PartialEq)]
#[must_use]
pub struct Cbow(pub(super) Skipgram);

/// Each example is a labelled row as word vectors, with time as the last axis, as in OpenNLP.
///
/// Columns: `features` (`[rows, vector size, max_len]`), `labels` (`[rows, classes, max_len]`, with
/// a 1 at the row's class and last step), `features_mask`, `labels_mask` and `label`. A row without
/// a known word has no steps, and one without a class has no 1.
#[derive(Clone, Debug, PartialEq)]
#[must_use]
pub struct Embedded {
    pub(super) max_len: usize,
}

/// Which of the things that views may require a dataset has.
#[derive(Clone, Debug, Default)]
#[allow(missing_docs)]
pub struct DatasetCapabilities {
    pub ids: bool,
    /// Whether the first sequence has frames.
    pub frames: bool,
    /// Whether the rows have the spelling of their words.
    pub spelling: bool,
    /// Whether the column `ids` refers to a vocabulary.
    pub vocab: bool,
    pub roles: Vec<Role>,
    /// Whether the stored rows have their end markers, as chats do.
    pub stored_end: bool,
    /// The number of ids in the tokenizer's template.
    pub template_len: usize,
    pub tree: bool,
    pub vectors: bool,
    pub labels: bool,
}

macro_rules! setters {
    ($($(#[$doc:meta])* $name:ident: $ty:ty,)*) => {$(
        $(#[$doc])*
        pub fn $name(mut self, $name: $ty) -> Self {
            self.$name = $name.into();
            self
        }
    )*};
}
pub(crate) use setters;

impl Rows {
    /// Creates the view, which has no settings.
    pub fn new() -> Self {
        Self {}
    }
}

impl Padded {
    /// Creates the default settings: rows are not truncated.
    pub fn new() -> Self {
        Self::default()
    }

    setters! {
        /// Truncates rows to this many ids or frames.
        max_len: usize,
        /// Pads every batch to `max_len`.
        fixed: bool,
        /// Which side of a row is padded. Truncation always removes the row's end.
        side: Side,
        /// Adds `chars` (`[rows, length, chars]`): the first characters of each word as it was
        /// written, as ids of the table `char`. Each piece of a word has that word's characters.
        chars: usize,
    }

    /// Pads the list `name` with `value`. By default `labels` are padded with -100, `head` with -2,
    /// and any other list with its table's pad id, or else 0.
    pub fn pad(mut self, name: impl Into<String>, value: impl Into<f64>) -> Self {
        self.pads.insert(name.into(), value.into());
        self
    }
}

impl Ngram {
    /// Creates the settings for windows of `n` ids.
    pub fn new(n: usize) -> Self {
        Self { n }
    }
}

impl Seq {
    /// Creates the default settings: no row is left out.
    pub fn new() -> Self {
        Self::default()
    }

    setters! {
        /// Leaves out the rows whose `src` would be longer. The default, 0, leaves out none.
        max_len: usize,
        /// Pads every batch to `max_len`.
        fixed: bool,
    }
}

impl Packed {
    /// Creates the settings for non-overlapping windows of `length` ids.
    pub fn new(length: usize) -> Self {
        Self { length, stride: length, tail: Tail::Drop, whole: None, pads: Pads::new() }
    }

    setters! {
        /// The distance between the starts of two windows. Default: the length.
        stride: usize,
        /// What to do with the ids after the last full window.
        tail: Tail,
        /// Splits no row that fits a window, and pads the windows instead. A longer row is cut if it
        /// is a chat or a pair, and else fills several windows. Default: true for chats.
        whole: bool,
    }

    /// Pads the list `name` with `value`. By default `labels` are padded with -100, `head` with -2,
    /// and any other list with its table's pad id, or else 0.
    pub fn pad(mut self, name: impl Into<String>, value: impl Into<f64>) -> Self {
        self.pads.insert(name.into(), value.into());
        self
    }
}

impl Default for Skipgram {
    fn default() -> Self {
        Self { window: 5, min_window: 1, unique: false, negatives: 0, subsample: 0.0, paths: false }
    }
}

impl Skipgram {
    /// Creates the default settings: a radius from 1 to 5, with every other option off.
    pub fn new() -> Self {
        Self::default()
    }

    setters! {
        /// The maximum radius. Default: 5.
        window: usize,
        /// The minimum radius. Default: 1.
        min_window: usize,
        /// Yields each distinct context once, in the order of the ids.
        unique: bool,
        /// Draws this many words for each pair, by count to the power 0.75. Specials are not drawn.
        negatives: usize,
        /// With a threshold `t`, such as 1e-4, keeps a word of relative frequency `f` with
        /// probability `sqrt(t / f) + t / f`, before windows are formed. The default, 0, keeps all
        /// words.
        subsample: f64,
        /// Adds the target's `path` and `code`, padded with -1 to the tree's depth, and their
        /// `mask`.
        paths: bool,
    }
}

macro_rules! settings_of_skipgram {
    ($($name:ident: $ty:ty),*) => {$(
        #[doc = concat!("See [`Skipgram::", stringify!($name), "`].")]
        pub fn $name(self, $name: $ty) -> Self {
            Self(self.0.$name($name))
        }
    )*};
}

impl Cbow {
    /// Creates the default settings: a radius from 1 to 5, with every other option off.
    pub fn new() -> Self {
        Self::default()
    }

    settings_of_skipgram! {
        window: usize, min_window: usize, unique: bool, negatives: usize, subsample: f64, paths: bool
    }
}

/// Takes the same settings.
impl From<Skipgram> for Cbow {
    fn from(settings: Skipgram) -> Self {
        Self(settings)
    }
}

impl Default for Embedded {
    fn default() -> Self {
        Self { max_len: 256 }
    }
}

impl Embedded {
    /// Creates the default settings: 256 steps per row.
    pub fn new() -> Self {
        Self::default()
    }

    setters! {
        /// Truncates or pads every row to this many steps. Default: 256.
        max_len: usize,
    }
}

macro_rules! into_spec {
    ($($view:ident),*) => {$(
        impl From<$view> for Spec {
            fn from(view: $view) -> Self {
                Self::$view(view)
            }
        }
    )*};
}

into_spec!(Rows, Padded, Ngram, Seq, Packed, Skipgram, Cbow, Embedded);

impl From<&Spec> for Spec {
    fn from(spec: &Spec) -> Self {
        spec.clone()
    }
}

impl Spec {
    /// Checks the settings, and that the dataset has what the view needs.
    #[doc(hidden)]
    pub fn check(&self, has: &DatasetCapabilities) -> Result<()> {
        self.check_settings()?;
        let roles: &[_] = match self {
            Self::Rows(_) => &[],
            Self::Padded(Padded { chars: Some(_), .. }) if !has.spelling => {
                return Err(no_spelling());
            }
            Self::Padded(_) if has.frames && !has.ids => &[],
            _ if !has.ids => {
                return Err(Error::request(
                    "this view needs a column called ids with lists of integers. Use the rows \
                     view or, for RecordIO and tables, compile again and name that column ids \
                     with --columns",
                ));
            }
            Self::Padded(Padded { max_len: Some(max_len), .. }) if *max_len < has.template_len => {
                return Err(Error::request(format!(
                    "the tokenizer's template alone has {} ids. Raise max_len",
                    has.template_len
                )));
            }
            Self::Padded(_) => &[],
            _ if !has.vocab => {
                return Err(Error::request("this view needs a vocabulary. Compile with --vocab"));
            }
            Self::Ngram(_) | Self::Seq(_) => &[(Role::Start, "<s>"), (Role::End, "<e>")],
            Self::Packed(_) if !has.stored_end => &[(Role::End, "<e>")],
            Self::Skipgram(Skipgram { paths: true, .. })
            | Self::Cbow(Cbow(Skipgram { paths: true, .. }))
                if !has.tree =>
            {
                return Err(no_tree());
            }
            Self::Embedded(_) if !has.labels => {
                return Err(Error::request(
                    "the embedded view needs one class for each row. Use `compile labels`",
                ));
            }
            Self::Embedded(_) if !has.vectors => return Err(no_vectors()),
            _ => &[],
        };
        let missing = roles.iter().filter(|(role, _)| !has.roles.contains(role));
        let flags: Vec<_> =
            missing.map(|(role, term)| format!("--special {role}='{term}'")).collect();
        if flags.is_empty() {
            return Ok(());
        }
        Err(Error::request(format!(
            "this view needs a start or end token that the vocabulary lacks. Compile with {}. \
             With a tokenizer.json, name one of its own tokens",
            flags.join(" ")
        )))
    }

    /// Returns this spec with the defaults that depend on the columns of `split`. Settings that have
    /// no effect are unset, so that they do not change the view's fingerprint.
    pub(super) fn with_defaults_for(mut self, split: &Split) -> Self {
        if let Self::Packed(Packed { whole, .. }) = &mut self {
            let has_loss = split.schema().columns.iter().any(|column| column.is_loss);
            *whole = Some(whole.unwrap_or(has_loss)).filter(|&whole| whole || has_loss);
        }
        self
    }

    /// Yields the pad values, if this kind of view takes any.
    pub(super) fn pads(&self) -> impl Iterator<Item = &Pads> {
        match self {
            Self::Padded(Padded { pads, .. }) | Self::Packed(Packed { pads, .. }) => Some(pads),
            _ => None,
        }
        .into_iter()
    }

    pub(super) fn check_settings(&self) -> Result<()> {
        let refuse = |cause: &str| Err(Error::request(format!("in the view {self}, {cause}")));
        let at_least_1 = |key: &str, value: usize| match i32::try_from(value) {
            Ok(1..) => Ok(()),
            _ => refuse(&format!("{key} must be from 1 to {}", i32::MAX)),
        };
        let is_unwritable = |name: &&String| name.contains([',', '=']) || name.trim_end() != *name;
        if let Some(name) = self.pads().flat_map(Pads::keys).find(is_unwritable) {
            return refuse(&format!("pad cannot name {name:?}. Rename that column with --columns"));
        }
        match *self {
            Self::Rows(_) => Ok(()),
            Self::Padded(Padded { max_len: None, fixed: true, .. })
            | Self::Seq(Seq { max_len: 0, fixed: true }) => {
                refuse("fixed needs a max_len. Add one")
            }
            Self::Padded(Padded { max_len, chars, .. }) => {
                at_least_1("max_len", max_len.unwrap_or(1))
                    .and_then(|()| at_least_1("chars", chars.unwrap_or(1)))
            }
            Self::Seq(Seq { max_len, .. }) => at_least_1("max_len", max_len.max(1)),
            Self::Embedded(Embedded { max_len }) => at_least_1("max_len", max_len),
            Self::Ngram(Ngram { n }) => at_least_1("n", n),
            Self::Packed(Packed { length, stride, whole: Some(true), .. }) if stride != length => {
                refuse("windows of whole rows cannot overlap. Remove stride, or set whole to false")
            }
            Self::Packed(Packed { length, stride, .. }) => {
                at_least_1("length", length).and_then(|()| at_least_1("stride", stride))
            }
            Self::Skipgram(Skipgram { window, min_window, negatives, subsample, .. })
            | Self::Cbow(Cbow(Skipgram { window, min_window, negatives, subsample, .. })) => {
                at_least_1("window", window)?;
                at_least_1("negatives", negatives.max(1))?;
                if !(1..=window).contains(&min_window) {
                    return refuse(&format!(
                        "min_window must be from 1 to window, which is {window}"
                    ));
                }
                match subsample {
                    0.0..=1.0 => Ok(()),
                    _ => refuse("subsample must be from 0 to 1. Usual values are 1e-5 to 1e-3"),
                }
            }
        }
    }
}
