//! Text or bytes to records: detects each file's format, splits text into blocks of whole records,
//! and parses CSV, JSON, CoNLL-U, Parquet, RecordIO, token files and lattices. Nothing here knows
//! about columns or vocabularies; that is the job of `sources`.

mod blocks;
mod columnar;
mod conllu;
mod csv;
mod detect;
mod encoding_advice;
mod framing;
pub(crate) mod json;
mod lattice;
mod lossy;
mod number;
mod reader;
pub(crate) mod recordio;
mod speech;
mod stream;
mod tag_columns;
pub(crate) mod tokens;

pub(crate) use blocks::{Block, BlockSplitter, Segment};
pub(crate) use columnar::{
    ColumnarFile, ColumnarFormat, FieldFinder, cast_duration, check_nesting, decoded_type,
    finer_duration, to_plain_array, value_bytes,
};
pub(crate) use conllu::{MISSING_HEAD, Sentence, Word};
pub(crate) use csv::{Dialect, Field, Header, MAX_FIELDS, Record};
pub(crate) use detect::{Peeked, RecordFormat};
pub(crate) use framing::{Framing, is_ascii_space, is_blank, is_space};
pub(crate) use lattice::{SizeError, cntk, invalid, kaldi};
pub(crate) use number::NumberType;
pub(crate) use reader::{InputReader, Part};
pub(crate) use recordio::{
    ChunkReader, FastPath, Item, MAGIC as RECORDIO_MAGIC, Payload, REWRITE_REMEDY, Sample,
    Unpickler, Value, chunks, damaged, next_record, pickle,
};
pub(crate) use speech::{Window, htk, kaldi_values, mlf};
pub(crate) use stream::Stream;
pub(crate) use tag_columns::{FORM, HEAD, TagColumns};
