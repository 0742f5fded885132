//! The manifest's description of one column.

use std::collections::HashMap;
use std::fmt;

use serde::{Deserialize, Serialize};

use super::manifest::{IDS, LABEL, VOCAB};

/// What stands between two words in a column of [spellings](Column::is_spelling).
pub const WORD_SEPARATOR: char = '\u{1f}';

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Column {
    pub name: String,
    #[serde(rename = "type")]
    pub ty: Type,
    pub mapped: bool,
    /// The stored size of one value of a mapped list, in bytes: 1, 2, 4 or 8.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub width: Option<usize>,
    /// The name of the column that holds the start offset of each row of this one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub offsets: Option<String>,
    /// The shape of the flattened tensor in every row. A column with a shape needs no offsets.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub shape: Option<Vec<usize>>,
    /// The number of values in each step of a list of variable length, such as the 80 features of
    /// each frame. A row is then a matrix of `[steps, step_width]`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub step_width: Option<usize>,
    /// The table whose ids this column holds.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub table: Option<String>,
    /// The sequence column, such as `ids`, that this list is aligned with: the list has one item
    /// for each of its steps.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub along: Option<String>,
    /// The value that pads this list in a batch. Older datasets lack this field, `along`,
    /// `at_markers`, `holds_positions` and `markers`; [`describe_lists`](crate::describe_lists)
    /// infers them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pad: Option<i32>,
    /// The value that this list gets where a view adds a marker to its sequence, if that is not
    /// `pad`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub at_markers: Option<i32>,
    /// Whether the list's non-negative values are positions in its sequence, as a treebank's heads
    /// are.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub holds_positions: bool,
    /// For a sequence, the markers that most stored rows already contain.
    #[serde(default, skip_serializing_if = "Markers::is_none")]
    pub markers: Markers,
    /// Whether the list is a loss mask: 1 where a model is trained on its sequence, and else 0.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_loss: bool,
    /// For a sequence other than `ids`, whether views put the tokenizer's markers around it too.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub takes_markers: bool,
    /// Set if each row of `ids` is two texts in the tokenizer's template for pairs.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pair: Option<Pair>,
}

/// Where the two texts are in a row that holds a pair.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Pair {
    /// The number of markers before, between and after the texts.
    pub markers: [usize; 3],
    /// The column that has the number of ids of the first text.
    pub first_length: String,
}

/// The markers that stored rows already contain. A view does not add them again.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Markers {
    pub start: bool,
    pub end: bool,
    /// Whether rows are padded already.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub padding: bool,
}

impl Markers {
    pub const BOTH: Self = Self { start: true, end: true, padding: false };

    pub fn is_none(&self) -> bool {
        *self == Self::default()
    }
}

/// Returns the index of the sequence that a batch's `mask` and `length` describe: `ids`, or a sequence
/// of frames that comes before it.
pub fn first_sequence(columns: &[Column]) -> Option<usize> {
    let has_frames = |column: &Column| column.step_width.is_some() && column.along.is_none();
    columns.iter().position(|column| column.mapped && (column.is_ids() || has_frames(column)))
}

/// Returns, for each of `columns`, the index of its offsets column, if it has one.
pub fn offsets_columns(columns: &[Column]) -> Vec<Option<usize>> {
    let numbers: HashMap<_, _> = columns.iter().map(|column| &column.name).zip(0..).collect();
    columns.iter().map(|column| numbers.get(column.offsets.as_ref()?).copied()).collect()
}

impl Column {
    /// Creates a column that the reader does not map.
    pub fn plain(name: &str, ty: Type) -> Self {
        Self {
            name: name.into(),
            ty,
            mapped: false,
            width: None,
            offsets: None,
            shape: None,
            step_width: None,
            table: None,
            along: None,
            pad: None,
            at_markers: None,
            holds_positions: false,
            markers: Markers::default(),
            is_loss: false,
            takes_markers: false,
            pair: None,
        }
    }

    /// Returns a copy with only the storage fields, without those about sequences and padding.
    pub fn storage_only(&self) -> Self {
        let Self { name, ty, mapped, width, offsets, shape, step_width, table, .. } = self.clone();
        Self { mapped, width, offsets, shape, step_width, table, ..Self::plain(&name, ty) }
    }

    /// Returns whether the column has a role that only a reader with the feature
    /// [`SEQUENCE_ROLES`](super::manifest::SEQUENCE_ROLES) knows.
    pub fn has_role(&self) -> bool {
        self.is_loss || self.takes_markers || self.pair.is_some()
    }

    /// Returns whether the column is the text of a row's words, whose characters its table numbers.
    pub fn is_spelling(&self) -> bool {
        self.ty == Type::String && self.table.is_some()
    }

    /// Returns whether the column lists the classes of a row that may have several.
    pub fn is_class_set(&self) -> bool {
        let is_list = self.ty == Type::Int32List && self.along.is_none();
        self.name == LABEL && is_list && self.table.as_deref() == Some(LABEL)
    }

    /// Returns the negative value that a list of ids holds where it has no id, as tags do after a
    /// word's first piece.
    pub fn gap(&self) -> Option<i32> {
        self.pad.filter(|&pad| pad < 0 && self.table.is_some() && self.width == Some(4))
    }

    /// Returns the number of values in each step of a list.
    #[inline]
    pub fn step(&self) -> usize {
        self.step_width.unwrap_or(1)
    }

    /// Returns whether the column is a mapped list of numbers.
    pub fn is_mapped_list(&self) -> bool {
        self.mapped && self.ty.width().is_some()
    }

    /// Returns the number of values in every row, if the column has a shape.
    pub fn length(&self) -> Option<usize> {
        Some(self.shape.as_ref()?.iter().fold(1, |length, &side| side.saturating_mul(length)))
    }

    /// Returns whether the column's rows can differ in length.
    pub fn is_ragged(&self) -> bool {
        self.offsets.is_some() && self.shape.is_none()
    }

    /// Returns whether this is the `ids` column, which the text views read.
    pub fn is_ids(&self) -> bool {
        self.name == IDS && self.ty == Type::Int32List
    }

    /// Returns whether the column's values count as tokens: it is `ids`, or holds vocabulary ids.
    pub fn holds_words(&self) -> bool {
        self.is_ids() || self.table.as_deref() == Some(VOCAB)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Type {
    Int32,
    Int64,
    Float,
    Double,
    String,
    Binary,
    #[serde(rename = "list<int8>")]
    Int8List,
    #[serde(rename = "list<int32>")]
    Int32List,
    #[serde(rename = "list<int64>")]
    Int64List,
    #[serde(rename = "list<float>")]
    FloatList,
    #[serde(rename = "list<double>")]
    DoubleList,
    /// A list of strings, which is never mapped.
    #[serde(rename = "list<string>")]
    StringList,
    /// Any other type, which is never mapped. The files' Parquet schema has the details.
    Other,
}

impl Type {
    pub fn is_number(self) -> bool {
        matches!(self, Self::Int32 | Self::Int64 | Self::Float | Self::Double)
    }

    pub fn is_bytes(self) -> bool {
        matches!(self, Self::String | Self::Binary)
    }

    /// Returns the full size in bytes of one item of a list of numbers. A column may store its
    /// items narrower.
    pub fn width(self) -> Option<usize> {
        match self {
            Self::Int8List => Some(1),
            Self::Int32List | Self::FloatList => Some(4),
            Self::Int64List | Self::DoubleList => Some(8),
            _ => None,
        }
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}
