//! Reads Hive-style partition columns from folder names, as in `label=1/part-0.parquet`.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::sync::Arc;

use arrow_array::{ArrayRef, Int64Array, StringArray};

use crate::input::Input;

#[derive(Debug)]
pub(super) struct PartitionColumns {
    /// The partition columns that have a non-integer value in some input.
    string_columns: BTreeSet<String>,
}

impl PartitionColumns {
    pub fn new(inputs: &[Input]) -> Self {
        // `007` does not count as an integer, because it would lose its zeros.
        let is_integer = |text: &str| text.parse::<i64>().is_ok_and(|n| n.to_string() == text);
        let all = inputs.iter().flat_map(|input| input.origin.partitions());
        let string_columns = all.filter(|(_, value)| !value.as_deref().is_some_and(is_integer));
        Self { string_columns: string_columns.map(|(name, _)| name.into()).collect() }
    }

    /// Returns the partition columns of `input`, each as a constant array of `rows` values.
    pub fn columns(&self, input: &Input, rows: usize) -> Vec<(String, ArrayRef)> {
        let column = |(name, value): (Cow<str>, Option<Cow<str>>)| {
            let array: ArrayRef = match value.as_deref().map(str::parse) {
                Some(Ok(number)) if !self.string_columns.contains(&*name) => {
                    Arc::new(Int64Array::from_value(number, rows))
                }
                _ => Arc::new(StringArray::from_iter(std::iter::repeat_n(value.as_deref(), rows))),
            };
            (name.into(), array)
        };
        input.origin.partitions().map(column).collect()
    }
}
