//! The typed settings that the rest of the compiler reads, in place of [`Options`].
//!
//! There are two steps, because some options default to those of an imported vocabulary, which may
//! itself be among the inputs. [`InputConfig`] is known before any file is read, and [`Config`] once
//! the options are resolved. Only the import of a vocabulary and the cache still read `Options`.

use std::path::PathBuf;

use chrono::NaiveDate;
use encoding_rs::Encoding;
use shardc_reader::Role;
use shardc_reader::view::Spec;

use super::{
    Blank, Format, Keys, KindOptions, LabelType, Loss, Lower, Normalizer, OnError, Oov,
    OptionGroup, Options, Quotes, Rows, Sizes, SpacedWords, Tokenizer, Tree,
};
use crate::error::Result;
use crate::util::MAX_RECORD;

/// A chat record has at least one of these fields.
const CHAT_KEY_FIELDS: [&str; 7] =
    ["messages", "conversations", "conversation", "instruction", "question", "prompt", "chosen"];

/// Which files to read, and how to find the records and fields in them.
#[derive(Clone, Debug)]
pub(crate) struct InputConfig {
    /// Each input argument, with its split if it came from `--split`.
    pub arguments: Vec<(Option<String>, PathBuf)>,
    /// The column name and the path of each `--join`.
    pub joins: Vec<(String, PathBuf)>,
    /// The splits to take from `train`, each with its fraction.
    pub holdout: Vec<(String, f64)>,
    pub include: Vec<String>,
    pub labels: Option<Vec<String>>,
    pub columns: Option<Vec<String>>,
    /// The folder in which Kaldi's and CNTK's archives are looked for first.
    pub root: Option<PathBuf>,
    /// Whether a record that cannot be read is rejected, rather than failing the build.
    pub skips_errors: bool,
    pub encoding: &'static Encoding,
    pub cr_ends_line: bool,
    /// The format of every file, from `--format` or implied by `--rows`.
    pub format: Option<Format>,
    /// Whether `--format` itself was given.
    pub has_format_flag: bool,
    pub quotes: Option<Quotes>,
    pub header: Option<bool>,
    /// The key path of the JSON array that holds the records.
    pub records: Option<String>,
    pub field: Option<String>,
    /// Names of which a table's header has at least one.
    pub key_fields: Vec<String>,
    /// Whether plain text cannot be read, because the kind or a flag needs a field.
    pub needs_fields: bool,
    pub target_field: Option<String>,
    pub label_field: Option<String>,
    /// The column name and the field name of each `--keep` entry.
    pub keep: Vec<(String, String)>,
    /// Whether any flag implies that the input has fields.
    pub specifies_fields: bool,
}

impl InputConfig {
    /// `given` are the options as the user gave them, after [`Options::check`].
    pub fn new(given: &Options, kind: KindOptions) -> Result<Self> {
        let is_chat = kind.has(OptionGroup::Chat);
        let key_fields = match &given.field {
            Some(all) => vec![all.split(',').next().unwrap_or(all).trim(), all],
            None if is_chat => CHAT_KEY_FIELDS.into(),
            None => vec!["text"],
        };
        let arguments =
            given.arguments().map(|(split, path)| (split.map(String::from), path.into()));
        Ok(Self {
            arguments: arguments.collect(),
            joins: given.join.clone(),
            holdout: given.holdout.clone(),
            include: given.include.clone(),
            labels: given.labels.clone(),
            columns: given.columns.clone(),
            root: given.root.clone(),
            skips_errors: given.on_error == Some(OnError::Skip),
            encoding: given.text_encoding()?,
            cr_ends_line: given.ends_lines_at_cr(),
            format: given.given_format(),
            has_format_flag: given.format.is_some(),
            quotes: given.quotes,
            header: given.header,
            records: given.records.clone(),
            field: given.field.clone(),
            key_fields: key_fields.into_iter().map(String::from).collect(),
            needs_fields: is_chat || given.field.is_some() || given.target_field.is_some(),
            target_field: given.target_field.clone(),
            label_field: given.label_field.clone(),
            keep: given
                .kept_columns()
                .map(|(column, field)| (column.into(), field.into()))
                .collect(),
            specifies_fields: is_chat || given.specifies_fields(),
        })
    }

    /// Returns the name of the field that holds the text.
    pub fn text_field(&self) -> &str {
        self.field.as_deref().unwrap_or("text")
    }
}

/// The resolved settings that shape the dataset.
#[derive(Debug)]
pub(crate) struct Config {
    pub input: InputConfig,
    pub text: TextConfig,
    /// `None` unless the records are chats.
    pub chat: Option<ChatConfig>,
    pub vocab: VocabConfig,
    pub lattice: LatticeConfig,
    /// The bytes of input that go into one shard.
    pub shard_size: u64,
    /// The view to store in place of the rows.
    pub view: Option<Spec>,
}

impl Config {
    /// `resolved` must come from [`Options::resolve`].
    pub fn new(input: InputConfig, resolved: &Options) -> Self {
        Self {
            input,
            text: TextConfig::new(resolved),
            chat: ChatConfig::new(resolved),
            vocab: VocabConfig::new(resolved),
            lattice: LatticeConfig::new(resolved),
            shard_size: resolved.shard_bytes(),
            view: resolved.view.clone(),
        }
    }
}

/// How text becomes rows, and rows become words.
#[derive(Debug)]
pub(crate) struct TextConfig {
    pub rows: Rows,
    pub blank: Blank,
    pub is_lossy: bool,
    /// `None` if the labels themselves decide.
    pub label_type: Option<LabelType>,
    pub label_separator: Option<String>,
    pub is_stratified: bool,
    pub tokenizer: Tokenizer,
    /// `None` if the user has not decided, in which case text full of special tokens is refused.
    pub parse_specials: Option<bool>,
    pub normalize: Vec<Normalizer>,
    pub lower: Lower,
}

impl TextConfig {
    pub fn new(resolved: &Options) -> Self {
        Self {
            rows: resolved.rows.unwrap_or_default(),
            blank: resolved.blank.unwrap_or_default(),
            is_lossy: resolved.lossy == Some(true),
            label_type: resolved.label_type,
            label_separator: resolved.label_separator.clone(),
            is_stratified: resolved.stratify == Some(true),
            tokenizer: resolved.tokenizer.clone().unwrap_or_default(),
            parse_specials: resolved.parse_specials,
            normalize: resolved.normalize.clone().unwrap_or_default(),
            lower: resolved.lower.unwrap_or_default(),
        }
    }
}

/// How conversations are rendered and trained on.
#[derive(Debug)]
pub(crate) struct ChatConfig {
    /// The model's tokenizer.json, or its folder.
    pub tokenizer: PathBuf,
    pub template: Option<PathBuf>,
    pub loss: Loss,
    pub date: Option<NaiveDate>,
    /// Whether a marker that a message spells becomes its token.
    pub parses_specials: bool,
}

impl ChatConfig {
    fn new(resolved: &Options) -> Option<Self> {
        Some(Self {
            loss: resolved.loss?,
            tokenizer: resolved.tokenizer_file()?.into(),
            template: resolved.template.clone(),
            date: resolved.parsed_date().ok()?,
            parses_specials: resolved.parse_specials == Some(true),
        })
    }
}

/// Where the vocabulary comes from, and which words it keeps.
#[derive(Clone, Debug)]
pub(crate) struct VocabConfig {
    /// `None` if no flag names a vocabulary.
    pub import: Option<VocabImport>,
    pub min_count: u64,
    pub max_words: usize,
    /// The splits whose words are counted.
    pub count_splits: Vec<String>,
    pub specials: Vec<(Role, String)>,
    /// Whether the start and end markers are counted once a row, and ranked among the words.
    pub count_markers: bool,
    /// Whether a word outside the vocabulary is left out of its row.
    pub drops_unknown: bool,
    /// Whether words that hold a space are left out of the vocabulary.
    pub prunes_spaced_words: bool,
    pub tree: Tree,
}

/// The flag that supplies a ready-made vocabulary.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum VocabImport {
    Vocab(PathBuf),
    Embeddings,
    Tokenizer,
}

impl VocabConfig {
    pub fn new(resolved: &Options) -> Self {
        Self {
            import: match (&resolved.vocab, &resolved.embeddings) {
                (_, Some(_)) => Some(VocabImport::Embeddings),
                (Some(path), _) => Some(VocabImport::Vocab(path.clone())),
                _ => resolved.tokenizer_file().map(|_| VocabImport::Tokenizer),
            },
            min_count: resolved.min_count.unwrap_or(1),
            max_words: resolved.max_words.map_or(usize::MAX, |n| n as usize),
            count_splits: resolved.count_splits.clone().unwrap_or_default(),
            specials: resolved.specials.clone(),
            count_markers: resolved.count_markers == Some(true),
            drops_unknown: resolved.oov == Some(Oov::Drop),
            prunes_spaced_words: resolved.spaced_words == Some(SpacedWords::Unk),
            tree: resolved.tree.unwrap_or_default(),
        }
    }

    /// Returns whether the words of `split` count towards the vocabulary.
    pub fn counts_split(&self, split: &str) -> bool {
        self.count_splits.iter().any(|name| name == split)
    }
}

/// Keeps every word, and has no specials and no tree.
impl Default for VocabConfig {
    fn default() -> Self {
        Self::new(&Options::new())
    }
}

/// How lattices are measured, numbered and stored.
#[derive(Debug)]
pub(crate) struct LatticeConfig {
    pub keys: Keys,
    pub sizes: Sizes,
    pub chunk_size: u64,
    /// A record must have fewer bytes than this.
    pub max_record: u64,
    pub check_keys: bool,
    pub index_only: bool,
}

impl LatticeConfig {
    fn new(resolved: &Options) -> Self {
        Self {
            keys: resolved.keys.unwrap_or_default(),
            sizes: resolved.sizes.unwrap_or_default(),
            chunk_size: resolved.chunk_size.unwrap_or(u64::MAX),
            max_record: resolved.max_record.unwrap_or(MAX_RECORD as u64),
            check_keys: resolved.check_keys != Some(false),
            index_only: resolved.index_only == Some(true),
        }
    }
}
