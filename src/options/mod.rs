//! The options of a build, defined once for the library, the command line and the manifest.

mod check;
mod choices;
mod config;
mod groups;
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

pub(crate) use check::split_name_error;
pub use choices::{
    Blank, Codec, EmbeddingsFormat, Format, Keys, LabelType, Lower, Normalizer, OnError, Oov,
    Preset, Quotes, Rows, Sizes, SpacedWords, Tokenizer, Tree,
};
pub(crate) use config::{Config, InputConfig, TextConfig, VocabConfig, VocabImport};
pub(crate) use groups::{KindOptions, OptionGroup};
pub use keywords::{Keyword, KeywordError, from_keywords};
pub(crate) use parse::parse_size;
pub(crate) use resolve::{Inherited, Prunable, SPECIALS};
pub(crate) use split_names::{
    TRAIN, split_order, split_word, split_words, stored_split_name, training_splits,
};

/// How to compile. Each method is the flag of `shardc compile` with the same name.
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

    /// Read all of PATH into the split NAME, and leave it out of any other input that holds it. Repeats
    #[arg(long = "split", value_name = "NAME=PATH", value_parser = parse::split(), help_heading = "Input")]
    #[serde(skip)]
    pub(crate) splits: Vec<(String, PathBuf)>,

    /// Move this share of train to the split NAME, by a hash of each record's text or ids. Repeats
    #[arg(long, value_name = "NAME=0.1", value_parser = parse::holdout, help_heading = "Input")]
    pub(crate) holdout: Vec<(String, f64)>,

    /// Of a folder or archive, read only files whose name or path matches. Repeats
    #[arg(long, value_name = "GLOB", help_heading = "Input")]
    pub(crate) include: Vec<String>,

    /// The encoding of files without a byte-order mark, such as windows-1252 [default: utf-8]
    #[arg(long, value_name = "NAME", help_heading = "Input")]
    pub(crate) encoding: Option<String>,

    /// Replace bytes that are not text with U+FFFD, and count them
    #[arg(long, switch(), help_heading = "Input")]
    pub(crate) lossy: Option<bool>,

    /// End a line at every CR, as Python does [default: only in a file that has no LF]
    #[arg(long, switch(), help_heading = "Input")]
    pub(crate) cr_ends_line: Option<bool>,

    /// The classes to read, in the order of their ids [default: all that are found, sorted]
    #[arg(
        long,
        value_name = "A,B",
        value_delimiter = ',',
        allow_hyphen_values = true,
        help_heading = "Input"
    )]
    pub(crate) labels: Option<Vec<String>>,

    /// For RecordIO, names for a sample's fields [default: c0,c1,...; ids for a list of integers].
    /// For a table, the columns to take, each as NAME or NEW=NAME [default: all]
    #[arg(long, value_name = "A,B", value_delimiter = ',', help_heading = "Input")]
    pub(crate) columns: Option<Vec<String>>,

    /// What a row is in plain text [default: line; for labels, file]
    #[arg(long, help_heading = "Input")]
    pub(crate) rows: Option<Rows>,

    /// What becomes of rows that hold only white space [default: skip]
    #[arg(long, help_heading = "Input")]
    pub(crate) blank: Option<Blank>,

    /// What becomes of a record that cannot be read [default: fail]
    #[arg(long, help_heading = "Input")]
    pub(crate) on_error: Option<OnError>,

    /// The field that holds the text. A.B is the field B inside A; in CSV or TSV, a number counts
    /// columns from 1 [default: text]
    #[arg(long, value_name = "NAME", help_heading = "Records")]
    pub(crate) field: Option<String>,

    /// The field that holds the class [default: label; or the file's folder, if records lack that]
    #[arg(long, value_name = "NAME", help_heading = "Records")]
    pub(crate) label_field: Option<String>,

    /// Whether labels are classes or numbers [default: number if all are numbers and some are not whole]
    #[arg(long, value_name = "TYPE", help_heading = "Records")]
    pub(crate) label_type: Option<LabelType>,

    /// Fields to store beside the ids, each as NAME or NEW=NAME. They are for Parquet engines, and are
    /// in no batch
    #[arg(long, value_name = "A,B", value_delimiter = ',', help_heading = "Records")]
    pub(crate) keep: Option<Vec<String>>,

    /// What every file holds [default: told by its name, or else its content]
    #[arg(long, help_heading = "Records")]
    pub(crate) format: Option<Format>,

    /// How CSV or TSV quotes a field [default: told by each file's first records]
    #[arg(long, help_heading = "Records")]
    pub(crate) quotes: Option<Quotes>,

    /// Whether the first line of CSV or TSV is a header, when fields are given by number [default: false,
    /// but a line that looks like a header is refused]
    #[arg(long, switch(), help_heading = "Records")]
    pub(crate) header: Option<bool>,

    /// The key of the array that holds the records, if a JSON file is one object. A.B is the key B
    /// inside A
    #[arg(long, value_name = "KEY", help_heading = "Records")]
    pub(crate) records: Option<String>,

    /// How a key becomes an id [default: string]
    #[arg(long, help_heading = "Lattices")]
    pub(crate) keys: Option<Keys>,

    /// How the end of a record is found [default: exact]
    #[arg(long, help_heading = "Lattices")]
    pub(crate) sizes: Option<Sizes>,

    /// The most bytes in a chunk of several records [default: 64MiB]
    #[arg(long, value_name = "BYTES", value_parser = parse::parse_size, help_heading = "Lattices")]
    pub(crate) chunk_size: Option<u64>,

    /// A record must be smaller than this [default: 50MB]
    #[arg(long, value_name = "BYTES", value_parser = parse::parse_size, help_heading = "Lattices")]
    pub(crate) max_record: Option<u64>,

    /// Look for archives in this folder first, also by the ends of their paths [default: beside the
    /// file that names them, then from the working folder]
    #[arg(long, value_name = "DIR", help_heading = "Lattices")]
    #[serde(skip)]
    pub(crate) root: Option<PathBuf>,

    /// Check that each key of an scp stands before its offset in the ark. Turn it off if the keys were
    /// renamed [default: true]
    #[arg(long, switch(), help_heading = "Lattices")]
    #[serde(skip)]
    pub(crate) check_keys: Option<bool>,

    /// Leave the records in their archives, which a reader then needs
    #[arg(long, switch(), help_heading = "Lattices")]
    pub(crate) index_only: Option<bool>,

    /// How rows are split: by a rule, or by a tokenizer.json, which also gives the vocabulary
    /// [default: whitespace]
    #[arg(long, value_name = "RULE|FILE", value_parser = parse::RuleOrFile, help_heading = "Words")]
    pub(crate) tokenizer: Option<Tokenizer>,

    /// Give text that spells a special token of the --tokenizer, such as <|im_end|>, that token's id
    /// [default: false, but an input in which most records spell one is refused]
    #[arg(long, switch(), help_heading = "Words")]
    pub(crate) parse_specials: Option<bool>,

    /// Changes to the text before it is split, in the order given
    #[arg(long, value_name = "A,B", value_delimiter = ',', help_heading = "Words")]
    pub(crate) normalize: Option<Vec<Normalizer>>,

    /// Which letters are made small in the column lower; for ids, see --normalize [default: unicode]
    #[arg(long, help_heading = "Words")]
    pub(crate) lower: Option<Lower>,

    /// What becomes of words that hold a space [default: keep]
    #[arg(long, help_heading = "Words")]
    pub(crate) spaced_words: Option<SpacedWords>,

    /// Keep words seen at least N times [default: 1]
    #[arg(long, value_name = "N", help_heading = "Vocabulary")]
    pub(crate) min_count: Option<u64>,

    /// Keep the N commonest words, or the first N of --embeddings. Specials are extra
    #[arg(long, value_name = "N", help_heading = "Vocabulary")]
    pub(crate) max_words: Option<u64>,

    /// The splits in which words are counted [default: train, or else those that are not for evaluation]
    #[arg(long, value_name = "A,B", value_delimiter = ',', help_heading = "Vocabulary")]
    pub(crate) count_splits: Option<Vec<String>>,

    /// What becomes of words outside the vocabulary [default: unk]
    #[arg(long, help_heading = "Vocabulary")]
    pub(crate) oov: Option<Oov>,

    #[arg(
        long = "special",
        value_name = "ROLE=TERM",
        value_parser = parse::special,
        help_heading = "Vocabulary",
        help = "Spell a special, or leave it out with an empty TERM. Repeats \
                [default: unk=<unk> start=<s> end=<e> pad=<pad>]"
    )]
    #[serde(serialize_with = "parse::as_map", skip_deserializing)]
    pub(crate) specials: Vec<(Role, String)>,

    /// Count start and end once a row, and rank them among the words
    #[arg(long, switch(), help_heading = "Vocabulary")]
    pub(crate) count_markers: Option<bool>,

    /// Keep the ids of a word list, of a Paddle dictionary (with its _ptable and _pcode), of a
    /// SyntaxNet map or a folder of them, or of a dataset (with its other tables, and the options
    /// that made its words)
    #[arg(long, value_name = "PATH", help_heading = "Vocabulary")]
    #[serde(skip)]
    pub(crate) vocab: Option<PathBuf>,

    /// Take the words of a GloVe, word2vec or fastText .vec file as the vocabulary, and store their
    /// vectors. It may be compressed, or ARCHIVE::MEMBER
    #[arg(long, value_name = "FILE", help_heading = "Vocabulary")]
    #[serde(skip)]
    pub(crate) embeddings: Option<PathBuf>,

    /// The layout of the --embeddings [default: told by its content]
    #[arg(long, value_name = "FORMAT", help_heading = "Vocabulary")]
    #[serde(skip)]
    pub(crate) embeddings_format: Option<EmbeddingsFormat>,

    /// Give each entry that has a count a path and a code, unless the --vocab has a tree. KIND is
    /// huffman unless given
    #[arg(
        long,
        value_name = "KIND",
        num_args = 0..=1,
        require_equals = true,
        default_missing_value = "huffman",
        help_heading = "Vocabulary"
    )]
    pub(crate) tree: Option<Tree>,

    /// Store this view in place of the rows, such as ngram:n=5. `shardc export --help` lists them
    #[arg(long, help_heading = "Build")]
    #[serde(skip)]
    pub(crate) view: Option<Spec>,

    /// The options that reproduce another tool. Other flags override them
    #[arg(long, help_heading = "Build")]
    #[serde(skip)]
    pub(crate) preset: Option<Preset>,

    /// How much input goes into one shard, such as 64MiB or 1GB [default: 256MiB]
    #[arg(long, value_name = "BYTES", value_parser = parse::parse_size, help_heading = "Build")]
    pub(crate) shard_size: Option<u64>,

    /// Counts go to disk when the distinct words take more than this; the output is the same
    /// [default: half of the machine's or the container's memory]
    #[arg(long, value_name = "BYTES", value_parser = parse::parse_size, help_heading = "Build")]
    #[serde(skip)]
    pub(crate) memory: Option<u64>,

    /// How many threads to use; the output is the same for any number [default: all cores]
    #[arg(long, value_name = "N", help_heading = "Build")]
    #[serde(skip)]
    pub(crate) threads: Option<usize>,

    /// Build even if the output is up to date
    #[arg(long, help_heading = "Build")]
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
    /// No option set.
    pub fn new() -> Self {
        Self::default()
    }

    setters! {
        /// The encoding of files without a byte-order mark, by its WHATWG label. Default: UTF-8.
        encoding: impl Into<String>,
        /// Replaces bytes that are not text with U+FFFD, and counts them.
        lossy: bool,
        /// Ends a line at every CR, as Python does. Default: only in a file that has no LF.
        cr_ends_line: bool,
        /// What a row is in plain text. Default: a line, or for [`Kind::Labels`](crate::Kind::Labels) a file.
        rows: Rows,
        /// What becomes of rows that hold only white space.
        blank: Blank,
        /// What becomes of a record that cannot be read.
        on_error: OnError,
        /// The field of a record that holds the text. Default: `text`.
        field: impl Into<String>,
        /// The field of a record that holds the class. Default: `label`; or the file's folder, if records
        /// lack that.
        label_field: impl Into<String>,
        /// Whether labels are classes or numbers. Default: numbers if all are, and some are not whole.
        label_type: LabelType,
        /// What every file holds. Default: told by its name, or else its content.
        format: Format,
        /// How CSV or TSV quotes a field. Default: told by each file's first records.
        quotes: Quotes,
        /// Whether the first line of CSV or TSV is a header, when fields are given by number. Default:
        /// it is none, and one that looks like a header is refused.
        header: bool,
        /// The key of the array that holds the records, if a JSON file is one object.
        records: impl Into<String>,
        /// How a lattice's key becomes its id.
        keys: Keys,
        /// How the end of a lattice is found.
        sizes: Sizes,
        /// The most bytes in a chunk of several lattices. Default: 64 MiB.
        chunk_size: u64,
        /// A lattice must have fewer bytes than this. Default: 50,000,000.
        max_record: u64,
        /// The folder in which archives are looked for first.
        root: impl Into<PathBuf>,
        /// Checks that each key of an scp stands before its offset in the ark. Default: true.
        check_keys: bool,
        /// Leaves lattices in their archives, which a reader then needs.
        index_only: bool,
        /// How rows are split: by a rule, or by a tokenizer.json, which also gives the vocabulary.
        tokenizer: Tokenizer,
        /// Gives text that spells a special token of the tokenizer.json that token's id. Default: it stays
        /// text, but an input in which most records spell one is refused.
        parse_specials: bool,
        /// Changes to the text before it is split, in order. Default: none.
        normalize: impl Into<Vec<Normalizer>>,
        /// Which letters are made small in a treebank's column `lower`.
        lower: Lower,
        /// What becomes of a treebank's words that hold a space.
        spaced_words: SpacedWords,
        /// Keeps words seen at least this often. Default: 1.
        min_count: u64,
        /// Keeps this many of the commonest words, or of the first embeddings. Specials are extra.
        max_words: u64,
        /// What becomes of words outside the vocabulary.
        oov: Oov,
        /// Counts start and end once a row, and ranks them among the words.
        count_markers: bool,
        /// Keeps the ids of the word list, Paddle dictionary, SyntaxNet map, folder of such maps or
        /// dataset at this path. A dataset also supplies its other tables, and the options that made
        /// its words.
        vocab: impl Into<PathBuf>,
        /// Takes the words of this GloVe, word2vec or fastText `.vec` file as the vocabulary, and
        /// stores their vectors.
        embeddings: impl Into<PathBuf>,
        /// The layout of that file. Default: told by its content.
        embeddings_format: EmbeddingsFormat,
        /// Gives each entry that has a count a path and a code, unless the imported
        /// vocabulary has a tree.
        tree: Tree,
        /// Stores this view in place of the rows, as an [`Export`](crate::Export) of them would.
        view: impl Into<Spec>,
        /// The options that reproduce another tool. Other options override them.
        preset: Preset,
        /// How many bytes of input go into one shard. Default: 256 MiB.
        shard_size: u64,
        /// Counts go to disk when the distinct words take more bytes than this. Default: half of the
        /// machine's or the container's memory.
        memory: u64,
        /// How many threads to use. Default: all cores.
        threads: usize,
    }

    /// Reads all of `input` into the split `name`, and leaves it out of any other input that holds it.
    pub fn split(mut self, name: impl Into<String>, input: impl Into<PathBuf>) -> Self {
        self.splits.push((name.into(), input.into()));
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

    /// Adds a glob that files in folders and archives may match to be read. Default: all are read.
    pub fn include(mut self, glob: impl Into<String>) -> Self {
        self.include.push(glob.into());
        self
    }

    /// The splits in which words are counted. Default: `train`, or else those whose names do not say
    /// that they are for evaluation.
    pub fn count_splits(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.count_splits = Some(names.into_iter().map(Into::into).collect());
        self
    }

    /// The classes to read, in the order of their ids. Default: all that are found, sorted.
    pub fn labels(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.labels = Some(names.into_iter().map(Into::into).collect());
        self
    }

    /// Names the fields of a RecordIO sample; or takes these columns of a table, each as `NAME` or
    /// `NEW=NAME`.
    pub fn columns(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.columns = Some(names.into_iter().map(Into::into).collect());
        self
    }

    /// Spells a special. An empty term leaves it out.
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
