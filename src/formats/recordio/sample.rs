//! Decodes a record into samples and their fields, whether it is a pickle, tensors or raw bytes.

use super::array::Array;
use super::pickle::{Item, PickleError, Unpickler};
use super::tensors::{self, Tensor};
use crate::input::RecordError;

pub(crate) const REWRITE_REMEDY: &str = "Rewrite such samples as numbers, strings and flat lists";

/// The format of the records inside the chunks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Payload {
    /// Each record is one pickled sample: a tuple or list of fields if `is_multi_field`, or else a
    /// single field.
    Pickles { is_multi_field: bool },
    /// Each record is a mini-batch of tensors.
    Tensors,
    /// Each record is a single field of bytes.
    Raw,
}

#[derive(Clone, Copy)]
pub(crate) enum Sample<'a> {
    Pickled(&'a Unpickler, &'a [Item]),
    /// The tensors of a mini-batch, and the sample's index in it.
    Batched(&'a [Tensor<'a>], usize),
    Raw(&'a [u8]),
}

/// The value of one field of a sample.
#[derive(Clone, Copy)]
pub(crate) enum Value<'a> {
    Int(i64),
    Float(f64),
    Bytes(&'a [u8]),
    Text(&'a [u8]),
    /// A list or tuple. The flag, here and in `Array`, says whether its length is likely to be the
    /// same in every sample.
    List(&'a Unpickler, &'a [Item], bool),
    Array(Array<'a>, bool),
    /// A value that no column can hold, with a description for the error message.
    Unsupported(&'static str),
}

impl Payload {
    /// Detects the format from the first record. `name_count` is the number of names in
    /// `--columns`, if it was given.
    pub fn detect(record: &[u8], name_count: Option<usize>) -> Self {
        let mut unpickler = Unpickler::default();
        let is_multi_field = match unpickler.load(record) {
            Ok(sample) => has_multiple_fields(&unpickler, sample, name_count),
            _ if tensors::looks_like_tensors(record) => return Self::Tensors,
            // Many letters are also opcodes, so take care not to mistake a sentence for a pickle.
            Err(PickleError::Unsupported(_))
                if matches!(record, [b'(' | b'c' | b'L' | b']', .., b'.']) =>
            {
                true
            }
            _ if matches!(record, [0x80, 2..=5, .., b'.']) => true,
            _ => return Self::Raw,
        };
        Self::Pickles { is_multi_field }
    }

    /// Calls `visit` with each sample of `record`, or with the error if the record cannot be
    /// decoded.
    #[inline(always)]
    pub fn for_each_sample(
        self,
        record: &[u8],
        unpickler: &mut Unpickler,
        mut visit: impl FnMut(Result<Sample, RecordError>),
    ) {
        match self {
            Self::Pickles { is_multi_field } => match unpickler.load(record) {
                Ok(sample) => {
                    let fields = unpickler.items(sample).filter(|_| is_multi_field);
                    visit(Ok(Sample::Pickled(unpickler, fields.unwrap_or(&[sample]))));
                }
                Err(error) => visit(Err(to_record_error(error))),
            },
            Self::Tensors => match tensors::parse(record) {
                Ok((all, count)) => (0..count).for_each(|i| visit(Ok(Sample::Batched(&all, i)))),
                Err(cause) => visit(Err(RecordError::malformed(cause, "Write the file again"))),
            },
            Self::Raw => visit(Ok(Sample::Raw(record))),
        }
    }
}

#[cold]
fn to_record_error(error: PickleError) -> RecordError {
    match error {
        PickleError::Unsupported(what) => {
            RecordError::malformed(format!("the pickle {what}"), REWRITE_REMEDY)
        }
        PickleError::Malformed => RecordError::malformed(
            "this record is not a complete pickle, although the first record is",
            "Compile each kind of record separately",
        ),
    }
}

/// Returns whether `sample` is a sequence of fields. A flat tuple of integers is a single field,
/// and so is a list of only numbers or only strings, unless `--columns` has several names.
fn has_multiple_fields(unpickler: &Unpickler, sample: Item, name_count: Option<usize>) -> bool {
    use Item::{Bytes, Float, Int, List, Text};
    let Some(items) = unpickler.items(sample) else { return false };
    let all = |is: fn(&Item) -> bool| items.iter().all(is);
    let is_flat = all(|item| matches!(item, Int(_) | Float(_)))
        || all(|item| matches!(item, Bytes(_) | Text(_)));
    match (name_count, sample) {
        (Some(2..), _) => true,
        (_, List(_)) => !is_flat,
        (Some(_), _) => !is_flat || items.len() == 1,
        (None, _) => !all(|item| matches!(item, Int(_))),
    }
}

impl<'a> Sample<'a> {
    #[inline(always)]
    pub fn field_count(self) -> usize {
        match self {
            Self::Pickled(_, fields) => fields.len(),
            Self::Batched(tensors, _) => tensors.len(),
            Self::Raw(_) => 1,
        }
    }

    /// Returns the field with this index. `length` is storage for an array's shape, which the
    /// result may borrow.
    #[inline(always)]
    pub fn field(self, number: usize, length: &'a mut usize) -> Value<'a> {
        match self {
            Self::Pickled(unpickler, fields) => Value::from_item(unpickler, fields[number]),
            Self::Batched(tensors, sample) => {
                let is_fixed = !tensors[number].is_sequence();
                let array = tensors[number].sample(sample, length);
                array.map_or_else(Value::Unsupported, |array| Value::Array(array, is_fixed))
            }
            Self::Raw(record) => Value::Bytes(record),
        }
    }
}

impl<'a> Value<'a> {
    #[inline(always)]
    pub fn from_item(unpickler: &'a Unpickler, item: Item) -> Self {
        match (item, unpickler.items(item)) {
            (_, Some(items)) => Self::List(unpickler, items, matches!(item, Item::Tuple(_))),
            (Item::Int(number), _) => Self::Int(number),
            (Item::Float(number), _) => Self::Float(number),
            (Item::Bytes(span), _) => Self::Bytes(unpickler.bytes(span)),
            (Item::Text(span), _) => Self::Text(unpickler.bytes(span)),
            (Item::Array(number), _) => unpickler
                .array(number)
                .map_or(Self::Unsupported("an empty object"), |a| Self::Array(a, true)),
            (Item::None, _) => Self::Unsupported("None, which shardc cannot store"),
            (Item::Dict, _) => Self::Unsupported("a dict, which shardc cannot store"),
            _ => Self::Unsupported("a type or a function"),
        }
    }
}
