//! The kinds of dataset, and which options each has.

use std::fmt;
use std::str::FromStr;

use super::Options;
use super::choices::Oov;
use crate::{Error, Result};

/// What a dataset is compiled from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Kind {
    /// Plain text, JSON Lines, CSV, TSV or Parquet: each row becomes a list of word ids.
    Text,
    /// A folder for each class, or records with a class field: each document becomes a list of word ids and a label.
    Labels,
    /// A treebank in CoNLL-U or CoNLL-X: each sentence becomes lists of words, tags and heads.
    Conllu,
    /// CNTK's TOCs or Kaldi's scp and ark files: each record becomes its bytes, with a key.
    Lattice,
    /// Paddle's RecordIO: each sample becomes a row, with a column for each field.
    Recordio,
    /// Parquet or Arrow IPC: its numbers, binaries and lists of numbers become mapped columns.
    Table,
}

/// Declares the options that only some kinds have.
macro_rules! only_for {
    ($($($name:ident),+ => $kinds:pat,)*) => {
        impl Kind {
            /// Whether it has the option whose field has this name.
            pub(crate) fn has(self, option: &str) -> bool {
                match option {
                    $($(stringify!($name))|+ => matches!(self, $kinds),)*
                    _ => true,
                }
            }
        }

        impl Options {
            /// Unsets the options that `kind` lacks, and returns the names of those that were set.
            pub(super) fn keep_those_of(&mut self, kind: Kind) -> Vec<&'static str> {
                let mut passthrough = Vec::new();
                $($(if !kind.has(stringify!($name)) && std::mem::take(&mut self.$name).iter().next().is_some() {
                    passthrough.push(stringify!($name));
                })+)*
                passthrough
            }
        }
    };
}

only_for! {
    tokenizer => Kind::Text | Kind::Labels | Kind::Recordio | Kind::Table,
    holdout => Kind::Text | Kind::Labels | Kind::Conllu | Kind::Table,
    rows, blank, parse_specials, field, keep, format, quotes, header, records => Kind::Text | Kind::Labels,
    labels, label_field, label_type => Kind::Labels,
    lower, spaced_words => Kind::Conllu,
    lossy, cr_ends_line, normalize, min_count, max_words, oov, count_markers, embeddings,
        embeddings_format, tree, preset => Kind::Text | Kind::Labels | Kind::Conllu,
    encoding => Kind::Text | Kind::Labels | Kind::Conllu | Kind::Lattice,
    vocab, specials, count_splits
        => Kind::Text | Kind::Labels | Kind::Conllu | Kind::Recordio | Kind::Table,
    keys, sizes, chunk_size, max_record, root, check_keys, index_only => Kind::Lattice,
    columns => Kind::Recordio | Kind::Table,
}

/// From its name on the command line.
impl FromStr for Kind {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        let all =
            [Self::Text, Self::Labels, Self::Conllu, Self::Lattice, Self::Recordio, Self::Table];
        all.into_iter().find(|kind| kind.name() == name).ok_or_else(|| {
            let names = all.map(Self::name).join(", ");
            Error::usage(format!("there is no kind {name:?}. Give one of: {names}"))
        })
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl Kind {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Text => "text",
            Self::Labels => "labels",
            Self::Conllu => "conllu",
            Self::Lattice => "lattice",
            Self::Recordio => "recordio",
            Self::Table => "table",
        }
    }

    /// Whether it makes ids of words, as against being given ids.
    pub(crate) fn reads_words(self) -> bool {
        self.has("normalize")
    }

    /// Refuses the options that were given, and that this kind has no use for.
    pub(super) fn check(self, given: &Options) -> Result<()> {
        if let Some(option) = given.clone().keep_those_of(self).first() {
            let (flag, kind) =
                (option.replace('_', "-").replace("specials", "special"), self.name());
            return Err(Error::usage(format!("compile {kind} has no --{flag}. Leave it out")));
        }
        if !self.reads_words() && given.tokenizer.is_some() && given.tokenizer_file().is_none() {
            return Err(Error::usage(format!(
                "compile {self} splits no text. Give --tokenizer the tokenizer.json that made the ids, or leave it out"
            )));
        }
        if !self.reads_words() && !given.specials.is_empty() && !given.specifies_vocab() {
            return Err(Error::usage(
                "--special needs --vocab or --tokenizer. Add one, or leave this out",
            ));
        }
        let is_slip = |name: &&String| name.contains('=') || name.trim() != *name;
        if let Some(name) = given.columns.iter().flatten().find(is_slip)
            && self == Self::Recordio
        {
            return Err(Error::usage(format!(
                "--columns has {name:?}. Give a bare name for each field, as in --columns ids,label"
            )));
        }
        if self == Self::Conllu && given.oov == Some(Oov::Drop) {
            return Err(Error::usage(
                "--oov drop would part the words of a sentence from their tags and heads. Leave it out",
            ));
        }
        Ok(())
    }
}
