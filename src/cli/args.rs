//! The commands and their arguments. Doc comments here are `--help`.

use std::path::PathBuf;

use clap::{Parser, Subcommand, ValueHint};

use crate::Options;

const EXAMPLES: &str = "\
Examples:
  shardc compile text corpus/ -o out --min-count 5
  shardc compile text 'news/*.txt.gz' --split valid=dev.txt -o out --normalize lower
  shardc compile text corpus.tgz::data/test.txt -o test --vocab out";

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
    /// Show a dataset's splits, counts, commonest words and row lengths
    Inspect {
        /// The dataset's folder
        #[arg(value_hint = ValueHint::DirPath)]
        dataset: PathBuf,
        /// Print one JSON object
        #[arg(long)]
        json: bool,
    },
    /// Show the first rows of a split, with ids decoded to words
    Head {
        /// The dataset's folder
        #[arg(value_hint = ValueHint::DirPath)]
        dataset: PathBuf,
        /// How many rows
        #[arg(short, default_value_t = 10)]
        n: usize,
        /// Which split [default: the first, which is train if it exists]
        #[arg(long, value_name = "NAME")]
        split: Option<String>,
        /// Print one JSON object a row, with the stored columns
        #[arg(long)]
        json: bool,
    },
    /// Check every checksum, and every mapped value against an ordinary Parquet reader
    Verify {
        /// The dataset's folder
        #[arg(value_hint = ValueHint::DirPath)]
        dataset: PathBuf,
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
    /// Plain text: each line, paragraph or file becomes a list of word ids
    #[command(after_help = EXAMPLES)]
    Text(Box<Compile>),
}

#[derive(Debug, clap::Args)]
pub(super) struct Compile {
    /// For the split train: a file, folder, glob, tar archive, ARCHIVE::MEMBER, or - for standard
    /// input. Gzip is found by content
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
