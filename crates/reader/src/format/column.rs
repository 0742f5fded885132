//! What the manifest says of one column.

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
}

impl Column {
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
