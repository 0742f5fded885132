//! A column whose values are objects in Kaldi's or HTK's files, which are decoded when they are written.

use std::collections::BTreeMap;

use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use shardc_reader::format::manifest::{Column, IGNORED_LABEL, Type};

use super::FEATS;
use crate::columns::{ColumnBuffer, Values, mapped_column};
use crate::error::Result;
use crate::formats::kaldi_values::{self, HEADER_BYTES, ObjectType, Shape};
use crate::formats::{htk, kaldi};
use crate::input::{Input, RecordError};
use crate::options::Config;
use crate::sources::keyed::{
    ArchivePosition, ArchiveReader, Catalog, Entries, InputFormat, Record, name_in_errors,
    prefetch_bytes,
};
use crate::util::{MAX_RECORD, Pool};

/// A record, and what is to be decoded of it.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Object {
    pub record: Record,
    pub shape: Shape,
    /// The header of its file, if the record is frames of an HTK file.
    pub htk: Option<htk::Header>,
}

/// An object for each record of each input of a catalog.
pub(super) type Objects = Vec<Vec<Result<Object, RecordError>>>;

impl Object {
    /// Returns the bytes that the object takes in a shard.
    pub fn stored_bytes(&self) -> usize {
        match self.shape.ty {
            ObjectType::Lattice => self.record.size as usize,
            _ => self.shape.len().saturating_mul(4),
        }
    }

    /// Reads the shape of each record of `catalog`.
    pub fn read_all(catalog: &Catalog, config: &Config) -> Result<Objects> {
        let archives = &catalog.archives.all;
        let of_input = |entries: &Entries| {
            let read = |reader: &mut ArchiveReader, record: &Record| {
                let archive = &archives[record.archive as usize];
                let object = Self::read(reader, archive, entries, record)?;
                Ok(object.map_err(|e| {
                    record.add_context(e, &entries.keys, name_in_errors(archive, config))
                }))
            };
            entries
                .records
                .par_iter()
                .with_min_len(256)
                .map_init(ArchiveReader::default, read)
                .collect()
        };
        catalog.entries.par_iter().map(of_input).collect()
    }

    fn read(
        reader: &mut ArchiveReader,
        archive: &Input,
        entries: &Entries,
        &record: &Record,
    ) -> Result<Result<Self, RecordError>> {
        let position = ArchivePosition { number: record.archive, archive, offset: record.offset };
        let size = record.size as usize;
        let shape = match entries.format {
            InputFormat::Toc => Ok(Shape::new(ObjectType::Lattice, 0, 0)),
            InputFormat::Script => {
                return Ok(reader.read_htk_header(position)?.map(|header| {
                    let frames = record.size / u32::from(header.frame_bytes);
                    Self {
                        record,
                        shape: Shape::new(ObjectType::Matrix, frames, header.width()),
                        htk: Some(header),
                    }
                }));
            }
            InputFormat::Scp | InputFormat::Ark => {
                let head = size.min(HEADER_BYTES);
                let is_binary = kaldi::is_binary(reader.read_at_least(position, head, || 0)?);
                let needed = if is_binary { head } else { size };
                Shape::of(&reader.read_at_least(position, needed, || 0)?[..needed])
            }
        };
        let object = entries
            .windows
            .get(&record.line)
            .into_iter()
            .fold(shape, |shape, &window| shape?.select(window));
        let object = object.map_err(|cause| RecordError::malformed(cause, "Correct the entry"));
        Ok(object.map(|shape| Self { record, shape, htk: None }).and_then(|object| {
            let has_no_columns = object.shape.columns.is_empty() && !object.shape.rows.is_empty();
            match object.stored_bytes() {
                _ if has_no_columns => Err(RecordError::malformed(
                    "the matrix has rows, but no columns",
                    "Write it again",
                )),
                ..=MAX_RECORD => Ok(object),
                _ => Err(RecordError::malformed(
                    "its values take more than the limit of 1 GiB",
                    "Cut it into segments",
                )),
            }
        }))
    }
}

/// The type that most objects of a column have and, for matrices, their number of columns.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct CommonType {
    pub ty: ObjectType,
    pub width: usize,
}

impl CommonType {
    fn of_object(Object { shape, .. }: &Object) -> Self {
        Self { ty: shape.ty, width: shape.columns.len() }
    }

    /// Returns `None` if there is no object with any values.
    pub fn of(objects: &Objects) -> Option<Self> {
        let mut counts = BTreeMap::<_, (usize, usize)>::new();
        let all = objects.iter().flatten().flatten().filter(|object| object.stored_bytes() > 0);
        for (number, object) in all.enumerate() {
            counts.entry(Self::of_object(object)).or_insert((0, usize::MAX - number)).0 += 1;
        }
        counts
            .into_iter()
            .max_by_key(|&(_, count_and_earliness)| count_and_earliness)
            .map(|(common, _)| common)
    }

    /// Returns why `object` cannot be in a column of this type, if that is so. An empty one fits any list.
    pub fn mismatch(self, object: &Object) -> Option<String> {
        let found = Self::of_object(object);
        if found == self || object.stored_bytes() == 0 && self.ty != ObjectType::Lattice {
            None
        } else if found.ty == self.ty {
            Some(format!("has {} columns, but most others have {}", found.width, self.width))
        } else {
            Some(format!("is {}, not {}", found.ty.description(), self.ty.description()))
        }
    }
}

#[derive(Serialize, Deserialize)]
pub(super) struct ArchivedColumn {
    #[serde(with = "as_json")]
    pub column: Column,
    archives: Vec<Input>,
    /// The object of each utterance.
    pub objects: Vec<Object>,
    #[serde(skip)]
    readers: Pool<ArchiveReader>,
}

impl ArchivedColumn {
    pub fn new(name: &str, common: CommonType, archives: Vec<Input>, objects: Vec<Object>) -> Self {
        let floats = Column { pad: Some(0), ..mapped_column(name, Type::FloatList) };
        let column = match common.ty {
            ObjectType::Matrix => Column { step_width: Some(common.width), ..floats },
            ObjectType::Vector => floats,
            ObjectType::Alignment => along_features(mapped_column(name, Type::Int32List)),
            ObjectType::Lattice => mapped_column(name, Type::Binary),
        };
        Self { column, archives, objects, readers: Pool::default() }
    }

    /// Replaces the contents of `buffer` by the values of the utterances with these numbers.
    pub fn fill(&self, utterances: &[usize], buffer: &mut ColumnBuffer) -> Result<()> {
        let ColumnBuffer { values, lengths, .. } = buffer;
        values.resize(0);
        lengths.clear();
        let objects = || utterances.iter().map(|&utterance| &self.objects[utterance]);
        let records = Vec::from_iter(objects().map(|object| object.record));
        self.readers.with(|reader| {
            for (at, Object { record, shape, htk }) in objects().enumerate() {
                let before = values.len();
                let scales =
                    htk.map(|header| header.scale_bytes()).filter(|bytes| !bytes.is_empty());
                let scales = scales
                    .map(|bytes| self.archives[record.archive as usize].read_range(bytes))
                    .transpose()?;
                let bytes = reader
                    .read_unchanged(&self.archives, record, || prefetch_bytes(&records[at..]))?;
                match (&mut *values, htk) {
                    (Values::Bytes(out), _) => out.extend_from_slice(bytes),
                    _ if shape.len() == 0 => {}
                    (Values::Float32(out), Some(header)) => {
                        header.append_floats(bytes, &scales.unwrap_or_default(), out)
                    }
                    (Values::Float32(out), None) => kaldi_values::append_floats(bytes, shape, out),
                    (Values::Int32(out), _) => kaldi_values::append_alignment(bytes, out),
                    _ => unreachable!("no column has another type"),
                }
                lengths.push((values.len() - before) as u32);
            }
            Ok(())
        })
    }
}

/// Declares that `column` has a label for each frame.
pub(super) fn along_features(column: Column) -> Column {
    Column { along: Some(FEATS.into()), pad: Some(IGNORED_LABEL), ..column }
}

/// Serialises a value as a JSON string. The logs' format cannot read a [`Column`], which leaves out
/// the fields that are unset.
pub(super) mod as_json {
    use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser};

    pub fn serialize<S: Serializer>(value: &impl Serialize, out: S) -> Result<S::Ok, S::Error> {
        serde_json::to_string(value).map_err(ser::Error::custom)?.serialize(out)
    }

    pub fn deserialize<'d, D: Deserializer<'d>, T: de::DeserializeOwned>(
        from: D,
    ) -> Result<T, D::Error> {
        serde_json::from_str(&String::deserialize(from)?).map_err(de::Error::custom)
    }
}
