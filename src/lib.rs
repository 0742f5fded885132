//! Compiles text and other training data into Parquet shards that a trainer maps into memory.
//!
//! | To | Use |
//! |---|---|
//! | compile input files into a dataset | [`Build`] with [`Options`] |
//! | read rows and training batches | [`reader`], which is also a small crate of its own |
//! | open a dataset in a bucket | [`open`] and [`Cache`] |
//! | remove duplicates and other rows | [`Filter`] |
//! | store the examples of a view | [`Export`] |
//! | write the files of Megatron, nanoGPT or llm.c | [`TokenExport`] |
//! | encode new text like a dataset's rows | [`Encoder`] |
//! | check a dataset for damage | [`verify`] |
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
//! Any path may be an `s3://`, `gs://`, `az://` or `https://` URL. That needs the Cargo feature
//! `buckets`, which is on by default.
//!
//! # Compatibility
//!
//! A program written against what is documented here keeps working in every later release. Enums
//! and reports may gain variants and fields. The `clap` and `serde` traits of [`Options`] and its
//! enums are internal, and may change.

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

mod chat;

mod sources;

mod export;

mod pipeline;

mod filter;

mod inspect;

mod api;

mod cli;

#[cfg(test)]
mod testing;

pub use api::{Build, Cache, Encoder, Export, Filter, TokenExport, TokenReport, open};
pub use error::{Error, Result};
pub use export::TokenFormat;
pub use filter::Dedup;
pub use inspect::verify;
pub use options::{
    Blank, Codec, EmbeddingsFormat, Format, Keys, LabelType, Loss, Lower, Normalizer, OnError, Oov,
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
    pub use crate::api::{Runnable, filter_on, open_at, open_executor, run_on, with_frames};
    pub use crate::cli::progress_bar::progress_callback;
    pub use crate::cli::run;
    pub use crate::cli::terminal::printable;
    pub use crate::input::Frames;
    pub use crate::inspect::to_arrow;
    pub use crate::options::{Keyword, KeywordError, from_keywords, parse_size};
    pub use crate::pipeline::{Cluster, Executor, rebuild_messages};
    pub use crate::storage::dataset::release_idle_shards;
    pub use crate::storage::query::with_query;
    pub use crate::tokenize::{EncodedRows, SubwordTokenizer, Workspace};
    pub use crate::util::{silence_caught_panics, thread_pool};
    pub use crate::vocab::save as save_vocab;
}
