//! The columns that engines keep in the names of folders, as in `label=1/part-0.parquet`.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::sync::Arc;

use arrow_array::{ArrayRef, Int64Array, StringArray};

use crate::input::Input;

#[derive(Debug)]
pub(super) struct Partitions {
    /// The columns in which some value is no integer.
    strings: BTreeSet<String>,
}

impl Partitions {
    pub fn new(inputs: &[Input]) -> Self {
        // Not `007`, which would lose its zeros.
        let is_integer = |text: &str| text.parse::<i64>().is_ok_and(|n| n.to_string() == text);
        let all = inputs.iter().flat_map(|input| input.origin.partitions());
        let strings = all.filter(|(_, value)| !value.as_deref().is_some_and(is_integer));
        Self { strings: strings.map(|(name, _)| name.into()).collect() }
    }

    /// Those of `input`, for this many rows.
    pub fn columns(&self, input: &Input, rows: usize) -> Vec<(String, ArrayRef)> {
        let column = |(name, value): (Cow<str>, Option<Cow<str>>)| {
            let array: ArrayRef = match value.as_deref().map(str::parse) {
                Some(Ok(number)) if !self.strings.contains(&*name) => {
                    Arc::new(Int64Array::from_value(number, rows))
                }
                _ => Arc::new(StringArray::from_iter(std::iter::repeat_n(value.as_deref(), rows))),
            };
            (name.into(), array)
        };
        input.origin.partitions().map(column).collect()
    }
}
