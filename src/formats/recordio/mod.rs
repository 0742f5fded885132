//! Paddle's RecordIO: chunks of records, each of which is a pickle or a list of tensors.

pub(crate) mod array;
pub(crate) mod chunks;
mod container;
pub(crate) mod pickle;
mod sample;
pub(crate) mod tensors;

pub(crate) use chunks::{ChunkReader, damaged};
pub(crate) use container::MAGIC;
pub(crate) use container::next_record;
pub(crate) use pickle::{FastPath, Item, Unpickler};
pub(crate) use sample::{Payload, REWRITE_REMEDY, Sample, Value};
