//! The options of a build, defined once for the library, the command line and the manifest.

mod check;
mod choices;
mod config;
mod groups;
mod guesses;
mod keywords;
mod parse;
mod presets;
mod resolve;
mod split_names;

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use shardc_reader::Role;
use shardc_reader::view::Spec;

use parse::Switch;

pub(crate) use check::{check_new_column, split_name_error};
pub use choices::{
    Blank, Codec, EmbeddingsFormat, Format, Keys, LabelType, Loss, Lower, Normalizer, OnError, Oov,
    Preset, Quotes, Rows, Sizes, SpacedWords, Tokenizer, Tree,
};
pub(crate) use config::{ChatConfig, Config, InputConfig, TextConfig, VocabConfig, VocabImport};
pub(crate) use groups::{KindOptions, OptionGroup};
pub(crate) use guesses::{Guess, guess};
pub use keywords::{Keyword, KeywordError, from_keywords};
pub use parse::parse_size;
pub(crate) use resolve::{Inherited, Prunable, SPECIALS};
pub(crate) use split_names::{
    TRAIN, split_order, split_word, split_words, stored_split_name, training_splits,
};

/// The options of a build. Each method sets the option of `shardc compile` with the same name.
///
/// An option that is not set comes from the preset, then from the dataset that supplies the
/// vocabulary, then from the defaults.
// A field's doc comment is its `--help`. The serialised fields are those that shape the output:
// they go into the manifest and the fingerprint.
#[derive(Clone, Debug, Default, clap::Args, Serialize, Deserialize)]
#[command(about = None, long_about = None)]
#[serde(default)]
#[must_use]
pub struct Options {
    /// The inputs that were given without a split.
    #[arg(skip)]
    #[serde(skip)]
    pub(crate) inputs: Vec<PathBuf>,
    /// The model and the commit that a tokenizer was fetched from, as in `hf://ORG/NAME@COMMIT`.
    #[arg(skip)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) tokenizer_source: Option<String>,

    /// Read PATH into the split NAME
    ///
    /// PATH is also removed from any other input that contains it. Can be repeated.
    #[arg(long = "split", value_name = "NAME=PATH", value_parser = parse::named_path("valid=valid.txt"), help_heading = "Input options")]
    #[serde(skip)]
    pub(crate) splits: Vec<(String, PathBuf)>,

    /// Move a share of train to the split NAME
    ///
    /// Each record is assigned by a hash of its content, so duplicates stay together. Can be
    /// repeated.
    #[arg(long, value_name = "NAME=0.1", value_parser = parse::holdout, help_heading = "Input options")]
    pub(crate) holdout: Vec<(String, f64)>,

    /// With --holdout, move the same share of every class
    ///
    /// Duplicates still stay together, but a row may change its split when other rows are added.
    #[arg(long, switch(), help_heading = "Input options")]
    pub(crate) stratify: Option<bool>,

    /// In folders and archives, read only the files that match GLOB
    ///
    /// Can be repeated.
    #[arg(long, value_name = "GLOB", help_heading = "Input options")]
    pub(crate) include: Vec<String>,

    /// The encoding of files without a byte-order mark, such as windows-1252 [default: utf-8]
    #[arg(long, value_name = "NAME", help_heading = "Input options")]
    pub(crate) encoding: Option<String>,

    /// Replace invalid bytes with U+FFFD instead of failing
    #[arg(long, switch(), help_heading = "Input options")]
    pub(crate) lossy: Option<bool>,

    /// Treat every CR as a line end, as Python does [default: only in a file that has no LF]
    #[arg(long, switch(), help_heading = "Input options")]
    pub(crate) cr_ends_line: Option<bool>,

    /// Read only these classes, with ids in this order
    ///
    /// By default, all classes are read and sorted. With a --vocab dataset, its classes keep their
    /// ids, and new classes come last.
    #[arg(
        long,
        value_name = "A,B",
        value_delimiter = ',',
        allow_hyphen_values = true,
        help_heading = "Input options"
    )]
    pub(crate) labels: Option<Vec<String>>,

    /// The columns to read, as NAME or NEW=NAME
    ///
    /// By default, all columns are read.
    #[arg(long, value_name = "A,B", value_delimiter = ',', help_heading = "Input options")]
    pub(crate) columns: Option<Vec<String>>,

    /// How plain text is divided into rows [default: line]
    #[arg(long, help_heading = "Input options")]
    pub(crate) rows: Option<Rows>,

    /// What to do with rows that contain only whitespace [default: skip]
    #[arg(long, help_heading = "Input options")]
    pub(crate) blank: Option<Blank>,

    /// What to do with a record that cannot be read [default: fail]
    #[arg(long, help_heading = "Input options")]
    pub(crate) on_error: Option<OnError>,

    /// The field with the text [default: text]
    ///
    /// A.B is the field B inside A. In CSV and TSV, a number selects a column, counted from 1.
    /// With A,B, a tokenizer.json encodes the two fields as a pair, and any other tokenizer reads them
    /// as one text.
    #[arg(long, value_name = "NAME", help_heading = "Record options")]
    pub(crate) field: Option<String>,

    /// A field with a second text, such as a translation, which becomes the column target
    #[arg(long, value_name = "NAME", help_heading = "Record options")]
    pub(crate) target_field: Option<String>,

    /// The field with the label [default: label]
    ///
    /// If the records have no field called label, the default is the name of their folder. A list
    /// gives a record several classes or, if --field is a list of words, a tag for each word.
    #[arg(long, value_name = "NAME", help_heading = "Record options")]
    pub(crate) label_field: Option<String>,

    /// Whether labels are classes or numbers
    ///
    /// By default they are classes, unless all are numbers and at least one has a fraction.
    #[arg(long, value_name = "TYPE", help_heading = "Record options")]
    pub(crate) label_type: Option<LabelType>,

    /// Split each label into several classes at TEXT, such as |
    #[arg(long, value_name = "TEXT", help_heading = "Record options")]
    pub(crate) label_separator: Option<String>,

    /// Also store these fields, as NAME or NEW=NAME
    ///
    /// Parquet engines can read them. Training batches include only a number that every record has.
    #[arg(long, value_name = "A,B", value_delimiter = ',', help_heading = "Record options")]
    pub(crate) keep: Option<Vec<String>>,

    /// The format of every input file [default: detected from its name or content]
    #[arg(long, help_heading = "Record options")]
    pub(crate) format: Option<Format>,

    /// How CSV or TSV escapes a quote [default: detected from the first records]
    #[arg(long, help_heading = "Record options")]
    pub(crate) quotes: Option<Quotes>,

    /// Whether CSV or TSV starts with a header, when fields are selected by number
    ///
    /// By default the first line is a record, and it is an error if that line looks like a header.
    #[arg(long, switch(), help_heading = "Record options")]
    pub(crate) header: Option<bool>,

    /// The key of the array of records, if a JSON file is one object
    ///
    /// A.B is the key B inside A.
    #[arg(long, value_name = "KEY", help_heading = "Record options")]
    pub(crate) records: Option<String>,

    /// A Jinja file with the chat template [default: that of the --tokenizer]
    #[arg(long, value_name = "FILE", help_heading = "Chat options")]
    #[serde(skip)]
    pub(crate) template: Option<PathBuf>,

    /// Which tokens are trained on [default: assistant]
    #[arg(long, help_heading = "Chat options")]
    pub(crate) loss: Option<Loss>,

    /// The day that a template writes as today's, such as 2026-01-31
    #[arg(long, value_name = "DAY", help_heading = "Chat options")]
    pub(crate) date: Option<String>,

    /// Add the column NAME from PATH, matched by key
    ///
    /// PATH is an scp, ark, TOC or MLF of alignments, matrices, vectors or lattices, or a glob of such
    /// files. Can be repeated, also with the same NAME.
    #[arg(long, value_name = "NAME=PATH", value_parser = parse::named_path("ali=exp/ali.1.gz"), help_heading = "Archive options")]
    #[serde(skip)]
    pub(crate) join: Vec<(String, PathBuf)>,

    /// How a key becomes an id [default: string]
    #[arg(long, help_heading = "Lattice options")]
    pub(crate) keys: Option<Keys>,

    /// How to find the end of a record [default: exact]
    #[arg(long, help_heading = "Lattice options")]
    pub(crate) sizes: Option<Sizes>,

    /// The maximum size of a chunk of consecutive records [default: 64MiB]
    #[arg(long, value_name = "BYTES", value_parser = parse::parse_size, help_heading = "Lattice options")]
    pub(crate) chunk_size: Option<u64>,

    /// Refuse records of this size or larger [default: 50MB]
    #[arg(long, value_name = "BYTES", value_parser = parse::parse_size, help_heading = "Lattice options")]
    pub(crate) max_record: Option<u64>,

    /// Look for the archives in this folder first
    ///
    /// Use it when an index has the paths of another machine. By default, an archive is looked for
    /// next to its index, then in the working folder.
    #[arg(long, value_name = "DIR", help_heading = "Archive options")]
    #[serde(skip)]
    pub(crate) root: Option<PathBuf>,

    /// Check that the ark has each key of the scp at its offset [default: true]
    ///
    /// Turn this off if the keys were renamed.
    #[arg(long, switch(), help_heading = "Archive options")]
    #[serde(skip)]
    pub(crate) check_keys: Option<bool>,

    /// Store only an index, not the records
    ///
    /// Reading the dataset then needs the original archives.
    #[arg(long, switch(), help_heading = "Lattice options")]
    pub(crate) index_only: Option<bool>,

    /// A tokenizer.json, or a rule that splits words
    ///
    /// A tokenizer.json, or a folder with one, also provides the vocabulary. The default rule is
    /// whitespace.
    #[arg(long, value_name = "RULE|FILE", value_parser = parse::RuleOrFile, help_heading = "Tokenization options")]
    pub(crate) tokenizer: Option<Tokenizer>,

    /// Encode text such as <|im_end|> as that special token of the --tokenizer
    ///
    /// By default it is ordinary text, and it is an error if most records contain such text.
    #[arg(long, switch(), help_heading = "Tokenization options")]
    pub(crate) parse_specials: Option<bool>,

    /// Normalize the text first, such as with lower
    ///
    /// The steps are applied in the order given.
    #[arg(long, value_name = "A,B", value_delimiter = ',', help_heading = "Tokenization options")]
    pub(crate) normalize: Option<Vec<Normalizer>>,

    /// Which letters are lowercased in the column lower [default: unicode]
    ///
    /// To lowercase the column ids, use --normalize.
    #[arg(long, help_heading = "Tokenization options")]
    pub(crate) lower: Option<Lower>,

    /// What to do with words that contain a space [default: keep]
    #[arg(long, help_heading = "Tokenization options")]
    pub(crate) spaced_words: Option<SpacedWords>,

    /// Keep words seen at least N times [default: 1]
    #[arg(long, value_name = "N", help_heading = "Vocabulary options")]
    pub(crate) min_count: Option<u64>,

    /// Keep only the N most frequent words
    ///
    /// With --embeddings, keep the first N. Special tokens do not count toward N.
    #[arg(long, value_name = "N", help_heading = "Vocabulary options")]
    pub(crate) max_words: Option<u64>,

    /// The splits in which words are counted
    ///
    /// The default is train or, without it, the splits that are not named for evaluation.
    #[arg(long, value_name = "A,B", value_delimiter = ',', help_heading = "Vocabulary options")]
    pub(crate) count_splits: Option<Vec<String>>,

    /// What to do with words that are not in the vocabulary [default: unk]
    #[arg(long, help_heading = "Vocabulary options")]
    pub(crate) oov: Option<Oov>,

    #[arg(
        long = "special",
        value_name = "ROLE=TERM",
        value_parser = parse::special,
        help_heading = "Vocabulary options",
        help = "Rename a special token, or remove it with an empty TERM. Can be repeated \
                [default: unk=<unk> start=<s> end=<e> pad=<pad>]"
    )]
    #[serde(serialize_with = "parse::as_map", skip_deserializing)]
    pub(crate) specials: Vec<(Role, String)>,

    /// Count the start and end tokens once per row, and rank them among the words
    #[arg(long, switch(), help_heading = "Vocabulary options")]
    pub(crate) count_markers: Option<bool>,

    /// Reuse the ids of a dataset or a word list
    ///
    /// PATH may also be a Paddle dictionary, a SyntaxNet map or a folder of maps. A dataset also
    /// provides its other tables, its tokenizer and its normalization.
    #[arg(long, value_name = "PATH", help_heading = "Vocabulary options")]
    #[serde(skip)]
    pub(crate) vocab: Option<PathBuf>,

    /// Take the vocabulary and word vectors from a GloVe, word2vec or fastText .vec file
    ///
    /// The file may be compressed, or given as ARCHIVE::MEMBER.
    #[arg(long, value_name = "FILE", help_heading = "Vocabulary options")]
    #[serde(skip)]
    pub(crate) embeddings: Option<PathBuf>,

    /// The format of the --embeddings file [default: detected from its content]
    #[arg(long, value_name = "FORMAT", help_heading = "Vocabulary options")]
    #[serde(skip)]
    pub(crate) embeddings_format: Option<EmbeddingsFormat>,

    /// Store a path and a code for each word, for hierarchical softmax
    ///
    /// Without KIND, the tree is huffman. A tree that comes with the --vocab is kept.
    #[arg(
        long,
        value_name = "KIND",
        num_args = 0..=1,
        require_equals = true,
        default_missing_value = "huffman",
        help_heading = "Vocabulary options"
    )]
    pub(crate) tree: Option<Tree>,

    /// Store the examples of a view instead of the rows, such as ngram:n=5
    ///
    /// `shardc export --help` lists the views.
    #[arg(long, help_heading = "Build options")]
    #[serde(skip)]
    pub(crate) view: Option<Spec>,

    /// Apply the options that reproduce another tool
    ///
    /// Options that you give override those of the preset.
    #[arg(long, help_heading = "Build options")]
    #[serde(skip)]
    pub(crate) preset: Option<Preset>,

    /// The amount of input per shard, such as 64MiB or 1GB [default: 256MiB]
    #[arg(long, value_name = "BYTES", value_parser = parse::parse_size, help_heading = "Build options")]
    pub(crate) shard_size: Option<u64>,

    /// The memory for counting words; beyond it, counts go to disk
    ///
    /// The default is half the memory of the machine or container. The output does not depend on
    /// it.
    #[arg(long, value_name = "BYTES", value_parser = parse::parse_size, help_heading = "Build options")]
    #[serde(skip)]
    pub(crate) memory: Option<u64>,

    /// The number of threads; the output does not depend on it [default: all cores]
    #[arg(long, value_name = "N", help_heading = "Build options")]
    #[serde(skip)]
    pub(crate) threads: Option<usize>,

    /// Build even if the output is up to date
    #[arg(long, help_heading = "Build options")]
    #[serde(skip)]
    pub(crate) force: bool,
}

macro_rules! setters {
    ($($(#[$doc:meta])* $name:ident: $ty:ty,)*) => {$(
        $(#[$doc])*
        pub fn $name(mut self, $name: $ty) -> Self {
            self.$name = Some($name.into());
            self
        }
    )*};
}

impl Options {
    /// Creates options with nothing set.
    pub fn new() -> Self {
        Self::default()
    }

    setters! {
        /// The encoding of files without a byte-order mark, by its WHATWG label. Default: UTF-8.
        encoding: impl Into<String>,
        /// Replaces invalid bytes with U+FFFD instead of failing.
        lossy: bool,
        /// Treats every CR as a line end, as Python does. Default: only in a file that has no LF.
        cr_ends_line: bool,
        /// How plain text is divided into rows. Default: by line, or by file for
        /// [`Kind::Labels`](crate::Kind::Labels).
        rows: Rows,
        /// What to do with rows that contain only whitespace.
        blank: Blank,
        /// What to do with a record that cannot be read.
        on_error: OnError,
        /// The field of a record that holds the text, or several as `A,B`. Default: `text`.
        field: impl Into<String>,
        /// The field of a record that holds a second text, which becomes the column `target`.
        target_field: impl Into<String>,
        /// A Jinja file with the chat template. Default: the template in the tokenizer's folder.
        template: impl Into<PathBuf>,
        /// Which tokens of a chat are trained on. Default: the assistant's answers.
        loss: Loss,
        /// The day that a chat template writes as today's, such as `2026-01-31`.
        date: impl Into<String>,
        /// The field of a record that holds the label. Default: `label` or, if the records have no
        /// such field, the name of their folder.
        label_field: impl Into<String>,
        /// Whether labels are classes or numbers. Default: classes, unless all are numbers and at
        /// least one has a fraction.
        label_type: LabelType,
        /// Splits each label into several classes at this text, such as `|`.
        label_separator: impl Into<String>,
        /// Makes [`holdout`](Self::holdout) move the same share of every class.
        stratify: bool,
        /// The format of every input file. Default: detected from its name or content.
        format: Format,
        /// How CSV or TSV escapes a quote. Default: detected from the first records.
        quotes: Quotes,
        /// Whether CSV or TSV starts with a header, when fields are selected by number. By default
        /// the first line is a record, and it is an error if that line looks like a header.
        header: bool,
        /// The key of the array that holds the records, if a JSON file is one object.
        records: impl Into<String>,
        /// How a lattice's key becomes its id.
        keys: Keys,
        /// How to find the end of a lattice.
        sizes: Sizes,
        /// The maximum size in bytes of a chunk of consecutive lattices. Default: 64 MiB.
        chunk_size: u64,
        /// Refuses lattices of this many bytes or more. Default: 50,000,000.
        max_record: u64,
        /// Looks for the archives of lattices and features in this folder first.
        root: impl Into<PathBuf>,
        /// Checks that the ark has each key of the scp at its offset. Default: true.
        check_keys: bool,
        /// Stores only an index of the lattices. Reading the dataset then needs the original
        /// archives.
        index_only: bool,
        /// A rule that splits text into words, or a tokenizer.json, which also provides the
        /// vocabulary.
        tokenizer: Tokenizer,
        /// Encodes text such as `<|im_end|>` as that special token of the tokenizer.json. By
        /// default it is ordinary text, and it is an error if most records contain such text.
        parse_specials: bool,
        /// The normalization steps to apply before tokenizing, in order. Default: none.
        normalize: impl Into<Vec<Normalizer>>,
        /// Which letters are lowercased in a treebank's column `lower`.
        lower: Lower,
        /// What to do with a treebank's words that contain a space.
        spaced_words: SpacedWords,
        /// Keeps words seen at least this often. Default: 1.
        min_count: u64,
        /// Keeps only this many of the most frequent words, or of the first embeddings. Special
        /// tokens do not count toward the limit.
        max_words: u64,
        /// What to do with words that are not in the vocabulary.
        oov: Oov,
        /// Counts the start and end tokens once per row, and ranks them among the words.
        count_markers: bool,
        /// Reuses the ids of the dataset, word list, Paddle dictionary, SyntaxNet map or folder of
        /// maps at this path. A dataset also provides its other tables, its tokenizer and its
        /// normalization.
        vocab: impl Into<PathBuf>,
        /// Takes the words of this GloVe, word2vec or fastText `.vec` file as the vocabulary, and
        /// stores their vectors.
        embeddings: impl Into<PathBuf>,
        /// The format of the embeddings file. Default: detected from its content.
        embeddings_format: EmbeddingsFormat,
        /// Stores a path and a code for each word, for hierarchical softmax. A tree that comes with
        /// the imported vocabulary is kept.
        tree: Tree,
        /// Stores the examples of this view instead of the rows, like an [`Export`](crate::Export).
        view: impl Into<Spec>,
        /// Applies the options that reproduce another tool. Other options override them.
        preset: Preset,
        /// How many bytes of input go into one shard. Default: 256 MiB.
        shard_size: u64,
        /// The memory in bytes for counting words; beyond it, counts go to disk. Default: half the
        /// memory of the machine or container.
        memory: u64,
        /// How many threads to use. Default: all cores.
        threads: usize,
    }

    /// Reads `input` into the split `name`, and removes it from any other input that contains it.
    pub fn split(mut self, name: impl Into<String>, input: impl Into<PathBuf>) -> Self {
        self.splits.push((name.into(), input.into()));
        self
    }

    /// For speech, adds the column `name` from the file or glob `input`, matched by key.
    pub fn join(mut self, name: impl Into<String>, input: impl Into<PathBuf>) -> Self {
        self.join.push((name.into(), input.into()));
        self
    }

    /// Moves this share of `train` to the split `name`, by a hash of each record's text.
    pub fn holdout(mut self, name: impl Into<String>, share: f64) -> Self {
        self.holdout.push((name.into(), share));
        self
    }

    /// Stores these fields of each record beside its ids, each as `NAME` or `NEW=NAME`.
    pub fn keep(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.keep = Some(names.into_iter().map(Into::into).collect());
        self
    }

    /// In folders and archives, reads only the files that match this glob or another one added with
    /// this method.
    pub fn include(mut self, glob: impl Into<String>) -> Self {
        self.include.push(glob.into());
        self
    }

    /// The splits in which words are counted. Default: `train` or, without it, the splits that are
    /// not named for evaluation.
    pub fn count_splits(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.count_splits = Some(names.into_iter().map(Into::into).collect());
        self
    }

    /// Reads only these classes, with ids in this order. Default: all classes, sorted.
    pub fn labels(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.labels = Some(names.into_iter().map(Into::into).collect());
        self
    }

    /// For a table, reads only these columns, each as `NAME` or `NEW=NAME`. For RecordIO, names the
    /// fields of a sample. For a file of words and tags, names its columns.
    pub fn columns(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.columns = Some(names.into_iter().map(Into::into).collect());
        self
    }

    /// Renames the special token that has this role. An empty term removes it.
    pub fn special(mut self, role: Role, term: impl Into<String>) -> Self {
        self.specials.push((role, term.into()));
        self
    }

    /// Builds even if the output is up to date.
    pub fn force(mut self, force: bool) -> Self {
        self.force = force;
        self
    }
}
