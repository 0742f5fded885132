//! Fills in the options that were not given, and checks them against each other.

use std::collections::BTreeMap;

use encoding_rs::Encoding;
use shardc_reader::Role;
use shardc_reader::format::manifest::is_split_name;

use super::{Blank, Normalizer, Oov, Options, Preset, Tree};
use crate::{Error, Result};

/// The split of the inputs that are given without one.
pub(crate) const TRAIN: &str = "train";
const SHARD_SIZE: u64 = 256 << 20;
const MAX_THREADS: usize = 1024;
pub(crate) const SPECIALS: [(Role, &str); 4] =
    [(Role::Unk, "<unk>"), (Role::Start, "<s>"), (Role::End, "<e>"), (Role::Pad, "<pad>")];

/// What `--vocab` names.
#[derive(Debug)]
pub(crate) enum Lender {
    /// With the options that it was compiled with.
    Dataset(Box<Options>),
    /// A dictionary or a word list, with its own spelling of the unknown word if it has one.
    File { has_counts: bool, unknown: Option<&'static str> },
}

impl Preset {
    fn options(self) -> Options {
        match self {
            // The original keeps words seen more than 50 times.
            Self::Imikolov => Options::new()
                .min_count(51)
                .count_splits([TRAIN, "valid"])
                .count_markers(true)
                .special(Role::Pad, "")
                .blank(Blank::Keep),
            // The original keeps words seen more than 5 times, and has no specials.
            Self::PaddleWord2vec => SPECIALS
                .iter()
                .fold(Options::new(), |options, &(role, _)| options.special(role, ""))
                .normalize([Normalizer::Letters])
                .min_count(6)
                .oov(Oov::Drop)
                .tree(Tree::Huffman)
                .blank(Blank::Keep),
        }
    }
}

impl Options {
    /// Every option with the value that it takes effect with, so that two spellings of one build
    /// have one fingerprint.
    pub(crate) fn resolve(&self, lender: Option<&Lender>) -> Result<Self> {
        let preset = self.preset.map(Preset::options).unwrap_or_default();
        let mut options = self.clone();
        macro_rules! fall_back {
            ($other:expr => $($name:ident),*) => {
                $(options.$name = options.$name.or_else(|| $other.$name.clone());)*
            };
        }
        fall_back!(preset => rows, blank, on_error, tokenizer, normalize, oov, tree);
        let has_counts = !matches!(lender, None | Some(Lender::File { has_counts: false, .. }));
        if !has_counts {
            options.count_splits = Some(self.resolve_count_splits(&preset)?);
        }
        match lender {
            Some(Lender::Dataset(lender)) => {
                self.refuse_counting(has_counts)?;
                fall_back!(lender => tokenizer, normalize, oov);
                options.specials = BTreeMap::from_iter(self.specials.clone()).into_iter().collect();
            }
            Some(Lender::File { unknown, .. }) => {
                self.refuse_counting(has_counts)?;
                options.resolve_specials(&preset, *unknown)?;
            }
            None => {
                fall_back!(preset => min_count, max_words, count_markers);
                options.min_count = Some(options.min_count.unwrap_or(1).max(1));
                options.count_markers.get_or_insert(false);
                options.resolve_specials(&preset, None)?;
            }
        }
        options.rows.get_or_insert_default();
        options.blank.get_or_insert_default();
        options.on_error.get_or_insert_default();
        options.tokenizer.get_or_insert_default();
        options.normalize.get_or_insert_default().retain(|&step| step != Normalizer::None);
        options.tree.get_or_insert_default();
        options.oov.get_or_insert_default();
        options.shard_size = Some(self.shard_bytes());
        options.encoding = Some(self.text_encoding()?.name().to_ascii_lowercase());
        options.check_splits()?;
        options.check_numbers()?;
        Ok(options)
    }

    /// The names of the splits in the dataset's order: `train`, then the others by name.
    pub(crate) fn split_names(&self) -> Vec<&str> {
        let mut names: Vec<&str> = self.splits.iter().map(|(name, _)| &name[..]).collect();
        names.sort_by_key(|&name| (name != TRAIN, name));
        names.dedup();
        names
    }

    pub(crate) fn shard_bytes(&self) -> u64 {
        self.shard_size.unwrap_or(SHARD_SIZE)
    }

    pub(crate) fn text_encoding(&self) -> Result<&'static Encoding> {
        let label = self.encoding.as_deref().unwrap_or("utf-8");
        // Python spells some labels with other marks: `latin-1`, `utf_16_le`.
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

    fn refuse_counting(&self, has_counts: bool) -> Result<()> {
        let given = [
            ("--min-count", self.min_count.is_some()),
            ("--max-words", self.max_words.is_some()),
            ("--count-splits", self.count_splits.is_some() && has_counts),
            ("--count-markers", self.count_markers.is_some()),
        ];
        match given.iter().find(|(_, given)| *given) {
            Some((flag, _)) => Err(Error::usage(format!(
                "{flag} shapes a new vocabulary, but --vocab takes one as it is. Leave one of them out"
            ))),
            None => Ok(()),
        }
    }

    fn resolve_count_splits(&self, preset: &Options) -> Result<Vec<String>> {
        let names = self.split_names();
        if let Some(absent) = self.count_splits.iter().flatten().find(|n| !names.contains(&&n[..]))
        {
            return Err(Error::usage(format!(
                "--count-splits names {absent:?}, but the splits are: {}. Add it with --split",
                names.join(", ")
            )));
        }
        let train = vec![TRAIN.to_owned()];
        let wanted = self.count_splits.as_ref().or(preset.count_splits.as_ref()).unwrap_or(&train);
        let mut counted: Vec<String> = names.into_iter().map(String::from).collect();
        if counted.iter().any(|name| wanted.contains(name)) {
            counted.retain(|name| wanted.contains(name));
        }
        Ok(counted)
    }

    /// `unknown` replaces the default spelling of the unknown word.
    fn resolve_specials(&mut self, preset: &Options, unknown: Option<&str>) -> Result<()> {
        let mut specials = BTreeMap::from(SPECIALS.map(|(role, term)| (role, term.to_owned())));
        specials.extend(unknown.map(|term| (Role::Unk, term.to_owned())));
        // Who overrides a preset with `--oov unk` gets the unknown word that the preset leaves out.
        let needs_unknown = self.oov.unwrap_or_default() == Oov::Unk;
        let from_preset = preset
            .specials
            .iter()
            .filter(|(role, term)| !(needs_unknown && *role == Role::Unk && term.is_empty()));
        specials.extend(from_preset.chain(&self.specials).cloned());
        if needs_unknown && specials[&Role::Unk].is_empty() {
            return Err(Error::usage(
                "--special unk= leaves no id for unknown words. Add --oov drop, or give it a term",
            ));
        }
        self.specials = specials.into_iter().filter(|(_, term)| !term.is_empty()).collect();
        Ok(())
    }

    fn check_splits(&self) -> Result<()> {
        let names = self.split_names();
        if names.is_empty() {
            return Err(Error::usage("there is no input. Give one, or --split NAME=PATH"));
        }
        for (i, name) in names.iter().enumerate() {
            let cause = if !is_split_name(name) {
                "a name is 1 to 255 letters, digits and _"
            } else if name.eq_ignore_ascii_case("tables") {
                "that folder holds the dataset's tables"
            } else if names[..i].iter().any(|other| other.eq_ignore_ascii_case(name)) {
                "it differs from another only in case, which some file systems ignore"
            } else {
                continue;
            };
            return Err(Error::usage(format!(
                "a split cannot be called {name:?}: {cause}. Give --split another name"
            )));
        }
        Ok(())
    }

    pub(crate) fn check_numbers(&self) -> Result<()> {
        if self.threads.is_some_and(|threads| !(1..=MAX_THREADS).contains(&threads)) {
            return Err(Error::usage(format!("--threads must be from 1 to {MAX_THREADS}")));
        }
        for (flag, number) in [("--shard-size", self.shard_size), ("--max-words", self.max_words)] {
            if number == Some(0) {
                return Err(Error::usage(format!("{flag} must be at least 1")));
            }
        }
        Ok(())
    }
}
