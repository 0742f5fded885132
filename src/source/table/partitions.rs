//! The columns that engines keep in the names of folders, as in `label=1/part-0.parquet`.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow_array::{ArrayRef, Int64Array, StringArray};
use percent_encoding::percent_decode_str;

use crate::input::Input;

const NULL: &str = "__HIVE_DEFAULT_PARTITION__";

/// The name and the value of each such folder above `input`, below the inputs' common folder.
fn folders(input: &Input) -> impl Iterator<Item = (String, Option<String>)> {
    let decode = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
    let above = input.origin.name.rsplit_once('/').map_or("", |(above, _)| above);
    let pairs = above.split('/').filter_map(|folder| folder.rsplit("::").next()?.split_once('='));
    pairs.map(move |(name, value)| (decode(name), (value != NULL).then(|| decode(value))))
}

#[derive(Debug)]
pub(super) struct Partitions {
    /// The columns in which some value is no integer.
    strings: BTreeSet<String>,
}

impl Partitions {
    pub fn new(inputs: &[Input]) -> Self {
        // Not `007`, which would lose its zeros.
        let is_integer = |text: &str| text.parse::<i64>().is_ok_and(|n| n.to_string() == text);
        let all = inputs.iter().flat_map(folders);
        let strings = all.filter(|(_, value)| !value.as_deref().is_some_and(is_integer));
        Self { strings: strings.map(|(name, _)| name).collect() }
    }

    /// Those of `input`, for this many rows.
    pub fn columns(&self, input: &Input, rows: usize) -> Vec<(String, ArrayRef)> {
        let column = |(name, value): (String, Option<String>)| {
            let array: ArrayRef = match value.as_deref().map(str::parse) {
                Some(Ok(number)) if !self.strings.contains(&name) => {
                    Arc::new(Int64Array::from_value(number, rows))
                }
                _ => Arc::new(StringArray::from_iter(std::iter::repeat_n(value.as_deref(), rows))),
            };
            (name, array)
        };
        folders(input).map(column).collect()
    }
}
