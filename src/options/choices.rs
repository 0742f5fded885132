//! The options that are one of a few names.

use std::path::PathBuf;

use clap::ValueEnum;
use serde::{Deserialize, Serialize};

/// What a row is in plain text.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Rows {
    /// A line, ended by LF or CR LF, or by CR in a file without LF
    #[default]
    Line,
    /// A run of lines between blank lines
    Paragraph,
    /// A whole file
    File,
}

/// What becomes of a row that holds only white space.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Blank {
    /// Count it as skipped
    #[default]
    Skip,
    /// Store it
    Keep,
}

/// What becomes of a record that cannot be read.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum OnError {
    /// Stop, and leave the output as it was
    #[default]
    Fail,
    /// Leave it out, and list it in tables/rejected.parquet
    Skip,
}

/// How a row is split into words.
#[derive(Clone, Debug, Default, PartialEq, Eq, ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Tokenizer {
    /// At ASCII white space
    #[default]
    Whitespace,
    /// At U+0020 alone
    Space,
    /// At Unicode white space
    Unicode,
    /// As Python 2 and Paddle's word2vec do: there, and at U+001C to U+001F and U+180E
    Python2,
    /// At Unicode white space and word boundaries; punctuation stays, as words of its own
    Words,
    /// Into code points, white space included
    Chars,
    /// By the tokenizer.json at this path or in this folder, which also gives the vocabulary
    // A manifest holds no path: the dataset has the file.
    #[value(skip)]
    #[serde(untagged, with = "super::parse::stored_file")]
    File(PathBuf),
}

/// What the files of a corpus hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Format {
    /// Plain text
    Text,
    /// JSON Lines, or a JSON array of objects
    #[value(alias = "json")]
    Jsonl,
    /// A header, then records with commas, semicolons, tabs or bars between their fields
    Csv,
    /// The same, mostly with tabs
    Tsv,
    /// Parquet, or Arrow IPC
    #[value(alias = "arrow")]
    Parquet,
}

/// What the column `label` holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum LabelType {
    /// The id of a class. Each spelling is a class of its own
    Class,
    /// A number, as a float of 32 bits
    Number,
}

/// How CSV or TSV quotes a field.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Quotes {
    /// A quote inside quotes is doubled, as in RFC 4180
    Double,
    /// It follows a backslash, as Spark writes it
    Backslash,
    /// A quote is a character like any other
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

/// A change to the text before it is split.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Normalizer {
    /// Lower case, by Unicode's rules
    Lower,
    /// A-Z become a-z
    AsciiLower,
    /// Unicode's canonical composition
    Nfc,
    /// Unicode's compatibility composition
    Nfkc,
    /// 0-9 become 9
    Digits,
    /// Only a-z and spaces stay; a line end inside a row becomes a space
    Letters,
    /// No change, in place of those of a preset or a --vocab dataset
    None,
}

/// What becomes of a word outside the vocabulary.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Oov {
    /// It gets the id of the unknown word
    #[default]
    Unk,
    /// It is left out of its row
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
    /// The commonest words get the shortest paths
    #[value(alias = "true")]
    Huffman,
    /// The tree that Paddle builds, in which the commonest words get the longest paths
    Paddle,
}

/// Which letters are made small in a treebank's column `lower`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Lower {
    /// All, by Unicode's rules
    #[default]
    Unicode,
    /// A-Z alone
    Ascii,
}

/// What becomes of a treebank's words that hold a space.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum SpacedWords {
    /// They are words like any other
    #[default]
    Keep,
    /// They are left out of a counted vocabulary, and so are unknown
    Unk,
}

/// The layout of a file of word vectors.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
#[non_exhaustive]
pub enum EmbeddingsFormat {
    /// A word and its numbers on each line
    Glove,
    /// The same behind a line with the numbers of rows and columns, as word2vec and fastText write it
    Text,
    /// word2vec's binary format
    Binary,
}

/// How a lattice's key becomes its `id`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Keys {
    /// 0, 1, 2, ... in the order of first sight
    #[default]
    String,
    /// The key is the id, in decimal digits
    Numeric,
    /// CNTK's 64-bit hash of the key
    Hash,
}

/// How the end of a lattice is found.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Sizes {
    /// From the record's own layout, which is checked
    #[default]
    Exact,
    /// As in CNTK, at the offset on the TOC's next line. For records of any content, if the TOC
    /// lists them all in order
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
    /// Paddle's Penn Treebank reader: `--min-count 51 --count-splits train,valid --count-markers
    /// --special pad= --blank keep`
    Imikolov,
    /// Paddle's word2vec preprocessing: `--cr-ends-line --normalize letters --min-count 6 --oov drop
    /// --tree --blank keep`, and no specials
    PaddleWord2vec,
    /// OpenNLP's reader of label directories: `--lossy --normalize lower --tokenizer space
    /// --max-words 20000 --oov drop --blank keep`
    Opennlp,
    /// SyntaxNet's lexicon builder: `--normalize digits --lower ascii --spaced-words unk`
    Syntaxnet,
}
