//! The commands and their arguments. Doc comments here are `--help`.

use std::path::{Path, PathBuf};

use clap::{Parser, Subcommand, ValueHint};
use shardc_reader::Dataset;
use shardc_reader::view::Spec;

use crate::options::{Codec, Kind, Options, parse_size};
use crate::vocab::VocabFormat;

const TEXT: &str = "\
Examples:
  shardc compile text corpus/ -o out --min-count 5
  shardc compile text 'crawl/*.jsonl.zst' --tokenizer tokenizer.json --holdout valid=0.01 -o web
  shardc compile text 'news/*.txt.gz' --split valid=dev.txt -o out --normalize lower
  shardc compile text corpus.tgz::data/test.txt -o test --vocab out
  shardc compile text ptb.train.txt --split valid=ptb.valid.txt -o ptb --preset imikolov";

const LABELS: &str = "\
An INPUT is a folder, or a tar or zip archive, with a folder of documents for each class. Above those
it may have split folders, such as train and test. Or it is JSON Lines, CSV, TSV or Parquet, with the
label in a field.

Examples:
  shardc compile labels reviews/ -o out --normalize lower --min-count 5
  shardc compile labels reviews.csv --field review --label-field stars --holdout test=0.2 -o out
  shardc compile labels aclImdb_v1.tar.gz -o imdb --labels pos,neg --preset opennlp \\
      --embeddings glove.6B.zip::glove.6B.50d.txt";

const CONLLU: &str = "\
The column head counts words from 0. It is -1 for the root, and -2 if missing.

Examples:
  shardc compile conllu train.conllu --split dev=dev.conllu -o ewt --min-count 2
  shardc compile conllu test.conllu -o test --vocab ewt
  shardc compile conllu train.conll -o out --preset syntaxnet";

const LATTICE: &str = "\
An INPUT is a CNTK TOC, a list of TOCs, a Kaldi scp or a Kaldi ark. Its content tells which.

Examples:
  shardc compile lattice lattices.list -o out --keys hash
  shardc compile lattice 'exp/decode/lat.*.gz' -o out
  shardc compile lattice feats.scp --root /mnt/old-disk --index-only -o out";

const RECORDIO: &str = "\
Pickles are read as data: nothing in them is run.

Examples:
  shardc compile recordio 'imikolov_train-*' --split valid='imikolov_test-*' --vocab ptb -o out
  shardc compile recordio imdb/ --columns ids,label --vocab words.txt -o out";

const TABLE: &str = "\
An INPUT may also be a dataset, such as a compressed export. It then lends its splits and tables.

Examples:
  shardc compile table filtered.parquet --vocab corpus -o out
  shardc compile table spark-output/ --columns ids=input_ids,label -o out
  shardc compile table tokens.parquet --columns ids=input_ids,labels --tokenizer bert/ -o out";

const VIEWS: &str = "\
A VIEW is NAME or NAME:KEY=VALUE,... Numbers and flags below are the defaults.
  rows                              the stored rows
  padded:max_len=L                  each row in its tokenizer's template, cut and padded to L: its
                                    columns, mask, length. pad.NAME=V pads the list NAME with V
  ngram:n=5                         n neighbours, with a marker at each end of a row: ids
  seq:max_len=L                     <s> row, and row <e>, of the rows that fit L: src, trg, mask
  packed:length=L,stride=L,tail=drop|pad
                                    windows on all rows end to end: ids and the lists along them,
                                    positions, segments, mask. It takes pad.NAME=V too
  skipgram:window=5,min_window=1,unique=false,negatives=0,subsample=0,paths=false
                                    word pairs: target, context [, negatives] [, path, code, mask]
  embedded:max_len=256              a labelled row as vectors: features, labels, their masks, label

Examples:
  shardc export ptb --view ngram:n=5 -o grams
  shardc head corpus --view skipgram:window=6,unique=true,paths=true";

/// Compiles raw corpora into Parquet shards that engines read as they are and a trainer maps into
/// memory.
#[derive(Debug, Parser)]
#[command(name = "shardc", version, max_term_width = 100)]
pub(super) struct Args {
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Debug, Subcommand)]
pub(super) enum Command {
    /// Compile inputs into a dataset
    #[command(subcommand, subcommand_value_name = "KIND", subcommand_help_heading = "Kinds")]
    Compile(Source),
    /// Store a view of every split as a dataset, with a row for each example
    #[command(after_help = VIEWS)]
    Export(Export),
    /// Show a dataset's splits, counts, columns, classes, commonest words and row lengths
    #[command(after_help = VIEWS)]
    Inspect {
        /// The dataset's folder
        #[arg(value_hint = ValueHint::DirPath)]
        dataset: PathBuf,
        /// Also show how many examples this view has, and what it cuts, leaves out and pads
        #[arg(long)]
        view: Option<Spec>,
        /// Print one JSON object
        #[arg(long)]
        json: bool,
    },
    /// Show the first rows of a split or of its view, with ids decoded to text
    #[command(after_help = VIEWS)]
    Head(Head),
    /// Check every checksum, and every mapped value against an ordinary Parquet reader
    Verify {
        /// The dataset's folder
        #[arg(value_hint = ValueHint::DirPath)]
        dataset: PathBuf,
        #[command(flatten)]
        archives: Archives,
    },
    /// Write the vocabulary as a word list or a Paddle dictionary, or all tables as SyntaxNet's maps
    Vocab {
        /// The dataset's folder
        #[arg(value_hint = ValueHint::DirPath)]
        dataset: PathBuf,
        /// Each lists the entries in the order of their ids
        #[arg(long, default_value = "text")]
        format: VocabFormat,
        /// The file or, for syntaxnet, the folder to write; - is standard output
        #[arg(short, long, value_name = "PATH")]
        output: PathBuf,
        /// Replace files that exist
        #[arg(long)]
        force: bool,
    },
    /// Print a completion script for a shell
    #[command(after_help = "Example:\n  source <(shardc completions bash)")]
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
}

#[derive(Debug, Subcommand)]
pub(super) enum Source {
    /// Plain text, JSON Lines, CSV, TSV or Parquet: each line, paragraph, file or record becomes ids
    #[command(after_help = TEXT, mut_args = options_of(Kind::Text))]
    Text(Box<Compile>),
    /// A folder for each class, or records with a class field: each document becomes ids and a label
    #[command(after_help = LABELS, mut_args = options_of(Kind::Labels))]
    Labels(Box<Compile>),
    /// CoNLL-U or CoNLL-X: each sentence becomes lists of words, tags and heads
    #[command(after_help = CONLLU, mut_args = options_of(Kind::Conllu))]
    Conllu(Box<Compile>),
    /// CNTK's TOCs, or Kaldi's scp and ark files: each record is stored, and found by its key
    #[command(after_help = LATTICE, mut_args = options_of(Kind::Lattice))]
    Lattice(Box<Compile>),
    /// Paddle's RecordIO, of pickles or of fluid's tensors: each sample becomes a row
    #[command(after_help = RECORDIO, mut_args = options_of(Kind::Recordio))]
    Recordio(Box<Compile>),
    /// Parquet or Arrow IPC: numbers, binaries and lists of numbers become mapped columns
    #[command(after_help = TABLE, mut_args = options_of(Kind::Table))]
    Table(Box<Compile>),
}

/// Hides the options that do not apply to `kind` from `--help`. The library rejects them, and says
/// why.
fn options_of(kind: Kind) -> impl Fn(clap::Arg) -> clap::Arg {
    move |arg| match (kind, arg.get_id().as_str()) {
        // For CoNLL-U, only the default value is allowed.
        (Kind::Conllu, "oov") => arg.hide(true),
        (Kind::Recordio | Kind::Table, "tokenizer") => arg
            .value_name("FILE")
            .hide_possible_values(true)
            .help("The tokenizer.json, or its folder, that the ids were made with"),
        (_, option) if !kind.has(option) => arg.hide(true),
        _ => arg,
    }
}

#[derive(Debug, clap::Args)]
pub(super) struct Compile {
    /// A file, folder, glob, tar or zip archive, ARCHIVE::MEMBER, or - for standard input. Files such as
    /// train.jsonl and test.jsonl go to the splits that they are named after, and any other corpus to
    /// train. Gzip, zstd, bzip2 and xz are found by content
    #[arg(value_name = "INPUT")]
    pub inputs: Vec<PathBuf>,
    /// The dataset's folder: absent, empty, or a dataset to replace
    #[arg(short, long, value_name = "OUT", value_hint = ValueHint::DirPath)]
    pub output: PathBuf,
    /// Show no progress and no summary
    #[arg(short, long)]
    pub quiet: bool,
    #[command(flatten)]
    pub options: Options,
}

#[derive(Debug, clap::Args)]
pub(super) struct Export {
    /// The dataset's folder
    #[arg(value_hint = ValueHint::DirPath)]
    pub dataset: PathBuf,
    /// Which examples to store
    #[arg(long)]
    pub view: Spec,
    /// The export's folder: absent, empty, or a dataset to replace
    #[arg(short, long, value_name = "OUT", value_hint = ValueHint::DirPath)]
    pub output: PathBuf,
    #[command(flatten)]
    pub draws: Draws,
    /// Write ordinary, compressed Parquet, for storage. `shardc compile table` maps it again
    #[arg(long, value_name = "CODEC")]
    pub compress: Option<Codec>,
    /// About how much goes into one shard [default: the dataset's --shard-size]
    #[arg(long, value_name = "BYTES", value_parser = parse_size)]
    pub shard_size: Option<u64>,
    /// How many threads to use; the output is the same for any number [default: all cores]
    #[arg(long, value_name = "N")]
    pub threads: Option<usize>,
    /// Write even if the output is up to date
    #[arg(long)]
    pub force: bool,
    /// Show no progress and no summary
    #[arg(short, long)]
    pub quiet: bool,
}

#[derive(Debug, clap::Args)]
pub(super) struct Head {
    /// The dataset's folder
    #[arg(value_hint = ValueHint::DirPath)]
    pub dataset: PathBuf,
    /// How many rows
    #[arg(short, default_value_t = 10)]
    pub n: usize,
    /// Which split [default: the first, which is train if it exists]
    #[arg(long, value_name = "NAME")]
    pub split: Option<String>,
    /// Show the rows that an export of this view would have
    #[arg(long)]
    pub view: Option<Spec>,
    #[command(flatten)]
    pub draws: Draws,
    #[command(flatten)]
    pub archives: Archives,
    /// Print one JSON object a row, with the stored columns or the view's
    #[arg(long)]
    pub json: bool,
}

#[derive(Debug, clap::Args)]
pub(super) struct Archives {
    /// The folder of the archives, if the dataset is --index-only and has moved away from them
    #[arg(long, value_name = "DIR", value_hint = ValueHint::DirPath)]
    root: Option<PathBuf>,
}

impl Archives {
    pub fn open(&self, dataset: &Path) -> shardc_reader::Result<Dataset> {
        match &self.root {
            Some(root) => Dataset::open_with_root(dataset, root),
            None => Dataset::open(dataset),
        }
    }
}

#[derive(Debug, clap::Args)]
pub(super) struct Draws {
    /// With the epoch, decides the view's random choices, as it does in a loader
    #[arg(long, value_name = "N", default_value_t = 0, requires = "view")]
    pub seed: u64,
    /// Each epoch has other random choices
    #[arg(long, value_name = "N", default_value_t = 0, requires = "view")]
    pub epoch: u64,
}
