//! The commands and their arguments. Doc comments here are `--help`.

use std::path::{Path, PathBuf};

use clap::error::ErrorKind;
use clap::{ArgGroup, ArgMatches, FromArgMatches, Parser, Subcommand, ValueHint};
use shardc_reader::Dataset;
use shardc_reader::view::Spec;

use crate::error::Result;
use crate::export::TokenFormat;
use crate::filter::Dedup;
use crate::options::{Codec, Options, parse_size};
use crate::sources::Kind;
use crate::vocab::VocabFormat;

const VIEWS: &str = "\
A VIEW is NAME or NAME:KEY=VALUE,... These are the views, with their keys and defaults:
  rows       The stored rows, unchanged
  padded     One row per example, truncated and padded, with a mask
             max_len=L, fixed=false, side=right or left, chars=N, pad.COLUMN=VALUE
  packed     Windows of L ids over all rows joined end to end
             length=L (required), stride=L, tail=drop or pad, pad.COLUMN=VALUE,
             whole=false, or true for chats: no row that fits a window is split
  seq        A row as input and shifted target, for a language model
             max_len=L, fixed=false
  ngram      Consecutive ids of a row
             n=5
  skipgram   Pairs of a word and a nearby word, for word2vec
             window=5, min_window=1, unique=false, negatives=0, subsample=0, paths=false
  cbow       A word and all nearby words, for word2vec
             the settings of skipgram
  embedded   A labelled row as word vectors
             max_len=256

Examples:
  shardc export corpus --view packed:length=512,tail=pad -o packed
  shardc head corpus --view padded:max_len=16 --tokens";

/// Compile text and other training data into Parquet shards that a trainer maps into memory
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
    Compile(CompileKind),
    /// Store a dataset without its duplicates, or without other rows
    ///
    /// The new dataset has the same columns. It is made by applying --rows, then --exclude, and then
    /// --dedup. Its tables/removed.parquet lists each row that went, with its reason and its match.
    #[command(after_help = "Example:\n  shardc filter web -o clean --dedup near --exclude evals")]
    Filter(Filter),
    /// Store the examples of a view as a new dataset, or the rows as another trainer's token files
    #[command(after_help = VIEWS)]
    Export(Export),
    /// Show a dataset's splits, counts, columns, classes, most frequent words and row lengths
    #[command(after_help = VIEWS)]
    Inspect {
        /// The dataset's folder or URL
        #[arg(value_hint = ValueHint::DirPath)]
        dataset: PathBuf,
        /// Also show this view's number of examples, truncated and dropped rows, and padding
        #[arg(long)]
        view: Option<Spec>,
        /// Print one JSON object
        #[arg(long)]
        json: bool,
    },
    /// Show rows or examples, with ids decoded to text
    ///
    /// In a chat, the text that a model is trained on is between ⟦ and ⟧.
    #[command(after_help = VIEWS)]
    Head(Head),
    /// Check a dataset for damage
    ///
    /// Checks every checksum and count, that every id is in its vocabulary, that a standard Parquet
    /// reader decodes the same values as shardc, and that the folders contain no extra files. The
    /// error names the first damaged file.
    Verify {
        /// The dataset's folder or URL
        #[arg(value_hint = ValueHint::DirPath)]
        dataset: PathBuf,
        #[command(flatten)]
        archives: Archives,
        #[command(flatten)]
        reporting: Reporting,
    },
    /// Save the vocabulary as a word list, a Paddle dictionary or SyntaxNet's maps
    Vocab {
        /// The dataset's folder or URL
        #[arg(value_hint = ValueHint::DirPath)]
        dataset: PathBuf,
        /// The file format. Each format lists the terms in the order of their ids
        #[arg(long, default_value = "text")]
        format: VocabFormat,
        /// The file to write, or - for standard output. For syntaxnet, a folder
        #[arg(short, long, value_name = "PATH")]
        output: PathBuf,
        /// Replace existing files
        #[arg(long)]
        force: bool,
        /// Print no notes
        #[arg(short, long)]
        quiet: bool,
    },
    /// Print a completion script for a shell
    #[command(after_help = "Example:\n  source <(shardc completions bash)")]
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
}

impl Command {
    /// Returns `-q` and `--json` of the commands that report an outcome.
    pub fn reporting(&self) -> Option<Reporting> {
        match self {
            Self::Compile(CompileKind(_, compile)) => Some(compile.reporting),
            Self::Filter(Filter { reporting, .. })
            | Self::Export(Export { reporting, .. })
            | Self::Verify { reporting, .. } => Some(*reporting),
            _ => None,
        }
    }
}

/// The subcommands of `compile`: one for each registered [`Kind`], all with the same arguments.
#[derive(Debug)]
pub(super) struct CompileKind(pub Kind, pub Box<Compile>);

impl Subcommand for CompileKind {
    fn augment_subcommands(compile: clap::Command) -> clap::Command {
        compile.subcommands(Kind::ALL.iter().map(|kind| super::help::compile_command(kind.spec())))
    }

    fn augment_subcommands_for_update(compile: clap::Command) -> clap::Command {
        Self::augment_subcommands(compile)
    }

    fn has_subcommand(name: &str) -> bool {
        name.parse::<Kind>().is_ok()
    }
}

impl FromArgMatches for CompileKind {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let subcommand =
            matches.subcommand().and_then(|(name, args)| Some((name.parse().ok()?, args)));
        let (kind, args) =
            subcommand.ok_or_else(|| clap::Error::new(ErrorKind::MissingSubcommand))?;
        Ok(Self(kind, Compile::from_arg_matches(args)?.into()))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|parsed| *self = parsed)
    }
}

#[derive(Debug, clap::Args)]
pub(super) struct Compile {
    /// A file, folder, glob, archive or URL; - is standard input
    ///
    /// Files named like train.jsonl and test.jsonl go to those splits, and other files go to train.
    /// Gzip, zstd, bzip2, xz, tar and zip are detected automatically. ARCHIVE::MEMBER selects part
    /// of an archive.
    #[arg(value_name = "INPUT")]
    pub inputs: Vec<PathBuf>,
    /// The folder to write the dataset to
    ///
    /// The folder must be new, empty, or a dataset to replace. It may be in a bucket, as in
    /// s3://BUCKET/PREFIX, where a dataset is never replaced.
    #[arg(short, long, value_name = "OUT", value_hint = ValueHint::DirPath)]
    pub output: PathBuf,
    #[command(flatten)]
    pub reporting: Reporting,
    #[command(flatten)]
    pub options: Options,
}

#[derive(Debug, clap::Args)]
pub(super) struct Filter {
    /// The dataset's folder or URL
    #[arg(value_hint = ValueHint::DirPath)]
    pub dataset: PathBuf,
    /// The folder to write the new dataset to. It must be new, empty, or a dataset to replace
    #[arg(short, long, value_name = "OUT", value_hint = ValueHint::DirPath)]
    pub output: PathBuf,
    /// Keep only the rows of train that are in the column row of this Parquet file or folder
    #[arg(long, value_name = "FILE")]
    pub rows: Option<PathBuf>,
    /// Remove the rows that share a run of ids with this dataset, which needs the same vocabulary
    #[arg(long, value_name = "DATASET", value_hint = ValueHint::DirPath)]
    pub exclude: Option<PathBuf>,
    /// The length of that run [default: 13]
    #[arg(long, value_name = "N")]
    pub overlap: Option<usize>,
    /// Remove each row that duplicates an earlier one. A row that is also in another split leaves train
    #[arg(long, value_name = "HOW")]
    pub dedup: Option<Dedup>,
    /// The least Jaccard similarity of near duplicates, from 0.3 to 1 [default: 0.8]
    #[arg(long, value_name = "SHARE")]
    pub similarity: Option<f64>,
    /// The most memory to use; the output does not depend on it [default: half of the machine's]
    #[arg(long, value_name = "BYTES", value_parser = parse_size)]
    pub memory: Option<u64>,
    /// The number of threads; the output does not depend on it [default: all cores]
    #[arg(long, value_name = "N")]
    pub threads: Option<usize>,
    /// Write even if the output is up to date
    #[arg(long)]
    pub force: bool,
    #[command(flatten)]
    pub reporting: Reporting,
}

#[derive(Debug, clap::Args)]
#[command(group(ArgGroup::new("what").args(["view", "format"]).required(true)))]
pub(super) struct Export {
    /// The dataset's folder or URL
    #[arg(value_hint = ValueHint::DirPath)]
    pub dataset: PathBuf,
    /// The view whose examples to store, such as padded:max_len=64
    #[arg(long)]
    pub view: Option<Spec>,
    /// Write each split's documents for another trainer, each with its end token
    #[arg(long, conflicts_with_all = ["compress", "shard_size", "seed", "epoch"])]
    pub format: Option<TokenFormat>,
    /// The folder to write the export to. It must be new, empty, or an earlier output to replace
    #[arg(short, long, value_name = "OUT", value_hint = ValueHint::DirPath)]
    pub output: PathBuf,
    #[command(flatten)]
    pub draws: Draws,
    /// Compress the shards, for storage. To train on them, first run `shardc compile table`
    #[arg(long, value_name = "CODEC")]
    pub compress: Option<Codec>,
    /// The approximate size of a shard [default: the dataset's --shard-size]
    #[arg(long, value_name = "BYTES", value_parser = parse_size)]
    pub shard_size: Option<u64>,
    /// The number of threads; the output does not depend on it [default: all cores]
    #[arg(long, value_name = "N")]
    pub threads: Option<usize>,
    /// Write even if the output is up to date
    #[arg(long)]
    pub force: bool,
    #[command(flatten)]
    pub reporting: Reporting,
}

#[derive(Debug, clap::Args)]
pub(super) struct Head {
    /// The dataset's folder or URL
    #[arg(value_hint = ValueHint::DirPath)]
    pub dataset: PathBuf,
    /// The number of rows to show [default: 10, or 1 with --row]
    #[arg(short)]
    pub n: Option<usize>,
    /// Start at this row, counted from 0. With --view, start at this example
    #[arg(long, value_name = "N")]
    pub row: Option<usize>,
    /// Show the tokens as the vocabulary spells them, with │ between them, instead of decoded text
    #[arg(long)]
    pub tokens: bool,
    /// The split to show [default: train, or else the first]
    #[arg(long, value_name = "NAME")]
    pub split: Option<String>,
    /// Show the examples of this view instead of the stored rows
    #[arg(long)]
    pub view: Option<Spec>,
    #[command(flatten)]
    pub draws: Draws,
    #[command(flatten)]
    pub archives: Archives,
    /// Print one JSON object per row, with all columns
    #[arg(long)]
    pub json: bool,
}

#[derive(Clone, Copy, Debug, clap::Args)]
pub(super) struct Reporting {
    /// Print nothing but errors and --json
    #[arg(short, long)]
    pub quiet: bool,
    /// Print the result as one JSON object
    #[arg(long)]
    pub json: bool,
}

#[derive(Debug, clap::Args)]
pub(super) struct Archives {
    /// The folder of the archives, if an --index-only dataset or its archives have moved
    #[arg(long, value_name = "DIR", value_hint = ValueHint::DirPath)]
    root: Option<PathBuf>,
}

impl Archives {
    pub fn open(&self, dataset: &Path) -> Result<Dataset> {
        crate::api::open_at(dataset, self.root.as_deref(), None)
    }
}

#[derive(Debug, clap::Args)]
pub(super) struct Draws {
    /// The seed for the view's random choices, such as negative samples
    #[arg(long, value_name = "N", default_value_t = 0, requires = "view")]
    pub seed: u64,
    /// The epoch; each epoch has different random choices
    #[arg(long, value_name = "N", default_value_t = 0, requires = "view")]
    pub epoch: u64,
}
