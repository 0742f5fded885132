//! Compiles raw corpora into Parquet shards that engines read as they are and a trainer maps into
//! memory.
//!
//! A [`Build`] turns inputs and [`Options`] into a dataset. [`reader`] is the small crate that
//! reads one and makes batches of it; training code can depend on that alone. An [`Export`] stores
//! such batches, and an [`Encoder`] gives new text the ids that it would have had in a dataset.
//!
//! ```
//! use shardc::{Build, Kind, Options};
//!
//! # let folder = tempfile::tempdir()?;
//! # let (corpus, out) = (folder.path().join("corpus.txt"), folder.path().join("out"));
//! std::fs::write(&corpus, "the cat sat\nthe cat ran\n")?;
//! Build::new(Kind::Text, &out).input(&corpus).options(Options::new().min_count(2)).run()?;
//!
//! let data = shardc::reader::Dataset::open(&out)?;
//! let vocab = data.vocab()?;
//! let row = data.split("train")?.ids(1)?;
//! let words = row.iter().map(|id| vocab.term(id)).collect::<Result<Vec<_>, _>>()?;
//! assert_eq!(words, ["the", "cat", "<unk>"]);
//! shardc::verify(&data)?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! # Compatibility
//!
//! A program written against what is documented here keeps working in every later release. Enums and
//! reports may gain variants and fields. That [`Options`] and its enums implement traits of `clap` and
//! `serde` serves the command and the manifest, and is no part of the interface.

mod build;
mod cells;
mod cli;
mod encoder;
mod error;
mod examine;
mod guard;
mod input;
mod machine;
mod memory;
mod options;
mod paths;
mod printing;
mod shelf;
mod source;
mod stock;
#[cfg(test)]
mod testing;
mod tokenize;
mod vocab;
mod write;

pub use build::{Build, Export, Progress, Report, Stage};
pub use encoder::Encoder;
pub use error::{Error, Result};
pub use examine::verify;
pub use options::{
    Blank, Codec, EmbeddingsFormat, Format, Keys, Kind, LabelType, Lower, Normalizer, OnError, Oov,
    Options, Preset, Quotes, Rows, Sizes, SpacedWords, Tokenizer, Tree,
};
pub use shardc_reader as reader;
pub use vocab::{VocabFormat, save_vocab};

/// What the command and the Python package are made of. It may change in any release.
#[doc(hidden)]
pub mod program {
    pub use crate::build::{Cluster, Executor, rebuild_messages, run_on};
    pub use crate::cli::bar::progress_callback;
    pub use crate::cli::run;
    pub use crate::cli::terminal::printable;
    pub use crate::examine::to_arrow;
    pub use crate::guard::silence_caught_panics;
    pub use crate::options::{Keyword, KeywordError, from_keywords};
}
