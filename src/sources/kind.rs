//! The registry of kinds of source.

use std::fmt;
use std::path::Path;
use std::str::FromStr;

use super::{Source, conllu, lattice, recordio, speech, table, text};
use crate::decode::Spooler;
use crate::error::{Error, Result};
use crate::input::{Convention, FileTracker, InputSet, Listing};
use crate::options::KindOptions;
use crate::progress::ProgressTracker;
use crate::sources::{Config, InputReader, LogPosition};
use crate::vocab::Imported;

/// Declares [`Kind`], with the [`KindSpec`] of each variant.
macro_rules! kinds {
    ($($(#[doc = $doc:literal])* $(#[cfg($cfg:meta)])? $variant:ident => $spec:path,)*) => {
        /// What a dataset is compiled from.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[non_exhaustive]
        pub enum Kind {
            $($(#[doc = $doc])* $(#[cfg($cfg)])? $variant,)*
        }

        impl Kind {
            pub(crate) const ALL: &[Self] = &[$($(#[cfg($cfg)])? Self::$variant,)*];

            pub(crate) fn spec(self) -> &'static KindSpec {
                match self {
                    $($(#[cfg($cfg)])? Self::$variant => &$spec,)*
                }
            }
        }
    };
}

kinds! {
    /// Plain text, JSON Lines, CSV, TSV or Parquet: each row becomes a list of word ids.
    Text => text::TEXT,
    /// A folder for each class, or records with a class field: each document becomes a list of word
    /// ids and a label.
    Labels => text::LABELS,
    /// Conversations, instructions or preferences: each becomes the ids of a chat template's text, and
    /// a loss mask.
    Chat => text::CHAT,
    /// A treebank in CoNLL-U or CoNLL-X: each sentence becomes lists of words, tags and heads.
    Conllu => conllu::KIND,
    /// CNTK's TOCs or Kaldi's scp and ark files: each record becomes its bytes, with a key.
    Lattice => lattice::KIND,
    /// Kaldi's or HTK's features: each utterance becomes a matrix, with its transcript, its speaker and
    /// whatever is joined by its key.
    Speech => speech::KIND,
    /// Paddle's RecordIO: each sample becomes a row, with a column for each field.
    Recordio => recordio::KIND,
    /// Parquet or Arrow IPC: its numbers, binaries and lists of numbers become mapped columns.
    Table => table::KIND,
    /// The example in `toy.rs`.
    #[cfg(test)]
    Toy => super::toy::KIND,
}

/// Everything that the command, the options and the pipeline know of a kind of source.
pub(crate) struct KindSpec {
    pub options: KindOptions,
    pub help: KindHelp,
    pub convention: Convention,
    /// Adds further inputs that the arranged ones name, such as the files in a list of files.
    pub add_inputs: Option<fn(&mut Listing, SetupContext) -> Result<()>>,
    pub open: OpenSource,
}

/// The text of `shardc compile NAME -h` and `--help`.
pub(crate) struct KindHelp {
    /// The first line, which `shardc compile --help` also shows.
    pub about: &'static str,
    /// What an input may be, for `--help`.
    pub inputs: &'static str,
    /// The fields of [`Options`](crate::options::Options) that `-h` shows. It must fit one screen.
    pub common_options: &'static [&'static str],
    /// Descriptions for the options that mean something else for this kind, by field.
    pub option_overrides: &'static [(&'static str, &'static str)],
    /// Example commands. `-h` shows only the first.
    pub examples: &'static [&'static str],
}

/// The description of `--tokenizer` for the kinds whose input is already tokenized.
pub(super) const TOKENIZER_OF_IDS: (&str, &str) =
    ("tokenizer", "The tokenizer.json that produced the ids");

/// Creates the source of a build. It takes the imported tables that it needs, and may add notes to
/// the [`InputSet`].
type OpenSource = fn(&Config, Imported, &mut InputSet, SetupContext) -> Result<Box<dyn Source>>;

/// What a source can use while it is being opened.
#[derive(Clone, Copy)]
pub(crate) struct SetupContext<'a> {
    pub input_reader: &'a InputReader,
    /// The canonical path at which the dataset will be.
    pub output: &'a Path,
    /// A folder for temporary files.
    pub scratch: &'a Path,
    pub progress: &'a ProgressTracker<'a>,
    /// Must be told of every file that the source looks for, other than its inputs.
    pub tracker: &'a FileTracker,

    /// On a cluster's executor, what the driver has [broadcast](Source::broadcast).
    pub broadcast: Option<&'a LogPosition>,
}

impl<'a> SetupContext<'a> {
    pub fn spooler(self) -> Spooler<'a> {
        Spooler {
            unpacker: &self.input_reader.unpacker,
            scratch: self.scratch,
            progress: self.progress,
        }
    }
}

impl Kind {
    pub(crate) fn name(self) -> &'static str {
        self.spec().options.name
    }
}

/// Parses a kind's name on the command line, such as `text`.
impl FromStr for Kind {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        Self::ALL.iter().copied().find(|kind| kind.name() == name).ok_or_else(|| {
            let names = Vec::from_iter(Self::ALL.iter().map(|kind| kind.name())).join(", ");
            Error::usage(format!("there is no kind {name:?}. Use one of: {names}"))
        })
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}
