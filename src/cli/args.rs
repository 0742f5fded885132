//! The commands and their arguments. Doc comments here are `--help`.

use std::path::{Path, PathBuf};

use clap::error::ErrorKind;
use clap::{ArgMatches, FromArgMatches, Parser, Subcommand, ValueHint};
use shardc_reader::Dataset;
use shardc_reader::view::Spec;

use crate::options::{Codec, KindOptions, OptionGroup, Options, parse_size};
use crate::sources::{Kind, KindSpec};
use crate::vocab::VocabFormat;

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
    Compile(CompileKind),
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

/// The subcommands of `compile`: one for each registered [`Kind`], all with the same arguments.
#[derive(Debug)]
pub(super) struct CompileKind(pub Kind, pub Box<Compile>);

impl Subcommand for CompileKind {
    fn augment_subcommands(compile: clap::Command) -> clap::Command {
        compile.subcommands(Kind::ALL.iter().map(|kind| {
            let KindSpec { options, about, examples, .. } = *kind.spec();
            let command = <Compile as clap::Args>::augment_args(clap::Command::new(options.name));
            command.about(about).after_help(examples).mut_args(|arg| adapt_help(arg, options))
        }))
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

/// Hides an option from `--help` if `kind` does not accept it. The library refuses it, and says why.
fn adapt_help(arg: clap::Arg, kind: KindOptions) -> clap::Arg {
    match arg.get_id().as_str() {
        id if !kind.accepts_argument(id) => arg.hide(true),
        // A treebank allows only the default value.
        "oov" if kind.has(OptionGroup::Treebank) => arg.hide(true),
        "tokenizer" if !kind.has(OptionGroup::Words) => arg
            .value_name("FILE")
            .hide_possible_values(true)
            .help("The tokenizer.json, or its folder, that the ids were made with"),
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
