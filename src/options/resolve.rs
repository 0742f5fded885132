//! Fills in the options that were not given, and checks them against each other.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use chrono::NaiveDate;
use encoding_rs::Encoding;
use shardc_reader::format::manifest;
use shardc_reader::{Dataset, Role};

use super::Options;
use super::choices::{Format, Normalizer, Oov, Preset, Rows, Tokenizer};
use super::split_names::{TRAIN, stored_split_name, training_splits};
use crate::error::{Error, Result};
use crate::options::{KindOptions, OptionGroup};
use crate::storage::hub::{self, HubTokenizer};
use crate::storage::paths::within;
use crate::storage::query::{HeldQuery, hide_query};

const SHARD_SIZE: u64 = 256 << 20;
const CHUNK_SIZE: u64 = 64 << 20;
const MAX_LATTICE: u64 = 50_000_000;
pub(crate) const SPECIALS: [(Role, &str); 4] =
    [(Role::Unk, "<unk>"), (Role::Start, "<s>"), (Role::End, "<e>"), (Role::Pad, "<pad>")];

/// What a vocabulary from `--vocab`, `--embeddings` or `--tokenizer` contributes to the options.
#[derive(Debug, Default)]
pub(crate) struct Inherited {
    /// The options that the vocabulary was built with, as far as they are known.
    pub options: Options,
    /// Whether the vocabulary's specials already have their roles.
    pub has_roles: bool,
    pub has_counts: bool,
    /// The vocabulary's own terms for specials, which replace the default terms.
    pub special_terms: Vec<(Role, &'static str)>,
    pub prunable: Prunable,
}

/// The limits by which a vocabulary may be pruned as it is imported.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Prunable {
    /// Every word must keep its id.
    #[default]
    Never,
    /// By `--max-words`.
    ByRank,
    /// By `--max-words` and `--min-count`.
    ByRankOrCount,
}

impl Options {
    /// Returns the options that the manifest of `dataset` records.
    pub(crate) fn from_manifest(dataset: &Dataset) -> Result<Self> {
        let path = dataset.path().join(manifest::FILE_NAME);
        let options = serde_json::from_value(dataset.manifest().options.clone());
        Ok(options.map_err(|cause| shardc_reader::Error::damaged(&path, cause))?)
    }

    /// Returns the options with every effective value filled in, so that equivalent commands have
    /// the same fingerprint.
    pub(crate) fn resolve(
        &self,
        kind: KindOptions,
        splits: &[String],
        inherited: Option<&Inherited>,
    ) -> Result<Self> {
        let preset = self.preset_options();
        let mut options = self.clone();
        macro_rules! fall_back {
            ($other:expr => $($name:ident),*) => {
                $(options.$name = options.$name.or_else(|| $other.$name.clone());)*
            };
        }
        if kind.has(OptionGroup::Treebank) {
            options.oov = Some(Oov::Unk);
        }
        fall_back!(preset => rows, blank, lossy, tree);
        for other in [&preset].into_iter().chain(inherited.map(|inherited| &inherited.options)) {
            fall_back!(other => tokenizer, parse_specials, normalize, oov, lower, spaced_words);
        }
        if self.parse_specials.is_some() && options.tokenizer_file().is_none() {
            return Err(Error::usage(
                "--parse-specials needs a tokenizer.json. Pass one with --tokenizer, or remove \
                 --parse-specials",
            ));
        }
        // Labels, tags and columns have tables of their own to count, which a vocabulary may lack.
        let has_only_words = kind.has(OptionGroup::Records) && !kind.has(OptionGroup::Labels);
        let needs_counts =
            !has_only_words || inherited.is_none_or(|inherited| !inherited.has_counts);
        if needs_counts {
            options.count_splits = Some(self.resolve_count_splits(splits, &preset)?);
        }
        match inherited {
            Some(inherited) => {
                self.reject_counting_flags(inherited, needs_counts)?;
                if inherited.has_roles {
                    options.specials = Vec::from_iter(BTreeMap::from_iter(self.specials.clone()));
                } else {
                    options.resolve_specials(&preset, &inherited.special_terms)?;
                }
            }
            None => {
                fall_back!(preset => min_count, max_words, count_markers);
                options.min_count = Some(options.min_count.unwrap_or(1).max(1));
                options.count_markers.get_or_insert(false);
                options.resolve_specials(&preset, &[])?;
            }
        }
        options.format = self.given_format();
        options.stratify = self.stratify.filter(|&is_on| is_on);
        options.cr_ends_line = self.ends_lines_at_cr().then_some(true);
        options.rows.get_or_insert(if kind.has(OptionGroup::Labels) {
            Rows::File
        } else {
            Rows::Line
        });
        options.blank.get_or_insert_default();
        options.loss.get_or_insert_default();
        options.date = self.parsed_date()?.map(|date| date.to_string());
        options.on_error.get_or_insert_default();
        options.lossy.get_or_insert(false);
        options.tokenizer.get_or_insert_default();
        options.normalize.get_or_insert_default().retain(|&step| step != Normalizer::None);
        options.lower.get_or_insert_default();
        options.spaced_words.get_or_insert_default();
        options.tree.get_or_insert_default();
        options.oov.get_or_insert_default();
        options.shard_size = Some(self.shard_bytes());
        options.encoding = Some(self.text_encoding()?.name().to_ascii_lowercase());
        options.keys.get_or_insert_default();
        options.sizes.get_or_insert_default();
        options.chunk_size.get_or_insert(CHUNK_SIZE);
        options.max_record.get_or_insert(MAX_LATTICE);
        options.index_only.get_or_insert(false);
        kind.clear_unsupported(&mut options);
        if kind.has(OptionGroup::Treebank) && options.tokenizer_file().is_none() {
            options.tokenizer = None;
        }
        if !kind.has(OptionGroup::Words) {
            options.tokenizer = self.tokenizer.clone();
            match inherited {
                // Record how new text must be tokenized to get the ids in this dataset.
                Some(inherited) => {
                    fall_back!(inherited.options => tokenizer, parse_specials, normalize, oov);
                }
                None => options.specials.clear(),
            }
        }
        Ok(options)
    }

    /// Returns each input argument, with its split name if it came from `--split`.
    pub(crate) fn arguments(&self) -> impl Iterator<Item = (Option<&str>, &Path)> {
        let named = self.splits.iter().map(|(name, path)| (Some(&name[..]), &**path));
        self.inputs.iter().map(|path| (None, &**path)).chain(named)
    }

    /// Converts every split name in the options to the form that a dataset stores.
    pub(crate) fn use_stored_split_names(&mut self) {
        let of_inputs = self.splits.iter_mut().map(|(name, _)| name);
        let of_holdouts = self.holdout.iter_mut().map(|(name, _)| name);
        for name in of_inputs.chain(of_holdouts).chain(self.count_splits.iter_mut().flatten()) {
            *name = stored_split_name(name);
        }
    }

    /// Returns the minimum count and the maximum number of words, for pruning a vocabulary as it is
    /// read.
    pub(crate) fn pruning_limits(&self) -> (u64, usize) {
        let preset = self.preset_options();
        let max_words = self.max_words.or(preset.max_words).map_or(usize::MAX, |n| n as usize);
        (self.min_count.or(preset.min_count).unwrap_or(1), max_words)
    }

    /// Returns the first tokenization flag that was not `given`, and whose resolved value differs
    /// from the inherited one.
    pub(crate) fn overridden_flag(&self, given: &Self, provided: &Self) -> Option<&'static str> {
        fn differs<T: PartialEq>(
            resolved: &Option<T>,
            given: &Option<T>,
            provided: &Option<T>,
        ) -> bool {
            given.is_none() && resolved.is_some() && provided.is_some() && resolved != provided
        }
        let flags = [
            ("--tokenizer", differs(&self.tokenizer, &given.tokenizer, &provided.tokenizer)),
            ("--normalize", differs(&self.normalize, &given.normalize, &provided.normalize)),
            ("--lower", differs(&self.lower, &given.lower, &provided.lower)),
        ];
        flags.into_iter().find_map(|(flag, differs)| differs.then_some(flag))
    }

    /// Returns the flag that supplies the vocabulary. Defaults to `--vocab`.
    pub(super) fn vocab_flag(&self) -> &'static str {
        match (&self.embeddings, &self.vocab) {
            (Some(_), _) => "--embeddings",
            (_, None) if self.tokenizer_file().is_some() => "--tokenizer",
            _ => "--vocab",
        }
    }

    pub(crate) fn tokenizer_file(&self) -> Option<&Path> {
        match &self.tokenizer {
            Some(Tokenizer::File(path)) => Some(path),
            _ => None,
        }
    }

    /// Resolves relative paths against `folder`, for a process with another working folder. Leaves
    /// the inputs as they are.
    pub(crate) fn rebase_paths(&mut self, folder: &Path) {
        let paths = self.paths_mut().filter(|path| !hub::is_hub_name(path));
        paths.for_each(|path| *path = within(folder, path));
    }

    fn paths_mut(&mut self) -> impl Iterator<Item = &mut PathBuf> {
        let tokenizer = match &mut self.tokenizer {
            Some(Tokenizer::File(path)) => Some(path),
            _ => None,
        };
        let paths = [&mut self.vocab, &mut self.embeddings, &mut self.root, &mut self.template];
        let named = self.splits.iter_mut().chain(&mut self.join).map(|(_, path)| path);
        paths.into_iter().flatten().chain(tokenizer).chain(named).chain(&mut self.inputs)
    }

    /// Removes the queries from all URLs, and holds them for the requests.
    pub(crate) fn hide_queries(&mut self) -> Result<Vec<HeldQuery>> {
        let mut queries = Vec::new();
        for path in self.paths_mut() {
            let (visible, query) = hide_query(path)?;
            *path = visible;
            queries.extend(query);
        }
        Ok(queries)
    }

    /// Replaces a tokenizer that is named as `hf://ORG/NAME` with the folder that it is fetched to.
    pub(crate) fn fetch_hub_tokenizer(&mut self) -> Result<()> {
        if let Some(name) = self.tokenizer_file().filter(|path| hub::is_hub_name(path)) {
            let HubTokenizer { folder, pinned_name } = hub::fetch_tokenizer(name)?;
            self.tokenizer = Some(Tokenizer::File(folder));
            self.tokenizer_source = Some(pinned_name);
        }
        Ok(())
    }

    /// Returns whether a flag implies that the input has fields.
    pub(super) fn specifies_fields(&self) -> bool {
        [&self.field, &self.target_field, &self.label_field, &self.records]
            .iter()
            .any(|name| name.is_some())
            || self.keep.is_some()
            || self.label_separator.is_some()
    }

    /// Returns the format that the flags set for every file, if any. `--rows paragraph` and `--rows
    /// file` imply plain text unless a flag names fields. The options must not be resolved yet.
    pub(super) fn given_format(&self) -> Option<Format> {
        let is_plain =
            matches!(self.rows, Some(Rows::Paragraph | Rows::File)) && !self.specifies_fields();
        self.format.or(is_plain.then_some(Format::Text))
    }

    pub(super) fn ends_lines_at_cr(&self) -> bool {
        self.cr_ends_line.or_else(|| self.preset?.options().cr_ends_line) == Some(true)
    }

    /// Returns the column name and the field name of each `--keep` entry.
    pub(super) fn kept_columns(&self) -> impl Iterator<Item = (&str, &str)> {
        self.keep.iter().flatten().map(|spec| {
            let renamed = spec.split_once('=').filter(|(new, _)| !new.is_empty());
            let (column, field) = renamed.unwrap_or((spec, spec));
            (column.trim(), field.trim())
        })
    }

    fn preset_options(&self) -> Self {
        self.preset.map(Preset::options).unwrap_or_default()
    }

    pub(crate) fn shard_bytes(&self) -> u64 {
        self.shard_size.unwrap_or(SHARD_SIZE)
    }

    pub(super) fn parsed_date(&self) -> Result<Option<NaiveDate>> {
        let parse = |day: &String| {
            day.parse().map_err(|_| {
                Error::usage(format!("--date {day:?} is not a day. Write it like 2026-01-31"))
            })
        };
        self.date.as_ref().map(parse).transpose()
    }

    pub(crate) fn text_encoding(&self) -> Result<&'static Encoding> {
        let label = self.encoding.as_deref().unwrap_or("utf-8");
        // Python writes some labels with other punctuation: `latin-1`, `utf_16_le`.
        let spellings = [
            label.into(),
            label.replace(['-', '_'], ""),
            label.replacen('_', "-", 1).replace('_', ""),
        ];
        let found = spellings
            .iter()
            .find_map(|s: &String| Encoding::for_label_no_replacement(s.as_bytes()));
        found.ok_or_else(|| {
            Error::usage(format!(
                "--encoding {label:?} is unknown. Use a name such as utf-8, utf-16le, \
                 windows-1252, shift_jis or gbk"
            ))
        })
    }

    fn reject_counting_flags(&self, inherited: &Inherited, needs_counts: bool) -> Result<()> {
        let given = [
            (
                "--min-count",
                self.min_count.is_some() && inherited.prunable != Prunable::ByRankOrCount,
            ),
            ("--max-words", self.max_words.is_some() && inherited.prunable == Prunable::Never),
            ("--count-splits", self.count_splits.is_some() && !needs_counts),
            ("--count-markers", self.count_markers.is_some()),
        ];
        match given.iter().find(|(_, is_refused)| *is_refused) {
            Some((flag, _)) => Err(Error::usage(format!(
                "{flag} applies only to a new vocabulary, but {} uses an existing one unchanged. \
                 Use only one of them",
                self.vocab_flag()
            ))),
            None => Ok(()),
        }
    }

    fn resolve_count_splits(&self, names: &[String], preset: &Options) -> Result<Vec<String>> {
        if let Some(absent) = self.count_splits.iter().flatten().find(|name| !names.contains(name))
        {
            return Err(Error::usage(format!(
                "--count-splits names {absent:?}, but the splits are: {}. Correct the name, or \
                 add that split with --split",
                names.join(", ")
            )));
        }
        let mut wanted = self.count_splits.clone().unwrap_or_else(|| {
            let of_preset = preset.count_splits.iter().flatten().filter(|&name| name != TRAIN);
            training_splits(names).into_iter().chain(of_preset.cloned()).collect()
        });
        wanted.retain(|name| names.contains(name));
        let is_counted = |name: &&String| wanted.is_empty() || wanted.contains(name);
        Ok(names.iter().filter(is_counted).cloned().collect())
    }

    /// Fills in the specials: the defaults, overridden in turn by `special_terms`, the preset and
    /// the given options.
    fn resolve_specials(&mut self, preset: &Options, special_terms: &[(Role, &str)]) -> Result<()> {
        let mut specials = BTreeMap::from(SPECIALS.map(|(role, term)| (role, term.to_owned())));
        specials.extend(special_terms.iter().map(|&(role, term)| (role, term.to_owned())));
        // If `--oov unk` overrides a preset that has no unknown word, keep the default one.
        let needs_unknown = self.oov.unwrap_or_default() == Oov::Unk;
        let from_preset = preset
            .specials
            .iter()
            .filter(|(role, term)| !(needs_unknown && *role == Role::Unk && term.is_empty()));
        specials.extend(from_preset.chain(&self.specials).cloned());
        if needs_unknown && specials[&Role::Unk].is_empty() {
            return Err(Error::usage(
                "--special unk= leaves no id for unknown words. Set a term or, except for a \
                 treebank, add --oov drop",
            ));
        }
        self.specials = specials.into_iter().filter(|(_, term)| !term.is_empty()).collect();
        Ok(())
    }
}
