//! The value of a record's field, independent of the input format.

use std::borrow::Cow;

use serde_json::value::RawValue;

#[derive(Clone, Debug, Default)]
pub(super) struct Value<'a> {
    pub ty: ValueType,
    /// The content of a string, or the JSON text of any other value.
    pub text: Cow<'a, str>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum ValueType {
    /// The record lacks the field.
    #[default]
    Absent,
    Null,
    Bool,
    Number,
    String,
    /// A list or an object.
    Nested,
    /// A CSV or TSV field or a partition value, which has no declared type.
    Untyped,
}

impl<'a> Value<'a> {
    pub const NULL: Self = Self { ty: ValueType::Null, text: Cow::Borrowed("") };

    pub fn new(ty: ValueType, text: impl Into<Cow<'a, str>>) -> Self {
        Self { ty, text: text.into() }
    }

    pub fn is_text(&self) -> bool {
        matches!(self.ty, ValueType::String | ValueType::Untyped)
    }

    /// Returns the items of a list, or `None` for any other value.
    pub fn items(&self) -> Option<Vec<Value<'_>>> {
        let items: Vec<&RawValue> =
            serde_json::from_str(&self.text).ok().filter(|_| self.ty == ValueType::Nested)?;
        items.into_iter().map(|item| super::readers::json_value(item.get(), None).ok()).collect()
    }

    /// Describes the value's type for an error message, such as "null" or "a list".
    pub fn description(&self) -> &'static str {
        match self.ty {
            ValueType::Absent | ValueType::Null => "null",
            ValueType::Bool => "a boolean",
            ValueType::Number => "a number",
            ValueType::Nested if self.text.starts_with('[') => "a list",
            ValueType::Nested => "an object",
            ValueType::String | ValueType::Untyped => "text",
        }
    }
}
