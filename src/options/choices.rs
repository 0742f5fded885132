//! The options that are one of a few names.

use std::path::PathBuf;

use clap::ValueEnum;
use serde::{Deserialize, Serialize};

/// How plain text is divided into rows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Rows {
    /// One row per line
    #[default]
    Line,
    /// One row per paragraph; blank lines separate paragraphs
    Paragraph,
    /// One row per file
    File,
}

/// What to do with a row that contains only whitespace.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Blank {
    /// Skip the row, and count it
    #[default]
    Skip,
    /// Store the row
    Keep,
}

/// What to do with a record that cannot be read.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum OnError {
    /// Stop with an error, and leave the output unchanged
    #[default]
    Fail,
    /// Skip the record, and list it in tables/rejected.parquet
    Skip,
}

/// How a row is split into words.
#[derive(Clone, Debug, Default, PartialEq, Eq, ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Tokenizer {
    /// Split at ASCII whitespace
    #[default]
    Whitespace,
    /// Split only at the space character, not at tabs or line ends
    Space,
    /// Split at Unicode whitespace
    Unicode,
    /// Split at Unicode whitespace, U+001C to U+001F and U+180E, as Python 2 does
    Python2,
    /// Split at Unicode word boundaries, so that punctuation becomes separate tokens
    Words,
    /// Split into characters (code points), including whitespace
    Chars,
    /// Use the tokenizer.json at this path or in this folder, which also provides the vocabulary
    // A manifest holds no path: the dataset has the file.
    #[value(skip)]
    #[serde(untagged, with = "super::parse::stored_file")]
    File(PathBuf),
}

/// The format of the input files.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Format {
    /// Plain text
    Text,
    /// JSON Lines, or a JSON array of objects
    #[value(alias = "json")]
    Jsonl,
    /// Fields separated by commas, semicolons, tabs or vertical bars
    Csv,
    /// Fields separated by tabs
    Tsv,
    /// Parquet, or Arrow IPC
    #[value(alias = "arrow")]
    Parquet,
    /// fastText's lines, in which each word that starts with __label__ is a class
    Fasttext,
    /// Any files in class folders, stored byte for byte [default for images and audio]
    Bytes,
    /// Megatron's token ids in a .bin file, with an .idx file beside it
    Megatron,
    /// nanoGPT's bare 16-bit token ids
    Nanogpt,
    /// llm.c's token ids, after its header
    Llmc,
}

impl Format {
    pub(crate) fn holds_tokens(self) -> bool {
        matches!(self, Self::Megatron | Self::Nanogpt | Self::Llmc)
    }

    pub(crate) fn has_fields(self) -> bool {
        !matches!(self, Self::Text | Self::Bytes)
    }
}

/// What the column `label` holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum LabelType {
    /// The id of a class. Similar spellings, such as pos and Pos., stay separate
    Class,
    /// A number, stored as float32
    Number,
}

/// How CSV or TSV escapes a quote.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Quotes {
    /// A quote inside quotes is doubled, as in RFC 4180
    Double,
    /// A quote inside quotes follows a backslash, as Spark writes it
    Backslash,
    /// Quotes are ordinary characters
    None,
}

impl Quotes {
    /// As `--quotes` spells it.
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Double => "double",
            Self::Backslash => "backslash",
            Self::None => "none",
        }
    }
}

/// A normalization step, applied before tokenizing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Normalizer {
    /// Lowercase all letters
    Lower,
    /// Lowercase only A-Z
    AsciiLower,
    /// Apply Unicode normalization form NFC
    Nfc,
    /// Apply Unicode normalization form NFKC
    Nfkc,
    /// Replace each digit 0-9 with 9
    Digits,
    /// Delete everything but a-z and spaces; a line end becomes a space
    Letters,
    /// Turn off the normalization of a preset or a --vocab dataset
    None,
}

/// What to do with a word that is not in the vocabulary.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Oov {
    /// Replace the word with the unknown token
    #[default]
    Unk,
    /// Remove the word from its row
    Drop,
}

/// The tree that gives each entry of the vocabulary a path and a code.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Tree {
    /// No tree, not even one that comes with the --vocab
    #[default]
    #[value(alias = "false")]
    None,
    /// A Huffman tree: the most frequent words get the shortest paths
    #[value(alias = "true")]
    Huffman,
    /// Paddle's tree: the most frequent words get the longest paths
    Paddle,
}

/// Which letters are lowercased in a treebank's column `lower`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Lower {
    /// All letters
    #[default]
    Unicode,
    /// Only A-Z
    Ascii,
}

/// What to do with a treebank's words that contain a space.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum SpacedWords {
    /// Treat them like other words
    #[default]
    Keep,
    /// Exclude them from a new vocabulary, so that they become the unknown token
    Unk,
}

/// The format of a file of word vectors.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
#[non_exhaustive]
pub enum EmbeddingsFormat {
    /// A word and its numbers on each line
    Glove,
    /// Like glove, after a header line, as word2vec and fastText write it
    Text,
    /// word2vec's binary format
    Binary,
}

/// How a lattice's key becomes its `id`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Keys {
    /// Number the keys 0, 1, 2, ... in order of appearance
    #[default]
    String,
    /// Parse the key as a decimal number
    Numeric,
    /// Use CNTK's 64-bit hash of the key
    Hash,
}

/// How to find the end of a lattice.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Sizes {
    /// Parse and check the record
    #[default]
    Exact,
    /// Use the next offset in the TOC, as CNTK does. The TOC must list all records in order
    Gap,
}

/// How an export is compressed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
#[non_exhaustive]
pub enum Codec {
    /// Zstandard
    Zstd,
}

/// A named set of options that reproduces another tool.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
#[non_exhaustive]
pub enum Preset {
    /// Paddle's Penn Treebank reader
    ///
    /// `--min-count 51 --count-splits train,valid --count-markers
    /// --special pad= --blank keep`
    Imikolov,
    /// Paddle's word2vec preprocessing
    ///
    /// `--cr-ends-line --normalize letters --min-count 6 --oov drop
    /// --tree --blank keep`, and no special tokens
    PaddleWord2vec,
    /// OpenNLP's reader of label directories
    ///
    /// `--lossy --normalize lower --tokenizer space
    /// --max-words 20000 --oov drop --blank keep`
    Opennlp,
    /// SyntaxNet's lexicon builder
    ///
    /// `--normalize digits --lower ascii --spaced-words unk`
    Syntaxnet,
}

/// Which tokens of a chat a model is trained on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Loss {
    /// The assistant's answers, each with its end marker
    #[default]
    Assistant,
    /// Only the last answer
    Last,
    /// Every token
    All,
}
