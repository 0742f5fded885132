//! What the manifest says of one column.

use std::collections::HashMap;
use std::fmt;

use serde::{Deserialize, Serialize};

use super::manifest::{IDS, VOCAB};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Column {
    pub name: String,
    #[serde(rename = "type")]
    pub ty: Type,
    pub mapped: bool,
    /// The bytes that one value of a mapped list takes: 1, 2, 4 or 8.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub width: Option<usize>,
    /// The column that says where each row of this one starts.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub offsets: Option<String>,
    /// The shape of the tensor that every row's list holds, flattened. It then needs no offsets.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub shape: Option<Vec<usize>>,
    /// The table whose ids this column holds.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub table: Option<String>,
    /// The sequence, such as `ids`, for each of whose steps this list has one item.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub along: Option<String>,
    /// What pads this list in a batch. The first release stored neither this, nor `along`, nor the
    /// fields below; [`describe_lists`](crate::describe_lists) infers them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pad: Option<i32>,
    /// What this list has where a view adds a marker to its sequence, if that is not `pad`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub at_markers: Option<i32>,
    /// Whether its values from 0 up are positions in its sequence, as a treebank's heads are.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub holds_positions: bool,
    /// For `ids`, the markers that most rows have already.
    #[serde(default, skip_serializing_if = "Markers::is_none")]
    pub markers: Markers,
}

/// Which markers rows hold as they are stored. A view does not add those again.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Markers {
    pub start: bool,
    pub end: bool,
    /// Whether rows are padded already.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub padding: bool,
}

impl Markers {
    pub fn is_none(&self) -> bool {
        *self == Self::default()
    }
}

/// For each of `columns`, the number of the column that has its offsets, if it has any.
pub fn offsets_columns(columns: &[Column]) -> Vec<Option<usize>> {
    let numbers: HashMap<_, _> = columns.iter().map(|column| &column.name).zip(0..).collect();
    columns.iter().map(|column| numbers.get(column.offsets.as_ref()?).copied()).collect()
}

impl Column {
    /// A column that the reader does not map.
    pub fn plain(name: &str, ty: Type) -> Self {
        Self {
            name: name.into(),
            ty,
            mapped: false,
            width: None,
            offsets: None,
            shape: None,
            table: None,
            along: None,
            pad: None,
            at_markers: None,
            holds_positions: false,
            markers: Markers::default(),
        }
    }

    /// The column as it is stored, without what it says of sequences and padding.
    pub fn undescribed(&self) -> Self {
        let Self { name, ty, mapped, width, offsets, shape, table, .. } = self.clone();
        Self { mapped, width, offsets, shape, table, ..Self::plain(&name, ty) }
    }

    /// Whether it is a mapped list of numbers.
    pub fn is_mapped_list(&self) -> bool {
        self.mapped && self.ty.width().is_some()
    }

    /// The values in every row, if the column has a shape.
    pub fn length(&self) -> Option<usize> {
        Some(self.shape.as_ref()?.iter().fold(1, |length, &side| side.saturating_mul(length)))
    }

    /// Whether its rows differ in length.
    pub fn is_ragged(&self) -> bool {
        self.offsets.is_some() && self.shape.is_none()
    }

    /// Whether it is the column that the views of text read.
    pub fn is_ids(&self) -> bool {
        self.name == IDS && self.ty == Type::Int32List
    }

    /// Whether its values count as tokens: it is `ids`, or holds ids of the vocabulary.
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
    /// Never mapped.
    #[serde(rename = "list<string>")]
    StringList,
    /// Never mapped. The files' Parquet schema says what it is.
    Other,
}

impl Type {
    pub fn is_number(self) -> bool {
        matches!(self, Self::Int32 | Self::Int64 | Self::Float | Self::Double)
    }

    pub fn is_bytes(self) -> bool {
        matches!(self, Self::String | Self::Binary)
    }

    /// For a list of numbers, the bytes of one, unless it is stored narrow.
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
