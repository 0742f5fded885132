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

#![cfg_attr(not(test), warn(clippy::disallowed_methods))]

// The modules, from the lowest layer to the highest. A module imports only from those before it in
// this list, which `tests/product/layers.rs` checks. `docs/architecture.md` has the diagram.

mod error;

mod util;

mod revision;

mod progress;

mod storage;

mod options;

mod columns;

mod input;

mod decode;

mod formats;

mod arrange;

mod parquet;

mod tokenize;

mod vocab;

mod sources;

mod export;

mod pipeline;

mod inspect;

mod api;

mod cli;

#[cfg(test)]
mod testing;

pub use api::{Build, Encoder, Export};
pub use error::{Error, Result};
pub use inspect::verify;
pub use options::{
    Blank, Codec, EmbeddingsFormat, Format, Keys, LabelType, Lower, Normalizer, OnError, Oov,
    Options, Preset, Quotes, Rows, Sizes, SpacedWords, Tokenizer, Tree,
};
pub use pipeline::Report;
pub use progress::{Progress, Stage};
pub use shardc_reader as reader;
pub use sources::Kind;
pub use vocab::{VocabFormat, save_vocab};

/// What the command and the Python package are made of. It may change in any release.
#[doc(hidden)]
pub mod program {
    pub use crate::api::run_on;
    pub use crate::cli::progress_bar::progress_callback;
    pub use crate::cli::run;
    pub use crate::cli::terminal::printable;
    pub use crate::inspect::to_arrow;
    pub use crate::options::{Keyword, KeywordError, from_keywords};
    pub use crate::pipeline::{Cluster, Executor, rebuild_messages};
    pub use crate::util::silence_caught_panics;
}
