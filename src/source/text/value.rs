//! The value of a field, whatever format it came in.

use std::borrow::Cow;

#[derive(Clone, Debug, Default)]
pub(super) struct Value<'a> {
    pub ty: ValueType,
    /// A string's content; or how JSON spells any other value.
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
    /// From CSV or TSV, which do not say.
    Unknown,
}

impl<'a> Value<'a> {
    pub const NULL: Self = Self { ty: ValueType::Null, text: Cow::Borrowed("") };

    pub fn new(ty: ValueType, text: impl Into<Cow<'a, str>>) -> Self {
        Self { ty, text: text.into() }
    }

    /// As in "it is null".
    pub fn description(&self) -> &'static str {
        match self.ty {
            ValueType::Absent | ValueType::Null => "null",
            ValueType::Bool => "a boolean",
            ValueType::Number => "a number",
            ValueType::Nested if self.text.starts_with('[') => "a list",
            ValueType::Nested => "an object",
            ValueType::String | ValueType::Unknown => "text",
        }
    }
}
