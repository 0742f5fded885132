//! Reads a dataset that `shardc` compiled, straight from memory-mapped Parquet.
//!
//! A [`Dataset`] has named [`Split`]s and a [`Vocab`]. A split returns any row as a slice of the
//! mapping: nothing is decoded and nothing is copied.
//!
//! ```
//! # std::env::set_current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/stored/1"))?;
//! let data = shardc_reader::Dataset::open("text")?;
//! let (ids, vocab) = (data.split("train")?.ids(0)?, data.vocab()?);
//! let words = ids.iter().map(|id| vocab.term(id)).collect::<Result<Vec<_>, _>>()?;
//! assert_eq!(words[..3], ["the", "harbour", "wakes"]);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! For training, a [`View`] turns a split's rows into examples, such as padded rows or n-grams, and
//! a [`Loader`] shuffles those, shares them among ranks and fills a [`Batch`] that you reuse.
//! [`Split::select`], [`concat()`] and [`mix`] choose and combine data. A lattice is found by
//! [row](Split::record), by [key](Split::find) or by [chunk](Split::chunk).
//!
//! # Costs and guarantees
//!
//! [`Dataset::open`] reads the manifest and nothing else. A shard is mapped when a row of it is
//! first asked for; its size and footer are checked against the manifest then. Each block of 4 KiB is
//! checked against its checksum when a row first touches it, so a changed byte gives
//! [`Error::Damaged`] and never a wrong id, a panic or a read out of bounds.
//!
//! All types are `Send + Sync`. As with any mapping, a shard must not be truncated or written in
//! place while it is open. `shardc` never does either: it replaces a dataset by renaming. The archives
//! of an index-only dataset are checked at each read, but must not change while a record is borrowed.

#[cfg(target_endian = "big")]
compile_error!("shardc-reader returns arrays as they are stored, which is little-endian");

mod archives;
mod array;
mod batch;
mod dataset;
mod error;
#[doc(hidden)]
pub mod format;
mod loader;
mod mapping;
mod memory_limit;
mod once;
mod part;
mod random;
mod row_index;
mod shard;
mod source;
mod split;
mod table;
mod term_tables;
mod value;
pub mod view;
mod vocab;

pub use batch::{Batch, Data, Element, Tensor};
pub use dataset::Dataset;
pub use error::{Error, Result};
pub use format::manifest::Role;
pub use loader::{Loader, LoaderBuilder, Shuffle, State};
pub use split::{Column, Split, concat};
pub use value::{Ids, Value};
pub use view::{View, mix};
pub use vocab::Vocab;
#[doc(hidden)]
pub use {
    batch::Form, batch::SOURCE_ROW, mapping::prefetch, memory_limit::available_memory, part::Part,
    shard::Shard, source::FetchRequest, source::Remote, source::Source, split::Padding,
    split::describe_lists,
};
