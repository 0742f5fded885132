//! Infers the record format and the columns from the first samples of the input.

use shardc_reader::format::manifest::{Column, IDS};

use super::chunks::Chunks;
use super::container::next_record;
use super::pickle::Machine;
use super::sample::Payload;
use super::shape::Shape;
use crate::input::{Fault, Input};
use crate::printing::{counted, listed};
use crate::source::number::Number;
use crate::{Error, OnError, Options, Result};

/// The number of valid records used for inference. A field that has both integers and floats in
/// them becomes a float.
const RECORDS: usize = 1000;

pub(super) struct Probed {
    pub payload: Payload,
    pub shapes: Vec<Shape>,
    pub columns: Vec<Column>,
}

/// Infers the schema of `inputs`. A sample that is invalid or conflicts with the earlier ones is an
/// error, unless `--on-error skip` is set.
pub(super) fn probe(inputs: &[Input], options: &Options) -> Result<Probed> {
    let names = options.columns.as_deref();
    let mut probe = Probe { names: names.map(<[_]>::len), ..Probe::default() };
    let (mut buffer, mut first_error) = (Vec::new(), None);
    'inputs: for input in inputs {
        let mut chunks = Chunks::new(input, input.open(input.whole())?, input.whole());
        while let Some((offset, _)) = chunks.next(&mut buffer)? {
            let mut rest = &buffer[..];
            for (number, record) in (1..).zip(std::iter::from_fn(|| next_record(&mut rest))) {
                if let Err(fault) = probe.look_at(record) {
                    let fault = fault.at(super::place(number, offset));
                    match options.on_error {
                        Some(OnError::Skip) => drop(
                            first_error
                                .get_or_insert_with(|| fault.for_good().error(&input.origin, None)),
                        ),
                        _ => return Err(fault.error(&input.origin, None)),
                    }
                } else if probe.sound == RECORDS {
                    break 'inputs;
                }
            }
            buffer.clear();
        }
    }
    let Probe { payload: Some(payload), shapes, sound: 1.., .. } = probe else {
        let message = "there are no samples in the input. Check the path";
        return Err(first_error.unwrap_or_else(|| Error::input(&inputs[0].origin, message)));
    };
    Ok(Probed { columns: columns(payload, &shapes, names)?, payload, shapes })
}

#[derive(Default)]
struct Probe {
    /// The number of names in `--columns`, if it was given.
    names: Option<usize>,
    machine: Machine,
    payload: Option<Payload>,
    shapes: Vec<Shape>,
    /// The number of records so far whose samples can become rows.
    sound: usize,
}

impl Probe {
    fn look_at(&mut self, record: &[u8]) -> Result<(), Fault> {
        let payload = match self.payload {
            Some(known) if self.sound > 0 => known,
            // Until a record is valid, detect the format again: a rejected pickle does not show the
            // layout of the others.
            earlier => match Payload::of(record, self.names) {
                pickles @ Payload::Pickles { .. } => pickles,
                other => earlier.unwrap_or(other),
            },
        };
        self.payload = Some(payload);
        let (shapes, mut result) = (&mut self.shapes, Ok(()));
        payload.samples(record, &mut self.machine, |sample| {
            match sample.and_then(|sample| Shape::widened(shapes, sample)) {
                Ok(wider) => *shapes = wider,
                Err(fault) => result = Err(fault),
            }
        });
        result.inspect(|()| self.sound += usize::from(!self.shapes.is_empty()))
    }
}

fn columns(payload: Payload, shapes: &[Shape], names: Option<&[String]>) -> Result<Vec<Column>> {
    match (names, shapes) {
        (Some(names), _) if names.len() != shapes.len() => Err(Error::usage(format!(
            "--columns has {}, but a sample has {}: {}. Give a name for each",
            counted(names.len() as u64, "name"),
            counted(shapes.len() as u64, "field"),
            listed(shapes)
        ))),
        (Some(names), _) => Ok(shapes.iter().zip(names).map(|(s, name)| s.column(name)).collect()),
        (None, [only @ Shape::List(None | Some(Number::I32 | Number::I64), _)])
            if payload == (Payload::Pickles { spread: false }) =>
        {
            Ok(vec![only.column(IDS)])
        }
        (None, _) => Ok((0..).zip(shapes).map(|(i, s)| s.column(&format!("c{i}"))).collect()),
    }
}
