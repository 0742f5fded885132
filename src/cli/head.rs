//! A split's first rows, as words or as JSON.

use std::io::{self, Write};

use serde::{Serialize, Serializer};
use shardc_reader::format::manifest::IDS;
use shardc_reader::{Dataset, Value};

use super::Failure;
use super::terminal::{printable, write_json};
use crate::Error;
use crate::examine::{self, Row};

pub(super) fn show(
    dataset: &Dataset,
    split: Option<String>,
    count: usize,
    json: bool,
    out: &mut impl Write,
) -> Result<(), Failure> {
    let manifest = dataset.manifest();
    let found =
        manifest.splits.iter().find(|entry| split.as_ref().is_none_or(|name| *name == entry.name));
    let split = found.ok_or_else(|| {
        let names: Vec<_> = manifest.splits.iter().map(|split| &split.name[..]).collect();
        let name = split.unwrap_or_default();
        Error::usage(format!(
            "there is no split {name:?}. Give --split one of: {}",
            names.join(", ")
        ))
    })?;
    let vocab = dataset.vocab()?;
    let separator = if manifest.options["tokenizer"] == "chars" { "" } else { " " };
    examine::head(dataset, split, count, |row| -> Result<(), Failure> {
        if json {
            return Ok(write_json(
                out,
                &serde_json::to_string(&JsonRow(row)).map_err(io::Error::from)?,
            )?);
        }
        let mut line = String::new();
        for (name, value) in row {
            match (*name, value) {
                ("row", Value::Int(number)) => line.insert_str(0, &format!("{number}\t")),
                (IDS, Value::Ids(ids)) => {
                    let words =
                        ids.iter().map(|id| vocab.term(id)).collect::<Result<Vec<_>, _>>()?;
                    line.push_str(&printable(&words.join(separator)));
                }
                _ => {}
            }
        }
        Ok(writeln!(out, "{line}")?)
    })
}

struct JsonRow<'a>(&'a Row<'a>);

impl Serialize for JsonRow<'_> {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        out.collect_map(self.0.iter().map(|(name, value)| {
            let value = match *value {
                Value::Int(number) => number.into(),
                Value::Text(text) => text.into(),
                Value::Ids(ids) => ids.iter().collect(),
                _ => serde_json::Value::Null,
            };
            (name, value)
        }))
    }
}
