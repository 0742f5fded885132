//! Infers the record format and the columns from the first samples of the input.

use shardc_reader::format::manifest::{Column, IDS};

use super::shape::Shape;
use crate::error::{Error, Result};
use crate::formats::{ChunkReader, NumberType, Payload, Unpickler, next_record};
use crate::input::{Input, RecordError};
use crate::options::InputConfig;
use crate::util::{join_truncated, pluralize};

/// The number of valid records used for inference. A field that has both integers and floats in
/// them becomes a float.
const PROBED_RECORDS: usize = 1000;

pub(super) struct InferredSchema {
    pub payload: Payload,
    pub shapes: Vec<Shape>,
    pub columns: Vec<Column>,
}

/// Infers the schema of `inputs`. A sample that is invalid or conflicts with the earlier ones is an
/// error, unless `--on-error skip` is set.
pub(super) fn probe(inputs: &[Input], config: &InputConfig) -> Result<InferredSchema> {
    let names = config.columns.as_deref();
    let mut probe = Probe { name_count: names.map(<[_]>::len), ..Probe::default() };
    let mut buffer = Vec::new();
    let mut first_error = None;
    'inputs: for input in inputs {
        let mut chunks =
            ChunkReader::new(input, input.open(input.full_range())?, input.full_range());
        while let Some((offset, _)) = chunks.next(&mut buffer)? {
            let mut rest = &buffer[..];
            for (number, record) in (1..).zip(std::iter::from_fn(|| next_record(&mut rest))) {
                if let Err(error) = probe.observe(record) {
                    let error = error.with_location(super::describe_location(number, offset));
                    if !config.skips_errors {
                        return Err(error.to_error(&input.origin, None));
                    }
                    first_error
                        .get_or_insert_with(|| error.into_fatal().to_error(&input.origin, None));
                } else if probe.valid_records == PROBED_RECORDS {
                    break 'inputs;
                }
            }
            buffer.clear();
        }
    }
    let Probe { payload: Some(payload), shapes, valid_records: 1.., .. } = probe else {
        let message = "there are no samples in the input. Check the path";
        return Err(first_error.unwrap_or_else(|| Error::input(&inputs[0].origin, message)));
    };
    Ok(InferredSchema { columns: columns(payload, &shapes, names)?, payload, shapes })
}

#[derive(Default)]
struct Probe {
    /// The number of names in `--columns`, if it was given.
    name_count: Option<usize>,
    unpickler: Unpickler,
    payload: Option<Payload>,
    shapes: Vec<Shape>,
    /// The number of records so far whose samples can become rows.
    valid_records: usize,
}

impl Probe {
    fn observe(&mut self, record: &[u8]) -> Result<(), RecordError> {
        let payload = match self.payload {
            Some(known) if self.valid_records > 0 => known,
            // Until a record is valid, detect the format again: a rejected pickle does not show the
            // layout of the others.
            previous => match Payload::detect(record, self.name_count) {
                pickles @ Payload::Pickles { .. } => pickles,
                other => previous.unwrap_or(other),
            },
        };
        self.payload = Some(payload);
        let shapes = &mut self.shapes;
        let mut result = Ok(());
        payload.for_each_sample(record, &mut self.unpickler, |sample| {
            match sample.and_then(|sample| Shape::widened(shapes, sample)) {
                Ok(wider) => *shapes = wider,
                Err(error) => result = Err(error),
            }
        });
        result.inspect(|()| self.valid_records += usize::from(!self.shapes.is_empty()))
    }
}

fn columns(payload: Payload, shapes: &[Shape], names: Option<&[String]>) -> Result<Vec<Column>> {
    match (names, shapes) {
        (Some(names), _) if names.len() != shapes.len() => Err(Error::usage(format!(
            "--columns has {}, but a sample has {}: {}. List one name for each field",
            pluralize(names.len() as u64, "name"),
            pluralize(shapes.len() as u64, "field"),
            join_truncated(shapes)
        ))),
        (Some(names), _) => Ok(shapes.iter().zip(names).map(|(s, name)| s.column(name)).collect()),
        (None, [only @ Shape::List(None | Some(NumberType::I32 | NumberType::I64), _)])
            if payload == (Payload::Pickles { is_multi_field: false }) =>
        {
            Ok(vec![only.column(IDS)])
        }
        (None, _) => Ok((0..).zip(shapes).map(|(i, s)| s.column(&format!("c{i}"))).collect()),
    }
}
