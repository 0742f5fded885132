//! The first rows of a split or of its view, as words or as JSON.

use std::io::{self, Write};

use serde::{Serialize, Serializer};
use shardc_reader::{Batch, Dataset, Value, Vocab};

use super::Failure;
use super::args::Head;
use super::terminal::{printable, say, write_json};
use crate::Error;
use crate::examine::{self, Row};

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
    let words = match &view {
        Some(view) => {
            view.take(&[], 0, 0, &mut batch)?;
            batch.tensors().iter().filter(|t| t.holds_words()).map(|t| t.name()).collect()
        }
        None => manifest.columns.iter().filter(|c| c.holds_words()).map(|c| &c.name[..]).collect(),
    };
    let separator = if manifest.options["tokenizer"] == "chars" { "" } else { " " };
    let decoder = Decoder { vocab: dataset.vocab()?, separator, words };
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
    vocab: &'a Vocab,
    separator: &'a str,
    /// The columns that hold its ids.
    words: Vec<&'a str>,
}

impl Decoder<'_> {
    /// The row's number, then its words and lists without their padding, named if there are several.
    fn line(&self, row: &Row) -> Result<String, Failure> {
        let find = |wanted| row.iter().find(|(name, _)| *name == wanted).map(|&(_, value)| value);
        let mask = if let Some(Value::Int8s(mask)) = find("mask") { mask } else { &[] };
        let mut cells = Vec::new();
        for &(name, value) in row.iter().filter(|(name, _)| *name != "mask") {
            let holds_words = self.words.contains(&name);
            let mut numbers: Vec<i32> = match value {
                Value::Ids(ids) => ids.to_vec(),
                Value::Int8s(values) => values.iter().map(|&value| value.into()).collect(),
                Value::Int(id) if holds_words => vec![id as i32],
                _ => continue,
            };
            // In `skipgram`, the mask is that of the path and the code.
            let is_masked = !holds_words || find("path").is_none();
            if is_masked && !mask.is_empty() {
                numbers.truncate(mask.iter().filter(|&&flag| flag != 0).count());
            }
            let text = if holds_words {
                let terms = numbers.iter().map(|&id| self.vocab.term(id));
                terms.collect::<Result<Vec<_>, _>>()?.join(self.separator)
            } else {
                numbers.iter().map(i32::to_string).collect::<Vec<_>>().join(" ")
            };
            cells.push((name, text));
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
}

struct JsonRow<'a>(&'a Row<'a>);

impl Serialize for JsonRow<'_> {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        out.collect_map(self.0.iter().map(|(name, value)| {
            let value = match *value {
                Value::Int(number) => number.into(),
                Value::Text(text) => text.into(),
                Value::Ids(ids) => ids.iter().collect(),
                Value::Int8s(values) => values.into(),
                _ => serde_json::Value::Null,
            };
            (name, value)
        }))
    }
}
