//! The `head` command: prints rows of a split or of its view, as text or as JSON.

use std::collections::HashMap;
use std::io::{self, Write};

use serde::{Serialize, Serializer};
use shardc_reader::format::manifest::{IGNORED_LABEL, LABEL, VOCAB};
use shardc_reader::{Batch, Dataset, Value};

use super::Failure;
use super::args::Head;
use super::terminal::{print_stderr, printable, write_json};
use crate::api::Encoder;
use crate::error::Error;
use crate::inspect::{self, Cell, Row};
use crate::options::stored_split_name;
use crate::util::pluralize;

/// How many rows are shown without `-n` and `--row`.
const DEFAULT_ROWS: usize = 10;
/// What `--tokens` puts between tokens. Unlike `|`, it is in no common special token.
const TOKEN_BOUNDARY: &str = "│";
/// What is put before and after the tokens that a model is trained on.
const TRAINED: [&str; 2] = ["⟦", "⟧"];
/// The longest list of floats or int64s, or binary value, that is shown in full.
const MAX_SHOWN_ITEMS: usize = 16;

pub(super) fn show(args: Head, out: &mut impl Write) -> Result<(), Failure> {
    let dataset = args.archives.open(&args.dataset)?;
    let manifest = dataset.manifest();
    let wanted = args.split.as_deref().map(stored_split_name);
    let found = manifest.splits.iter().find(|s| wanted.as_ref().is_none_or(|name| *name == s.name));
    let split = found.ok_or_else(|| {
        let names: Vec<_> = manifest.splits.iter().map(|split| &split.name[..]).collect();
        let name = args.split.unwrap_or_default();
        Error::usage(format!(
            "there is no split {name:?}. Use --split with one of: {}",
            names.join(", ")
        ))
    })?;
    let view = match &args.view {
        Some(spec) => {
            Some(dataset.split(&split.name)?.view(spec.with_fixed_shape(dataset.splits())?)?)
        }
        None => None,
    };
    if let Some(spec) = args.view.as_ref().filter(|_| split.counts.rows > 0)
        && view.as_ref().is_some_and(|view| view.is_empty())
    {
        print_stderr(&format!(
            "note: the view has no examples in {}: {}",
            split.name,
            spec.why_empty()
        ));
    }
    let (len, unit) =
        view.as_ref().map_or((split.counts.rows as usize, "row"), |view| (view.len(), "example"));
    let start = args.row.unwrap_or(0);
    if args.row.is_some() && start >= len {
        let (name, count) = (&split.name, pluralize(len as u64, unit));
        return Err(Error::usage(format!(
            "--row {start} is out of range: {name} has {count}, numbered from 0"
        ))
        .into());
    }
    if args.tokens {
        let no_vocab = "--tokens needs a vocabulary, and this dataset has none. Compile it with \
             --vocab or --tokenizer";
        dataset.vocab().map_err(|_| Error::usage(no_vocab))?;
    }
    let mut batch = Batch::new();
    let tables = match &view {
        Some(view) => {
            view.take(&[], 0, 0, &mut batch)?;
            // A tensor of tags names no table, because it also holds -100.
            let tags = manifest.columns.iter().filter(|column| column.along.is_some());
            let tags = tags.filter_map(|c| Some((&c.name[..], c.table.as_deref()?)));
            let tags = tags.filter(|&(_, table)| table != VOCAB);
            let tensors = batch.tensors().iter();
            tags.chain(tensors.filter_map(|t| Some((t.name(), t.table()?)))).collect()
        }
        None => manifest
            .columns
            .iter()
            .filter_map(|c| Some((&c.name[..], c.table.as_deref()?)))
            .collect(),
    };
    let has_words = !args.json && !args.tokens && dataset.table_names().any(|name| name == VOCAB);
    let words = has_words.then(|| Encoder::new(&dataset)).transpose()?;
    // Text, labels, chats and CoNLL-U have known columns, some of which are not worth showing.
    let shows_all = !["text", "labels", "chat", "conllu"].contains(&dataset.kind())
        && !manifest.columns.iter().any(|column| manifest.view.is_some() && column.holds_words());
    let losses = manifest.columns.iter().filter(|column| column.is_loss);
    let losses = losses.filter_map(|c| Some((c.along.as_deref()?, &c.name[..]))).collect();
    let widths = manifest.columns.iter().filter_map(|c| Some((&c.name[..], c.step_width?)));
    let formatter = RowFormatter {
        dataset: &dataset,
        words,
        tables,
        losses,
        widths: widths.collect(),
        shows_all,
        shows_tokens: args.tokens,
    };
    let print = |row: &Row| -> Result<(), Failure> {
        if args.json {
            let row =
                JsonRow(row, if args.tokens { formatter.token_lists(row)? } else { Vec::new() });
            write_json(out, &serde_json::to_string(&row).map_err(io::Error::from)?)?;
        } else {
            writeln!(out, "{}", formatter.format_row(row)?)?;
        }
        Ok(())
    };
    let draws = [args.draws.seed, args.draws.epoch];
    let count = args.n.unwrap_or(if args.row.is_some() { 1 } else { DEFAULT_ROWS });
    match view {
        // One example of `skipgram` is several rows.
        Some(view) if args.row.is_some() && args.n.is_none() => {
            inspect::head_of_view(&dataset, &view, draws, start..start + 1, usize::MAX, print)
        }
        Some(view) => inspect::head_of_view(&dataset, &view, draws, start..len, count, print),
        None => inspect::head(&dataset, split, start..start.saturating_add(count), print),
    }
}

/// Formats rows as text, turning ids into terms.
struct RowFormatter<'a> {
    dataset: &'a Dataset,
    words: Option<Encoder>,
    /// The name of the term table of each column of ids.
    tables: HashMap<&'a str, &'a str>,
    /// The name of the loss mask of each sequence that has one.
    losses: HashMap<&'a str, &'a str>,
    /// The number of values in a step of each column of matrices.
    widths: HashMap<&'a str, usize>,
    /// Whether to show the mapped columns that are neither terms nor lists of small integers.
    shows_all: bool,
    /// Whether to mark the boundaries between terms.
    shows_tokens: bool,
}

impl RowFormatter<'_> {
    /// Formats a row: its number, then its terms and lists without padding. Columns are named if
    /// there are several.
    fn format_row(&self, row: &Row) -> Result<String, Failure> {
        let values = row.iter().filter_map(|(name, cell)| match cell {
            Cell::Value(value) => Some((*name, *value)),
            Cell::Json(_) => None,
        });
        let by_name: HashMap<_, _> = row.iter().map(|(name, cell)| (*name, cell)).collect();
        let find = |name: &str| match by_name.get(name)? {
            Cell::Value(value) => Some(*value),
            Cell::Json(_) => None,
        };
        let flags =
            |name: &str| if let Value::Int8s(flags) = find(name)? { Some(flags) } else { None };
        // Masks apply only to a view's examples. A compiled table's own `mask` column may mean
        // anything.
        let is_example = find("index").is_some();
        // Returns the steps that the mask with this name leaves.
        let unmasked = |name: &str| {
            let mask = flags(name).filter(|_| is_example)?;
            let padding = mask.iter().take_while(|&&flag| flag == 0).count();
            Some(padding..padding + mask.iter().filter(|&&flag| flag != 0).count())
        };
        let is_hidden = |name: &str| {
            let is_offsets = name.strip_suffix("_offset").and_then(|of| by_name.get(of));
            let is_offsets = is_offsets.is_some_and(|of| !matches!(of, Cell::Value(Value::Int(_))));
            let is_mask = name == "mask" || name.strip_suffix("_mask").and_then(find).is_some();
            is_offsets
                || self.losses.values().any(|loss| *loss == name)
                || ["row", "index"].contains(&name)
                || is_example && (is_mask || name == "source_row")
        };
        let mut cells = Vec::from_iter(
            unmasked("features_mask").map(|steps| ("steps", steps.len().to_string())),
        );
        for (name, value) in values.filter(|(name, _)| !is_hidden(name)) {
            let table = self.tables.get(name).copied();
            let numbers: Vec<i32> = match value {
                Value::Ids(ids) => ids.to_vec(),
                Value::Int8s(values) => values.iter().map(|&value| value.into()).collect(),
                Value::Int(id) if table.is_some() => vec![id as i32],
                _ => {
                    let is_shown = self.shows_all
                        || name == LABEL
                        || matches!(value, Value::Int64s(_) | Value::Bytes(_));
                    cells.extend(
                        is_shown.then(|| (name, self.shape(name, value) + &abbreviate(value))),
                    );
                    continue;
                }
            };
            // In `skipgram`, the mask applies only to `path` and `code`.
            let is_masked =
                !matches!(value, Value::Int(_)) && (table.is_none() || find("path").is_none());
            let fits = |mask: &str| flags(mask).is_some_and(|flags| flags.len() == numbers.len());
            let steps = unmasked(&format!("{name}_mask"))
                .or_else(|| unmasked("mask").filter(|_| is_masked && fits("mask")))
                .filter(|steps| steps.end <= numbers.len())
                .unwrap_or(0..numbers.len());
            let loss = self.losses.get(name).and_then(|loss| flags(loss)?.get(steps.clone()));
            cells.push((
                name,
                match loss {
                    Some(loss) => self.format_trained(&numbers[steps], loss, table)?,
                    None => self.format_ids(&numbers[steps], table)?,
                },
            ));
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

    /// Returns a prefix such as `[4, 80] ` for a matrix of floats, and nothing for other values.
    fn shape(&self, name: &str, value: Value) -> String {
        match (value, self.widths.get(name)) {
            (Value::Floats(all), Some(width)) => {
                format!("[{}, {width}] ", all.len() / width)
            }
            _ => String::new(),
        }
    }

    /// Formats `ids`, with brackets around each run of them that has a `loss`.
    fn format_trained(
        &self,
        ids: &[i32],
        loss: &[i8],
        table: Option<&str>,
    ) -> Result<String, Failure> {
        let mut runs = Vec::new();
        let mut end = 0;
        for flags in loss.chunk_by(|a, b| a == b) {
            // A decoder may drop the space that starts a text, so each run is decoded after the id before it.
            let start = end;
            end += flags.len();
            let context = if self.shows_tokens { start } else { start.saturating_sub(1) };
            let before = self.format_ids(&ids[context..start], table)?;
            let text = match self.format_ids(&ids[context..end], table)?.strip_prefix(&before) {
                Some(text) => text.to_owned(),
                None => self.format_ids(&ids[start..end], table)?,
            };
            runs.push(if flags[0] == 0 { text } else { TRAINED.join(&text) });
        }
        Ok(runs.join(if self.shows_tokens { TOKEN_BOUNDARY } else { "" }))
    }

    /// Formats `numbers` as terms of `table`, or as integers without one. A missing class (-1), a
    /// step without a tag (-100) and an empty tag are shown as `_`.
    fn format_ids(&self, numbers: &[i32], table: Option<&str>) -> Result<String, Failure> {
        let Some(name) = table else {
            return Ok(numbers.iter().map(i32::to_string).collect::<Vec<_>>().join(" "));
        };
        if let Some(words) = self.words.as_ref().filter(|_| name == VOCAB) {
            return Ok(words.decode(numbers)?);
        }
        let table = self.dataset.table(name)?;
        let terms = numbers
            .iter()
            .map(|&id| if matches!(id, -1 | IGNORED_LABEL) { Ok("") } else { table.term(id) });
        let terms = terms.map(|term| term.map(|term| if term.is_empty() { "_" } else { term }));
        Ok(terms.collect::<Result<Vec<_>, _>>()?.join(if self.shows_tokens {
            TOKEN_BOUNDARY
        } else {
            " "
        }))
    }

    /// Returns the tokens of each list of word ids, with its JSON key: `tokens` for the column
    /// `ids`, and `NAME_tokens` for any other. A key that is a column's name gets `_` before it.
    fn token_lists(&self, row: &Row) -> Result<Vec<(String, Vec<&str>)>, Failure> {
        let vocab = self.dataset.vocab()?;
        let mut lists = Vec::new();
        for (name, cell) in row.iter().filter(|(name, _)| self.tables.get(name) == Some(&VOCAB)) {
            if let Cell::Value(Value::Ids(ids)) = cell {
                let mut key =
                    if *name == "ids" { "tokens".into() } else { format!("{name}_tokens") };
                while row.iter().any(|(column, _)| *column == key) {
                    key.insert(0, '_');
                }
                lists.push((key, ids.iter().map(|id| vocab.term(id)).collect::<Result<_, _>>()?));
            }
        }
        Ok(lists)
    }
}

/// Formats a value, abbreviating long lists and binaries.
fn abbreviate(value: Value) -> String {
    fn first<T: std::fmt::Debug>(values: &[T]) -> String {
        let shown =
            Vec::from_iter(values.iter().take(MAX_SHOWN_ITEMS).map(|value| format!("{value:?}")));
        let more =
            (values.len() > MAX_SHOWN_ITEMS).then(|| format!(" ... ({} in all)", values.len()));
        shown.join(" ") + &more.unwrap_or_default()
    }
    match value {
        Value::Int(number) => number.to_string(),
        Value::Float(number) => first(&[number]),
        Value::Text(text) => text.into(),
        Value::Bytes(bytes) if bytes.len() <= MAX_SHOWN_ITEMS => {
            format!("\"{}\"", bytes.escape_ascii())
        }
        Value::Bytes(bytes) => pluralize(bytes.len() as u64, "byte"),
        Value::Floats(values) => first(values),
        Value::Doubles(values) => first(values),
        Value::Int64s(values) => first(values),
        _ => String::new(),
    }
}

/// Converts a float to JSON. Infinities and NaN become strings, as JSON has no numbers for them.
fn float_to_json(number: f64) -> serde_json::Value {
    match number {
        f64::INFINITY => "Infinity".into(),
        f64::NEG_INFINITY => "-Infinity".into(),
        _ if number.is_nan() => "NaN".into(),
        _ => number.into(),
    }
}

fn hex(bytes: &[u8]) -> String {
    let digits = bytes.iter().flat_map(|byte| [byte >> 4, byte & 15]);
    digits.filter_map(|digit| char::from_digit(digit.into(), 16)).collect()
}

/// A row's columns, and the further lists that `--tokens` adds.
struct JsonRow<'a>(&'a Row<'a>, Vec<(String, Vec<&'a str>)>);

impl Serialize for JsonRow<'_> {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        let columns = self.0.iter().map(|(name, value)| {
            let value = match *value {
                Cell::Value(Value::Int(number)) => number.into(),
                Cell::Value(Value::Text(text)) => text.into(),
                Cell::Value(Value::Ids(ids)) => ids.iter().collect(),
                Cell::Value(Value::Int8s(values)) => values.into(),
                Cell::Value(Value::Int64s(values)) => values.into(),
                Cell::Value(Value::Float(number)) => float_to_json(number),
                Cell::Value(Value::Floats(all)) => {
                    all.iter().map(|&x| float_to_json(x.into())).collect()
                }
                Cell::Value(Value::Doubles(all)) => {
                    all.iter().copied().map(float_to_json).collect()
                }
                Cell::Value(Value::Bytes(bytes)) => hex(bytes).into(),
                Cell::Json(ref json) => json.clone(),
                _ => serde_json::Value::Null,
            };
            (*name, value)
        });
        out.collect_map(
            columns.chain(self.1.iter().map(|(key, tokens)| (&key[..], tokens[..].into()))),
        )
    }
}
