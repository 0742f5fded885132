//! Validates the given options, as far as is possible before any input is read.

use std::collections::HashSet;
use std::path::Path;

use clap::ValueEnum;
use shardc_reader::format::manifest::is_split_name;

use super::Options;
use super::choices::{Format, LabelType, Tree};
use super::split_names::{TRAIN, stored_split_name};
use crate::error::{Error, Result};
use crate::options::{KindOptions, OptionGroup};
use crate::storage;
use crate::storage::paths::refuse_unknown_url;
use crate::util::MAX_RECORD;

const MAX_THREADS: usize = 1024;

impl Options {
    pub(crate) fn check(&self, kind: KindOptions) -> Result<()> {
        kind.check(self)?;
        self.check_splits()?;
        self.check_paths()?;
        self.check_holdout()?;
        self.check_numbers()?;
        self.check_joins()?;
        self.check_fields(kind)?;
        check_names("--labels", "pos,neg", self.labels.as_deref())?;
        // In a file of words and tags, `_` stands for each column that is not read.
        let mut columns = self.columns.clone();
        columns
            .iter_mut()
            .for_each(|all| all.retain(|name| name != "_" || !kind.has(OptionGroup::Treebank)));
        check_names("--columns", "ids,label", columns.as_deref())?;
        if self.tokenizer_file().is_some() && self.embeddings.is_some() {
            return Err(Error::usage(
                "a --tokenizer file and --embeddings both define the vocabulary. Use only one of \
                 them",
            ));
        }
        match (&self.vocab, &self.embeddings, self.embeddings_format) {
            (Some(_), Some(_), _) => Err(Error::usage(
                "--vocab and --embeddings both define the vocabulary. Use only one of them",
            )),
            (_, None, Some(_)) => Err(Error::usage("--embeddings-format needs --embeddings")),
            _ => Ok(()),
        }
    }

    fn check_splits(&self) -> Result<()> {
        if self.arguments().next().is_none() {
            return Err(Error::usage(
                "there is no input. Pass a file or folder, or --split NAME=PATH",
            ));
        }
        let mut names = Vec::from_iter(self.arguments().map(|(name, _)| name.unwrap_or(TRAIN)));
        names.extend(self.holdout.iter().map(|(name, _)| &name[..]));
        names.sort();
        names.dedup();
        for (i, name) in names.iter().enumerate() {
            let is_alike = |other: &&str| {
                stored_split_name(other).eq_ignore_ascii_case(&stored_split_name(name))
            };
            let cause = if let Some(cause) = split_name_error(&stored_split_name(name)) {
                cause
            } else if names[..i].iter().any(is_alike) {
                "it differs from another split's name only in case, which some file systems \
                 ignore, or in - versus _"
            } else {
                continue;
            };
            return Err(Error::usage(format!(
                "a split cannot be called {name:?}: {cause}. Choose another name"
            )));
        }
        Ok(())
    }

    fn check_paths(&self) -> Result<()> {
        let files =
            [&self.vocab, &self.embeddings, &self.root, &self.template].map(Option::as_deref);
        files
            .into_iter()
            .chain([self.tokenizer_file().filter(|path| !storage::hub::is_hub_name(path))])
            .flatten()
            .try_for_each(refuse_unknown_url)?;
        // In `--tree paddle` and `--lossy false`, the value has been parsed as an input.
        let stray_value = |(_, path): (_, &Path)| {
            let value = path.to_str()?;
            let remedy = if self.tree.is_some() && Tree::from_str(value, false).is_ok() {
                "To choose the kind of tree, write --tree"
            } else if matches!(value, "true" | "false") {
                "To set a switch, write it with =, as in --lossy"
            } else {
                return None;
            };
            (!storage::exists(path))
                .then(|| format!("there is no input file called {value}. {remedy}={value}"))
        };
        self.arguments().find_map(stray_value).map_or(Ok(()), |message| Err(Error::usage(message)))
    }

    fn check_holdout(&self) -> Result<()> {
        if self.stratify == Some(true) && self.holdout.is_empty() {
            return Err(Error::usage("--stratify needs a --holdout, such as --holdout test=0.1"));
        }
        let mut taken: HashSet<&str> = self.splits.iter().map(|(name, _)| &name[..]).collect();
        taken.insert(TRAIN);
        let mut total = 0.0;
        for (name, fraction) in &self.holdout {
            total += fraction;
            let cause = if !taken.insert(name) {
                "names a split that already exists. Choose another name"
            } else if !(*fraction > 0.0 && total < 1.0) {
                "is out of range. The shares must be above 0 and add up to less than 1, such as 0.1"
            } else {
                continue;
            };
            return Err(Error::usage(format!("--holdout {name}={fraction} {cause}")));
        }
        Ok(())
    }

    fn check_joins(&self) -> Result<()> {
        let names = || self.join.iter().map(|(name, _)| name);
        names().try_for_each(|name| {
            check_new_column("--join", name, &["feats", "speaker", "key"], names())
        })
    }

    fn check_fields(&self, kind: KindOptions) -> Result<()> {
        check_names("--field", "text", self.field.as_ref().map(std::slice::from_ref))?;
        check_names("--label-field", "label", self.label_field.as_ref().map(std::slice::from_ref))?;
        check_names("--keep", "id,url", self.keep.as_deref())?;
        check_names("--records", "data", self.records.as_ref().map(std::slice::from_ref))?;
        check_names("--target-field", "de", self.target_field.as_ref().map(std::slice::from_ref))?;
        if let Some(format) = self.format.filter(|&format| !kind.accepts_format(format)) {
            return Err(Error::usage(if format.holds_tokens() {
                "this --format is for token ids. Use `compile table`"
            } else {
                "the --format of a table is megatron, nanogpt, llmc or parquet. For text, use \
                 `compile text`"
            }));
        }
        let needs_fields = [&self.field, &self.target_field, &self.records].map(Option::is_some);
        if self.format == Some(Format::Text)
            && (needs_fields.contains(&true) || kind.has(OptionGroup::Chat))
        {
            return Err(Error::usage(
                "--format text has no fields. Choose another format, or remove the options that \
                 name fields",
            ));
        }
        if self.format == Some(Format::Bytes) && !kind.has(OptionGroup::Labels) {
            return Err(Error::usage("--format bytes is for class folders. Use `compile labels`"));
        }
        check_names(
            "--label-separator",
            "'|'",
            self.label_separator.as_ref().map(std::slice::from_ref),
        )?;
        if self.label_type == Some(LabelType::Number) && self.labels.is_some() {
            return Err(Error::usage(
                "--labels lists classes, but --label-type number has no classes. Use only one of \
                 them",
            ));
        }
        if self.header == Some(false)
            && self
                .field
                .as_ref()
                .is_none_or(|all| all.split(',').any(|field| field.parse::<usize>().is_err()))
        {
            return Err(Error::usage(
                "without a header, columns have no names. Choose the text column by number, as in \
                 --field 1",
            ));
        }
        let built_in = ["ids", "ids_offset", "row", "source", "line"].into_iter();
        let built_in = built_in.chain(kind.has(OptionGroup::Labels).then_some("label"));
        // Spark treats names that differ only in case as the same column.
        let mut taken: HashSet<_> = built_in.map(String::from).collect();
        match self.kept_columns().find(|(column, _)| !taken.insert(column.to_lowercase())) {
            None => Ok(()),
            Some((column, field)) => Err(Error::usage(format!(
                "--keep cannot store a column {column:?}: the dataset already has a column with \
                 that name. Rename it, as in --keep my_{column}={field}"
            ))),
        }
    }

    pub(crate) fn check_numbers(&self) -> Result<()> {
        if self.threads.is_some_and(|threads| !(1..=MAX_THREADS).contains(&threads)) {
            return Err(Error::usage(format!("--threads must be from 1 to {MAX_THREADS}")));
        }
        if self.max_record.is_some_and(|bytes| bytes > MAX_RECORD as u64) {
            return Err(Error::usage(format!(
                "--max-record must be at most {}GiB",
                MAX_RECORD >> 30
            )));
        }
        for (flag, number) in [
            ("--shard-size", self.shard_size),
            ("--memory", self.memory),
            ("--max-words", self.max_words),
            ("--chunk-size", self.chunk_size),
            ("--max-record", self.max_record),
        ] {
            if number == Some(0) {
                return Err(Error::usage(format!("{flag} must be at least 1")));
            }
        }
        Ok(())
    }
}

/// Returns the reason why a dataset cannot store a split with this name, if there is one.
pub(crate) fn split_name_error(name: &str) -> Option<&'static str> {
    if !is_split_name(name) {
        Some("a name must have 1 to 255 ASCII letters, digits, _ or -")
    } else if name.eq_ignore_ascii_case("tables") {
        Some("that name is used for the folder of the dataset's tables")
    } else if name.eq_ignore_ascii_case("all") {
        Some("Hugging Face datasets reserves that name for all splits together")
    } else {
        None
    }
}

/// Fails if `flag` cannot add a column and a table called `name`, beside the `taken` columns and its
/// `others`.
pub(crate) fn check_new_column<'a>(
    flag: &str,
    name: &str,
    taken: &[&str],
    mut others: impl Iterator<Item = &'a String>,
) -> Result<()> {
    const RESERVED: [&str; 10] = [
        "ids",
        "row",
        "mask",
        "length",
        "index",
        "source_row",
        "vocab",
        "keys",
        "inputs",
        "rejected",
    ];
    let lower = &name.to_ascii_lowercase()[..];
    let is_derived = lower.ends_with("_offset") || lower.ends_with("_mask");
    let cause = if !is_split_name(name) {
        "a name must have 1 to 255 ASCII letters, digits, _ or -"
    } else if RESERVED.contains(&lower) || taken.contains(&lower) || is_derived {
        "the dataset or its batches use that name themselves"
    } else if others.any(|other| other != name && other.eq_ignore_ascii_case(name)) {
        "it differs from another column's name only in case"
    } else {
        return Ok(());
    };
    Err(Error::usage(format!("{flag} cannot add a column {name:?}: {cause}. Choose another name")))
}

fn check_names(flag: &str, example: &str, names: Option<&[String]>) -> Result<()> {
    let Some(names) = names else { return Ok(()) };
    let mut seen = HashSet::new();
    if names.is_empty() || names.iter().any(String::is_empty) {
        return Err(Error::usage(format!(
            "{flag} has an empty name. For example, write {flag} {example}"
        )));
    }
    match names.iter().find(|&name| !seen.insert(name)) {
        Some(twice) => Err(Error::usage(format!("{flag} has {twice:?} twice. Remove one"))),
        None => Ok(()),
    }
}
