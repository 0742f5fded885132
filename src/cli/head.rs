//! The first rows of a split or of its view, as words or as JSON.

use std::collections::HashMap;
use std::io::{self, Write};

use serde::{Serialize, Serializer};
use shardc_reader::format::manifest::VOCAB;
use shardc_reader::{Batch, Dataset, Value};

use super::Failure;
use super::args::Head;
use super::terminal::{printable, say, write_json};
use crate::Error;
use crate::examine::{self, Cell, Row};

pub(super) fn show(args: Head, out: &mut impl Write) -> Result<(), Failure> {
    let dataset = Dataset::open(args.dataset)?;
    let manifest = dataset.manifest();
    let found =
        manifest.splits.iter().find(|s| args.split.as_ref().is_none_or(|name| *name == s.name));
    let split = found.ok_or_else(|| {
        let names: Vec<_> = manifest.splits.iter().map(|split| &split.name[..]).collect();
        let name = args.split.unwrap_or_default();
        Error::usage(format!(
            "there is no split {name:?}. Give --split one of: {}",
            names.join(", ")
        ))
    })?;
    let view = match &args.view {
        Some(spec) => {
            Some(dataset.split(&split.name)?.view(spec.with_one_shape(dataset.splits())?)?)
        }
        None => None,
    };
    if let Some(spec) = args.view.as_ref().filter(|_| split.counts.rows > 0)
        && view.as_ref().is_some_and(|view| view.is_empty())
    {
        say(&format!("note: the view has no examples in {}: {}", split.name, spec.why_empty()));
    }
    let mut batch = Batch::new();
    let tables = match &view {
        Some(view) => {
            view.take(&[], 0, 0, &mut batch)?;
            batch.tensors().iter().filter_map(|t| Some((t.name(), t.table()?))).collect()
        }
        None => manifest
            .columns
            .iter()
            .filter_map(|c| Some((&c.name[..], c.table.as_deref()?)))
            .collect(),
    };
    let separator = if manifest.options["tokenizer"] == "chars" { "" } else { " " };
    let decoder = Decoder { dataset: &dataset, separator, tables };
    let print = |row: &Row| -> Result<(), Failure> {
        if args.json {
            write_json(out, &serde_json::to_string(&JsonRow(row)).map_err(io::Error::from)?)?;
        } else {
            writeln!(out, "{}", decoder.line(row)?)?;
        }
        Ok(())
    };
    match view {
        Some(view) => {
            examine::head_of_view(&*view, [args.draws.seed, args.draws.epoch], args.n, print)
        }
        None => examine::head(&dataset, split, args.n, print),
    }
}

struct Decoder<'a> {
    dataset: &'a Dataset,
    /// Between two words.
    separator: &'a str,
    /// The table of each coded column.
    tables: HashMap<&'a str, &'a str>,
}

impl Decoder<'_> {
    /// The row's number, then its terms and lists without their padding, named if there are several.
    fn line(&self, row: &Row) -> Result<String, Failure> {
        let values = row.iter().filter_map(|(name, cell)| match cell {
            Cell::Value(value) => Some((*name, *value)),
            Cell::Texts(_) => None,
        });
        let find =
            |wanted| values.clone().find(|(name, _)| *name == wanted).map(|(_, value)| value);
        let trues = |name| match find(name) {
            Some(Value::Int8s(mask)) => Some(mask.iter().filter(|&&flag| flag != 0).count()),
            _ => None,
        };
        let mut cells = Vec::from_iter(trues("features_mask").map(|n| ("steps", n.to_string())));
        for (name, value) in values.clone().filter(|(name, _)| !name.ends_with("mask")) {
            let table = self.tables.get(name).copied();
            let mut numbers: Vec<i32> = match value {
                Value::Ids(ids) => ids.to_vec(),
                Value::Int8s(values) => values.iter().map(|&value| value.into()).collect(),
                Value::Int(id) if table.is_some() => vec![id as i32],
                _ => continue,
            };
            // In `skipgram`, the mask is that of the path and the code.
            if !matches!(value, Value::Int(_)) && (table.is_none() || find("path").is_none()) {
                numbers.truncate(trues("mask").unwrap_or(usize::MAX));
            }
            cells.push((name, self.text(&numbers, table)?));
        }
        let mut line = match find("index").or(find("row")) {
            Some(Value::Int(number)) => number.to_string(),
            _ => String::new(),
        };
        for (name, text) in &cells {
            line.push('\t');
            line +=
                &printable(&if cells.len() > 1 { format!("{name}: {text}") } else { text.clone() });
        }
        Ok(line)
    }

    /// No class and the empty tag are `_`.
    fn text(&self, numbers: &[i32], table: Option<&str>) -> Result<String, Failure> {
        let Some(name) = table else {
            return Ok(numbers.iter().map(i32::to_string).collect::<Vec<_>>().join(" "));
        };
        let table = self.dataset.table(name)?;
        let terms = numbers.iter().map(|&id| if id == -1 { Ok("") } else { table.term(id) });
        let terms = terms.map(|term| term.map(|term| if term.is_empty() { "_" } else { term }));
        let separator = if name == VOCAB { self.separator } else { " " };
        Ok(terms.collect::<Result<Vec<_>, _>>()?.join(separator))
    }
}

struct JsonRow<'a>(&'a Row<'a>);

impl Serialize for JsonRow<'_> {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        out.collect_map(self.0.iter().map(|(name, value)| {
            let value = match *value {
                Cell::Value(Value::Int(number)) => number.into(),
                Cell::Value(Value::Text(text)) => text.into(),
                Cell::Value(Value::Ids(ids)) => ids.iter().collect(),
                Cell::Value(Value::Int8s(values)) => values.into(),
                Cell::Value(Value::Floats(values)) => values.into(),
                Cell::Texts(ref texts) => texts[..].into(),
                _ => serde_json::Value::Null,
            };
            (name, value)
        }))
    }
}
